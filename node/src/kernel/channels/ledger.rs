//! The accounts that follow values into and out of queues: their weight, the longest backlogs, and the
//! running counts of arrivals.

use tryst_common::model::Side;
use tryst_common::time::InstantKey;

use super::arrivals::Arrivals;
use super::channel::{Channel, Offer};
use super::queue::{InTransit, Needs, Queue};
use crate::kernel::ids::{ChannelIndex, PortIndex};
use crate::kernel::support::{PackedValue, SparseTable};

/// Values enter and leave queues only through the ledger, so that its accounts stay true.
#[derive(Default)]
pub struct Ledger {
    /// The model's limit on the values in one unbounded channel.
    pub(super) longest: usize,
    /// Every channel that may be over that limit.
    pub(super) suspects: Vec<ChannelIndex>,
    /// In bytes, roughly: all that this node's channels hold, and the most that they may.
    pub(super) weight: usize,
    pub(super) cap: usize,
    /// For each port of several links whose process has asked how many values have arrived.
    pub(super) arrivals: SparseTable<PortIndex, Arrivals>,
}

impl Ledger {
    /// Adds a value to the receiver's view of a buffer or a link. `has_any_alarm` says that some alarm will
    /// make time come to its arrival. `on_excess` is called if the channels then hold too much.
    #[inline(always)]
    pub fn hold(
        &mut self,
        index: ChannelIndex,
        channel: &mut Channel,
        sent: InTransit,
        now: InstantKey,
        has_any_alarm: bool,
        on_excess: impl FnOnce(),
    ) -> Needs {
        let is_awaited = channel.offer(Side::Recv) == Offer::Firm;
        let queue = channel.queue_mut().expect("only a buffer or a link holds values");
        if !queue.has_spare_slot() || sent.value.is_on_heap() {
            std::hint::cold_path();
            if self.make_room(index, queue, sent.value.heap_weight()) {
                on_excess();
            }
        }
        let arrival = sent.transit.arrival;
        let needs = queue.push(sent, now, is_awaited, has_any_alarm);
        if needs != Needs::Receiver
            && queue.is_counted
            && let Some(arrivals) = self.arrivals.get_mut(channel.port(Side::Recv))
        {
            arrivals.count_sent(arrival, now.time);
        }
        needs
    }

    /// Makes room in a queue for one more value, and says whether the channels then hold too much.
    #[inline(never)]
    pub(super) fn make_room(&mut self, index: ChannelIndex, queue: &mut Queue, heap_weight: usize) -> bool {
        self.weight += queue.reserve(self.longest) + heap_weight;
        let is_suspect = queue.values().len() >= self.longest && !queue.is_bounded();
        if is_suspect && !self.suspects.contains(&index) {
            self.suspects.push(index);
        }
        self.weight > self.cap
    }

    /// Takes the next value for the receiver, with its stamp, and ends the receiver's offer.
    #[inline(always)]
    pub fn take(&mut self, channel: &mut Channel) -> Option<(u64, PackedValue)> {
        let queue = channel.queue_mut()?;
        let (stamp, value) = queue.pop()?;
        if queue.is_counted
            && let Some(arrivals) = self.arrivals.get_mut(channel.port(Side::Recv))
        {
            arrivals.count_received();
        }
        if value.is_on_heap() {
            std::hint::cold_path();
            self.weight -= value.heap_weight();
        }
        channel.set_offer(Side::Recv, Offer::None);
        channel.count_transfer();
        Some((stamp, value))
    }
}
