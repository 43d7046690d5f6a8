//! Estimates a figure from several runs, and finds the points that no other beats.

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
        Self::at_confidence(figures, 0.95)
    }

    /// As [`Self::of`], with a margin for another confidence than 95%.
    pub fn at_confidence(figures: impl Iterator<Item = f64>, confidence: f64) -> Option<Self> {
        let figures: Vec<_> = figures.collect();
        let first = *figures.first()?;
        let n = figures.len() as f64;
        // Summing offsets from the first figure makes the mean of equal figures exact.
        let mean = first + figures.iter().map(|figure| figure - first).sum::<f64>() / n;
        let variance = figures.iter().map(|figure| (figure - mean).powi(2)).sum::<f64>() / (n - 1.0);
        let margin = (n > 1.0)
            .then(|| distrs::StudentsT::ppf(0.5 + confidence / 2.0, n - 1.0) * (variance / n).sqrt());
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
