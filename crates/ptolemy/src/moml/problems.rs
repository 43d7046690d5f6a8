//! All that keeps a MoML model from running, gathered so that the user sees it at once.

use std::fmt::{Display, Write};
use std::path::Path;

use indexmap::IndexMap;
use tryst_formats::source::{Loaded, Mistake, Source};

const MOST_ROWS: usize = 200;
const MOST_LINES: usize = 40;

#[derive(Clone)]
pub struct Problem {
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

#[derive(Default)]
pub struct Problems {
    /// Each message with its lines.
    rows: IndexMap<String, Vec<u32>>,
    /// Some class could be replaced by a script.
    pub suggests_binding: bool,
}

impl Problems {
    pub fn note(&mut self, line: u32, message: impl Display) {
        self.keep::<()>(Err(Problem::at(line, message)));
    }

    pub fn keep<T>(&mut self, result: Checked<T>) -> Option<T> {
        result.map_err(|problem| self.rows.entry(problem.message).or_default().push(problem.line)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn verdict(mut self, file: &Source, folder: Option<&Path>) -> Loaded<()> {
        for lines in self.rows.values_mut() {
            lines.sort_unstable();
            lines.dedup();
        }
        self.rows.sort_by_cached_key(|_, lines| lines[0]);
        let Some(first) = self.rows.first().map(|(_, lines)| file.line(lines[0])) else { return Ok(()) };
        let (mut text, path) = (String::new(), folder.unwrap_or(Path::new("")).join(&*first.file));
        for (message, lines) in self.rows.iter().take(MOST_ROWS) {
            if !text.is_empty() {
                write!(text, "\n{}:{}: ", path.display(), lines[0]).ok();
            }
            text += message;
            let others: Vec<_> = lines[1..].iter().take(MOST_LINES).map(u32::to_string).collect();
            if !others.is_empty() {
                let (plural, rest) = (if others.len() > 1 { "s" } else { "" }, lines.len() > MOST_LINES + 1);
                write!(
                    text,
                    " (also at line{plural} {}{})",
                    others.join(", "),
                    if rest { ", …" } else { "" }
                )
                .ok();
            }
        }
        if self.rows.len() > MOST_ROWS {
            write!(text, "\nand {} more problems", self.rows.len() - MOST_ROWS).ok();
        }
        if self.suggests_binding {
            text +=
                "\nA Lua script can stand in for a class or a whole composite: add `--bind NAME=script.lua`.";
        }
        Err(Mistake::at(&first, text))
    }
}
