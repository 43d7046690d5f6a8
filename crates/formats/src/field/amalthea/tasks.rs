//! Writes a process as an actor of the kind `task`, with its stimulus and its rules of preemption.

use tryst_common::value::Value;

use super::activities::Process;
use super::allocation::INTERRUPT_LEVEL;
use super::document::{Document, type_of};
use super::steps::{StepWriter, duration};
use crate::field::draft::Draft;
use crate::field::duration::Recurrence;
use crate::source::Loaded;
use crate::xml::Tag;

/// Stands for a least gap of 0, since a task needs one above that.
const SHORTEST_GAP: f64 = 1e-9;
/// A stimulus that comes once is a period that does not come again. Its job has this long.
const SINGLE_PERIOD: f64 = 3600.0;

type Params = Vec<(&'static str, Value)>;

/// Adds the process at this position, and says how it recurs, if a time releases it.
pub fn add_task(
    writer: &mut StepWriter,
    position: usize,
    deadline: Option<f64>,
    draft: &mut Draft,
) -> Loaded<Option<Recurrence>> {
    let (document, process) = (writer.document, &writer.processes[position]);
    let placement = &writer.allocation.placements[position];
    let mut timed = process.stimuli.iter().filter(|stimulus| type_of(stimulus) != "InterProcessStimulus");
    let (mut params, recurrence) =
        timed.next().map_or(Ok((Params::new(), None)), |stimulus| activation(document, stimulus))?;
    if timed.next().is_some() {
        return Err(document.mistake(
            process.tag,
            "a task with several stimuli by time is not supported; give each a task of its own",
        ));
    }
    if let Some(deadline) = deadline {
        params.retain(|&(name, _)| name != "deadline");
        params.push(("deadline", deadline.into()));
    }
    let whole = |number: f64| if number.fract() == 0.0 { Value::Int(number as i64) } else { number.into() };
    params.push(("priority", whole(placement.priority)));
    params.extend(placement.affinity.clone().map(|cores| ("affinity", Value::list(cores))));
    let limit = document.number(process.tag, "multipleTaskActivationLimit")?.filter(|&limit| limit >= 1.0);
    params.extend(limit.map(|limit| ("max_pending", whole(limit))));
    params.extend(threshold(writer, position).map(|priority| ("threshold", whole(priority))));
    params.extend(communication(process, draft).map(|mode| ("communication", mode.into())));

    let make = draft.at(process.tag.line);
    let mut items: Vec<_> = params.iter().map(|(name, value)| make.param(name, value)).collect();
    items.extend([make.plain("costs", "=ticks"), make.plain("stalls", "=memory")]);
    items.push(make.param("steps", &Value::list(writer.steps_of(position, draft)?)));
    draft.add_actor(process.tag.line, &process.name, "task", items);
    Ok(recurrence)
}

fn activation(document: &Document, stimulus: &Tag) -> Loaded<(Params, Option<Recurrence>)> {
    let time = |name| document.figure(stimulus, name);
    let spread = |name| stimulus.child(name).map(|tag| document.spread(tag)).transpose();
    let needs = |what: &str| document.mistake(stimulus, format!("this stimulus needs {what} above 0"));
    let mut offset = time("offset")?.unwrap_or(0.0);
    let (mut params, period, is_random) = match type_of(stimulus) {
        "PeriodicStimulus" => {
            let period =
                time("recurrence")?.filter(|&period| period > 0.0).ok_or_else(|| needs("a `recurrence`"))?;
            let mut params = vec![("period", period.into())];
            if let Some(jitter) = spread("jitter")? {
                // A task's jitter only delays, so the earliest release counts as the nominal one.
                offset += jitter.low;
                offset = if offset < 0.0 { offset.rem_euclid(period) } else { offset };
                params.extend(
                    (jitter.high > jitter.low)
                        .then(|| ("jitter", duration(jitter.map(|time| time - jitter.low)))),
                );
            }
            (params, Some(period), false)
        }
        "RelativePeriodicStimulus" => {
            let gap = spread("nextOccurrence")?
                .filter(|gap| gap.mean > 0.0)
                .ok_or_else(|| needs("a `nextOccurrence`"))?;
            let mut params = vec![
                ("min_gap", gap.low.max(SHORTEST_GAP).into()),
                ("gap", duration(gap.map(|time| time - gap.low))),
            ];
            params.extend((gap.low <= 0.0).then(|| ("deadline", gap.mean.into())));
            (params, Some(gap.mean), true)
        }
        "SingleStimulus" => {
            offset = time("occurrence")?.unwrap_or(0.0);
            (vec![("period", SINGLE_PERIOD.into()), ("count", 1.into())], None, false)
        }
        other => {
            return Err(document.mistake(
                stimulus,
                format!("a `{other}` is not supported; use a periodic, relative periodic or single one"),
            ));
        }
    };
    params.extend((offset != 0.0).then(|| ("offset", offset.into())));
    Ok((params, period.map(|period| Recurrence { period, offset, is_random })))
}

/// The priority up to which a task keeps others from its core between two of its `yield` steps.
fn threshold(writer: &StepWriter, position: usize) -> Option<f64> {
    let placements = &writer.allocation.placements;
    let is_cooperative = |process: &Process| process.tag.get("preemption") == Some("cooperative");
    let shares_core = |other: usize| {
        placements[other].processors.iter().any(|own| placements[position].processors.contains(own))
    };
    match writer.processes[position].tag.get("preemption")? {
        "non_preemptive" => Some(INTERRUPT_LEVEL - 1.0),
        // Cooperative tasks wait for each other's runnables to end. A preemptive one that is above them all does not.
        "cooperative" => {
            let peers = (0..placements.len()).filter(|&other| {
                other == position || shares_core(other) && is_cooperative(&writer.processes[other])
            });
            peers.map(|other| placements[other].priority).reduce(f64::max)
        }
        _ => None,
    }
}

/// Amalthea sets the way of communication for each access, and tryst for each task.
fn communication(process: &Process, draft: &mut Draft) -> Option<&'static str> {
    let mut modes = process.of_type("LabelAccess").map(|access| match access.get("implementation") {
        Some("implicit") => Some("implicit"),
        Some("timed") => Some("let"),
        _ => None,
    });
    let first = modes.next()?;
    if modes.all(|mode| mode == first) {
        return first;
    }
    draft.leave_out(
        process.tag.line,
        "a task's accesses differ in their `implementation`, and are all direct",
    );
    None
}
