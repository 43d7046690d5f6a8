//! A state machine. In `fire` it chooses transitions and sets its outputs, and in `postfire` it takes them.
//!
//! A firing tries the preemptive transitions, then fires the state's refinements, and then tries the others. From the
//! state that a chosen transition leads to, it goes on at once along any immediate ones.

use anyhow::{Error, Result};

use super::fault::Fault;
use super::lifecycle::Recursion;
use super::state::{MachineState, Run};
use crate::domains::description::{IMMEDIATE_CYCLE, IN_REFINEMENT, PartId};
use crate::domains::plan::{ERROR_VARIABLES, Transition};
use crate::expression::Token;

/// The class that an error transition is told of. Ptolemy II's actors throw no other.
const ERROR_CLASS: &str = "ptolemy.kernel.util.IllegalActionException";

/// When transitions are chosen.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// Before the model starts, Ptolemy II takes the immediate transitions of each initial state for their set actions.
    Preparation,
    Initialization,
    Firing,
}

/// Which of a state's transitions are candidates.
type Filter = fn(&Transition) -> bool;

const PREEMPTIVE: Filter = |own| own.is_preemptive && !own.is_error && !own.is_termination;
const ORDINARY: Filter = |own| !own.is_preemptive && !own.is_error && !own.is_termination;
const ORDINARY_OR_TERMINATION: Filter = |own| !own.is_preemptive && !own.is_error;
const TERMINATION: Filter = |own| !own.is_preemptive && own.is_termination;
const ERROR: Filter = |own| !own.is_preemptive && own.is_error;
const IMMEDIATE: [Filter; 2] =
    [|own| own.is_immediate && own.is_preemptive, |own| own.is_immediate && !own.is_preemptive];

impl Run {
    pub async fn prepare_machine(&mut self, part: PartId) -> Result<()> {
        self.enter_initial_state(part, Occasion::Preparation).await
    }

    pub async fn initialize_machine(&mut self, part: PartId) -> Result<()> {
        self.enter_initial_state(part, Occasion::Initialization).await?;
        // A transition that needs no input is taken in a firing of its own. One that fails here may work then.
        let state = self.machine(part).current;
        let filters: [Filter; 2] = [|own| own.is_preemptive, |own| !own.is_preemptive];
        let enabled: Result<Vec<_>> =
            filters.into_iter().map(|filter| self.enabled(part, state, filter)).collect();
        if enabled.is_ok_and(|enabled| !enabled.concat().is_empty()) {
            self.ask_to_fire(part, self.time(self.outer(part)), 1)?;
        }
        Ok(())
    }

    async fn enter_initial_state(&mut self, part: PartId, occasion: Occasion) -> Result<()> {
        let plan = self.plan.clone();
        let machine = plan.machine(part);
        let entered_at = self.time(self.outer(part));
        *self.machine_mut(part) =
            MachineState { current: machine.initial, entered_at, ..MachineState::default() };
        for &refinement in machine.states.iter().flat_map(|state| &state.refinements) {
            self.state.parts[refinement].is_finished = false;
        }
        self.tell_of_error(part, None)?;
        for filter in IMMEDIATE {
            if self.machine(part).chosen.is_empty() {
                self.choose_chain(part, filter, occasion).await?;
            }
        }
        self.take_chosen(part, occasion).await
    }

    fn refinements(&self, part: PartId, state: usize) -> Vec<PartId> {
        self.plan.machine(part).states[state].refinements.clone()
    }

    /// A modal model's clock is never suspended, even if the model is a refinement.
    fn adopt_outer_time(&mut self, part: PartId) {
        let modal = self.outer(part);
        if self.plan.inside(modal).controller.is_some() {
            self.director_mut(modal).clock.now = self.outer_time(modal);
        }
    }

    pub async fn fire_machine(&mut self, part: PartId) -> Result<()> {
        self.adopt_outer_time(part);
        self.read_machine_inputs(part, false)?;
        let machine = self.machine_mut(part);
        machine.chosen.clear();
        machine.last_chosen = None;
        machine.open_outputs.clear();
        machine.fired_refinements.clear();
        let state = machine.current;

        self.choose_chain(part, PREEMPTIVE, Occasion::Firing).await?;
        if !self.machine(part).chosen.is_empty() {
            for refinement in self.refinements(part, state) {
                if self.plan.domain(refinement).is_some() {
                    self.make_open_outputs_absent(refinement)?;
                }
            }
        } else if !self.machine(part).has_found_unknown {
            if let Err(error) = self.fire_refinements(part, state).await {
                return self.catch(part, error).await;
            }
            self.read_machine_inputs(part, true)?;
            let filter =
                if self.are_refinements_ending(part, state) { ORDINARY_OR_TERMINATION } else { ORDINARY };
            self.choose_chain(part, filter, Occasion::Firing).await?;
        }
        self.settle_absent_outputs(part, part).map(drop)
    }

    async fn fire_refinements(&mut self, part: PartId, state: usize) -> Result<()> {
        for refinement in self.refinements(part, state) {
            if !self.state.parts[refinement].is_finished && self.prefire(refinement)? {
                self.fire(refinement).await?;
                self.machine_mut(part).fired_refinements.push(refinement);
            }
        }
        Ok(())
    }

    /// Whether a state's refinements are all state machines that are in a final state, or are about to enter one.
    fn are_refinements_ending(&self, part: PartId, state: usize) -> bool {
        let refinements = self.refinements(part, state);
        let is_ending = |&refinement: &PartId| {
            let inner = self.controller(refinement);
            let mut states = [self.machine(inner).current].into_iter().chain(self.destination(inner));
            states.any(|state| self.plan.machine(inner).states[state].is_final)
        };
        !refinements.is_empty()
            && refinements.iter().all(|own| self.plan.parts[*own].is_modal_refinement && is_ending(own))
    }

    /// Where the first chosen transition leads.
    fn destination(&self, part: PartId) -> Option<usize> {
        let machine = self.machine(part);
        machine.chosen.get(&machine.current).map(|&chosen| self.plan.machine(part).transitions[chosen].to)
    }

    /// Chooses an error transition for a refinement's error, or else passes the error on.
    async fn catch(&mut self, part: PartId, error: Error) -> Result<()> {
        let mut fault: Fault = error.downcast()?;
        self.tell_of_error(part, Some(&fault))?;
        self.choose_chain(part, ERROR, Occasion::Firing).await?;
        if !self.machine(part).chosen.is_empty() {
            return Ok(());
        }
        fault.original =
            format!("{IN_REFINEMENT}\n  in {}\nBecause:\n{}", self.plan.full_name(part), fault.original);
        Err(fault.into())
    }

    fn tell_of_error(&mut self, part: PartId, fault: Option<&Fault>) -> Result<()> {
        let plan = self.plan.clone();
        for name in ERROR_VARIABLES {
            let Some(&variable) = plan.parts[part].variables.get(name) else { continue };
            let token = match (name, fault) {
                (_, None) => Token::of(""),
                ("errorMessage", Some(fault)) => Token::of(&*fault.original),
                ("errorClass", Some(_)) => Token::of(ERROR_CLASS),
                // The cause is an object, of which a model can ask the name.
                (_, Some(fault)) => Token::record(vec![
                    ("getName", Token::of(&*plan.parts[fault.part].name)),
                    ("getFullName", Token::of(plan.full_name(fault.part))),
                ]),
            };
            self.assign(variable, token)?;
        }
        Ok(())
    }

    /// The enabled transitions among some of a state's. The default ones count only if all others are known not to be.
    fn enabled(&mut self, part: PartId, state: usize, filter: Filter) -> Result<Vec<usize>> {
        let plan = self.plan.clone();
        let machine = plan.machine(part);
        let mut enabled = Vec::new();
        let mut has_found_unknown = false;
        for &own in machine.states[state].outgoing.iter().filter(|&&own| filter(&machine.transitions[own])) {
            has_found_unknown |= !self.knows_guard_inputs(&machine.transitions[own]);
            if self.is_enabled(part, &machine.transitions[own])? {
                enabled.push(own);
            }
        }
        self.machine_mut(part).has_found_unknown = has_found_unknown;
        if has_found_unknown || enabled.iter().any(|&own| !machine.transitions[own].is_default) {
            enabled.retain(|&own| !machine.transitions[own].is_default);
        }
        Ok(enabled)
    }

    /// Chooses a transition from the present state, and then the immediate ones that follow it.
    async fn choose_chain(&mut self, part: PartId, filter: Filter, occasion: Occasion) -> Result<()> {
        let plan = self.plan.clone();
        let machine = plan.machine(part);
        let start = self.machine(part).current;
        let mut chosen = self.choose(part, start, filter, occasion).await?;
        let mut visited = Vec::new();
        while let Some(transition) = chosen {
            let Transition { to: state, is_immediate, .. } = machine.transitions[transition];
            if is_immediate && state == start && visited.is_empty() {
                return Err(self.fault(part, "a transition from a state to itself cannot be immediate"));
            }
            if visited.contains(&state) {
                let again = machine.states[state].part;
                let problem = "immediate transitions lead back to it, so that the firing has no end";
                let objects = [plan.full_name(again), plan.full_name(part)];
                return Err(self.expectable_fault(again, problem, IMMEDIATE_CYCLE, &objects));
            }
            visited.push(state);
            chosen = None;
            for filter in IMMEDIATE {
                if chosen.is_none() {
                    chosen = self.choose(part, state, filter, occasion).await?;
                }
            }
        }
        Ok(())
    }

    /// Chooses one of a state's transitions, if any is enabled, and carries out its output actions.
    fn choose(
        &mut self,
        part: PartId,
        state: usize,
        filter: Filter,
        occasion: Occasion,
    ) -> Recursion<'_, Option<usize>> {
        Box::pin(async move {
            let plan = self.plan.clone();
            let machine = plan.machine(part);
            let enabled = self.enabled(part, state, filter)?;
            let Some(chosen) = self.pick(part, &enabled)? else { return Ok(None) };
            let transition = &machine.transitions[chosen];
            let has_refinements = !machine.states[state].refinements.is_empty();

            // A state that is only passed through still fires its refinements, unless it is preempted.
            if transition.is_immediate && !transition.is_preemptive && has_refinements {
                if occasion != Occasion::Firing {
                    let problem =
                        "a state with a refinement cannot be left by an immediate transition at the start";
                    return Err(self.fault(machine.states[state].part, problem));
                }
                if self.machine(part).last_chosen.is_some_and(|last| !machine.transitions[last].is_history) {
                    self.reset_refinements(part, state).await?;
                }
                self.fire_refinements(part, state).await?;
            }
            if occasion != Occasion::Preparation {
                self.perform(part, &transition.output_actions)?;
                if !has_refinements && self.ends_chain(part, transition.to)? {
                    self.make_open_outputs_absent(part)?;
                }
            }
            let machine = self.machine_mut(part);
            machine.chosen.insert(state, chosen);
            machine.last_chosen = Some(chosen);
            Ok(Some(chosen))
        })
    }

    fn pick(&mut self, part: PartId, enabled: &[usize]) -> Result<Option<usize>> {
        if enabled.len() < 2 {
            return Ok(enabled.first().copied());
        }
        let transitions = enabled.iter().map(|&own| &self.plan.machine(part).transitions[own]);
        if transitions.clone().any(|transition| !transition.is_nondeterministic) {
            let names: Vec<_> = transitions.map(|transition| format!("`{}`", transition.name)).collect();
            let problem = format!(
                "the transitions {} are enabled together, and not all are nondeterministic",
                names.join(", ")
            );
            return Err(self.fault(part, problem));
        }
        let earlier = enabled.iter().copied().find(|own| self.machine(part).picks.contains(own));
        let picked = match earlier {
            Some(picked) => picked,
            None => enabled[self.actor.either(enabled.len())?],
        };
        self.machine_mut(part).picks.insert(picked);
        Ok(Some(picked))
    }

    /// Whether it is known that no immediate transition leaves a state.
    fn ends_chain(&mut self, part: PartId, state: usize) -> Result<bool> {
        let plan = self.plan.clone();
        let machine = plan.machine(part);
        for transition in machine.states[state].outgoing.iter().map(|&own| &machine.transitions[own]) {
            if transition.is_immediate
                && (!self.knows_guard_inputs(transition) || self.is_enabled(part, transition)?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn reset_refinements(&mut self, part: PartId, state: usize) -> Result<()> {
        let modal = self.outer(part);
        for refinement in self.refinements(part, state) {
            self.director_mut(modal).microstep = 1;
            let initialized = self.initialize(refinement).await;
            self.director_mut(modal).microstep = 0;
            self.state.parts[refinement].is_finished = false;
            initialized?;
        }
        Ok(())
    }

    pub async fn postfire_machine(&mut self, part: PartId) -> Result<bool> {
        self.adopt_outer_time(part);
        for refinement in self.machine(part).fired_refinements.clone() {
            if !self.postfire(refinement).await? {
                self.state.parts[refinement].is_finished = true;
            }
        }
        let refinements = self.refinements(part, self.machine(part).current);
        let have_finished =
            !refinements.is_empty() && refinements.iter().all(|&own| self.state.parts[own].is_finished);
        if have_finished && self.machine(part).chosen.is_empty() {
            self.choose_chain(part, TERMINATION, Occasion::Firing).await?;
        }
        // Time stands still in a refinement from when it is left until it is entered.
        if let Some(destination) = self.destination(part) {
            for refinement in [refinements, self.refinements(part, destination)].concat() {
                if self.plan.domain(refinement).is_some() {
                    self.mark_clock(refinement);
                }
            }
        }
        self.take_chosen(part, Occasion::Firing).await?;
        self.machine_mut(part).inputs.clear();
        self.tell_of_error(part, None)?;
        Ok(!self.machine(part).is_in_final_state)
    }

    /// Takes the chain of chosen transitions.
    async fn take_chosen(&mut self, part: PartId, occasion: Occasion) -> Result<()> {
        let plan = self.plan.clone();
        let machine = plan.machine(part);
        loop {
            let state = self.machine_mut(part);
            let from = state.current;
            let Some(chosen) = state.chosen.remove(&from) else { break };
            let transition = &machine.transitions[chosen];
            self.perform(part, &transition.set_actions)?;
            let is_passed_through = self.machine(part).chosen.contains_key(&transition.to);
            if !is_passed_through && !transition.is_history && occasion == Occasion::Firing {
                self.reset_refinements(part, transition.to).await?;
            }
            let now = self.time(self.outer(part));
            let state = self.machine_mut(part);
            state.current = transition.to;
            state.entered_at = now;
            state.next_timeout = None;
            state.is_in_final_state |= machine.states[transition.to].is_final;
            // The new state may have a transition that is enabled already.
            if occasion != Occasion::Preparation {
                self.ask_to_fire(part, now, 1)?;
            }
            if self.machine(part).is_in_final_state || transition.to == from {
                break;
            }
        }
        let state = self.machine_mut(part);
        state.chosen.clear();
        state.picks.clear();
        Ok(())
    }
}
