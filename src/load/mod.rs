//! From a model's files to a model that can run.

mod actors;
mod builder;
mod channels;
mod composites;
mod costs;
mod document;
mod mapping;
mod names;
mod platforms;
mod scope;
mod settings;
mod sheet;
mod source;
mod wiring;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tryst_common::mistake::Location;
use tryst_common::model;
use tryst_node::Kinds;

use self::builder::Builder;
use self::composites::Contents;
use self::document::{Item, entries};
pub use self::source::Mistake;
use self::source::{Loaded, Source};
use crate::Model;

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
}

impl Loader {
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            text: None,
            kinds: Kinds::builtin(),
            seed: None,
            mapping: None,
            overrides: Vec::new(),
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

    pub fn load(self) -> Result<Model, Mistake> {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let spec =
            self.build(folder).map_err(|mistake| Mistake { file: folder.join(&mistake.file), ..mistake })?;
        Ok(Model::new(Arc::new(spec), self.kinds))
    }

    fn build(&self, folder: &Path) -> Loaded<model::Model> {
        let name = self.path.strip_prefix(folder).unwrap_or(&self.path).to_string_lossy();
        let file = match &self.text {
            Some(text) => Source::new(&name, text.clone()),
            None => Source::read(folder, &name, &Location { file: (*name).into(), line: 0 })?,
        };
        let root = Item::parse(&file)?;
        let keys = ["model", "params", "composites", "actors", "channels"];
        let [settings, params, composites, actors, channels] = root.fields("the model", keys)?;

        let mut builder = Builder::new(folder, &self.kinds);
        builder.model.name = self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        builder.model.params = builder.scope.define(entries(params)?, &self.overrides, &file)?;
        builder.levels[0].context.shared = builder.model.params.clone();
        let [mapping, costs] = settings.map_or(Ok([None; 2]), |settings| builder.read_settings(settings))?;
        builder.model.seed = self.seed.unwrap_or(builder.model.seed);
        if entries(actors)?.is_empty() {
            return Err(Mistake::at(&file.line(1), "the model has no actors; add one under [actors.NAME]"));
        }
        builder.add_contents(0, Contents { composites, actors, channels })?;
        builder.join_segments()?;
        let mapping = match &self.mapping {
            Some(path) => {
                Some(Source::read(folder, &from_folder(folder, path).to_string_lossy(), &file.line(0)))
            }
            None => mapping.map(|item| builder.read(0, item)),
        };
        mapping.map_or(Ok(()), |file| builder.add_mapping(0, &file?))?;
        costs.map_or(Ok(()), |item| builder.read(0, item).and_then(|file| builder.add_costs(0, &file)))?;
        Ok(builder.model)
    }
}

/// A path from the working directory, as one from the model's folder.
fn from_folder(folder: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(folder).map(Path::to_owned).or_else(|_| std::path::absolute(path)).unwrap_or_default()
}
