//! Looks up a figure in a run's summary by its name, and estimates it from several runs.

use serde_json::Value as Json;

/// The figures that are 0, and not missing, for a statistic that has no sample.
const TOTALS: [&str; 5] = ["count", "sum", "open", "oldest", "open_sum"];

/// Splits `wait.p99` into the statistic and the key. A statistic's own name, which may contain dots, stands
/// for its mean.
pub fn split_name<'a>(summary: &Json, name: &'a str) -> (&'a str, &'a str) {
    name.rsplit_once('.').filter(|_| summary["stats"].get(name).is_none()).unwrap_or((name, "mean"))
}

/// The figure `name` of one run. The name is `time`, `cycle` (1 if the run ended in a circle of waits, else
/// 0), a count such as `transfers`, a statistic for its mean, or a statistic with a key such as `wait.p99`.
pub fn figure(summary: &Json, name: &str) -> Option<f64> {
    let (statistic, key) = split_name(summary, name);
    summary["stats"][statistic][key].as_f64().or_else(|| match name {
        "time" => summary["time"].as_f64(),
        "cycle" => Some(f64::from(ends_in_circle(summary))),
        _ if TOTALS.contains(&key) => Some(0.0),
        _ => summary["counts"][name].as_f64(),
    })
}

/// As [`figure`], but a mean, sum or percentile is raised to what the waits still open at the run's end would
/// make it. Otherwise a design that never serves some tasks would look fast.
pub fn figure_with_open(summary: &Json, name: &str) -> Option<f64> {
    let (statistic, key) = split_name(summary, name);
    let part = |key: &str| summary["stats"][statistic][key].as_f64().unwrap_or(0.0);
    let open = part("open");
    let all = open + part("count");
    let percentile = key.strip_prefix('p').and_then(|percentage| percentage.parse::<f64>().ok());
    let bound = match key {
        _ if open == 0.0 => None,
        "mean" => Some((part("sum") + part("open_sum")) / all),
        "sum" => Some(part("sum") + part("open_sum")),
        // If the percentile falls among the open waits, their mean age stands in for it.
        _ => percentile
            .filter(|percentage| open > all * (1.0 - percentage / 100.0))
            .map(|_| part("open_sum") / open),
    };
    figure(summary, name).into_iter().chain(bound).reduce(f64::max)
}

pub fn ends_in_circle(summary: &Json) -> bool {
    summary["deadlock"] == "cycle"
}

/// What several runs say of one figure.
#[derive(Clone, Copy)]
pub struct Estimate {
    /// How many runs had the figure.
    pub runs: usize,
    pub mean: f64,
    /// Half the width of the 95% confidence interval, by Student's t. `None` for a single run, and for a
    /// maximum or minimum.
    pub margin: Option<f64>,
}

impl Estimate {
    /// The mean of the figures, or `None` if there is none.
    pub fn of(figures: impl Iterator<Item = f64>) -> Option<Self> {
        let figures: Vec<_> = figures.collect();
        let first = *figures.first()?;
        let n = figures.len() as f64;
        // Summing offsets from the first figure makes the mean of equal figures exact.
        let mean = first + figures.iter().map(|figure| figure - first).sum::<f64>() / n;
        let variance = figures.iter().map(|figure| (figure - mean).powi(2)).sum::<f64>() / (n - 1.0);
        let margin = (n > 1.0).then(|| distrs::StudentsT::ppf(0.975, n - 1.0) * (variance / n).sqrt());
        Some(Self { runs: figures.len(), mean, margin })
    }

    /// The greatest or the least of the figures, in place of their mean.
    pub fn of_extreme(figures: impl Iterator<Item = f64>, pick: fn(f64, f64) -> f64) -> Option<Self> {
        let figures: Vec<_> = figures.collect();
        Some(Self { runs: figures.len(), mean: figures.into_iter().reduce(pick)?, margin: None })
    }
}

/// For each point, whether it is on the Pareto front: no other point is as low in every cost and lower in
/// one. A point without costs is not on it.
pub fn pareto_front(costs: &[Option<Vec<f64>>]) -> Vec<bool> {
    let mut sorted: Vec<_> =
        costs.iter().enumerate().filter_map(|(point, costs)| Some((costs.as_ref()?, point))).collect();
    // In this order a point can be beaten only by an earlier one.
    sorted.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let mut is_on_front = vec![false; costs.len()];
    let mut front = Vec::<&Vec<f64>>::new();
    for (own, point) in sorted {
        let beats =
            |other: &&Vec<f64>| *other != own && other.iter().zip(own).all(|(other, own)| other <= own);
        if !front.iter().any(beats) {
            is_on_front[point] = true;
            front.push(own);
        }
    }
    is_on_front
}
