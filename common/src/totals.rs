//! The least and the greatest sum of the levels that several actors keep under one name. No actor's own
//! extremes show those, so the sum is followed change by change. It is kept in fixed point, where
//! the order of additions does not matter.

use serde::{Deserialize, Serialize};

use crate::distribution::Extremes;
use crate::mapping::Name;
use crate::time::Ticks;

/// The fixed point's 1.
const UNIT: f64 = (1u128 << 64) as f64;

/// Sums of these sizes neither overflow nor lose their digits.
pub(crate) const EXACT_SIZES: std::ops::Range<f64> = 1e-12..1e18;

/// How much a level has grown, in fixed point.
#[inline]
pub fn growth(before: f64, after: f64) -> i128 {
    ((after * UNIT) as i128).wrapping_sub((before * UNIT) as i128)
}

/// What one node's actors added to a total at one time.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TotalChange {
    /// When the levels changed.
    pub time: Ticks,
    /// The name that the levels share.
    pub name: Name,
    /// The change in their sum, as [`growth`] gives it.
    pub growth: i128,
}

/// The sum of the levels that share a name, and the extremes that it has reached.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Total {
    sum: i128,
    since: Ticks,
    least: i128,
    greatest: i128,
}

impl Total {
    /// A sum of 0, whose extremes are measured from `start` on.
    pub fn new(start: Ticks) -> Self {
        Self { sum: 0, since: start, least: i128::MAX, greatest: i128::MIN }
    }

    /// Changes the sum. Changes must come in the order of their times.
    ///
    /// A sum counts towards the extremes only if it lasts, since one actor's rise and another's fall at the
    /// same time have no order.
    #[inline]
    pub fn add(&mut self, now: Ticks, growth: i128) {
        if now > self.since {
            self.least = self.least.min(self.sum);
            self.greatest = self.greatest.max(self.sum);
            self.since = now;
        }
        self.sum = self.sum.wrapping_add(growth);
    }

    /// The least and the greatest sum so far, the present one included.
    pub fn extremes(&self) -> Extremes {
        Extremes {
            min: self.least.min(self.sum) as f64 / UNIT,
            max: self.greatest.max(self.sum) as f64 / UNIT,
        }
    }
}
