//! The commands that read result folders, and `tryst graph`.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use tryst_common::model::{Model, NodeId};

use super::args::GraphFormat;
use super::{Status, note, print};
use crate::results::export::{self, Format};
use crate::results::folder::{Folder, GRAPH};
use crate::results::graph::Graph;
use crate::results::{diff, report};

/// How many waiting actors' lines a folder keeps.
const MOST_QUOTED: usize = 200;

fn finish(done: Result<Status>) -> Status {
    done.unwrap_or_else(|error| Status::BadInput.because(error))
}

pub fn report(folder: &Path) -> Status {
    let written = || Ok(print(&format!("{}\n", report::write(&Folder::open(folder)?)?.display()))?);
    finish(written().map(|()| Status::Orderly))
}

pub fn export(folder: &Path, format: Format) -> Status {
    let files = Folder::open(folder).and_then(|folder| export::write(&folder, format));
    let list = |files: Vec<_>| {
        files.iter().map(|file: &std::path::PathBuf| format!("{}\n", file.display())).collect::<String>()
    };
    finish(files.and_then(|files| Ok(print(&list(files)).map(|()| Status::Orderly)?)))
}

pub fn diff(first: &Path, second: &Path) -> Status {
    let compare = || {
        let differences = diff::describe([&Folder::open(first)?, &Folder::open(second)?])?;
        print(differences.as_deref().unwrap_or("The two runs have the same result.\n"))?;
        Ok(if differences.is_some() { Status::Failed } else { Status::Orderly })
    };
    finish(compare())
}

pub fn graph(model: &Model, format: GraphFormat, shows_all: bool) -> Status {
    let graph = Graph::of(model, &[], shows_all);
    if graph.is_grouped {
        note("the actors of one `count` share a box; --all gives each its own");
    }
    Status::of_printed(print(&match format {
        GraphFormat::Dot => graph.dot(),
        GraphFormat::Mermaid => graph.mermaid(),
    }))
}

/// Adds to a run's folder what a report needs of the model, and the report if that is wanted.
pub fn complete_folder(
    folder: &Path,
    model: &Model,
    homes: &[NodeId],
    summary: &str,
    reports: bool,
) -> Result<()> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Waits {
        blocked: Vec<Waits>,
        r#where: Option<String>,
    }
    let mut graph = Graph::of(model, homes, false);
    let places: std::collections::BTreeSet<_> =
        serde_json::from_str::<Waits>(summary)?.blocked.into_iter().filter_map(|wait| wait.r#where).collect();
    places.iter().take(MOST_QUOTED).for_each(|place| graph.quote_line(model, place));
    fs::write(folder.join(GRAPH), serde_json::to_string(&graph)?)?;
    if reports {
        note(format_args!("the report is {}", report::write(&Folder::open(folder)?)?.display()));
    }
    Ok(())
}
