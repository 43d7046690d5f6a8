//! The values in a buffer or on a link.
//!
//! A queue has a sender's view and a receiver's view. If its ends are on two nodes, each node keeps a
//! queue and uses only the view of its own end.

use std::collections::VecDeque;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::fingerprint::Fingerprint;
use tryst_common::model::{RELIABLE, UNBOUNDED};
use tryst_common::rounding::{Carry, Exact};
use tryst_common::saved::{Reader, Writer};
use tryst_common::time::{END_OF_TIME, InstantKey, Ticks};
use tryst_common::wire::Departure;

use crate::kernel::support::{PackedValue, Ring};

/// A value that has been sent and not received.
#[derive(Default, Serialize, Deserialize)]
pub struct Held {
    /// When it can first be received.
    pub ready_since: InstantKey,
    pub stamp: u64,
    pub value: PackedValue,
}

/// When a value that is sent will arrive.
#[derive(Clone, Copy)]
pub struct Transit {
    pub arrival: Ticks,
    /// Only on a link that is unreliable, or whose latency is not whole ticks.
    pub departure: Option<Departure>,
}

/// A value on its way to the receiver's view of a queue.
pub struct InTransit {
    pub transit: Transit,
    pub stamp: u64,
    pub value: PackedValue,
}

/// How a value on an unreliable link takes longer than the link's least latency.
#[derive(Clone, Copy)]
pub enum Lateness {
    /// It is late by so many ticks, and arrives after the one before it.
    InTurn { by: Ticks },
    /// It takes twice the longest latency, which is `spread` above the least. Later values do not wait for it.
    HeldBack { spread: Ticks },
}

/// What a value that has joined a queue needs before it can be received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// It is in a buffer and so is ready at once, which its receiver must be told.
    Receiver,
    /// An alarm at the time of its arrival.
    Alarm,
    /// An alarm that is set already will do.
    Nothing,
}

/// For a link that is unreliable, or whose latency is not whole ticks. A value goes on from its sender's exact time, and so does
/// the receiver that takes it on arrival, so a token keeps its rate around a ring.
struct Irregular {
    latency: Exact,
    /// The sender's view. No value overtakes the one before it.
    last_arrival: Ticks,
    /// The receiver's view: one for each of the queue's values.
    departures: VecDeque<Departure>,
    /// A position in the model's list of links' flaws.
    flaws: u16,
}

pub struct Queue {
    capacity: u64,
    /// The least time that a value takes. Zero for a buffer.
    latency: Ticks,
    irregular: Option<Box<Irregular>>,

    // The sender's view.
    /// The slots that it has filled and not heard to be free.
    filled: u64,
    sends: u64,
    last_send: InstantKey,
    /// When its rate was last checked, and the count of sends at which it is next.
    rate_checked_at: Ticks,
    next_rate_check: u64,

    // The receiver's view.
    values: Ring<Held>,
    /// Up to this many values need no new slots, and pass no limit.
    spare_up_to: usize,
    /// Only a plain receive looks at its values, so an arrival needs its own alarm only once one waits.
    has_lazy_alarms: bool,
    /// The receiver's port keeps a running count of its arrivals.
    pub(super) is_counted: bool,
}

impl Queue {
    pub(super) fn new(
        capacity: u64,
        (latency, flaws): (Exact, u16),
        now: InstantKey,
        longest_backlog: usize,
        has_lazy_alarms: bool,
    ) -> Self {
        let irregular = (!latency.is_whole() || flaws != RELIABLE)
            .then(|| Box::new(Irregular { latency, last_arrival: 0, departures: VecDeque::new(), flaws }));
        Self {
            capacity,
            latency: latency.least_ticks(),
            irregular,
            filled: 0,
            sends: 0,
            last_send: now,
            rate_checked_at: now.time,
            next_rate_check: if flaws == RELIABLE { longest_backlog as u64 - 1 } else { 0 },
            values: Ring::default(),
            spare_up_to: 0,
            has_lazy_alarms: has_lazy_alarms && flaws == RELIABLE,
            is_counted: false,
        }
    }

    /// The least time that a value takes. Zero for a buffer.
    #[inline(always)]
    pub fn latency(&self) -> Ticks {
        self.latency
    }

    #[inline(always)]
    pub fn is_bounded(&self) -> bool {
        self.capacity != UNBOUNDED
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.filled < self.capacity
    }

    /// Since when the sender has had room, if it has.
    #[inline(always)]
    pub fn room_since(&self) -> Option<InstantKey> {
        self.has_room().then_some(self.last_send)
    }

    #[inline(always)]
    pub fn sends(&self) -> u64 {
        self.sends
    }

    /// Counts a send, for which there must be room, and says when its value arrives.
    #[inline(always)]
    pub fn send(&mut self, now: InstantKey, senders_carry: impl FnOnce() -> Carry) -> Transit {
        self.filled += u64::from(self.is_bounded());
        self.sends += 1;
        self.last_send = now;
        let Some(irregular) = &mut self.irregular else {
            return Transit { arrival: now.time + self.latency, departure: None };
        };
        let mut carry = senders_carry();
        let arrival = now.time.saturating_add(carry.round(irregular.latency)).max(irregular.last_arrival);
        irregular.last_arrival = arrival;
        Transit { arrival, departure: Some(Departure { time: now.time, carry_at_arrival: carry }) }
    }

    /// Its position in the model's list of links' flaws.
    pub fn flaws(&self) -> u16 {
        self.irregular.as_ref().map_or(RELIABLE, |irregular| irregular.flaws)
    }

    /// As [`Self::send`], on an unreliable link.
    pub fn send_late(&mut self, now: InstantKey, mut carry: Carry, lateness: Lateness) -> Transit {
        self.sends += 1;
        self.next_rate_check = self.sends;
        self.last_send = now;
        let irregular = self.irregular.as_mut().expect("an unreliable link is irregular");
        let least = carry.round(irregular.latency);
        let after = |ticks: Ticks| now.time.saturating_add(ticks).min(END_OF_TIME);
        let arrival = match lateness {
            Lateness::HeldBack { spread } => after(least.saturating_add(spread).saturating_mul(2)),
            Lateness::InTurn { by } => {
                irregular.last_arrival = after(least.saturating_add(by)).max(irregular.last_arrival);
                irregular.last_arrival
            }
        };
        Transit { arrival, departure: Some(Departure { time: now.time, carry_at_arrival: carry }) }
    }

    /// Whether the next send makes up the limit's number since the sender's rate was last checked. On an unreliable
    /// link that is true of every send, so that other links need no second test.
    #[inline(always)]
    pub fn is_rate_check_due(&self) -> bool {
        self.sends == self.next_rate_check
    }

    /// Whether the sender has sent the limit's number of values before the first of them could arrive.
    #[cold]
    pub fn check_for_flood(&mut self, now: Ticks, longest_backlog: usize) -> bool {
        let elapsed = now - std::mem::replace(&mut self.rate_checked_at, now);
        if self.flaws() == RELIABLE {
            self.next_rate_check += longest_backlog as u64;
        }
        elapsed < self.latency
    }

    /// Whether the sender has filled a slot that it has not heard to be free.
    pub(super) fn has_filled_slot(&self) -> bool {
        self.filled > 0
    }

    /// The sender hears that a value has been received.
    #[inline(always)]
    pub fn free_slot(&mut self) {
        self.filled -= 1;
    }

    /// The values that the receiver's node holds, the next first.
    #[inline(always)]
    pub fn values(&self) -> &Ring<Held> {
        &self.values
    }

    /// When the next value became ready, if it has by `now`.
    #[inline(always)]
    pub fn head_ready(&self, now: Ticks) -> Option<InstantKey> {
        self.values.first().map(|held| held.ready_since).filter(|ready| ready.time <= now)
    }

    /// For a receiver that starts to wait: the time of the next arrival, if that has no alarm of its own yet.
    #[inline(always)]
    pub fn arrival_without_alarm(&self) -> Option<Ticks> {
        self.values.first().filter(|_| self.has_lazy_alarms).map(|held| held.ready_since.time)
    }

    /// From now on every arrival needs its own alarm. Gives the coming arrivals that may lack one.
    pub fn end_lazy_alarms(&mut self, now: Ticks) -> Vec<Ticks> {
        if !std::mem::take(&mut self.has_lazy_alarms) {
            return Vec::new();
        }
        self.values.iter().map(|held| held.ready_since.time).filter(|&time| time > now).collect()
    }

    /// When the value at this position was sent.
    pub fn sent_at(&self, position: usize) -> Ticks {
        match &self.irregular {
            Some(irregular) => irregular.departures[position].time,
            None => self.values.get(position).expect("a value is there").ready_since.time - self.latency,
        }
    }

    /// Whether a sender that keeps the rules could have sent a value that arrives so.
    #[inline]
    pub(super) fn could_get(&self, transit: Transit, now: Ticks) -> bool {
        if self.latency == 0 {
            return (self.values.len() as u64) < self.capacity;
        }
        let last = self.values.last().filter(|_| self.flaws() == RELIABLE);
        let previous = last.map_or(0, |held| held.ready_since.time);
        transit.arrival >= now.max(previous).max(self.latency)
            && transit.departure.is_some() == self.irregular.is_some()
    }

    /// Whether one more value needs no new slots, and passes no limit.
    #[inline(always)]
    pub(super) fn has_spare_slot(&self) -> bool {
        self.values.len() < self.spare_up_to
    }

    /// Makes sure of a slot for one more value, and gives the bytes that this has taken.
    pub(super) fn reserve(&mut self, longest_backlog: usize) -> usize {
        let slots = self.values.capacity();
        self.values.reserve_one();
        self.spare_up_to = self.values.capacity().min(longest_backlog);
        (self.values.capacity() - slots) * size_of::<Held>()
    }

    /// `is_awaited` says that the receiver is in a plain receive on this channel, and `has_any_alarm` that
    /// some alarm will make time come to the value's arrival.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        InTransit { transit, stamp, value }: InTransit,
        now: InstantKey,
        is_awaited: bool,
        has_any_alarm: bool,
    ) -> Needs {
        if self.latency == 0 {
            self.values.push(Held { ready_since: now, stamp, value });
            return Needs::Receiver;
        }
        let Transit { arrival, departure } = transit;
        if let (Some(departure), Some(irregular)) = (departure, &mut self.irregular) {
            irregular.departures.push_back(departure);
            if irregular.flaws != RELIABLE {
                return self.insert_by_arrival(Held { ready_since: InstantKey::at(arrival), stamp, value });
            }
        }
        let is_covered = if self.has_lazy_alarms {
            has_any_alarm && !(self.values.is_empty() && is_awaited)
        } else {
            self.values.last().is_some_and(|previous| previous.ready_since.time == arrival)
        };
        self.values.push(Held { ready_since: InstantKey::at(arrival), stamp, value });
        if is_covered { Needs::Nothing } else { Needs::Alarm }
    }

    /// Adds a value, whose departure is the last, before all that arrive later.
    #[cold]
    fn insert_by_arrival(&mut self, held: Held) -> Needs {
        let place = self.values.partition_point(|other| other.ready_since.time <= held.ready_since.time);
        self.values.push(held);
        for position in (place + 1..self.values.len()).rev() {
            self.values.swap(position - 1, position);
            if let Some(irregular) = &mut self.irregular {
                irregular.departures.swap(position - 1, position);
            }
        }
        Needs::Alarm
    }

    /// When the sender last sent.
    pub fn last_send(&self) -> Ticks {
        self.last_send.time
    }

    /// Adds its values and their arrivals. `rank` gives what stands for a time that has come.
    pub fn fingerprint(&self, print: &mut Fingerprint, now: Ticks, rank: impl Fn(Ticks) -> usize) {
        print.size(self.values.len());
        for held in self.values.iter() {
            let time = held.ready_since.time;
            print.number(time.saturating_sub(now));
            print.size(if time <= now { rank(time) } else { 0 });
            print.value(&held.value.to_value());
        }
        let Some(irregular) = &self.irregular else { return };
        print.number(irregular.last_arrival.saturating_sub(now));
        for (departure, held) in irregular.departures.iter().zip(self.values.iter()) {
            print.number(if held.ready_since.time >= now { departure.carry_at_arrival.0 as u64 } else { 0 });
            print.number(held.ready_since.time == now);
        }
    }

    /// Whether it is a link that is unreliable, or whose latency is not whole ticks.
    #[inline(always)]
    pub fn is_irregular(&self) -> bool {
        self.irregular.is_some()
    }

    /// If the next value has only just arrived over such a link: the carry with which its receiver goes on.
    #[inline(always)]
    pub fn carry_at_arrival(&self, now: Ticks) -> Option<Carry> {
        let departure = self.irregular.as_ref()?.departures.front()?;
        (self.values.first()?.ready_since.time == now).then_some(departure.carry_at_arrival)
    }

    /// Takes the next value, with its stamp.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(u64, PackedValue)> {
        if let Some(irregular) = &mut self.irregular {
            std::hint::cold_path();
            irregular.departures.pop_front();
        }
        let held = self.values.pop()?;
        Some((held.stamp, std::mem::take(&mut held.value)))
    }

    /// Drops its values and its slots.
    pub(super) fn clear(&mut self) {
        self.values = Ring::default();
    }

    /// In bytes: its slots, full or not, and what its values point to.
    pub(super) fn weight(&self) -> usize {
        let on_heap: usize = self.values.iter().map(|held| held.value.heap_weight()).sum();
        self.values.capacity() * size_of::<Held>() + on_heap
    }

    pub(super) fn save_senders_view(&self, writer: &mut Writer) -> Result<()> {
        let last_arrival = self.irregular.as_ref().map_or(0, |irregular| irregular.last_arrival);
        writer.put(&(
            self.filled,
            self.sends,
            self.last_send,
            self.rate_checked_at,
            self.next_rate_check,
            last_arrival,
        ))
    }

    pub(super) fn restore_senders_view(&mut self, reader: &mut Reader) -> Result<()> {
        let last_arrival;
        (self.filled, self.sends, self.last_send, self.rate_checked_at, self.next_rate_check, last_arrival) =
            reader.get()?;
        if let Some(irregular) = &mut self.irregular {
            irregular.last_arrival = last_arrival;
        }
        Ok(())
    }

    pub(super) fn save_receivers_view(&self, writer: &mut Writer) -> Result<()> {
        let departures = self.irregular.as_ref().map(|irregular| &irregular.departures);
        writer.put(&(self.has_lazy_alarms, departures, self.values.len()))?;
        self.values.iter().try_for_each(|held| writer.put(held))
    }

    /// `make_room` is called before each value is added, with that value's weight on the heap.
    pub(super) fn restore_receivers_view(
        &mut self,
        reader: &mut Reader,
        mut make_room: impl FnMut(&mut Self, usize),
    ) -> Result<()> {
        let (has_lazy_alarms, departures, count): (_, Option<_>, usize) = reader.get()?;
        self.has_lazy_alarms = has_lazy_alarms;
        if let Some((irregular, departures)) = self.irregular.as_mut().zip(departures) {
            irregular.departures = departures;
        }
        for _ in 0..count {
            let held: Held = reader.get()?;
            make_room(self, held.value.heap_weight());
            self.values.push(held);
        }
        Ok(())
    }
}
