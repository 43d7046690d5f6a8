//! What a search has found, with each design that it recommends as a model of its own.

use anyhow::Result;
use itertools::Itertools;
use tryst_common::model::Model;
use tryst_common::text::{brief, counted};
use tryst_formats::Design;

use crate::catalogue::Catalogue;
use crate::goal::Goal;
use crate::layout::{Dial, Quantity};
use crate::ranking::{infeasible, pareto_front};
use crate::record::{Record, Run, costs, values, violation};

/// Why a search has ended.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Coverage {
    /// It has run or ruled out each of so many designs.
    Complete(usize),
    /// It has no goal, and has found a design that meets the requirements.
    Satisfied,
    /// It could think of no further design that might be better.
    Stalled,
    /// Its runs are used up.
    #[default]
    BudgetSpent,
}

/// A design that has been run.
pub struct Tried {
    /// What it changes.
    pub design: Design,
    /// How many runs the search had made with its first.
    pub found_at: u64,
    /// How many runs it has had under the search's seeds.
    pub seeds: usize,
    /// Each goal's value over those.
    pub values: Vec<Option<f64>>,
    /// What is wrong with it, in its worst run. It is empty if it has met the requirements in each.
    pub faults: Vec<String>,
    /// How far it is from meeting them, unless it failed or was stopped early.
    pub violation: Option<f64>,
}

/// A design on the front, or the nearest.
pub struct Finalist {
    /// Its position in [`Answer::tried`].
    pub tried: usize,
    /// Each goal's value.
    pub values: Vec<Option<f64>>,
    /// For each goal, its value in each run behind that.
    pub by_seed: Vec<Vec<f64>>,
    /// The model with the design, and with the first of those runs' seeds, as TOML.
    pub model: String,
}

/// The end of a search.
#[derive(Default)]
pub struct Answer {
    /// In the order in which they were first run.
    pub tried: Vec<Tried>,
    /// The designs that meet the requirements and that no other beats, by the first goal.
    pub front: Vec<Finalist>,
    /// If there are none, the design that comes nearest. There is none only if every run has failed.
    pub nearest: Option<Finalist>,
    /// Why the search ended.
    pub coverage: Coverage,
    /// Whether the seed changes the figures that are judged.
    pub is_random: bool,
    /// All its runs.
    pub runs: u64,
    /// Those that confirmed a design.
    pub fresh_runs: u64,
    /// Those that were stopped early.
    pub stopped_runs: u64,
    /// The designs that were ruled out without a run.
    pub discarded: u64,
    /// The designs of which a run ended in an error.
    pub failed: u64,
    /// What could make the answer misleading.
    pub warnings: Vec<String>,
}

pub(crate) struct Findings<'a> {
    pub catalogue: &'a mut Catalogue,
    pub records: &'a [Record],
    pub goals: &'a [Goal],
    /// The search's first seed, and the first fresh one.
    pub seeds: [u64; 2],
    /// How many fresh runs confirm a design.
    pub fresh_seeds: usize,
    pub is_random: bool,
}

impl Findings<'_> {
    pub fn answer(mut self) -> Result<Answer> {
        let records = self.records;
        let mut answer = Answer {
            tried: records.iter().map(|record| self.tried(record)).collect(),
            is_random: self.is_random,
            stopped_runs: records
                .iter()
                .flat_map(Record::trials)
                .filter(|trial| trial.stopped_at.is_some())
                .count() as u64,
            failed: records.iter().filter_map(Record::error).count() as u64,
            ..Answer::default()
        };
        let confirmed = records
            .iter()
            .enumerate()
            .filter(|(_, own)| own.is_feasible() && own.fresh_runs.len() == self.fresh_seeds);
        for design in pareto_front(
            confirmed.filter_map(|(design, own)| Some((design, costs(&own.fresh_runs, self.goals)?))),
        ) {
            let (runs, seed) = match self.is_random {
                true => (&records[design].fresh_runs[..], self.seeds[1]),
                false => (&records[design].runs[..1], self.seeds[0]),
            };
            answer.front.push(self.finalist(design, runs, seed, &mut answer.warnings)?);
        }
        let nearest = infeasible(records).into_iter().find(|&design| records[design].error().is_none());
        if let Some(design) = nearest.filter(|_| answer.front.is_empty()) {
            let (run, seed) = self.worst_run(&records[design]);
            answer.nearest =
                Some(self.finalist(design, std::slice::from_ref(run), seed, &mut answer.warnings)?);
        }
        if let Some(error) = records.iter().find_map(Record::error) {
            answer
                .warnings
                .push(format!("{} failed, the first with: {error}", counted(answer.failed, "design")));
        }
        if let Some(mistake) = self.catalogue.mistakes.first() {
            let settings = counted(self.catalogue.mistakes.len() as u64, "setting");
            answer.warnings.push(format!(
                "there is no design at {settings} of the parameters, the first since {mistake}"
            ));
        }
        answer.warnings.extend(self.few_samples(&answer.front));
        answer.warnings = answer.warnings.into_iter().unique().collect();
        Ok(answer)
    }

    fn worst_run<'r>(&self, record: &'r Record) -> (&'r Run, u64) {
        let with_seeds = |(runs, first): (&'r Vec<Run>, u64)| {
            runs.iter().zip(0..).map(move |(run, later)| (run, first.wrapping_add(later)))
        };
        let all = [&record.runs, &record.fresh_runs].into_iter().zip(self.seeds).flat_map(with_seeds);
        all.min_by(|a, b| violation(b.0).total_cmp(&violation(a.0))).expect("a record has a run")
    }

    fn over_seeds(&self, runs: &[Run]) -> Vec<Option<f64>> {
        self.goals
            .iter()
            .enumerate()
            .map(|(position, goal)| Some(goal.over_seeds(&values(runs, position)?)))
            .collect()
    }

    fn tried(&self, record: &Record) -> Tried {
        let faults = match self.worst_run(record).0 {
            Ok(trial) => trial
                .stopped_at
                .map(|time| format!("stopped at time {}", brief(time)))
                .into_iter()
                .chain(trial.faults.clone())
                .collect(),
            Err(error) => vec![error.clone()],
        };
        Tried {
            design: self.catalogue.design(&record.genome),
            found_at: record.found_at,
            seeds: record.runs.len(),
            values: self.over_seeds(&record.runs),
            faults,
            violation: (record.error().is_none() && record.stopped_at().is_none())
                .then_some(record.violation),
        }
    }

    fn finalist(
        &mut self,
        design: usize,
        runs: &[Run],
        seed: u64,
        warnings: &mut Vec<String>,
    ) -> Result<Finalist> {
        let record = &self.records[design];
        let choices = self.catalogue.design(&record.genome);
        let (model, text) = self.catalogue.blueprint.write(&choices, seed)?;
        warnings.extend(
            model.warnings.iter().chain(runs.iter().flatten().flat_map(|trial| &trial.warnings)).cloned(),
        );
        warnings.extend(self.short_for_offsets(record, &model));
        let by_seed = (0..self.goals.len()).map(|goal| values(runs, goal).unwrap_or_default()).collect();
        Ok(Finalist { tried: design, values: self.over_seeds(runs), by_seed, model: text })
    }

    /// With offsets, the worst case may come only once the schedule repeats. A search for a bad case loses nothing by that.
    fn short_for_offsets(&self, record: &Record, model: &Model) -> Option<String> {
        let stop = model.resolution.time(model.stop_time?);
        let period_of = |dial: &Dial| {
            if let Quantity::Offset { period, .. } = dial.quantity { Some(period) } else { None }
        };
        let longest = record.genome.layout.dials.iter().filter_map(period_of).reduce(f64::max)?;
        let seeks_bad_case = !self.goals.is_empty() && self.goals.iter().all(|goal| !goal.minimises);
        (stop < 3.0 * longest && !seeks_bad_case).then(|| {
            format!(
                "a run of {} is under three times the longest period, so an offset may put a task's worst case past its end; lengthen the run",
                brief(stop)
            )
        })
    }

    /// A design that leaves work undone can have the best figure on the rest.
    fn few_samples(&self, front: &[Finalist]) -> Vec<String> {
        let mut warnings = Vec::new();
        for (position, goal) in self.goals.iter().enumerate() {
            let is_total = |name: &str| {
                [".count", ".sum", ".utilisation", "energy"].iter().any(|end| name.ends_with(end))
            };
            let samples = |record: &Record| record.trials().next()?.samples.get(position).copied();
            let most = self
                .records
                .iter()
                .filter(|record| record.is_feasible())
                .filter_map(samples)
                .max()
                .unwrap_or(0);
            let own = (1..)
                .zip(front)
                .filter_map(|(number, own)| Some((number, samples(&self.records[own.tried])?)));
            if let Some((number, count)) = own.min_by_key(|&(_, count)| count)
                && 2 * count < most
                && !goal.figures().any(is_total)
            {
                warnings.push(format!(
                    "in design {number}, `{}` rests on {}, and in another on {most}; if it must not leave work undone, require a `count`",
                    goal.name,
                    counted(count, "sample")
                ));
            }
        }
        warnings
    }
}
