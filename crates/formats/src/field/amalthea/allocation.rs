//! Groups the processing units into processors, and gives each task its cores and its priority.
//!
//! A unit is a processor of its own, unless a task may move between it and others of its type. Those then become
//! the cores of one processor.

use rustc_hash::FxHashMap;

use super::activities::Process;
use super::document::{Document, name_of, reference, references, type_of};
use super::hardware::Hardware;
use crate::field::draft::Draft;
use crate::source::Loaded;
use crate::xml::Tag;

/// What is added to the priority of an interrupt routine, so that it preempts every task.
pub const INTERRUPT_LEVEL: f64 = 1e6;

pub struct Processor {
    pub name: String,
    /// Its units, as positions in [`Hardware::units`].
    units: Vec<usize>,
}

/// Where one process runs.
pub struct Placement {
    pub priority: f64,
    /// Its units, as positions in [`Hardware::units`].
    pub units: Vec<usize>,
    /// Positions in [`Allocation::processors`].
    pub processors: Vec<usize>,
    /// The cores that it may use, if those are not all of its processor's.
    pub affinity: Option<Vec<u32>>,
    is_by_deadline: bool,
}

pub struct Allocation {
    pub processors: Vec<Processor>,
    /// For each process.
    pub placements: Vec<Placement>,
}

/// The name of a scheduler's algorithm. From format 2 on, that is a definition that it refers to.
fn algorithm_of(scheduler: &Tag) -> String {
    let inside = scheduler.child("schedulingAlgorithm").map(|algorithm| type_of(algorithm).to_owned());
    inside.or_else(|| reference(scheduler, "definition")).unwrap_or_default()
}

/// The priority that an allocation states, in the way of any of the formats.
fn stated_priority(document: &Document, allocation: &Tag) -> Loaded<Option<f64>> {
    for parameters in allocation.all("schedulingParameters") {
        let is_priority =
            reference(parameters, "key").is_some_and(|key| key.eq_ignore_ascii_case("priority"));
        if let Some(priority) = document.figure(parameters, if is_priority { "value" } else { "priority" })? {
            return Ok(Some(priority));
        }
    }
    document.number(allocation, "priority")
}

struct Reader<'a> {
    document: &'a Document<'a>,
    hardware: &'a Hardware<'a>,
    /// Each process's allocation, by its name in the file.
    allocations: FxHashMap<String, &'a Tag>,
}

impl Reader<'_> {
    fn units_named(&self, user: &Tag, role: &str) -> Loaded<Vec<usize>> {
        let position = |name: &String| {
            let found = self.hardware.units.iter().position(|unit| name_of(unit.tag) == name);
            found.ok_or_else(|| self.document.mistake(user, format!("no processing unit is named `{name}`")))
        };
        references(user, role).iter().map(position).collect()
    }

    /// The units of an allocation's affinity, or else all that its scheduler is responsible for.
    fn units_of(&self, allocation: &Tag, scheduler: Option<&Tag>) -> Loaded<Vec<usize>> {
        let mut units = self.units_named(allocation, "affinity")?;
        let is_own = |own: &&&Tag| {
            units.is_empty() && reference(own, "scheduler").as_deref() == scheduler.map(name_of)
        };
        for own in self.document.all("schedulerAllocation").iter().filter(is_own).collect::<Vec<_>>() {
            units.extend(self.units_named(own, "responsibility")?);
        }
        units.sort_unstable();
        units.dedup();
        Ok(units)
    }

    fn place(&self, process: &Process, draft: &mut Draft) -> Loaded<Placement> {
        let Self { document, hardware, .. } = *self;
        let allocation = self.allocations.get(name_of(process.tag)).copied();
        let (role, tag) = if process.is_interrupt() {
            ("controller", "interruptControllers")
        } else {
            ("scheduler", "taskSchedulers")
        };
        let scheduler = allocation.map(|own| document.follow(own, role, tag)).transpose()?.flatten();
        let mut units = allocation.map(|own| self.units_of(own, scheduler)).transpose()?.unwrap_or_default();
        if units.is_empty() && !draft.is_remapped() {
            if hardware.units.len() != 1 {
                let problem = format!(
                    "`{}` is allocated to no core; give `--mapping` a file with lines such as `{0} CORE`",
                    process.name
                );
                return Err(document.mistake(process.tag, problem));
            }
            draft.leave_out(process.tag.line, "a task is allocated to no core, and runs on the only one");
            units.push(0);
        }

        let mut priority = allocation.map(|own| stated_priority(document, own)).transpose()?.flatten();
        let custom =
            process.tag.all("customProperties").find(|property| property.get("key") == Some("priority"));
        if let (None, Some(custom)) = (priority, custom) {
            draft.leave_out(
                custom.line,
                "a task's allocation has no priority, so its custom property `priority` is used",
            );
            priority = document.figure(custom, "value")?;
        }
        let algorithm = scheduler
            .filter(|_| !process.is_interrupt())
            .map(|scheduler| (scheduler, algorithm_of(scheduler)));
        match algorithm.as_ref().map(|(scheduler, name)| (scheduler, name.as_str())) {
            None | Some((_, "OSEK" | "FixedPriorityPreemptive" | "EarliestDeadlineFirst")) => {}
            Some((_, "RateMonotonic"))
                if let Some(period) = process.stimuli.iter().find_map(|own| own.child("recurrence")) =>
            {
                priority = Some(-document.quantity(period)?);
            }
            Some((scheduler, other)) => {
                let what = format!(
                    "the scheduling algorithm `{other}` is not supported; its tasks run by fixed priority, and equals in the order of arrival"
                );
                draft.leave_out(scheduler.line, what);
            }
        }
        Ok(Placement {
            priority: priority.unwrap_or(0.0) + if process.is_interrupt() { INTERRUPT_LEVEL } else { 0.0 },
            units,
            processors: Vec::new(),
            affinity: None,
            is_by_deadline: algorithm.is_some_and(|(_, name)| name == "EarliestDeadlineFirst"),
        })
    }
}

impl Allocation {
    /// Reads the allocations, and adds the processors and the mapping to the draft.
    pub fn read(
        document: &Document,
        hardware: &Hardware,
        processes: &[Process],
        draft: &mut Draft,
    ) -> Loaded<Self> {
        let of_tasks = document.all("taskAllocation").iter().map(|&own| (reference(own, "task"), own));
        let of_interrupts = document.all("isrAllocation").iter().map(|&own| (reference(own, "isr"), own));
        let allocations =
            of_tasks.chain(of_interrupts).filter_map(|(name, own)| Some((name?, own))).collect();
        let reader = Reader { document, hardware, allocations };
        let placements =
            processes.iter().map(|process| reader.place(process, draft)).collect::<Loaded<Vec<_>>>()?;
        let mut allocation = Self { processors: group_units(hardware, &placements, draft), placements };
        for (process, placement) in processes.iter().zip(&mut allocation.placements) {
            placement.find_processors(&allocation.processors, process, draft);
            for &processor in &placement.processors {
                let line = format!("{} {}", process.name, allocation.processors[processor].name);
                draft.mapping.push(draft.at(process.tag.line).plain("mapping", line));
            }
        }
        for position in 0..allocation.processors.len() {
            allocation.add_processor(position, hardware, draft);
        }
        Ok(allocation)
    }

    fn add_processor(&self, position: usize, hardware: &Hardware, draft: &mut Draft) {
        let Processor { name, units } = &self.processors[position];
        let unit = &hardware.units[units[0]];
        let make = draft.at(unit.tag.line);
        let mut params = vec![make.param("type", &hardware.types[unit.unit_type].name.as_str().into())];
        params.extend((units.len() > 1).then(|| make.plain("cores", units.len() as i64)));
        let own = || self.placements.iter().filter(|placement| placement.processors.contains(&position));
        if own().any(|placement| placement.is_by_deadline) {
            params.push(make.plain("policy", "edf"));
            if !own().all(|placement| placement.is_by_deadline) {
                draft.leave_out(
                    unit.tag.line,
                    "a core has a scheduler by deadline beside another, and runs all by deadline",
                );
            }
        }
        draft.add_actor(unit.tag.line, name, "processor", params);
    }
}

impl Placement {
    fn find_processors(&mut self, all: &[Processor], process: &Process, draft: &mut Draft) {
        let is_own = |unit: &usize| self.units.contains(unit);
        self.processors = (0..all.len()).filter(|&position| all[position].units.iter().any(is_own)).collect();
        match self.processors[..] {
            [only] if all[only].units.len() > self.units.len() => {
                let cores = (0..).zip(&all[only].units).filter(|(_, unit)| is_own(unit));
                self.affinity = Some(cores.map(|(core, _)| core).collect());
            }
            [] | [_] => {}
            _ => draft.leave_out(process.tag.line, "a task may run on cores of several types; a job stays with the type that it starts on, and may use any core of that processor"),
        }
    }
}

fn group_units(hardware: &Hardware, placements: &[Placement], draft: &mut Draft) -> Vec<Processor> {
    // For each unit, the first unit of its processor.
    let mut firsts: Vec<_> = (0..hardware.units.len()).collect();
    for Placement { units, .. } in placements {
        for &unit in units {
            let is_alike =
                |other: &&usize| hardware.units[**other].unit_type == hardware.units[unit].unit_type;
            let partner = units.iter().find(is_alike).copied().unwrap_or(unit);
            let (kept, merged) = (firsts[partner].min(firsts[unit]), firsts[partner].max(firsts[unit]));
            if kept != merged {
                firsts.iter_mut().filter(|first| **first == merged).for_each(|first| *first = kept);
            }
        }
    }
    let processor = |first: usize| {
        let units: Vec<_> = (first..firsts.len()).filter(|&unit| firsts[unit] == first).collect();
        let names: Vec<_> = units.iter().map(|&unit| name_of(hardware.units[unit].tag)).collect();
        Processor { name: draft.claim_name(&names.join("-")), units }
    };
    (0..firsts.len()).filter(|&unit| firsts[unit] == unit).map(processor).collect()
}
