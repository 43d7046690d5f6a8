//! Links whose latency is not whole ticks. A value goes on from its sender's exact time, and so does the
//! receiver that takes it on arrival, so a token keeps its rate around a ring.

use std::collections::VecDeque;

use tryst_common::rounding::{Carry, Exact};
use tryst_common::time::Ticks;
use tryst_common::wire::Departure;

use super::channel::Queue;
use super::{Kernel, Pid};

pub(super) struct Flights {
    latency: Exact,
    /// The sender's view. No value overtakes the one before it.
    last_arrival: Ticks,
    /// The receiver's view: one for each of the queue's values.
    pub departures: VecDeque<Departure>,
}

impl Flights {
    pub fn of_link(latency: Exact) -> Option<Box<Self>> {
        (!latency.is_whole())
            .then(|| Box::new(Self { latency, last_arrival: 0, departures: VecDeque::new() }))
    }

    /// Gives the time at which a value that is sent now arrives.
    pub fn depart(&mut self, now: Ticks, mut carry: Carry) -> (Ticks, Departure) {
        self.last_arrival = self.last_arrival.max(now.saturating_add(carry.round(self.latency)));
        (self.last_arrival, Departure { time: now, carry_at_arrival: carry })
    }
}

impl Queue {
    /// When the value at this position was sent.
    pub fn sent_at(&self, position: usize) -> Ticks {
        match &self.flights {
            Some(flights) => flights.departures[position].time,
            None => self.values[position].ready_since.time - self.latency,
        }
    }
}

impl Kernel {
    /// A receiver takes the first value of a link.
    #[cold]
    pub(super) fn land(&mut self, receiver: Pid, queue: usize, arrival: Ticks) {
        let departure =
            self.queues[queue].flights.as_mut().and_then(|flights| flights.departures.pop_front());
        if let Some(departure) = departure.filter(|_| arrival == self.instant.time) {
            let process = self.process_mut(receiver);
            process.carry = departure.carry_at_arrival;
            if process.is_multiplexed {
                process.extra().carry_at_arrival = Some(departure.carry_at_arrival);
            }
        }
    }
}
