//! `tryst report`, `export`, `diff` and `graph`, and the last files that a run adds to its result folder.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;
use anyhow::Result;
use serde::Deserialize;
use tryst_common::model::{Model, NodeId};
use tryst_report::charts::model_diagram;
use tryst_report::export::Format;
use tryst_report::folder::Folder;
use tryst_report::graph::{Graph, TaskFacts};
use tryst_report::own_files::{OwnFile, lock};
use tryst_report::{diff, export, report};

use super::args::GraphFormat;
use super::status::Status;
use super::terminal::{note, print};

/// The most script lines that `graph.json` quotes for actors that were left waiting.
const MOST_QUOTED: usize = 200;
/// The bounds for a report may take about a third of a second.
const EFFORT_OF_BOUNDS: u64 = 30_000_000;

fn or_bad_input(done: Result<Status>) -> Status {
    done.unwrap_or_else(|error| Status::BadInput.because(error))
}

/// Opens a result folder, and locks it so that no run can begin there while this command reads.
fn open(folder: &Path) -> Result<Folder> {
    lock::shared(folder)?;
    Folder::open(folder)
}

pub fn report(folder: &Path) -> Status {
    let write = || {
        let page = report::write(&open(folder)?)?;
        print(&format!("{}\n", page.display()))?;
        Ok(Status::Orderly)
    };
    or_bad_input(write())
}

pub fn export(folder: &Path, format: Format) -> Status {
    let write = || {
        let exported = export::write(&open(folder)?, format)?;
        print(&exported.files.iter().map(|file| format!("{}\n", file.display())).collect::<String>())?;
        for remark in &exported.remarks {
            note(remark);
        }
        Ok(Status::Orderly)
    };
    or_bad_input(write())
}

pub fn diff(first: &Path, second: &Path) -> Status {
    let compare = || {
        let differences = diff::describe([&open(first)?, &open(second)?])?;
        print(differences.as_deref().unwrap_or("The two runs have the same result.\n"))?;
        Ok(if differences.is_some() { Status::Failed } else { Status::Orderly })
    };
    or_bad_input(compare())
}

pub fn graph(model: &Model, format: GraphFormat, shows_all: bool) -> Status {
    let graph = Graph::of(model, &[], shows_all);
    if graph.is_grouped {
        note("the actors of one `count` share a box; --all gives each its own");
    }
    Status::of_text(match format {
        GraphFormat::Dot => Ok(graph.dot()),
        GraphFormat::Mermaid => Ok(graph.mermaid()),
        GraphFormat::Svg => {
            model_diagram(&graph).context("it has too many parts to draw; give its `dot` to Graphviz")
        }
    })
}

/// Writes `graph.json`, which is all that a report needs of the model, and with `reports` the report too.
/// `homes` gives each actor's node, and `summary` is the run's summary as JSON.
pub fn complete_folder(
    folder: &Path,
    model: &Model,
    homes: &[NodeId],
    summary: &str,
    reports: bool,
) -> Result<()> {
    // Only this part of the summary is parsed, since the whole may be large.
    #[derive(Deserialize)]
    struct Summary {
        #[serde(default)]
        blocked: Vec<Wait>,
    }
    #[derive(Deserialize)]
    struct Wait {
        r#where: Option<String>,
    }
    let mut graph = Graph::of(model, homes, false);
    let places: BTreeSet<_> = serde_json::from_str::<Summary>(summary)?
        .blocked
        .into_iter()
        .filter_map(|wait| wait.r#where)
        .collect();
    for place in places.iter().take(MOST_QUOTED) {
        graph.quote_line(model, place);
    }
    add_bounds(&mut graph, model);
    OwnFile::Graph.write(folder, &serde_json::to_string(&graph)?)?;
    if reports { add_report(folder) } else { Ok(()) }
}

/// Gives a report the deadlines and the worst-case bounds to show beside what the run observed.
fn add_bounds(graph: &mut Graph, model: &Model) {
    let analysis = tryst_analysis::analyse(model, EFFORT_OF_BOUNDS);
    let tasks = analysis.tasks.into_iter().map(|task| TaskFacts {
        bound: task.response.as_ref().ok().copied(),
        why_unbounded: task.response.err(),
        name: task.name,
        resource: task.resource,
        deadline: task.deadline,
    });
    graph.tasks = tasks.collect();
    graph.chains =
        analysis.chains.into_iter().map(|chain| (chain.name, chain.age_and_reaction.ok())).collect();
}

/// Writes the report into a folder that this command has already locked, and tells the user where it is.
pub fn add_report(folder: &Path) -> Result<()> {
    note(format_args!("the report is {}", report::write(&Folder::open(folder)?)?.display()));
    Ok(())
}
