//! The order of the search's work, and its budget.
//!
//! It visits states breadth first, so the first fault that it meets is one of the nearest.
//! Between ever longer stretches of that it samples some runs, since a deep fault is met sooner so.

mod pass;

use std::sync::Arc;

use anyhow::Result;
use tryst_common::habits::{Habit, Habits};
use tryst_common::model::Model as Spec;
use tryst_common::schedule::Outcomes;
use tryst_node::stepper::Drawn;
use tryst_runtime::Model;
use tryst_runtime::model::ModelInternals;

use self::pass::{Pass, Stop};
use crate::crew::{Crew, Done, Hand, Known, Order, Task};
use crate::ending::Ending;
use crate::findings::Findings;
use crate::judge::{Judge, Weight};
use crate::plan::{Limits, Plan, Spans, Wants};
use crate::sampling::Sample;
use crate::shortening::shorten;
use crate::spans::Bisection;
use crate::walk::{Course, LONGEST_RUN, Until, Walk, Walker};

/// The effort that the search may take for each state, and for each run, that its limits allow.
const EFFORT_OF_A_STATE: u64 = 150;
const EFFORT_OF_A_RUN: u64 = 1000;
/// The states of the first stretch. Each further stretch is four times as long.
const FIRST_STRETCH: u64 = 5000;
/// The verdict does not depend on the ranges of figures, so they get one state for so many that the limits allow.
const STATES_TO_ONE_FOR_FIGURES: u64 = 50;
/// If the usual run does not end, most samples are stopped after this effort.
const SHORT_RUN: u64 = 2000;
/// How many tasks go into one order, and the most that go into one batch.
const ORDER_SIZE: usize = 32;
const BATCH_SIZE: usize = 4096;

/// How far a search has come.
#[derive(Clone, Copy)]
pub struct Progress {
    /// The states of its present pass.
    pub states: u64,
    /// The runs that it has sampled.
    pub sampled: u64,
}

struct Search<'a, 'c> {
    model: &'a Spec,
    limits: Limits,
    hand: Hand,
    crew: Option<&'c mut dyn Crew>,
    known: &'a Known,
    tell: &'a mut dyn FnMut(Progress) -> Result<()>,
    findings: Findings,
    judge: Judge,
    spans: Spans,
    /// How many passes it has begun.
    passes: u64,
    /// The forks of the usual run, and whether that ended.
    usual: (u64, bool),
    sampling_effort: u64,
    /// Whether runs leave tasks waiting, but some loop could keep a run from coming that far.
    may_escape_waits: bool,
}

/// Searches a model. A `crew` whose hands share this process's memory must have the same `known`. An error from `tell`
/// ends the search.
pub fn explore(
    model: &Model,
    limits: Limits,
    crew: Option<&mut dyn Crew>,
    known: &Known,
    tell: &mut dyn FnMut(Progress) -> Result<()>,
) -> Result<Findings> {
    let mut search = Search {
        model: model.spec(),
        limits,
        hand: Hand::new(model, Some(known.clone()))?,
        crew,
        known,
        tell,
        findings: Findings::default(),
        judge: Judge::default(),
        spans: Spans::new(),
        passes: 0,
        usual: (0, false),
        sampling_effort: 0,
        may_escape_waits: false,
    };
    search.run()?;
    Ok(search.findings)
}

impl Search<'_, '_> {
    fn has_fault(&self) -> bool {
        self.findings.counterexample.is_some()
    }

    fn run(&mut self) -> Result<()> {
        self.visit_states(self.limits.states.min(FIRST_STRETCH), false)?;
        if !self.has_fault() && !self.findings.has_all_states {
            self.make_usual_run()?;
            self.visit_states(self.limits.states, true)?;
        }
        if !self.has_fault() && self.findings.inner_durations.is_some() {
            self.try_inner_durations()?;
        }
        if !self.has_fault() && self.findings.has_all_states && !self.findings.has_all_figures {
            self.find_figures()?;
        }
        let has_all_figures = self.findings.has_all_figures || self.findings.has_endless_runs;
        let is_complete = self.findings.is_proof() && has_all_figures;
        if !self.has_fault() && !is_complete {
            self.make_usual_run()?;
            self.sample(if self.findings.is_proof() {
                self.limits.runs.div_ceil(10)
            } else {
                self.limits.runs
            })?;
        }
        Ok(())
    }

    fn plan(&self, wants_figures: bool) -> Plan {
        let wants = Wants { figures: wants_figures, fair_loops: self.may_escape_waits };
        Plan::new(self.model, self.findings.habits, self.limits.reductions, &self.spans, wants)
    }

    fn note_habits(&mut self, habits: Habits) {
        self.findings.habits = self.findings.habits.union(habits);
    }

    /// Learns how long a run is, which the samples go by.
    fn make_usual_run(&mut self) -> Result<()> {
        if self.usual != (0, false) {
            return Ok(());
        }
        let walk = self.hand.walker().follow(&Course::default(), Until::Effort(LONGEST_RUN))?;
        let (forks, ends) = (walk.course.positions.len() as u64, !walk.ending.is_unfinished);
        self.usual = (if ends { forks } else { forks * SHORT_RUN / walk.effort }.max(1), ends);
        let habits = self.hand.stepper.take_habits();
        self.note_habits(habits);
        self.judge(&walk.ending.clone(), None, true, |_| Ok(walk))
    }

    /// Visits up to so many states, and with `samples` also samples runs meanwhile.
    fn visit_states(&mut self, most: u64, samples: bool) -> Result<()> {
        let mut pass = self.begin_pass(false);
        let mut stretch = FIRST_STRETCH;
        while !self.has_fault() {
            // Visiting all the states of one seed proves nothing, so the samples get most of the time.
            let most = if self.findings.habits.has(Habit::DrawsRandomly) { most.div_ceil(20) } else { most };
            if samples {
                self.sample((stretch / 20).min(self.limits.runs / 2))?;
            }
            if self.has_fault() {
                break;
            }
            stretch = most.min(4 * stretch);
            let stop = self.go_on(&mut pass, stretch)?;
            self.findings.states = pass.states();
            self.findings.passages = pass.passages;
            self.findings.has_all_states = stop == Stop::Done && !pass.has_gaps;
            self.findings.has_all_figures = self.findings.has_all_states && self.has_all_figures(&pass);
            match stop {
                Stop::NewHabit => (pass, stretch) = (self.begin_pass(false), stretch.div_ceil(4)),
                Stop::Limit if stretch < most => {}
                _ => break,
            }
        }
        Ok(())
    }

    /// Whether a pass that has visited every state has thereby seen every value of every figure.
    fn has_all_figures(&self, pass: &Pass) -> bool {
        let has_only_time = self.findings.ranges.keys().all(|figure| figure == "time");
        let knows_time = pass.plan.view.habits.has(Habit::ReadsClock) || !pass.takes_time;
        !pass.plan.knows_content
            || !pass.has_merged
            || self.findings.ranges.is_empty()
            || has_only_time && knows_time
    }

    /// Runs that come to one state can have different statistics. So this visits the states again, by their histories.
    fn find_figures(&mut self) -> Result<()> {
        while !self.findings.has_endless_runs && !self.has_fault() {
            let mut pass = self.begin_pass(true);
            let stop = self.go_on(&mut pass, self.limits.states.div_ceil(STATES_TO_ONE_FOR_FIGURES))?;
            self.findings.has_all_figures = stop == Stop::Done && !pass.has_gaps;
            if stop != Stop::NewHabit {
                break;
            }
        }
        Ok(())
    }

    /// Looks for the durations at which an order changes, and visits the states again with those.
    fn try_inner_durations(&mut self) -> Result<()> {
        self.make_usual_run()?;
        let (effort, forks) = (self.effort_of_sample(0), self.usual.0);
        let mut walker = self.hand.walker();
        let longest = walker.follow(&Course::default(), Until::Effort(effort))?;
        let is_span = |own: &Drawn| matches!(own.outcomes, Outcomes::Span(_));
        let draws =
            longest.drawn.iter().map(|own| (own.actor, if is_span(own) { own.outcomes.last() } else { 0 }));
        let mut walks = vec![
            walker.follow(&Course { draws: draws.collect(), ..Course::default() }, Until::Effort(effort))?,
        ];
        walks.insert(0, longest);
        for number in 1..=6 {
            walks
                .push(Sample { number, forks, effort, varies_seed: false }.walk(&mut walker, &Spans::new())?);
        }
        let mut bisection =
            Bisection { walker: &mut walker, spans: Spans::new(), effort_left: 5 * self.limits.states };
        walks.iter().try_for_each(|walk| bisection.look_into(walk))?;
        self.spans = bisection.spans;
        self.findings.inner_durations = Some(self.spans.values().map(|found| found.len() as u64).sum());
        if self.spans.is_empty() || !self.findings.has_all_states {
            return Ok(());
        }
        self.visit_states(self.limits.states.div_ceil(4), true)
    }

    fn effort_of_sample(&self, number: u64) -> u64 {
        let (_, usual_run_ends) = self.usual;
        if usual_run_ends || number % 257 == 256 { LONGEST_RUN } else { SHORT_RUN }
    }

    /// Samples runs, until there have been so many or they have taken the effort of so many.
    fn sample(&mut self, most: u64) -> Result<()> {
        let mut batch = 4;
        while !self.has_fault()
            && self.findings.sampled < most
            && self.sampling_effort / EFFORT_OF_A_RUN < most
        {
            let first = self.findings.sampled + 1;
            let varies_seed = self.findings.habits.has(Habit::DrawsRandomly);
            let sample = |number| Sample {
                number,
                forks: self.usual.0,
                effort: self.effort_of_sample(number),
                // The figures that hang on a tie are those of the model's own seed.
                varies_seed: varies_seed && number % 5 != 0,
            };
            let samples: Vec<_> = (first..=most.min(first + batch - 1)).map(sample).collect();
            let plan = Arc::new(self.plan(false));
            let done = self.hand_out(&plan, samples.iter().copied().map(Task::Sample).collect(), 2)?;
            for (sample, done) in samples.into_iter().zip(done) {
                let Done::Sampled { ending, habits, effort, labels } = done else { continue };
                self.note_habits(habits);
                self.sampling_effort += effort;
                self.findings.sampled += 1;
                self.findings.seeds += u64::from(sample.varies_seed);
                self.findings.widest = [self.findings.widest[0].max(labels), self.usual.0];
                self.judge(&ending, None, !sample.varies_seed, |walker| sample.walk(walker, &plan.spans))?;
                if self.has_fault() {
                    return Ok(());
                }
            }
            let runs_left = (most * EFFORT_OF_A_RUN).saturating_sub(self.sampling_effort)
                * self.findings.sampled
                / self.sampling_effort;
            batch = (2 * batch).min(256).min(runs_left + 1);
            (self.tell)(Progress { states: self.findings.states, sampled: self.findings.sampled })?;
        }
        Ok(())
    }

    /// Has tasks done, so many in each order, and gives what came of each.
    fn hand_out(&mut self, plan: &Arc<Plan>, tasks: Vec<Task>, order_size: usize) -> Result<Vec<Done>> {
        let order = |tasks| Order { pass: self.passes, plan: plan.clone(), tasks };
        let Some(crew) = self.crew.as_mut().filter(|_| tasks.len() > order_size) else {
            return Ok(self.hand.carry_out(order(tasks))?.0);
        };
        let mut tasks = tasks.into_iter();
        let orders = std::iter::from_fn(|| {
            Some(Vec::from_iter(tasks.by_ref().take(order_size))).filter(|own| !own.is_empty())
        });
        Ok(crew.carry_out(orders.map(order).collect())?.into_iter().flat_map(|reply| reply.0).collect())
    }

    /// Judges the end of a run, which `replay` can make again. Without a `weight`, that goes by whether the run was stopped.
    fn judge(
        &mut self,
        ending: &Ending,
        weight: Option<Weight>,
        is_of_own_seed: bool,
        replay: impl FnOnce(&mut Walker) -> Result<Walk>,
    ) -> Result<()> {
        let weight = weight.unwrap_or(if ending.is_unfinished { Weight::CutShort } else { Weight::Final });
        let mut walker = self.hand.walker();
        let faulty =
            self.judge.take(&mut self.findings, (ending, weight, is_of_own_seed), || replay(&mut walker))?;
        if let Some(faulty) = faulty {
            anyhow::ensure!(faulty.other.is_some() || faulty.walk.ending.fault.is_some(), NOT_REPEATED);
            self.findings.counterexample = Some(shorten(&mut walker, faulty)?);
        }
        Ok(())
    }
}

const NOT_REPEATED: &str = "a fault did not show again in a run from time 0; does an actor keep state outside itself, or show the address of a table?";
