//! Reads a model from its files.

use std::path::{Path, PathBuf};

use tryst_common::schedule::Schedule;
use tryst_formats::source::Loaded;
use tryst_formats::{Frozen, Importer, Manner, Mistake};
use tryst_node::Registry;
use tryst_runtime::Model;

use crate::kinds::Kinds;

/// The outside formats that a model may be in.
const IMPORTERS: &[Importer] = &[tryst_ptolemy::MOML];

/// Loads a model from the texts that were stored with a run.
pub(crate) fn load_stored(mut stored: Frozen, kinds: &Kinds) -> Result<Model, Mistake> {
    let spec = stored.build(None, kinds.registry(), IMPORTERS)?;
    Ok(Model::new(spec, kinds.registry().clone()))
}

/// Reads a model.
#[derive(Clone)]
#[must_use]
pub struct Loader {
    path: PathBuf,
    text: Option<String>,
    kinds: Kinds,
    seed: Option<u64>,
    mapping: Option<PathBuf>,
    overrides: Vec<(String, String)>,
    bindings: Vec<(String, PathBuf)>,
    pub(crate) manner: Manner,
}

impl Loader {
    /// A file of TOML, or of Ptolemy II's MoML if its name ends in `.xml` or `.moml`.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            text: None,
            kinds: Kinds::builtin(),
            seed: None,
            mapping: None,
            overrides: Vec::new(),
            bindings: Vec::new(),
            manner: Manner::default(),
        }
    }

    /// A model that is in no file. Paths in it are relative to the working directory.
    pub fn text(toml: impl Into<String>) -> Self {
        Self { text: Some(toml.into()), ..Self::file("model.toml") }
    }

    /// The kinds that the model may name, in place of the built-in ones alone.
    pub fn kinds(self, kinds: Kinds) -> Self {
        Self { kinds, ..self }
    }

    /// Overrides the model's seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Overrides the model's mapping file. The path is relative to the working directory.
    pub fn mapping(self, path: impl Into<PathBuf>) -> Self {
        Self { mapping: Some(path.into()), ..self }
    }

    /// Overrides a parameter, as `--set` does. The value is read as TOML.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.overrides.push((name.to_owned(), value.to_string()));
        self
    }

    /// Has a Lua script stand in for a class or an actor of a MoML model, as `--bind` does.
    pub fn bind(mut self, name: &str, script: impl Into<PathBuf>) -> Self {
        self.bindings.push((name.to_owned(), script.into()));
        self
    }

    /// Runs it in the order of a schedule that `tryst explore` has printed.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.manner.schedule = Some(schedule);
        self
    }

    pub fn load(self) -> Result<Model, Mistake> {
        self.freeze().map(|(model, _)| model)
    }

    /// Also gives all that it took to load the model.
    pub(crate) fn freeze(self) -> Result<(Model, Frozen), Mistake> {
        let kinds = self.kinds.registry().clone();
        let (spec, frozen) = self.read(Frozen::build)?;
        Ok((Model::new(spec, kinds), frozen))
    }

    /// A sound MoML model, as TOML that needs no other file.
    pub(crate) fn import(self) -> Result<String, Mistake> {
        self.read(Frozen::import).map(|(text, _)| text)
    }

    fn read<T>(
        self,
        read: fn(&mut Frozen, Option<&Path>, &Registry, &[Importer]) -> Loaded<T>,
    ) -> Loaded<(T, Frozen)> {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let name = self.path.strip_prefix(folder).unwrap_or(&self.path).to_string_lossy().into_owned();
        let mut frozen = Frozen {
            files: self.text.map(|text| (name.clone(), text)).into_iter().collect(),
            name,
            seed: self.seed,
            mapping: self.mapping.map(|path| from_folder(folder, &path)),
            overrides: self.overrides,
            bindings: self
                .bindings
                .into_iter()
                .map(|(name, path)| (name, from_folder(folder, &path)))
                .collect(),
            manner: self.manner,
        };
        let made = read(&mut frozen, Some(folder), self.kinds.registry(), IMPORTERS);
        match made {
            Ok(made) => Ok((made, frozen)),
            Err(mut mistake) => {
                mistake.file = folder.join(&mistake.file);
                Err(mistake)
            }
        }
    }
}

/// A path from the working directory, as one from the model's folder.
fn from_folder(folder: &Path, path: &Path) -> String {
    let path = path.strip_prefix(folder).map(Path::to_owned).or_else(|_| std::path::absolute(path));
    path.unwrap_or_default().to_string_lossy().into_owned()
}
