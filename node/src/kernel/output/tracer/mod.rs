//! The timeline: what each actor does for how long, and what passes between actors. It holds only what no
//! order of running can change, so it is output like any other.

mod steps;

use std::collections::VecDeque;
use std::mem::take;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::mapping::{END_SUFFIX, FIRE_BEGIN, FIRE_END, Name};
use tryst_common::model::{ActorId, ChannelId, Model, TraceScope};
use tryst_common::results::OutputItem;
use tryst_common::rungs::Instant;
use tryst_common::saved::{Reader, Writer};
use tryst_common::spans::{Owner, Span};
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::wire::{Notification, ProposedEvent};

pub use self::steps::Passage;
use super::outbox::Outbox;
use super::statistics::{LevelId, SamplesId};
use crate::kernel::events::Events;
use crate::kernel::ids::Pid;
use crate::kernel::processes::{Processes, State};

/// How many of an actor's last operations are kept.
const REMEMBERED: usize = 6;
/// Added to a channel's id, this ranks a transfer after all the items that its receiver writes itself.
const TRANSFER_RANK: u64 = 1 << 62;
/// Added to a resource's count of items, this ranks its item about a task after the task's own.
const JOB_RANK: u64 = 1 << 61;

/// What a traced run remembers between two items of its timeline.
pub struct Tracer {
    scope: TraceScope,
    /// By process.
    actors: Vec<Traced>,
    /// By [`SamplesId`], and by [`LevelId`].
    sample_names: Vec<Name>,
    level_names: Vec<Name>,
}

#[derive(Default, Serialize, Deserialize)]
struct Traced {
    /// The trace's scope covers it.
    is_shown: bool,
    /// Its present wait: since when, and the state that the timeline shows.
    span: Option<(Ticks, Name)>,
    /// How many of its firings are under way.
    firings: usize,
    /// How many of its jobs are on resources with schedulers, which write those jobs' spans.
    jobs: usize,
    /// Its coming wait is for such a resource, and so has no span of its own.
    awaits_scheduler: bool,
    /// The actor that met the event which began its firing.
    partner: Option<ActorId>,
    /// Its last operations, each with its time.
    operations: VecDeque<(Ticks, Name)>,
    /// Under a schedule: the line of its script's last call.
    line: Option<String>,
    /// How many items it has written.
    items: u64,
}

/// A statistic that has a new figure.
#[derive(Clone, Copy)]
pub enum Figure {
    Sample(SamplesId),
    Level(LevelId),
}

/// A value that has passed to a process, or was on its way there as the run ended.
pub struct Transfer {
    pub is_received: bool,
    pub channel: ChannelId,
    pub sender: ActorId,
    pub receiver: Pid,
    /// As in `in[2]`.
    pub port: String,
    pub sent: Ticks,
    pub stamp: u64,
}

impl Tracer {
    pub fn new(scope: TraceScope) -> Self {
        Self { scope, actors: Vec::new(), sample_names: Vec::new(), level_names: Vec::new() }
    }

    pub fn save(&self, pid: Pid, writer: &mut Writer) -> Result<()> {
        writer.put(&self.actors.get(pid as usize))
    }

    /// Learns the name of a statistic, if that has just been made.
    pub fn learn_name(&mut self, figure: Figure, name: &str) {
        let (names, position) = match figure {
            Figure::Sample(id) => (&mut self.sample_names, id.0),
            Figure::Level(id) => (&mut self.level_names, id.0),
        };
        if names.len() == position as usize {
            names.push(name.into());
        }
    }
}

/// A tracer, with what it reads and where it writes.
pub struct Tracing<'a> {
    pub tracer: &'a mut Tracer,
    pub model: &'a Model,
    pub instant: &'a Instant,
    pub processes: &'a Processes,
    pub events: &'a Events,
    pub outbox: &'a mut Outbox,
}

fn is_end(event: &Name) -> bool {
    event == FIRE_END || event.ends_with(END_SUFFIX)
}

impl Tracing<'_> {
    /// What is remembered of a process, if the trace covers it.
    fn traced(&mut self, pid: Pid) -> Option<&mut Traced> {
        let Tracer { scope, actors, .. } = self.tracer;
        for new in actors.len() as Pid..=pid {
            let is_shown = scope.shows(&self.model.name(self.processes[new].actor()));
            actors.push(Traced { is_shown, ..Traced::default() });
        }
        Some(&mut actors[pid as usize]).filter(|traced| traced.is_shown)
    }

    pub fn restore(&mut self, pid: Pid, reader: &mut Reader) -> Result<()> {
        self.traced(pid);
        let saved: Option<_> = reader.get()?;
        let traced = &mut self.tracer.actors[pid as usize];
        *traced = saved.unwrap_or(Traced { is_shown: traced.is_shown, ..Traced::default() });
        Ok(())
    }

    /// The part of a stretch of time that the trace covers, in the model's unit.
    fn clip(&self, from: Ticks, to: Ticks) -> Option<[Value; 2]> {
        let (from, to) = (from.max(self.tracer.scope.from), to.min(self.tracer.scope.until));
        (from < to).then(|| [from, to].map(|ticks| self.model.resolution.time(ticks).into()))
    }

    fn write(&mut self, actor: ActorId, stamp: u64, rank: u64, kind: &'static str, value: Value) {
        self.outbox.add_item(OutputItem {
            instant: *self.instant,
            stamp,
            actor,
            rank,
            name: kind.into(),
            value,
        });
    }

    /// Writes an item about a process, after all that it has done so far.
    fn write_own(&mut self, pid: Pid, kind: &'static str, value: Value) {
        let Some(traced) = self.traced(pid) else { return };
        traced.items += 1;
        let (rank, process) = (traced.items, &self.processes[pid]);
        self.write(process.actor(), process.stamp() + 1, rank, kind, value);
    }

    /// A process has begun to wait. `is_cost` says that a delay is the cost of an event.
    #[cold]
    pub fn begin_span(&mut self, pid: Pid, is_cost: bool) {
        let (now, process) = (self.instant.time, &self.processes[pid]);
        let state = match process.state() {
            State::Delayed if is_cost => "firing",
            State::Delayed => "delayed",
            State::AwaitingInside => "firing",
            State::Communicating | State::Gathering | State::Choosing | State::Proposing => {
                if process.is_idle { "idle" } else { "blocked" }
            }
            _ => return,
        };
        let is_resource = self.model.group_of(process.actor()).schedules;
        if state == "delayed" {
            self.operation(pid, "delay".into());
        }
        if !is_resource
            && let Some(traced) = self.traced(pid)
            && !take(&mut traced.awaits_scheduler)
        {
            traced.span = Some((now, Name::new_static(if traced.firings > 0 { "firing" } else { state })));
        }
    }

    /// A process's wait is over, or takes another form.
    #[cold]
    pub fn end_span(&mut self, pid: Pid) {
        let Some(traced) = self.traced(pid) else { return };
        let Some((since, state)) = traced.span.take() else { return };
        let Some([from, to]) = self.clip(since, self.instant.time) else { return };
        let traced = &self.tracer.actors[pid as usize];
        let what = traced.operations.back().map_or(Value::Nil, |(_, what)| (**what).into());
        let partner = traced.partner.filter(|_| state == "firing");
        let on = partner.map_or(Value::Nil, |partner| self.model.name(partner).into());
        let fields = [("from", from), ("to", to), ("state", (*state).into()), ("what", what), ("on", on)];
        self.write_own(pid, "span", Value::table(fields));
    }

    /// A process begins an operation, which is described as in `send out`.
    #[cold]
    pub fn operation(&mut self, pid: Pid, what: Name) {
        let now = self.instant.time;
        if let Some(Traced { operations, .. }) = self.traced(pid) {
            if operations.len() == REMEMBERED {
                operations.pop_front();
            }
            operations.push_back((now, what));
        }
    }

    /// A firing lasts from its first event to its last, and so does an event that has an end.
    fn is_beginning(&self, actor: ActorId, event: &Name) -> bool {
        event == FIRE_BEGIN || self.events.end_of(actor, event).is_some()
    }

    /// A process proposes these events.
    #[cold]
    pub fn proposal(&mut self, pid: Pid, events: &[ProposedEvent]) {
        let actor = self.processes[pid].actor();
        let has_jobs = self.traced(pid).is_some_and(|traced| traced.jobs > 0);
        let is_job = |event: &ProposedEvent| {
            let is_part = self.is_beginning(actor, &event.name) || (has_jobs && is_end(&event.name));
            let is_due = event.not_before <= self.instant.time;
            let meets_resource =
                || is_part && is_due && self.events.resource_of(actor, &event.name).is_some();
            event.job.task == 0 && (event.job.step.is_some() || meets_resource())
        };
        let awaits_scheduler = events.iter().any(is_job);
        if let Some(traced) = self.traced(pid) {
            traced.awaits_scheduler = awaits_scheduler;
        }
    }

    /// These events of a process have been notified, which ends its wait.
    #[cold]
    pub fn notified(&mut self, pid: Pid, events: &[Notification]) {
        self.end_span(pid);
        for Notification { event, partner, .. } in events {
            if self.model.schedule.is_some() {
                self.event_step(pid, event, *partner);
            }
            let is_beginning = self.is_beginning(self.processes[pid].actor(), event);
            let is_job = partner.is_some_and(|partner| self.model.group_of(partner).schedules);
            let Some(traced) = self.traced(pid) else { return };
            let count = if is_job { &mut traced.jobs } else { &mut traced.firings };
            *count = (*count + usize::from(is_beginning)).saturating_sub(is_end(event).into());
            if !is_job && !is_end(event) {
                traced.partner = *partner;
            }
        }
    }

    /// Writes a span that a resource's scheduler has reported: in the row of its core, and in that of its job's task.
    #[cold]
    pub fn job(&mut self, resource: Pid, has_several_cores: bool, span: Span) {
        let Some([from, to]) = self.clip(span.from, span.to) else { return };
        let core = span.core.filter(|_| has_several_cores).map_or(Value::Nil, |core| Value::Int(core.into()));
        let what = span.job.as_ref().map_or(Value::Nil, |(_, event)| (**event).into());
        let common = [
            ("from", from),
            ("to", to),
            ("state", span.activity.name().into()),
            ("what", what),
            ("core", core),
        ];
        let owner = span.job.map(|(owner, _)| owner);
        if span.core.is_some() {
            let on = owner.map_or(Value::Nil, |owner| self.model.task_name(owner.actor, owner.task).into());
            let fields = common.iter().cloned().chain([("on", on), ("lane", "core".into())]);
            self.write_own(resource, "span", Value::table(fields));
        }
        if let Some(Owner { actor, task }) = owner
            && span.shows_task
            && self.tracer.scope.shows(&self.model.name(actor))
        {
            let resource_actor = self.processes[resource].actor();
            let task = if task == 0 { Value::Nil } else { Value::Int(task as i64) };
            let fields =
                common.into_iter().chain([("on", self.model.name(resource_actor).into()), ("task", task)]);
            // The resource counts this item even if the trace does not cover the resource itself.
            self.traced(resource);
            let items = &mut self.tracer.actors[resource as usize].items;
            *items += 1;
            let rank = JOB_RANK + *items;
            self.write(actor, u64::from(resource_actor) + 1, rank, "span", Value::table(fields));
        }
    }

    /// A process has added a sample, or set a level.
    #[cold]
    pub fn figure(&mut self, pid: Pid, figure: Figure, value: f64) {
        let Tracer { scope, sample_names, level_names, .. } = &*self.tracer;
        if !(scope.from..=scope.until).contains(&self.instant.time) {
            return;
        }
        let (kind, name) = match figure {
            Figure::Sample(id) => ("sample", &sample_names[id.0 as usize]),
            Figure::Level(id) => ("level", &level_names[id.0 as usize]),
        };
        let fields = [("name", Value::from(&**name)), ("value", value.into())];
        self.write_own(pid, kind, Value::table(fields));
    }

    /// Whether the trace covers a transfer to this process, now, of a value that was sent at this time.
    pub fn shows_transfer(&mut self, receiver: Pid, sent: Ticks) -> bool {
        let scope = &self.tracer.scope;
        sent <= scope.until && self.instant.time >= scope.from && self.traced(receiver).is_some()
    }

    /// Writes a transfer that the trace covers.
    #[cold]
    pub fn transfer(
        &mut self,
        Transfer { is_received, channel, sender, receiver, port, sent, stamp }: Transfer,
    ) {
        let value = Value::table([
            ("sender", Value::from(self.model.name(sender))),
            ("port", port.into()),
            ("sent", self.model.resolution.time(sent).into()),
        ]);
        let kind = if is_received { "transfer" } else { "unreceived" };
        self.write(
            self.processes[receiver].actor(),
            stamp + 1,
            TRANSFER_RANK + u64::from(channel),
            kind,
            value,
        );
    }

    /// As the run ends: writes the waits that are under way, and the last operations of each actor that waits.
    pub fn close(&mut self) {
        let resolution = self.model.resolution;
        for pid in 0..self.processes.count() {
            self.end_span(pid);
            if self.processes[pid].state() != State::Finished
                && let Some(traced) = self.traced(pid)
            {
                let describe = |(time, what): &(Ticks, Name)| {
                    Value::list([Value::from(resolution.time(*time)), (**what).into()])
                };
                let value =
                    Value::table([("operations", Value::list(traced.operations.iter().map(describe)))]);
                self.write_own(pid, "last", value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tryst_common::model::{Behaviour, Group};

    use super::*;

    #[test]
    fn a_wait_is_written_as_far_as_the_trace_covers_it() {
        let mut model = Model::default();
        model.groups.push(Group::new("a", Behaviour::Kind("sink".into()), Default::default()));
        model.add_actor(0, 0, &Default::default(), None);
        let events = Events::new(&model, |_| Err(anyhow::anyhow!("the model has no cost table")), |_| true);
        let mut processes = Processes::new(1, 1);
        processes.add(0, 0);
        processes[0].set_state(State::Choosing);
        let scope = TraceScope { actors: Vec::new(), from: 20, until: 100, has_timeline: true };
        let (mut tracer, mut outbox) = (Tracer::new(scope), Outbox::default());
        for time in [0, 10, 30] {
            let instant = &Instant::at(time);
            let (tracer, outbox) = (&mut tracer, &mut outbox);
            let mut tracing =
                Tracing { tracer, model: &model, instant, processes: &processes, events: &events, outbox };
            tracing.end_span(0);
            tracing.begin_span(0, false);
        }
        let [from, to] = [20, 30].map(|ticks| Value::from(model.resolution.time(ticks)));
        let spans: Vec<_> = outbox.take_items().into_iter().map(|item| item.value).collect();
        assert_eq!(spans, [Value::table([("from", from), ("to", to), ("state", "blocked".into())])]);
    }
}
