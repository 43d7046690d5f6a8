//! What a run comes to. All of it is the same on any number of nodes, but for `remote_transfers`.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use tryst_common::hash;
use tryst_common::model::{ActorId, Model};
use tryst_common::results::{Closing, Tally};
use tryst_common::stats::{Level, Samples, Statistic};
use tryst_common::time::{Resolution, Ticks};
use tryst_common::wire::Census;

use crate::deadlock::find_cycle;
use crate::ladder::Ladder;

/// Warnings beyond this many are only counted.
const MOST_WARNINGS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    Finished,
    Deadlock,
    StopTime,
    Iterations,
    Stopped,
    Interrupted,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Deadlock {
    /// The waits form a circle in which some wait is not idle.
    Cycle,
    Drained,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    pub end: End,
    pub deadlock: Option<Deadlock>,
    /// Which actor failed, when, where and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub time: f64,
    pub digest: String,
    pub counts: Counts,
    pub processes: Census,
    pub stats: BTreeMap<String, Figures>,
    /// The actors of one circle of waits: each waits for the next, and the last for the first.
    pub cycle: Vec<String>,
    pub blocked: Vec<Blocked>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub remote_transfers: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    pub actors: u64,
    pub transfers: u64,
    pub choices: u64,
    pub delays: u64,
    pub iterations: u64,
    pub events: u64,
}

/// An actor that waits for another at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Blocked {
    pub actor: String,
    pub waits: String,
    pub on: Vec<String>,
    #[serde(rename = "where")]
    pub location: Option<String>,
    pub idle: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
}

/// A waiting event, a partner that it lacks, and the line of the mapping that joins them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Need {
    pub event: String,
    pub partner: String,
    pub line: String,
}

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

fn pool(
    mut stats: Vec<(ActorId, Arc<str>, Statistic)>,
    resolution: Resolution,
    end: Ticks,
) -> BTreeMap<String, Figures> {
    stats.sort_by_key(|&(actor, ..)| actor);
    let (mut samples, mut levels) = (BTreeMap::<_, Samples>::new(), BTreeMap::<_, Level>::new());
    for (_, name, statistic) in stats {
        match statistic {
            Statistic::Samples(some) => samples.entry(name).or_default().pool(&some),
            Statistic::Level(level) => levels.entry(name).or_default().pool(level, end),
        }
    }
    let mut pooled = BTreeMap::new();
    for (name, all) in samples {
        let ([p50, p90, p95, p99], mean, sd) =
            (all.percentiles([50, 90, 95, 99]), all.mean(), all.deviation());
        let (count, sum, min, max) = (all.count, all.sum, all.extremes.min, all.extremes.max);
        pooled.insert(
            name.to_string(),
            Figures::Samples { count, mean, min, max, sum, sd, p50, p90, p95, p99 },
        );
    }
    for (name, level) in levels {
        let mut name = name.to_string();
        while pooled.contains_key(&name) {
            name += " (level)";
        }
        let (mean, sum, Level { count, extremes, last, .. }) =
            (level.mean(resolution), level.sum(resolution), level);
        pooled.insert(name, Figures::Level { count, mean, min: extremes.min, max: extremes.max, sum, last });
    }
    pooled
}

fn rounding_warning(model: &Model, tally: Tally) -> Option<String> {
    let Tally { durations, vanished_durations: vanished, .. } = tally;
    (vanished > 0 && vanished >= durations / 100).then(|| {
        let tick = model.resolution.tick();
        format!("{vanished} of {durations} durations were rounded to zero; set a `resolution` finer than {tick:?} in [model]")
    })
}

impl Outcome {
    pub(crate) fn new(end: End, mut ladder: Ladder, output_hash: u64, closings: Vec<Closing>) -> Self {
        let (failure, census) = (ladder.failure.take(), ladder.census());
        let (model, metro, time) = (&*ladder.model, &ladder.metro, ladder.instant.time);
        let (now, name) = (model.resolution.time(time), |actor| model.actor(actor).name.to_string());
        let mut all = Closing::default();
        for closing in closings {
            all.tally += closing.tally;
            all.histories.extend(closing.histories);
            all.stats.extend(closing.stats);
            all.waits.extend(closing.waits);
            all.warnings.extend(closing.warnings);
        }
        all.histories.sort_unstable();
        all.waits.sort_by_key(|wait| wait.actor);
        all.warnings.sort();

        let histories = all.histories.iter().filter(|_| end != End::Error);
        let digest = histories
            .fold(output_hash, |digest, &(_, history)| hash::absorb(digest, hash::scramble(history)));

        let mut blocked = Vec::new();
        for wait in &mut all.waits {
            let mut needs = Vec::new();
            if let Some(proposal) = metro.describe(model, wait.actor) {
                (wait.operation, wait.on, needs) = proposal;
            }
            let (waits, on) = (wait.operation.clone(), wait.on.iter().copied().unique().map(name).collect());
            blocked.push(Blocked {
                actor: name(wait.actor),
                waits,
                on,
                location: wait.location.take(),
                idle: wait.idle,
                needs,
            });
        }
        let cycle = (end == End::Deadlock).then(|| find_cycle(&all.waits));

        let unwinding = all
            .warnings
            .iter()
            .map(|(actor, error)| format!("`{}` failed as it was unwound: {error}", name(*actor)));
        let mut causes =
            rounding_warning(model, all.tally).into_iter().chain(unwinding).chain(metro.warnings(model));
        let mut warnings: Vec<_> = causes.by_ref().take(MOST_WARNINGS).collect();
        warnings.extend(
            Some(causes.count()).filter(|&more| more > 0).map(|more| format!("and {more} more warnings")),
        );

        let Tally { transfers, remote_transfers, choices, delays, .. } = all.tally;
        let (actors, iterations, events) = (model.actors.len() as u64, metro.iterations, metro.events);
        Self {
            end,
            deadlock: cycle
                .as_ref()
                .map(|cycle| if cycle.is_some() { Deadlock::Cycle } else { Deadlock::Drained }),
            error: failure.map(|failure| {
                format!("`{}` failed at time {now}: {}", name(failure.actor), failure.message)
            }),
            time: now,
            digest: format!("{:016x}", hash::scramble(digest)),
            counts: Counts { actors, transfers, choices, delays, iterations, events },
            processes: census,
            stats: pool(all.stats, model.resolution, time),
            cycle: cycle.flatten().into_iter().flatten().map(name).collect(),
            blocked,
            warnings,
            remote_transfers,
        }
    }
}
