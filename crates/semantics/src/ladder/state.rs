//! The state of a run at quiescence, and the step from there to the next rung.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use tryst_common::choice::Contender;
use tryst_common::model::{ActorId, Model, NodeId};
use tryst_common::results::{Cutoff, End, Failure};
use tryst_common::rungs::{Delegation, Instant, Pending, Rung, earliest};
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::wire::{Census, Decision, Edit, LadderInput, NodeStatus, QueuedChange};

use super::contenders::{self, TooTangled};
use super::csp_composites::CspComposites;
use super::topology::Topology;
use crate::Clock;
use crate::metro::{Metro, Solver};
use crate::steering::{Path, Steering};

/// The effort that an explorer's run is charged for a round that only refuels processes. Each of those has
/// run many operations, where other rungs cost 1.
const REFUELLING_EFFORT: u64 = 2000;

/// What the ladder knows of one node, and has for it.
#[derive(Default)]
pub struct NodeState {
    census: Census,
    /// The rungs in which the node has work, as of its last status.
    pub pending: Pending,
    contenders: Vec<Contender>,
    /// What the node must carry out in the rung just taken. The caller takes these.
    pub decisions: Vec<Decision>,
}

/// Picks each rung of a run or an island, and makes the decisions that no node can make alone.
pub struct Ladder {
    /// The model, with the actors and channels that have been created since the start.
    pub model: Arc<Model>,
    /// Each actor's node. It is empty if there is only one node.
    homes: Vec<NodeId>,
    /// The state of each node.
    pub node_states: Vec<NodeState>,
    /// The latest instant that the ladder, or a node with a delegation, has begun.
    pub instant: Instant,
    last_rung: Rung,
    /// Whether the contenders may have a step: some have been reported since they were last found to have none.
    has_new_contenders: bool,
    /// The solvers and schedulers.
    pub metro: Metro,
    csp_composites: CspComposites,
    /// The topology changes that wait for their rung, each with the instant in which it was asked for.
    changes: Vec<(InstantKey, QueuedChange)>,
    /// It is built at the first change, since most runs have none.
    topology: Option<Topology>,
    /// The first failure, which ends the run at the next climb.
    pub failure: Option<Failure>,
    /// The end that an actor has asked for.
    end: Option<End>,
    /// How many rungs the ladder has taken. Those that nodes took alone are not among them.
    pub rungs: u64,
    /// How many of those rungs settled or advanced time.
    pub time_deadlocks: u64,
}

/// Why no rung is taken.
pub enum Halt {
    /// The run is over.
    End(End),
    /// The next rung would advance to this time, which is at or beyond the horizon.
    Horizon(Ticks),
}

/// Adds a decision to those of the node that runs `actor`.
#[inline]
fn post(node_states: &mut [NodeState], homes: &[NodeId], actor: ActorId, decision: Decision) {
    let node = homes.get(actor as usize).map_or(0, |&home| home as usize);
    node_states[node].decisions.push(decision);
}

impl Ladder {
    /// A ladder at the start of a run. `homes` has each actor's node, and is ignored if there is only one
    /// node. `solvers` are the user's own.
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

    /// Has the ladder measure [`Self::solve_time`] from now on.
    pub fn set_clock(&mut self, clock: Clock) {
        self.metro.clock = Some(clock);
    }

    /// How long the solvers and schedulers have taken. It is zero if the ladder has no clock.
    pub fn solve_time(&self) -> Duration {
        self.metro.solve_time
    }

    /// Takes the list of the forks that an explorer's run has passed.
    pub fn take_path(&mut self) -> Path {
        self.metro.steering.as_mut().map(|steering| take(&mut steering.path)).unwrap_or_default()
    }

    /// The processes of all nodes together.
    pub fn census(&self) -> Census {
        self.node_states.iter().map(|state| state.census).sum()
    }

    /// Takes in a node's status at quiescence. A node's statuses must come in the order made, and must name
    /// only actors that exist.
    #[inline]
    pub fn take_status(
        &mut self,
        node: NodeId,
        NodeStatus { instant, census, pending, ladder_input }: NodeStatus,
    ) {
        // A node with a delegation may have advanced time by itself.
        if instant.time > self.instant.time {
            self.metro.advance(&self.model, instant.time);
        }
        self.instant = self.instant.max(instant);
        let state = &mut self.node_states[node as usize];
        state.census = census;
        state.pending = pending;
        state.contenders.clear();
        if let Some(input) = ladder_input {
            self.take_input(node, *input);
        }
    }

    #[inline(never)]
    fn take_input(&mut self, node: NodeId, input: LadderInput) {
        self.has_new_contenders |= !input.contenders.is_empty();
        self.node_states[node as usize].contenders = input.contenders;
        for (actor, proposal) in input.proposals {
            self.metro.set_proposal(&self.model, actor, proposal);
        }
        self.changes.extend(input.changes.into_iter().map(|change| (self.instant.key(), change)));
        for composite in input.firing {
            self.csp_composites.begin_firing(composite);
        }
        for (composite, change) in input.holds {
            self.csp_composites.change_holds(composite, change);
        }
        if let Some(failure) = input.failure {
            failure.keep_first(&mut self.failure);
        }
        self.end = self.end.or(input.end);
    }

    fn has_reached_iteration_limit(&self) -> bool {
        self.model.iterations.is_some_and(|limit| self.metro.iterations >= limit)
    }

    /// Takes the first rung that has work, unless that would advance time to `horizon` or beyond. The rung
    /// begins [`Self::instant`], and its decisions are left in [`Self::node_states`].
    #[inline]
    pub fn climb(&mut self, horizon: Ticks) -> Result<Rung, Halt> {
        if self.failure.is_some() {
            return Err(Halt::End(End::Error));
        }
        if let Some(end) = self.end {
            return Err(Halt::End(end));
        }
        if self.has_reached_iteration_limit() {
            return Err(Halt::End(End::Iterations));
        }
        if self.last_rung == Rung::Change {
            self.last_rung = Rung::Rejoin;
            self.instant = self.instant.after(Rung::Rejoin);
            return Ok(Rung::Rejoin);
        }
        let mut pending = self.node_states.iter().fold(Pending::default(), |all, one| all.join(one.pending));
        // Under a schedule the ladder decides every choice, so a node's own round can only be for fuel.
        if let Some(steering) = &mut self.metro.steering
            && !steering.spend(if pending.round { REFUELLING_EFFORT } else { 1 })
        {
            return Err(Halt::End(End::Stopped));
        }
        pending.round |= self.has_new_contenders && self.decide_contenders();
        let directed = if pending.round { None } else { self.directed_rung(pending.settle) };
        pending.wake = earliest(pending.wake, self.metro.wake());
        if self.metro.steering.as_ref().is_some_and(|steering| steering.path.is_misfit) {
            let problem =
                "the schedule does not fit this model and seed; `tryst explore` gives one that does";
            self.fail(0, None, problem);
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
        self.last_rung = rung;
        self.instant = instant;
        self.rungs += 1;
        self.time_deadlocks += u64::from(matches!(rung, Rung::Settle | Rung::Advance));
        Ok(rung)
    }

    /// How far `node` may go on alone, given that no other node has a part in the rung just taken. It is
    /// `None` if the ladder must take the next rung itself.
    #[inline]
    pub fn delegation(&self, node: NodeId, horizon: Ticks) -> Option<Delegation> {
        // An explorer's run charges every rung to its effort.
        let is_searching = self.metro.steering.as_deref().is_some_and(Steering::is_searching);
        if self.last_rung == Rung::Change
            || self.has_reached_iteration_limit()
            || is_searching
            || self.has_new_contenders
        {
            return None;
        }
        let others = (0..).zip(&self.node_states).filter(|(other, _)| *other != node);
        let others = others.fold(Pending::default(), |all, (_, one)| all.join(one.pending));
        let is_at_rest = !others.settle
            && self.changes.is_empty()
            && self.metro.is_at_rest()
            && self.csp_composites.is_at_rest();
        // If anyone else has work at this time, the node may take only rounds, which come before all of it.
        let horizon = if is_at_rest {
            earliest(others.wake, self.metro.wake()).unwrap_or(horizon).min(horizon)
        } else {
            0
        };
        Some(Delegation { horizon, until_output: false })
    }

    /// Commits the choices that nodes cannot decide alone, and says whether there were any.
    #[inline(never)]
    fn decide_contenders(&mut self) -> bool {
        let all = self.node_states.iter().flat_map(|state| &state.contenders);
        let commits = match &mut self.metro.steering {
            Some(steering) => contenders::steer(all, steering, self.instant.time),
            None => contenders::decide(all),
        };
        let commits = commits.unwrap_or_else(|TooTangled(actor)| {
            let problem =
                "its multiway rendezvous has too many combinations to try; put a buffer among its merges";
            self.fail(actor, None, problem);
            Vec::new()
        });
        for &(actor, alternative) in &commits {
            post(&mut self.node_states, &self.homes, actor, Decision::Commit { actor, alternative });
        }
        // A schedule commits one step in a round, so others may be left.
        self.has_new_contenders = self.metro.steering.is_some() && !commits.is_empty();
        !commits.is_empty()
    }

    /// Does the work of the first rung that has any, among those that only the ladder knows of: iteration,
    /// change, firing and dispatch. A dispatch comes after a settle, so it waits if a node `has_settling`.
    #[inline(always)]
    fn directed_rung(&mut self, has_settling: bool) -> Option<Rung> {
        let mut decide = |actor, decision| post(&mut self.node_states, &self.homes, actor, decision);
        if self.metro.solve(&self.model, &mut decide) {
            return Some(Rung::Iteration);
        }
        if !self.changes.is_empty() {
            self.apply_changes();
            return Some(Rung::Change);
        }
        while let Some((composite, change)) = self.metro.take_hold_change() {
            self.csp_composites.change_holds(composite, change);
        }
        if self.csp_composites.wake(|actor| decide(actor, Decision::Wake(actor))) {
            return Some(Rung::Firing);
        }
        if !has_settling && self.metro.dispatch(&self.model, decide) {
            return Some(Rung::Dispatch);
        }
        None
    }

    /// Ends the run at the time `last`. Each node's only decisions are then the schedulers' last reports to
    /// its resources.
    pub fn close(&mut self, end: End, last: Ticks) {
        for state in &mut self.node_states {
            state.decisions.clear();
        }
        let decide = |actor, decision| post(&mut self.node_states, &self.homes, actor, decision);
        self.metro.close(&self.model, last, Cutoff::new(&self.model, end, last), decide);
    }

    /// Applies the queued topology changes in output order, and gives every node the edits.
    #[cold]
    fn apply_changes(&mut self) {
        let nodes = self.node_states.len() as u32;
        let mut changes = take(&mut self.changes);
        changes.sort_unstable_by_key(|(instant, queued)| (*instant, queued.stamp, queued.actor));
        for (_, QueuedChange { actor, location, change, .. }) in changes {
            let model = Arc::make_mut(&mut self.model);
            let topology = self.topology.get_or_insert_with(|| Topology::new(model));
            let edits = match topology.apply(model, nodes, actor, &change) {
                Ok(edits) => edits,
                Err(problem) => return self.fail(actor, location, &problem),
            };
            for edit in edits {
                match edit {
                    Edit::Create { home, .. } if nodes > 1 => self.homes.push(home),
                    Edit::Remove(actor) => self.metro.set_proposal(model, actor, None),
                    Edit::Create { .. } | Edit::Connect { .. } | Edit::Disconnect(_) => {}
                }
                for state in &mut self.node_states {
                    state.decisions.push(Decision::Edit(Box::new(edit.clone())));
                }
            }
        }
        self.metro.extend_mapping(&self.model);
    }

    /// Fails the run in an actor's name. Without a `location`, the message names the actor's table.
    #[cold]
    fn fail(&mut self, actor: ActorId, location: Option<String>, problem: &str) {
        let location = location.unwrap_or_else(|| self.model.group_of(actor).declared.to_string());
        self.failure = Some(Failure { stamp: u64::MAX, actor, message: format!("{location}: {problem}") });
    }
}
