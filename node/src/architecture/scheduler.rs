//! Which job runs on which core, and until when. It knows nothing of events.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tryst_common::mapping::{Name, priority_rank};
use tryst_common::time::Ticks;

#[derive(Clone, Copy, PartialEq)]
pub enum Discipline {
    FirstCome,
    /// With a quantum, time slices; without, whole jobs, from whoever was served longest ago.
    RoundRobin,
    Priority,
    EarliestDeadline,
    Slots,
}

pub struct Rules {
    pub discipline: Discipline,
    pub cores: usize,
    pub is_preemptive: bool,
    pub quantum: Option<Ticks>,
    pub switch_cost: Ticks,
    /// Where each slot ends within the frame.
    pub slot_ends: Vec<Ticks>,
}

pub struct Job {
    pub task: Name,
    pub left: Ticks,
    pub arrived: Ticks,
    pub priority: f64,
    pub deadline: Option<i128>,
    pub slot: usize,
    pub energy: f64,
}

/// Lower ranks run first, and equal ones in the order that they joined the queue.
type Place = (i128, u64);

struct Running {
    job: Job,
    place: Place,
    switching: Ticks,
    quantum_left: Option<Ticks>,
}

#[derive(Default)]
struct Core {
    running: Option<Running>,
    last_task: Option<Name>,
}

pub struct Scheduler {
    rules: Rules,
    now: Ticks,
    cores: Vec<Core>,
    /// One for each slot, or just one.
    queues: Vec<BTreeMap<Place, Job>>,
    serial: u64,
    last_turns: FxHashMap<Name, u64>,
}

impl Scheduler {
    pub fn new(rules: Rules) -> Self {
        let cores = (0..rules.cores).map(|_| Core::default()).collect();
        let queues = (0..rules.slot_ends.len().max(1)).map(|_| BTreeMap::new()).collect();
        Self { rules, now: 0, cores, queues, serial: 0, last_turns: FxHashMap::default() }
    }

    pub fn busy_cores(&self) -> usize {
        self.cores.iter().filter(|core| core.running.is_some()).count()
    }

    pub fn is_empty(&self) -> bool {
        self.busy_cores() == 0 && self.queues.iter().all(BTreeMap::is_empty)
    }

    /// Whether the job could ever run: one that cannot be preempted must fit its slot.
    pub fn can_run(&self, job: &Job) -> bool {
        let ends = &self.rules.slot_ends;
        let length = |end: &Ticks| end - job.slot.checked_sub(1).map_or(0, |previous| ends[previous]);
        let needed =
            self.rules.switch_cost.saturating_add(if self.rules.is_preemptive { 1 } else { job.left });
        ends.is_empty() || ends.get(job.slot).is_some_and(|end| length(end) >= needed)
    }

    pub fn add(&mut self, job: Job) {
        self.serial += 1;
        let rank = match self.rules.discipline {
            Discipline::Priority => -priority_rank(job.priority),
            Discipline::EarliestDeadline => job.deadline.unwrap_or(i128::MAX),
            Discipline::RoundRobin if self.rules.quantum.is_none() => {
                self.last_turns.get(&job.task).map_or(0, |&turn| turn.into())
            }
            _ => 0,
        };
        self.queues[job.slot].insert((rank, self.serial), job);
    }

    /// Lets time pass, no further than the next decision, and returns the jobs that are done.
    pub fn run_until(&mut self, now: Ticks) -> Vec<Job> {
        let elapsed = now - std::mem::replace(&mut self.now, now);
        let done = self.cores.iter_mut().filter_map(|core| {
            let Running { job, switching, quantum_left, .. } = core.running.as_mut()?;
            let worked = elapsed.saturating_sub(*switching);
            *switching = switching.saturating_sub(elapsed);
            job.left = job.left.saturating_sub(worked);
            *quantum_left = quantum_left.map(|left| left.saturating_sub(worked));
            core.running
                .take_if(|running| running.job.left == 0 && running.switching == 0)
                .map(|running| running.job)
        });
        done.collect()
    }

    /// The present slot, and what is left of it.
    fn slot(&self) -> (usize, Option<Ticks>) {
        let Some(frame) = self.rules.slot_ends.last() else { return (0, None) };
        let slot = self.rules.slot_ends.partition_point(|&end| end <= self.now % frame);
        (slot, Some(self.rules.slot_ends[slot] - self.now % frame))
    }

    /// Call this once every job that arrives at this time has been added.
    pub fn dispatch(&mut self) {
        let (slot, slot_left) = self.slot();
        for core in 0..self.cores.len() {
            let is_over = |running: &mut Running| running.job.slot != slot || running.quantum_left == Some(0);
            match self.cores[core].running.take_if(is_over) {
                Some(running) if running.quantum_left == Some(0) => self.add(running.job),
                Some(running) => drop(self.queues[running.job.slot].insert(running.place, running.job)),
                None => {}
            }
        }
        while let Some((&place, job)) = self.queues[slot].first_key_value()
            && let Some(core) = self.core_for(place, job)
        {
            let switching = if self.cores[core].last_task.as_ref() == Some(&job.task) {
                0
            } else {
                self.rules.switch_cost
            };
            if !self.rules.is_preemptive
                && slot_left.is_some_and(|left| job.left.saturating_add(switching) > left)
            {
                break;
            }
            let Some(job) = self.queues[slot].remove(&place) else { break };
            self.serial += 1;
            if self.rules.discipline == Discipline::RoundRobin {
                self.last_turns.insert(job.task.clone(), self.serial);
            }
            self.cores[core].last_task = Some(job.task.clone());
            let preempted = self.cores[core].running.replace(Running {
                job,
                place,
                switching,
                quantum_left: self.rules.quantum,
            });
            self.queues[slot].extend(preempted.map(|running| (running.place, running.job)));
        }
    }

    /// A free core, the task's last if it can be; or else the one whose job this one most outranks.
    fn core_for(&self, place: Place, job: &Job) -> Option<usize> {
        let cores = || self.cores.iter().enumerate();
        let free = cores()
            .filter(|(_, core)| core.running.is_none())
            .min_by_key(|(_, core)| core.last_task.as_ref() != Some(&job.task));
        let running = cores().filter_map(|(number, core)| Some((core.running.as_ref()?.place, number)));
        let outranked = || {
            running
                .max()
                .filter(|(worst, _)| self.rules.is_preemptive && place.0 < worst.0)
                .map(|(_, number)| number)
        };
        free.map(|(number, _)| number).or_else(outranked)
    }

    /// How long until a job ends, or a quantum or slot does.
    pub fn next_decision(&self) -> Option<Ticks> {
        let running = self.cores.iter().filter_map(|core| core.running.as_ref());
        let ends = running.map(|running| {
            running.switching.saturating_add(running.job.left.min(running.quantum_left.unwrap_or(Ticks::MAX)))
        });
        ends.chain(self.slot().1.filter(|_| !self.is_empty())).min()
    }
}
