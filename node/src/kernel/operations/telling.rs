//! The steps of a traced run that follows a schedule, in words. They explain how the run came to its fault.

use tryst_common::model::{HIDDEN, Side};
use tryst_common::text::shortened;
use tryst_common::value::Value;

use super::Kernel;
use crate::kernel::ids::{ChannelIndex, Pid};
use crate::kernel::output::Passage;
use crate::kernel::processes::State;

/// The most characters of a value that a step shows.
const LONGEST_VALUE: usize = 80;

/// A value as a step shows it.
pub(super) fn show(value: &Value) -> String {
    shortened(&value.as_str().map_or_else(|| value.to_string(), |text| format!("{text:?}")), LONGEST_VALUE)
}

impl Kernel {
    /// Whether the run's timeline has its steps.
    #[inline(always)]
    pub fn tells_steps(&self) -> bool {
        self.is_steered() && self.is_traced()
    }

    /// The line of the call that a script is making.
    pub fn note_line(&mut self, pid: Pid, line: Option<String>) {
        if let Some(mut tracing) = self.tracing() {
            tracing.note_line(pid, line);
        }
    }

    /// Writes a step of a process, or of its running task.
    #[inline]
    pub(super) fn tell(&mut self, pid: Pid, words: impl FnOnce() -> String) {
        if self.tells_steps() {
            self.tell_of_task(pid, self.tasks.get(pid).map_or(0, |tasks| tasks.current_number()), words());
        }
    }

    #[cold]
    pub(super) fn tell_of_task(&mut self, pid: Pid, task: u64, words: String) {
        if self.tells_steps()
            && let Some(mut tracing) = self.tracing()
        {
            tracing.step(pid, task, words);
        }
    }

    /// A local sender's value leaves. `fate` says what is unusual about that, if anything is.
    #[cold]
    pub(super) fn tell_send(&mut self, index: ChannelIndex, senders_stamp: u64, value: &Value, fate: &str) {
        self.tell_passage(index, Side::Send, senders_stamp, |peer| {
            let comma = if fate.is_empty() { "" } else { ", " };
            format!("sends {} to {peer}{comma}{fate}", show(value))
        });
    }

    /// A local receiver takes a value.
    #[cold]
    pub(super) fn tell_receipt(&mut self, index: ChannelIndex, senders_stamp: u64, value: &Value) {
        self.tell_passage(index, Side::Recv, senders_stamp, |peer| {
            format!("receives {} from {peer}", show(value))
        });
    }

    /// A local sender has met its receiver, whose own step has the value.
    #[cold]
    pub(super) fn tell_meeting(&mut self, index: ChannelIndex, senders_stamp: u64) {
        self.tell_passage(index, Side::Send, senders_stamp, |peer| format!("meets {peer}"));
    }

    fn tell_passage(
        &mut self,
        index: ChannelIndex,
        side: Side,
        senders_stamp: u64,
        words: impl FnOnce(&str) -> String,
    ) {
        let channel = &self.channels[index];
        // The steps of tasks say what they ask of shared resources.
        if !self.tells_steps() || self.ports.name(channel.port(side)).starts_with(HIDDEN) {
            return;
        }
        let (pid, peer) = (channel.pid(side), self.model.name(self.actor_at(channel, side.other())));
        // The stamp of a process that gathers depends on the order in which its values come.
        let process = &self.processes[pid];
        let own_stamp =
            if side == Side::Recv && process.state() != State::Gathering { process.stamp() } else { 0 };
        let passage = Passage {
            channel: channel.id(),
            side,
            senders_stamp,
            stamp: own_stamp.max(senders_stamp),
            is_rendezvous: channel.is_rendezvous(),
            has_line: !self.is_waiting_for_tasks(pid),
            words: words(&peer),
            peer,
        };
        if let Some(mut tracing) = self.tracing() {
            tracing.passage(pid, passage);
        }
    }
}
