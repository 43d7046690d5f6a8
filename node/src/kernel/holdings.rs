//! Who holds a node's memory, for the message of a run that passes the cap. All weights are rough, and in bytes.

use std::collections::BTreeMap;

use tryst_common::level::Level;

use super::{Kernel, Pid};

/// What a statistic's name takes in the tables that find it, beside its text.
const NAME_WEIGHT: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holding {
    Script,
    Stores,
    Statistics,
}

/// What the actors of one group hold of one sort.
#[derive(Default)]
struct Share {
    weight: usize,
    actors: usize,
    heaviest: (usize, Pid),
}

impl Kernel {
    pub fn reweigh_store(&mut self, pid: Pid, before: usize, after: usize) {
        let stored = &mut self.process_mut(pid).extra().stored;
        *stored = *stored - before + after;
    }

    /// Names what holds most, if that weighs at least `least`. `scripts` has the weight of each process's script.
    pub fn blame_for_memory(&mut self, scripts: Vec<(Pid, usize)>, least: usize) -> Option<String> {
        let scripts = scripts.into_iter().map(|(pid, weight)| (pid, Holding::Script, weight));
        let others = (0..self.process_count()).flat_map(|pid| {
            let stored = self.process(pid).extra.as_ref().map_or(0, |extra| extra.stored);
            [(pid, Holding::Stores, stored), (pid, Holding::Statistics, self.weigh_statistics(pid))]
        });
        let mut shares = BTreeMap::<_, Share>::new();
        for (pid, holding, weight) in scripts.chain(others).filter(|&(.., weight)| weight > 0) {
            let share = shares.entry((self.model.actor(self.actor_of(pid)).group, holding)).or_default();
            share.weight += weight;
            share.actors += 1;
            share.heaviest = share.heaviest.max((weight, pid));
        }
        let largest = shares.into_iter().max_by_key(|(_, share)| share.weight);
        let least_beside_channels = least.max(self.backlogs.weight);
        let Some(((_, holding), share)) = largest.filter(|(_, share)| share.weight >= least_beside_channels)
        else {
            let channel = self.heaviest_channel().filter(|_| self.backlogs.weight >= least)?;
            return Some(format!("the values on their way {channel}"));
        };
        let mut owners = format!("`{}`", self.model.name(self.actor_of(share.heaviest.1)));
        if share.heaviest.0 < share.weight / 2 {
            owners += &format!(" and {} like it", share.actors - 1);
        }
        self.omits_statistics = holding == Holding::Statistics;
        Some(match holding {
            Holding::Script => format!("the script of {owners}"),
            Holding::Stores => format!("the items in the stores of {owners}"),
            Holding::Statistics => format!("the many statistics of {owners}, which are dropped"),
        })
    }

    fn weigh_statistics(&self, pid: Pid) -> usize {
        let Some(extra) = &self.process(pid).extra else { return 0 };
        let samples =
            extra.samples.iter().map(|(name, &position)| (name, self.samples[position as usize].weight()));
        let levels = extra.levels.keys().map(|name| (name, size_of::<Level>()));
        let bins = |name| self.model.histogram(name).map_or(0, |edges| size_of_val(&**edges));
        samples.chain(levels).map(|(name, own)| NAME_WEIGHT + name.len() + own + bins(name)).sum()
    }
}
