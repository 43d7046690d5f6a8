//! Figures of a run, and what several runs say of them.

use std::str::FromStr;

use serde_json::Value as Json;

/// `time`; `cycle`, 1 or 0; a count, such as `transfers`; a statistic's mean; or one of its figures, as in `wait.p99`.
pub fn figure(summary: &Json, name: &str) -> Option<f64> {
    let part =
        || name.rsplit_once('.').and_then(|(statistic, key)| summary["stats"][statistic][key].as_f64());
    summary["stats"][name]["mean"].as_f64().or_else(part).or_else(|| match name {
        "time" => summary["time"].as_f64(),
        "cycle" => Some(f64::from(summary["deadlock"] == "cycle")),
        _ => summary["counts"][name].as_f64(),
    })
}

#[derive(Clone, Copy)]
pub struct Estimate {
    pub runs: usize,
    pub mean: f64,
    /// Half the width of Student's 95% interval; `None` of one run.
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
}

#[derive(Clone, Copy)]
pub enum Precision {
    Absolute(f64),
    Relative(f64),
}

impl Precision {
    pub fn is_met_by(self, Estimate { mean, margin, .. }: Estimate) -> bool {
        margin.is_some_and(|margin| match self {
            Self::Absolute(most) => margin <= most,
            Self::Relative(share) => margin <= share * mean.abs(),
        })
    }
}

impl FromStr for Precision {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim_end_matches('%').trim().parse().ok().filter(|&number: &f64| number > 0.0);
        let number = number.ok_or("expected a share of the mean, as in 5%, or a number above 0")?;
        Ok(if text.ends_with('%') { Self::Relative(number / 100.0) } else { Self::Absolute(number) })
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
