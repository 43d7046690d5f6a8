//! Reads the keys of a channel that give its token rates and its bus, and makes notes of them.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tryst_common::model::PortRef;
use tryst_common::value::{Table, Value};

use crate::build::builder::Builder;
use crate::build::hierarchy::LevelId;
use crate::build::notes::{ChannelNote, ChannelNotes};
use crate::build::scope::Variables;
use crate::build::wiring::SegmentEnd;
use crate::document::{Data, Item};
use crate::source::Loaded;

/// The most tokens that one firing may take or give at a port.
const HIGHEST_RATE: u64 = 1 << 32;

/// A `[[channels]]` table, with its keys `produce`, `consume`, `tokens`, `size`, `via` and `frame`.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub table: &'a Item,
    pub keys: [Option<&'a Item>; 6],
    pub has_capacity: bool,
}

impl Builder<'_> {
    /// Whether a channel from this end needs a note even without those keys, since it then has a rate of 1.
    pub fn has_rates_at(&self, end: SegmentEnd) -> bool {
        let SegmentEnd::Actor(end) = end else { return false };
        self.interface_of(end.actor).is_some_and(|interface| interface.has_rates)
    }

    pub fn note_channel(
        &mut self,
        level: LevelId,
        ends: [SegmentEnd; 2],
        written: Written,
        variables: Variables,
    ) -> Loaded<()> {
        let Written { table, keys: [produce, consume, tokens, size, via, frame], has_capacity } = written;
        let [SegmentEnd::Actor(from), SegmentEnd::Actor(to)] = ends else {
            let Some(key) = written.keys.into_iter().flatten().next() else { return Ok(()) };
            return Err(key.mistake(format!("`{}` is for a channel that joins two actors directly", key.key)));
        };
        if let Some(frame) = frame.filter(|_| via.is_none()) {
            return Err(frame.mistake("`frame` goes with `via`"));
        }
        let read_size = |size: &Value| size.as_float().filter(|size| (0.0..f64::INFINITY).contains(size));
        let read_name = |builder: &mut Self, item: &Item| {
            builder
                .scope
                .value(item, variables)?
                .as_str()
                .map(str::to_owned)
                .ok_or_else(|| item.expected("a bus's name"))
        };
        let note = ChannelNote {
            ends: [from, to],
            at: table.at.clone(),
            level,
            has_capacity,
            produce: produce.map(|item| self.rates(item, variables)).transpose()?,
            consume: consume.map(|item| self.rates(item, variables)).transpose()?,
            tokens: tokens.map_or(Ok(0), |item| self.scope.whole(item, variables))?,
            size: size
                .map(|item| self.scope.setting(item, variables, "a number, 0 or more", read_size))
                .transpose()?,
            via: via.map(|item| read_name(self, item)).transpose()?,
            frame: frame.map_or(Ok(Table::default()), |item| self.scope.table(item.entries()?, variables))?,
        };
        self.channel_notes.push(note);
        Ok(())
    }

    /// Reads a rate, or a list with the rate of each phase.
    fn rates(&mut self, item: &Item, variables: Variables) -> Loaded<Vec<u64>> {
        let phases = if let Data::List(phases) = &item.data { phases } else { std::slice::from_ref(item) };
        let rates =
            phases.iter().map(|rate| self.scope.whole(rate, variables)).collect::<Loaded<Vec<_>>>()?;
        if !rates.iter().max().is_some_and(|highest| (1..=HIGHEST_RATE).contains(highest)) {
            return Err(item.mistake(format!(
                "`{}` must be from 1 to {HIGHEST_RATE}, though a phase may have 0",
                item.key
            )));
        }
        Ok(rates)
    }

    /// Finds the channel of each note, now that the channels have their places.
    pub fn take_channel_notes(&mut self) -> ChannelNotes {
        let mut by_ends = FxHashMap::<_, VecDeque<_>>::default();
        for note in std::mem::take(&mut self.channel_notes) {
            by_ends.entry(note.ends).or_default().push_back(note);
        }
        if by_ends.is_empty() {
            return ChannelNotes::default();
        }
        let channels = self.model.channels.iter().enumerate();
        let mut note_of = |ends: [PortRef; 2]| by_ends.get_mut(&ends)?.pop_front();
        channels
            .filter_map(|(position, channel)| Some((position, note_of([channel.from, channel.to])?)))
            .collect()
    }
}
