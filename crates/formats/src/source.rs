//! The files of a model, and mistakes in them.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tryst_common::mistake::{self, Location};

const LARGEST_FILE: u64 = 64 << 20;

/// Something wrong in a model, one of its files, or what overrides its settings.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mistake {
    pub file: PathBuf,
    /// Counted from 1.
    pub line: Option<u32>,
    pub message: String,
}

pub type Loaded<T> = Result<T, Mistake>;

impl Mistake {
    pub fn at(at: &Location, message: impl fmt::Display) -> Self {
        Self {
            file: (*at.file).into(),
            line: Some(at.line).filter(|&line| line > 0),
            message: format!("{message:#}"),
        }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "{}:{line}: {}", self.file.display(), self.message),
            None => write!(out, "{}: {}", self.file.display(), self.message),
        }
    }
}

impl std::error::Error for Mistake {}

/// Where a model's files come from. Each is read once, so the texts are all that a run depends on.
pub struct Files<'a> {
    /// `None` if only the texts count.
    pub folder: Option<&'a Path>,
    pub texts: BTreeMap<String, String>,
}

impl Files<'_> {
    pub fn has(&self, name: &str) -> bool {
        self.texts.contains_key(name) || self.folder.is_some_and(|folder| folder.join(name).is_file())
    }

    /// `wanted_at` is where a missing file is reported.
    pub fn read(&mut self, name: &str, wanted_at: &Location) -> Loaded<Source> {
        match (self.texts.get(name), self.folder) {
            (Some(text), _) => Ok(Source::new(name, text.clone())),
            (None, Some(folder)) => Source::read(folder, name, wanted_at)
                .inspect(|source| drop(self.texts.insert(name.to_owned(), source.text.clone()))),
            (None, None) => Err(Mistake::at(wanted_at, format!("`{name}` was not submitted with the model"))),
        }
    }
}

pub struct Source {
    /// Relative to the model's folder, so that results do not depend on where a run starts.
    pub name: Arc<str>,
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(name: &str, text: String) -> Self {
        let breaks = text.match_indices('\n').map(|(offset, _)| offset + 1);
        Self { name: name.into(), line_starts: [0].into_iter().chain(breaks).collect(), text }
    }

    pub fn read(folder: &Path, name: &str, wanted_at: &Location) -> Loaded<Self> {
        let (path, mut bytes) = (folder.join(name), Vec::new());
        tryst_common::inputs::remember(&path);
        let read = File::open(&path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        let refuse = |why| Mistake::at(wanted_at, format!("cannot read `{name}`: {why}"));
        if read.map_err(|error| refuse(format!("{error}{}", neighbour_hint(&path))))? as u64 > LARGEST_FILE {
            return Err(refuse(format!("it is larger than {} MiB", LARGEST_FILE >> 20)));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self::new(name, text.into_owned());
        match source.text.find(char::REPLACEMENT_CHARACTER).filter(|_| malformed) {
            Some(offset) => {
                Err(Mistake::at(&source.locate(offset), "this is not UTF-8; save the file as UTF-8"))
            }
            None => Ok(source),
        }
    }

    pub fn line(&self, line: u32) -> Location {
        Location { file: self.name.clone(), line }
    }

    pub fn lines(&self) -> impl Iterator<Item = (Location, &str)> {
        (1..).map(|number| self.line(number)).zip(self.text.lines().flat_map(|line| line.split('\r')))
    }

    pub fn locate(&self, offset: usize) -> Location {
        self.line(self.line_starts.partition_point(|&start| start <= offset) as u32)
    }
}

fn neighbour_hint(path: &Path) -> String {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    let near = mistake::nearest(&wanted, names.iter().map(String::as_str)).filter(|near| *near != wanted);
    near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}
