//! The tasks and interrupt routines, each with all that it does once the runnables that it calls are expanded.

use rustc_hash::FxHashSet;

use super::document::{Document, name_of, reference, references, type_of};
use crate::field::draft::Draft;
use crate::source::Loaded;
use crate::xml::Tag;

/// How deep calls, groups and switches may nest.
const DEEPEST: usize = 24;
/// The most activities that all tasks together may have.
const MOST_ACTIVITIES: usize = 1_000_000;

/// The elements directly inside a task, a runnable, a group or a branch that say what it does. The formats have
/// had several names for these.
pub fn activities_in(parent: &Tag) -> impl Iterator<Item = &Tag> {
    let holder = parent.child("activityGraph").or(parent.child("callGraph")).unwrap_or(parent);
    let names = ["items", "graphEntries", "calls", "runnableItems", "runnableItem"];
    holder.children.iter().filter(move |child| names.contains(&&*child.name))
}

pub fn is_call(activity: &Tag) -> bool {
    matches!(type_of(activity), "RunnableCall" | "TaskRunnableCall")
}

/// The names of the events in an activity's mask.
pub fn events_of(activity: &Tag) -> Vec<String> {
    activity.child("eventMask").map(|mask| references(mask, "events")).unwrap_or_default()
}

/// A task or an interrupt routine.
pub struct Process<'a> {
    pub tag: &'a Tag,
    /// Its name in the model.
    pub name: String,
    pub stimuli: Vec<&'a Tag>,
    /// Everything that it may do, in order, with each call followed by what the runnable does.
    activities: Vec<&'a Tag>,
}

impl<'a> Process<'a> {
    /// The processes that something can activate. The others are listed as left out.
    pub fn read_all(document: &Document<'a>, draft: &mut Draft) -> Loaded<Vec<Self>> {
        let mut all = Vec::new();
        let mut room = MOST_ACTIVITIES;
        for &tag in document.all("tasks").iter().chain(document.all("isrs")) {
            let stimuli = references(tag, "stimuli")
                .iter()
                .map(|name| document.find("stimuli", name, tag))
                .collect::<Loaded<_>>()?;
            let mut process = Self { tag, name: String::new(), stimuli, activities: Vec::new() };
            process.expand(document, tag, 0, &mut room)?;
            all.push(process);
        }
        if all.is_empty() {
            return Err(
                draft.mistake(1, "the model has no task; if it is in several files, merge them with APP4MC")
            );
        }
        // A process that is dropped may have been the only one to trigger another.
        loop {
            let triggers = all.iter().flat_map(|process| process.of_type("InterProcessTrigger"));
            let triggered: FxHashSet<_> =
                triggers.filter_map(|trigger| reference(trigger, "stimulus")).collect();
            let can_occur = |stimulus: &&Tag| {
                type_of(stimulus) != "InterProcessStimulus" || triggered.contains(name_of(stimulus))
            };
            let idle: Vec<_> = all.extract_if(.., |process| !process.stimuli.iter().any(can_occur)).collect();
            for process in &idle {
                draft.leave_out(process.tag.line, "a task that nothing activates is left out");
            }
            if idle.is_empty() {
                break;
            }
        }
        for process in &mut all {
            process.name = draft.claim_name(name_of(process.tag));
        }
        Ok(all)
    }

    fn expand(
        &mut self,
        document: &Document<'a>,
        parent: &'a Tag,
        depth: usize,
        room: &mut usize,
    ) -> Loaded<()> {
        for activity in activities_in(parent) {
            if depth == DEEPEST {
                return Err(document.mistake(
                    activity,
                    format!("calls and groups nest more than {DEEPEST} deep; does a runnable call itself?"),
                ));
            }
            let too_many = || {
                document.mistake(
                    activity,
                    format!("the tasks may have at most {MOST_ACTIVITIES} activities in all"),
                )
            };
            *room = room.checked_sub(1).ok_or_else(too_many)?;
            self.activities.push(activity);
            let called = if is_call(activity) {
                Some(document.require(activity, "runnable", "runnables")?)
            } else {
                None
            };
            let branches = activity.all("entries").chain(activity.child("defaultEntry"));
            for inner in called.into_iter().chain([activity]).chain(branches) {
                self.expand(document, inner, depth + 1, room)?;
            }
        }
        Ok(())
    }

    pub fn is_interrupt(&self) -> bool {
        self.tag.name == "isrs"
    }

    pub fn of_type(&self, name: &'static str) -> impl Iterator<Item = &'a Tag> {
        self.activities.iter().copied().filter(move |activity| type_of(activity) == name)
    }

    pub fn calls(&self, runnable: &str) -> bool {
        self.activities
            .iter()
            .any(|activity| is_call(activity) && reference(activity, "runnable").as_deref() == Some(runnable))
    }

    /// The labels that it reads, or that it writes.
    fn labels(&self, access: &'static str) -> impl Iterator<Item = String> {
        let accesses =
            self.of_type("LabelAccess").filter(move |activity| activity.get("access") == Some(access));
        accesses.filter_map(|activity| reference(activity, "data"))
    }

    pub fn has_stimulus(&self, name: &str) -> bool {
        self.stimuli.iter().any(|stimulus| name_of(stimulus) == name)
    }

    /// Whether it writes a label that the other reads, or triggers the other.
    pub fn feeds(&self, other: &Self) -> bool {
        let read: FxHashSet<_> = other.labels("read").collect();
        let mut triggered =
            self.of_type("InterProcessTrigger").filter_map(|trigger| reference(trigger, "stimulus"));
        self.labels("write").any(|label| read.contains(&label))
            || triggered.any(|stimulus| other.has_stimulus(&stimulus))
    }
}
