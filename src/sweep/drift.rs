//! Tells whether a sweep's statistics have settled, and if not, what warm-up they need.
//!
//! Each run keeps its means by slices of time. Their average over the seeds shows how a statistic moves, and White's MSER
//! rule picks the slices to drop. That is advised only if the seeds agree that it changes the mean.

use serde::Deserialize;
use serde_json::Value as Json;
use tryst_common::model::Model;
use tryst_common::slices::Slices;
use tryst_common::text::{brief, some_varied, to_digits};
use tryst_common::time::Ticks;
use tryst_coordinator::{Outcome, slices_of};

use super::figures::Estimate;

/// The key of the slices in a run's summary.
pub const KEY: &str = "slices";
/// The most statistics whose slices a run keeps.
const MOST_STATISTICS: usize = 30;
const FEWEST_SLICES: usize = 8;
const FEWEST_RUNS: usize = 5;
/// A sweep tests many statistics and points, so each test must seldom err.
const CONFIDENCE: f64 = 0.9995;
/// A start that shifts the mean by less than this share is left alone.
const LEAST_BIAS: f64 = 0.01;
/// The least share by which the last quarter of a run must differ from the one before, to count as still moving.
const LEAST_LATE_CHANGE: f64 = 0.1;

/// The ticks of which a slice must be a multiple, so that a timetable that repeats is not taken for a drift.
///
/// It is `None` if the model follows a log or a timetable once, and has no warm-up. It is then not meant to settle.
pub fn grain(model: &Model) -> Option<Ticks> {
    let mut tables = model.settings.iter().map(|settings| &settings.params).chain([&model.params]);
    let periods = tables.clone().filter_map(|params| params.get("repeat_every")?.as_float());
    let longest = periods.filter_map(|period| model.resolution.ticks(period, 0).ok()).max();
    let has_timetable =
        tables.any(|params| ["rates", "capacities", "rows"].iter().any(|name| params.get(name).is_some()));
    longest.or((!has_timetable || model.warmup > 0).then_some(1))
}

/// The slices of some of a run's statistics that vary.
pub fn slices_to_keep(outcome: &Outcome) -> Option<Slices> {
    let mut slices = slices_of(outcome)?.clone();
    let varies =
        |means: &[Option<f64>]| means.len() >= FEWEST_SLICES && means.iter().any(|mean| *mean != means[0]);
    let varying =
        slices.means.into_iter().filter(|(name, means)| outcome.stats.contains_key(name) && varies(means));
    slices.means =
        some_varied(Vec::from_iter(varying), |own| &own.0, MOST_STATISTICS).0.into_iter().collect();
    (!slices.means.is_empty()).then_some(slices)
}

/// How one statistic of one point has not settled.
pub enum Drift {
    /// Its mean is off by the share `bias`, and it has settled by the time `warmup`.
    AtTheStart { has_warmup: bool, bias: f64, warmup: f64 },
    /// It still moves, from the first of these means to the second, as the run ends.
    ToTheEnd([f64; 2]),
}

impl Drift {
    /// The greatest is the one to report.
    pub fn gravity(&self) -> f64 {
        match self {
            Self::AtTheStart { warmup, .. } => *warmup,
            Self::ToTheEnd(_) => f64::INFINITY,
        }
    }

    /// A remark for below the table. `subject` names the statistic and its point.
    pub fn describe(&self, subject: &str) -> String {
        match *self {
            Self::AtTheStart { has_warmup, bias, warmup } => {
                let way = if bias < 0.0 { "low" } else { "high" };
                let effect = format!("makes its mean {}% too {way}", brief(to_digits(100.0 * bias.abs(), 2)));
                let setting = format!("`warmup = {}`", brief(warmup));
                match has_warmup {
                    true => format!(
                        "warning: {subject} is still drifting as the warm-up ends, which {effect}; set {setting} in [model]"
                    ),
                    false => format!(
                        "note: the start of {subject} {effect} for a steady state; to study that, set {setting} in [model]"
                    ),
                }
            }
            Self::ToTheEnd([before, last]) => format!(
                "warning: {subject} is still moving as the run ends, from {} to {} in its last two quarters, so its mean depends on \
                 the run's length; if the load is meant to be steady, the model is overloaded or the run is too short",
                brief(to_digits(before, 3)),
                brief(to_digits(last, 3))
            ),
        }
    }
}

/// The slices of one point's runs.
pub struct Ensemble {
    runs: Vec<Slices>,
    /// The longest of the runs' slices. Shorter ones are joined to this length.
    length: f64,
}

fn mean_of(means: &[Option<f64>]) -> Option<f64> {
    Some(Estimate::of(means.iter().flatten().copied())?.mean)
}

impl Ensemble {
    pub fn of<'a>(summaries: impl Iterator<Item = &'a Json>) -> Self {
        let runs: Vec<_> =
            summaries.filter_map(|summary| Slices::deserialize(summary.get(KEY)?).ok()).collect();
        Self { length: runs.iter().map(|run| run.length).fold(0.0, f64::max), runs }
    }

    /// Each run's means of a statistic, in the slices that all have.
    fn series(&self, name: &str) -> Option<Vec<Vec<Option<f64>>>> {
        let joined = |run: &Slices| {
            let count = ((self.length / run.length).round() as usize).max(1);
            Some(run.means.get(name)?.chunks_exact(count).map(mean_of).collect::<Vec<_>>())
        };
        let mut series: Vec<_> = self.runs.iter().filter_map(joined).collect();
        let count = series.iter().map(Vec::len).min()?;
        series.iter_mut().for_each(|means| means.truncate(count));
        (count >= FEWEST_SLICES && series.len() >= FEWEST_RUNS).then_some(series)
    }

    pub fn drift(&self, name: &str) -> Option<Drift> {
        let series = self.series(name)?;
        let count = series[0].len();
        // The means over two ranges of slices, if the runs agree that they differ by at least a share.
        let differing = |ranges: [std::ops::Range<usize>; 2], share: f64| {
            let means =
                |run: &Vec<_>| Some([mean_of(&run[ranges[0].clone()])?, mean_of(&run[ranges[1].clone()])?]);
            let pairs: Vec<_> = series.iter().filter_map(means).collect();
            let gap = Estimate::at_confidence(pairs.iter().map(|[one, other]| one - other), CONFIDENCE)?;
            let other = Estimate::of(pairs.iter().map(|[_, other]| *other))?.mean;
            (gap.mean.abs() > gap.margin?.max(share * other.abs())).then_some([other + gap.mean, other])
        };
        let quarter = count / 4;
        if let Some(means) =
            differing([count - 2 * quarter..count - quarter, count - quarter..count], LEAST_LATE_CHANGE)
        {
            return Some(Drift::ToTheEnd(means));
        }
        let across_runs = |slice: usize| Some(Estimate::of(series.iter().filter_map(|run| run[slice]))?.mean);
        let dropped = slices_to_drop(&(0..count).map(across_runs).collect::<Vec<_>>());
        let [whole, settled] = differing([0..count, dropped..count], LEAST_BIAS)?;
        let from = self.runs[0].from;
        Some(Drift::AtTheStart {
            has_warmup: from > 0.0,
            bias: (whole - settled) / settled.abs().max(whole.abs()),
            // The rule stops where the drift sinks into the noise, which is a little early.
            warmup: to_digits(from + 1.5 * dropped as f64 * self.length, 2),
        })
    }
}

/// MSER: the number of first slices, up to half, without which the mean of the rest has the least standard error.
fn slices_to_drop(means: &[Option<f64>]) -> usize {
    let error = |dropped: &usize| {
        let rest = &means[*dropped..];
        let Some(mean) = mean_of(rest) else { return f64::INFINITY };
        let squares: Vec<_> = rest.iter().flatten().map(|own| (own - mean).powi(2)).collect();
        squares.iter().sum::<f64>() / (squares.len() as f64).powi(2)
    };
    (0..=means.len() / 2).min_by(|a, b| error(a).total_cmp(&error(b))).unwrap_or(0)
}
