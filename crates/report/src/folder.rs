//! Opens a result folder, and reads its summary, records and timeline.

use std::borrow::Cow;
use std::fs;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use tryst_common::model::task_name;
use tryst_common::text::brief;
use tryst_coordinator::summary::FORMAT;

pub(crate) const SUMMARY: &str = "summary.json";
pub(crate) const RECORDS: &str = "records.jsonl";
pub(crate) const EVENTS: &str = "events.jsonl";
pub(crate) const TIMELINE: &str = "timeline.jsonl";
pub(crate) const GRAPH: &str = "graph.json";
pub(crate) const REPORT: &str = "report.html";

/// A folder that `tryst run --out` has written.
pub struct Folder {
    /// Where it is.
    pub(crate) path: PathBuf,
    /// The contents of `summary.json`. It is untyped so that a summary from any earlier version can be read.
    pub(crate) summary: Json,
}

/// One line of `records.jsonl` or `timeline.jsonl`, which differ only in their values.
#[derive(Deserialize)]
pub(crate) struct Entry<'a, V> {
    pub time: f64,
    #[serde(borrow)]
    pub actor: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    pub value: V,
}

/// A value that an actor recorded, left as JSON text.
pub(crate) type Record<'a> = Entry<'a, &'a RawValue>;
/// An entry of the timeline. Its `name` is its type: `span`, `transfer`, `unreceived`, `level`, `sample`,
/// `step` or `last`.
pub(crate) type Activity<'a> = Entry<'a, Details<'a>>;

/// The value of an [`Activity`]. Each type of entry sets only its own fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Details<'a> {
    /// When a span began.
    pub from: f64,
    /// When a span ended.
    pub to: f64,
    /// When a transferred or unreceived value was sent.
    pub sent: f64,
    /// The figure of a level or a sample.
    pub value: f64,
    /// The state during a span, such as `blocked` or `running`.
    #[serde(borrow)]
    pub state: Cow<'a, str>,
    /// The operation that a span was spent in, such as `recv in`.
    #[serde(borrow)]
    pub what: Cow<'a, str>,
    /// The other party of a span. See [`Self::counterpart`].
    #[serde(borrow)]
    pub on: Cow<'a, str>,
    /// The actor that sent a value.
    #[serde(borrow)]
    pub sender: Cow<'a, str>,
    /// The port that a value was sent to.
    #[serde(borrow)]
    pub port: Cow<'a, str>,
    /// The name of a level or a sample.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// The line of the script at which a step is taken.
    #[serde(borrow)]
    pub line: Cow<'a, str>,
    /// In a `last` entry: the final operations of an actor that has not finished, with their times.
    pub operations: Vec<(f64, String)>,
    /// `core` if a span belongs in the row of a resource's core. Otherwise it belongs in a task's row.
    #[serde(borrow)]
    pub lane: Cow<'a, str>,
    /// The core that a span was spent on.
    pub core: Option<u32>,
    /// The number of a span's task. 0 is the actor's body.
    pub task: u64,
}

impl Details<'_> {
    pub fn is_of_core(&self) -> bool {
        self.lane == "core"
    }

    /// The timeline's row for a span of `actor`: that of the actor itself, of one of its tasks, or of one of
    /// its cores.
    pub fn row_name(&self, actor: &str) -> String {
        match self.core.filter(|_| self.is_of_core()) {
            Some(core) => format!("{actor} core {core}"),
            None => task_name(actor, self.task),
        }
    }

    /// Words for the other party of a span. In a core's row it is the task that has the core. In a task's row
    /// it is the resource that the task uses, or its partner in a firing.
    pub fn counterpart(&self) -> Option<String> {
        let Self { on, state, .. } = self;
        match self.core {
            _ if on.is_empty() => None,
            _ if self.is_of_core() => Some(on.to_string()),
            _ if state == "firing" => Some(format!("with {on}")),
            Some(core) => Some(format!("on {on} core {core}")),
            None => Some(format!("on {on}")),
        }
    }
}

impl Record<'_> {
    /// The value, if it is a finite number.
    pub fn number(&self) -> Option<f64> {
        self.value.get().parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// A string without its quotes, and anything else as JSON.
    pub fn text(&self) -> String {
        serde_json::from_str(self.value.get()).unwrap_or_else(|_| self.value.get().to_owned())
    }
}

/// Formats a value from a summary for people: floats are rounded, and `null` is empty.
pub(crate) fn display(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Number(number) if number.is_f64() => brief(number.as_f64().unwrap_or(0.0)),
        other => other.to_string(),
    }
}

impl Folder {
    /// Reads the folder's summary. Fails if there is none, or if it is in a later format.
    pub fn open(path: &Path) -> Result<Self> {
        let file = path.join(SUMMARY);
        let text = fs::read_to_string(&file).with_context(|| {
            format!("`{}` is not a result folder; make one with `tryst run MODEL --out DIR`", path.display())
        })?;
        let summary: Json =
            serde_json::from_str(&text).with_context(|| format!("`{}` is damaged", file.display()))?;
        let format = summary["run"]["format"]
            .as_u64()
            .with_context(|| format!("`{}` is not a run's summary", file.display()))?;
        ensure!(
            format <= FORMAT.into(),
            "a later version of tryst wrote `{}`; upgrade to read it",
            path.display()
        );
        Ok(Self { path: path.to_owned(), summary })
    }

    pub(crate) fn has(&self, file: &str) -> bool {
        self.path.join(file).exists()
    }

    /// The model's name for its unit of time, which is empty if it gives none.
    pub(crate) fn unit(&self) -> &str {
        self.summary["unit"].as_str().unwrap_or_default()
    }

    pub(crate) fn end_time(&self) -> f64 {
        self.summary["time"].as_f64().unwrap_or(0.0)
    }

    /// The entries of one of the summary's tables.
    pub(crate) fn table(&self, key: &str) -> impl Iterator<Item = (&String, &Json)> + use<'_> {
        self.summary[key].as_object().into_iter().flatten()
    }

    /// The lines of one of the folder's files. A missing file counts as empty.
    pub(crate) fn lines(&self, file: &str) -> Result<impl Iterator<Item = Result<String>> + use<>> {
        let path = self.path.join(file);
        let opened = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened.with_context(|| format!("cannot read `{}`", path.display()))?),
        };
        let lines = opened.into_iter().flat_map(|file| BufReader::with_capacity(1 << 20, file).lines());
        Ok(lines.map(move |line| line.with_context(|| format!("cannot read `{}`", path.display()))))
    }

    /// Calls `take` with each line. Its outer error means that the line does not parse, and gets the line's
    /// number added.
    fn each_line(
        &self,
        file: &str,
        mut take: impl FnMut(&str) -> serde_json::Result<Result<()>>,
    ) -> Result<()> {
        for (line, number) in self.lines(file)?.zip(1u64..) {
            let is_damaged = || format!("{}:{number}: this line is damaged", self.path.join(file).display());
            take(&line?).with_context(is_damaged)??;
        }
        Ok(())
    }

    pub(crate) fn each_record(&self, mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.each_line(RECORDS, |line| serde_json::from_str(line).map(&mut take))
    }

    pub(crate) fn each_activity(&self, mut take: impl FnMut(Activity) -> Result<()>) -> Result<()> {
        self.each_line(TIMELINE, |line| serde_json::from_str(line).map(&mut take))
    }
}
