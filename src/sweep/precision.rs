//! Decides whether a point has had enough seeds to meet `--precision`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::figures::Estimate;

/// The fewest runs that can meet a precision. An interval from fewer is too often narrow by luck.
const FEWEST_RUNS: usize = 30;
/// If fewer runs than this differ from the commonest value, the figure measures a rare event, and the runs so
/// far understate its spread.
const FEWEST_UNUSUAL: usize = 10;
/// The fewest runs for such a figure. An event that is absent from this many has a chance under 1%, with 95%
/// confidence.
const RUNS_FOR_THE_RARE: usize = 300;

/// The widest margin that a figure's confidence interval may have.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Precision {
    /// In the figure's own units.
    Absolute(f64),
    /// As a fraction of the figure's mean.
    Relative(f64),
}

impl Precision {
    /// Whether these values of a figure, in the order of their seeds, are enough. The first two thirds must
    /// meet the precision too, so that the sweep does not stop just when the interval happens to be narrow.
    pub fn is_met_by(self, figures: &[f64]) -> bool {
        let mut sorted = figures.to_vec();
        sorted.sort_by(f64::total_cmp);
        let commonest = sorted.chunk_by(|a, b| a == b).map(<[f64]>::len).max().unwrap_or(0);
        let needed = if figures.len() - commonest < FEWEST_UNUSUAL { RUNS_FOR_THE_RARE } else { FEWEST_RUNS };
        figures.len() >= needed
            && self.holds_for(figures)
            && self.holds_for(&figures[..figures.len() * 2 / 3])
    }

    fn holds_for(self, figures: &[f64]) -> bool {
        let Some(Estimate { mean, margin: Some(margin), .. }) = Estimate::of(figures.iter().copied()) else {
            return false;
        };
        match self {
            Self::Absolute(most) => margin <= most,
            Self::Relative(share) => mean != 0.0 && margin <= share * mean.abs(),
        }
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
