//! How the positions of ports, channels and statistics are written into a checkpoint.
//!
//! A position holds only on one node. So a channel is written as its id, and a port or a statistic as its place among
//! those of its own process. The tables for that are the thread's, since `serde` passes no context to a value.

use std::cell::RefCell;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use tryst_common::model::ChannelId;

use super::ids::{ChannelIndex, PortIndex};
use super::output::{LevelId, SamplesId};

const NOT_NUMBERED: &str = "a port or a statistic can be saved only by its own actor, in a checkpoint";

thread_local! {
    static NUMBERS: RefCell<Numbers> = RefCell::default();
}

#[derive(Default)]
pub struct Numbers {
    /// By position, and so sorted.
    channels: Vec<ChannelId>,
    pub ports: Places,
    pub samples: Places,
    pub levels: Places,
    /// Is mixed into every random stream that is loaded.
    fresh_seed: Option<u64>,
}

/// The ports or the statistics of the process that is being saved or loaded.
#[derive(Default)]
pub struct Places {
    /// By place: the position on this node.
    positions: Vec<u32>,
    /// By position: the place. The entries of other processes are left over.
    places: Vec<u32>,
}

impl Places {
    pub fn set(&mut self, positions: impl Iterator<Item = u32>) {
        self.positions.clear();
        for (place, position) in (0..).zip(positions) {
            self.positions.push(position);
            self.places.resize(self.places.len().max(position as usize + 1), 0);
            self.places[position as usize] = place;
        }
    }

    fn place_of(&self, position: u32) -> Option<u32> {
        self.places.get(position as usize).copied().filter(|&place| self.position_at(place) == Some(position))
    }

    fn position_at(&self, place: u32) -> Option<u32> {
        self.positions.get(place as usize).copied()
    }
}

/// The tables hold until this is dropped.
pub struct Numbering(());

impl Numbering {
    pub fn begin(channels: Vec<ChannelId>, fresh_seed: Option<u64>) -> Self {
        NUMBERS.set(Numbers { channels, fresh_seed, ..Numbers::default() });
        Self(())
    }

    pub fn change(&self, change: impl FnOnce(&mut Numbers)) {
        NUMBERS.with_borrow_mut(change);
    }
}

impl Drop for Numbering {
    fn drop(&mut self) {
        NUMBERS.take();
    }
}

/// The seed from which random streams go on afresh, while such a checkpoint is loaded.
pub fn fresh_seed() -> Option<u64> {
    NUMBERS.with_borrow(|numbers| numbers.fresh_seed)
}

/// Has a position written as the number that `$write` gives, and read back by `$read`.
macro_rules! renumbered {
    ($position:ident, $write:expr, $read:expr) => {
        impl Serialize for $position {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let write: fn(&Numbers, u32) -> Option<u32> = $write;
                let number = NUMBERS.with_borrow(|numbers| write(numbers, self.0));
                number.ok_or_else(|| ser::Error::custom(NOT_NUMBERED))?.serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $position {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let (read, number): (fn(&Numbers, u32) -> Option<u32>, _) =
                    ($read, u32::deserialize(deserializer)?);
                let position = NUMBERS.with_borrow(|numbers| read(numbers, number));
                position.map(Self).ok_or_else(|| de::Error::custom(NOT_NUMBERED))
            }
        }
    };
}

renumbered!(
    ChannelIndex,
    |numbers, position| numbers.channels.get(position as usize).copied(),
    |numbers, id| numbers.channels.binary_search(&id).ok().map(|position| position as u32)
);
renumbered!(PortIndex, |numbers, position| numbers.ports.place_of(position), |numbers, place| numbers
    .ports
    .position_at(place));
renumbered!(SamplesId, |numbers, position| numbers.samples.place_of(position), |numbers, place| numbers
    .samples
    .position_at(place));
renumbered!(LevelId, |numbers, position| numbers.levels.place_of(position), |numbers, place| numbers
    .levels
    .position_at(place));
