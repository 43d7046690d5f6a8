//! The tables of a model that is being imported.

use std::fmt::Display;

use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use tryst_common::mistake;
use tryst_common::time_unit::TimeUnit;
use tryst_common::value::Value;

use crate::document::{Item, ItemMaker};
use crate::importer::ImportOptions;
use crate::source::{Files, Loaded, Mistake, Source};

/// The most further lines that are listed for one thing that is left out.
const MOST_OTHER_LINES: usize = 200;

pub struct Draft<'a> {
    pub file: &'a Source,
    options: ImportOptions<'a>,
    /// The names that `--set` may give.
    settable: Vec<String>,
    taken_names: FxHashSet<String>,
    /// The lines of each thing that the model does not show as the file has it.
    left_out: IndexMap<String, Vec<u32>>,
    /// The entries of the sections of these names.
    pub model: Vec<Item>,
    pub params: Vec<Item>,
    pub composites: Vec<Item>,
    pub actors: Vec<Item>,
    pub channels: Vec<Item>,
    pub chains: Vec<Item>,
    pub requirements: Vec<Item>,
    pub mapping: Vec<Item>,
}

impl<'a> Draft<'a> {
    pub fn new(file: &'a Source, options: ImportOptions<'a>) -> Self {
        Self {
            file,
            options,
            settable: Vec::new(),
            taken_names: FxHashSet::default(),
            left_out: IndexMap::new(),
            model: Vec::new(),
            params: Vec::new(),
            composites: Vec::new(),
            actors: Vec::new(),
            channels: Vec::new(),
            chains: Vec::new(),
            requirements: Vec::new(),
            mapping: Vec::new(),
        }
    }

    pub fn at(&self, line: u32) -> ItemMaker<'a> {
        ItemMaker::new(self.file, line)
    }

    pub fn mistake(&self, line: u32, problem: impl Display) -> Mistake {
        Mistake::at(&self.file.line(line), problem)
    }

    /// Notes something of the file that the model lacks or simplifies. Every run warns of it.
    pub fn leave_out(&mut self, line: u32, what: impl Into<String>) {
        self.left_out.entry(what.into()).or_default().push(line);
    }

    /// Makes a name of the file into one that tryst accepts, and that nothing else in the model has.
    pub fn claim_name(&mut self, wanted: &str) -> String {
        let name = plain_name(wanted);
        let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
        candidates.find(|candidate| self.taken_names.insert(candidate.clone())).unwrap_or_default()
    }

    /// The text that `--set` gives for a name.
    pub fn option(&mut self, name: &str) -> Option<&'a str> {
        self.settable.push(name.to_owned());
        self.options.overrides.iter().rfind(|(given, _)| given == name).map(|(_, text)| text.trim())
    }

    /// The value that `--set` gives for a name, which must be of the same sort as `like`.
    pub fn setting(&mut self, name: &str, like: &Value) -> Loaded<Option<Value>> {
        let Some(text) = self.option(name) else { return Ok(None) };
        let written = Item::parse_value(name, &Source::new(name, text.to_lowercase()))
            .and_then(|item| item.plain().cloned());
        let (value, wanted) = match like {
            Value::Bool(_) => (written.filter(|value| value.as_bool().is_some()), "true or false"),
            Value::Text(_) => (Some(text.trim_matches(['"', '\'']).into()), ""),
            _ => {
                let number = written
                    .filter(|value| value.as_float().is_some())
                    .or_else(|| TimeUnit::SECOND.read(text).map(Value::Float));
                (
                    number.filter(|value| value.as_float().is_some_and(|number| number > 0.0)),
                    "a number above 0",
                )
            }
        };
        value
            .map(Some)
            .ok_or_else(|| self.file.mistake(format!("cannot set `{name}` to `{text}`; it must be {wanted}")))
    }

    /// Adds an entry to `[params]`, and gives its value, which is the `default` unless `--set` gives another.
    pub fn param(&mut self, name: &str, default: impl Into<Value>) -> Loaded<Value> {
        let default = default.into();
        let value = self.setting(name, &default)?.unwrap_or(default);
        self.params.push(self.at(0).param(name, &value));
        Ok(value)
    }

    /// Whether `--set` turns on an option that changes the tables, and so is not among the `[params]`.
    pub fn switch(&mut self, name: &str) -> Loaded<bool> {
        Ok(self.setting(name, &false.into())?.and_then(|value| value.as_bool()).unwrap_or(false))
    }

    /// Makes every deadline a requirement, if `--set deadlines=true` asks for that.
    pub fn offer_deadlines(&mut self) -> Loaded<()> {
        if self.switch("deadlines")? {
            self.requirements.push(self.at(0).plain("deadlines", true));
        }
        Ok(())
    }

    pub fn add_actor(&mut self, line: u32, name: &str, kind: &str, params: Vec<Item>) {
        let make = self.at(line);
        let entries = [make.plain("kind", kind)].into_iter().chain(make.table("params", params));
        self.actors.extend(make.table(name, entries.collect()));
    }

    /// Whether `--mapping` will replace the file's own mapping.
    pub fn is_remapped(&self) -> bool {
        self.options.mapping.is_some()
    }

    /// Replaces the mapping by the lines of a file.
    pub fn read_mapping(&mut self, files: &mut Files, path: &str) -> Loaded<()> {
        let file = files.read(path, &self.file.line(0))?;
        let lines = file.lines().filter(|(_, line)| !line.trim().is_empty());
        self.mapping =
            lines.map(|(at, line)| ItemMaker::new(&file, at.line).plain("mapping", line)).collect();
        Ok(())
    }

    fn list_left_out(&mut self) -> Vec<Item> {
        let mut all = Vec::new();
        for (what, mut lines) in std::mem::take(&mut self.left_out) {
            lines.sort_unstable();
            lines.dedup();
            let first = self.file.line(lines[0]);
            let mut text =
                if first.line == 0 { format!("{}: {what}", first.file) } else { format!("{first}: {what}") };
            let others: Vec<_> = lines[1..].iter().take(MOST_OTHER_LINES).map(u32::to_string).collect();
            if !others.is_empty() {
                let more = if others.len() + 1 < lines.len() { ", and more" } else { "" };
                text += &format!(" ({} places; also at {}{more})", lines.len(), others.join(", "));
            }
            all.push(self.at(lines[0]).plain("left_out", text));
        }
        all
    }

    /// Applies `--mapping`, checks that `--set` gave only known names, and gives the whole model.
    pub fn finish(mut self, files: &mut Files) -> Loaded<Item> {
        if let Some((name, _)) = self.options.overrides.iter().find(|(name, _)| !self.settable.contains(name))
        {
            let hint = mistake::hint(name, self.settable.iter().map(String::as_str));
            return Err(self.file.mistake(format!("cannot set `{name}`; {hint}")));
        }
        if let Some(path) = self.options.mapping {
            self.read_mapping(files, path)?;
        }
        let make = self.at(1);
        let left_out = self.list_left_out();
        self.model
            .extend(make.list("left_out", left_out).into_iter().chain(make.list("mapping", self.mapping)));
        let sections = [
            make.table("model", self.model),
            make.table("params", self.params),
            make.table("requirements", self.requirements),
            make.table("chains", self.chains),
            make.table("composites", self.composites),
            make.table("actors", self.actors),
            make.list("channels", self.channels),
        ];
        Ok(make.root(sections.into_iter().flatten()))
    }
}

/// A name with `_` for each character that tryst's names and expressions cannot have.
pub fn plain_name(name: &str) -> String {
    let name: String = name.chars().map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if name.is_empty() { "_".to_owned() } else { name }
}
