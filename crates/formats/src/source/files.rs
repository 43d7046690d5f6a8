//! The set of files that one model is loaded from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use tryst_common::mistake::Location;

use super::mistake::{Loaded, Mistake};
use super::text::{Source, read_bytes};

/// A file that is no text is kept among the texts in base64, under its path and this ending.
pub(crate) const ENCODED: &str = " (base64)";

/// Gives out a model's files, by their paths from its folder.
///
/// It reads each file from disk at most once and keeps the text. After loading, those texts are all that
/// another machine needs to load the same model.
pub struct Files<'a> {
    folder: Option<&'a Path>,
    texts: BTreeMap<String, String>,
    /// The paths that have been asked for.
    read: BTreeSet<String>,
    /// The files that are no text, so that many actors can share one copy.
    decoded: BTreeMap<String, Arc<[u8]>>,
}

impl<'a> Files<'a> {
    pub(crate) fn new(folder: Option<&'a Path>, texts: BTreeMap<String, String>) -> Self {
        Self { folder, texts, read: BTreeSet::new(), decoded: BTreeMap::new() }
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
        let source = Source::read(self.folder_for(name, wanted_at)?, name, wanted_at)?;
        self.texts.insert(name.to_owned(), source.text.clone());
        Ok(source)
    }

    /// As [`Self::read`], for a file that need not be text.
    pub fn read_bytes(&mut self, name: &str, wanted_at: &Location) -> Loaded<Arc<[u8]>> {
        let key = format!("{name}{ENCODED}");
        self.read.insert(key.clone());
        if let Some(bytes) = self.decoded.get(name) {
            return Ok(bytes.clone());
        }
        let bytes = match self.texts.get(&key) {
            Some(text) => BASE64_STANDARD.decode(text).map_err(|error| {
                Mistake::at(wanted_at, format!("the stored copy of `{name}` is damaged: {error}"))
            })?,
            None => {
                let bytes = read_bytes(self.folder_for(name, wanted_at)?, name, wanted_at)?;
                self.texts.insert(key, BASE64_STANDARD.encode(&bytes));
                bytes
            }
        };
        Ok(self.decoded.entry(name.to_owned()).or_insert(bytes.into()).clone())
    }

    fn folder_for(&self, name: &str, wanted_at: &Location) -> Loaded<&'a Path> {
        self.folder
            .ok_or_else(|| Mistake::at(wanted_at, format!("`{name}` was not submitted with the model")))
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
