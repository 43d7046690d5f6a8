//! Finds which outputs depend on which inputs, and from that each actor's depth.
//!
//! Among firings of the same time and microstep, the actor of the least depth goes first. An actor is deeper than all
//! that can reach it without a delay, so it sees all its simultaneous inputs in one firing.

use rustc_hash::FxHashMap;

use super::layout::{Effect, Plan, PortId};
use super::planner::Planner;
use crate::classes::Domain;
use crate::domains::description::{PartId, Role};
use crate::problem::{Checked, Problem};

impl Planner<'_> {
    pub fn analyse_causality(&mut self) {
        self.for_each_part(|planner, part| {
            if let Some(domain) = planner.plan.domain(part) {
                planner.order_members(part, domain)?;
            }
            planner.find_effects(part)
        });
    }

    fn find_effects(&mut self, id: PartId) -> Checked<()> {
        let (inputs, outputs) = (self.plan.parts[id].inputs.clone(), self.plan.parts[id].outputs.clone());
        let instant = |output| Effect { output, delay: 0.0, is_instant: true };
        let plan = &self.plan;
        let is_traced = plan.domain(id).is_some_and(|domain| !domain.has_events());
        let goes_by_guards = plan.parts[id].role == Role::Machine
            && plan.parts[id].director.is_some_and(|outer| fires_to_fixed_point(plan, outer));
        // Inputs that share one of these marks are in one group.
        let mut marks = FxHashMap::<PortId, Vec<PortId>>::default();
        for &input in &inputs {
            let mut effects: Vec<_> = outputs.iter().copied().map(instant).collect();
            let mut reached = Vec::new();
            if is_traced {
                let paths = trace(&self.plan, input);
                effects = outputs.iter().filter_map(|output| paths.get(output)).copied().collect();
                let at_once = paths.values().filter(|path| path.is_instant);
                reached.extend(at_once.map(|path| self.plan.ports[path.output].group));
            } else if goes_by_guards {
                (effects, reached) = guarded_effects(&self.plan, input);
            } else {
                self.apply_class_rules(input, &mut effects)?;
                reached.extend(effects.iter().filter(|effect| effect.is_instant).map(|effect| effect.output));
            }
            self.plan.ports[input].effects = effects;
            marks.insert(input, reached);
        }

        let plan = &mut self.plan;
        let sets_parameter = inputs.iter().any(|&input| plan.ports[input].variable.is_some());
        let is_one_group = sets_parameter || outputs.is_empty() && !is_traced && !goes_by_guards;
        let mut first_with_mark = FxHashMap::default();
        for &input in &inputs {
            let own_marks = if is_one_group { &inputs[..1] } else { &marks[&input] };
            for &mark in own_marks {
                let other = *first_with_mark.entry(mark).or_insert(input);
                let (from, to) = (plan.ports[input].group, plan.ports[other].group);
                for &member in inputs.iter().filter(|_| from != to) {
                    if plan.ports[member].group == from {
                        plan.ports[member].group = to;
                    }
                }
            }
        }
        Ok(())
    }

    /// Starts from an input that acts on every output at once, and weakens that as its owner's class says.
    fn apply_class_rules(&mut self, input: PortId, effects: &mut Vec<Effect>) -> Checked<()> {
        let port = &self.plan.ports[input];
        let part = &self.plan.parts[port.owner];
        if part.role == Role::BoundPlant {
            effects.iter_mut().for_each(|effect| effect.is_instant = false);
        }
        let Some(class) = part.class else { return Ok(()) };
        if class.ignores.contains(&port.name) {
            effects.clear();
        }
        let Some(parameter) = class.delays.get(&port.name) else { return Ok(()) };
        let delay =
            self.plan.initial(port.owner, parameter).map_or(Some(0.0), |token| token.value.as_float());
        let delay = delay.filter(|&delay| delay >= 0.0);
        let delay =
            delay.ok_or_else(|| self.refuse(port.owner, format!("needs a `{parameter}` of 0 or more")))?;
        for effect in effects
            .iter_mut()
            .filter(|effect| !class.undelayed.contains(&self.plan.ports[effect.output].name))
        {
            *effect = Effect { delay, is_instant: false, ..*effect };
        }
        Ok(())
    }

    fn order_members(&mut self, composite: PartId, domain: Domain) -> Checked<()> {
        if !domain.has_events() && domain != Domain::Sr {
            return Ok(());
        }
        let mut members = self.plan.inside(composite).members.clone();
        match assign_depths(&mut self.plan, composite, &members) {
            Ok(()) if domain == Domain::Sr => members.sort_by_key(|&member| self.plan.parts[member].depth),
            // SR can resolve a loop by iterating, in the order of the file.
            Err(_) if domain == Domain::Sr => {}
            Ok(()) => {}
            Err(port) => {
                let port = &self.plan.ports[port];
                let problem = "is on a loop that has no delay; put a TimeDelay or a MicrostepDelay in it";
                return Err(Problem::at(
                    port.line,
                    format!("`{}.{}` {problem}", self.plan.parts[port.owner].path, port.name),
                ));
            }
        }
        self.inside_mut(composite).members = members;
        Ok(())
    }
}

/// Whether a composite's director lets an actor say what it can before all its inputs are known.
fn fires_to_fixed_point(plan: &Plan, composite: PartId) -> bool {
    let inside = plan.inside(composite);
    let states = inside.controller.iter().flat_map(|&controller| &plan.machine(controller).states);
    let mut refinements =
        states.flat_map(|state| &state.refinements).filter(|&&part| plan.domain(part).is_some());
    inside.domain == Domain::Sr
        || inside.domain == Domain::Modal
            && refinements.all(|&refinement| fires_to_fixed_point(plan, refinement))
}

/// As in Ptolemy II, an output of a state machine depends on the inputs in the guards of the transitions that set it.
/// Also gives a mark if the input bears on the choice of a transition, or on a refinement's output.
fn guarded_effects(plan: &Plan, input: PortId) -> (Vec<Effect>, Vec<PortId>) {
    let owner = plan.ports[input].owner;
    let machine = plan.machine(owner);
    let mut effects = Vec::<Effect>::new();
    let mut refinements = machine.states.iter().flat_map(|state| &state.refinements);
    let mut matters = refinements.any(|&refinement| {
        let mirror = plan.port(refinement, &plan.ports[input].name);
        mirror.is_some_and(|mirror| plan.ports[mirror].effects.iter().any(|effect| effect.is_instant))
    });
    for transition in &machine.transitions {
        if !transition.guard.iter().flat_map(|guard| guard.inputs()).any(|(port, _)| port == input) {
            continue;
        }
        matters = true;
        for (output, _) in transition.outputs() {
            if effects.iter().all(|effect| effect.output != output) {
                effects.push(Effect { output, delay: 0.0, is_instant: true });
            }
        }
    }
    (effects, plan.parts[owner].inputs.first().copied().filter(|_| matters).into_iter().collect())
}

/// The ports that can be reached from what a port gives, without leaving its director. Each has the quickest way there.
pub fn trace(plan: &Plan, from: PortId) -> FxHashMap<PortId, Effect> {
    let mut paths = FxHashMap::<PortId, Effect>::default();
    let mut unvisited =
        std::collections::VecDeque::from([Effect { output: from, delay: 0.0, is_instant: true }]);
    while let Some(Effect { output, delay, is_instant }) = unvisited.pop_front() {
        for sink in plan.sinks(output) {
            let best =
                paths.entry(sink).or_insert(Effect { output: sink, delay: f64::INFINITY, is_instant: false });
            if delay >= best.delay && (best.is_instant || !is_instant) {
                continue;
            }
            *best = Effect {
                output: sink,
                delay: delay.min(best.delay),
                is_instant: is_instant || best.is_instant,
            };
            unvisited.extend(plan.ports[sink].effects.iter().map(|next| Effect {
                output: next.output,
                delay: delay + next.delay,
                is_instant: is_instant && next.is_instant,
            }));
        }
    }
    paths
}

/// A port as a node of the graph of dependencies. A group of inputs is one node. A state machine's output is an input
/// too, and so has two.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Takes(PortId),
    Gives(PortId),
}

/// Gives the members and their ports their depths, or returns a port on a loop without a delay.
fn assign_depths(plan: &mut Plan, composite: PartId, members: &[PartId]) -> Result<(), PortId> {
    let inputs: Vec<_> = members.iter().flat_map(|&member| &plan.parts[member].inputs).copied().collect();
    let takers = [&inputs[..], &plan.parts[composite].outputs].concat();
    let node_of = |plan: &Plan, taker: PortId| Node::Takes(plan.ports[taker].group);
    let mut earlier = FxHashMap::<Node, Vec<Node>>::default();
    for &taker in &takers {
        earlier.entry(node_of(plan, taker)).or_default().extend(plan.sources(taker).map(Node::Gives));
        for effect in plan.ports[taker].effects.iter().filter(|effect| effect.is_instant) {
            earlier.entry(Node::Gives(effect.output)).or_default().push(node_of(plan, taker));
        }
    }

    // A search in depth without recursion, since chains of actors can be long. `None` marks a node on the present path.
    let mut depths = FxHashMap::<Node, Option<usize>>::default();
    let outputs = members.iter().flat_map(|&member| &plan.parts[member].outputs).copied();
    for start in takers.iter().map(|&taker| node_of(plan, taker)).chain(outputs.map(Node::Gives)) {
        let mut path = vec![(start, 0)];
        while let Some((node, visited)) = path.pop() {
            let (Node::Takes(port) | Node::Gives(port)) = node;
            match (visited, depths.get(&node)) {
                (0, Some(Some(_))) => continue,
                (0, Some(None)) => return Err(port),
                _ => depths.insert(node, None),
            };
            let before = earlier.get(&node).map_or(&[][..], Vec::as_slice);
            if let Some(&next) = before.get(visited) {
                path.extend([(node, visited + 1), (next, 0)]);
            } else {
                let step = usize::from(matches!(node, Node::Takes(_)));
                let depth = before.iter().filter_map(|other| depths[other]).map(|depth| depth + step).max();
                depths.insert(node, Some(depth.unwrap_or(0)));
            }
        }
    }

    for &taker in &takers {
        plan.ports[taker].depth = depths[&node_of(plan, taker)].unwrap_or(0);
    }
    for &member in members {
        let part = &plan.parts[member];
        let of_outputs = part.outputs.iter().filter_map(|&output| depths[&Node::Gives(output)]).min();
        let of_inputs = part.inputs.iter().map(|&input| plan.ports[input].depth).max();
        plan.parts[member].depth = of_outputs.or(of_inputs).unwrap_or(0);
    }
    Ok(())
}
