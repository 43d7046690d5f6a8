//! Reads the states and the transitions of each state machine.

use tryst_common::mistake;

use super::formulas::Site;
use super::layout::{Action, Machine, State, Target, Transition};
use super::planner::Planner;
use crate::classes::{Domain, STATE};
use crate::domains::description::{self, PartId, Role};
use crate::expression::Expression;
use crate::problem::{Checked, Problem};

impl Planner<'_> {
    /// If a part is a state, adds it to its machine together with its refinements.
    pub fn link_refinements(&mut self, state: PartId) -> Checked<()> {
        let parent =
            self.plan.parts[state].parent.filter(|&parent| self.plan.parts[parent].role == Role::Machine);
        let Some(machine) = parent.filter(|_| self.description.parts[state].class == STATE) else {
            return Ok(());
        };
        let mut refinements = Vec::new();
        for name in
            self.text(state, "refinementName")?.split(',').map(str::trim).filter(|name| !name.is_empty())
        {
            let modal = self.plan.parts[machine]
                .parent
                .filter(|&modal| self.plan.domain(modal) == Some(Domain::Modal));
            let found = modal.and_then(|modal| self.children.get(&(modal, name))).copied();
            let found = found.filter(|&part| self.plan.parts[part].role != Role::Scope && part != machine);
            let problem =
                format!("has the refinement `{name}`, which must be beside its machine and have a director");
            let refinement = found.ok_or_else(|| self.refuse(state, problem))?;
            self.plan.parts[refinement].scope = Some(state);
            refinements.push(refinement);
        }
        let states = &mut self.plan.parts[machine].machine.get_or_insert_default().states;
        states.push(State { part: state, is_final: false, refinements, outgoing: Vec::new() });
        Ok(())
    }

    pub fn read_machines(&mut self) {
        self.for_each_part(|planner, part| {
            if planner.plan.parts[part].role != Role::Machine {
                return Ok(());
            }
            let machine = planner.plan.parts[part].machine.take().unwrap_or_default();
            planner.plan.parts[part].machine = Some(planner.read_machine(part, machine)?);
            Ok(())
        });
        if self.problems.is_empty() {
            self.for_each_part(Self::check_no_circle_of_refinements);
        }
    }

    fn read_machine(&mut self, part: PartId, mut machine: Machine) -> Checked<Machine> {
        let description = self.description;
        machine.states.sort_by_key(|state| state.part);
        // Older files list the initial and the final states in the machine.
        let initial_name = self.text(part, "initialStateName")?;
        let final_names = self.text(part, "finalStateNames")?;
        let mut initial = None;
        for (position, state) in machine.states.iter_mut().enumerate() {
            let name = &description.parts[state.part].name;
            let is_marked = self.flag(state.part, "isInitialState")? == Some(true);
            if *name == initial_name || is_marked && initial_name.is_empty() {
                initial = Some(position);
            }
            state.is_final = self.flag(state.part, "isFinalState")? == Some(true)
                || final_names.split(',').any(|listed| listed.trim() == name);
        }
        // Ptolemy II makes the first state the initial one, until another is marked.
        let first = (!machine.states.is_empty() && initial_name.is_empty()).then_some(0);
        machine.initial = initial.or(first).ok_or_else(|| self.refuse(part, "has no initial state"))?;

        for written in &description.parts[part].transitions {
            let [from, to] = [&written.from, &written.to].map(|name| {
                let state = self.children.get(&(part, name))?;
                machine.states.binary_search_by_key(state, |state| state.part).ok()
            });
            let problem = || {
                Problem::at(written.line, format!("the transition `{}` must join two states", written.name))
            };
            let (from, to) = from.zip(to).ok_or_else(problem)?;
            match self.read_transition(part, written, to) {
                // Only of a state machine is it known, while outputs can still be set, that it is about to end.
                Ok(transition)
                    if transition.is_termination
                        && !transition.output_actions.is_empty()
                        && machine.states[from]
                            .refinements
                            .iter()
                            .any(|&own| !self.plan.parts[own].is_modal_refinement) =>
                {
                    let problem =
                        "a termination transition can set outputs only if the refinements are state machines";
                    self.problems.push(Problem::at(written.line, problem));
                }
                Ok(transition) => {
                    machine.states[from].outgoing.push(machine.transitions.len());
                    machine.transitions.push(transition);
                }
                Err(problem) => self.problems.push(problem),
            }
        }
        Ok(machine)
    }

    fn read_transition(
        &mut self,
        part: PartId,
        written: &description::Transition,
        to: usize,
    ) -> Checked<Transition> {
        let given = |name: &str| {
            let parameter =
                written.parameters.iter().find(|own| own.name == name && !own.value.trim().is_empty())?;
            Some((&*parameter.value, Site { part, line: parameter.line, parameter: None, sees_inputs: true }))
        };
        if let Some((_, site)) = given("refinementName") {
            return Err(Problem::at(site.line, "a transition's refinement is not supported by tryst"));
        }
        let guard = given("guardExpression").map(|(text, site)| self.compile_text(text, site)).transpose()?;
        let mut actions = |name: &str| match given(name) {
            Some((text, site)) => self.read_actions(text, site, name == "setActions"),
            None => Ok(Vec::new()),
        };
        let (output_actions, set_actions) = (actions("outputActions")?, actions("setActions")?);
        let mut flag = |name: &str| {
            let Some((text, site)) = given(name) else { return Ok(false) };
            let flag = self.constant_of(text, part, site.line)?.value.as_bool();
            flag.ok_or_else(|| Problem::at(site.line, format!("`{name}` must be a boolean")))
        };
        Ok(Transition {
            name: written.name.clone(),
            to,
            guard,
            output_actions,
            set_actions,
            is_preemptive: flag("preemptive")?,
            is_immediate: flag("immediate")?,
            is_default: flag("defaultTransition")?,
            is_nondeterministic: flag("nondeterministic")?,
            is_history: flag("history")?,
            is_error: flag("error")?,
            is_termination: flag("termination")?,
        })
    }

    fn read_actions(&mut self, text: &str, site: Site, may_set: bool) -> Checked<Vec<Action>> {
        let mut actions = Vec::new();
        for assignment in self.parse(text, site, Expression::parse_assignments)? {
            let name = &assignment.target;
            let target = match self.plan.port(site.part, name).filter(|&port| self.plan.ports[port].is_output)
            {
                Some(port) => Some(Target::Port(port, assignment.channel)),
                None if may_set => self.find_assigned(site, name)?.map(Target::Variable),
                None => None,
            };
            let target = target.ok_or_else(|| {
                let outputs =
                    self.plan.parts[site.part].outputs.iter().map(|&port| &*self.plan.ports[port].name);
                let what = if may_set { "parameter or output" } else { "output" };
                Problem::at(
                    site.line,
                    format!("the action sets `{name}`, which is no {what}; {}", mistake::hint(name, outputs)),
                )
            })?;
            actions.push(Action { target, value: self.compile(assignment.value, site)? });
        }
        Ok(actions)
    }

    /// Follows a path such as `refinement.Ramp.init` from the machine, or else from each part around it.
    fn find_assigned(&mut self, site: Site, path: &str) -> Checked<Option<usize>> {
        let Some((owners, name)) = path.rsplit_once('.') else {
            let Some(owner) = self.owner_of(site.part, path) else { return Ok(None) };
            return self.assigned_variable(owner, path, site.line);
        };
        let owner =
            std::iter::successors(Some(site.part), |&part| self.plan.parts[part].parent).find_map(|from| {
                let owner = owners
                    .split('.')
                    .try_fold(from, |part, name| self.children.get(&(part, name)).copied())?;
                self.parameter(owner, name).map(|_| owner)
            });
        owner.map_or(Ok(None), |owner| self.assigned_variable(owner, name, site.line))
    }

    /// A machine may refine a state of another beside it. If it comes back to itself that way, a firing has no end.
    fn check_no_circle_of_refinements(&mut self, part: PartId) -> Checked<()> {
        let mut reached = vec![part];
        let mut next = 0;
        while let Some(&outer) = reached.get(next) {
            next += 1;
            let states = self.plan.parts[outer].machine.iter().flat_map(|machine| &machine.states);
            for &refinement in states.flat_map(|state| &state.refinements) {
                if refinement == part {
                    return Err(self.refuse(part, "is a refinement of one of its own states"));
                }
                if self.plan.parts[refinement].role == Role::Machine && !reached.contains(&refinement) {
                    reached.push(refinement);
                }
            }
        }
        Ok(())
    }
}
