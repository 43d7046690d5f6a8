//! What a run comes to. All of it is the same on any number of nodes, but for `remote_transfers`.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use tryst_common::hash;
use tryst_common::model::Model;
use tryst_common::results::{Closing, Cutoff, End, Tally};
use tryst_common::rounding::tidy;
use tryst_common::time::Ticks;
use tryst_common::wire::Census;

use crate::deadlock::{Blocked, Judgement, judge};
use crate::placement::Profile;
use crate::statistics::{ActorFigures, Figures, Histogram, Pooled};

/// Warnings beyond this many are only counted.
const MOST_WARNINGS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Deadlock {
    /// Stuck tasks wait for each other in a circle, and not all of them are idle. Others may have gone on.
    Cycle,
    /// Nothing more can happen, and there is no such circle.
    Drained,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    pub end: End,
    pub deadlock: Option<Deadlock>,
    /// Which actor failed, when, where and why. There are then no other figures than `time` and `digest`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub time: f64,
    pub window: Window,
    pub digest: String,
    pub counts: Counts,
    pub processes: Census,
    pub stats: BTreeMap<String, Figures>,
    /// Both are for the statistics that the model names in `[statistics]`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub histograms: BTreeMap<String, Histogram>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub actor_stats: BTreeMap<String, Vec<ActorFigures>>,
    /// The tasks of one circle of waits: each waits for the next, and the last for the first.
    pub cycle: Vec<String>,
    pub blocked: Vec<Blocked>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub remote_transfers: u64,
    #[doc(hidden)]
    #[serde(skip)]
    pub profile: Option<Profile>,
}

/// The times that the statistics cover: from the `warmup` to the end, or to the `stop_time` if work ran out before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Window {
    pub from: f64,
    pub to: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    pub actors: u64,
    pub transfers: u64,
    pub choices: u64,
    pub delays: u64,
    pub iterations: u64,
    pub events: u64,
}

fn rounding_warning(model: &Model, tally: Tally) -> Option<String> {
    let Tally { durations, vanished_durations, distorted_durations, .. } = tally;
    let changes = match (vanished_durations, distorted_durations) {
        (0, 0) => return None,
        (0, some) => format!("{some} of {durations} durations changed by more than 1% when rounded to ticks"),
        (some, 0) => format!("{some} of {durations} durations were rounded to zero"),
        (some, others) => format!(
            "{some} of {durations} durations were rounded to zero, and {others} others changed by more than 1%"
        ),
    };
    Some(format!("{changes}; set a `resolution` finer than {:?} in [model]", model.resolution.tick()))
}

/// What the director knows of a run's end.
pub(crate) struct Ending {
    pub end: End,
    pub time: Ticks,
    pub output_hash: u64,
    pub census: Census,
    pub iterations: u64,
    pub events: u64,
}

fn show(digest: u64) -> String {
    format!("{:016x}", hash::scramble(digest))
}

impl Outcome {
    /// Islands may have gone beyond a failure, so only the output up to it is the same everywhere.
    pub(crate) fn failed(model: &Model, ending: Ending, error: String) -> Self {
        Self {
            end: End::Error,
            deadlock: None,
            error: Some(error),
            time: model.resolution.time(ending.time),
            window: Window::default(),
            digest: show(ending.output_hash),
            counts: Counts::default(),
            processes: Census::default(),
            stats: BTreeMap::new(),
            histograms: BTreeMap::new(),
            actor_stats: BTreeMap::new(),
            cycle: Vec::new(),
            blocked: Vec::new(),
            warnings: Vec::new(),
            remote_transfers: 0,
            profile: None,
        }
    }

    pub(crate) fn new(model: &Model, ending: Ending, mut all: Closing) -> Self {
        let (Ending { end, time, output_hash, census, iterations, events }, name) =
            (ending, |actor| model.name(actor));
        all.histories.sort_unstable();

        all.warnings.sort();
        all.unproposed.sort();
        all.unmapped.sort();
        let digest = all
            .histories
            .iter()
            .fold(output_hash, |digest, &(_, history)| hash::absorb(digest, hash::scramble(history)));
        let profile = Profile::of(model, &all);

        let unwinding = all
            .warnings
            .iter()
            .map(|(actor, error)| format!("`{}` failed as the run ended: {error}", name(*actor)));
        let unproposed = all.unproposed.into_iter().map(|(_, warning)| warning);
        let unmapped = all.unmapped.iter().unique_by(|(actor, event)| (model.actor(*actor).group, event));
        let unmapped = unmapped.filter_map(|(actor, event)| model.unmapped_warning(*actor, event));
        let cutoff = Cutoff::new(model, end, time);
        let Pooled { stats, histograms, actor_stats, warnings: unobserved } =
            Pooled::new(model, all.stats, all.totals, time, cutoff.time);
        let shown_time = |ticks| {
            let time = model.resolution.time(ticks);
            if all.tally.has_rounded && Some(ticks) != model.stop_time { tidy(time) } else { time }
        };
        let Judgement { cycle, blocked } = judge(model, all.waits, end, shown_time);
        let mut causes = model
            .warnings
            .iter()
            .cloned()
            .chain(rounding_warning(model, all.tally))
            .chain(unmapped)
            .chain(unwinding)
            .chain(unproposed)
            .chain(unobserved);
        let mut warnings: Vec<_> = causes.by_ref().take(MOST_WARNINGS).collect();
        warnings.extend(
            Some(causes.count()).filter(|&more| more > 0).map(|more| format!("and {more} more warnings")),
        );

        let Tally { transfers, remote_transfers, choices, delays, .. } = all.tally;
        Self {
            end,
            deadlock: if cycle.is_empty() {
                (end == End::Deadlock).then_some(Deadlock::Drained)
            } else {
                Some(Deadlock::Cycle)
            },
            error: None,
            time: shown_time(time),
            window: Window { from: shown_time(model.warmup.min(cutoff.time)), to: shown_time(cutoff.time) },
            digest: show(digest),
            counts: Counts {
                actors: model.actors.len() as u64,
                transfers,
                choices,
                delays,
                iterations,
                events,
            },
            processes: census,
            stats,
            histograms,
            actor_stats,
            cycle,
            blocked,
            warnings,
            remote_transfers,
            profile,
        }
    }
}
