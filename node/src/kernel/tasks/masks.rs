//! Tasks that each wait for one channel of a port. When they are many, one *masked* branch stands for them
//! all in the actor's choice, so that making that choice does not cost more as they grow in number.

use smallvec::SmallVec;

use super::TaskSet;
use super::host::Host;
use super::waits::{QueueKey, WaitQueue};
use crate::kernel::choices::Reach;
use crate::kernel::ids::{ChannelIndex, PortIndex};

/// Up to this many channels of a port are offered one by one.
const FEW: usize = 8;

impl TaskSet {
    /// A channel has gained a task that waits for it, or lost its last.
    pub(super) fn want_channel(
        &mut self,
        host: &mut impl Host,
        port: PortIndex,
        channel: ChannelIndex,
        is_wanted: bool,
    ) {
        if !host.set_wanted(port, channel, is_wanted) {
            return;
        }
        let count = self.wanted_channels.entry(port).or_default();
        if is_wanted {
            *count += 1;
        } else if *count > 1 {
            *count -= 1;
        } else {
            self.wanted_channels.remove(&port);
        }
    }

    /// The queues that each need a branch of their own, and the ports for whose channels' queues one masked
    /// branch stands.
    ///
    /// A mask forgets the order in which the tasks came. That order matters under `priority`, in a multiway
    /// choice, to the explorer, and where another queue could take the same channel.
    pub(super) fn split_queues(&self, is_steered: bool) -> (Vec<&WaitQueue>, SmallVec<[PortIndex; 2]>) {
        if self.wanted_channels.values().all(|&count| count <= FEW) || is_steered || self.prioritised > 0 {
            return (self.queues.values().collect(), SmallVec::new());
        }
        let [first, last] = [0, u32::MAX].map(ChannelIndex);
        let others = self.queues.range(..QueueKey::Channel(PortIndex(0), first));
        let mut single: Vec<_> = others.clone().map(|(_, queue)| queue).collect();
        let mut masked = SmallVec::new();
        for (&port, &count) in &self.wanted_channels {
            let is_rival = |key: &QueueKey| matches!(*key, QueueKey::Port { port: own, reach, .. } if own == port || reach != Reach::One);
            if count > FEW && !others.clone().any(|(key, _)| is_rival(key)) {
                masked.push(port);
            } else {
                let own = self.queues.range(QueueKey::Channel(port, first)..=QueueKey::Channel(port, last));
                single.extend(own.map(|(_, queue)| queue));
            }
        }
        (single, masked)
    }
}
