//! Steers a run by a [`Schedule`], or for the explorer by a [`Guide`].
//!
//! A steered round commits a single step, so any choice may overtake any other, and meetings that compete are
//! picked one by one. Where several steps are allowed the run is at a *fork*.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tryst_common::hash;
use tryst_common::schedule::Schedule;
use tryst_common::time::{InstantKey, Ticks};

use crate::guide::Guide;

/// Something that could happen next: a rendezvous, a meeting, the start of a job, a task's turn or a timeout.
pub(crate) struct Step {
    pub members: SmallVec<[Member; 2]>,
    /// Since when the step has been possible.
    pub since: InstantKey,
}

/// A chooser's part in a step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Member {
    pub chooser: u64,
    /// Tells the branch that the chooser would take from its others.
    pub branch: u64,
    /// A step is allowed only if each member's preference is the least that its chooser has. So a chooser
    /// keeps to its policy: it takes the first branch listed, or one of those that are ready since the
    /// earliest time.
    pub preference: (i128, u64),
}

impl Step {
    /// Names the step, whichever way the run has come to it.
    pub fn label(&self) -> u64 {
        let add = |label, member: &Member| {
            hash::scramble(hash::absorb(hash::absorb(label, member.chooser), member.branch))
        };
        self.members.iter().fold(1, add)
    }
}

/// The positions of the steps that the choosers' policies allow, with the one that has waited longest first.
pub(crate) fn allowed(steps: &[Step]) -> Vec<usize> {
    let members = || steps.iter().flat_map(|step| &step.members);
    let mut allowed: Vec<_> = (0..steps.len()).collect();
    if members().any(|member| member.preference != steps[0].members[0].preference) {
        let mut best = FxHashMap::default();
        for member in members() {
            let preference = best.entry(member.chooser).or_insert(member.preference);
            *preference = member.preference.min(*preference);
        }
        let is_allowed = |&step: &usize| {
            steps[step].members.iter().all(|member| best[&member.chooser] == member.preference)
        };
        // If the choosers' preferences conflict, any of them may have its way.
        if allowed.iter().any(is_allowed) {
            allowed.retain(is_allowed);
        }
    }
    allowed.sort_by_key(|&step| (steps[step].since, &steps[step].members));
    allowed
}

pub(crate) struct Steering {
    picks: BTreeMap<u64, u32>,
    /// The run is stopped after so many rungs.
    pub end: Option<u64>,
    /// How many forks the run has passed.
    forks: u64,
    /// Whether the schedule has named a step that its fork does not have.
    pub is_misfit: bool,
    /// Picks in place of the schedule, if the explorer makes this run.
    pub guide: Option<Guide>,
}

impl Steering {
    pub fn new(schedule: &Schedule) -> Self {
        Self { picks: schedule.picks.clone(), end: schedule.end, forks: 0, is_misfit: false, guide: None }
    }

    /// Picks one of the steps that could be taken, and gives its position; `None` if there are none.
    pub fn pick(&mut self, steps: &[Step], now: Ticks) -> Option<usize> {
        let allowed = allowed(steps);
        let options = allowed.iter().map(|&step| &steps[step]);
        Some(allowed[self.pick_among(options, now)?])
    }

    /// The same among steps that are all allowed, and in their order.
    pub fn pick_among<'a>(
        &mut self,
        steps: impl ExactSizeIterator<Item = &'a Step> + Clone,
        now: Ticks,
    ) -> Option<usize> {
        let last = steps.len().checked_sub(1)?;
        if let Some(guide) = &mut self.guide {
            let labels = steps.clone().map(Step::label).collect();
            let choosers_of =
                |taken| steps.skip(taken).take(1).flat_map(|step| &step.members).map(|member| member.chooser);
            return Some(guide.pick(labels, choosers_of, now));
        }
        if last == 0 {
            return Some(0);
        }
        let pick = self.picks.get(&self.forks).map_or(0, |&pick| pick as usize);
        self.forks += 1;
        self.is_misfit |= pick > last;
        Some(pick.min(last))
    }
}
