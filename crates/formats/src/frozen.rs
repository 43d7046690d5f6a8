//! The texts and settings of a model, and the order in which they are read.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tryst_common::mistake::Location;
use tryst_common::model::Model;
use tryst_node::Registry;

use super::builder::Builder;
use super::composites::Contents;
use super::document::{Item, entries};
use super::importer::{Importer, Options};
use super::manner::Manner;
use super::source::{Files, Loaded, Mistake, Source};
use super::unmapped::warn_of_unmapped_costs;

/// A model as its user wrote it, so that any later version can load it again. It is stored in etcd.
#[derive(Serialize, Deserialize)]
pub struct Frozen {
    pub name: String,
    /// By their paths from the model's folder.
    pub files: BTreeMap<String, String>,
    pub seed: Option<u64>,
    pub mapping: Option<String>,
    pub overrides: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bindings: Vec<(String, String)>,
    #[serde(default)]
    pub manner: Manner,
}

impl Frozen {
    pub fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.files.values().map(String::as_str)
    }

    pub fn build(
        &mut self,
        folder: Option<&Path>,
        kinds: &Registry,
        importers: &[Importer],
    ) -> Loaded<Arc<Model>> {
        let (root, file, files) = self.tables(folder, kinds, importers)?;
        self.assemble(&root, &file, files, kinds, importers)
    }

    pub fn import(
        &mut self,
        folder: Option<&Path>,
        kinds: &Registry,
        importers: &[Importer],
    ) -> Loaded<String> {
        let (root, file, files) = self.tables(folder, kinds, importers)?;
        if self.importer(importers).is_none() {
            return Err(Mistake::at(
                &file.line(0),
                "only MoML is imported, from a file whose name ends in `.xml`",
            ));
        }
        self.assemble(&root, &file, files, kinds, importers)?;
        let mut model = root.to_toml();
        if let (Some(seed), toml::Value::Table(settings)) = (self.seed, &mut model["model"]) {
            settings.insert("seed".to_owned(), (seed as i64).into());
        }
        toml::to_string(&model).map_err(|error| Mistake::at(&file.line(0), error))
    }

    fn importer(&self, importers: &[Importer]) -> Option<Importer> {
        importers.iter().copied().find(|importer| (importer.handles)(&self.name))
    }

    fn tables<'a>(
        &mut self,
        folder: Option<&'a Path>,
        kinds: &Registry,
        importers: &[Importer],
    ) -> Loaded<(Item, Source, Files<'a>)> {
        let mut files = Files { folder, texts: std::mem::take(&mut self.files) };
        let file = files.read(&self.name, &Location { file: (*self.name).into(), line: 0 })?;
        let root = if let Some(importer) = self.importer(importers) {
            let (overrides, bindings, mapping) = (&self.overrides, &self.bindings, self.mapping.as_deref());
            (importer.read)(&file, &mut files, Options { overrides, bindings, mapping, kinds })?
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

    fn assemble(
        &mut self,
        root: &Item,
        file: &Source,
        files: Files,
        kinds: &Registry,
        importers: &[Importer],
    ) -> Loaded<Arc<Model>> {
        // In MoML's tables they are applied already.
        let (overrides, own_mapping) = if self.importer(importers).is_some() {
            (&[][..], None)
        } else {
            (&self.overrides[..], self.mapping.as_ref())
        };
        let keys = ["model", "params", "composites", "actors", "channels", "statistics"];
        let [settings, params, composites, actors, channels, statistics] = root.fields("the model", keys)?;

        let mut builder = Builder::new(files, kinds);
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
        warn_of_unmapped_costs(&mut builder.model);
        let trace = self.manner.trace.as_ref().map(|trace| trace.scope(&builder.model)).transpose();
        builder.model.trace = trace.map_err(|problem| Mistake::at(&file.line(0), problem))?;
        builder.model.schedule = self.manner.schedule.clone();
        self.files = builder.files.texts;
        Ok(Arc::new(builder.model))
    }
}
