//! Ties: the numbers that decide between channel ends that have been ready for equally long.

use tryst_common::hash;
use tryst_common::model::Side;

use crate::kernel::channels::Channel;
use crate::kernel::ids::ChannelIndex;
use crate::kernel::support::item;

/// An end's ties derive from a key, which is fixed when the end is first in a choice or changes its number.
#[derive(Default)]
pub struct TieKeys {
    /// By channel and side.
    keys: Vec<[Option<u64>; 2]>,
    /// The ends that have been found to need a key, which must be set before the next round.
    missing: Vec<(ChannelIndex, Side)>,
}

impl TieKeys {
    #[inline(always)]
    pub fn has_key(&self, index: ChannelIndex, side: Side) -> bool {
        self.key(index, side).is_some()
    }

    pub fn key(&self, index: ChannelIndex, side: Side) -> Option<u64> {
        self.keys.get(index.0 as usize)?[side]
    }

    /// Lists an end as missing its key, if it has none.
    #[inline(always)]
    pub(super) fn require(&mut self, index: ChannelIndex, side: Side) {
        if !self.has_key(index, side) {
            self.missing.push((index, side));
        }
    }

    /// An end may be given twice.
    #[inline(always)]
    pub fn next_missing(&mut self) -> Option<(ChannelIndex, Side)> {
        self.missing.pop()
    }

    pub fn set_key(&mut self, index: ChannelIndex, side: Side, key: u64) {
        let position = index.0 as usize;
        if self.keys.len() <= position {
            self.keys.resize(position + 1, [None; 2]);
        }
        self.keys[position][side] = Some(key);
    }

    /// The tie of an end's next transfer.
    #[inline(always)]
    pub(super) fn tie(&self, index: ChannelIndex, channel: &Channel, side: Side) -> u64 {
        let key = item(&self.keys, index.0)[side].unwrap_or_default();
        hash::scramble(key.wrapping_add(channel.transfers(side)))
    }
}
