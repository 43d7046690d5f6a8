//! The text of one file, and the lines in it.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use tryst_common::mistake::{self, Location};

use super::mistake::{Loaded, Mistake};

/// The most bytes that an input file may have.
const LARGEST_FILE: u64 = 64 << 20;

/// A file's name and text.
#[derive(Clone)]
pub struct Source {
    /// The path from the model's folder, so that results do not depend on the directory that a run starts in.
    pub name: Arc<str>,
    /// The whole text, without a byte order mark.
    pub text: String,
    /// The byte offset at which each line begins.
    line_starts: Vec<usize>,
}

impl Source {
    /// A text that is in no file of its own, such as a member of an archive.
    pub fn new(name: &str, text: String) -> Self {
        let breaks = text.match_indices('\n').map(|(offset, _)| offset + 1);
        Self { name: name.into(), line_starts: [0].into_iter().chain(breaks).collect(), text }
    }

    /// Reads a file from disk. If it cannot be read, the mistake points at `wanted_at`, the line that names
    /// it.
    pub fn read(folder: &Path, name: &str, wanted_at: &Location) -> Loaded<Self> {
        let bytes = read_bytes(folder, name, wanted_at)?;
        // The tools that write DBC files use Windows-1252.
        let is_dbc =
            Path::new(name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("dbc"));
        let (text, _, is_malformed) =
            if is_dbc { encoding_rs::WINDOWS_1252 } else { encoding_rs::UTF_8 }.decode(&bytes);
        let source = Self::new(name, text.into_owned());
        if is_malformed && let Some(offset) = source.text.find(char::REPLACEMENT_CHARACTER) {
            return Err(Mistake::at(&source.locate(offset), "this is not UTF-8; save the file as UTF-8"));
        }
        Ok(source)
    }

    /// Whether the file's name has this extension, in any letter case. Give it without the dot.
    pub fn has_extension(&self, extension: &str) -> bool {
        Path::new(&*self.name).extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }

    /// The location of a line, counted from 1. Line 0 stands for the whole file.
    pub fn line(&self, line: u32) -> Location {
        Location { file: self.name.clone(), line }
    }

    /// Each line with its location. A carriage return alone also ends a line.
    pub fn lines(&self) -> impl Iterator<Item = (Location, &str)> {
        (1..).map(|number| self.line(number)).zip(self.text.lines().flat_map(|line| line.split('\r')))
    }

    /// The location of the line that holds a byte offset.
    pub fn locate(&self, offset: usize) -> Location {
        self.line(self.line_starts.partition_point(|&start| start <= offset) as u32)
    }

    /// A mistake that concerns the whole file.
    pub(crate) fn mistake(&self, message: impl fmt::Display) -> Mistake {
        Mistake::at(&self.line(0), message)
    }
}

/// Reads a file of any sort. If it cannot be read, the mistake points at `wanted_at`.
pub(super) fn read_bytes(folder: &Path, name: &str, wanted_at: &Location) -> Loaded<Vec<u8>> {
    let path = folder.join(name);
    tryst_common::inputs::remember(&path);
    let refuse = |why| Mistake::at(wanted_at, format!("cannot read `{name}`: {why}"));
    let mut bytes = Vec::new();
    File::open(&path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(format!("{error}{}", similar_file_hint(&path))))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(refuse(format!("it is larger than {} MiB", LARGEST_FILE >> 20)));
    }
    Ok(bytes)
}

/// Suggests a file in the same folder whose name is close to that of a missing one.
fn similar_file_hint(path: &Path) -> String {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let Ok(entries) = folder.read_dir() else { return String::new() };
    let mut names: Vec<_> =
        entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    match mistake::nearest(&wanted, names.iter().map(String::as_str)) {
        Some(near) if near != wanted => format!("; did you mean `{near}`?"),
        _ => String::new(),
    }
}
