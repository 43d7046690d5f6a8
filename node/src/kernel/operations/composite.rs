//! A node's part in finding when the inside of a composite is in real deadlock. Each node counts the waits
//! inside that time will end, and the ladder adds up the counts.

use super::Kernel;
use crate::kernel::ids::Pid;
use crate::kernel::processes::{Operation, State};

impl Kernel {
    /// A process has one more, or one fewer, wait that keeps the composite around it firing.
    #[inline(always)]
    pub(super) fn count_timed_waits(&mut self, pid: Pid, change: i64) {
        if self.has_csp_composites {
            self.report_timed_waits(pid, change);
        }
    }

    #[cold]
    fn report_timed_waits(&mut self, pid: Pid, change: i64) {
        let Some(composite) = self.model.group_of(self.actor_of(pid)).csp_composite else { return };
        let changes = &mut self.outbox.ladder_input().holds;
        match changes.last_mut() {
            Some((last, sum)) if *last == composite => *sum += change,
            _ => changes.push((composite, change)),
        }
    }

    /// For a composite: waits until its inside is in real deadlock.
    pub(crate) fn await_inside(&mut self, pid: Pid) {
        let process = &mut self.processes[pid];
        process.begin_wait(Operation::AwaitInside, State::AwaitingInside);
        self.outbox.ladder_input().firing.push(process.actor());
        self.count_timed_waits(pid, 1);
    }

    /// Starts an actor inside a composite, or ends the firing of a composite.
    pub(super) fn wake(&mut self, pid: Pid) {
        let process = &mut self.processes[pid];
        match process.state() {
            State::Dormant => {
                process.since = self.instant.time;
                process.set_state(State::Paused);
                self.processes.make_ready(pid);
            }
            State::AwaitingInside => {
                self.count_timed_waits(pid, -1);
                self.resume(pid, 0);
            }
            _ => {}
        }
    }
}
