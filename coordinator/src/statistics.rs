//! A run's statistics, pooled across actors.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tryst_common::mistake;
use tryst_common::model::{ActorId, EVERY_STATISTIC, Model};
use tryst_common::stats::{Bins, Level, Samples, Statistic};
use tryst_common::time::{Resolution, Ticks};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Figures {
    #[non_exhaustive]
    Samples {
        count: u64,
        mean: f64,
        min: f64,
        max: f64,
        sum: f64,
        sd: f64,
        p50: f64,
        p90: f64,
        p95: f64,
        p99: f64,
    },
    #[non_exhaustive]
    Level { count: u64, mean: f64, min: f64, max: f64, sum: f64, last: f64 },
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
        let ([p50, p90, p95, p99], mean, sd) =
            (all.percentiles([50, 90, 95, 99]), all.mean(), all.deviation());
        let (count, sum, min, max) = (all.count, all.sum, all.extremes.min, all.extremes.max);
        Self::Samples { count, mean, min, max, sum, sd, p50, p90, p95, p99 }
    }

    fn of_level(level: &Level, resolution: Resolution) -> Self {
        let (mean, sum, &Level { count, extremes, last, .. }) =
            (level.mean(resolution), level.sum(resolution), level);
        Self::Level { count, mean, min: extremes.min, max: extremes.max, sum, last }
    }
}

impl Pooled {
    pub fn new(model: &Model, mut stats: Vec<(ActorId, Arc<str>, Statistic)>, end: Ticks) -> Self {
        stats.sort_by_key(|&(actor, ..)| actor);
        let (mut samples, mut levels) =
            (BTreeMap::<_, (Samples, Vec<_>)>::new(), BTreeMap::<_, (Level, Vec<_>)>::new());
        for (actor, name, statistic) in stats {
            let own = model.is_per_actor(&name).then(|| model.name(actor));
            match statistic {
                Statistic::Samples(some) => {
                    let (all, each) = samples.entry(name).or_default();
                    each.extend(own.map(|actor| ActorFigures { actor, figures: Figures::of_samples(&some) }));
                    all.pool(&some);
                }
                Statistic::Level(level) => {
                    let (all, each) = levels.entry(name).or_default();
                    each.extend(own.map(|actor| {
                        let mut alone = Level::default();
                        alone.pool(level.clone(), end);
                        ActorFigures { actor, figures: Figures::of_level(&alone, model.resolution) }
                    }));
                    all.pool(level, end);
                }
            }
        }
        let mut pooled = Self::default();
        for (name, (all, each)) in samples {
            pooled.add(name.to_string(), Figures::of_samples(&all), each, all.bins, |count| count);
        }
        for (name, (all, each)) in levels {
            let mut name = name.to_string();
            while pooled.stats.contains_key(&name) {
                name += " (level)";
            }
            let figures = Figures::of_level(&all, model.resolution);
            pooled.add(name, figures, each, all.bins, |ticks| model.resolution.scale(ticks));
        }
        pooled.warn(model, end);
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
