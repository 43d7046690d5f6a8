//! The timeline: what each actor does for how long, and what passes between them. It holds only what no
//! order of running can change, so it is output like any other.

use std::collections::VecDeque;

use tryst_common::mapping::{END_SUFFIX, FIRE_BEGIN, FIRE_END, Name};
use tryst_common::model::{ActorId, Side};
use tryst_common::results::OutputItem;
use tryst_common::spans::{Owner, Span};
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::wire::{Notification, ProposedEvent};

use super::process::{NOBODY, State};
use super::{Kernel, Pid};

/// How many of an actor's last operations are kept.
const REMEMBERED: usize = 6;
/// Added to a channel's id, it ranks a transfer after all that its receiver says of itself.
const TRANSFERS: u64 = 1 << 62;
/// Added to a resource's count of lines, it ranks what that says of a task after what the task says itself.
const JOBS: u64 = 1 << 61;

#[derive(Default)]
pub(super) struct Tracer {
    actors: Vec<Traced>,
    /// By their positions in the kernel's.
    pub sample_names: Vec<Name>,
    pub level_names: Vec<Name>,
}

#[derive(Default)]
struct Traced {
    is_shown: bool,
    /// Its present wait: since when, and of what sort.
    span: Option<(Ticks, &'static str)>,
    firings: usize,
    /// How many of its jobs are on resources with schedulers, which write their spans.
    jobs: usize,
    /// Its coming wait is for such a resource.
    awaits_scheduler: bool,
    partner: Option<ActorId>,
    operations: VecDeque<(Ticks, Name)>,
    lines: u64,
}

fn ends(event: &Name) -> bool {
    event == FIRE_END || event.ends_with(END_SUFFIX)
}

impl Kernel {
    #[inline(always)]
    pub fn is_traced(&self) -> bool {
        self.tracer.is_some()
    }

    fn traced(&mut self, pid: Pid) -> Option<&mut Traced> {
        let (tracer, scope) = (self.tracer.as_mut()?, self.model.trace.as_ref()?);
        for process in self.processes.get(tracer.actors.len()..).unwrap_or_default() {
            tracer
                .actors
                .push(Traced { is_shown: scope.shows(&self.model.name(process.actor)), ..Traced::default() });
        }
        Some(&mut tracer.actors[pid as usize]).filter(|traced| traced.is_shown)
    }

    fn window(&self) -> std::ops::RangeInclusive<Ticks> {
        self.model.trace.as_ref().map_or(0..=0, |scope| scope.from..=scope.until)
    }

    fn trace_own(&mut self, pid: Pid, kind: &'static str, value: Value) {
        let Some(traced) = self.traced(pid) else { return };
        traced.lines += 1;
        let (rank, process) = (traced.lines, self.process(pid));
        let (stamp, actor) = (process.stamp + 1, process.actor);
        self.push_line(OutputItem { instant: self.instant, stamp, actor, rank, name: kind.into(), value });
    }

    /// The process's wait is over, or takes another form.
    #[cold]
    pub fn end_span(&mut self, pid: Pid) {
        let (now, window) = (self.instant.time, self.window());
        let Some(traced) = self.traced(pid) else { return };
        let Some((since, state)) = traced.span.take() else { return };
        let (from, to) = (since.max(*window.start()), now.min(*window.end()));
        if from < to {
            let what = traced.operations.back().map_or(Value::Nil, |(_, what)| (**what).into());
            let on = traced
                .partner
                .filter(|_| state == "firing")
                .map_or(Value::Nil, |partner| self.model.name(partner).into());
            let [from, to] = [from, to].map(|ticks| self.model.resolution.time(ticks).into());
            self.trace_own(
                pid,
                "span",
                Value::table([
                    ("from", from),
                    ("to", to),
                    ("state", state.into()),
                    ("what", what),
                    ("on", on),
                ]),
            );
        }
    }

    #[cold]
    pub fn begin_span(&mut self, pid: Pid, is_cost: bool) {
        let (now, process) = (self.instant.time, self.process(pid));
        let state = match process.state {
            State::Delayed if is_cost => "firing",
            State::Delayed => "delayed",
            State::AwaitingInside => "firing",
            State::Communicating | State::Gathering | State::Choosing | State::Proposing if process.idle => {
                "idle"
            }
            State::Communicating | State::Gathering | State::Choosing | State::Proposing => "blocked",
            _ => return,
        };
        if state == "delayed" {
            self.trace_operation(pid, "delay".into());
        }
        let is_resource = self.model.group_of(self.actor_of(pid)).schedules;
        if let Some(traced) = self.traced(pid).filter(|_| !is_resource)
            && !std::mem::take(&mut traced.awaits_scheduler)
        {
            traced.span = Some((now, if traced.firings > 0 { "firing" } else { state }));
        }
    }

    #[cold]
    pub(super) fn trace_proposal(&mut self, pid: Pid, events: &[ProposedEvent]) {
        let (actor, has_jobs) = (self.actor_of(pid), self.traced(pid).is_some_and(|traced| traced.jobs > 0));
        let is_job = |event: &ProposedEvent| {
            let is_part = self.begins(actor, &event.name) || has_jobs && ends(&event.name);
            let is_due = event.not_before <= self.instant.time;
            event.job.task == 0 && is_part && is_due && self.resource_of(actor, &event.name).is_some()
        };
        let awaits_scheduler = events.iter().any(is_job);
        if let Some(traced) = self.traced(pid) {
            traced.awaits_scheduler = awaits_scheduler;
        }
    }

    /// Writes a scheduler's span in the lane of its core, and in that of its job's task.
    #[cold]
    pub(super) fn trace_job(&mut self, pid: Pid, has_cores: bool, span: Span) {
        let (window, resource) = (self.window(), self.actor_of(pid));
        let (from, to) = (span.from.max(*window.start()), span.to.min(*window.end()));
        if from >= to {
            return;
        }
        let [from, to] = [from, to].map(|ticks| Value::from(self.model.resolution.time(ticks)));
        let core = span.core.filter(|_| has_cores).map_or(Value::Nil, |core| Value::Int(core.into()));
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
            self.trace_own(
                pid,
                "span",
                Value::table(common.iter().cloned().chain([("on", on), ("lane", "core".into())])),
            );
        }
        let is_shown =
            |actor| self.model.trace.as_ref().is_some_and(|scope| scope.shows(&self.model.name(actor)));
        if let Some(Owner { actor, task }) = owner.filter(|owner| span.is_tasks && is_shown(owner.actor)) {
            let task = if task == 0 { Value::Nil } else { Value::Int(task as i64) };
            let value = Value::table(
                common.into_iter().chain([("on", self.model.name(resource).into()), ("task", task)]),
            );
            self.traced(pid);
            let Some(tracer) = &mut self.tracer else { return };
            tracer.actors[pid as usize].lines += 1;
            let (stamp, rank) = (u64::from(resource) + 1, JOBS + tracer.actors[pid as usize].lines);
            self.push_line(OutputItem {
                instant: self.instant,
                stamp,
                actor,
                rank,
                name: "span".into(),
                value,
            });
        }
    }

    /// A firing lasts from its first event to its last, and so does an event that has an end.
    fn begins(&self, actor: ActorId, event: &Name) -> bool {
        event == FIRE_BEGIN || self.ending_of(actor, event).is_some()
    }

    #[cold]
    pub(super) fn trace_operation(&mut self, pid: Pid, what: Name) {
        let now = self.instant.time;
        if let Some(Traced { operations, .. }) = self.traced(pid) {
            operations.drain(..usize::from(operations.len() == REMEMBERED));
            operations.push_back((now, what));
        }
    }

    /// As in `send out` or `recv in[2]`.
    pub(super) fn describe_request(&self, port: u32, only: Option<u32>) -> String {
        let side = self.ports[port as usize].side;
        format!("{} {}", if side == Side::Send { "send" } else { "recv" }, self.describe_end(port, only))
    }

    fn describe_end(&self, port: u32, only: Option<u32>) -> String {
        let side = self.ports[port as usize].side;
        match only.filter(|_| self.channels_at(port).len() > 1) {
            Some(channel) => {
                format!("{}[{}]", self.port_name(port), self.channels[channel as usize].lanes[side])
            }
            None => self.port_name(port).to_string(),
        }
    }

    #[cold]
    pub(super) fn trace_notified(&mut self, pid: Pid, events: &[Notification]) {
        for Notification { event, partner, .. } in events {
            let begins = self.begins(self.actor_of(pid), event);
            let is_job = partner.is_some_and(|partner| self.model.group_of(partner).schedules);
            let Some(traced) = self.traced(pid) else { return };
            let count = if is_job { &mut traced.jobs } else { &mut traced.firings };
            *count = (*count + usize::from(begins)).saturating_sub(ends(event).into());
            if !is_job && !ends(event) {
                traced.partner = *partner;
            }
        }
    }

    #[cold]
    pub(super) fn trace_figure(&mut self, pid: Pid, kind: &'static str, position: u32, figure: f64) {
        let Some(tracer) = self.tracer.as_ref().filter(|_| self.window().contains(&self.instant.time)) else {
            return;
        };
        let name =
            &if kind == "level" { &tracer.level_names } else { &tracer.sample_names }[position as usize];
        self.trace_own(pid, kind, Value::table([("name", Value::from(&**name)), ("value", figure.into())]));
    }

    #[cold]
    pub(super) fn trace_transfer(&mut self, kind: &'static str, index: u32, sent: Ticks, stamp: u64) {
        let (channel, window) = (&self.channels[index as usize], self.window());
        let (pid, id, port) = (channel.pids[Side::Recv], channel.id, channel.ports[Side::Recv]);
        if sent <= *window.end() && self.instant.time >= *window.start() && self.traced(pid).is_some() {
            let sender = self.model.name(self.actor_at(&self.channels[index as usize], Side::Send));
            let (port, sent) = (self.describe_end(port, Some(index)), self.model.resolution.time(sent));
            let value =
                Value::table([("sender", Value::from(sender)), ("port", port.into()), ("sent", sent.into())]);
            let (instant, actor, rank) = (self.instant, self.actor_of(pid), TRANSFERS + u64::from(id));
            self.push_line(OutputItem { instant, stamp: stamp + 1, actor, rank, name: kind.into(), value });
        }
    }

    /// At the end: the waits under way, how each came about, and the values that buffers still hold.
    pub(super) fn close_timeline(&mut self) {
        if !self.is_traced() {
            return;
        }
        for pid in 0..self.process_count() {
            self.end_span(pid);
            let (resolution, is_finished) =
                (self.model.resolution, self.process(pid).state == State::Finished);
            if let Some(traced) = self.traced(pid).filter(|_| !is_finished) {
                let operations = traced
                    .operations
                    .iter()
                    .map(|(time, what)| Value::list([Value::from(resolution.time(*time)), (**what).into()]));
                let value = Value::table([("operations", Value::list(operations))]);
                self.trace_own(pid, "last", value);
            }
        }
        for index in 0..self.channels.len() {
            let channel = &self.channels[index];
            let queue = channel
                .queue()
                .map(|queue| &self.queues[queue])
                .filter(|_| channel.pids[Side::Recv] != NOBODY);
            let held: Vec<_> = queue
                .into_iter()
                .flat_map(|queue| {
                    queue
                        .values
                        .iter()
                        .enumerate()
                        .map(|(position, held)| (queue.sent_at(position), held.stamp))
                })
                .collect();
            held.into_iter()
                .for_each(|(sent, stamp)| self.trace_transfer("unreceived", index as u32, sent, stamp));
        }
    }
}
