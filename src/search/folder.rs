//! Writes a search's answer into its folder.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use serde_json::json;
use tryst_formats::Design;
use tryst_report::export::sheet::{Cell, SheetWriter};
use tryst_report::own_files::{DESIGN_TITLE, OwnFile};
use tryst_search::{Answer, Coverage, Finalist, Goal};

use super::table::{margin, verdict};
use super::{Brief, page};

/// The version of the folder, which `search.json` states.
const FORMAT: u32 = 1;
const FRONT: &str = "front";

/// The summary is first, so that a folder that is half cleared does not pass for a result.
pub const FILES: [OwnFile; 6] = [
    OwnFile::SearchSummary,
    OwnFile::SearchFront,
    OwnFile::SearchDesigns,
    OwnFile::SearchPage,
    OwnFile::Design,
    OwnFile::SweepJournal,
];

/// The models of an earlier front. It fails if one of them must not be replaced.
pub fn old_designs(folder: &Path) -> Result<Vec<PathBuf>> {
    let front = folder.join(FRONT);
    if fs::symlink_metadata(&front).is_err() {
        return Ok(Vec::new());
    }
    let mut paths = Vec::new();
    for entry in fs::read_dir(&front).with_context(|| format!("cannot read `{}`", front.display()))? {
        let entry = entry?;
        let name = entry.file_name();
        if name
            .to_str()
            .and_then(|name| name.strip_suffix(".toml"))
            .is_some_and(|stem| stem.parse::<u32>().is_ok())
        {
            OwnFile::Design.check_found(&entry.path(), &entry.metadata()?)?;
            paths.push(entry.path());
        }
    }
    Ok(paths)
}

/// Writes all but the journal, and gives the text of `search.json`.
pub fn write(folder: &Path, brief: &Brief, answer: &Answer) -> Result<String> {
    let goals = &brief.settings.goals;
    OwnFile::SearchSummary.remove(folder)?;
    OwnFile::Design.remove(folder)?;
    old_designs(folder)?.iter().try_for_each(fs::remove_file)?;
    let as_file = |finalist: &Finalist| format!("{DESIGN_TITLE}\n\n{}", finalist.model);
    for (finalist, number) in answer.front.iter().zip(1..) {
        let path = folder.join(FRONT).join(format!("{number}.toml"));
        let written = fs::create_dir_all(folder.join(FRONT))
            .and_then(|()| fs::File::create_new(&path)?.write_all(as_file(finalist).as_bytes()));
        written.with_context(|| format!("cannot write `{}`", path.display()))?;
    }
    if let Some(nearest) = &answer.nearest {
        OwnFile::Design.write(folder, &as_file(nearest))?;
    }
    OwnFile::SearchFront.write_with(folder, |file| write_front(file, answer, goals))?;
    OwnFile::SearchDesigns.write_with(folder, |file| write_designs(file, answer, goals))?;
    OwnFile::SearchPage.write(folder, &page::render(&brief.name, answer, goals))?;
    let summary = summary(brief, answer);
    OwnFile::SearchSummary.write(folder, &summary)?;
    Ok(summary)
}

fn summary(brief: &Brief, answer: &Answer) -> String {
    let goals = &brief.settings.goals;
    let describe = |finalist: &Finalist, file: String| {
        let figures: IndexMap<_, _> = goals.iter().map(|goal| &goal.name).zip(&finalist.values).collect();
        json!({ "file": file, "figures": figures, "faults": answer.tried[finalist.tried].faults })
    };
    let front: Vec<_> = answer
        .front
        .iter()
        .zip(1..)
        .map(|(own, number): (_, u32)| describe(own, format!("{FRONT}/{number}.toml")))
        .collect();
    let summary = json!({
        "search": brief.name,
        "format": FORMAT,
        "complete": matches!(answer.coverage, Coverage::Complete(_)) && answer.failed == 0,
        "random": answer.is_random,
        "front": front,
        "nearest": answer.nearest.as_ref().map(|nearest| describe(nearest, OwnFile::Design.name().to_owned())),
        "designs": answer.tried.len(),
        "discarded": answer.discarded,
        "failed": answer.failed,
        "runs": answer.runs,
        "stopped_runs": answer.stopped_runs,
        "fresh_runs": answer.fresh_runs,
        "verdict": verdict(answer, goals),
        "warnings": answer.warnings,
    });
    format!("{summary:#}\n")
}

/// A design's cells, by the names of their columns.
fn choice_cells(design: &Design) -> IndexMap<String, Cell> {
    let as_typed = |text: &str| {
        if text.parse::<f64>().is_ok_and(f64::is_finite) { Cell::value(text) } else { Cell::text(text) }
    };
    let mut cells: IndexMap<_, _> =
        design.params.iter().map(|(name, value)| (format!("params.{name}"), as_typed(value))).collect();
    cells.extend(design.place.iter().map(|(task, home)| (format!("place.{task}"), Cell::text(home))));
    for (table, numbers) in
        [("priorities", &design.priorities), ("offsets", &design.offsets), ("capacities", &design.capacities)]
    {
        cells.extend(numbers.iter().map(|(name, number)| (format!("{table}.{name}"), Cell::value(number))));
    }
    cells
}

/// Writes rows that begin with the cells under `header`, and go on with a column for each choice of any of the designs.
fn write_sheet<'a>(
    file: &mut dyn Write,
    header: Vec<String>,
    rows: impl Iterator<Item = (Vec<Cell>, &'a Design)> + Clone,
) -> Result<()> {
    let choices: IndexSet<_> =
        rows.clone().flat_map(|(_, design)| choice_cells(design).into_keys()).collect();
    let mut sheet = SheetWriter::new(file)?;
    sheet.row(header.iter().chain(&choices).map(|name| Cell::text(name)))?;
    for (first, design) in rows {
        let mut cells = choice_cells(design);
        sheet.row(
            first
                .into_iter()
                .chain(choices.iter().map(|name| cells.swap_remove(name).unwrap_or(Cell::text("")))),
        )?;
    }
    sheet.finish()
}

fn write_front(file: &mut dyn Write, answer: &Answer, goals: &[Goal]) -> Result<()> {
    let mut header = vec!["design".to_owned(), "found_at".to_owned()];
    header.extend(goals.iter().map(|goal| goal.name.clone()));
    header.extend(goals.iter().filter(|_| answer.is_random).map(|goal| format!("{} ±", goal.name)));
    let row = |(finalist, number): (&Finalist, u32)| {
        let tried = &answer.tried[finalist.tried];
        let margins = goals
            .iter()
            .enumerate()
            .filter(|_| answer.is_random)
            .map(|(position, goal)| margin(finalist, position, goal));
        let figures = finalist.values.iter().copied().chain(margins).map(Cell::optional);
        (
            [Cell::value(number), Cell::value(tried.found_at)].into_iter().chain(figures).collect(),
            &tried.design,
        )
    };
    write_sheet(file, header, answer.front.iter().zip(1..).map(row))
}

fn write_designs(file: &mut dyn Write, answer: &Answer, goals: &[Goal]) -> Result<()> {
    let header = ["found_at", "seeds", "faults"]
        .map(str::to_owned)
        .into_iter()
        .chain(goals.iter().map(|goal| goal.name.clone()));
    let rows = answer.tried.iter().map(|tried| {
        let first =
            [Cell::value(tried.found_at), Cell::value(tried.seeds), Cell::Text(tried.faults.join("; "))];
        (first.into_iter().chain(tried.values.iter().copied().map(Cell::optional)).collect(), &tried.design)
    });
    write_sheet(file, header.collect(), rows)
}
