//! A node's channels, the ports that name them, and the limits on the values that they hold.
//!
//! How long a backlog gets between two quiescences depends on who runs first. So a receiver's backlog is
//! judged only in a round, and a link's sender counts only the values that cannot have arrived. The weight
//! of the values is a matter of memory: too much aborts a run, and is no part of its result.

mod arrivals;
mod channel;
mod first_ports;
mod ledger;
mod ports;
mod queue;
mod request;

use std::ops::{Index, IndexMut};

use anyhow::Result;
use rustc_hash::FxHashMap;
use tryst_common::model::{ActorId, ChannelId, ChannelKind, RELIABLE, Side, UNBOUNDED};
use tryst_common::rounding::Exact;
use tryst_common::saved::{Reader, Writer};
use tryst_common::time::{InstantKey, Ticks};

pub use self::channel::{Channel, End, Offer};
pub use self::first_ports::FirstPorts;
use self::ledger::Ledger;
pub use self::ports::{DirectChannel, Port, PortName, Ports, Way};
use self::queue::Queue;
pub use self::queue::{InTransit, Lateness, Needs, Transit};
pub use self::request::Request;
use super::ids::{ChannelIndex, Pid, PortIndex};
use super::support::PackedValue;
use super::support::{item, item_mut};

/// Every channel that has an end on this node.
pub struct Channels {
    /// In the order of their ids, so that a binary search finds them. A removed channel keeps its place.
    list: Vec<Channel>,
    /// For each channel that crosses nodes: its position, and the actor at its far end.
    crossing: FxHashMap<ChannelId, (ChannelIndex, ActorId)>,
    longest_latency: Ticks,
    /// Whether a new link may go without alarms while nobody waits for its values.
    allows_lazy_alarms: bool,
    ledger: Ledger,
}

impl Index<ChannelIndex> for Channels {
    type Output = Channel;

    #[inline(always)]
    fn index(&self, index: ChannelIndex) -> &Channel {
        item(&self.list, index.0)
    }
}

impl IndexMut<ChannelIndex> for Channels {
    #[inline(always)]
    fn index_mut(&mut self, index: ChannelIndex) -> &mut Channel {
        item_mut(&mut self.list, index.0)
    }
}

impl Channels {
    /// `longest_backlog` counts the values in one channel, and `memory` the bytes in all.
    pub fn new(capacity: usize, longest_backlog: u32, memory: usize, allows_lazy_alarms: bool) -> Self {
        Self {
            list: Vec::with_capacity(capacity),
            crossing: FxHashMap::default(),
            longest_latency: 0,
            allows_lazy_alarms,
            ledger: Ledger { longest: longest_backlog as usize, cap: memory, ..Ledger::default() },
        }
    }

    /// The position that the next channel will have.
    #[inline]
    pub fn next_index(&self) -> ChannelIndex {
        ChannelIndex(self.list.len() as u32)
    }

    /// Channels must be added in the order of their ids. `actors` are those at its ends.
    #[inline]
    pub fn add(
        &mut self,
        id: ChannelId,
        kind: ChannelKind,
        ends: [End; 2],
        actors: [ActorId; 2],
        now: InstantKey,
    ) {
        let queue = match kind {
            ChannelKind::Rendezvous => None,
            ChannelKind::Buffer { capacity } => {
                Some(self.new_queue(capacity, (Exact::whole(0), RELIABLE), now))
            }
            ChannelKind::Link { latency, flaws } => {
                Some(self.new_queue(UNBOUNDED, (latency.exact(), flaws), now))
            }
        };
        let mut channel = Channel::new(id, ends, queue);
        if channel.peer().is_some() {
            self.crossing.insert(id, (self.next_index(), actors[channel.remote_side()]));
        }
        if let End::Local { port, .. } = ends[Side::Recv]
            && self.ledger.arrivals.get(port).is_some()
        {
            match channel.queue_mut().filter(|queue| queue.latency() > 0) {
                Some(link) => link.is_counted = true,
                None => _ = self.ledger.arrivals.take(port),
            }
        }
        self.list.push(channel);
    }

    fn new_queue(&mut self, capacity: u64, (latency, flaws): (Exact, u16), now: InstantKey) -> Box<Queue> {
        self.longest_latency = self.longest_latency.max(latency.least_ticks());
        Box::new(Queue::new(capacity, (latency, flaws), now, self.ledger.longest, self.allows_lazy_alarms))
    }

    /// Removes a channel and drops its values. Says whether any of those were on a link.
    pub fn remove(&mut self, index: ChannelIndex) -> bool {
        let channel = item_mut(&mut self.list, index.0);
        channel.mark_removed();
        if channel.is_local(Side::Recv) {
            // The next `available` on that port counts anew.
            self.ledger.arrivals.take(channel.port(Side::Recv));
        }
        let Some(queue) = channel.queue_mut() else { return false };
        let had_values_in_flight = queue.latency() > 0 && !queue.values().is_empty();
        self.ledger.weight -= queue.weight();
        queue.clear();
        had_values_in_flight
    }

    pub fn iter(&self) -> impl Iterator<Item = (ChannelIndex, &Channel)> {
        (0..).map(ChannelIndex).zip(&self.list)
    }

    /// The position of a channel, if it has an end on this node.
    pub fn find(&self, id: ChannelId) -> Option<ChannelIndex> {
        self.list.binary_search_by_key(&id, Channel::id).ok().map(|index| ChannelIndex(index as u32))
    }

    /// The position of a channel, if it has one end on this node and one on another.
    #[inline]
    pub fn find_crossing(&self, id: ChannelId) -> Option<ChannelIndex> {
        self.crossing.get(&id).map(|&(index, _)| index)
    }

    /// The actor at one end of a channel. `actor_of` knows the actors of this node's processes.
    #[inline]
    pub fn actor_at(&self, channel: &Channel, side: Side, actor_of: impl FnOnce(Pid) -> ActorId) -> ActorId {
        if channel.is_local(side) { actor_of(channel.pid(side)) } else { self.crossing[&channel.id()].1 }
    }

    /// The channels that a request stands for now.
    #[inline(always)]
    pub fn requested<'a>(&self, request: &'a Request, ports: &'a Ports) -> &'a [ChannelIndex] {
        match &request.only {
            Some(only) if self[*only].is_removed() => &[],
            Some(only) => std::slice::from_ref(only),
            None => ports.channels(request.port),
        }
    }

    #[inline(always)]
    pub fn longest_latency(&self) -> Ticks {
        self.longest_latency
    }

    /// A channel, with the ledger through which values enter and leave its queue.
    #[inline(always)]
    pub fn with_ledger(&mut self, index: ChannelIndex) -> (&mut Channel, &mut Ledger) {
        (item_mut(&mut self.list, index.0), &mut self.ledger)
    }

    /// How many values have arrived on the requested channels and not been received. `None` unless all are links.
    pub fn available(&mut self, request: &Request, ports: &Ports, now: Ticks) -> Option<usize> {
        let is_counted = request.only.is_none() && ports.is_bundle(request.port);
        if is_counted && let Some(arrivals) = self.ledger.arrivals.get_mut(request.port) {
            return Some(arrivals.arrived(now));
        }
        let links = self.requested(request, ports);
        let mut arrived = 0;
        for &index in links {
            arrived += self[index].link()?.values().partition_point(|held| held.ready_since.time <= now);
        }
        if is_counted {
            self.start_counting(request.port, links, now);
        }
        Some(arrived)
    }

    fn start_counting(&mut self, port: PortIndex, links: &[ChannelIndex], now: Ticks) {
        let arrivals = self.ledger.arrivals.entry(port);
        for &index in links {
            let Some(link) = self.list[index.0 as usize].queue_mut() else { continue };
            link.is_counted = true;
            for held in link.values().iter() {
                arrivals.count_sent(held.ready_since.time, now);
            }
        }
    }

    /// The model's limit on the values in one unbounded channel.
    #[inline]
    pub fn longest_backlog(&self) -> usize {
        self.ledger.longest
    }

    /// Whether any channel has ever been near that limit.
    #[inline(always)]
    pub fn has_suspects(&self) -> bool {
        !self.ledger.suspects.is_empty()
    }

    /// The channels in which more values are ready than the limit allows.
    #[cold]
    pub fn overlong(&self, now: Ticks) -> Vec<ChannelIndex> {
        let is_overlong = |&index: &ChannelIndex| {
            let first_too_many =
                self[index].queue().and_then(|queue| queue.values().get(self.ledger.longest));
            first_too_many.is_some_and(|held| held.ready_since.time <= now)
        };
        self.ledger.suspects.iter().copied().filter(is_overlong).collect()
    }

    /// In bytes, roughly: all that the channels hold.
    pub fn weight(&self) -> usize {
        self.ledger.weight
    }

    #[inline]
    pub fn holds_too_much(&self) -> bool {
        self.ledger.weight > self.ledger.cap
    }

    /// The channel whose values weigh most.
    pub fn heaviest(&self) -> Option<ChannelIndex> {
        self.iter().max_by_key(|(_, channel)| channel.queue().map(Queue::weight)).map(|(index, _)| index)
    }

    /// Writes a local end of a channel, with that end's view of its queue.
    pub fn save_end(&self, index: ChannelIndex, side: Side, writer: &mut Writer) -> Result<()> {
        self[index].save_end(side, writer)?;
        match (self[index].queue(), side) {
            (None, _) => Ok(()),
            (Some(queue), Side::Send) => queue.save_senders_view(writer),
            (Some(queue), Side::Recv) => queue.save_receivers_view(writer),
        }
    }

    /// Loads an end, which may be on another node. If that has kept a value on offer, this gives it.
    pub fn restore_end(
        &mut self,
        index: ChannelIndex,
        side: Side,
        reader: &mut Reader,
    ) -> Result<Option<PackedValue>> {
        let (channel, ledger) = self.with_ledger(index);
        let kept_elsewhere = channel.restore_end(side, reader)?;
        let is_local = channel.is_local(side);
        match (channel.queue_mut().filter(|_| is_local), side) {
            (None, _) => {}
            (Some(queue), Side::Send) => queue.restore_senders_view(reader)?,
            (Some(queue), Side::Recv) => {
                queue.restore_receivers_view(reader, |queue, weight| {
                    _ = ledger.make_room(index, queue, weight)
                })?;
            }
        }
        Ok(kept_elsewhere)
    }
}

#[cfg(test)]
mod tests {
    use tryst_common::rounding::Latency;
    use tryst_common::value::Value;
    use tryst_common::wire::Notice;

    use super::*;

    const ONLY: ChannelIndex = ChannelIndex(0);

    /// One channel, from another node to process 0, in which two values may wait.
    fn incoming(kind: ChannelKind) -> Channels {
        let mut channels = Channels::new(1, 2, 1000, true);
        let receiver = End::Local { pid: 0, port: PortIndex(0), number: 0 };
        channels.add(40, kind, [End::Remote(1), receiver], [7, 8], InstantKey::default());
        channels
    }

    fn link() -> Channels {
        incoming(ChannelKind::link(Latency::new(Exact::whole(5))))
    }

    /// Says what the value needs if some other alarm is set for its arrival, and whether the channels hold too much.
    fn hold(channels: &mut Channels, arrival: Ticks, value: Value) -> (Needs, bool) {
        let sent = InTransit { transit: Transit { arrival, departure: None }, stamp: 0, value: value.into() };
        let (channel, ledger) = channels.with_ledger(ONLY);
        let mut is_excess = false;
        let needs = ledger.hold(ONLY, channel, sent, InstantKey::default(), true, || is_excess = true);
        (needs, is_excess)
    }

    #[test]
    fn a_value_on_a_link_needs_its_own_alarm_only_if_somebody_would_notice() {
        let mut channels = link();
        assert_eq!(hold(&mut channels, 5, Value::Nil).0, Needs::Nothing);
        assert_eq!(channels[ONLY].queue_mut().unwrap().end_lazy_alarms(0), [5]);
        assert_eq!(hold(&mut channels, 5, Value::Nil).0, Needs::Nothing);
        assert_eq!(hold(&mut channels, 6, Value::Nil).0, Needs::Alarm);
    }

    #[test]
    fn a_backlog_counts_only_the_values_that_have_arrived() {
        let mut channels = link();
        for arrival in [5, 6, 7] {
            hold(&mut channels, arrival, Value::Nil);
        }
        assert_eq!((channels.overlong(6), channels.overlong(7)), (vec![], vec![ONLY]));
    }

    #[test]
    fn a_value_weighs_until_it_is_taken() {
        let mut channels = incoming(ChannelKind::Buffer { capacity: 4 });
        assert_eq!(hold(&mut channels, 0, "x".repeat(2000).into()), (Needs::Receiver, true));
        let (channel, ledger) = channels.with_ledger(ONLY);
        assert!(ledger.take(channel).is_some() && !channels.holds_too_much());
        channels.remove(ONLY);
        assert_eq!(channels.weight(), 0);
    }

    #[test]
    fn a_notice_must_fit_the_kind_the_side_and_the_state_of_its_channel() {
        let sent = |time| Notice::Sent { time, stamp: 0, value: Value::Nil, departure: None };
        let waiting = Notice::Waiting { stamp: 0, value: Value::Nil };
        let link = &link()[ONLY];
        assert_eq!(
            [sent(9), sent(8), Notice::Freed].map(|notice| link.could_hear(&notice, 9)),
            [true, false, false]
        );
        assert!(!link.could_hear(&waiting, 9));

        let rendezvous = &mut incoming(ChannelKind::Rendezvous)[ONLY];
        assert!(rendezvous.could_hear(&waiting, 0) && !rendezvous.could_hear(&sent(0), 0));
        rendezvous.offer_firmly(Side::Send, 0);
        assert!(!rendezvous.could_hear(&waiting, 0));
    }
}
