//! The error that every reader returns.

use std::fmt;
use std::path::PathBuf;

use tryst_common::mistake::Location;

/// Something wrong in a model, in one of its files, or in a setting that overrides them.
///
/// It displays as `file:line: message`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mistake {
    /// The file that is at fault.
    pub file: PathBuf,
    /// The line, counted from 1, or `None` if the mistake concerns the whole file.
    pub line: Option<u32>,
    /// What is wrong, often with a hint on how to mend it.
    pub message: String,
}

/// The result of reading input that may have a [`Mistake`].
pub type Loaded<T> = Result<T, Mistake>;

impl Mistake {
    /// A mistake at a location. Line 0 stands for the whole file.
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
