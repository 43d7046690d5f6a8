//! Reads a link's latency, which may be a range, and its chances of losing, duplicating and reordering a value.

use tryst_common::model::{ChannelKind, LinkFlaws, RELIABLE};
use tryst_common::rounding::{Exact, Latency};
use tryst_common::value::Value;

use crate::build::builder::Builder;
use crate::build::scope::Variables;
use crate::document::{Data, Item};
use crate::source::Loaded;

impl Builder<'_> {
    /// `chances` are the keys `loss`, `duplicate` and `reorder`.
    pub fn link(
        &mut self,
        latency: &Item,
        chances: [Option<&Item>; 3],
        variables: Variables,
    ) -> Loaded<ChannelKind> {
        let (least, spread) = match &latency.data {
            Data::List(ends) => {
                let [low, high] = &ends[..] else {
                    return Err(latency.expected("a duration, or a range such as [1, 3]"));
                };
                let (low, high) = (self.latency(low, variables)?.ticks, self.latency(high, variables)?.ticks);
                let spread = high
                    .checked_sub(low)
                    .ok_or_else(|| latency.mistake("give the shortest `latency` first"))?;
                (Exact::whole(low), spread)
            }
            _ => (self.latency(latency, variables)?, 0),
        };
        let [loss, duplicate, reorder] = chances.map(|item| {
            let read = |value: &Value| value.as_float().filter(|chance| (0.0..=1.0).contains(chance));
            item.map_or(Ok(0.0), |item| self.scope.setting(item, variables, "a chance from 0 to 1", read))
        });
        let flaws = LinkFlaws { spread, loss: loss?, duplicate: duplicate?, reorder: reorder? };
        Ok(ChannelKind::Link { latency: Latency::new(least), flaws: self.number_flaws(latency, flaws)? })
    }

    fn latency(&mut self, item: &Item, variables: Variables) -> Loaded<Exact> {
        let wanted = "above 0 (for none, write `capacity = inf`)";
        let positive = |value: &Value| value.as_float().filter(|&duration| duration > 0.0);
        let duration = self.scope.setting(item, variables, wanted, positive)?;
        let latency = self.round_to_ticks(item, duration)?;
        if latency.ticks == 0 {
            return Err(item.mistake("`latency` rounds to zero; set a finer `resolution` in [model]"));
        }
        Ok(latency)
    }

    fn number_flaws(&mut self, item: &Item, flaws: LinkFlaws) -> Loaded<u16> {
        if flaws == LinkFlaws::default() {
            return Ok(RELIABLE);
        }
        let known = &mut self.model.link_flaws;
        let position = known.iter().rposition(|known| *known == flaws).unwrap_or_else(|| {
            known.push(flaws);
            known.len() - 1
        });
        let too_many = |_| {
            item.mistake(format!("links may be unreliable in at most {} ways; round their figures", u16::MAX))
        };
        (position + 1).try_into().map_err(too_many)
    }
}
