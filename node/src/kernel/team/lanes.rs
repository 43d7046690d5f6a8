//! Tasks that each wait for one channel of a port. When they are many, one masked branch stands for them
//! all in the actor's choice, so that making it does not cost more as they grow in number.

use smallvec::SmallVec;

use super::turns::Offered;
use super::waits::{Line, LineKey};
use super::{Scheduler, Team, Want};
use crate::kernel::branches::Reach;
use crate::kernel::request::Request;
use crate::kernel::{Kernel, Pid};

/// Up to this many channels of a port are offered one by one.
const FEW: usize = 8;

impl Scheduler<'_> {
    /// A channel has gained a task that waits for it, or lost its last.
    pub(super) fn want_lane(&mut self, port: u32, index: u32, is_wanted: bool) {
        let side = self.kernel.ports[port as usize].side;
        let channel = &mut self.kernel.channels[index as usize];
        if channel.is_wanted(side) == is_wanted {
            return;
        }
        channel.set_wanted(side, is_wanted);
        let count = self.team.wanted_lanes.entry(port).or_default();
        if is_wanted {
            *count += 1;
            self.kernel.stir(index, side);
        } else if *count > 1 {
            *count -= 1;
        } else {
            self.team.wanted_lanes.remove(&port);
        }
    }
}

impl Team {
    /// The lines that each need a branch of their own, and the ports whose other lines one masked branch stands for.
    ///
    /// A mask forgets the order in which the tasks came. That order matters under `priority`, in a multiway
    /// choice, to an explorer, and where another line could take the same channel.
    pub(super) fn split_lines(&self, is_steered: bool) -> (Vec<&Line>, SmallVec<[u32; 2]>) {
        if self.wanted_lanes.values().all(|&count| count <= FEW) || is_steered || self.prioritised > 0 {
            return (self.lines.values().collect(), SmallVec::new());
        }
        let others = self.lines.range(..LineKey::Lane(0, 0));
        let (mut single, mut masked): (Vec<_>, _) =
            (others.clone().map(|(_, line)| line).collect(), SmallVec::new());
        for (&port, &count) in &self.wanted_lanes {
            let is_rival = |key: &LineKey| matches!(*key, LineKey::Port(own, _, reach) if own == port || reach != Reach::One);
            if count > FEW && !others.clone().any(|(key, _)| is_rival(key)) {
                masked.push(port);
            } else {
                let lanes = self.lines.range(LineKey::Lane(port, 0)..=LineKey::Lane(port, u32::MAX));
                single.extend(lanes.map(|(_, line)| line));
            }
        }
        (single, masked)
    }
}

impl Kernel {
    /// The masked branch at this position has taken a channel. It goes to the first task that wants it, whose request is returned.
    pub(in crate::kernel) fn claim_lane(
        &mut self,
        pid: Pid,
        position: u32,
        port: u32,
        channel: u32,
    ) -> Request {
        let team = self.team_mut(pid).expect("only a team masks a branch");
        let first = team.lines.get(&LineKey::Lane(port, channel)).and_then(Line::first_key_value);
        let Some((&(_, serial), (waiter, Want::Port(branch)))) = first else {
            unreachable!("a wanted channel has a line");
        };
        team.turns.offered[position as usize] = Offered::Arm(*waiter, serial);
        branch.request.clone()
    }
}
