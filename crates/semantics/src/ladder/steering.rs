//! Other orders than the usual one. Under a schedule each round commits a single step, so any choice
//! may overtake any other, and meetings that compete are picked one by one.

use rustc_hash::FxHashMap;
use tryst_common::hash;
use tryst_common::schedule::Schedule;
use tryst_common::time::{InstantKey, Ticks};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Path {
    pub forks: Vec<Fork>,
    pub effort: u64,
    pub is_cut_short: bool,
    /// The schedule names a step that its fork lacks.
    pub is_misfit: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fork {
    pub pick: u32,
    /// For each step, a hash of the state that it leads to.
    pub states: Vec<u64>,
}

pub struct Step {
    pub members: Vec<Member>,
    pub since: InstantKey,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub chooser: u64,
    /// Tells its branch from its others.
    pub branch: u64,
    /// Only branches with its least are allowed: its first listed, or those ready since the earliest time.
    pub preference: (i128, u64),
}

pub struct Steering {
    schedule: Schedule,
    forks: u64,
    /// Processes are deterministic but for their choices, so those of each make up the whole state.
    histories: FxHashMap<u64, u64>,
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

    pub fn is_searching(&self) -> bool {
        self.schedule.search.is_some()
    }

    /// Says whether the run may go on.
    pub fn spend(&mut self, effort: u64) -> bool {
        self.path.effort += effort;
        self.path.is_cut_short = self.schedule.search.is_some_and(|search| self.path.effort > search.effort);
        !self.path.is_cut_short
    }

    /// The position of the step to take.
    pub fn pick(&mut self, steps: &[Step], now: Ticks) -> Option<usize> {
        let mut best = FxHashMap::default();
        for member in steps.iter().flat_map(|step| &step.members) {
            best.entry(member.chooser)
                .and_modify(|best| *best = member.preference.min(*best))
                .or_insert(member.preference);
        }
        let is_allowed = |&step: &usize| {
            steps[step].members.iter().all(|member| best[&member.chooser] == member.preference)
        };
        let mut allowed: Vec<_> = (0..steps.len()).filter(is_allowed).collect();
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

    fn fork<'a>(&mut self, steps: impl ExactSizeIterator<Item = &'a Step> + Clone, now: Ticks) -> usize {
        let (number, count) = (self.forks, steps.len());
        let roll = |seed: u64, what: u64| hash::scramble(hash::absorb(hash::scramble(seed), what));
        let pick = match self.schedule.search.and_then(|search| search.dice) {
            None => self.schedule.picks.get(&number).map_or(0, |&pick| pick as usize),
            Some(seed) if seed % 2 == 0 => roll(seed, number) as usize % count,
            // Some faults need one actor to lag far behind, which even odds seldom give.
            Some(seed) => {
                let pace = |step: &Step| {
                    step.members.iter().map(|member| roll(seed + number / 64 * 2, member.chooser)).min()
                };
                steps.clone().enumerate().max_by_key(|(_, step)| pace(step)).map_or(0, |(pick, _)| pick)
            }
        };
        (self.forks, self.path.is_misfit) = (number + 1, self.path.is_misfit || pick >= count);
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
