//! Alarms in order of time, at a cost that hardly grows with their number.
//!
//! The nearest are in an agenda. Once that is crowded, the rest wait unsorted on a hierarchical timing
//! wheel: each in the slot of the highest digit in which its time differs from the wheel's.

use std::mem::take;

use tryst_common::time::Ticks;

use crate::kernel::support::Agenda;

/// The bits in one digit of a time.
const DIGIT: u32 = 6;
const SLOTS: usize = 1 << DIGIT;
const LEVELS: usize = Ticks::BITS.div_ceil(DIGIT) as usize;
/// The agenda is crowded once this many of its alarms have come out of order.
const CROWDED: usize = 64;
/// A slot with so few alarms goes to the agenda whole.
const FEW: usize = 12;

/// Alarms are ordered by time alone, since the order of those at one time cannot change a result.
#[derive(Clone, Copy)]
pub struct Alarm<T> {
    pub time: Ticks,
    pub due: T,
}

impl<T> Ord for Alarm<T> {
    #[inline]
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.time.cmp(&other.time)
    }
}

impl<T> PartialOrd for Alarm<T> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Alarm<T> {
    fn eq(&self, other: &Self) -> bool {
        self.time == other.time
    }
}

impl<T> Eq for Alarm<T> {}

pub struct Wheel<T> {
    /// Empty only if the slots are too.
    near: Agenda<Alarm<T>>,
    /// The last time that belongs in `near`.
    reach: Ticks,
    /// The wheel's own time, with whose digits those of an alarm's time are compared.
    base: Ticks,
    /// By level, and then by digit.
    slots: Vec<Vec<Alarm<T>>>,
    /// For each level, a bit for each slot that has an alarm.
    occupied: [u64; LEVELS],
    /// How many alarms are in the slots.
    far: usize,
}

impl<T> Default for Wheel<T> {
    fn default() -> Self {
        Self {
            near: Agenda::default(),
            reach: Ticks::MAX,
            base: 0,
            slots: Vec::new(),
            occupied: [0; LEVELS],
            far: 0,
        }
    }
}

impl<T: Copy> Wheel<T> {
    #[inline(always)]
    pub fn push(&mut self, alarm: Alarm<T>) {
        if alarm.time > self.reach {
            return self.file(alarm);
        }
        self.near.push(alarm);
        if self.near.out_of_order() > CROWDED + self.far {
            self.rebuild();
        }
    }

    #[inline(always)]
    pub fn first(&self) -> Option<&Alarm<T>> {
        self.near.first()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Alarm<T>> {
        let alarm = self.near.pop();
        if self.reach != Ticks::MAX && self.near.first().is_none() {
            self.turn();
        }
        alarm
    }

    /// All its alarms, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Alarm<T>> {
        self.near.iter().chain(self.slots.iter().flatten())
    }

    /// As [`Self::iter`].
    pub fn into_items(self) -> impl Iterator<Item = Alarm<T>> {
        self.near.into_items().chain(self.slots.into_iter().flatten())
    }

    /// Puts an alarm in its slot.
    #[inline]
    fn file(&mut self, alarm: Alarm<T>) {
        let level = ((alarm.time ^ self.base) | 1).ilog2() / DIGIT;
        let digit = (alarm.time >> (level * DIGIT)) as usize % SLOTS;
        self.occupied[level as usize] |= 1 << digit;
        self.slots[level as usize * SLOTS + digit].push(alarm);
        self.far += 1;
    }

    /// Spreads all alarms over the slots anew, to relieve a crowded agenda.
    #[cold]
    fn rebuild(&mut self) {
        let base = self.first().map_or(0, |first| first.time);
        let all = take(self);
        *self = Self { base, slots: vec![Vec::new(); LEVELS * SLOTS], ..Self::default() };
        for alarm in all.into_items() {
            self.file(alarm);
        }
        self.turn();
    }

    /// Moves the earliest alarms to the agenda.
    #[inline(never)]
    fn turn(&mut self) {
        while let Some(level) = self.occupied.iter().position(|&digits| digits != 0) {
            let place = level * SLOTS + self.occupied[level].trailing_zeros() as usize;
            self.occupied[level] &= self.occupied[level] - 1;
            let mut slot = take(&mut self.slots[place]);
            let lower_digits = (1 << (level as u32 * DIGIT)) - 1;
            self.far -= slot.len();
            self.base = slot[0].time & !lower_digits;
            self.reach = slot[0].time | lower_digits;
            let is_near = slot.len() <= FEW || slot.iter().all(|alarm| alarm.time == slot[0].time);
            if is_near {
                slot.sort_unstable();
            }
            for alarm in slot.drain(..) {
                if is_near {
                    self.near.push(alarm);
                } else {
                    self.file(alarm);
                }
            }
            // Every slot is used in turn, so if each kept its room they would all grow large.
            slot.shrink_to(4 * FEW + self.far / 16);
            self.slots[place] = slot;
            if is_near {
                return;
            }
        }
        self.reach = Ticks::MAX;
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use super::*;
    use crate::random::seeded_stream;

    #[test]
    fn alarms_come_out_as_from_a_heap() {
        for seed in 0..200 {
            let (mut random, mut wheel, mut heap) =
                (seeded_stream(seed), Wheel::default(), BinaryHeap::new());
            let (mut now, widest, mut was_turned) = (0, random.integer(12, 63), false);
            for step in 0..6000 {
                // It fills and drains in turn.
                if random.integer(0, 9) < if step % 2000 < 1000 { 8 } else { 2 } {
                    let bits = random.integer(widest - 12, widest);
                    let time =
                        Ticks::saturating_add(now, random.integer(0, i64::MAX >> (63 - bits)) as Ticks);
                    wheel.push(Alarm { time, due: () });
                    heap.push(Reverse(time));
                } else if let Some(Reverse(time)) = heap.pop() {
                    assert_eq!(wheel.pop().map(|alarm| alarm.time), Some(time));
                    now = time;
                }
                assert_eq!(wheel.first().map(|alarm| alarm.time), heap.peek().map(|first| first.0));
                was_turned |= wheel.far > 0;
            }
            assert!(was_turned && wheel.into_items().count() == heap.len());
        }
    }
}
