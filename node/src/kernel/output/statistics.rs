//! Each process's statistics: samples, and levels that are weighted by time.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::level::Level;
use tryst_common::mapping::Name;
use tryst_common::model::{ActorId, Model};
use tryst_common::results::Closing;
use tryst_common::slices::Slices;
use tryst_common::stats::{Samples, Statistic};
use tryst_common::time::{Resolution, Ticks};
use tryst_common::totals::Total;
use tryst_common::totals::TotalChange;

use super::slicer::Slicer;
use super::totals::LevelTotals;
use crate::kernel::ids::Pid;
use crate::kernel::support::{SparseTable, item_mut};

/// The bytes that a statistic's name takes in the table that finds it, beside its text.
const NAME_WEIGHT: usize = 64;

/// One of a process's statistics of samples, found once so that a loop need not look up its name.
#[derive(Clone, Copy)]
pub struct SamplesId(pub(in crate::kernel) u32);

/// One of a process's levels, found once so that a loop need not look up its name.
#[derive(Clone, Copy)]
pub struct LevelId(pub(in crate::kernel) u32);

/// One process's statistics, by name.
#[derive(Default)]
struct Names {
    samples: FxHashMap<Arc<str>, SamplesId>,
    levels: FxHashMap<Arc<str>, LevelId>,
}

/// The statistics of a node's processes. Every figure that they are given must be finite.
pub struct Statistics {
    names: SparseTable<Pid, Names>,
    samples: Vec<Samples>,
    levels: Vec<Level>,
    totals: LevelTotals,
    /// Statistics begin at this time.
    warmup: Ticks,
    /// They have passed the cap on memory, and a copy for the coordinator would take as much again.
    is_dropped: bool,
    slicer: Option<Box<Slicer>>,
    /// When the slicer's next mark is due. Without a slicer that is never.
    next_mark: Ticks,
}

impl Statistics {
    pub fn new(warmup: Ticks, nodes: u32) -> Self {
        Self {
            names: SparseTable::default(),
            samples: Vec::new(),
            levels: Vec::new(),
            totals: LevelTotals::new(nodes),
            warmup,
            is_dropped: false,
            slicer: None,
            next_mark: Ticks::MAX,
        }
    }

    /// Also keeps the statistics by slices of time, whose length is a multiple of `grain`.
    pub fn keep_slices(&mut self, grain: Ticks) {
        self.next_mark = self.slicer.insert(Box::new(Slicer::new(self.warmup, grain))).next_mark();
    }

    /// Call this as time advances, before anything happens at `now`.
    #[inline(always)]
    pub fn note_time(&mut self, now: Ticks) {
        if now >= self.next_mark {
            self.mark_slices(now);
        }
    }

    #[cold]
    fn mark_slices(&mut self, now: Ticks) {
        self.slicer.take_if(|slicer| !slicer.mark_until(now, &self.samples, &self.levels));
        self.next_mark = self.slicer.as_ref().map_or(Ticks::MAX, |slicer| slicer.next_mark());
    }

    /// The slices of the first `processes` processes, if they were kept. Call this before [`Self::close`].
    pub fn slices(&self, processes: Pid, resolution: Resolution) -> Option<Slices> {
        let slicer = self.slicer.as_ref()?;
        let (mut samples, mut levels) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for pid in 0..processes {
            for (name, id, _) in self.samples_of(pid) {
                samples.entry(&**name).or_default().push(id.0 as usize);
            }
            for (name, id, _) in self.levels_of(pid) {
                levels.entry(&**name).or_default().push(id.0 as usize);
            }
        }
        Some(slicer.close(samples, levels, resolution))
    }

    /// A process's samples with this name, which are made if there are none.
    #[inline]
    pub fn samples_id(&mut self, pid: Pid, name: &str, model: &Model) -> SamplesId {
        let known = &mut self.names.entry(pid).samples;
        if let Some(&id) = known.get(name) {
            return id;
        }
        let id = SamplesId(self.samples.len() as u32);
        self.samples.push(Samples::new(model.histogram(name)));
        known.insert(name.into(), id);
        id
    }

    /// A process's level with this name, which is made if there is none.
    #[inline]
    pub fn level_id(&mut self, pid: Pid, actor: ActorId, name: &str, model: &Model) -> LevelId {
        let known = &mut self.names.entry(pid).levels;
        if let Some(&id) = known.get(name) {
            return id;
        }
        let mut level = Level::new(self.warmup, model.histogram(name));
        // A level that is named after its actor is that actor's alone, and needs no total.
        let is_own = name.strip_prefix(&model.name(actor)).is_some_and(|rest| rest.starts_with('.'));
        if !is_own {
            level.total = Some(self.totals.position_of(name, self.warmup));
        }
        let id = LevelId(self.levels.len() as u32);
        self.levels.push(level);
        known.insert(name.into(), id);
        id
    }

    pub fn has_level(&self, pid: Pid, name: &str) -> bool {
        self.names.get(pid).is_some_and(|names| names.levels.contains_key(name))
    }

    /// Says whether the sample counts, as it does once the warm-up is over.
    #[inline(always)]
    pub fn add_sample(&mut self, id: SamplesId, sample: f64, now: Ticks) -> bool {
        let counts = now >= self.warmup;
        if counts {
            self.samples_mut(id).add(sample);
        }
        counts
    }

    #[inline(always)]
    pub fn samples_mut(&mut self, id: SamplesId) -> &mut Samples {
        item_mut(&mut self.samples, id.0)
    }

    #[inline(always)]
    pub fn set_level(&mut self, id: LevelId, value: f64, now: Ticks) {
        let level = item_mut(&mut self.levels, id.0);
        if let Some(total) = level.total {
            self.totals.change(total, now, level.last, value);
        }
        level.set(now, value);
    }

    /// Sets a level that is a utilisation, and gives the share that is used.
    #[inline]
    pub fn set_usage(&mut self, id: LevelId, used: f64, capacity: f64, now: Ticks) -> f64 {
        let level = item_mut(&mut self.levels, id.0);
        // A sum of shares would mean nothing.
        level.total = None;
        level.set_usage(now, used, capacity);
        level.last
    }

    /// Adds an amount at once to the integral of a level.
    #[inline]
    pub fn spend(&mut self, id: LevelId, amount: f64, now: Ticks) {
        self.levels[id.0 as usize].spend(now, amount);
    }

    /// How the sums of levels have changed since the last call, if this node is one of several.
    #[inline]
    pub fn take_total_changes(&mut self) -> Vec<TotalChange> {
        self.totals.take_changes()
    }

    /// Roughly the bytes that a process's statistics take.
    pub fn weight(&self, pid: Pid, model: &Model) -> usize {
        let Some(names) = self.names.get(pid) else { return 0 };
        let samples = names.samples.iter().map(|(name, id)| (name, self.samples[id.0 as usize].weight()));
        let levels = names.levels.keys().map(|name| (name, size_of::<Level>()));
        let bins = |name| model.histogram(name).map_or(0, |edges| size_of_val(&**edges));
        samples.chain(levels).map(|(name, own)| NAME_WEIGHT + name.len() + own + bins(name)).sum()
    }

    /// A process's statistics of samples, in no particular order, but always the same until it gains another.
    pub fn samples_of(&self, pid: Pid) -> impl Iterator<Item = (&Arc<str>, SamplesId, &Samples)> {
        let named = self.names.get(pid).into_iter().flat_map(|names| &names.samples);
        named.map(|(name, &id)| (name, id, &self.samples[id.0 as usize]))
    }

    /// As [`Self::samples_of`], for its levels.
    pub fn levels_of(&self, pid: Pid) -> impl Iterator<Item = (&Arc<str>, LevelId, &Level)> {
        let named = self.names.get(pid).into_iter().flat_map(|names| &names.levels);
        named.map(|(name, &id)| (name, id, &self.levels[id.0 as usize]))
    }

    /// Gives a level its saved figures. It counts towards the total of its name if it did before.
    pub fn restore_level(&mut self, id: LevelId, name: &str, mut saved: Level) {
        saved.total = saved.total.map(|_| self.totals.position_of(name, self.warmup));
        self.levels[id.0 as usize] = saved;
    }

    /// The totals that this node keeps by itself.
    pub fn totals(&self) -> Vec<(Name, Total)> {
        self.totals.whole()
    }

    /// Call this last. It also forgets how the levels have changed while they were restored.
    pub fn restore_totals(&mut self, saved: &[(Name, Total)]) {
        self.totals.restore(saved, self.warmup);
    }

    /// Whether [`Self::close`] is to leave the statistics out, because they take too much memory.
    pub fn set_dropped(&mut self, is_dropped: bool) {
        self.is_dropped = is_dropped;
    }

    /// Moves the statistics that have figures into a node's last message. `actors` has the actor of each process.
    pub fn close(&mut self, actors: impl Iterator<Item = ActorId>, closing: &mut Closing) {
        if self.is_dropped {
            return;
        }
        closing.totals = self.totals.whole();
        closing.total_changes = self.totals.take_changes();
        for (pid, actor) in (0..).zip(actors) {
            let Some(names) = self.names.take(pid) else { continue };
            for (name, id) in names.samples {
                let samples = take(self.samples_mut(id));
                if samples.is_shown() {
                    closing.stats.push((actor, name, Statistic::Samples(samples)));
                }
            }
            for (name, id) in names.levels {
                let level = take(&mut self.levels[id.0 as usize]);
                if level.is_set {
                    closing.stats.push((actor, name, Statistic::Level(level)));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_statistics_with_a_figure_after_the_warm_up_are_reported() {
        let (mut statistics, model) = (Statistics::new(10, 1), Model::default());
        for (pid, name, time) in [(0, "early", 9), (1, "late", 10), (1, "late", 11)] {
            let id = statistics.samples_id(pid, name, &model);
            assert_eq!(statistics.add_sample(id, 1.0, time), name == "late");
        }
        let mut closing = Closing::default();
        statistics.close([4, 7].into_iter(), &mut closing);
        let reported: Vec<_> = closing.stats.iter().map(|(actor, name, _)| (*actor, &**name)).collect();
        assert_eq!(reported, [(7, "late")]);
    }
}
