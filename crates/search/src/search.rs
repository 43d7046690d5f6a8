//! The rounds of a search. It runs the starts, finds out whether the seed matters, and then tries new designs until the budget is
//! spent. Meanwhile it gives close rivals more seeds, and at the end it confirms the front on fresh ones.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use fastrand::Rng;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tryst_formats::Design;

use crate::answer::{Answer, Coverage, Findings};
use crate::bounds::{Bounds, overload};
use crate::breeding::{Breeder, Sieve};
use crate::catalogue::Catalogue;
use crate::enumeration::all_designs;
use crate::genome::Genome;
use crate::goal::Goal;
use crate::ranking::{self, feasible, pareto_front};
use crate::record::{Record, Run};
use crate::starts::starts;
use crate::trial::early_looks;

/// The seeds that a design of a random model has had, at each level of the race.
const LEVELS: [usize; 3] = [2, 6, 16];
/// The fresh seeds that confirm a design, and how far they are past the search's own.
const FRESH_SEEDS: usize = 20;
const FIRST_FRESH_SEED: u64 = 1000;
/// How many starts get a second seed, to see whether it matters.
const PROBES: usize = 3;
/// A round has a new design for each so many that are known, and at least the second number. It does not depend on the
/// budget, so a search with a larger one goes the same way.
const GROWTH: usize = 24;
const SMALLEST_ROUND: usize = 4;
/// While no design meets the requirements, a run is stopped once it is further from them than so many others.
const NEAR_DESIGNS: usize = 8;

/// A model that ends by itself may never do so with another design. Until a run has ended, one may take the first number of
/// steps. Then it may take `LONGER_BY` times as many as the longest, and at least the second number.
const MOST_STEPS: [u64; 2] = [50_000_000, 2_000_000];
const LONGER_BY: u64 = 100;

/// How to search.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// With none, any design will do that meets the requirements.
    pub goals: Vec<Goal>,
    /// The first seed of the runs, and that of the search's own choices.
    pub seed: u64,
    /// The most runs, beside those that confirm the front.
    pub budget: u64,
    /// Whether designs are only drawn at random.
    pub is_blind: bool,
}

/// One run to make.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// What to change in the model.
    pub design: Design,
    /// The run's seed.
    pub seed: u64,
    /// The run may be stopped once its violation is sure to be above this.
    pub cutoff: Option<f64>,
    /// If the model has no `stop_time`, the run fails once it has taken more steps than this.
    pub most_steps: u64,
}

/// A run of the present round.
struct Ticket {
    record: usize,
    /// Its position among the design's runs, or among its fresh runs.
    position: usize,
    is_fresh: bool,
}

enum Phase {
    Starting(Vec<Genome>),
    Probing,
    /// It has yet to find out whether the space is small.
    Sizing,
    /// These designs are left, of so many.
    Listing(VecDeque<Genome>, usize),
    Breeding,
    /// No new design could be found.
    Stalled,
}

/// A search that is under way.
pub struct Search {
    catalogue: Catalogue,
    settings: Settings,
    rng: Rng,
    phase: Phase,
    sieve: Sieve,
    records: Vec<Record>,
    round: Vec<Ticket>,
    runs: u64,
    fresh_runs: u64,
    /// Whether a seed has been seen to change a figure that is judged, and any statistic.
    seed_matters: [bool; 2],
}

impl Search {
    /// Works out the first designs.
    pub fn new(mut catalogue: Catalogue, settings: Settings) -> Result<Self> {
        let (mut rng, mut sieve) = (Rng::with_seed(settings.seed), Sieve::default());
        let mut first = if settings.is_blind {
            Vec::new()
        } else {
            starts(&mut catalogue, !settings.goals.is_empty(), &mut rng)
        };
        first.retain(|genome| sieve.admit(genome));
        if first.is_empty() {
            first = Breeder { catalogue: &mut catalogue, goals: &[], sieve: &mut sieve, rng: &mut rng }
                .draw(SMALLEST_ROUND);
        }
        if first.is_empty() {
            bail!(
                "no placement was found that keeps all the rules; drop one under `apart`, or allow more processors"
            );
        }
        first.truncate(settings.budget as usize);
        Ok(Self {
            catalogue,
            settings,
            rng,
            phase: Phase::Starting(first),
            sieve,
            records: Vec::new(),
            round: Vec::new(),
            runs: 0,
            fresh_runs: 0,
            seed_matters: [false; 2],
        })
    }

    /// The runs to make next. If there are none, the search is over.
    pub fn next_round(&mut self) -> Vec<Order> {
        self.round.clear();
        self.plan_round();
        let (cutoff, most_steps) = (self.cutoff(), self.most_steps());
        let order = |ticket: &Ticket| Order {
            design: self.catalogue.design(&self.records[ticket.record].genome),
            seed: self.seed(ticket.position, ticket.is_fresh),
            most_steps,
            // A design that has come this far may be the nearest, which needs all its figures.
            cutoff: cutoff.filter(|_| self.records[ticket.record].runs.is_empty()),
        };
        self.round.iter().map(order).collect()
    }

    /// Takes what each run of the round has given, in their order. It fails if a goal is misspelt.
    pub fn take(&mut self, runs: Vec<Run>) -> Result<()> {
        let is_first_round = self.runs == 0;
        for (ticket, mut run) in self.round.iter().zip(runs) {
            let record = &mut self.records[ticket.record];
            if let Ok(trial) = &mut run {
                trial.note_overload(overload(&record.genome));
            }
            record.add(run, ticket.is_fresh, &self.settings.goals);
            for (sort, matters) in self.seed_matters.iter_mut().enumerate() {
                *matters |= !record
                    .trials()
                    .filter(|own| own.stopped_at.is_none())
                    .map(|own| own.hashes[sort])
                    .all_equal();
            }
            self.runs += 1;
            self.fresh_runs += u64::from(ticket.is_fresh);
        }
        let complaints = self.records.iter().flat_map(Record::trials).map(|trial| trial.misspelling.as_ref());
        if is_first_round
            && let Some(complaint) = complaints.collect::<Option<Vec<_>>>().and_then(|mut all| all.pop())
        {
            bail!("{complaint}");
        }
        Ok(())
    }

    /// How many runs have been made, and how many the search expects to make.
    pub fn progress(&self) -> (u64, u64) {
        let expected = match &self.phase {
            Phase::Listing(left, _) => self.runs + (left.len() * self.levels()[0]) as u64,
            _ if self.is_satisfied() => 0,
            _ => self.settings.budget,
        };
        (self.runs, expected.max(self.runs + self.round.len() as u64))
    }

    /// How many designs are on the front so far.
    pub fn front_size(&self) -> usize {
        self.front().len()
    }

    /// What a search that is over has found.
    pub fn answer(mut self) -> Result<Answer> {
        let coverage = match self.phase {
            Phase::Listing(ref left, designs) if left.is_empty() => Coverage::Complete(designs),
            _ if self.is_satisfied() => Coverage::Satisfied,
            Phase::Stalled => Coverage::Stalled,
            _ => Coverage::BudgetSpent,
        };
        let findings = Findings {
            seeds: [false, true].map(|is_fresh| self.seed(0, is_fresh)),
            is_random: self.seed_matters[0],
            fresh_seeds: self.fresh_seeds(),
            catalogue: &mut self.catalogue,
            records: &self.records,
            goals: &self.settings.goals,
        };
        Ok(Answer {
            coverage,
            runs: self.runs,
            fresh_runs: self.fresh_runs,
            discarded: self.sieve.discarded,
            ..findings.answer()?
        })
    }

    fn seed(&self, position: usize, is_fresh: bool) -> u64 {
        self.settings.seed.wrapping_add(position as u64 + if is_fresh { FIRST_FRESH_SEED } else { 0 })
    }

    fn levels(&self) -> &'static [usize] {
        if self.seed_matters[0] { &LEVELS } else { &[1] }
    }

    /// The best of the designs that have had all the search's seeds.
    fn front(&self) -> Vec<usize> {
        let is_random = self.seed_matters[0];
        let all = [1, 2, LEVELS[2]].into_iter().filter(|&seeds| is_random == (seeds == LEVELS[2]));
        pareto_front(
            all.flat_map(|seeds| feasible(&self.records, seeds)).sorted_by_key(|&(design, _)| design),
        )
    }

    /// Without goals, one design that meets the requirements is enough.
    fn is_satisfied(&self) -> bool {
        self.settings.goals.is_empty() && self.records.iter().any(Record::is_feasible)
    }

    fn budget_left(&self) -> usize {
        self.settings.budget.saturating_sub(self.runs - self.fresh_runs + self.round.len() as u64) as usize
    }

    fn plan_round(&mut self) {
        match &mut self.phase {
            Phase::Starting(first) => {
                let first = std::mem::take(first);
                self.phase = Phase::Probing;
                return first.into_iter().for_each(|genome| self.add_design(genome));
            }
            Phase::Probing => {
                self.phase = Phase::Sizing;
                let best = ranking::parents(&self.records).into_iter().map(|(design, _)| design);
                for design in best.take(PROBES.min(self.budget_left())) {
                    self.add_runs(design, 2, false);
                }
            }
            Phase::Sizing => self.choose_method(),
            _ => {}
        }
        // Close calls must not keep a search going for ever, as each design in turn fails on a fresh seed.
        let has_upset =
            self.records.iter().any(|record| !record.fresh_runs.is_empty() && !record.is_feasible());
        let is_overdue = has_upset && self.runs > 2 * self.settings.budget + 20 * FRESH_SEEDS as u64;
        for plan in [Self::plan_race, Self::plan_new_designs, Self::plan_confirmation] {
            if self.round.is_empty() && !is_overdue {
                plan(self);
            }
        }
    }

    fn choose_method(&mut self) {
        // A random model needs as many runs again for its race.
        let runs_for_each = if self.seed_matters[0] { 2 * LEVELS[0] } else { 1 };
        self.phase = match all_designs(&mut self.catalogue, self.settings.budget as usize / runs_for_each) {
            Some(mut all) => {
                // Good designs then turn up early, and rule out others.
                self.rng.shuffle(&mut all);
                let count = all.len();
                Phase::Listing(all.into(), count)
            }
            None => Phase::Breeding,
        };
    }

    fn plan_race(&mut self) {
        if !self.seed_matters[0] {
            return;
        }
        for (seeds, next) in [1].into_iter().chain(LEVELS).tuple_windows() {
            let [leading, close] = ranking::race(&mut self.records, &self.settings.goals, seeds);
            leading.into_iter().for_each(|design| self.add_runs(design, next, false));
            for design in close {
                if self.budget_left() >= next - seeds {
                    self.add_runs(design, next, false);
                }
            }
        }
    }

    fn plan_new_designs(&mut self) {
        if self.is_satisfied() {
            return;
        }
        let size = (self.records.len() / GROWTH).max(SMALLEST_ROUND);
        let (bounds, affordable) = (self.bounds(), self.budget_left() / self.levels()[0]);
        let Self { catalogue, settings, sieve, rng, records, .. } = self;
        let mut designs = Vec::new();
        match &mut self.phase {
            Phase::Listing(left, _) => {
                while designs.len() < 4 * size
                    && let Some(genome) = left.pop_front()
                {
                    if sieve.passes(&genome, &bounds, &settings.goals, catalogue) {
                        designs.push(genome);
                    }
                }
            }
            Phase::Breeding if affordable > 0 => {
                let mut breeder = Breeder { catalogue, goals: &settings.goals, sieve, rng };
                let count = size.min(affordable);
                designs = if settings.is_blind {
                    breeder.draw(count)
                } else {
                    breeder.breed(records, &bounds, count)
                };
                if designs.is_empty() {
                    self.phase = Phase::Stalled;
                }
            }
            _ => {}
        }
        designs.into_iter().for_each(|genome| self.add_design(genome));
    }

    fn plan_confirmation(&mut self) {
        for design in self.front() {
            self.add_runs(design, self.fresh_seeds(), true);
        }
    }

    fn fresh_seeds(&self) -> usize {
        if self.seed_matters.contains(&true) { FRESH_SEEDS } else { 1 }
    }

    fn add_design(&mut self, genome: Genome) {
        self.records.push(Record::new(genome, self.runs + self.round.len() as u64 + 1));
        self.add_runs(self.records.len() - 1, self.levels()[0], false);
    }

    /// Has a design's runs, or its fresh ones, come to this number.
    fn add_runs(&mut self, record: usize, wanted: usize, is_fresh: bool) {
        let own = &self.records[record];
        let made = if is_fresh { own.fresh_runs.len() } else { own.runs.len() };
        self.round.extend((made..wanted).map(|position| Ticket { record, position, is_fresh }));
    }

    fn bounds(&self) -> Bounds {
        let front =
            self.front().into_iter().filter(|_| !self.seed_matters[0] && !self.settings.goals.is_empty());
        Bounds {
            least_overload: self
                .records
                .iter()
                .map(|record| overload(&record.genome))
                .fold(f64::INFINITY, f64::min),
            front: front.filter_map(|design| self.records[design].costs.clone()).collect(),
        }
    }

    fn cutoff(&self) -> Option<f64> {
        if early_looks(&self.catalogue.model).is_empty() {
            return None;
        }
        let whole =
            self.records.iter().filter(|record| !record.runs.is_empty() && record.stopped_at().is_none());
        let least =
            whole.map(|record| record.violation).k_smallest_by(NEAR_DESIGNS, f64::total_cmp).collect_vec();
        if least.first() == Some(&0.0) { Some(0.0) } else { least.get(NEAR_DESIGNS - 1).copied() }
    }

    fn most_steps(&self) -> u64 {
        let longest = self.records.iter().flat_map(Record::trials).map(|trial| trial.steps).max();
        // It is part of a run's key in the journal, so it should seldom change.
        longest.map_or(MOST_STEPS[0], |steps| (LONGER_BY * steps.next_power_of_two()).max(MOST_STEPS[1]))
    }
}
