//! An index of a model's channels and mapping lines, by the actors that they concern.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::mapping::{CEILING, Constraint, END_SUFFIX, FIRE_BEGIN, FIRE_END, Rule, THRESHOLD, term};
use tryst_common::model::{ActorId, ChannelKind, ChannelSpec, Model, UNBOUNDED};
use tryst_common::value::Table;
use tryst_node::api::{Discipline, Scheduling};

use super::{is_task, kind_of, scheduling_of};
use crate::system::{Known, Lock, Protocol};

/// A line that makes an actor's event a job.
pub struct JobLine<'a> {
    pub actor: ActorId,
    pub event: &'a str,
    pub resource: ActorId,
    pub terms: Option<&'a Table>,
}

pub struct Connections<'a> {
    model: &'a Model,
    jobs: FxHashMap<ActorId, Vec<JobLine<'a>>>,
    /// By resource: the actor and the position in `jobs` of each line that is not the firing of a task.
    other_jobs: FxHashMap<ActorId, Vec<(ActorId, usize)>>,
    /// The resources that whole firings are mapped to.
    with_firings: FxHashSet<ActorId>,
    /// The channels that begin or end at each task.
    channels: FxHashMap<ActorId, Vec<&'a ChannelSpec>>,
    pub locks: Vec<Lock>,
    /// The position in `locks` of the lock that an event takes or releases.
    lock_events: FxHashMap<(ActorId, &'a str), usize>,
    /// The actors that are on an `exclusive:` line.
    lockers: FxHashSet<ActorId>,
    /// For each actor that is on a line which the analysis does not cover: where that is.
    constrained: FxHashMap<ActorId, String>,
}

impl<'a> Connections<'a> {
    pub fn of(model: &'a Model) -> Self {
        let mut all = Self {
            model,
            jobs: FxHashMap::default(),
            other_jobs: FxHashMap::default(),
            with_firings: FxHashSet::default(),
            channels: FxHashMap::default(),
            locks: Vec::new(),
            lock_events: FxHashMap::default(),
            lockers: FxHashSet::default(),
            constrained: FxHashMap::default(),
        };
        for line in &model.mapping {
            all.add_line(line);
        }
        for channel in &model.channels {
            let mut ends = vec![channel.from.actor, channel.to.actor];
            ends.dedup();
            for actor in ends.into_iter().filter(|&actor| is_task(model, actor)) {
                all.channels.entry(actor).or_default().push(channel);
            }
        }
        all
    }

    fn add_line(&mut self, line: &'a Constraint) {
        let model = self.model;
        let (resources, clients): (Vec<_>, Vec<_>) =
            line.events.iter().partition(|event| model.group_of(event.actor).schedules);
        let is_plain_job = line.rule == Rule::Together && (resources.len(), clients.len()) == (1, 1);
        // The loader names the events of a task's locks so.
        let is_of_steps = line.rule == Rule::Exclusive
            && line.events[0].event.starts_with("lock-")
            && is_task(model, line.events[0].actor);
        if is_of_steps {
            let protocol = match term(&line.terms, CEILING) {
                Some(ceiling) => Protocol::Ceiling(ceiling),
                None if line.terms.is_some() => Protocol::Inheritance,
                None => Protocol::None,
            };
            self.lock_events
                .extend(line.events.iter().map(|event| ((event.actor, &*event.event), self.locks.len())));
            let users = line.events.iter().step_by(2).map(|event| event.actor).collect();
            self.locks.push(Lock { place: line.declared.to_string(), protocol, users });
        }
        for client in clients {
            if line.rule == Rule::Exclusive {
                self.lockers.insert(client.actor);
            }
            if !is_plain_job && !is_of_steps && is_task(model, client.actor) {
                self.constrained.entry(client.actor).or_insert_with(|| line.declared.to_string());
            }
            let begins = line.rule == Rule::Together
                && client.event != FIRE_END
                && !client.event.ends_with(END_SUFFIX);
            for resource in resources.iter().filter(|_| begins) {
                self.with_firings.extend((client.event == FIRE_BEGIN).then_some(resource.actor));
                let own = self.jobs.entry(client.actor).or_default();
                let is_first_firing =
                    client.event == FIRE_BEGIN && own.iter().all(|job| job.event != FIRE_BEGIN);
                if !(is_first_firing && is_task(model, client.actor)) {
                    self.other_jobs.entry(resource.actor).or_default().push((client.actor, own.len()));
                }
                own.push(JobLine {
                    actor: client.actor,
                    event: &client.event,
                    resource: resource.actor,
                    terms: line.terms.as_deref(),
                });
            }
        }
    }

    pub fn jobs_of(&self, actor: ActorId) -> &[JobLine<'a>] {
        self.jobs.get(&actor).map_or(&[], Vec::as_slice)
    }

    fn other_jobs_at(&self, resource: ActorId) -> impl Iterator<Item = &JobLine<'a>> {
        self.other_jobs
            .get(&resource)
            .into_iter()
            .flatten()
            .map(|&(actor, position)| &self.jobs[&actor][position])
    }

    fn channels_of(&self, task: ActorId) -> impl Iterator<Item = &'a ChannelSpec> {
        self.channels.get(&task).into_iter().flatten().copied()
    }

    pub fn senders_to(&self, task: ActorId, port: &str) -> Vec<ActorId> {
        let is_to = |channel: &&ChannelSpec| {
            channel.to.actor == task && &**self.model.port_name(channel.to.port) == port
        };
        let mut senders: Vec<_> =
            self.channels_of(task).filter(is_to).map(|channel| channel.from.actor).collect();
        senders.sort_unstable();
        senders.dedup();
        senders
    }

    /// The channels on which a task or a frame sends as each job ends.
    fn outputs_at_end(&self, task: ActorId) -> impl Iterator<Item = &'a ChannelSpec> {
        let is_frame = kind_of(self.model, task) == "frame";
        self.channels_of(task).filter(move |channel| {
            channel.from.actor == task && (is_frame || &**self.model.port_name(channel.from.port) == "out")
        })
    }

    pub fn receivers_at_end(&self, task: ActorId) -> impl Iterator<Item = ActorId> {
        self.outputs_at_end(task).map(|channel| channel.to.actor)
    }

    /// The actor at the other end of a task's port.
    pub fn peer(&self, task: ActorId, port: &str) -> Known<ActorId> {
        let mut ends = self
            .channels_of(task)
            .flat_map(|channel| [(channel.from, channel.to), (channel.to, channel.from)]);
        let found = ends.find(|(own, _)| own.actor == task && &**self.model.port_name(own.port) == port);
        found.map(|(_, other)| other.actor).ok_or_else(|| format!("its port `{port}` has no channel"))
    }

    pub fn lock_of(&self, task: ActorId, event: &str) -> Known<usize> {
        let lock_events: &FxHashMap<(ActorId, &str), usize> = &self.lock_events;
        lock_events
            .get(&(task, event))
            .copied()
            .ok_or_else(|| format!("its event `{event}` is on no lock's line"))
    }

    /// What can hold a task up beside its core, if anything.
    pub fn obstacle_of(&self, task: ActorId) -> Option<String> {
        if let Some(place) = self.constrained.get(&task) {
            return Some(format!("the line at {place} can hold it up"));
        }
        let may_wait = |channel: &&ChannelSpec| {
            let is_unbounded = matches!(
                channel.kind,
                ChannelKind::Link { .. } | ChannelKind::Buffer { capacity: UNBOUNDED }
            );
            !is_unbounded
                && !matches!(kind_of(self.model, channel.to.actor), "task" | "frame" | "label" | "sink")
        };
        if let Some(channel) = self.outputs_at_end(task).find(may_wait) {
            return Some(format!(
                "`{}` can hold up its send; give that channel `capacity = inf`",
                self.model.name(channel.to.actor)
            ));
        }
        let sends_itself = self.jobs_of(task).iter().any(|line| line.event == "out");
        sends_itself.then(|| "it waits while a bus carries its output; use `via` on that channel".to_owned())
    }

    /// Says so if a job that is not analysed can delay those of this priority at a resource.
    pub fn stranger_at(
        &self,
        resource: ActorId,
        scheduling: &Scheduling,
        priority: Option<f64>,
    ) -> Option<String> {
        let is_harmless = |line: &&JobLine| {
            let stated = line.terms.and_then(|terms| terms.get("priority")?.as_float());
            scheduling.is_preemptive
                && scheduling.discipline == Discipline::Priority
                && stated.zip(priority).is_some_and(|(theirs, own)| theirs < own)
                && !self.lockers.contains(&line.actor)
                && !is_task(self.model, line.actor)
                && line.terms.is_some_and(|terms| terms.get(THRESHOLD).is_none())
        };
        let stranger = self.other_jobs_at(resource).find(|line| !is_harmless(line))?;
        Some(format!(
            "it shares `{}` with jobs of `{}` that are not analysed",
            self.model.name(resource),
            self.model.name(stranger.actor)
        ))
    }

    /// The least and the greatest time that a task's access takes at its memory, or `None` if it uses none.
    ///
    /// A memory serves in the order of arrival, and a task has one access at a time. So an access waits for at most
    /// one of each other task.
    pub fn access_time(&self, task: ActorId, event: &str) -> Known<Option<[f64; 2]>> {
        let Some(own) = self.jobs_of(task).iter().find(|line| line.event == event) else { return Ok(None) };
        let memory = scheduling_of(self.model, own.resource)?;
        let time_of = |line: &JobLine| {
            let size = line.terms.and_then(|terms| terms.get("size")?.as_float()).unwrap_or(1.0);
            memory.latency + memory.bandwidth.map_or(0.0, |rate| size / rate)
        };
        let mut longest = BTreeMap::new();
        let has_firings = self.with_firings.contains(&own.resource);
        for line in self.other_jobs_at(own.resource) {
            let is_access = is_task(self.model, line.actor)
                && ["read-", "write-"].iter().any(|verb| line.event.starts_with(verb));
            if !is_access
                || has_firings
                || memory.can.is_some()
                || !matches!(memory.discipline, Discipline::Priority | Discipline::FirstCome)
            {
                return Err(format!(
                    "`{}` serves more than the labels of tasks, or not in the order of arrival",
                    self.model.name(own.resource)
                ));
            }
            let known = longest.entry(line.actor).or_insert(0.0);
            *known = time_of(line).max(*known);
        }
        let has_enough_ports = longest.len() <= memory.cores as usize;
        longest.remove(&task);
        // Each of the others may take a tick more, by rounding.
        let tick = self.model.resolution.tick();
        let waiting: f64 =
            if has_enough_ports { 0.0 } else { longest.values().map(|time| time + tick).sum() };
        Ok(Some([time_of(own), time_of(own) + waiting]))
    }
}
