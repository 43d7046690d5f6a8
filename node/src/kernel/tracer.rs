//! The timeline: what each actor does for how long, and what passes between them. It holds only what no
//! order of running can change, so it is output like any other.

use std::collections::VecDeque;

use tryst_common::mapping::{FIRE_BEGIN, FIRE_END, Name};
use tryst_common::model::{ActorId, Side};
use tryst_common::results::Line;
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::wire::Notification;

use super::process::{NOBODY, State};
use super::{Kernel, Pid};

/// How many of an actor's last operations are kept.
const REMEMBERED: usize = 6;
/// Added to a channel's id, it ranks a transfer after all that its receiver says of itself.
const TRANSFERS: u64 = 1 << 62;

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
    partner: Option<ActorId>,
    operations: VecDeque<(Ticks, Name)>,
    lines: u64,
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
        self.push_line(Line { stage: self.moment.stage, stamp, actor, rank, name: kind.into(), value });
    }

    /// The process's wait is over, or takes another form.
    #[cold]
    pub fn end_span(&mut self, pid: Pid) {
        let (now, window) = (self.moment.time(), self.window());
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
        let (now, process) = (self.moment.time(), self.process(pid));
        let state = match process.state {
            State::Delayed if is_cost => "firing",
            State::Delayed => "delayed",
            State::Enclosing => "firing",
            State::Communicating | State::Gathering | State::Choosing | State::Proposing if process.idle => {
                "idle"
            }
            State::Communicating | State::Gathering | State::Choosing | State::Proposing => "blocked",
            _ => return,
        };
        if state == "delayed" {
            self.trace_operation(pid, "delay".into());
        }
        self.traced(pid)
            .into_iter()
            .for_each(|traced| traced.span = Some((now, if traced.firings > 0 { "firing" } else { state })));
    }

    #[cold]
    pub(super) fn trace_operation(&mut self, pid: Pid, what: Name) {
        let now = self.moment.time();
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

    /// A firing lasts from its first event to its last, and so does an event that has an end.
    #[cold]
    pub(super) fn trace_notified(&mut self, pid: Pid, events: &[Notification], begins: usize, ends: usize) {
        let count = |name: &str| events.iter().filter(|notified| notified.event == name).count();
        if let Some(traced) = self.traced(pid) {
            traced.firings =
                (traced.firings + begins + count(FIRE_BEGIN)).saturating_sub(ends + count(FIRE_END));
            let mut beginnings = events.iter().filter(|notified| ends == 0 && notified.event != FIRE_END);
            traced.partner = beginnings.next_back().map_or(traced.partner, |notified| notified.partner);
        }
    }

    #[cold]
    pub(super) fn trace_figure(&mut self, pid: Pid, kind: &'static str, position: u32, figure: f64) {
        let Some(tracer) = self.tracer.as_ref().filter(|_| self.window().contains(&self.moment.time()))
        else {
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
        if sent <= *window.end() && self.moment.time() >= *window.start() && self.traced(pid).is_some() {
            let sender = self.model.name(self.actor_at(&self.channels[index as usize], Side::Send));
            let (port, sent) = (self.describe_end(port, Some(index)), self.model.resolution.time(sent));
            let value =
                Value::table([("sender", Value::from(sender)), ("port", port.into()), ("sent", sent.into())]);
            let (stage, actor, rank) = (self.moment.stage, self.actor_of(pid), TRANSFERS + u64::from(id));
            self.push_line(Line { stage, stamp: stamp + 1, actor, rank, name: kind.into(), value });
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
                    queue.values.iter().map(|held| (held.ready_since.time - queue.latency, held.stamp))
                })
                .collect();
            held.into_iter()
                .for_each(|(sent, stamp)| self.trace_transfer("unreceived", index as u32, sent, stamp));
        }
    }
}
