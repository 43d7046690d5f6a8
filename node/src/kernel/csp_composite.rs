//! A node's part in finding when the inside of a composite is in real deadlock. It counts what
//! there waits for time, and the coordinator adds up the counts.

use tryst_common::model::{ActorId, Side};

use super::process::{Operation, State};
use super::{Kernel, Pid, Port};

impl Kernel {
    /// One more or one fewer wait keeps the composite around this process firing.
    #[inline]
    pub(super) fn hold_open(&mut self, pid: Pid, change: i64) {
        if self.has_csp_composites {
            self.report_hold(pid, change);
        }
    }

    #[cold]
    fn report_hold(&mut self, pid: Pid, change: i64) {
        let Some(composite) = self.model.group_of(self.actor_of(pid)).csp_composite else { return };
        match self.ladder_input().holds.last_mut() {
            Some((last, sum)) if *last == composite => *sum += change,
            _ => self.ladder_input().holds.push((composite, change)),
        }
    }

    /// For a composite: waits until its inside is in real deadlock.
    pub fn await_inside(&mut self, pid: Pid) {
        let process = self.process_mut(pid);
        process.note(Operation::AwaitInside as u64);
        process.state = State::AwaitingInside;
        let actor = process.actor;
        self.ladder_input().firing.push(actor);
        self.hold_open(pid, 1);
    }

    pub(super) fn wake(&mut self, actor: ActorId) {
        let pid = self.own_pid(actor);
        match self.process(pid).state {
            State::Dormant => {
                self.process_mut(pid).since = self.instant.time;
                self.ready.push(pid);
            }
            State::AwaitingInside => {
                self.hold_open(pid, -1);
                self.resume(pid, 0);
            }
            _ => {}
        }
    }

    /// How many values an input's buffers hold. Only at quiescence is that the same on every placement.
    pub fn backlog(&self, port: Port) -> usize {
        let queues = self
            .channels_at(port.index)
            .iter()
            .filter_map(|&channel| self.channels[channel as usize].queue());
        queues
            .filter(|_| self.ports[port.index as usize].side == Side::Recv)
            .map(|queue| self.queues[queue].values.len())
            .sum()
    }
}
