//! Shortens the way to a fault.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tryst_common::fingerprint::Fingerprint;

use crate::findings::{Counterexample, Fault};
use crate::judge::Faulty;
use crate::loops::Lasso;
use crate::plan::Plan;
use crate::trail::Trail;
use crate::walk::{Course, Until, Walk, Walker};

/// The effort that may go into it.
const MOST_EFFORT: u64 = 4_000_000;
/// What a run costs beside its rungs.
const RUN_EFFORT: u64 = 200;

struct Shortener<'a, 'b> {
    walker: &'a mut Walker<'b>,
    best: Faulty,
    effort: u64,
}

/// Makes as many picks and draws as it can the usual ones, and stops the run as early as it can.
pub fn shorten(walker: &mut Walker, faulty: Faulty) -> Result<Counterexample> {
    let mut shortener = Shortener { walker, best: faulty, effort: 0 };
    shortener.stop_early()?;
    loop {
        let before = shortener.size();
        shortener.simplify()?;
        shortener.stop_early()?;
        if shortener.size() >= before {
            break;
        }
    }
    let Faulty { fault, walk, other } = shortener.best;
    let (schedule, other) = (walk.schedule(), other.map(|other| other.outcome));
    Ok(Counterexample { fault, schedule, outcome: walk.outcome, other, loop_begins: None })
}

/// Where nothing is open the search has states only now and then, so its way round a loop can be many turns. This finds
/// the first turn.
pub fn tighten(walker: &mut Walker, plan: &Plan, lasso: Lasso) -> Result<Lasso> {
    let Lasso { fault, way_in, way_round } = &lasso;
    if !way_round.labels.is_empty() || !way_round.draws.is_empty() {
        return Ok(lasso);
    }
    walker.begin(None)?;
    let stepper = &mut *walker.stepper;
    way_in.lay(stepper);
    let (mut print, mut lengths) = (Fingerprint::default(), FxHashMap::default());
    for length in 1..=way_in.length + way_round.length {
        stepper.step()?;
        let is_past_all_picks = stepper.guide().forks.len() == way_in.labels.len()
            && stepper.with_draws(|draws| draws.drawn.len()) == way_in.draws.len();
        if is_past_all_picks && stepper.can_save() {
            stepper.fingerprint(&plan.view, &mut print)?;
            if let Some(first) = lengths.insert(print.finish(), length) {
                let way_round = Trail { length: length - first, ..Trail::default() };
                return Ok(Lasso {
                    fault: *fault,
                    way_in: Trail { length: first, ..way_in.clone() },
                    way_round,
                });
            }
        }
    }
    Ok(lasso)
}

fn size_of_walk(walk: &Walk) -> (u64, usize) {
    (walk.length, walk.schedule().entries())
}

impl Shortener<'_, '_> {
    fn size(&self) -> (u64, usize) {
        size_of_walk(&self.best.walk)
    }

    /// Makes a run, and keeps it if it has the same fault and is shorter. Says whether it has.
    fn attempt(&mut self, course: &Course, length: u64) -> Result<bool> {
        if self.effort > MOST_EFFORT {
            return Ok(false);
        }
        let Faulty { fault, walk: best, other } = &self.best;
        // The rung that ends a run comes to no quiescence.
        let walk =
            self.walker.follow(course, Until::Length(length + u64::from(!best.ending.is_unfinished)))?;
        self.effort += walk.effort + RUN_EFFORT;
        let has_fault = match other {
            None => walk.ending.fault == Some(*fault),
            Some(other) => {
                walk.ending.fault.is_none()
                    && walk.ending.extra_waits(&other.ending) >= best.ending.extra_waits(&other.ending)
            }
        };
        let faults = walk.drawn.iter().filter(|own| own.is_fault()).count() as u64;
        // A run that came to its end says more than one that was stopped.
        let is_as_final =
            best.ending.is_unfinished || !walk.ending.is_unfinished || matches!(fault, Fault::Property(_));
        let is_better = has_fault
            && is_as_final
            && self.walker.model.fault_budget.is_none_or(|most| faults <= most)
            && size_of_walk(&walk) < self.size();
        if is_better {
            self.best.walk = walk;
        }
        Ok(is_better)
    }

    /// Bisects the length of a run that was stopped. What is stuck or broken stays so.
    fn stop_early(&mut self) -> Result<()> {
        let mut too_short = 0;
        while self.best.walk.ending.is_unfinished && too_short + 1 < self.best.walk.length {
            let length = too_short.midpoint(self.best.walk.length);
            if !self.attempt(&self.best.walk.course.clone(), length)? {
                too_short = length;
            }
        }
        Ok(())
    }

    /// Tries to do without a stretch of picks or of draws at a time, and halves the stretch after each pass.
    fn simplify(&mut self) -> Result<()> {
        let longest = |course: &Course| course.positions.len().max(course.draws.len());
        let mut stretch = longest(&self.best.walk.course);
        while stretch > 0 && self.effort <= MOST_EFFORT {
            for edit in [clear_picks, clear_draws, drop_picks, drop_draws] {
                let mut first = 0;
                while first < longest(&self.best.walk.course) && self.effort <= MOST_EFFORT {
                    let mut course = self.best.walk.course.clone();
                    self.effort += longest(&course) as u64 / 16;
                    if !(edit(&mut course, first, stretch) && self.attempt(&course, self.best.walk.length)?) {
                        first += stretch;
                    }
                }
            }
            stretch /= 2;
        }
        Ok(())
    }
}

// Each edit says whether it has changed anything.

fn clear_picks(course: &mut Course, first: usize, count: usize) -> bool {
    course.positions.iter_mut().skip(first).take(count).map(std::mem::take).max() > Some(0)
}

fn clear_draws(course: &mut Course, first: usize, count: usize) -> bool {
    course.draws.iter_mut().skip(first).take(count).map(|(_, outcome)| std::mem::take(outcome)).max()
        > Some(0)
}

fn drop_picks(course: &mut Course, first: usize, count: usize) -> bool {
    first + count < course.positions.len() && course.positions.drain(first..first + count).count() > 0
}

fn drop_draws(course: &mut Course, first: usize, count: usize) -> bool {
    first + count < course.draws.len() && course.draws.drain(first..first + count).count() > 0
}
