//! From a model's files to a model that can run.

mod actors;
mod channels;
mod document;
mod mapping;
mod scope;
mod settings;
mod source;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::mistake::Location;
use tryst_common::model::{self, ActorId, Side};
use tryst_node::Kinds;

use self::actors::Members;
use self::document::{Item, entries};
use self::scope::Scope;
pub use self::source::Mistake;
use self::source::{Loaded, Source};

/// A model with its files read and checked. Clones are cheap, and it can be run any number of times.
#[derive(Clone)]
pub struct Model {
    #[doc(hidden)]
    pub spec: Arc<model::Model>,
    #[doc(hidden)]
    pub kinds: Kinds,
}

/// Reads a model.
#[derive(Clone)]
#[must_use]
pub struct Loader {
    path: PathBuf,
    text: Option<String>,
    kinds: Kinds,
    seed: Option<u64>,
    overrides: Vec<(String, String)>,
}

impl Loader {
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), text: None, kinds: Kinds::builtin(), seed: None, overrides: Vec::new() }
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

    /// Overrides a parameter, as `--set` does. The value is read as TOML.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.overrides.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn load(self) -> Result<Model, Mistake> {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let spec =
            self.build(folder).map_err(|mistake| Mistake { file: folder.join(&mistake.file), ..mistake })?;
        Ok(Model { spec: Arc::new(spec), kinds: self.kinds })
    }

    fn build(&self, folder: &Path) -> Loaded<model::Model> {
        let name = self.path.strip_prefix(folder).unwrap_or(&self.path).to_string_lossy();
        let file = match &self.text {
            Some(text) => Source::new(&name, text.clone()),
            None => Source::read(folder, &name, &Location { file: (*name).into(), line: 0 })?,
        };
        let root = Item::parse(&file)?;
        let [settings, params, actors, channels] =
            root.fields("the model", ["model", "params", "actors", "channels"])?;

        let mut builder = Builder {
            folder,
            kinds: &self.kinds,
            scope: Scope::default(),
            model: model::Model::default(),
            members: FxHashMap::default(),
            ports: FxHashMap::default(),
            repetitions: 0,
        };
        builder.model.name = self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        builder.model.params = builder.scope.define(entries(params)?, &self.overrides, &file)?;
        let mapping = settings.map_or(Ok(None), |settings| builder.read_settings(settings))?;
        builder.model.seed = self.seed.unwrap_or(builder.model.seed);
        if entries(actors)?.is_empty() {
            return Err(Mistake::at(&file.line(1), "the model has no actors; add one under [actors.NAME]"));
        }
        entries(actors)?.iter().try_for_each(|actor| builder.add_actors(actor))?;
        channels
            .map_or(Ok(&[][..]), Item::tables)?
            .iter()
            .try_for_each(|channel| builder.add_channels(channel))?;
        builder.check_required_ports()?;
        mapping.iter().try_for_each(|file| builder.add_mapping(file))?;
        Ok(builder.model)
    }
}

struct Builder<'a> {
    folder: &'a Path,
    kinds: &'a Kinds,
    scope: Scope,
    model: model::Model,
    members: FxHashMap<String, Members>,
    /// The end of a channel that each connected port is.
    ports: FxHashMap<(ActorId, Arc<str>), Side>,
    repetitions: u64,
}
