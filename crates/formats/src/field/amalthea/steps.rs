//! Writes what a process does as the steps of a task, and adds the labels and locks that those name.

use indexmap::IndexMap;
use tryst_common::text::to_digits;
use tryst_common::value::Value;

use super::activities::{Process, activities_in, events_of, is_call};
use super::allocation::Allocation;
use super::document::{Document, Spread, name_of, reference, type_of};
use super::hardware::{Hardware, UnitType};
use crate::field::draft::{Draft, plain_name};
use crate::source::Loaded;
use crate::xml::Tag;

/// A duration as a task's parameters give it. The last digits, which only division has made, are dropped.
pub fn duration(spread: Spread) -> Value {
    let Spread { low, mean, high } = spread.map(|time| to_digits(time, 13));
    if low == high { high.into() } else { Value::table([("bounded", Value::list([low, mean, high]))]) }
}

fn step(key: &str, value: impl Into<Value>) -> Value {
    Value::table([(key, value.into())])
}

pub struct StepWriter<'a> {
    pub document: &'a Document<'a>,
    hardware: &'a Hardware<'a>,
    pub allocation: &'a Allocation,
    pub processes: &'a [Process<'a>],
    draws_costs: bool,
    /// The labels and the semaphores that steps have named, by their lines and their names in the file. Each has its
    /// name in the model.
    shared: IndexMap<(u32, &'a str), (&'a Tag, String)>,
}

/// Where in a process a list of activities is.
#[derive(Clone, Copy)]
struct Context<'a> {
    /// The process's position.
    process: usize,
    runnable: Option<&'a Tag>,
}

impl<'a> StepWriter<'a> {
    pub fn new(
        document: &'a Document<'a>,
        hardware: &'a Hardware<'a>,
        allocation: &'a Allocation,
        processes: &'a [Process<'a>],
        draws_costs: bool,
    ) -> Self {
        Self { document, hardware, allocation, processes, draws_costs, shared: IndexMap::new() }
    }

    pub fn steps_of(&mut self, process: usize, draft: &mut Draft) -> Loaded<Vec<Value>> {
        self.list(self.processes[process].tag, Context { process, runnable: None }, draft)
    }

    fn list(&mut self, parent: &'a Tag, context: Context<'a>, draft: &mut Draft) -> Loaded<Vec<Value>> {
        let mut all = Vec::new();
        for activity in activities_in(parent) {
            let steps = self.steps(activity, context, draft)?;
            all.extend(self.counted(activity, steps)?);
        }
        Ok(all)
    }

    /// Has only some jobs take the steps, if the element has a counter.
    fn counted(&self, tag: &Tag, steps: Vec<Value>) -> Loaded<Vec<Value>> {
        let Some(counter) = tag.child("counter") else { return Ok(steps) };
        let every = self.document.number(counter, "prescaler")?.unwrap_or(1.0).max(1.0) as i64;
        let first = self.document.number(counter, "offset")?.unwrap_or(0.0) as i64;
        if (every, first) == (1, 0) {
            return Ok(steps);
        }
        Ok(vec![Value::table([
            ("every", Value::from(every)),
            ("first", first.into()),
            ("steps", Value::list(steps)),
        ])])
    }

    fn steps(&mut self, activity: &'a Tag, context: Context<'a>, draft: &mut Draft) -> Loaded<Vec<Value>> {
        let document = self.document;
        Ok(match type_of(activity) {
            _ if is_call(activity) => {
                let runnable = document.require(activity, "runnable", "runnables")?;
                let mut steps =
                    self.list(runnable, Context { runnable: Some(runnable), ..context }, draft)?;
                let is_cooperative =
                    self.processes[context.process].tag.get("preemption") == Some("cooperative");
                steps.extend((is_cooperative && context.runnable.is_none()).then(|| step("yield", true)));
                steps
            }
            "Group" | "CallSequence" => {
                if activity.get("interruptible") == Some("false") {
                    draft.leave_out(activity.line, "a group that may not be interrupted can be");
                }
                self.list(activity, context, draft)?
            }
            "ProbabilitySwitch" | "RunnableProbabilitySwitch" => {
                let mut branches = Vec::new();
                for entry in activity.all("entries") {
                    let weight = document.number(entry, "probability")?.unwrap_or(0.0);
                    let steps = Value::list(self.list(entry, context, draft)?);
                    branches.push(Value::table([("weight", Value::from(weight)), ("steps", steps)]));
                }
                vec![step("either", Value::list(branches))]
            }
            "ModeSwitch" | "RunnableModeSwitch" | "Switch" => {
                draft.leave_out(
                    activity.line,
                    "modes are not followed, so each job takes a branch of a switch at random",
                );
                let mut branches = Vec::new();
                for entry in activity.all("entries").chain(activity.child("defaultEntry")) {
                    branches.push(step("steps", Value::list(self.list(entry, context, draft)?)));
                }
                Vec::from_iter((!branches.is_empty()).then(|| step("either", Value::list(branches))))
            }
            "Ticks" | "ExecutionNeed" => vec![self.compute(activity, context, draft)?],
            "LabelAccess" => vec![self.access(activity, draft)?],
            "SemaphoreAccess" => {
                let lock = self.name_shared(document.require(activity, "semaphore", "semaphores")?, draft);
                if activity.get("waitingBehaviour") == Some("active") {
                    draft.leave_out(
                        activity.line,
                        "a task that would spin for a semaphore gives up its core instead",
                    );
                }
                vec![step(if activity.get("access") == Some("release") { "unlock" } else { "lock" }, lock)]
            }
            "InterProcessTrigger" => {
                let stimulus = document.require(activity, "stimulus", "stimuli")?;
                let activated =
                    self.processes.iter().filter(|process| process.has_stimulus(name_of(stimulus)));
                self.counted(stimulus, activated.map(|process| step("activate", &*process.name)).collect())?
            }
            "WaitEvent" => vec![self.wait(activity, context.process, draft)],
            "SetEvent" => {
                let set = self.receivers(activity).map(|(process, event)| {
                    format!("{}.{}", self.processes[process].name, plain_name(&event))
                });
                set.map(|target| step("set", target)).collect()
            }
            "ClearEvent" => {
                vec![step("clear", Value::list(events_of(activity).iter().map(|event| plain_name(event))))]
            }
            "SchedulePoint" => vec![step("yield", true)],
            other @ ("ModeLabelAccess"
            | "ModeLabelAssignment"
            | "LocalModeLabelAssignment"
            | "CustomEventTrigger"
            | "GetResultServerCall"
            | "SenderReceiverRead"
            | "SenderReceiverWrite") => {
                draft.leave_out(activity.line, format!("a `{other}` takes no time and has no effect"));
                Vec::new()
            }
            other => {
                let problem = format!(
                    "a `{other}` is not supported; replace it, for example by the branch that is to be studied"
                );
                return Err(document.mistake(activity, problem));
            }
        })
    }

    /// The fields that give a step a duration under `key`, or one for each type of unit if those differ.
    fn durations(&self, key: &'static str, times: Vec<Option<Spread>>) -> (&'static str, Value) {
        match times.first() {
            Some(&Some(time)) if times.iter().all(|other| *other == Some(time)) => (key, duration(time)),
            _ => {
                let by_type = self
                    .hardware
                    .types
                    .iter()
                    .zip(times)
                    .filter_map(|(own, time)| Some((&*own.name, duration(time?))));
                ("on", Value::table(by_type))
            }
        }
    }

    fn compute(&self, activity: &Tag, context: Context, draft: &mut Draft) -> Loaded<Value> {
        let time_on =
            if type_of(activity) == "Ticks" { UnitType::time_of_ticks } else { UnitType::time_of_needs };
        let times = self
            .hardware
            .types
            .iter()
            .map(|own| time_on(own, self.document, activity))
            .collect::<Loaded<Vec<_>>>()?;
        let units =
            self.allocation.placements[context.process].units.iter().map(|&unit| &self.hardware.units[unit]);
        if let Some(unit) =
            units.filter(|_| !draft.is_remapped()).find(|unit| times[unit.unit_type].is_none())
        {
            let (core, task) = (name_of(unit.tag), &self.processes[context.process].name);
            return Err(self.document.mistake(
                activity,
                format!("this gives no ticks for `{core}`, on which `{task}` runs; add a default"),
            ));
        }
        let shapes = activity.children.iter().map(|entry| entry.child("value").unwrap_or(entry)).map(type_of);
        if self.draws_costs
            && shapes.into_iter().any(|shape| {
                ["Weibull", "Gauss", "Beta", "Histogram", "Deviation"].iter().any(|own| shape.contains(own))
            })
        {
            draft.leave_out(
                activity.line,
                "random ticks keep their distribution's bounds and mean, but not its shape",
            );
        }
        let name = context.runnable.map(|runnable| ("name", name_of(runnable).into()));
        Ok(Value::table(name.into_iter().chain([self.durations("compute", times)])))
    }

    fn size_of(&self, label: &Tag) -> Loaded<f64> {
        Ok(self.document.figure(label, "size")?.unwrap_or(0.0))
    }

    fn access(&mut self, activity: &Tag, draft: &mut Draft) -> Loaded<Value> {
        let label = self.document.require(activity, "data", "labels")?;
        let is_write = activity.get("access") == Some("write");
        let bytes = self.size_of(label)?;
        let time_on = |own| self.hardware.access_time(own, name_of(label), bytes, is_write);
        let times: Vec<_> = self.hardware.types.iter().map(time_on).collect();
        let takes_time = times.iter().flatten().any(|time| time.high > 0.0);
        if times.contains(&None) {
            draft.leave_out(label.line, "a label is in no memory, so reading and writing it take no time");
        } else if takes_time && self.hardware.units.len() > 1 {
            let line = self.document.all("memoryMapping").first().map_or(0, |first| first.line);
            draft.leave_out(line, "unless `memory` is false, an access to a label takes its latency for each cache line; no cache hits, and cores do not delay each other at a memory");
        }
        let stall = takes_time.then(|| self.durations("stall", times));
        let verb = (if is_write { "write" } else { "read" }, self.name_shared(label, draft).into());
        Ok(Value::table([verb].into_iter().chain(stall)))
    }

    /// Each process for which a `SetEvent` sets an event, with that event. Without a `process`, it is for all that wait.
    fn receivers(&self, setting: &Tag) -> impl Iterator<Item = (usize, String)> {
        let named = reference(setting, "process");
        let events = events_of(setting);
        let all = (0..self.processes.len())
            .flat_map(move |process| events.clone().into_iter().map(move |event| (process, event)));
        all.filter(move |(process, event)| {
            let process = &self.processes[*process];
            match &named {
                Some(name) => name == name_of(process.tag),
                None => process.of_type("WaitEvent").any(|wait| events_of(wait).contains(event)),
            }
        })
    }

    fn wait(&self, activity: &Tag, process: usize, draft: &mut Draft) -> Value {
        let events = events_of(activity);
        let own = &self.allocation.placements[process];
        let is_shut_out = |(other, placement): (&Process, &super::allocation::Placement)| {
            let mut settings = other.of_type("SetEvent").flat_map(|setting| self.receivers(setting));
            own.units.len() == 1
                && placement.units == own.units
                && placement.priority <= own.priority
                && settings.any(|(receiver, event)| receiver == process && events.contains(&event))
        };
        let mut spins = activity.get("waitingBehaviour") == Some("active");
        if spins && self.processes.iter().zip(&self.allocation.placements).any(is_shut_out) {
            draft.leave_out(activity.line, "spinning would keep the task that sets the event from the core for ever, so this wait gives up the core");
            spins = false;
        }
        let flags = [("any", activity.get("maskType") == Some("OR")), ("spin", spins)];
        let flags =
            flags.into_iter().filter(|&(_, is_set)| is_set).map(|(name, _)| (name, Value::from(true)));
        Value::table(flags.chain([("wait", Value::list(events.iter().map(|event| plain_name(event))))]))
    }

    /// The name in the model of a label or a semaphore.
    fn name_shared(&mut self, tag: &'a Tag, draft: &mut Draft) -> String {
        self.shared
            .entry((tag.line, name_of(tag)))
            .or_insert_with(|| (tag, draft.claim_name(name_of(tag))))
            .1
            .clone()
    }

    /// Adds the labels and locks that the steps have named.
    pub fn add_shared_actors(mut self, draft: &mut Draft) -> Loaded<()> {
        self.shared.sort_keys();
        for (tag, name) in self.shared.values() {
            let make = draft.at(tag.line);
            if tag.name == "labels" {
                draft.add_actor(tag.line, name, "label", vec![make.plain("size", self.size_of(tag)?)]);
                continue;
            }
            if self.document.number(tag, "maxValue")?.is_some_and(|most| most > 1.0) {
                return Err(self.document.mistake(tag, "a semaphore that counts beyond 1 is not supported"));
            }
            let has_ceiling = tag.get("priorityCeilingProtocol") == Some("true");
            draft.add_actor(
                tag.line,
                name,
                "lock",
                vec![make.plain("protocol", if has_ceiling { "ceiling" } else { "none" })],
            );
        }
        Ok(())
    }
}
