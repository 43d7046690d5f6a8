//! Imports an Amalthea model, of format 0.9 to 3, as tasks on processors.
//!
//! | module | job |
//! |---|---|
//! | `document` | finds elements by name, and reads references and figures with units |
//! | `hardware` | sorts the processing units into types, and works out what ticks and accesses take on each |
//! | `allocation` | groups the units into processors, and gives each task its cores and its priority |
//! | `activities` | expands what each task does, through the runnables that it calls |
//! | `steps`, `tasks` | write those as steps, and the tasks with their stimuli |
//! | `constraints` | writes requirements and event chains |
//! | `unread` | lists all else that could bear on timing |

mod activities;
mod allocation;
mod constraints;
mod document;
mod hardware;
mod steps;
mod tasks;
mod unread;

use tryst_common::text::counted;

use self::activities::Process;
use self::allocation::Allocation;
use self::document::Document;
use self::hardware::Hardware;
use self::steps::StepWriter;
use super::draft::Draft;
use super::duration::add_duration;
use crate::document::Item;
use crate::importer::{ImportOptions, Importer};
use crate::source::{Files, Loaded, Source};
use crate::xml::Tag;

/// The importer of Eclipse APP4MC's models. It reads files whose names end in `.amxmi`.
pub const AMALTHEA: Importer = Importer {
    name: "Amalthea",
    extension: "amxmi",
    takes_bindings: false,
    takes_platform: false,
    recognises: |file| file.has_extension("amxmi"),
    read: import,
};

/// A cycle of a fast core is a fraction of a nanosecond.
const RESOLUTION: f64 = 1e-12;

fn import(file: &Source, files: &mut Files, options: ImportOptions) -> Loaded<Item> {
    let root = Tag::parse(file)?;
    let document = Document::new(file, &root)?;
    let mut draft = Draft::new(file, options);
    let ticks = draft.param("ticks", "worst")?;
    if !matches!(ticks.as_str(), Some("worst" | "best" | "random")) {
        return Err(file.mistake(format!("cannot set `ticks` to {ticks}; it must be worst, best or random")));
    }
    draft.param("memory", true)?;

    let processes = Process::read_all(&document, &mut draft)?;
    let hardware = Hardware::read(&document)?;
    let allocation = Allocation::read(&document, &hardware, &processes, &mut draft)?;
    let deadlines = constraints::add_requirements(&document, &processes, &mut draft)?;
    let mut writer =
        StepWriter::new(&document, &hardware, &allocation, &processes, ticks.as_str() == Some("random"));
    let mut recurrences = Vec::new();
    for (position, deadline) in deadlines.into_iter().enumerate() {
        recurrences.extend(tasks::add_task(&mut writer, position, deadline, &mut draft)?);
    }
    writer.add_shared_actors(&mut draft)?;
    constraints::add_chains(&document, &processes, &mut draft)?;
    unread::list(&root, &mut draft);

    if recurrences.is_empty() {
        return Err(draft.mistake(root.line, "no task has a periodic stimulus, so nothing would run"));
    }
    let [tasks, cores] = [(processes.len(), "task"), (hardware.units.len(), "core")]
        .map(|(count, noun)| counted(count as u64, noun));
    add_duration(&mut draft, &recurrences, &format!("{tasks} on {cores}."))?;
    draft.model.push(draft.at(0).plain("resolution", RESOLUTION));
    draft.offer_deadlines()?;
    draft.finish(files)
}
