//! The seam through which a reader of an outside format plugs in.

use tryst_node::Registry;

use crate::document::Item;
use crate::source::{Files, Loaded, Source};

/// Reads an outside format as the tables that a model in TOML would have.
#[derive(Clone, Copy)]
pub struct Importer {
    /// Whether a file of this name is in the format.
    pub handles: fn(&str) -> bool,
    /// Gives the tables, with the options applied.
    pub read: fn(&Source, &mut Files, Options) -> Loaded<Item>,
}

/// What the command line adds to a file. Paths are from the model's folder.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub overrides: &'a [(String, String)],
    /// Each class or actor with the script that stands in for it.
    pub bindings: &'a [(String, String)],
    pub mapping: Option<&'a str>,
    pub kinds: &'a Registry,
}
