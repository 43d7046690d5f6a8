//! All that waits to leave a node: output, notices for other nodes, and input for the ladder.

use std::mem::take;

use tryst_common::choice::Contender;
use tryst_common::model::{ChannelId, NodeId};
use tryst_common::results::OutputItem;
use tryst_common::wire::{LadderInput, Notice};

/// The weight of unsent output, or of unsent notices, at which processes pause so that it can leave.
const CONGESTED: usize = 256 << 10;

/// Weights are in bytes, roughly.
#[derive(Default)]
pub struct Outbox {
    items: Vec<OutputItem>,
    item_weight: usize,
    notices: Vec<(NodeId, ChannelId, Notice)>,
    notice_weight: usize,
    ladder_input: LadderInput,
    /// Whether the ladder must hear of anything.
    has_ladder_input: bool,
    is_congested: bool,
}

impl Outbox {
    /// Whether processes must pause, until output or notices have been taken.
    #[inline(always)]
    pub fn is_congested(&self) -> bool {
        self.is_congested
    }

    /// Makes processes pause whatever the outbox holds, so that the executor soon gets control and can abort the run.
    #[inline]
    pub fn force_pause(&mut self) {
        self.is_congested = true;
    }

    #[inline]
    pub fn add_item(&mut self, item: OutputItem) {
        self.item_weight += item.weight();
        self.is_congested |= self.item_weight >= CONGESTED;
        self.items.push(item);
    }

    #[inline(always)]
    pub fn has_items(&self) -> bool {
        !self.items.is_empty()
    }

    pub fn item_weight(&self) -> usize {
        self.item_weight
    }

    /// Whether the items so far are too many to wait for the next report.
    #[inline]
    pub fn has_heavy_items(&self) -> bool {
        self.item_weight >= CONGESTED
    }

    #[inline]
    pub fn take_items(&mut self) -> Vec<OutputItem> {
        self.item_weight = 0;
        self.is_congested = self.notice_weight >= CONGESTED;
        take(&mut self.items)
    }

    #[inline]
    pub fn add_notice(&mut self, node: NodeId, channel: ChannelId, notice: Notice) {
        self.notice_weight += size_of::<Notice>();
        if let Notice::Waiting { value, .. } | Notice::Sent { value, .. } = &notice {
            self.notice_weight += value.weight();
        }
        self.is_congested |= self.notice_weight >= CONGESTED;
        self.notices.push((node, channel, notice));
    }

    /// In the order that they were added.
    #[inline]
    pub fn take_notices(&mut self) -> Vec<(NodeId, ChannelId, Notice)> {
        self.notice_weight = 0;
        self.is_congested = self.has_heavy_items();
        take(&mut self.notices)
    }

    #[inline(always)]
    pub fn has_ladder_input(&self) -> bool {
        self.has_ladder_input
    }

    /// For adding what the ladder must hear of.
    #[inline]
    pub fn ladder_input(&mut self) -> &mut LadderInput {
        self.has_ladder_input = true;
        &mut self.ladder_input
    }

    /// The contenders of a round that has been prepared anew take the place of any earlier ones.
    #[inline(always)]
    pub fn replace_contenders(&mut self, contenders: Option<Vec<Contender>>) {
        if let Some(contenders) = contenders {
            self.ladder_input().contenders = contenders;
        } else if self.has_ladder_input {
            self.ladder_input.contenders.clear();
        }
    }

    /// What the ladder must hear of, if there is any. The caller must leave it empty.
    #[inline]
    pub fn take_ladder_input(&mut self) -> Option<&mut LadderInput> {
        take(&mut self.has_ladder_input).then_some(&mut self.ladder_input)
    }
}

#[cfg(test)]
mod tests {
    use tryst_common::value::Value;

    use super::*;

    #[test]
    fn processes_pause_until_both_heavy_output_and_heavy_notices_have_left() {
        let (mut outbox, value) = (Outbox::default(), Value::from("x".repeat(CONGESTED)));
        outbox.add_notice(1, 0, Notice::Freed);
        assert!(!outbox.is_congested());
        outbox.add_notice(1, 0, Notice::Waiting { stamp: 0, value: value.clone() });
        outbox.add_item(OutputItem {
            instant: Default::default(),
            stamp: 0,
            actor: 0,
            rank: 0,
            name: "x".into(),
            value,
        });
        assert_eq!(outbox.take_notices().len(), 2);
        assert!(outbox.is_congested());
        assert_eq!(outbox.take_items().len(), 1);
        assert!(!outbox.is_congested());
    }
}
