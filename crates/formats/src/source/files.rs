//! The set of files that one model is loaded from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use tryst_common::mistake::Location;

use super::mistake::{Loaded, Mistake};
use super::text::Source;

/// Gives out a model's files, by their paths from its folder.
///
/// It reads each file from disk at most once and keeps the text. After loading, those texts are all that
/// another machine needs to load the same model.
pub struct Files<'a> {
    folder: Option<&'a Path>,
    texts: BTreeMap<String, String>,
    /// The paths that have been asked for.
    read: BTreeSet<String>,
}

impl<'a> Files<'a> {
    pub(crate) fn new(folder: Option<&'a Path>, texts: BTreeMap<String, String>) -> Self {
        Self { folder, texts, read: BTreeSet::new() }
    }

    /// The model's folder, or `None` if the model is loaded from stored texts alone.
    pub fn folder(&self) -> Option<&'a Path> {
        self.folder
    }

    /// Reads a file. If it is missing, the mistake points at `wanted_at`, the line that names it.
    pub fn read(&mut self, name: &str, wanted_at: &Location) -> Loaded<Source> {
        self.read.insert(name.to_owned());
        if let Some(text) = self.texts.get(name) {
            return Ok(Source::new(name, text.clone()));
        }
        let Some(folder) = self.folder else {
            return Err(Mistake::at(wanted_at, format!("`{name}` was not submitted with the model")));
        };
        let source = Source::read(folder, name, wanted_at)?;
        self.texts.insert(name.to_owned(), source.text.clone());
        Ok(source)
    }

    /// Has a text stand in for a file.
    pub(crate) fn add(&mut self, name: &str, text: &str) {
        self.texts.insert(name.to_owned(), text.to_owned());
    }

    /// The paths that have been asked for since the last call.
    pub(crate) fn take_read(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.read)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.texts.contains_key(name) || self.folder.is_some_and(|folder| folder.join(name).is_file())
    }

    pub(crate) fn into_texts(self) -> BTreeMap<String, String> {
        self.texts
    }
}
