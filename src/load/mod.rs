//! From a model's files to a model that can run.

mod actors;
mod builder;
mod channels;
mod composites;
mod costs;
mod dataflow;
pub(crate) mod document;
mod mapping;
mod modules;
mod names;
mod platforms;
mod player;
mod scope;
mod settings;
pub(crate) mod sheet;
pub(crate) mod source;
mod statistics;
mod uses;
mod wiring;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tryst_common::ladder::Schedule;
use tryst_common::mistake::{self, Location};
use tryst_common::model::{self, ActorId, TraceScope};
use tryst_common::time::Ticks;
use tryst_node::Kinds;

use self::builder::Builder;
use self::composites::Contents;
use self::document::{Item, entries};
pub use self::source::Mistake;
use self::source::{Files, Loaded, Source};
use crate::{Model, moml};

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

/// How a model is to be run and looked at.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Manner {
    pub schedule: Option<Schedule>,
    pub trace: Option<Trace>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trace {
    pub actors: Vec<String>,
    pub from: Option<f64>,
    pub until: Option<f64>,
    pub has_timeline: bool,
}

impl Trace {
    fn scope(&self, model: &model::Model) -> Result<TraceScope, String> {
        let names = || (0..model.actors.len() as ActorId).map(|actor| model.name(actor));
        if let Some(unknown) =
            self.actors.iter().find(|pattern| !names().any(|name| TraceScope::covers(pattern, &name)))
        {
            let hint = mistake::hint(unknown, model.groups.iter().map(|group| &*group.name));
            return Err(format!("cannot trace `{unknown}`, which is no actor; {hint}"));
        }
        let ticks = |time: Option<f64>, default| {
            time.map_or(Ok(default), |time| model.resolution.ticks(time, 0))
                .map_err(|error| error.to_string())
        };
        let (from, until) = (ticks(self.from, 0)?, ticks(self.until, Ticks::MAX)?);
        if from > until {
            return Err("the trace would end before it starts; swap its two times".to_owned());
        }
        Ok(TraceScope { actors: self.actors.clone(), from, until, has_timeline: self.has_timeline })
    }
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
        self.read(Frozen::build)
    }

    /// A sound MoML model, as TOML that needs no other file.
    pub(crate) fn import(self) -> Result<String, Mistake> {
        self.read(Frozen::import).map(|(text, _)| text)
    }

    fn read<T>(self, read: fn(&mut Frozen, Option<&Path>, Kinds) -> Loaded<T>) -> Loaded<(T, Frozen)> {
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
        let made = read(&mut frozen, Some(folder), self.kinds);
        Ok((made.map_err(|mistake| Mistake { file: folder.join(&mistake.file), ..mistake })?, frozen))
    }
}

/// A model as its user wrote it, so that any later version can load it again. It is stored in etcd.
#[derive(Serialize, Deserialize)]
pub(crate) struct Frozen {
    name: String,
    /// By their paths from the model's folder.
    files: BTreeMap<String, String>,
    seed: Option<u64>,
    mapping: Option<String>,
    overrides: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    bindings: Vec<(String, String)>,
    #[serde(default)]
    manner: Manner,
}

impl Frozen {
    pub fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.files.values().map(String::as_str)
    }

    pub fn load(mut self, kinds: Kinds) -> Result<Model, Mistake> {
        self.build(None, kinds)
    }

    fn build(&mut self, folder: Option<&Path>, kinds: Kinds) -> Loaded<Model> {
        let (root, file, files) = self.tables(folder, &kinds)?;
        self.assemble(&root, &file, files, kinds)
    }

    fn import(&mut self, folder: Option<&Path>, kinds: Kinds) -> Loaded<String> {
        let (root, file, files) = self.tables(folder, &kinds)?;
        if !moml::is_moml(&self.name) {
            return Err(Mistake::at(
                &file.line(0),
                "only MoML is imported, from a file whose name ends in `.xml`",
            ));
        }
        self.assemble(&root, &file, files, kinds)?;
        let mut model = root.to_toml();
        if let (Some(seed), toml::Value::Table(settings)) = (self.seed, &mut model["model"]) {
            settings.insert("seed".to_owned(), (seed as i64).into());
        }
        toml::to_string(&model).map_err(|error| Mistake::at(&file.line(0), error))
    }

    fn tables<'a>(&mut self, folder: Option<&'a Path>, kinds: &Kinds) -> Loaded<(Item, Source, Files<'a>)> {
        let mut files = Files { folder, texts: std::mem::take(&mut self.files) };
        let file = files.read(&self.name, &Location { file: (*self.name).into(), line: 0 })?;
        let root = if moml::is_moml(&self.name) {
            let (overrides, bindings, mapping) = (&self.overrides, &self.bindings, self.mapping.as_deref());
            moml::read(&file, &mut files, moml::Options { overrides, bindings, mapping, kinds })?
        } else if self.bindings.is_empty() {
            Item::parse(&file)?
        } else {
            return Err(Mistake::at(
                &file.line(0),
                "`--bind` is for MoML; in TOML, give the actor a `script`",
            ));
        };
        Ok((root, file, files))
    }

    fn assemble(&mut self, root: &Item, file: &Source, files: Files, kinds: Kinds) -> Loaded<Model> {
        // In MoML's tables they are applied already.
        let (overrides, own_mapping) = if moml::is_moml(&self.name) {
            (&[][..], None)
        } else {
            (&self.overrides[..], self.mapping.as_ref())
        };
        let keys = ["model", "params", "composites", "actors", "channels", "statistics"];
        let [settings, params, composites, actors, channels, statistics] = root.fields("the model", keys)?;

        let mut builder = Builder::new(files, &kinds);
        builder.model.name =
            Path::new(&self.name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        builder.model.params = builder.scope.define(entries(params)?, overrides, file)?;
        builder.levels[0].context.shared = builder.model.params.clone();
        let [mapping, costs] = settings.map_or(Ok([None; 2]), |settings| builder.read_settings(settings))?;
        builder.model.seed = self.seed.unwrap_or(builder.model.seed);
        if entries(actors)?.is_empty() {
            return Err(Mistake::at(&file.line(1), "the model has no actors; add one under [actors.NAME]"));
        }
        builder.add_contents(0, Contents { composites, actors, channels })?;
        builder.join_segments()?;
        builder.connect_uses()?;
        builder.add_required_modules()?;
        entries(statistics)?.iter().try_for_each(|statistic| builder.add_detail(statistic))?;
        match own_mapping {
            Some(name) => {
                builder.files.read(name, &file.line(0)).and_then(|file| builder.add_mapping(0, &file))?
            }
            None => mapping.map_or(Ok(()), |item| builder.read_mapping(0, item))?,
        }
        costs.map_or(Ok(()), |item| builder.read(0, item).and_then(|file| builder.add_costs(0, &file)))?;
        let trace = self.manner.trace.as_ref().map(|trace| trace.scope(&builder.model)).transpose();
        builder.model.trace = trace.map_err(|problem| Mistake::at(&file.line(0), problem))?;
        builder.model.schedule = self.manner.schedule.clone();
        self.files = builder.files.texts;
        Ok(Model::new(Arc::new(builder.model), kinds))
    }
}

/// A path from the working directory, as one from the model's folder.
fn from_folder(folder: &Path, path: &Path) -> String {
    let path = path.strip_prefix(folder).map(Path::to_owned).or_else(|_| std::path::absolute(path));
    path.unwrap_or_default().to_string_lossy().into_owned()
}
