//! Steers a run by a [`Schedule`], which is how the explorer tries other orders than the usual one.
//!
//! Under a schedule each round commits a single step, so any choice may overtake any other, and meetings that
//! compete are picked one by one. Where several steps are allowed the run is at a *fork*, and the schedule
//! says which to take.

use rustc_hash::FxHashMap;
use tryst_common::hash;
use tryst_common::schedule::Schedule;
use tryst_common::time::{InstantKey, Ticks};

/// The way that an explorer's run has taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Path {
    /// The forks that it has passed, in order.
    pub forks: Vec<Fork>,
    /// The rungs that it has taken and the steps that it has considered, added up.
    pub effort: u64,
    /// Whether it was stopped for taking more effort than it was allowed.
    pub is_cut_short: bool,
    /// Whether the schedule named a step that its fork does not have.
    pub is_misfit: bool,
}

/// A point at which a run could have taken several steps.
#[derive(Clone, Debug, PartialEq)]
pub struct Fork {
    /// The step that it took.
    pub pick: u32,
    /// For each step, a hash of the state that it leads to.
    pub states: Vec<u64>,
}

/// Something that could happen next: a rendezvous, a meeting or the start of a job.
pub(crate) struct Step {
    pub members: Vec<Member>,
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

pub(crate) struct Steering {
    schedule: Schedule,
    /// How many forks the run has passed.
    forks: u64,
    /// By chooser: a hash of the branches that it has taken. Processes are deterministic but for their
    /// choices, so these make up the run's whole state.
    histories: FxHashMap<u64, u64>,
    /// A hash of all the histories, which does not depend on the order of independent steps.
    state: u64,
    pub path: Path,
}

impl Steering {
    pub fn new(schedule: &Schedule) -> Self {
        Self {
            schedule: schedule.clone(),
            forks: 0,
            histories: FxHashMap::default(),
            state: 0,
            path: Path::default(),
        }
    }

    /// Whether the explorer makes this run, and so wants its path.
    pub fn is_searching(&self) -> bool {
        self.schedule.search.is_some()
    }

    /// Adds to the run's effort, and says whether it may go on.
    pub fn spend(&mut self, effort: u64) -> bool {
        self.path.effort += effort;
        self.path.is_cut_short = self.schedule.search.is_some_and(|search| self.path.effort > search.effort);
        !self.path.is_cut_short
    }

    /// Picks one of the steps that could be taken, and gives its position; `None` if there are none.
    pub fn pick(&mut self, steps: &[Step], now: Ticks) -> Option<usize> {
        let mut best = FxHashMap::default();
        for member in steps.iter().flat_map(|step| &step.members) {
            let preference = best.entry(member.chooser).or_insert(member.preference);
            *preference = member.preference.min(*preference);
        }
        let is_allowed = |&step: &usize| {
            steps[step].members.iter().all(|member| best[&member.chooser] == member.preference)
        };
        let mut allowed: Vec<_> = (0..steps.len()).filter(is_allowed).collect();
        // If the choosers' preferences conflict, any of them may have its way.
        if allowed.is_empty() {
            allowed.extend(0..steps.len());
        }
        allowed.sort_by_key(|&step| (steps[step].since, &steps[step].members));
        self.path.effort += steps.len() as u64;
        let pick =
            if allowed.len() > 1 { self.fork(allowed.iter().map(|&step| &steps[step]), now) } else { 0 };
        let taken = *allowed.get(pick)?;
        self.state = self.state_after(&steps[taken], now);
        for member in &steps[taken].members {
            self.histories.insert(member.chooser, self.history_after(member, now));
        }
        Some(taken)
    }

    /// Passes a fork, and gives the position of the step to take among `steps`.
    fn fork<'a>(&mut self, steps: impl ExactSizeIterator<Item = &'a Step> + Clone, now: Ticks) -> usize {
        let number = self.forks;
        let count = steps.len();
        let roll = |seed: u64, what: u64| hash::scramble(hash::absorb(hash::scramble(seed), what));
        let pick = match self.schedule.search.and_then(|search| search.random_seed) {
            None => self.schedule.picks.get(&number).map_or(0, |&pick| pick as usize),
            Some(seed) if seed % 2 == 0 => roll(seed, number) as usize % count,
            // Some faults need one actor to lag far behind, which even odds seldom give. So with an odd seed
            // each chooser has a pace, which is drawn anew every 64 forks, and the fastest step is taken.
            Some(seed) => {
                let pace = |step: &Step| {
                    step.members.iter().map(|member| roll(seed + number / 64 * 2, member.chooser)).min()
                };
                steps.clone().enumerate().max_by_key(|(_, step)| pace(step)).map_or(0, |(pick, _)| pick)
            }
        };
        self.forks += 1;
        self.path.is_misfit |= pick >= count;
        if self.is_searching() {
            let states = steps.map(|step| self.state_after(step, now)).collect();
            self.path.forks.push(Fork { pick: pick as u32, states });
        }
        pick.min(count - 1)
    }

    fn history(&self, member: &Member) -> u64 {
        self.histories.get(&member.chooser).copied().unwrap_or_else(|| hash::scramble(!member.chooser))
    }

    fn history_after(&self, member: &Member, now: Ticks) -> u64 {
        hash::scramble(hash::absorb(hash::absorb(self.history(member), member.branch), now))
    }

    fn state_after(&self, step: &Step, now: Ticks) -> u64 {
        step.members
            .iter()
            .fold(self.state, |state, member| state ^ self.history(member) ^ self.history_after(member, now))
    }
}
