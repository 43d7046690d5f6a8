//! What is left when a run ends: each actor's figures.

use std::mem::take;

use tryst_common::model::{ChannelId, Side};
use tryst_common::results::Closing;
use tryst_common::stats::Statistic;

use super::Kernel;
use super::process::NOBODY;

impl Kernel {
    /// How many values each channel has brought to this node.
    pub fn traffic(&self) -> Vec<(ChannelId, u64)> {
        let own = self.channels.iter().filter(|channel| channel.pids[Side::Recv] != NOBODY);
        own.map(|channel| (channel.id, channel.transfers)).collect()
    }

    pub fn close(&mut self) -> Closing {
        self.close_timeline();
        let mut closing = Closing { lines: self.take_lines(), tally: self.tally, ..Closing::default() };
        closing.unmapped =
            self.directory.unmapped.drain().map(|((_, event), actor)| (actor, event)).collect();
        closing.waits = take(&mut self.left_waiting);
        closing.histories = self.processes.iter().map(|process| (process.actor, process.history)).collect();
        if self.omits_statistics {
            return closing;
        }
        closing.totals = self.level_totals.whole();
        closing.total_changes = self.take_total_changes();
        for process in self.processes.iter_mut() {
            let Some(extra) = process.extra.take() else { continue };
            for (name, position) in extra.samples {
                let all = take(&mut self.samples[position as usize]);
                closing.stats.extend(all.is_shown().then_some((
                    process.actor,
                    name,
                    Statistic::Samples(all),
                )));
            }
            for (name, position) in extra.levels {
                let level = take(&mut self.levels[position as usize]);
                closing.stats.extend((level.is_set).then_some((
                    process.actor,
                    name,
                    Statistic::Level(level),
                )));
            }
        }
        closing
    }
}
