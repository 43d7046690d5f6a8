//! The commands that read result folders, and `tryst graph`.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use tryst_common::model::{Model, NodeId};
use tryst_report::export::Format;
use tryst_report::folder::Folder;
use tryst_report::graph::Graph;
use tryst_report::guard::{OwnFile, lock};
use tryst_report::{diff, export, report};

use super::args::GraphFormat;
use super::{Status, note, print};

/// How many waiting actors' lines a folder keeps.
const MOST_QUOTED: usize = 200;

fn finish(done: Result<Status>) -> Status {
    done.unwrap_or_else(|error| Status::BadInput.because(error))
}

/// No run can begin in the folder while this command reads it.
fn open(folder: &Path) -> Result<Folder> {
    lock::shared(folder)?;
    Folder::open(folder)
}

pub fn report(folder: &Path) -> Status {
    let written = || Ok(print(&format!("{}\n", report::write(&open(folder)?)?.display()))?);
    finish(written().map(|()| Status::Orderly))
}

pub fn export(folder: &Path, format: Format) -> Status {
    let write = || {
        let exported = export::write(&open(folder)?, format)?;
        print(&exported.files.iter().map(|file| format!("{}\n", file.display())).collect::<String>())?;
        exported.remarks.iter().for_each(note);
        Ok(Status::Orderly)
    };
    finish(write())
}

pub fn diff(first: &Path, second: &Path) -> Status {
    let compare = || {
        let differences = diff::describe([&open(first)?, &open(second)?])?;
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
    OwnFile::Graph.write(folder, &serde_json::to_string(&graph)?)?;
    if reports { add_report(folder) } else { Ok(()) }
}

/// Writes the report into a folder that this command has made, and says where it is.
pub fn add_report(folder: &Path) -> Result<()> {
    note(format_args!("the report is {}", report::write(&Folder::open(folder)?)?.display()));
    Ok(())
}
