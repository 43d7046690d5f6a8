//! Judges the end of a run beside those of the others: by who else is left waiting, and which figures come out.

use anyhow::Result;

use crate::ending::Ending;
use crate::findings::{Fault, Findings};
use crate::waiting::{left_waiting, place_of};
use crate::walk::Walk;

/// A run with a fault, before it is shortened.
pub struct Faulty {
    pub fault: Fault,
    pub walk: Walk,
    /// For tasks left waiting: a run that frees them.
    pub other: Option<Walk>,
}

/// How much an ending says.
#[derive(Clone, Copy, PartialEq)]
pub enum Weight {
    /// The run has ended, or has come to states that it can never leave.
    Final,
    /// It was stopped. A task that is stuck stays so, but one that is free might still have got stuck.
    CutShort,
}

#[derive(Default)]
pub struct Judge {
    /// The first final run. Every other must leave the same tasks waiting.
    reference: Option<Walk>,
}

impl Judge {
    /// Adds an ending to the findings. `replay` makes its run again, which is needed only if it shows something new.
    pub fn take(
        &mut self,
        findings: &mut Findings,
        (ending, weight, is_of_own_seed): (&Ending, Weight, bool),
        replay: impl FnOnce() -> Result<Walk>,
    ) -> Result<Option<Faulty>> {
        findings.runs += 1;
        findings.reaches_limit |= ending.reaches_limit;
        findings.awaited_at_end |= ending.awaited;
        if let Some(fault) = ending.fault {
            return Ok(Some(Faulty { fault, walk: replay()?, other: None }));
        }
        findings.cut_short += u64::from(weight == Weight::CutShort);
        if let Some(first) = &self.reference {
            let freed = if weight == Weight::Final { first.ending.extra_waits(ending) } else { 0 };
            let stranded = ending.extra_waits(&first.ending);
            if stranded + freed > 0 {
                let (own, first) = (replay()?, self.reference.take().expect("it is there"));
                let (walk, other) = if stranded > freed { (own, first) } else { (first, own) };
                return Ok(Some(Faulty { fault: Fault::LeftWaiting, walk, other: Some(other) }));
            }
        }
        let figures = if is_of_own_seed { &ending.figures[..] } else { &[] };
        let is_first = self.reference.is_none() && weight == Weight::Final;
        let has_new_wait = ending.left_waiting.iter().any(|place| !findings.left_waiting.contains_key(place));
        if !is_first
            && !has_new_wait
            && !figures.iter().any(|(name, figure)| side_passed(findings, name, *figure).is_some())
        {
            return Ok(None);
        }
        let walk = replay()?;
        for wait in left_waiting(&walk.outcome) {
            findings.left_waiting.entry(place_of(wait)).or_insert_with(|| wait.clone());
        }
        let schedule = walk.schedule();
        for (name, figure) in figures {
            if let Some(side) = side_passed(findings, name, *figure) {
                let found = (*figure, schedule.clone());
                findings.ranges.entry(name.clone()).or_insert_with(|| [found.clone(), found.clone()])[side] =
                    found.clone();
            }
        }
        if is_first {
            self.reference = Some(walk);
        }
        Ok(None)
    }
}

/// 0 if a figure is the least so far or the first, and 1 if it is the greatest.
fn side_passed(findings: &Findings, name: &str, figure: f64) -> Option<usize> {
    let Some([least, greatest]) = findings.ranges.get(name) else { return Some(0) };
    // Sums taken in another order differ in their last bits.
    let slack = 1e-9 * figure.abs();
    [figure < least.0 - slack, figure > greatest.0 + slack].iter().position(|&is_passed| is_passed)
}
