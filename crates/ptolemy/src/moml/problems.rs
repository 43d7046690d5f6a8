//! Gathers what keeps a MoML model from running, so that the user sees it all in one message.

use std::fmt::Display;
use std::path::Path;

use indexmap::IndexMap;
use tryst_formats::source::{Loaded, Mistake, Source};
use tryst_formats::xml::Tag;

pub use crate::problem::{Checked, Problem};

/// The most different problems that the message lists.
const MOST_LISTED: usize = 200;
/// The most further lines that it lists for one problem.
const MOST_OTHER_LINES: usize = 40;

/// An attribute that a tag must have.
pub fn require<'a>(tag: &'a Tag, attribute: &str) -> Checked<&'a str> {
    tag.get(attribute).ok_or_else(|| Problem::at(tag.line, format!("`<{}>` needs a `{attribute}`", tag.name)))
}

#[derive(Default)]
pub struct Problems {
    /// The lines at which each message applies.
    lines: IndexMap<String, Vec<u32>>,
    /// Whether a script could replace something unsupported, so that the message should mention `--bind`.
    pub suggests_binding: bool,
}

impl Problems {
    pub fn note(&mut self, line: u32, message: impl Display) {
        self.ok_or_note::<()>(Err(Problem::at(line, message)));
    }

    /// Gives the value of a result, or notes its problem and gives `None`.
    pub fn ok_or_note<T>(&mut self, result: Checked<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(problem) => {
                self.lines.entry(problem.message).or_default().push(problem.line);
                None
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Fails with one mistake that lists every problem in the order of the file, if there are any.
    pub fn into_result(mut self, file: &Source, folder: Option<&Path>) -> Loaded<()> {
        for lines in self.lines.values_mut() {
            lines.sort_unstable();
            lines.dedup();
        }
        self.lines.sort_by_cached_key(|_, lines| lines[0]);
        let Some((_, lines_of_first)) = self.lines.first() else { return Ok(()) };

        let path = folder.unwrap_or(Path::new("")).join(&*file.name);
        let mut text = String::new();
        for (message, lines) in self.lines.iter().take(MOST_LISTED) {
            // The mistake itself supplies the location of the first problem.
            if !text.is_empty() {
                text += &format!("\n{}:{}: ", path.display(), lines[0]);
            }
            text += message;
            text += &also_at(&lines[1..]);
        }
        if self.lines.len() > MOST_LISTED {
            text += &format!("\nand {} more problems", self.lines.len() - MOST_LISTED);
        }
        if self.suggests_binding {
            text += "\nA Lua script or an FMU can stand in for a class or a whole composite: add `--bind NAME=script.lua`.";
        }
        Err(Mistake::at(&file.line(lines_of_first[0]), text))
    }
}

/// A remark that lists the further lines of a problem.
fn also_at(lines: &[u32]) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let listed: Vec<_> = lines.iter().take(MOST_OTHER_LINES).map(u32::to_string).collect();
    let plural = if lines.len() > 1 { "s" } else { "" };
    let rest = if lines.len() > MOST_OTHER_LINES { ", …" } else { "" };
    format!(" (also at line{plural} {}{rest})", listed.join(", "))
}
