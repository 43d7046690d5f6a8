//! A run's statistics, pooled across actors.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tryst_common::level::{Level, PooledLevel};
use tryst_common::mapping::Name;
use tryst_common::mistake;
use tryst_common::model::{ActorId, EVERY_STATISTIC, Model};
use tryst_common::stats::{Bins, Open, Samples, Statistic};
use tryst_common::time::Ticks;
use tryst_common::totals::Total;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Figures {
    /// A figure that needs a sample is NaN if there is none.
    #[non_exhaustive]
    Samples {
        count: u64,
        mean: f64,
        min: f64,
        /// It covers those that are open, which will be at least as long as they are old.
        max: f64,
        sum: f64,
        sd: f64,
        p50: f64,
        p90: f64,
        p95: f64,
        p99: f64,
        /// How many waits or responses had not ended when the run did; the greatest of their ages; and the sum of those.
        #[serde(skip_serializing_if = "is_zero")]
        open: u64,
        #[serde(skip_serializing_if = "is_zero")]
        oldest: f64,
        #[serde(skip_serializing_if = "is_zero")]
        open_sum: f64,
    },
    #[non_exhaustive]
    Level { count: u64, mean: f64, min: f64, max: f64, sum: f64, last: f64 },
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
        let ((counts, own), (other_counts, others)) = (numbers(self), numbers(other));
        let is_same = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan();
        counts == other_counts && own.len() == others.len() && own.iter().zip(&others).all(is_same)
    }
}

impl Figures {
    pub fn mean(&self) -> f64 {
        let (Self::Samples { mean, .. } | Self::Level { mean, .. }) = self;
        *mean
    }

    pub fn max(&self) -> f64 {
        let (Self::Samples { max, .. } | Self::Level { max, .. }) = self;
        *max
    }

    /// Of a level, the integral over time.
    pub fn sum(&self) -> f64 {
        let (Self::Samples { sum, .. } | Self::Level { sum, .. }) = self;
        *sum
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ActorFigures {
    pub actor: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Histogram {
    pub edges: Vec<f64>,
    /// Below the first edge, from each edge up to the next, and from the last on: the number of
    /// samples, or the time that a level spent there.
    pub weights: Vec<f64>,
}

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
        let Open { count: open, oldest, sum: open_sum } = all.open;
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

impl Pooled {
    /// `last` is the last model time, and `until` the end of the window.
    pub fn new(
        model: &Model,
        mut stats: Vec<(ActorId, Arc<str>, Statistic)>,
        totals: Vec<(Name, Total)>,
        last: Ticks,
        until: Ticks,
    ) -> Self {
        stats.sort_by_key(|&(actor, ..)| actor);
        let mut samples = BTreeMap::<_, (Samples, Vec<_>)>::new();
        let mut levels = BTreeMap::<_, (Vec<ActorId>, Vec<Level>)>::new();
        for (actor, name, statistic) in stats {
            match statistic {
                Statistic::Samples(some) => {
                    let own = model.is_per_actor(&name).then(|| model.name(actor));
                    let (all, each) = samples.entry(name).or_default();
                    each.extend(own.map(|actor| ActorFigures { actor, figures: Figures::of_samples(&some) }));
                    all.pool(&some);
                }
                Statistic::Level(mut level) => {
                    level.hold_until(until);
                    let (actors, parts) = levels.entry(name).or_default();
                    actors.push(actor);
                    parts.push(level);
                }
            }
        }
        let mut pooled = Self::default();
        for (name, (all, each)) in samples {
            pooled.add(name.to_string(), Figures::of_samples(&all), each, all.bins, |count| count);
        }
        let totals: BTreeMap<_, _> = totals.into_iter().collect();
        for (name, (actors, parts)) in levels {
            let alone = |(&actor, own)| ActorFigures {
                actor: model.name(actor),
                figures: Figures::of_level(&PooledLevel::of(
                    std::slice::from_ref(own),
                    None,
                    model.resolution,
                )),
            };
            let each = if model.is_per_actor(&name) {
                actors.iter().zip(&parts).map(alone).collect()
            } else {
                Vec::new()
            };
            // Nodes report no total that has stayed at 0.
            let total = totals.get(&*name).copied().unwrap_or(Total::new(0));
            let all = PooledLevel::of(&parts, Some(&total), model.resolution);
            let mut name = name.to_string();
            while pooled.stats.contains_key(&name) {
                name += " (level)";
            }
            pooled.add(name, Figures::of_level(&all), each, all.bins, |ticks| model.resolution.scale(ticks));
        }
        pooled.warn(model, last);
        pooled
    }

    fn add(
        &mut self,
        name: String,
        figures: Figures,
        each: Vec<ActorFigures>,
        bins: Option<Box<Bins>>,
        scale: impl Fn(f64) -> f64,
    ) {
        if let Some(bins) = bins {
            let weights = bins.weights.iter().map(|&weight| scale(weight as f64)).collect();
            self.histograms.insert(name.clone(), Histogram { edges: bins.edges.to_vec(), weights });
        }
        self.actor_stats.extend((!each.is_empty()).then(|| (name.clone(), each)));
        self.stats.insert(name, figures);
    }

    fn warn(&mut self, model: &Model, end: Ticks) {
        if end < model.warmup {
            return self
                .warnings
                .push("the run ended before its `warmup`, so its statistics measure nothing".to_owned());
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
