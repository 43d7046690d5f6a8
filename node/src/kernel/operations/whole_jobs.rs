//! A process's side of a whole job: a `FIRE_BEGIN` after which it only proposes `FIRE_END`. The ladder may carry
//! out both events before it tells the process, whose history and stamp then become what they would have been.

use std::sync::LazyLock;

use anyhow::Result;
use tryst_common::hash;
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END, Role};
use tryst_common::rounding::Carry;
use tryst_common::time::Ticks;

use super::Kernel;
use crate::kernel::builders::Proposal;
use crate::kernel::ids::Pid;
use crate::kernel::processes::{Operation, State};

/// What the two events add to a history.
static HASHES: LazyLock<[u64; 2]> = LazyLock::new(|| [FIRE_BEGIN, FIRE_END].map(|name| hash::named(0, name)));

impl Kernel {
    /// As [`Self::propose`], for a process that will propose `FIRE_END` as soon as this is notified, unless
    /// [`Self::take_whole_job`] says that this has been done for it.
    #[inline]
    pub(crate) fn propose_job(&mut self, pid: Pid, begin: Proposal) -> Result<()> {
        let is_only_wait = begin.timeout.is_none() && !self.processes[pid].is_multiplexed;
        self.propose(pid, begin)?;
        if is_only_wait
            && self.events.has_plain_end(&self.model, pid, self.processes[pid].actor())
            && let Some((_, Some(proposed))) = self.outbox.ladder_input().proposals.last_mut()
            && let [event] = &proposed.events[..]
            && event.role == Role::FireBegin
            && event.not_before == self.instant.time
            && event.with.is_none()
            && !event.serves
        {
            proposed.tie_of_end = self.choices.tie_after_last(pid);
        }
        Ok(())
    }

    /// A whole job began at this earlier time. From then on the process has waited for its end.
    #[inline]
    pub(super) fn note_job_began(&mut self, pid: Pid, time: Ticks, stamp: u64, carry: Carry) {
        let process = &mut self.processes[pid];
        process.carry = carry;
        process.note(HASHES[0]);
        process.end_operation(stamp, time);
        process.begin_wait(Operation::Propose, State::Proposing);
        self.choices.next_tie(pid, || self.model.actor_key(process.actor()));
        self.events.note_whole_job(pid);
    }

    #[inline]
    pub(super) fn note_job_ended(&mut self, pid: Pid, carry: Carry) {
        let process = &mut self.processes[pid];
        process.carry = carry;
        process.note(HASHES[1]);
        self.resume(pid, 0);
    }

    /// After [`Self::propose_job`]: whether its `FIRE_END` has been notified too, or `None` after a timeout.
    #[inline]
    pub(crate) fn take_whole_job(&mut self, pid: Pid) -> Option<bool> {
        let notifications = self.events.take_notifications(pid);
        let is_notified = !notifications.is_empty();
        // After a checkpoint, this may be the outcome of the wait for the end.
        let is_whole =
            self.events.take_whole_job(pid) || notifications.first().is_some_and(|own| own.event == FIRE_END);
        (is_notified || is_whole).then_some(is_whole)
    }
}
