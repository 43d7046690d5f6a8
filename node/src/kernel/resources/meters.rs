//! The statistics that resources and processors report unasked.

use std::mem::replace;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tryst_common::time::Ticks;

use super::spec::Sort;
use super::stock::Stock;
use crate::kernel::output::{LevelId, SamplesId};

/// A figure for one of a resource's statistics.
pub enum Reading {
    /// A wait has ended after so long.
    Wait(SamplesId, Ticks),
    Level(LevelId, f64),
    Usage {
        level: LevelId,
        used: f64,
        capacity: f64,
    },
    /// The bytes that its items take have changed.
    Weight {
        before: usize,
        after: usize,
    },
}

/// The statistics of a resource, a container or a store.
#[derive(Serialize, Deserialize)]
pub struct Meters {
    /// For each way in which a wait can end.
    waits: [SamplesId; 3],
    queue: LevelId,
    utilisation: LevelId,
    level: LevelId,
    /// What the stock had when it was last read. At first they are figures that no stock has.
    queued: usize,
    count: f64,
    capacity: f64,
    weight: usize,
}

impl Meters {
    /// How the names of its samples and of its levels end, in the order that [`Self::new`] takes them.
    pub(in crate::kernel) const SAMPLES: [&str; 3] = ["wait", "put_wait", "gave_up"];
    pub(in crate::kernel) const LEVELS: [&str; 3] = ["queue", "utilisation", "level"];

    pub(in crate::kernel) fn new(waits: [SamplesId; 3], [queue, utilisation, level]: [LevelId; 3]) -> Self {
        Self {
            waits,
            queue,
            utilisation,
            level,
            queued: usize::MAX,
            count: f64::NAN,
            capacity: f64::NAN,
            weight: 0,
        }
    }

    /// Gives `record` what has changed since the last call. Call this once all that can be has been granted.
    #[inline(always)]
    pub(in crate::kernel) fn read(&mut self, stock: &mut Stock, mut record: impl FnMut(Reading)) {
        for (outcome, waited) in stock.take_ended_waits() {
            record(Reading::Wait(self.waits[outcome as usize], waited));
        }
        if stock.weight() != self.weight {
            record(Reading::Weight {
                before: replace(&mut self.weight, stock.weight()),
                after: stock.weight(),
            });
        }
        let (queued, count, capacity) = (stock.queued(), stock.count(), stock.spec().capacity);
        if queued != replace(&mut self.queued, queued) {
            record(Reading::Level(self.queue, queued as f64));
        }
        let old_count = replace(&mut self.count, count);
        let old_capacity = replace(&mut self.capacity, capacity);
        if capacity.is_finite() && (count, capacity) != (old_count, old_capacity) {
            record(Reading::Usage { level: self.utilisation, used: count, capacity });
        } else if capacity.is_infinite() && old_capacity.is_finite() {
            // Time without a limit counts for nothing.
            record(Reading::Usage { level: self.utilisation, used: 0.0, capacity: 0.0 });
        }
        if stock.spec().sort != Sort::Resource && count != old_count {
            record(Reading::Level(self.level, count));
        }
    }

    /// As the run ends: the waits that are still open, each with its statistic and its age.
    pub(in crate::kernel) fn open_waits(
        &self,
        stock: &mut Stock,
        end: Ticks,
    ) -> impl Iterator<Item = (SamplesId, Ticks)> {
        stock.close(end).map(|(outcome, waited)| (self.waits[outcome as usize], waited))
    }
}

/// The statistics of a processor, a bus or a memory.
#[derive(Serialize, Deserialize)]
pub struct ProcessorMeters {
    pub cores: u32,
    /// The power of each core, while it is busy and while it is idle.
    pub power: [f64; 2],
    pub utilisation: LevelId,
    /// Its own energy, and the whole model's.
    pub energy: [LevelId; 2],
    /// The utilisation of each core, for a processor that has several.
    pub core_loads: Vec<LevelId>,
    pub response: SamplesId,
    pub missed: SamplesId,
    /// By group: the `response` and the `missed` that a processor keeps for actors that keep none.
    pub of_clients: FxHashMap<u32, [SamplesId; 2]>,
}

impl ProcessorMeters {
    /// The power of all its cores while so many are busy; `None` if it has been given no figures for power.
    pub fn power_with(&self, busy: u32) -> Option<f64> {
        let [when_busy, when_idle] = self.power;
        let idle = self.cores.saturating_sub(busy);
        (self.power != [0.0; 2]).then(|| f64::from(busy) * when_busy + f64::from(idle) * when_idle)
    }
}
