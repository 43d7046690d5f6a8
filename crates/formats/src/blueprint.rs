//! A model that is read once, and then built with many designs.

use std::path::PathBuf;

use tryst_common::mistake::Location;
use tryst_common::model::Model;
use tryst_node::Registry;

use crate::build::{self, Built, Overrides};
use crate::design::{Buffer, Design};
use crate::document::{self, Data, Item, ItemMaker};
use crate::importer::Importer;
use crate::model_source::{MainFile, ModelSource};
use crate::source::{Files, Loaded, Source};
use crate::space::Space;

/// Builds a model's designs from tables that it keeps.
pub struct Blueprint {
    source: ModelSource,
    folder: Option<PathBuf>,
    kinds: Registry,
    importers: &'static [Importer],
    /// The conditions that `--require` adds.
    requirements: Vec<String>,
    main: MainFile,
    /// The parameters that an importer has applied to `main`.
    imported_params: Vec<(String, String)>,
}

impl Blueprint {
    /// Reads the main file. The arguments are as for [`ModelSource::build`], and `requirements` are added to the model's.
    pub fn new(
        mut source: ModelSource,
        folder: Option<PathBuf>,
        requirements: Vec<String>,
        kinds: Registry,
        importers: &'static [Importer],
    ) -> Loaded<Self> {
        let mut files = Files::new(folder.as_deref(), std::mem::take(&mut source.files));
        let main = source.read_main_file(&mut files, &kinds, importers)?;
        source.files = files.into_texts();
        Ok(Self { source, folder, kinds, importers, requirements, main, imported_params: Vec::new() })
    }

    /// The model's source, with every file that any build has read so far.
    pub fn source(&self) -> &ModelSource {
        &self.source
    }

    /// The model's `[search]`, and then the entries in `flags`, which is such a table in TOML.
    pub fn space(&self, flags: &str) -> Loaded<Space> {
        let mut space = Space::default();
        if let Some(table) = self.main.tables.entries()?.iter().find(|entry| entry.key == "search") {
            space.add(table)?;
        }
        let mut table = Item::parse(&Source::new("the command line", flags.to_owned()))?;
        if let Data::Table(entries) = &mut table.data {
            for entry in entries {
                entry.move_to(&Location {
                    file: format!("--{}", entry.key.replace('_', "-")).into(),
                    line: 0,
                });
            }
        }
        space.add(&table)?;
        Ok(space)
    }

    /// The model with a design. Without a `seed` it keeps its own.
    pub fn build(&mut self, design: &Design, seed: Option<u64>) -> Loaded<Model> {
        Ok(self.build_tables(design, seed, false)?.1.model)
    }

    /// The model with these parameters, and the channels whose capacities a design can set.
    pub fn survey(&mut self, params: Vec<(String, String)>) -> Loaded<(Model, Vec<Buffer>)> {
        let (_, built) = self.build_tables(&Design { params, ..Design::default() }, None, true)?;
        Ok((built.model, built.buffers))
    }

    /// The model with a design, and the same as TOML that needs no other file.
    pub fn write(&mut self, design: &Design, seed: u64) -> Loaded<(Model, String)> {
        let (mut tables, Built { model, read, .. }) = self.build_tables(design, Some(seed), false)?;
        let make = ItemMaker::new(&self.main.source, 0);
        let mut settings = vec![make.plain("name", &*model.name), make.plain("seed", seed as i64)];
        let mut params = Vec::new();
        if !self.main.is_imported {
            settings.extend(self.source.mapping.as_ref().map(|path| make.param("mapping", &(**path).into())));
            for (name, _) in self.source.overrides.iter().chain(&design.params) {
                params.extend(model.params.get(name).map(|value| make.param(name, value)));
            }
        }
        let files = read.iter().map(|path| make.plain(path, &*self.source.files[path])).collect();
        if let Data::Table(sections) = &mut tables.data {
            sections.retain(|section| section.key != "search" && section.key != "files");
            // A reader is looking for the design.
            sections.sort_by_key(|section| section.key != "design");
        }
        tables.merge(
            make.root(make.table("model", settings).into_iter().chain(make.table("params", params))),
            2,
        );
        tables.merge(make.root(make.table("files", files)), 1);
        Ok((model, document::layout::to_text(&tables.to_toml())))
    }

    fn build_tables(
        &mut self,
        design: &Design,
        seed: Option<u64>,
        lists_buffers: bool,
    ) -> Loaded<(Item, Built)> {
        let params = [&self.source.overrides[..], &design.params].concat();
        let mut files = Files::new(self.folder.as_deref(), self.source.files.clone());
        if self.main.is_imported && self.imported_params != design.params {
            let source = ModelSource { overrides: params.clone(), ..self.source.clone() };
            self.main = source.read_main_file(&mut files, &self.kinds, self.importers)?;
            self.imported_params = design.params.clone();
        }
        let mut tables = self.main.tables.clone();
        let make = ItemMaker::new(&self.main.source, 0);
        tables.merge(make.root(design.table(make).into_iter().chain(self.added_requirements())), 3);
        let mut overrides =
            Overrides { seed: seed.or(self.source.seed), lists_buffers, ..Overrides::default() };
        if !self.main.is_imported {
            overrides.params = &params;
            overrides.mapping = self.source.mapping.as_deref();
        }
        let mut built = build::model(&tables, &self.main.source, files, &self.kinds, overrides)?;
        self.source.files = std::mem::take(&mut built.texts);
        Ok((tables, built))
    }

    fn added_requirements(&self) -> Option<Item> {
        let flag = Source::new("--require", String::new());
        let make = ItemMaker::new(&flag, 0);
        let entry = |condition: &String| match condition.trim() {
            "deadlines" => make.plain("deadlines", true),
            condition => make.plain(condition, condition),
        };
        make.table("requirements", self.requirements.iter().map(entry).collect())
    }
}
