//! Finds the durations inside a range at which the order of a run's events changes.
//!
//! A shorter job can make another one later, so the ends of a range need not be its worst cases. Between two durations
//! that give the same order, though, every time moves evenly. So each draw of a few runs is bisected, with all else held
//! fixed, down to the ticks on both sides of each change.

use anyhow::Result;
use tryst_common::hash;
use tryst_common::schedule::Outcomes;

use crate::plan::{NARROW_SPAN, Spans};
use crate::walk::{Course, RUNG_EFFORT, Walk, Walker};

/// The most outcomes that are kept for one range.
const MOST_OUTCOMES: usize = 24;
/// How many of a run's draws from one range are bisected.
const MOST_DRAWS: usize = 6;
/// For how many quiescences after a draw the order is compared.
const HORIZON: u64 = 300;

pub struct Bisection<'a, 'b> {
    pub walker: &'a mut Walker<'b>,
    pub spans: Spans,
    /// The effort that it may still take.
    pub effort_left: u64,
}

impl Bisection<'_, '_> {
    /// Bisects the first draws of a run.
    pub fn look_into(&mut self, walk: &Walk) -> Result<()> {
        let mut counts = std::collections::BTreeMap::<_, usize>::new();
        for (position, drawn) in walk.drawn.iter().enumerate() {
            let Outcomes::Span(ticks) = drawn.outcomes else { continue };
            let count = counts.entry((drawn.actor, ticks)).or_default();
            *count += 1;
            if ticks > NARROW_SPAN && *count <= MOST_DRAWS && self.effort_left > 0 {
                self.bisect(&mut walk.course.clone(), position, ticks)?;
            }
        }
        Ok(())
    }

    fn bisect(&mut self, course: &mut Course, draw: usize, ticks: u64) -> Result<()> {
        let range = (course.draws[draw].0, ticks);
        let mut stretches =
            vec![[(0, self.order_with(course, draw, 0)?), (ticks, self.order_with(course, draw, ticks)?)]];
        while let Some([low, high]) = stretches.pop() {
            let found = self.spans.entry(range).or_default();
            if low.1 == high.1 || found.len() >= MOST_OUTCOMES || self.effort_left == 0 {
                continue;
            }
            if high.0 - low.0 == 1 {
                found.extend([low.0, high.0].into_iter().filter(|&outcome| 0 < outcome && outcome < ticks));
                found.sort_unstable();
                found.dedup();
                continue;
            }
            let outcome = low.0.midpoint(high.0);
            let middle = (outcome, self.order_with(course, draw, outcome)?);
            stretches.extend([[low, middle], [middle, high]]);
        }
        self.spans.retain(|_, found| !found.is_empty());
        Ok(())
    }

    /// A hash of who runs at each rung and of when time moves on, if one of a course's draws has this outcome.
    fn order_with(&mut self, course: &mut Course, draw: usize, outcome: u64) -> Result<u64> {
        course.draws[draw].1 = outcome;
        self.walker.lay(course)?;
        let stepper = &mut *self.walker.stepper;
        let (mut order, mut left) = (0, HORIZON);
        let mut before = (stepper.time(), stepper.histories());
        while left > 0 && self.effort_left > 0 && stepper.step()?.is_none() {
            let after = (stepper.time(), stepper.histories());
            let moved =
                (0..).zip(&after.1).filter(|&(actor, history)| before.1.get(actor as usize) != Some(history));
            let begun = hash::absorb(order, 1 + u64::from(after.0 > before.0));
            order = moved.fold(hash::scramble(begun), |order, (actor, _)| hash::absorb(order, actor));
            left -= u64::from(stepper.with_draws(|draws| draws.drawn.len() > draw));
            self.effort_left = self.effort_left.saturating_sub(RUNG_EFFORT + after.1.len() as u64 / 16);
            before = after;
        }
        Ok(order)
    }
}
