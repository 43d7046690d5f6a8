//! Figures of a run, and what several runs say of them.

use serde_json::Value as Json;

/// The figures that are 0 for a statistic that has no sample.
const TOTALS: [&str; 5] = ["count", "sum", "open", "oldest", "open_sum"];

/// A figure's statistic, and which of that one's figures it is.
pub fn split<'a>(summary: &Json, name: &'a str) -> (&'a str, &'a str) {
    name.rsplit_once('.').filter(|_| summary["stats"].get(name).is_none()).unwrap_or((name, "mean"))
}

/// `time`; `cycle`, 1 or 0; a count, such as `transfers`; a statistic's mean; or one of its figures, as in `wait.p99`.
pub fn figure(summary: &Json, name: &str) -> Option<f64> {
    let (statistic, key) = split(summary, name);
    summary["stats"][statistic][key].as_f64().or_else(|| match name {
        "time" => summary["time"].as_f64(),
        "cycle" => Some(f64::from(ends_in_circle(summary))),
        _ if TOTALS.contains(&key) => Some(0.0),
        _ => summary["counts"][name].as_f64(),
    })
}

/// As [`figure`], but a mean or a percentile is no less than what the waits that are still open would make it.
pub fn figure_with_open(summary: &Json, name: &str) -> Option<f64> {
    let (statistic, key) = split(summary, name);
    let part = |key: &str| summary["stats"][statistic][key].as_f64().unwrap_or(0.0);
    let (open, all) = (part("open"), part("open") + part("count"));
    let percentile = key.strip_prefix('p').and_then(|percentage| percentage.parse::<f64>().ok());
    let bound = match key {
        _ if open == 0.0 => None,
        "mean" => Some((part("sum") + part("open_sum")) / all),
        "sum" => Some(part("sum") + part("open_sum")),
        // Their mean age stands in for a percentile that falls among them.
        _ => percentile
            .filter(|percentage| open > all * (1.0 - percentage / 100.0))
            .map(|_| part("open_sum") / open),
    };
    figure(summary, name).into_iter().chain(bound).reduce(f64::max)
}

pub fn ends_in_circle(summary: &Json) -> bool {
    summary["deadlock"] == "cycle"
}

#[derive(Clone, Copy)]
pub struct Estimate {
    pub runs: usize,
    pub mean: f64,
    /// Half the width of Student's 95% interval; `None` of one run, and of an extreme.
    pub margin: Option<f64>,
}

impl Estimate {
    pub fn of(figures: impl Iterator<Item = f64>) -> Option<Self> {
        let figures: Vec<_> = figures.collect();
        let (first, n) = (*figures.first()?, figures.len() as f64);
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

/// Whether each point is on the Pareto front: no other is as low in every cost, and lower in one.
pub fn front(costs: &[Option<Vec<f64>>]) -> Vec<bool> {
    let mut sorted: Vec<_> =
        costs.iter().enumerate().filter_map(|(point, costs)| Some((costs.as_ref()?, point))).collect();
    sorted.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let (mut is_on, mut best) = (vec![false; costs.len()], Vec::<&Vec<f64>>::new());
    for (own, point) in sorted {
        is_on[point] =
            !best.iter().any(|other| *other != own && other.iter().zip(own).all(|(other, own)| other <= own));
        best.extend(is_on[point].then_some(own));
    }
    is_on
}
