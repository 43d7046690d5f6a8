//! Finds all that can follow one state: a *passage* for each step and each outcome of the draws that come with it.
//!
//! A passage ends at the first quiescence after a fork or a draw, or before a round that has several steps. So a stretch
//! of a run in which nothing is open has few states.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::fingerprint::Fingerprint;
use tryst_common::habits::{Habit, Habits};
use tryst_common::model::{ActorId, Model};
use tryst_common::results::End;
use tryst_common::schedule::Outcomes;
use tryst_node::stepper::{Snapshot, Stepper};
use tryst_semantics::guide::Plan as Picks;

use crate::ending::Ending;
use crate::plan::{NARROW_SPAN, Plan};
use crate::reduction;
use crate::trail::{Trail, want_draws};
use crate::walk::{LONGEST_RUN, REFUELLING_EFFORT, RUNG_EFFORT, conclude};

/// A passage in which nothing is open ends after this effort, so that a loop in it comes to a state.
const LONGEST_STRIDE: u64 = 256 * RUNG_EFFORT;
/// The passages from one state are given up after this effort.
const MOST_EFFORT: u64 = 2_000_000;
/// The effort of going back to a state, beside one for each actor.
const REWINDING_EFFORT: u64 = 8;

/// A state that has yet to be expanded.
#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// The last point on the way to it that could be saved, or else time 0.
    pub saved: Option<Arc<Snapshot>>,
    /// The way from there.
    pub since: Trail,
    /// How many faults have happened, if the model has a budget for them.
    pub faults: u64,
}

/// The hashes of a state's content and of its history, as far as the plan has them.
pub type Keys = [Option<u128>; 2];

/// What happens between two states.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Passage {
    pub trail: Trail,
    /// The label of its first step, or 0.
    pub label: u64,
    pub makes_progress: bool,
    pub takes_time: bool,
    /// A bit for each property whose `then` was awaited, and has come.
    pub served: u64,
    /// How many faults happen in it, if the model has a budget for them.
    pub faults: u64,
}

/// Where a passage leads.
#[derive(Serialize, Deserialize)]
pub enum Arrival {
    State {
        keys: Keys,
        /// A bit for each property whose `then` is awaited.
        awaited: u64,
        awaits_time: bool,
        /// It is left out if the search knows it already.
        state: Option<State>,
    },
    End(Box<Ending>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Expansion {
    pub passages: Vec<(Passage, Arrival)>,
    /// Some steps were left out, as standing for nothing new.
    pub is_reduced: bool,
    /// Some passages were left out, for their number.
    pub is_given_up: bool,
    /// Some draw had more outcomes than were tried.
    pub has_wide_span: bool,
    pub habits: Habits,
    pub effort: u64,
}

/// Expands one state.
pub struct Expander<'a> {
    pub stepper: &'a mut Stepper,
    pub model: &'a Model,
    pub plan: &'a Plan,
    pub print: &'a mut Fingerprint,
    /// Says whether a state is new, and takes it that it will be known from now on.
    pub is_new: &'a mut dyn FnMut(Keys) -> bool,
    pub state: &'a State,
    pub found: Expansion,
}

/// How the stepper stands in the state that is being expanded.
struct Origin {
    /// By actor: the hash of its operations.
    histories: Vec<u64>,
    history_key: Option<u128>,
    /// The stepper is in that state now, and so need not go back to it.
    is_present: bool,
}

impl Expander<'_> {
    /// With `may_reduce` it leaves out the steps that it can.
    pub fn expand(mut self, may_reduce: bool) -> Result<Expansion> {
        self.go_back()?;
        let history_key = self
            .history_key(self.state.faults)
            .filter(|_| self.state.saved.is_some() || self.state.since.length > 0);
        let mut origin = Origin { histories: self.stepper.histories(), history_key, is_present: true };
        let steps = self.stepper.round_steps();
        if steps.len() < 2 {
            self.try_step(None, &mut origin)?;
            return Ok(self.found);
        }
        let awaits_lower_rung = self.plan.view.habits.has(Habit::AwaitsLowerRung);
        let enough = (may_reduce && self.plan.reduces_order).then(|| {
            reduction::enough_steps(self.stepper, origin.histories.len(), &steps, awaits_lower_rung)
        });
        let first = enough.flatten().unwrap_or_default();
        self.found.is_reduced = !first.is_empty();
        for &position in &first {
            self.found.is_reduced &= self.try_step(Some(position as u32), &mut origin)?;
        }
        if !self.found.is_reduced {
            for position in (0..steps.len()).filter(|position| !first.contains(position)) {
                self.try_step(Some(position as u32), &mut origin)?;
            }
        }
        Ok(self.found)
    }

    fn go_back(&mut self) -> Result<()> {
        let State { saved, since, .. } = self.state;
        self.stepper.rewind(saved.as_deref(), self.plan.knows_history)?;
        if since.length > 0 {
            since.lay(self.stepper);
            for _ in 0..since.length {
                self.stepper.step()?;
            }
            self.stepper.guide().forks.clear();
            self.stepper.guide().first_label = None;
            self.stepper.with_draws(|draws| draws.drawn.clear());
            self.take_habits();
        }
        let replay = RUNG_EFFORT * since.length + REFUELLING_EFFORT * self.stepper.refuellings;
        self.found.effort += REWINDING_EFFORT + self.model.actors.len() as u64 + replay;
        Ok(())
    }

    fn take_habits(&mut self) -> Habits {
        let habits = self.stepper.take_habits();
        self.found.habits = self.found.habits.union(habits);
        habits
    }

    fn history_key(&mut self, faults: u64) -> Option<u128> {
        self.plan.knows_history.then(|| {
            self.stepper.fingerprint_history(self.print);
            self.print.number(faults);
            self.print.finish()
        })
    }

    /// Finds every passage that begins with the step at this position of the first fork. Says whether the properties
    /// could not tell if any of them came later.
    fn try_step(&mut self, first: Option<u32>, origin: &mut Origin) -> Result<bool> {
        let (mut positions, mut draws) = (Vec::from_iter(first), Vec::new());
        let mut is_unseen = true;
        loop {
            if self.found.effort > MOST_EFFORT {
                self.found.is_given_up = true;
                return Ok(is_unseen);
            }
            if !std::mem::take(&mut origin.is_present) {
                self.go_back()?;
            }
            self.stepper.guide().plan = Picks::Positions(positions.iter().copied().collect());
            want_draws(self.stepper, &draws);
            is_unseen &= self.pass(origin)?;
            if let Some(next) = self.next_draws() {
                positions = self.stepper.guide().forks.iter().map(|fork| fork.taken as u32).collect();
                draws = next;
                continue;
            }
            let forks = &self.stepper.guide().forks;
            let open = forks.iter().rposition(|fork| fork.taken + 1 < fork.labels.len());
            let Some(last) = open.filter(|&last| last > 0 || first.is_none()) else { return Ok(is_unseen) };
            positions = forks[..=last].iter().map(|fork| fork.taken as u32).collect();
            positions[last] += 1;
            draws.clear();
        }
    }

    /// The draws of the last passage, up to the last that has a further outcome, which it then has.
    fn next_draws(&mut self) -> Option<Vec<(ActorId, u64)>> {
        let Self { stepper, plan, model, state, found, .. } = self;
        stepper.with_draws(|guide| {
            let drawn = &guide.drawn;
            found.has_wide_span |=
                drawn.iter().any(|own| matches!(own.outcomes, Outcomes::Span(ticks) if ticks > NARROW_SPAN));
            (0..drawn.len()).rev().find_map(|last| {
                let next = plan.next_outcome(drawn[last].actor, drawn[last].outcomes, drawn[last].outcome)?;
                let faults = || drawn[..last].iter().filter(|own| own.is_fault()).count() as u64;
                if drawn[last].outcomes == Outcomes::Fault
                    && model.fault_budget.is_some_and(|most| state.faults + faults() >= most)
                {
                    return None;
                }
                Some(
                    drawn[..last]
                        .iter()
                        .map(|own| (own.actor, own.outcome))
                        .chain([(drawn[last].actor, next)])
                        .collect(),
                )
            })
        })
    }

    fn new_faults(&mut self) -> u64 {
        let count =
            self.stepper.with_draws(|draws| draws.drawn.iter().filter(|own| own.is_fault()).count() as u64);
        self.model.fault_budget.map_or(0, |_| count)
    }

    /// Takes the stepper through one passage, and notes that. Says whether the properties could not tell if it came later.
    fn pass(&mut self, origin: &Origin) -> Result<bool> {
        let (began, published, refuellings) =
            (self.stepper.time(), self.stepper.published, self.stepper.refuellings);
        let (mut length, mut served, mut effort) = (0, 0, 0);
        let end = loop {
            let awaited = self.stepper.monitor.awaited();
            if let Some(end) = self.stepper.step()? {
                break Some((end, false));
            }
            length += 1;
            served |= awaited & !self.stepper.monitor.awaited();
            effort = RUNG_EFFORT * length + REFUELLING_EFFORT * (self.stepper.refuellings - refuellings);
            if self.stepper.is_ending() {
                continue;
            }
            if self.stepper.monitor.has_broken() || effort > LONGEST_RUN {
                break Some((End::Stopped, true));
            }
            if self.is_at_state(effort, origin) {
                break None;
            }
        };
        let is_unseen = self.model.properties.is_empty()
            || end.is_none() && self.stepper.published == published && self.has_left_no_trace(origin);
        let mut passage = Passage {
            trail: Trail::taken(self.stepper, length),
            label: self.stepper.guide().first_label.unwrap_or(0),
            makes_progress: false,
            takes_time: self.stepper.time() > began,
            served,
            faults: self.new_faults(),
        };
        let arrival = match end {
            Some((end, is_unfinished)) => Arrival::End(Box::new(Ending::of(
                self.model,
                &conclude(self.stepper, end, is_unfinished),
                is_unfinished,
            ))),
            None => self.arrive(&passage)?,
        };
        passage.makes_progress = self.take_habits().has(Habit::MarksProgress);
        self.found.effort += effort + self.stepper.guide().considered;
        self.found.passages.push((passage, arrival));
        Ok(is_unseen)
    }

    /// Whether a passage that has taken this effort ends at the present quiescence.
    fn is_at_state(&mut self, effort: u64, origin: &Origin) -> bool {
        let has_picked = !self.stepper.guide().forks.is_empty()
            || self.stepper.with_draws(|draws| !draws.drawn.is_empty());
        let wants_saving = self.plan.saves
            && (effort >= LONGEST_STRIDE || self.state.saved.is_none() || self.state.since.length > 0);
        let is_due =
            has_picked || wants_saving && self.stepper.can_save() || self.stepper.round_steps().len() > 1;
        // Some rungs change nothing in any history, and the state after one would be taken for that before.
        let faults = self.state.faults + self.new_faults();
        is_due && (origin.history_key.is_none() || self.history_key(faults) != origin.history_key)
    }

    /// Whether all the actors that have run can bear on others only through later steps.
    fn has_left_no_trace(&self, origin: &Origin) -> bool {
        let histories = (0..).zip(self.stepper.histories());
        let mut moved =
            histories.filter(|&(actor, history)| origin.histories.get(actor as usize) != Some(&history));
        moved.all(|(actor, _)| self.stepper.is_sealed_off(actor))
    }

    fn arrive(&mut self, passage: &Passage) -> Result<Arrival> {
        let faults = self.state.faults + passage.faults;
        let can_save = self.plan.saves && self.stepper.can_save();
        let mut keys = [None, self.history_key(faults)];
        if can_save && self.plan.knows_content {
            self.stepper.fingerprint(&self.plan.view, self.print)?;
            self.print.number(faults);
            keys[0] = Some(self.print.finish());
        }
        if !can_save {
            self.found.habits = self.found.habits.with(Habit::KeepsHistory);
        }
        let state = match (self.is_new)(keys) {
            false => None,
            true if can_save => {
                Some(State { saved: Some(Arc::new(self.stepper.save()?)), since: Trail::default(), faults })
            }
            true => {
                let mut since = self.state.since.clone();
                since.extend(&passage.trail);
                Some(State { saved: self.state.saved.clone(), since, faults })
            }
        };
        Ok(Arrival::State {
            keys,
            awaited: self.stepper.monitor.awaited(),
            awaits_time: self.stepper.awaits_time(),
            state,
        })
    }
}
