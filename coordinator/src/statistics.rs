//! Pools the statistics that each actor has kept into the figures of the outcome.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use tryst_common::level::{Level, PooledLevel};
use tryst_common::mapping::Name;
use tryst_common::mistake;
use tryst_common::model::{ActorId, EVERY_STATISTIC, HIDDEN, Model};
use tryst_common::stats::{Bins, OpenAges, Samples, Statistic};
use tryst_common::time::Ticks;
use tryst_common::totals::Total;

/// The figures of one statistic. [`mean`](Self::mean), [`max`](Self::max) and [`sum`](Self::sum) work for
/// both sorts; match on the variant for the others.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Figures {
    /// Separate observations, such as waiting times. A figure that needs a sample is NaN if there is none.
    #[non_exhaustive]
    Samples {
        /// How many samples there were.
        count: u64,
        /// Their mean.
        mean: f64,
        /// The least of them.
        min: f64,
        /// The greatest of them, or `oldest` if that is greater: an open wait will be at least as long as it is old.
        max: f64,
        /// Their sum.
        sum: f64,
        /// Their sample standard deviation.
        sd: f64,
        /// Their median. Like the other percentiles, it is accurate to 0.2%.
        p50: f64,
        /// Their 90th percentile.
        p90: f64,
        /// Their 95th percentile.
        p95: f64,
        /// Their 99th percentile.
        p99: f64,
        /// How many waits or responses were *open*: they had not ended when the run did, and are not samples.
        #[serde(skip_serializing_if = "is_zero")]
        open: u64,
        /// The greatest age of those that were open, or 0.
        #[serde(skip_serializing_if = "is_zero")]
        oldest: f64,
        /// The sum of the ages of those that were open.
        #[serde(skip_serializing_if = "is_zero")]
        open_sum: f64,
    },
    /// A quantity that keeps each value until the next, such as a queue's length or a utilisation.
    #[non_exhaustive]
    Level {
        /// How often it was set.
        count: u64,
        /// Its mean, weighted by time.
        mean: f64,
        /// Its least value.
        min: f64,
        /// Its greatest value.
        max: f64,
        /// Its integral over time: energy, if the level is power.
        sum: f64,
        /// Its value at the end.
        last: f64,
    },
}

fn is_zero<T: Default + PartialEq>(figure: &T) -> bool {
    *figure == T::default()
}

/// Two runs that lack the same figure are equal, though NaN is not equal to itself.
impl PartialEq for Figures {
    fn eq(&self, other: &Self) -> bool {
        let numbers = |figures: &Self| match *figures {
            Self::Samples { count, mean, min, max, sum, sd, p50, p90, p95, p99, open, oldest, open_sum } => {
                ([count, open], vec![mean, min, max, sum, sd, p50, p90, p95, p99, oldest, open_sum])
            }
            Self::Level { count, mean, min, max, sum, last } => ([count, 0], vec![mean, min, max, sum, last]),
        };
        let (counts, own) = numbers(self);
        let (other_counts, others) = numbers(other);
        let is_same = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan();
        counts == other_counts && own.len() == others.len() && own.iter().zip(&others).all(is_same)
    }
}

impl Figures {
    /// The mean of the samples, or the level's mean over time.
    pub fn mean(&self) -> f64 {
        let (Self::Samples { mean, .. } | Self::Level { mean, .. }) = self;
        *mean
    }

    /// The greatest sample or value.
    pub fn max(&self) -> f64 {
        let (Self::Samples { max, .. } | Self::Level { max, .. }) = self;
        *max
    }

    /// The sum of the samples, or the level's integral over time.
    pub fn sum(&self) -> f64 {
        let (Self::Samples { sum, .. } | Self::Level { sum, .. }) = self;
        *sum
    }
}

/// One actor's share of a statistic.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ActorFigures {
    /// The actor's full name.
    pub actor: String,
    /// The figures of what it measured.
    #[serde(flatten)]
    pub figures: Figures,
}

/// How the samples of a statistic, or the values of a level, are spread.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Histogram {
    /// The edges between the bins, rising.
    pub edges: Vec<f64>,
    /// For each bin, the number of samples in it, or the time that a level spent there. The bins are: below
    /// the first edge, from each edge up to the next, and from the last edge on. So there is one more than
    /// there are edges.
    pub weights: Vec<f64>,
}

/// The parts of an outcome that come from statistics.
#[derive(Default)]
pub(crate) struct Pooled {
    pub stats: BTreeMap<String, Figures>,
    pub histograms: BTreeMap<String, Histogram>,
    pub actor_stats: BTreeMap<String, Vec<ActorFigures>>,
    pub warnings: Vec<String>,
}

impl Figures {
    fn of_samples(all: &Samples) -> Self {
        let [p50, p90, p95, p99] = all.percentiles([50, 90, 95, 99]);
        let [min, max, sd] = match all.count {
            0 => [f64::NAN; 3],
            _ => [all.extremes.min, all.extremes.max, all.deviation()],
        };
        let OpenAges { count: open, oldest, sum: open_sum } = all.open;
        let max = if open > 0 { max.max(oldest) } else { max };
        Self::Samples {
            count: all.count,
            mean: all.mean(),
            min,
            max,
            sum: all.sum,
            sd,
            p50,
            p90,
            p95,
            p99,
            open,
            oldest,
            open_sum,
        }
    }

    fn of_level(level: &PooledLevel) -> Self {
        let &PooledLevel { count, mean, extremes, sum, last, .. } = level;
        Self::Level { count, mean, min: extremes.min, max: extremes.max, sum, last }
    }
}

/// A processor keeps `NAME.response` and `NAME.missed` for the scripts that it serves. Where a model keeps a
/// statistic of that name itself, this drops the processor's, since the two may mean different things.
fn prefer_own_figures(model: &Model, stats: &mut Vec<(ActorId, Arc<str>, Statistic)>) {
    let is_of_jobs = |name: &str| name.ends_with(".response") || name.ends_with(".missed");
    let is_on_behalf = |actor: ActorId, name: &str| {
        let is_another = || name.rsplit_once('.').is_some_and(|(owner, _)| owner != model.name(actor));
        is_of_jobs(name) && (name.starts_with(HIDDEN) || model.group_of(actor).schedules && is_another())
    };
    let own = stats.iter().filter(|(actor, name, _)| is_of_jobs(name) && !is_on_behalf(*actor, name));
    let own: BTreeSet<_> = own.map(|(_, name, _)| name.clone()).collect();
    stats.retain_mut(|(actor, name, _)| {
        if !is_on_behalf(*actor, name) {
            return true;
        }
        *name = name.trim_start_matches(HIDDEN).into();
        !own.contains(name)
    });
}

impl Pooled {
    /// Pools each actor's statistics. `last` is the last model time, and `until` the end of the window.
    pub fn new(
        model: &Model,
        mut stats: Vec<(ActorId, Arc<str>, Statistic)>,
        totals: Vec<(Name, Total)>,
        last: Ticks,
        until: Ticks,
    ) -> Self {
        stats.sort_by_key(|&(actor, ..)| actor);
        prefer_own_figures(model, &mut stats);
        let mut samples = BTreeMap::<_, (Samples, Vec<ActorFigures>)>::new();
        let mut levels = BTreeMap::<_, (Vec<ActorId>, Vec<Level>)>::new();
        for (actor, name, statistic) in stats {
            match statistic {
                Statistic::Samples(own) => {
                    let is_per_actor = model.is_per_actor(&name);
                    let (all, per_actor) = samples.entry(name).or_default();
                    all.pool(&own);
                    if is_per_actor {
                        per_actor.push(ActorFigures {
                            actor: model.name(actor),
                            figures: Figures::of_samples(&own),
                        });
                    }
                }
                Statistic::Level(mut own) => {
                    own.hold_until(until);
                    let (actors, parts) = levels.entry(name).or_default();
                    actors.push(actor);
                    parts.push(own);
                }
            }
        }
        let mut pooled = Self::default();
        for (name, (all, per_actor)) in samples {
            pooled.add(name.to_string(), Figures::of_samples(&all), per_actor, all.bins, |count| count);
        }
        let totals: BTreeMap<_, _> = totals.into_iter().collect();
        for (name, (actors, parts)) in levels {
            // Nodes report no total that has stayed at 0.
            let total = totals.get(&*name).copied().unwrap_or(Total::new(0));
            pooled.add_level(model, &name, &actors, &parts, &total);
        }
        pooled.warn(model, last);
        pooled
    }

    /// Adds the statistic whose `parts` are the levels of these `actors`.
    fn add_level(&mut self, model: &Model, name: &str, actors: &[ActorId], parts: &[Level], total: &Total) {
        let mut per_actor = Vec::new();
        if model.is_per_actor(name) {
            for (&actor, own) in actors.iter().zip(parts) {
                let alone = PooledLevel::of(std::slice::from_ref(own), None, model.resolution);
                per_actor.push(ActorFigures { actor: model.name(actor), figures: Figures::of_level(&alone) });
            }
        }
        // Samples may have the same name.
        let mut name = name.to_owned();
        while self.stats.contains_key(&name) {
            name += " (level)";
        }
        let all = PooledLevel::of(parts, Some(total), model.resolution);
        self.add(name, Figures::of_level(&all), per_actor, all.bins, |ticks| model.resolution.scale(ticks));
    }

    /// Adds a statistic. `scale` turns the weight of a bin into the unit that is shown.
    fn add(
        &mut self,
        name: String,
        figures: Figures,
        per_actor: Vec<ActorFigures>,
        bins: Option<Box<Bins>>,
        scale: impl Fn(f64) -> f64,
    ) {
        if let Some(bins) = bins {
            let weights = bins.weights.iter().map(|&weight| scale(weight as f64)).collect();
            self.histograms.insert(name.clone(), Histogram { edges: bins.edges.to_vec(), weights });
        }
        if !per_actor.is_empty() {
            self.actor_stats.insert(name.clone(), per_actor);
        }
        self.stats.insert(name, figures);
    }

    /// Warns if the run measured nothing, or nothing under a name that the model asks details of.
    fn warn(&mut self, model: &Model, end: Ticks) {
        if end < model.warmup {
            self.warnings
                .push("the run ended before its `warmup`, so its statistics measure nothing".to_owned());
            return;
        }
        for (name, detail) in &model.details {
            if name != EVERY_STATISTIC && !self.stats.contains_key(name) {
                let guess = mistake::nearest(name, self.stats.keys().map(String::as_str))
                    .map(|near| format!("; did you mean `{near}`?"));
                self.warnings.push(format!(
                    "{}: nothing was observed as `{name}`{}",
                    detail.declared,
                    guess.unwrap_or_default()
                ));
            }
        }
    }
}
