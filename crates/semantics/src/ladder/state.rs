//! The state of a run at quiescence, and the step from there to the next rung.

use std::mem::take;
use std::sync::Arc;

use tryst_common::choice::Contender;
use tryst_common::model::{ActorId, Model, NodeId};
use tryst_common::results::{Cutoff, End, Failure};
use tryst_common::rungs::{Delegation, Instant, Pending, Rung, earliest};
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::wire::{Census, Decision, Edit, LadderInput, NodeStatus, QueuedChange};

use super::crossing;
use super::csp_composites::CspComposites;
use super::steering::Steering;
use super::topology::Topology;
use crate::metro::{Metro, Solver};

const FUEL_EFFORT: u64 = 2000;

/// A node's latest status.
#[derive(Default)]
pub struct NodeState {
    census: Census,
    pub pending: Pending,
    contenders: Vec<Contender>,
    /// Its part in the coming rung.
    pub decisions: Vec<Decision>,
}

pub struct Ladder {
    /// It gains the actors and channels that are created.
    pub model: Arc<Model>,
    /// Each actor's node_state. An actor that it lacks has the first.
    homes: Vec<NodeId>,
    pub node_states: Vec<NodeState>,
    pub instant: Instant,
    last_rung: Rung,
    /// Some contenders have changed since they were last found to have no step.
    has_new_contenders: bool,
    pub metro: Metro,
    csp_composites: CspComposites,
    /// Each with its instant.
    changes: Vec<(InstantKey, QueuedChange)>,
    topology: Option<Topology>,
    pub failure: Option<Failure>,
    end: Option<End>,
    pub rungs: u64,
    pub time_deadlocks: u64,
}

/// Why no rung is taken.
pub enum Halt {
    End(End),
    /// The next would advance to this time, which is too late.
    Horizon(Ticks),
}

impl Ladder {
    pub fn new(model: Arc<Model>, nodes: u32, homes: &[NodeId], solvers: Vec<Box<dyn Solver>>) -> Self {
        Self {
            homes: if nodes == 1 { Vec::new() } else { homes.to_vec() },
            node_states: (0..nodes).map(|_| NodeState::default()).collect(),
            instant: Instant::default(),
            last_rung: Rung::Start,
            has_new_contenders: false,
            metro: Metro::new(&model, solvers),
            csp_composites: CspComposites::new(&model),
            changes: Vec::new(),
            topology: None,
            failure: None,
            end: None,
            rungs: 0,
            time_deadlocks: 0,
            model,
        }
    }

    pub fn census(&self) -> Census {
        self.node_states.iter().map(|node_state| node_state.census).sum()
    }

    #[inline]
    pub fn hear(&mut self, node: NodeId, NodeStatus { instant, census, pending, ladder_input }: NodeStatus) {
        // The node may have gone on by itself.
        if instant.time > self.instant.time {
            self.metro.advance(&self.model, instant.time);
        }
        self.instant = self.instant.max(instant);
        let node_state = &mut self.node_states[node as usize];
        (node_state.census, node_state.pending) = (census, pending);
        node_state.contenders.clear();
        if let Some(ladder_input) = ladder_input {
            self.take_input(node, *ladder_input);
        }
    }

    #[inline(never)]
    fn take_input(&mut self, node: NodeId, ladder_input: LadderInput) {
        self.has_new_contenders |= !ladder_input.contenders.is_empty();
        self.node_states[node as usize].contenders = ladder_input.contenders;
        for (actor, proposal) in ladder_input.proposals {
            self.metro.set_proposal(&self.model, actor, proposal);
        }
        self.changes.extend(ladder_input.changes.into_iter().map(|change| (self.instant.key(), change)));
        ladder_input.firing.into_iter().for_each(|composite| self.csp_composites.begin_firing(composite));
        ladder_input
            .holds
            .into_iter()
            .for_each(|(composite, change)| self.csp_composites.hold(composite, change));
        ladder_input.failure.into_iter().for_each(|failure| failure.keep_first(&mut self.failure));
        self.end = self.end.or(ladder_input.end);
    }

    fn has_reached_limit(&self) -> bool {
        self.model.iterations.is_some_and(|limit| self.metro.iterations >= limit)
    }

    /// Takes the first rung that has work, unless that would advance to `horizon` or beyond.
    #[inline]
    pub fn climb(&mut self, horizon: Ticks) -> Result<Rung, Halt> {
        if self.failure.is_some() {
            return Err(Halt::End(End::Error));
        } else if let Some(end) = self.end {
            return Err(Halt::End(end));
        } else if self.has_reached_limit() {
            return Err(Halt::End(End::Iterations));
        } else if self.last_rung == Rung::Change {
            (self.last_rung, self.instant) = (Rung::Rejoin, self.instant.after(Rung::Rejoin));
            return Ok(Rung::Rejoin);
        }
        let mut pending = self.node_states.iter().fold(Pending::default(), |all, one| all.join(one.pending));
        // Under a schedule a node's own round only releases processes, which have then used much fuel.
        if self
            .metro
            .steering
            .as_mut()
            .is_some_and(|steering| !steering.spend(if pending.round { FUEL_EFFORT } else { 1 }))
        {
            return Err(Halt::End(End::Stopped));
        }
        pending.round |= self.has_new_contenders && self.decide_contenders();
        let directed = if pending.round { None } else { self.directed_rung(pending.settle) };
        pending.wake = earliest(pending.wake, self.metro.wake());
        if self.metro.steering.as_ref().is_some_and(|steering| steering.path.is_misfit) {
            self.fail(
                0,
                None,
                "the schedule does not fit this model and seed; `tryst explore` gives one that does",
            );
        }
        if self.failure.is_some() {
            return Err(Halt::End(End::Error));
        }
        let Some((rung, instant)) = pending.climb(&self.instant, directed) else {
            return Err(Halt::End(if self.census().active == 0 { End::Finished } else { End::Deadlock }));
        };
        if rung == Rung::Advance {
            if instant.time >= horizon {
                return Err(Halt::Horizon(instant.time));
            }
            self.metro.advance(&self.model, instant.time);
        }
        (self.last_rung, self.instant) = (rung, instant);
        self.rungs += 1;
        self.time_deadlocks += u64::from(matches!(rung, Rung::Settle | Rung::Advance));
        Ok(rung)
    }

    /// For the only node that has a part in the rung just taken.
    #[inline]
    pub fn delegation(&self, node: NodeId, horizon: Ticks) -> Option<Delegation> {
        let others = (0..).zip(&self.node_states).filter(|(other, _)| *other != node);
        let others = others.fold(Pending::default(), |all, (_, one)| all.join(one.pending));
        let is_at_rest = !others.settle
            && self.changes.is_empty()
            && self.metro.is_at_rest()
            && self.csp_composites.is_at_rest();
        let horizon = if is_at_rest {
            earliest(others.wake, self.metro.wake()).unwrap_or(horizon).min(horizon)
        } else {
            0
        };
        let is_counted = self.metro.steering.as_deref().is_some_and(Steering::is_searching);
        (self.last_rung != Rung::Change
            && !self.has_reached_limit()
            && !is_counted
            && !self.has_new_contenders)
            .then_some(Delegation { horizon, until_output: false })
    }

    #[inline(never)]
    fn decide_contenders(&mut self) -> bool {
        let contenders = self.node_states.iter().flat_map(|node_state| &node_state.contenders);
        let commits = match &mut self.metro.steering {
            Some(steering) => crossing::steer(contenders, steering, self.instant.time),
            None => crossing::decide(contenders),
        };
        let commits = commits.unwrap_or_else(|actor| {
            self.fail(
                actor,
                None,
                "its multiway rendezvous has too many combinations to try; put a buffer among its merges",
            );
            Vec::new()
        });
        for &(actor, alternative) in &commits {
            self.node_states[self.homes.get(actor as usize).map_or(0, |&home| home as usize)]
                .decisions
                .push(Decision::Commit { actor, alternative });
        }
        self.has_new_contenders = self.metro.steering.is_some() && !commits.is_empty();
        !commits.is_empty()
    }

    /// The rungs whose work only the ladder knows of.
    #[inline(always)]
    fn directed_rung(&mut self, has_settling: bool) -> Option<Rung> {
        let mut decide = |actor: ActorId, decision| {
            self.node_states[self.homes.get(actor as usize).map_or(0, |&home| home as usize)]
                .decisions
                .push(decision)
        };
        if self.metro.solve(&self.model, &mut decide) {
            return Some(Rung::Iteration);
        } else if !self.changes.is_empty() {
            self.apply_changes();
            return Some(Rung::Change);
        }
        while let Some((composite, change)) = self.metro.take_hold() {
            self.csp_composites.hold(composite, change);
        }
        if self.csp_composites.wake(|actor| decide(actor, Decision::Wake(actor))) {
            return Some(Rung::Firing);
        }
        (!has_settling && self.metro.dispatch(&self.model, decide)).then_some(Rung::Dispatch)
    }

    /// As the run ends: leaves each node the last reports for its resources, as its only decisions.
    pub fn close(&mut self, end: End, last: Ticks) {
        self.node_states.iter_mut().for_each(|node_state| node_state.decisions.clear());
        self.metro.close(&self.model, last, Cutoff::new(&self.model, end, last), |actor, decision| {
            self.node_states[self.homes.get(actor as usize).map_or(0, |&home| home as usize)]
                .decisions
                .push(decision)
        });
    }

    #[cold]
    fn apply_changes(&mut self) {
        let mut changes = take(&mut self.changes);
        changes.sort_unstable_by_key(|(instant, queued)| (*instant, queued.stamp, queued.actor));
        for (_, QueuedChange { actor, location, change, .. }) in changes {
            let model = Arc::make_mut(&mut self.model);
            let topology = self.topology.get_or_insert_with(|| Topology::new(model));
            let edits = match topology.apply(model, self.node_states.len() as u32, actor, &change) {
                Ok(edits) => edits,
                Err(problem) => return self.fail(actor, location, &problem),
            };
            for edit in edits {
                match edit {
                    Edit::Create { home, .. } => {
                        self.homes.extend((self.node_states.len() > 1).then_some(home))
                    }
                    Edit::Remove(actor) => self.metro.set_proposal(model, actor, None),
                    Edit::Connect { .. } | Edit::Disconnect(_) => {}
                }
                self.node_states
                    .iter_mut()
                    .for_each(|node_state| node_state.decisions.push(Decision::Edit(Box::new(edit.clone()))));
            }
        }
        self.metro.extend_mapping(&self.model);
    }

    #[cold]
    fn fail(&mut self, actor: ActorId, location: Option<String>, problem: &str) {
        let location = location.unwrap_or_else(|| self.model.group_of(actor).declared.to_string());
        self.failure = Some(Failure { stamp: u64::MAX, actor, message: format!("{location}: {problem}") });
    }
}
