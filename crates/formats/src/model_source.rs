//! Everything that a model is loaded from, and the two steps of loading it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tryst_common::mistake::Location;
use tryst_common::model::Model;
use tryst_node::Registry;

use crate::build::{self, Built, Overrides};
use crate::document::{self, Item};
use crate::importer::{ImportOptions, Importer};
use crate::run_options::RunOptions;
use crate::source::{ENCODED, Files, Loaded, Source};

/// A model as its user gave it: the texts of its files, and what the command line changed.
///
/// A cluster stores this with each run, in place of the built model, so that a later version of tryst can
/// load it again. Its serialised form must therefore stay as it is. Every path is relative to the model's
/// folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ModelSource {
    /// The path of the main file.
    pub name: String,
    /// The text of each file, by its path. Loading adds the files that it reads from disk.
    pub files: BTreeMap<String, String>,
    /// A seed to use in place of the model's own.
    pub seed: Option<u64>,
    /// The path of a mapping file to use in place of the model's own.
    pub mapping: Option<String>,
    /// The name and the new value of each parameter given with `--set`.
    pub overrides: Vec<(String, String)>,
    /// Each class or actor given with `--bind`, and the path of the script that replaces it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bindings: Vec<(String, String)>,
    /// The path of the file given with `--platform`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    /// The schedule to follow, and what to trace.
    #[serde(default, rename = "manner")]
    pub run_options: RunOptions,
}

/// The main file, read as tables.
pub(crate) struct MainFile {
    pub source: Source,
    pub tables: Item,
    pub is_imported: bool,
}

impl ModelSource {
    /// The texts of all the model's files that are text.
    pub fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.files.iter().filter(|(name, _)| !name.ends_with(ENCODED)).map(|(_, text)| text.as_str())
    }

    /// Loads the model. The first importer that recognises the main file reads it. If none does, the file is
    /// TOML.
    ///
    /// A file that is not yet in [`Self::files`] is read from `folder`. With no folder, the disk is not
    /// touched.
    pub fn build(
        &mut self,
        folder: Option<&Path>,
        kinds: &Registry,
        importers: &[Importer],
    ) -> Loaded<Arc<Model>> {
        let mut files = Files::new(folder, std::mem::take(&mut self.files));
        let main = self.read_main_file(&mut files, kinds, importers)?;
        self.build_model(&main, files, kinds).map(Arc::new)
    }

    /// Translates a model of another tool into TOML that needs no other file. The arguments are those of
    /// [`Self::build`].
    pub fn import(
        &mut self,
        folder: Option<&Path>,
        kinds: &Registry,
        importers: &[Importer],
    ) -> Loaded<String> {
        let mut files = Files::new(folder, std::mem::take(&mut self.files));
        let main = self.read_main_file(&mut files, kinds, importers)?;
        if !main.is_imported {
            let formats =
                importers.iter().map(|importer| format!("{} (`.{}`)", importer.name, importer.extension));
            let problem = format!("only {} is imported", alternatives(formats));
            return Err(main.source.mistake(problem));
        }
        // Building checks the tables, so that no TOML is written that would fail to load.
        self.build_model(&main, files, kinds)?;

        let mut tables = main.tables.to_toml();
        if let (Some(seed), Some(root)) = (self.seed, tables.as_table_mut())
            && let Some(settings) = root.entry("model").or_insert(toml::Table::new().into()).as_table_mut()
        {
            settings.insert("seed".to_owned(), (seed as i64).into());
        }
        Ok(document::layout::to_text(&tables))
    }

    pub(crate) fn read_main_file(
        &self,
        files: &mut Files,
        kinds: &Registry,
        importers: &[Importer],
    ) -> Loaded<MainFile> {
        let source = files.read(&self.name, &Location { file: (*self.name).into(), line: 0 })?;
        let importer = importers.iter().find(|importer| (importer.recognises)(&source));
        if !self.bindings.is_empty() && !importer.is_some_and(|importer| importer.takes_bindings) {
            let takers = importers.iter().filter(|importer| importer.takes_bindings);
            let names = alternatives(takers.map(|importer| importer.name.to_owned()));
            return Err(
                source.mistake(format!("`--bind` is for {names}; in TOML, give the actor a `script`"))
            );
        }
        if self.platform.is_some() && !importer.is_some_and(|importer| importer.takes_platform) {
            let takers = importers.iter().filter(|importer| importer.takes_platform);
            let names = alternatives(takers.map(|importer| importer.name.to_owned()));
            return Err(
                source.mistake(format!("`--platform` is for {names}; other models declare their own"))
            );
        }
        let options = ImportOptions {
            platform: self.platform.as_deref(),
            overrides: &self.overrides,
            bindings: &self.bindings,
            mapping: self.mapping.as_deref(),
            kinds,
        };
        let tables = match importer {
            Some(importer) => (importer.read)(&source, files, options)?,
            None => Item::parse(&source)?,
        };
        Ok(MainFile { source, tables, is_imported: importer.is_some() })
    }

    fn build_model(&mut self, main: &MainFile, files: Files, kinds: &Registry) -> Loaded<Model> {
        let mut overrides = Overrides { seed: self.seed, ..Overrides::default() };
        // An importer has already applied the parameters and the mapping.
        if !main.is_imported {
            overrides.params = &self.overrides;
            overrides.mapping = self.mapping.as_deref();
        }
        let Built { mut model, texts, .. } =
            build::model(&main.tables, &main.source, files, kinds, overrides)?;
        self.run_options.apply_to(&mut model).map_err(|problem| main.source.mistake(problem))?;
        self.files = texts;
        Ok(model)
    }
}

fn alternatives(words: impl Iterator<Item = String>) -> String {
    words.collect::<Vec<_>>().join(" or ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs that an earlier version stored in etcd have these keys.
    #[test]
    fn the_stored_form_does_not_change() {
        let stored = concat!(
            r#"{"name":"m.xml","files":{"m.xml":""},"seed":7,"mapping":"m.txt","overrides":[["n","2"]],"#,
            r#""bindings":[["Ramp","r.lua"]],"manner":{"schedule":null,"#,
            r#""trace":{"actors":["a"],"from":1.0,"until":null,"has_timeline":true}}}"#,
        );
        let source: ModelSource = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&source).unwrap(), stored);
    }
}
