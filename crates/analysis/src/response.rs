//! The busy-window equations. Each finds the longest response of one task on one core.
//!
//! A *busy window* is a stretch of time in which the core always has work that is at least as urgent as the task's.
//! The worst one begins with all such tasks released together, each as densely as it can be.

use crate::arrivals::{Arrivals, Time};
use crate::system::Known;

/// Counts the terms that may still be added up.
pub struct Effort(u64);

impl Effort {
    pub fn new(terms: u64) -> Self {
        Self(terms)
    }

    pub fn spend(&mut self, terms: usize) -> Known<()> {
        self.0 = self.0.saturating_sub(terms as u64 + 1);
        if self.0 > 0 {
            Ok(())
        } else {
            Err("its busy windows are too long or too many to search".to_owned())
        }
    }
}

/// The work that a task brings to its core.
#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub arrivals: &'a Arrivals,
    /// The most that one job takes.
    pub cost: Time,
    pub deadline: Time,
}

impl Load<'_> {
    fn within(&self, length: Time) -> Time {
        self.arrivals.most_within(length).saturating_mul(self.cost)
    }
}

/// One task, and the others whose jobs can go before its own.
pub struct Contest<'a> {
    pub own: Load<'a>,
    pub others: Vec<Load<'a>>,
    /// A release that comes less than this after a job could end or start still delays that job.
    pub margin: Time,
}

/// The least time from `start` on that is long enough for the `work` that can come within it.
fn settle(start: Time, terms: usize, effort: &mut Effort, work: impl Fn(Time) -> Time) -> Known<Time> {
    let mut time = start;
    loop {
        effort.spend(terms)?;
        match work(time) {
            needed if needed <= time => return Ok(time),
            needed if needed > u64::MAX.into() => return Err("its busy window does not end".to_owned()),
            needed => time = needed,
        }
    }
}

impl Contest<'_> {
    /// The share of the core that the tasks need in the long run.
    pub fn utilisation(&self) -> f64 {
        self.others.iter().chain([&self.own]).map(|load| load.cost as f64 * load.arrivals.rate()).sum()
    }

    fn interference(&self, length: Time) -> Time {
        self.others.iter().map(|load| load.within(length)).fold(0, Time::saturating_add)
    }

    fn busy_window(&self, blocking: Time, effort: &mut Effort) -> Known<Time> {
        let work = |length| {
            blocking + self.own.within(length + self.margin) + self.interference(length + self.margin)
        };
        settle(1, self.others.len(), effort, work)
    }

    /// Under fixed priorities with preemption (Lehoczky 1990; with jitter, Tindell, Burns and Wellings 1994).
    pub fn preemptive(&self, blocking: Time, effort: &mut Effort) -> Known<Time> {
        let window = self.busy_window(blocking, effort)?;
        let (mut end, mut worst) = (0, 0);
        for (jobs, release) in
            (1..).zip(self.own.arrivals.densest().take_while(|&release| release < window + self.margin))
        {
            let own_work = blocking + jobs * self.own.cost;
            end = settle(end.max(own_work), self.others.len(), effort, |end| {
                own_work + self.interference(end + self.margin)
            })?;
            worst = worst.max(end - release);
        }
        Ok(worst)
    }

    /// Under fixed priorities, for jobs that run to their end once they have started (Davis, Burns, Bril and Lukkien 2007).
    pub fn to_completion(&self, blocking: Time, effort: &mut Effort) -> Known<Time> {
        // Only a job that takes no time can be left over when the work is done.
        let margin = Time::from(self.own.cost == 0);
        let window =
            Contest { margin, others: self.others.clone(), ..*self }.busy_window(blocking, effort)?;
        let (mut start, mut worst) = (0, 0);
        for (earlier_jobs, release) in
            (0..).zip(self.own.arrivals.densest().take_while(|&release| release < window + margin))
        {
            let own_work = blocking + earlier_jobs * self.own.cost;
            start = settle(start.max(own_work), self.others.len(), effort, |start| {
                own_work + self.interference(start + self.margin)
            })?;
            worst = worst.max(start + self.own.cost - release);
        }
        Ok(worst)
    }

    /// Under earliest deadline first (Spuri 1996). `stretches` has the longest time for which each of the others can keep
    /// the core against an earlier deadline.
    ///
    /// The job may be released anywhere in the busy window. Only those releases need be tried at which its deadline
    /// falls on that of some job.
    pub fn by_deadline(&self, stretches: &[Time], effort: &mut Effort) -> Known<Time> {
        let window = self.busy_window(stretches.iter().copied().max().unwrap_or(0), effort)?;
        let mut releases = Vec::new();
        for load in self.others.iter().chain([&self.own]) {
            let shifted = load.arrivals.densest().map(|release| release + load.deadline - self.own.deadline);
            for release in shifted.take_while(|&release| release < window + self.margin) {
                // Each costs memory too, which the effort must limit.
                effort.spend(100)?;
                releases.push(release.max(0));
            }
        }
        releases.sort_unstable();
        releases.dedup();
        let mut worst = self.own.cost;
        for release in releases {
            let due = release + self.own.deadline;
            let later = self.others.iter().zip(stretches).filter(|(load, _)| load.deadline > due);
            let own_work =
                later.map(|(_, &stretch)| stretch).max().unwrap_or(0) + self.own.within(release + 1);
            let work = |end: Time| {
                let due_earlier = |load: &Load| load.within((end + self.margin).min(due - load.deadline + 1));
                self.others.iter().map(due_earlier).fold(own_work, Time::saturating_add)
            };
            worst = worst.max(settle(own_work, self.others.len(), effort, work)? - release);
        }
        Ok(worst)
    }
}
