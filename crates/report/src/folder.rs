//! Reading a result folder.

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

pub const SUMMARY: &str = "summary.json";
pub const RECORDS: &str = "records.jsonl";
pub const EVENTS: &str = "events.jsonl";
pub const TIMELINE: &str = "timeline.jsonl";
pub const GRAPH: &str = "graph.json";
pub const REPORT: &str = "report.html";

pub struct Folder {
    pub path: PathBuf,
    pub summary: Json,
}

/// A record, or with [`Details`] a line of the timeline.
#[derive(Deserialize)]
pub struct Line<'a, V> {
    pub time: f64,
    #[serde(borrow)]
    pub actor: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    pub value: V,
}

pub type Record<'a> = Line<'a, &'a RawValue>;
pub type Activity<'a> = Line<'a, Details<'a>>;

/// Each sort of line has only some.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Details<'a> {
    pub from: f64,
    pub to: f64,
    pub sent: f64,
    pub value: f64,
    #[serde(borrow)]
    pub state: Cow<'a, str>,
    #[serde(borrow)]
    pub what: Cow<'a, str>,
    #[serde(borrow)]
    pub on: Cow<'a, str>,
    #[serde(borrow)]
    pub sender: Cow<'a, str>,
    #[serde(borrow)]
    pub port: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    pub operations: Vec<(f64, String)>,
    /// Of a span: `core` if it is in the lane of one of a resource's cores.
    #[serde(borrow)]
    pub lane: Cow<'a, str>,
    pub core: Option<u32>,
    pub task: u64,
}

impl Details<'_> {
    pub fn is_of_core(&self) -> bool {
        self.lane == "core"
    }

    /// Of a span: the actor, one of its tasks, or one of its cores.
    pub fn lane_name(&self, actor: &str) -> String {
        match self.core.filter(|_| self.is_of_core()) {
            Some(core) => format!("{actor} core {core}"),
            None => task_name(actor, self.task),
        }
    }

    /// Of a span: in a core's lane the task that has it, and in a task's lane its resource or its partner.
    pub fn whom(&self) -> Option<String> {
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
    pub fn number(&self) -> Option<f64> {
        self.value.get().parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// A string without its quotes, and anything else as JSON.
    pub fn text(&self) -> String {
        serde_json::from_str(self.value.get()).unwrap_or_else(|_| self.value.get().to_owned())
    }
}

/// One of a summary's values, for people.
pub fn text(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Number(number) if number.is_f64() => brief(number.as_f64().unwrap_or(0.0)),
        other => other.to_string(),
    }
}

impl Folder {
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

    pub fn has(&self, file: &str) -> bool {
        self.path.join(file).exists()
    }

    pub fn end_time(&self) -> f64 {
        self.summary["time"].as_f64().unwrap_or(0.0)
    }

    /// The entries of one of the summary's tables.
    pub fn table(&self, key: &str) -> impl Iterator<Item = (&String, &Json)> + use<'_> {
        self.summary[key].as_object().into_iter().flatten()
    }

    /// A file that is not there has none.
    pub fn lines(&self, file: &str) -> Result<impl Iterator<Item = Result<String>> + use<>> {
        let path = self.path.join(file);
        let opened = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened.with_context(|| format!("cannot read `{}`", path.display()))?),
        };
        let lines = opened.into_iter().flat_map(|file| BufReader::with_capacity(1 << 20, file).lines());
        Ok(lines.map(move |line| line.with_context(|| format!("cannot read `{}`", path.display()))))
    }

    fn each_line(
        &self,
        file: &str,
        mut take: impl FnMut(&str) -> serde_json::Result<Result<()>>,
    ) -> Result<()> {
        self.lines(file)?.zip(1u64..).try_for_each(|(line, number)| {
            take(&line?).with_context(|| {
                format!("{}:{number}: this line is damaged", self.path.join(file).display())
            })?
        })
    }

    pub fn each_record(&self, mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.each_line(RECORDS, |line| serde_json::from_str(line).map(&mut take))
    }

    pub fn each_activity(&self, mut take: impl FnMut(Activity) -> Result<()>) -> Result<()> {
        self.each_line(TIMELINE, |line| serde_json::from_str(line).map(&mut take))
    }
}
