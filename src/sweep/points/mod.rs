//! The points of a sweep: each row of the `--points` file, combined with each value of each `--vary`.

mod file;
mod grid;
mod program;

use std::ffi::OsString;

use anyhow::Result;
use tryst_common::hash;
use tryst_runtime::model::ModelInternals;

pub use self::file::read_rows;
pub use self::grid::{Axis, cross};
use crate::Loader;

/// A setting of this name chooses the mapping file, unless the model has a parameter of the same name.
pub const MAPPING: &str = "mapping";

/// Pairs of a name and a value, as the user wrote them.
pub type Settings = Vec<(String, String)>;

/// One setting of the model's parameters.
pub struct Point {
    pub settings: Settings,
    /// For each setting, whether the model takes it as a number or a truth value rather than as text.
    pub is_numeric: Vec<bool>,
    /// The arguments with which `tryst run` runs this point.
    pub arguments: Vec<OsString>,
    /// A hash of everything but the seed that its results depend on, by which the journal finds its runs. If
    /// the model does not load at this point, it is the error.
    pub key: Result<String, String>,
}

impl Point {
    /// Applies `settings` to the model that the command line gives, which comes both as the loader `base` and
    /// as `arguments`. `params` are the names of the model's parameters.
    pub fn new(mut base: Loader, mut arguments: Vec<OsString>, settings: Settings, params: &[&str]) -> Self {
        let is_applied = |(name, value): &&(String, String)| {
            !value.is_empty() && (name == MAPPING || params.contains(&&**name))
        };
        for (name, value) in settings.iter().filter(is_applied) {
            if name == MAPPING && !params.contains(&MAPPING) {
                base = base.mapping(value);
                arguments.push(format!("--mapping={value}").into());
            } else {
                base = base.set(name, value);
                arguments.push(format!("--set={name}={value}").into());
            }
        }
        let loaded = base.seed(0).load_with_source().map_err(|mistake| mistake.to_string());
        let takes_as_number = |(name, _): &(String, String)| {
            let value = loaded.as_ref().ok().and_then(|(model, _)| model.spec().params.get(name));
            value.is_some_and(|value| value.as_str().is_none())
        };
        let is_numeric = settings.iter().map(takes_as_number).collect();
        let key = loaded.map(|(_, source)| {
            let files = serde_json::to_vec(&source).expect("it is plain data");
            format!("{:016x}", hash::named(*program::FINGERPRINT, files))
        });
        Self { settings, is_numeric, arguments, key }
    }

    /// The settings as `a=1 b=2`.
    pub fn label(settings: &[(String, String)]) -> String {
        settings.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }
}
