//! One pass of the search: it visits states breadth first under one plan, until an actor shows a habit that the plan has
//! not allowed for.

use std::collections::VecDeque;
use std::sync::{Arc, PoisonError};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;
use tryst_common::habits::GroupHabit;

use super::{BATCH_SIZE, EFFORT_OF_A_STATE, ORDER_SIZE, Progress, Search};
use crate::crew::{Done, Task};
use crate::ending::Ending;
use crate::expansion::{Arrival, Expansion, Passage, State};
use crate::findings::Counterexample;
use crate::graph::{END, Graph, StateId};
use crate::judge::Weight;
use crate::loops::{self, Lasso};
use crate::plan::Plan;
use crate::shortening::tighten;

/// The pass ends when the states that wait to be expanded take so many bytes.
const MOST_WAITING: usize = 2 << 30;
/// After so many turns of widening one state in each trap, all their states are widened.
const GENTLE_TURNS: u32 = 20;

/// Why a pass has stopped.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Done,
    Limit,
    NewHabit,
    Fault,
}

pub struct Pass {
    pub plan: Arc<Plan>,
    wants_figures: bool,
    graph: Graph,
    /// The states that have yet to be expanded, each with whether that may leave steps out.
    waiting: VecDeque<(StateId, State, bool)>,
    waiting_weight: usize,
    effort: u64,
    expanded: u64,
    /// How often traps have been widened.
    turns: u32,
    /// The first state of each trap that has been judged.
    judged_traps: FxHashSet<StateId>,
    pub passages: u64,
    /// Whether some passages were too long or too many to follow.
    pub has_gaps: bool,
    /// Whether any passage has led to a state that was known.
    pub has_merged: bool,
    pub takes_time: bool,
}

fn weight_of(state: &State) -> usize {
    state.saved.as_ref().map_or(0, |saved| saved.weight())
        + 8 * state.since.labels.len()
        + 16 * state.since.draws.len()
}

impl Pass {
    /// The point before any actor has run is not counted.
    pub fn states(&self) -> u64 {
        (self.graph.vertices.len() as u64 - 1).max(1)
    }

    fn queue(&mut self, id: StateId, state: State, may_reduce: bool) {
        self.waiting_weight += weight_of(&state);
        self.waiting.push_back((id, state, may_reduce));
    }
}

impl Search<'_, '_> {
    pub(super) fn begin_pass(&mut self, wants_figures: bool) -> Pass {
        self.passes += 1;
        *self.known.0.write().unwrap_or_else(PoisonError::into_inner) = Default::default();
        Pass {
            plan: Arc::new(self.plan(wants_figures)),
            wants_figures,
            graph: Graph::default(),
            waiting: VecDeque::from([(0, State::default(), true)]),
            waiting_weight: 0,
            effort: 0,
            expanded: 0,
            turns: 0,
            judged_traps: FxHashSet::default(),
            passages: 0,
            has_gaps: false,
            has_merged: false,
            takes_time: false,
        }
    }

    /// Goes on with a pass, until it has so many states or has taken the effort of so many.
    pub(super) fn go_on(&mut self, pass: &mut Pass, most: u64) -> Result<Stop> {
        loop {
            if self.has_fault() {
                return Ok(Stop::Fault);
            }
            if self.plan(pass.wants_figures) != *pass.plan {
                return Ok(Stop::NewHabit);
            }
            let effort_left = most.saturating_mul(EFFORT_OF_A_STATE).saturating_sub(pass.effort);
            let is_at_limit = pass.states() > most || effort_left == 0 || pass.waiting_weight > MOST_WAITING;
            if is_at_limit || pass.waiting.is_empty() {
                self.judge_loops(pass)?;
                if self.has_fault() || self.plan(pass.wants_figures) != *pass.plan {
                    continue;
                } else if pass.waiting.is_empty() {
                    return Ok(Stop::Done);
                } else if is_at_limit {
                    return Ok(Stop::Limit);
                }
            }
            // A batch is to overrun neither limit by much, however costly the model's states are.
            let affordable = effort_left * (pass.expanded + 1) / (pass.effort + 1);
            let size = affordable.min(pass.expanded).min((most - pass.states().min(most)) / 2) as usize + 1;
            self.expand_batch(pass, size.min(BATCH_SIZE).min(pass.waiting.len()))?;
            (self.tell)(Progress { states: pass.states(), sampled: self.findings.sampled })?;
        }
    }

    fn expand_batch(&mut self, pass: &mut Pass, size: usize) -> Result<()> {
        let (mut ids, mut tasks) = (Vec::with_capacity(size), Vec::with_capacity(size));
        for (id, state, may_reduce) in pass.waiting.drain(..size) {
            pass.waiting_weight -= weight_of(&state);
            ids.push(id);
            tasks.push(Task::Expand { state, may_reduce });
        }
        for (id, done) in ids.into_iter().zip(self.hand_out(&pass.plan, tasks, ORDER_SIZE)?) {
            if let Done::Expanded(expansion) = done
                && !self.has_fault()
            {
                self.take_expansion(pass, id, expansion)?;
            }
        }
        Ok(())
    }

    fn take_expansion(&mut self, pass: &mut Pass, from: StateId, expansion: Expansion) -> Result<()> {
        let Expansion { passages, is_reduced, is_given_up, has_wide_span, habits, effort } = expansion;
        self.note_habits(habits);
        if has_wide_span {
            self.findings.inner_durations.get_or_insert(0);
        }
        pass.effort += effort;
        pass.expanded += 1;
        pass.has_gaps |= is_given_up;
        pass.graph.begin_edges(from, is_reduced);
        for (passage, arrival) in passages {
            pass.passages += 1;
            pass.takes_time |= passage.takes_time;
            self.findings.awaited |= passage.served;
            match arrival {
                _ if self.has_fault() => break,
                Arrival::End(ending) => self.take_ending(pass, from, passage, &ending)?,
                Arrival::State { keys, awaited, awaits_time, state } => {
                    self.findings.awaited |= awaited;
                    let mut known = self.known.0.write().unwrap_or_else(PoisonError::into_inner);
                    let to = match keys.iter().flatten().find_map(|key| known.get(key)) {
                        Some(&to) => {
                            pass.has_merged = true;
                            pass.graph.add_edge(from, passage, to).to
                        }
                        None => {
                            let to = pass.graph.add_state(from, passage, awaited, awaits_time);
                            pass.queue(to, state.context("a hand has left out a state that is new")?, true);
                            to
                        }
                    };
                    keys.into_iter().flatten().for_each(|key| _ = known.entry(key).or_insert(to));
                }
            }
        }
        // A state whose passages are not all known must not look like part of a trap.
        if is_given_up && let Some(&edge) = pass.graph.edges(from).first() {
            pass.graph.add_edge(from, pass.graph.passage(edge).clone(), END);
        }
        Ok(())
    }

    fn take_ending(
        &mut self,
        pass: &mut Pass,
        from: StateId,
        passage: Passage,
        ending: &Ending,
    ) -> Result<()> {
        pass.has_gaps |= ending.is_unfinished;
        self.note_who_waits(pass, ending);
        let edge = pass.graph.add_edge(from, passage, END);
        self.judge(ending, None, true, |walker| {
            let (mut trail, _) = pass.graph.way_to(from);
            trail.extend(&pass.graph.passage(edge).trail);
            walker.retrace(&trail, ending.fault.is_some() || !ending.is_unfinished)
        })
    }

    /// Actors are not interchangeable if it matters which of them a run leaves waiting.
    fn note_who_waits(&mut self, pass: &Pass, ending: &Ending) {
        for members in pass.plan.view.symmetries.iter().filter(|_| !ending.left_waiting.is_empty()) {
            let count = |actor| {
                let name = self.model.name(actor);
                ending.left_waiting.iter().filter(|(waiter, ..)| *waiter == name).count()
            };
            if members.clone().any(|actor| count(actor) != count(members.start)) {
                let group = self.model.actor(members.start).group;
                self.findings.habits = self.findings.habits.with_group(group, GroupHabit::HasIdentity);
            }
        }
    }

    /// Judges the runs that never end. A trap in which every state has left steps out may have put some actors off for
    /// ever, so that is expanded again in full.
    fn judge_loops(&mut self, pass: &mut Pass) -> Result<()> {
        pass.turns += 1;
        let (traps, with_exits) = loops::traps_and_others(&pass.graph);
        self.findings.has_endless_runs |= !traps.is_empty() || !with_exits.is_empty();
        for trap in traps {
            if trap.iter().all(|&state| pass.graph.vertex(state).is_reduced) {
                for &id in &trap[..if pass.turns > GENTLE_TURNS { trap.len() } else { 1 }] {
                    let (since, faults) = pass.graph.way_to(id);
                    // It has no edges until then, so that it is not queued twice.
                    pass.graph.begin_edges(id, false);
                    pass.queue(id, State { saved: None, since, faults }, false);
                }
            } else if pass.judged_traps.insert(trap[0]) && !self.has_fault() {
                self.judge_endless_run(pass, trap[0])?;
                self.show_loop(&pass.plan, |search| loops::standstill(&pass.graph, search.model, &trap))?;
            }
        }
        // Every run that ends may leave the same tasks waiting, and yet one that goes round for ever need not.
        if pass.waiting.is_empty() && !self.findings.left_waiting.is_empty() {
            self.may_escape_waits |= !with_exits.is_empty();
            for component in with_exits {
                if pass.plan.checks_loops
                    && !self.has_fault()
                    && loops::has_fair_loop(&pass.graph, &component)
                {
                    self.judge_endless_run(pass, component[0])?;
                }
            }
        }
        self.show_loop(&pass.plan, |search| loops::starvation(&pass.graph, search.model, &pass.plan))
    }

    /// Judges a run that comes to this state, and then goes round through it for ever.
    fn judge_endless_run(&mut self, pass: &mut Pass, state: StateId) -> Result<()> {
        let walk = self.hand.walker().retrace(&pass.graph.way_to(state).0, false)?;
        pass.effort += walk.effort;
        self.note_who_waits(pass, &walk.ending);
        self.judge(&walk.ending.clone(), Some(Weight::Final), true, |_| Ok(walk))
    }

    fn show_loop(&mut self, plan: &Plan, find: impl FnOnce(&Self) -> Option<Lasso>) -> Result<()> {
        let Some(lasso) = (!self.has_fault()).then(|| find(self)).flatten() else { return Ok(()) };
        let mut walker = self.hand.walker();
        let Lasso { fault, mut way_in, way_round } = tighten(&mut walker, plan, lasso)?;
        let loop_begins = Some(walker.retrace(&way_in, false)?.rungs);
        way_in.extend(&way_round);
        let walk = walker.retrace(&way_in, false)?;
        let schedule = walk.schedule();
        self.findings.counterexample =
            Some(Counterexample { fault, schedule, outcome: walk.outcome, other: None, loop_begins });
        Ok(())
    }
}
