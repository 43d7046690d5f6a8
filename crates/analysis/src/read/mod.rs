//! Makes a [`System`] of a model. Whatever the analysis does not cover becomes the `obstacle` of the tasks that it
//! could delay.

mod bodies;
mod connections;
mod terms;

use std::collections::BTreeMap;

use tryst_common::mapping::{AFFINITY, FIRE_BEGIN, THRESHOLD};
use tryst_common::model::{ActorId, Behaviour, Model};
use tryst_common::value::Value;
use tryst_library::realtime::{Activation, Communication, FrameSpec, TaskSpec};
use tryst_node::api::{Discipline, Distribution, Params, Scheduling};

use self::bodies::BodyReader;
use self::connections::{Connections, JobLine};
use self::terms::{JobTerms, Ticks};
use crate::arrivals::Stream;
use crate::system::{Core, Known, Part, Piece, System, Task, Timer};

fn kind_of(model: &Model, actor: ActorId) -> &str {
    if let Behaviour::Kind(kind) = &model.group_of(actor).behaviour { kind } else { "" }
}

fn params_of(model: &Model, actor: ActorId) -> Params {
    Params::new(model.settings_of(actor).params.clone(), Default::default())
}

fn scheduling_of(model: &Model, resource: ActorId) -> Known<Scheduling> {
    let scheduling = tryst_library::scheduling_of(kind_of(model, resource), &params_of(model, resource));
    scheduling.map_err(|_| format!("`{}` is not of a built-in kind", model.name(resource)))
}

fn is_task(model: &Model, actor: ActorId) -> bool {
    match kind_of(model, actor) {
        // A user's own kind may have one of these names, and then has no row among the model's tasks.
        "task" | "frame" => model.tasks.binary_search_by_key(&actor, |task| task.actor).is_ok(),
        kind => matches!(kind, "periodic" | "sporadic"),
    }
}

struct Reader<'a> {
    model: &'a Model,
    ticks: Ticks,
    connections: Connections<'a>,
}

/// A task, and the only core of its resource that it may use, if it is so restricted.
type Pinned = (Task, Option<i64>);

pub fn system_of(model: &Model) -> System {
    let reader = Reader { model, ticks: Ticks(model.resolution), connections: Connections::of(model) };
    let mut all: Vec<Pinned> = Vec::new();
    for actor in 0..model.actors.len() as ActorId {
        if is_task(model, actor) {
            all.push(reader.read_task(actor));
        } else if !reader.connections.jobs_of(actor).is_empty() {
            // A model may have millions of scripts, so a group has one entry. Its processor keeps figures by group too.
            let group = &model.group_of(actor).name;
            if all.last().is_none_or(|(last, _)| *last.name != **group) {
                let obstacle =
                    Some("only the kinds `task`, `frame`, `periodic` and `sporadic` are analysed".to_owned());
                let resource = reader.connections.jobs_of(actor).first().map(|line| line.resource);
                all.push((
                    Task { actor, name: group.to_string(), resource, obstacle, ..Task::default() },
                    None,
                ));
            }
        }
    }
    let cores = reader.place(&mut all);
    System { tasks: all.into_iter().map(|(task, _)| task).collect(), cores, locks: reader.connections.locks }
}

impl Reader<'_> {
    fn read_task(&self, actor: ActorId) -> Pinned {
        let mut firings = self.connections.jobs_of(actor).iter().filter(|line| line.event == FIRE_BEGIN);
        let line = firings.next();
        let mut task = Task {
            actor,
            name: self.model.name(actor),
            resource: line.map(|line| line.resource),
            ..Task::default()
        };
        task.activators = self.connections.senders_to(actor, "in");
        let read = self.fill_in(&mut task, line);
        let obstacle = match firings.next() {
            Some(_) => Some("it is mapped to several resources".to_owned()),
            None => read.as_ref().err().cloned().or_else(|| self.connections.obstacle_of(actor)),
        };
        task.obstacle = task.obstacle.or(obstacle);
        (task, read.ok().flatten())
    }

    /// Reads a task's parameters and terms. Gives the only core that it may use, if it is so restricted.
    fn fill_in(&self, task: &mut Task, line: Option<&JobLine>) -> Known<Option<i64>> {
        let Self { model, ticks, .. } = *self;
        let params = params_of(model, task.actor);
        let resource = line.map(|line| scheduling_of(model, line.resource)).transpose()?;
        let mut terms = JobTerms::new(model, task.actor, line.and_then(|line| line.terms));
        let kind = kind_of(model, task.actor);
        let spec = (kind != "frame")
            .then(|| TaskSpec::read(&params))
            .transpose()
            .map_err(|error| error.to_string())?;
        let activation = Activation::read(&params).map_err(|error| error.to_string())?;
        task.deadline = activation.deadline.map(|deadline| ticks.nearest(deadline)).transpose()?;
        task.max_pending = activation.max_pending;
        match &spec {
            Some(spec) => {
                let figures = [
                    ("priority", spec.priority),
                    (THRESHOLD, spec.threshold),
                    ("time", (kind == "task").then_some(0.0)),
                ];
                terms
                    .own
                    .extend(figures.into_iter().filter_map(|(name, figure)| Some((name, figure?.into()))));
                terms.own.extend((!spec.affinity.is_nil()).then(|| (AFFINITY, spec.affinity.clone())));
                task.aborts = spec.aborts;
                task.has_logical_time = spec.communication == Communication::LogicalTime;
            }
            None => terms.own = FrameSpec::read(&params).map_err(|error| error.to_string())?.terms,
        }
        task.priority = Some(terms.priority(resource.as_ref())?);
        task.threshold = terms.number(THRESHOLD)?;
        if let Some(deadline) =
            terms.number("deadline")?.filter(|_| resource.as_ref().is_some_and(is_by_deadline))
        {
            task.deadline = Some(ticks.nearest(deadline)?);
        }

        let mut parts = Vec::new();
        let processor = line.map(|line| model.group_of(line.resource).processor_type());
        let speed = resource.as_ref().and_then(|resource| resource.speed).unwrap_or(1.0);
        // The `cost` of a `periodic` is its job's `time`, which a line replaces. A task's steps come before that time.
        let has_steps = kind == "task" || terms.number("time")?.is_none();
        if let Some(spec) = spec.as_ref().filter(|_| has_steps) {
            let reader =
                BodyReader { connections: &self.connections, ticks, actor: task.actor, processor, speed };
            parts = reader.read(spec)?;
        }
        let takes_values =
            !task.activators.is_empty() || params.get::<Value>("reads").is_ok_and(|label| label.is_some());
        let rest = terms.duration(resource.as_ref(), kind != "task" && !parts.is_empty(), takes_values)?;
        if rest > 0.0 {
            parts.push(Part { piece: ticks.work([rest; 2])?, is_optional: false });
        }
        let outputs = self.connections.receivers_at_end(task.actor).map(Piece::Output);
        parts.extend(outputs.map(|piece| Part { piece, is_optional: false }));
        task.parts = Some(parts);
        if task.has(|piece| matches!(piece, Piece::Wait { .. })) {
            task.obstacle = Some("it waits for an event or for another processor".to_owned());
        }
        task.timer = self.timer_of(&activation)?;
        let affinity = terms.get(AFFINITY);
        Ok(affinity.and_then(|cores| {
            cores.as_int().or(cores.as_table().filter(|list| list.list().len() == 1)?.at(1)?.as_int())
        }))
    }

    fn timer_of(&self, activation: &Activation) -> Known<Option<Timer>> {
        let Some(period) = activation.period else { return Ok(None) };
        let [[least_gap, most_gap], [least_delay, most_delay]] = [&activation.gap, &activation.jitter]
            .map(|time| time.as_ref().map_or([0.0; 2], Distribution::range));
        if most_delay.is_infinite() {
            return Err("its jitter has no upper limit".to_owned());
        }
        let [shortest, longest] = [self.ticks.down(period + least_gap)?, self.ticks.up(period + least_gap)?];
        // Rounding to ticks moves a release by less than one.
        let jitter = self.ticks.up(most_delay)? - self.ticks.down(least_delay)? + longest - shortest;
        let stream = Stream { period: shortest.max(1), jitter, spacing: 0 };
        Ok(Some(Timer { stream, longest_gap: self.ticks.up(period + most_gap).ok().map(|gap| gap + jitter) }))
    }

    /// Gives each task its core.
    fn place(&self, all: &mut [Pinned]) -> Vec<Core> {
        let mut cores = Vec::new();
        let mut by_resource = BTreeMap::<_, Vec<usize>>::new();
        for (position, (task, _)) in all.iter_mut().enumerate() {
            if let Some(resource) = task.resource.filter(|_| is_task(self.model, task.actor)) {
                by_resource.entry(resource).or_default().push(position);
            } else {
                task.core = cores.len();
                cores.push(Core {
                    name: task.name.clone(),
                    is_preemptive: true,
                    tasks: vec![position],
                    ..Core::default()
                });
            }
        }
        for (resource, positions) in by_resource {
            let scheduling =
                scheduling_of(self.model, resource).unwrap_or(Scheduling::new(Discipline::Priority));
            let name = self.model.name(resource);
            let is_partitioned =
                scheduling.cores == 1 || positions.iter().all(|&position| all[position].1.is_some());
            let obstacle = match scheduling.discipline {
                _ if !is_partitioned => Some(format!(
                    "`{name}` has several cores, and not every task has an `affinity` for one of them"
                )),
                Discipline::RoundRobin | Discipline::Slots => {
                    Some(format!("`{name}` schedules by round robin or in slots"))
                }
                _ => None,
            };
            let mut by_core = BTreeMap::new();
            for position in positions {
                let (task, pin) = &mut all[position];
                task.core = *by_core
                    .entry(pin.filter(|_| is_partitioned && scheduling.cores > 1))
                    .or_insert_with(|| {
                        cores.push(self.core_of(&name, &scheduling));
                        cores.len() - 1
                    });
                cores[task.core].tasks.push(position);
                if scheduling.discipline != Discipline::Priority {
                    task.priority = Some(0.0);
                    task.threshold = task.threshold.map(|_| f64::MAX);
                }
                let stranger = || self.connections.stranger_at(resource, &scheduling, task.priority);
                task.obstacle = obstacle.clone().or(task.obstacle.clone()).or_else(stranger);
            }
        }
        cores
    }

    fn core_of(&self, name: &str, scheduling: &Scheduling) -> Core {
        let ticks = |time| self.ticks.up(time).unwrap_or(u64::MAX.into());
        Core {
            name: name.to_owned(),
            is_by_deadline: is_by_deadline(scheduling),
            is_preemptive: scheduling.is_preemptive,
            switch_cost: ticks(scheduling.switch_cost),
            arbitration_time: scheduling.can.map_or(1, |bus| ticks(1.0 / bus.bitrate)),
            tasks: Vec::new(),
        }
    }
}

fn is_by_deadline(scheduling: &Scheduling) -> bool {
    scheduling.discipline == Discipline::EarliestDeadline
}
