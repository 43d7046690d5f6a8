//! A reason to refuse a MoML model, at a line of its file.

use std::fmt::Display;

use tryst_formats::source::{Mistake, Source};

/// One reason why the model cannot be imported.
#[derive(Clone)]
pub struct Problem {
    /// The line in the MoML file, or 0 if the code that found the problem does not know it.
    pub line: u32,
    pub message: String,
}

pub type Checked<T> = Result<T, Problem>;

impl Problem {
    pub fn at(line: u32, message: impl Display) -> Self {
        Self { line, message: format!("{message:#}") }
    }

    pub fn in_file(self, file: &Source) -> Mistake {
        Mistake::at(&file.line(self.line), self.message)
    }
}
