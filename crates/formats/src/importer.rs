//! How a reader of another tool's format plugs into loading.

use tryst_node::Registry;

use crate::document::Item;
use crate::source::{Files, Loaded, Source};

/// Reads another tool's format as the tables that the same model would have in TOML.
///
/// An importer builds no model itself. Its tables are checked and built as TOML's are, and `tryst import` can
/// write them out, so running a file and running its import give one result.
///
/// ```
/// use tryst_formats::document::ItemMaker;
/// use tryst_formats::{ModelSource, Importer};
///
/// // In this format each line names an actor that does nothing.
/// const ROSTER: Importer = Importer {
///     name: "a roster",
///     extension: "roster",
///     takes_bindings: false,
///     takes_platform: false,
///     recognises: |file| file.has_extension("roster"),
///     read: |file, _files, _options| {
///         let actors = file.lines().filter_map(|(at, name)| {
///             let make = ItemMaker::new(file, at.line);
///             make.table(name, vec![make.plain("code", "")])
///         });
///         let make = ItemMaker::new(file, 1);
///         Ok(make.root(make.table("actors", actors.collect())))
///     },
/// };
///
/// let files = [("team.roster".into(), "ada\nbob".into())].into();
/// let mut source = ModelSource { name: "team.roster".into(), files, seed: Some(7), ..ModelSource::default() };
/// # let kinds = tryst_node::Registry::new(Vec::new(), tryst_lua::LUA, |_, _| unreachable!());
///
/// let model = source.build(None, &kinds, &[ROSTER])?;
/// assert_eq!(model.group_of(1).declared.to_string(), "team.roster:2");
///
/// let toml = source.import(None, &kinds, &[ROSTER])?;
/// assert!(toml.contains("[actors.bob]") && toml.contains("seed = 7"));
/// # Ok::<(), tryst_formats::Mistake>(())
/// ```
#[derive(Clone, Copy)]
pub struct Importer {
    /// What messages call the format, such as `MoML`.
    pub name: &'static str,
    /// The usual extension of its files, without the dot. Only messages use it.
    pub extension: &'static str,
    /// Whether `--bind` applies to the format. If not, loading refuses any bindings.
    pub takes_bindings: bool,
    /// Whether `--platform` applies to the format.
    pub takes_platform: bool,
    /// Whether a file is in the format. It sees the text as well as the name, because formats can share an
    /// extension.
    pub recognises: fn(&Source) -> bool,
    /// Translates the file, and applies the options to it. Any other file must be read through [`Files`], so
    /// that it travels with the model to a cluster.
    pub read: fn(&Source, &mut Files, ImportOptions) -> Loaded<Item>,
}

/// What the command line changes in an imported file. The importer applies these, since they use the file's
/// own names.
#[derive(Clone, Copy)]
pub struct ImportOptions<'a> {
    /// The name and the new value of each parameter given with `--set`.
    pub overrides: &'a [(String, String)],
    /// Each class or actor given with `--bind`, and the path of the script that replaces it.
    pub bindings: &'a [(String, String)],
    /// The path of a mapping file to use in place of the model's own.
    pub mapping: Option<&'a str>,
    /// The path of a TOML file with the processors and buses to map the model onto.
    pub platform: Option<&'a str>,
    /// The kinds that the tables may name.
    pub kinds: &'a Registry,
}
