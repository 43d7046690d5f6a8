//! Lists the channels whose capacities a design can set, and reads `[design.capacities]`.

use num_integer::gcd;
use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::mistake;
use tryst_common::model::{ChannelKind, HIDDEN, UNBOUNDED};

use crate::build::builder::Builder;
use crate::build::notes::ChannelNote;
use crate::design::Buffer;
use crate::document::Item;
use crate::source::Loaded;

/// The fewest places with which two dataflow actors can go on for ever.
fn least_capacity(note: &ChannelNote) -> u64 {
    let needed = match [&note.produce, &note.consume].map(|rates| rates.as_deref().unwrap_or(&[1])) {
        [&[produce], &[consume]] => {
            let common = gcd(produce, consume);
            produce + consume - common + note.tokens % common
        }
        phases => phases.concat().into_iter().max().unwrap_or(1),
    };
    needed.max(note.tokens)
}

impl Builder<'_> {
    /// Each with its position among the model's channels. A link is never full, nor is a channel that a bus carries unless
    /// it joins dataflow actors.
    pub fn buffers(&self) -> Vec<(usize, Buffer)> {
        let notes: FxHashMap<_, _> = self.channel_notes.iter().map(|note| (note.ends, note)).collect();
        let mut widths = FxHashMap::<_, u32>::default();
        for channel in &self.model.channels {
            *widths.entry(channel.from).or_default() += 1;
        }
        let mut buffers = Vec::new();
        for (position, channel) in self.model.channels.iter().enumerate() {
            let ports = [channel.from, channel.to];
            let note = notes.get(&ports);
            let has_rates =
                ports.iter().all(|end| self.interface_of(end.actor).is_some_and(|own| own.has_rates));
            let capacity = match channel.kind {
                ChannelKind::Link { .. } => continue,
                ChannelKind::Buffer { capacity } => capacity,
                ChannelKind::Rendezvous if has_rates => UNBOUNDED,
                ChannelKind::Rendezvous => 0,
            };
            let ends = ports.map(|end| self.model.describe_port(end));
            if ends.iter().any(|end| end.contains(HIDDEN))
                || !has_rates && note.is_some_and(|note| note.via.is_some())
            {
                continue;
            }
            let name = if widths[&channel.from] == 1 { ends[0].clone() } else { ends.join(" -> ") };
            let least = note.filter(|_| has_rates).map_or(0, |note| least_capacity(note));
            buffers.push((position, Buffer { name, ends, capacity, least }));
        }
        buffers
    }

    pub(super) fn set_capacities(&mut self, entries: &[Item]) -> Loaded<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let buffers = self.buffers();
        let mut positions = FxHashMap::<_, Vec<_>>::default();
        for (position, buffer) in &buffers {
            positions.entry(&*buffer.name).or_default().push(*position);
        }
        let mut changed = FxHashSet::default();
        for entry in entries {
            let Some(positions) = positions.get(&*entry.key) else {
                let hint = mistake::hint(&entry.key, buffers.iter().map(|(_, buffer)| &*buffer.name));
                return Err(
                    entry.mistake(format!("no channel that has a capacity is named `{}`; {hint}", entry.key))
                );
            };
            let kind = self.scope.setting(entry, &[], "a whole number or inf", |value| {
                ChannelKind::holding(value.as_float()?)
            })?;
            for &position in positions {
                let channel = &mut self.model.channels[position];
                channel.kind = kind;
                changed.insert([channel.from, channel.to]);
            }
        }
        for note in &mut self.channel_notes {
            note.has_capacity |= changed.contains(&note.ends);
        }
        Ok(())
    }
}
