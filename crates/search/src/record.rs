//! A design that has been run, and what its runs say of it.

use crate::genome::Genome;
use crate::goal::Goal;
use crate::trial::Trial;

/// The violation of a run that has failed. Any that has ended is nearer.
const FAILED: f64 = 1e6;

/// A run's trial, or its error.
pub type Run = Result<Trial, String>;

pub struct Record {
    pub genome: Genome,
    /// How many runs the search had made with its first.
    pub found_at: u64,
    /// Its runs under the search's seeds, which all designs share, and then those under the fresh ones.
    pub runs: Vec<Run>,
    pub fresh_runs: Vec<Run>,
    /// The mean over all its runs. It is 0 if it has met the requirements in each.
    pub violation: f64,
    /// Each goal's cost over `runs`, if they have all the values.
    pub costs: Option<Vec<f64>>,
    /// How many designs have been made from it.
    pub children: u32,
    /// A design that is clearly better under the seeds that both have had.
    pub beaten_by: Option<usize>,
}

impl Record {
    pub fn new(genome: Genome, found_at: u64) -> Self {
        Self {
            genome,
            found_at,
            runs: Vec::new(),
            fresh_runs: Vec::new(),
            violation: FAILED,
            costs: None,
            children: 0,
            beaten_by: None,
        }
    }

    pub fn add(&mut self, run: Run, is_fresh: bool, goals: &[Goal]) {
        if is_fresh { &mut self.fresh_runs } else { &mut self.runs }.push(run);
        let sum: f64 = self.all_runs().map(violation).sum();
        self.violation = sum / (self.runs.len() + self.fresh_runs.len()) as f64;
        self.costs = costs(&self.runs, goals);
    }

    pub fn all_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().chain(&self.fresh_runs)
    }

    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.all_runs().flatten()
    }

    pub fn is_feasible(&self) -> bool {
        self.violation == 0.0
    }

    /// The earliest model time at which one of its runs was stopped.
    pub fn stopped_at(&self) -> Option<f64> {
        self.trials().filter_map(|trial| trial.stopped_at).reduce(f64::min)
    }

    pub fn error(&self) -> Option<&String> {
        self.all_runs().find_map(|run| run.as_ref().err())
    }
}

pub fn violation(run: &Run) -> f64 {
    run.as_ref().map_or(FAILED, |trial| trial.violation)
}

/// One goal's value in each run, if each has it.
pub fn values(runs: &[Run], goal: usize) -> Option<Vec<f64>> {
    runs.iter().map(|run| *run.as_ref().ok()?.values.get(goal)?).collect()
}

/// Each goal's cost over these runs, if they have all the values.
pub fn costs(runs: &[Run], goals: &[Goal]) -> Option<Vec<f64>> {
    goals
        .iter()
        .enumerate()
        .map(|(position, goal)| Some(goal.cost(goal.over_seeds(&values(runs, position)?))))
        .collect()
}
