//! Notes the running sums of a node's statistics at even intervals, however long the run turns out to be.

use std::collections::BTreeMap;

use tryst_common::level::Level;
use tryst_common::slices::Slices;
use tryst_common::stats::Samples;
use tryst_common::text::to_digits;
use tryst_common::time::{Resolution, Ticks};

/// With more marks than this, every other one is dropped and the slices become twice as long.
const MOST_MARKS: u64 = 48;
/// A node with more statistics than this keeps no slices, since each mark copies them all.
const MOST_STATISTICS: usize = 2000;

/// The running sums at the end of a slice, by the statistics' positions.
struct Mark {
    /// Each one's sum and count.
    samples: Vec<(f64, u64)>,
    areas: Vec<f64>,
}

pub(super) struct Slicer {
    start: Ticks,
    length: Ticks,
    marks: Vec<Mark>,
}

impl Slicer {
    pub fn new(start: Ticks, grain: Ticks) -> Self {
        Self { start, length: grain.max(1), marks: Vec::new() }
    }

    pub fn next_mark(&self) -> Ticks {
        self.start.saturating_add(self.length.saturating_mul(self.marks.len() as u64 + 1))
    }

    /// Makes the marks up to `now`, at which nothing has happened yet. Returns `false` if there are too many statistics.
    pub fn mark_until(&mut self, now: Ticks, samples: &[Samples], levels: &[Level]) -> bool {
        if samples.len() + levels.len() > MOST_STATISTICS {
            return false;
        }
        while now.saturating_sub(self.start) / self.length > MOST_MARKS {
            self.length *= 2;
            self.marks = std::mem::take(&mut self.marks).into_iter().skip(1).step_by(2).collect();
        }
        while self.next_mark() <= now {
            let time = self.next_mark();
            self.marks.push(Mark {
                samples: samples.iter().map(|own| (own.sum, own.count)).collect(),
                areas: levels.iter().map(|own| own.area_until(time)).collect(),
            });
        }
        true
    }

    /// Pools the statistics by name. `samples` and `levels` have the positions of those of each name.
    pub fn close(
        &self,
        samples: BTreeMap<&str, Vec<usize>>,
        levels: BTreeMap<&str, Vec<usize>>,
        resolution: Resolution,
    ) -> Slices {
        let of_levels = levels.into_iter().map(|(name, own)| {
            let area = |mark: &Mark| own.iter().filter_map(|&level| mark.areas.get(level)).sum();
            (
                name,
                means(self.marks.iter().zip(1u64..).map(|(mark, count)| (area(mark), count * self.length))),
            )
        });
        let of_samples = samples.into_iter().map(|(name, own)| {
            let sums = |mark: &Mark| {
                let parts = own.iter().filter_map(|&samples| mark.samples.get(samples));
                parts.fold((0.0, 0), |all, part| (all.0 + part.0, all.1 + part.1))
            };
            (name, means(self.marks.iter().map(sums)))
        });
        Slices {
            from: resolution.time(self.start),
            length: resolution.time(self.length),
            means: of_levels.chain(of_samples).map(|(name, means)| (name.to_owned(), means)).collect(),
        }
    }
}

/// Takes a running sum and its running weight at each mark. Four digits are enough to see a drift.
fn means(running: impl Iterator<Item = (f64, u64)>) -> Vec<Option<f64>> {
    let mut before = (0.0, 0);
    let mean = |(sum, weight)| {
        let (sum_before, weight_before) = std::mem::replace(&mut before, (sum, weight));
        (weight > weight_before).then(|| to_digits((sum - sum_before) / (weight - weight_before) as f64, 4))
    };
    running.map(mean).collect()
}
