//! The items of a timeline that tell a scheduled run's steps.
//!
//! Their stamps are three times those of their processes, which leaves room for a send before its receipt.

use tryst_common::mapping::Name;
use tryst_common::model::{ActorId, ChannelId, HIDDEN, Side};
use tryst_common::steps::STEP;
use tryst_common::value::Value;

use super::Tracing;
use crate::kernel::ids::Pid;

/// Added to a channel's id, this ranks a step at that channel apart from all other items.
const PASSAGE_RANK: u64 = 1 << 63;

/// A value that leaves or reaches a process.
pub struct Passage {
    pub channel: ChannelId,
    pub side: Side,
    /// With the channel, it names the value at both ends.
    pub senders_stamp: u64,
    /// The step comes after all with this stamp.
    pub stamp: u64,
    pub is_rendezvous: bool,
    /// Whether the process's last call is the one that this step ends.
    pub has_line: bool,
    pub peer: String,
    pub words: String,
}

impl Tracing<'_> {
    pub fn note_line(&mut self, pid: Pid, line: Option<String>) {
        if let Some(traced) = self.traced(pid) {
            traced.line = line;
        }
    }

    /// The line of a process's last call, or nil, if the trace covers the process now.
    fn line_if_covered(&mut self, pid: Pid) -> Option<Value> {
        let is_covered = (self.tracer.scope.from..=self.tracer.scope.until).contains(&self.instant.time);
        let traced = self.traced(pid).filter(|_| is_covered)?;
        Some(traced.line.as_deref().map_or(Value::Nil, Value::from))
    }

    /// Writes a step that concerns no other process.
    pub fn step(&mut self, pid: Pid, task: u64, words: String) {
        let Some(line) = self.line_if_covered(pid) else { return };
        let items = &mut self.tracer.actors[pid as usize].items;
        *items += 1;
        let (rank, process) = (*items, &self.processes[pid]);
        let task = if task == 0 { Value::Nil } else { Value::Int(task as i64) };
        let value = Value::table([("what", words.into()), ("line", line), ("task", task)]);
        self.write(process.actor(), 3 * process.stamp(), rank, STEP, value);
    }

    pub(super) fn event_step(&mut self, pid: Pid, event: &Name, partner: Option<ActorId>) {
        if !event.starts_with(HIDDEN) && !self.model.group_of(self.processes[pid].actor()).schedules {
            let with = partner.map(|partner| format!(" with {}", self.model.name(partner)));
            self.step(pid, 0, format!("is notified of {event}{}", with.unwrap_or_default()));
        }
    }

    pub fn passage(&mut self, pid: Pid, passage: Passage) {
        let Passage { channel, side, senders_stamp, stamp, is_rendezvous, has_line, peer, words } = passage;
        let Some(line) = self.line_if_covered(pid) else { return };
        let state = match (side, is_rendezvous) {
            (Side::Send, false) => "sent",
            (Side::Send, true) => "met",
            (Side::Recv, _) => "received",
        };
        let value = Value::table([
            ("what", words.into()),
            ("line", if has_line { line } else { Value::Nil }),
            ("state", state.into()),
            ("on", peer.into()),
            ("name", format!("{channel}.{senders_stamp}").into()),
        ]);
        let stamp = 3 * stamp + 1 + side as u64;
        self.write(self.processes[pid].actor(), stamp, PASSAGE_RANK + u64::from(channel), STEP, value);
    }
}
