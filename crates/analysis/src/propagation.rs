//! Bounds all tasks together. A task that activates another passes on its own jitter, and adds to it the spread of
//! its responses. That may lengthen other responses, so the analysis is repeated until no bound grows.

use crate::arrivals::{Arrivals, Stream, Time};
use crate::blocking::Reaches;
use crate::response::{Contest, Effort, Load};
use crate::system::{Known, Piece, System, Task, work_of};

/// A bound that still grows after so many rounds is given up.
const MOST_ROUNDS: usize = 200;
/// The most tasks in a line that activate each other, and the most ways in which one may be released.
const LONGEST_LINE: usize = 200;
const MOST_STREAMS: usize = 1000;

/// By the position of each task.
pub struct Bounds {
    pub responses: Vec<Known<Time>>,
    pub arrivals: Vec<Known<Arrivals>>,
}

pub fn solve(system: &System, effort: &mut Effort) -> Bounds {
    let reaches = Reaches::of(system);
    let obstacles: Vec<_> =
        system.tasks.iter().map(|task| task.obstacle.clone().or_else(|| reaches.obstacle_of(task))).collect();
    let has_activations = system.tasks.iter().any(|task| !task.activators.is_empty());
    let mut responses: Vec<_> = system.tasks.iter().map(|task| Ok(work_of(task.parts())[1])).collect();
    for round in 0.. {
        let mut finder = ArrivalFinder { system, responses: &responses, found: vec![None; responses.len()] };
        let arrivals: Vec<_> = (0..responses.len()).map(|task| finder.find(task, 0)).collect();
        let cores = Cores { system, reaches: &reaches, obstacles: &obstacles, arrivals: &arrivals };
        let mut has_grown = false;
        for (task, known) in responses.iter_mut().enumerate().filter(|(_, known)| known.is_ok()) {
            let found = cores.response(task, effort).map(|found| found.max(*known.as_ref().unwrap_or(&0)));
            if found != *known {
                has_grown = true;
                *known = if round < MOST_ROUNDS {
                    found
                } else {
                    Err("its jitter and its response keep raising each other".to_owned())
                };
            }
        }
        if !has_grown || !has_activations {
            return Bounds { responses, arrivals };
        }
    }
    unreachable!("from some round on, each one that changes a bound gives one up")
}

struct ArrivalFinder<'a> {
    system: &'a System,
    responses: &'a [Known<Time>],
    found: Vec<Option<Known<Arrivals>>>,
}

impl ArrivalFinder<'_> {
    fn find(&mut self, position: usize, depth: usize) -> Known<Arrivals> {
        if let Some(known) = &self.found[position] {
            return known.clone();
        }
        // Whoever comes back to this task while it is being worked out is on a circle.
        self.found[position] = Some(Err("tasks activate each other in a circle".to_owned()));
        let found = if depth < LONGEST_LINE {
            self.join_streams(position, depth)
        } else {
            Err("too many tasks in a line activate it".to_owned())
        };
        self.found[position].insert(found).clone()
    }

    fn join_streams(&mut self, position: usize, depth: usize) -> Known<Arrivals> {
        let system = self.system;
        let task = &system.tasks[position];
        let mut streams = Vec::from_iter(task.timer.map(|timer| timer.stream));
        for &activator in &task.activators {
            let source = system.position_of(activator).filter(|&source| system.tasks[source].parts.is_some());
            let source = source.ok_or("an actor that is not analysed activates it")?;
            let name = &system.tasks[source].name;
            let response = self.responses[source]
                .clone()
                .map_err(|_| format!("`{name}` activates it, and has no bound"))?;
            let incoming = self.find(source, depth + 1)?;
            for (earliest, spacing) in outputs_to(&system.tasks[source], task) {
                let passed_on = |stream: &Stream| Stream {
                    jitter: stream.jitter + response - earliest,
                    spacing,
                    ..*stream
                };
                streams.extend(incoming.0.iter().map(passed_on));
            }
            if streams.len() > MOST_STREAMS {
                return Err("there are too many ways in which it is activated".to_owned());
            }
        }
        Ok(Arrivals(streams))
    }
}

/// For each step of `source` that sends to `target`: its least time from the release, and from that step in the job before.
fn outputs_to(source: &Task, target: &Task) -> impl Iterator<Item = (Time, Time)> {
    let parts = source.parts();
    (0..parts.len()).filter(|&step| parts[step].piece == Piece::Output(target.actor)).map(|step| {
        let earliest = work_of(&parts[..step])[0];
        (earliest, if source.aborts { earliest } else { work_of(parts)[0] })
    })
}

struct Cores<'a> {
    system: &'a System,
    reaches: &'a Reaches,
    obstacles: &'a [Option<String>],
    arrivals: &'a [Known<Arrivals>],
}

impl Cores<'_> {
    fn load(&self, position: usize) -> Known<Load<'_>> {
        let task = &self.system.tasks[position];
        let core = &self.system.cores[task.core];
        if let Some(obstacle) = &self.obstacles[position] {
            return Err(obstacle.clone());
        }
        if core.is_by_deadline && task.deadline.is_none() {
            return Err("under EDF it needs a `deadline`".to_owned());
        }
        let arrivals = self.arrivals[position].as_ref().map_err(Clone::clone)?;
        Ok(Load { arrivals, cost: task.demand(core), deadline: task.deadline.unwrap_or(0) })
    }

    fn response(&self, position: usize, effort: &mut Effort) -> Known<Time> {
        let Self { system, reaches, .. } = *self;
        let task = &system.tasks[position];
        let core = &system.cores[task.core];
        let own = self.load(position)?;
        effort.spend(10 * core.tasks.len())?;
        let priority = task.priority.unwrap_or(f64::MIN);
        let neighbours = core.tasks.iter().copied().filter(|&other| other != position);
        // Equal priorities are served in the order of arrival, so either may go first.
        let (rivals, less_urgent): (Vec<_>, Vec<_>) = neighbours
            .partition(|&other| system.tasks[other].priority.is_none_or(|theirs| theirs >= priority));
        let load_of = |&other: &usize| {
            self.load(other)
                .map_err(|_| format!("`{}` can delay it, and has no bound", system.tasks[other].name))
        };
        let others = rivals.iter().map(load_of).collect::<Known<_>>()?;
        let contest = Contest { own, others, margin: task.may_end_without_work().into() };
        let utilisation = contest.utilisation();
        if utilisation > 1.0 + 1e-12 {
            return Err(format!(
                "it and the tasks that can delay it need {:.1}% of `{}`",
                100.0 * utilisation,
                core.name
            ));
        }
        if core.is_by_deadline {
            let stretches =
                rivals.iter().map(|&other| reaches.longest_stretch(&system.tasks[other], core, f64::MAX));
            return contest.by_deadline(&stretches.collect::<Known<Vec<_>>>()?, effort);
        }
        let blocking = reaches.blocking(
            system,
            core,
            priority,
            less_urgent.iter().map(|&other| &system.tasks[other]),
        )?;
        let keeps_core = |threshold: f64| {
            !task.has(|piece| matches!(piece, Piece::Yield | Piece::Lock(_)))
                && rivals
                    .iter()
                    .all(|&other| system.tasks[other].priority.is_some_and(|theirs| theirs <= threshold))
        };
        if !core.is_preemptive || task.threshold.is_some_and(keeps_core) {
            Contest { margin: core.arbitration_time, ..contest }.to_completion(blocking, effort)
        } else {
            contest.preemptive(blocking, effort)
        }
    }
}
