//! The points of a sweep: each row of the `--points` file, combined with each value of each `--vary`.

mod file;
mod grid;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::hash;
use tryst_formats::ModelSource;
use tryst_runtime::model::ModelInternals;
use tryst_runtime::program;

pub use self::file::read_rows;
pub use self::grid::{Axis, cross};
use crate::Loader;

/// A setting of this name chooses the mapping file, unless the model has a parameter of the same name.
pub const MAPPING: &str = "mapping";

/// Keeps a sweep from reusing the runs of another build. If the build cannot be told it is random, so no run is reused.
pub static BUILD: LazyLock<u64> = LazyLock::new(|| {
    program::build().map_or_else(|| RandomState::new().hash_one(()), |build| hash::named(0, build.as_bytes()))
});

/// Pairs of a name and a value, as the user wrote them.
pub type Settings = Vec<(String, String)>;

/// The text of each file that any point reads, by its name.
pub type Files = BTreeMap<String, String>;

/// One setting of the model's parameters.
#[derive(Serialize, Deserialize)]
pub struct Point {
    pub settings: Settings,
    /// For each setting, whether the model takes it as a number or a truth value rather than as text.
    pub is_numeric: Vec<bool>,
    /// The model at this point. Its files have only their names, since the points share their [`Files`].
    pub source: ModelSource,
    /// A hash of everything but the seed that its results depend on, by which the journal finds its runs. If
    /// the model does not load at this point, it is the error.
    pub key: Result<String, String>,
}

impl Point {
    /// Applies `settings` to the model that `base` loads, and adds what that reads to `files`. `params` are the names of the
    /// model's parameters. `warm_seed` is that of the warm-up, if the runs branch from one.
    pub fn new(
        mut base: Loader,
        settings: Settings,
        params: &[&str],
        warm_seed: Option<u64>,
        files: &mut Files,
    ) -> Self {
        let is_applied = |(name, value): &&(String, String)| {
            !value.is_empty() && (name == MAPPING || params.contains(&&**name))
        };
        for (name, value) in settings.iter().filter(is_applied) {
            if name == MAPPING && !params.contains(&MAPPING) {
                base = base.mapping(value);
            } else {
                base = base.set(name, value);
            }
        }
        let loaded = base.seed(0).load_with_source().map_err(|mistake| mistake.to_string());
        let takes_as_number = |(name, _): &(String, String)| {
            let value = loaded.as_ref().ok().and_then(|(model, _)| model.spec().params.get(name));
            value.is_some_and(|value| value.as_str().is_none())
        };
        let is_numeric = settings.iter().map(takes_as_number).collect();
        let (mut source, key) = match loaded {
            Ok((_, source)) => {
                let of_model = hash::named(*BUILD, serde_json::to_vec(&source).expect("it is plain data"));
                (source, Ok(format!("{:016x}", warm_seed.into_iter().fold(of_model, hash::absorb))))
            }
            Err(mistake) => (ModelSource::default(), Err(mistake)),
        };
        files.extend(source.files.iter_mut().map(|(name, text)| (name.clone(), std::mem::take(text))));
        Self { settings, is_numeric, source, key }
    }

    /// The settings as `a=1 b=2`.
    pub fn label(settings: &[(String, String)]) -> String {
        settings.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }
}
