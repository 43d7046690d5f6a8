//! The state of a run at quiescence, and the step from there to the next rung.

mod steered;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use tryst_common::choice::Contender;
use tryst_common::model::{ActorId, Model, NodeId};
use tryst_common::node_set::NodeSet;
use tryst_common::results::{Cutoff, End, Failure};
use tryst_common::rungs::{Delegation, Instant, Pending, Rung, earliest};
use tryst_common::saved::{Pieces, SavedRun};
use tryst_common::schedule::MISFIT;
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::wire::{Decision, Edit, LadderInput, QueuedChange};

use super::contenders::{self, TooTangled};
use super::csp_composites::CspComposites;
use super::topology::Topology;
use crate::Clock;
use crate::metro::{Metro, Solver};

/// Picks each rung of a run or an island, and makes the decisions that no node can make alone.
pub struct Ladder {
    /// The model, with the actors and channels that have been created since the start.
    pub model: Arc<Model>,
    /// Each actor's node. It is empty if there is only one node.
    homes: Vec<NodeId>,
    nodes: u32,
    /// By node: its choosers that only the ladder can decide for.
    contenders: BTreeMap<NodeId, Vec<Contender>>,
    /// What nodes must carry out in the rung just taken. The caller takes these.
    pub decisions: Vec<(NodeId, Decision)>,
    /// The latest instant that the ladder, or a node with a delegation, has begun.
    pub instant: Instant,
    /// The ladder takes no rung that would begin a later instant than this.
    pub last_instant: Instant,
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
    /// All the edits so far, for checkpoints.
    pub edits: Vec<Edit>,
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
    /// No rung has work: all processes have finished, or they are in a real deadlock.
    NoWork,
    /// The next rung would advance to this time, which is at or beyond the horizon.
    Horizon(Ticks),
    /// The next rung would pass the ladder's last instant, at the present time.
    LastInstant,
}

/// Adds a decision to those of the node that runs `actor`.
#[inline(always)]
fn post(decisions: &mut Vec<(NodeId, Decision)>, homes: &[NodeId], actor: ActorId, decision: Decision) {
    decisions.push((homes.get(actor as usize).copied().unwrap_or(0), decision));
}

impl Ladder {
    /// A ladder at the start of a run. `homes` has each actor's node, and is ignored if there is only one
    /// node. `solvers` are the user's own.
    pub fn new(model: Arc<Model>, nodes: u32, homes: &[NodeId], solvers: Vec<Box<dyn Solver>>) -> Self {
        let metro = Metro::new(&model, solvers);
        Self::with_metro(model, nodes, homes, metro)
    }

    /// A ladder that is never climbed, because each node has its own. It does not index the mapping.
    pub fn above_islands(model: Arc<Model>, nodes: u32) -> Self {
        Self::with_metro(model, nodes, &[], Metro::new(&Model::default(), Vec::new()))
    }

    fn with_metro(model: Arc<Model>, nodes: u32, homes: &[NodeId], metro: Metro) -> Self {
        Self {
            homes: if nodes == 1 { Vec::new() } else { homes.to_vec() },
            nodes,
            contenders: BTreeMap::new(),
            decisions: Vec::new(),
            instant: Instant::default(),
            last_instant: Instant::NEVER,
            last_rung: Rung::Start,
            has_new_contenders: false,
            metro,
            csp_composites: CspComposites::new(&model),
            changes: Vec::new(),
            topology: None,
            edits: Vec::new(),
            failure: None,
            end: None,
            rungs: 0,
            time_deadlocks: 0,
            model,
        }
    }

    /// The next time at which an event falls due, or a scheduler has work.
    pub fn wake(&self) -> Option<Ticks> {
        self.metro.wake()
    }

    /// Saves what the solvers and composites hold. The last climb must have halted at a horizon, or without work.
    pub fn save(&self, pieces: &mut Pieces) -> anyhow::Result<()> {
        self.metro.save(&self.model, pieces)?;
        self.csp_composites.save(pieces)
    }

    /// Puts a new ladder into the state of a saved run. `edits` are that run's, with this placement's homes.
    pub fn restore(&mut self, saved: &SavedRun, edits: impl Iterator<Item = Edit>) -> anyhow::Result<()> {
        for edit in edits {
            let model = Arc::make_mut(&mut self.model);
            self.topology.get_or_insert_with(|| Topology::new(model)).redo(model, &edit);
            if let Edit::Create { home, .. } = edit
                && self.nodes > 1
            {
                self.homes.push(home);
            }
            self.edits.push(edit);
        }
        self.metro.extend_mapping(&self.model);
        self.instant = Instant::at(saved.time);
        self.metro.restore(&self.model, saved)?;
        self.csp_composites.restore(&saved.share.pieces)
    }

    /// Has the ladder measure [`Self::solve_time`] from now on.
    pub fn set_clock(&mut self, clock: Clock) {
        self.metro.clock = Some(clock);
    }

    /// How long the solvers and schedulers have taken. It is zero if the ladder has no clock.
    pub fn solve_time(&self) -> Duration {
        self.metro.solve_time
    }

    /// Takes in the instant that a node has come to at quiescence.
    #[inline]
    pub fn follow(&mut self, instant: &Instant) {
        // A node with a delegation may have gone on by itself.
        if instant.time > self.instant.time {
            self.metro.advance(&self.model, instant.time);
            self.instant = *instant;
        } else if instant.key() > self.instant.key() {
            self.instant = *instant;
        }
    }

    /// Forgets the contenders of nodes that have reported anew.
    #[inline]
    pub fn drop_contenders(&mut self, nodes: &NodeSet) {
        if !self.contenders.is_empty() {
            for range in nodes.ranges() {
                self.contenders.extract_if(range, |_, _| true).for_each(drop);
            }
        }
    }

    /// The same, for the ladder of an island.
    #[inline]
    pub fn drop_all_contenders(&mut self) {
        if !self.contenders.is_empty() {
            self.contenders.clear();
        }
    }

    /// Takes in what a node cannot act on alone, and leaves `input` empty. A node's inputs must come in the order
    /// made, and must name only actors that exist.
    #[inline(never)]
    pub fn take_input(&mut self, node: NodeId, input: &mut LadderInput) {
        if !input.contenders.is_empty() {
            self.has_new_contenders = true;
            self.contenders.insert(node, take(&mut input.contenders));
        }
        for (actor, proposal) in input.proposals.drain(..) {
            self.metro.set_proposal(&self.model, actor, proposal);
        }
        if !input.changes.is_empty() {
            self.changes.extend(input.changes.drain(..).map(|change| (self.instant.key(), change)));
        }
        if !input.firing.is_empty() || !input.holds.is_empty() {
            for composite in input.firing.drain(..) {
                self.csp_composites.begin_firing(composite);
            }
            for (composite, change) in input.holds.drain(..) {
                self.csp_composites.change_holds(composite, change);
            }
        }
        if let Some(failure) = input.failure.take() {
            failure.keep_first(&mut self.failure);
        }
        self.end = self.end.or(input.end.take());
    }

    /// Whether this rung would stay within the last instant, if it were taken now.
    #[inline]
    fn may_take(&self, rung: Rung) -> bool {
        self.instant.time < self.last_instant.time || self.stays_within_last_instant(rung)
    }

    #[cold]
    fn stays_within_last_instant(&self, rung: Rung) -> bool {
        self.instant.after(rung) <= self.last_instant
    }

    fn has_reached_iteration_limit(&self) -> bool {
        self.model.iterations.is_some_and(|limit| self.metro.iterations >= limit)
    }

    /// Takes the first rung that has work, unless that would advance time to `horizon` or beyond. The rung
    /// begins [`Self::instant`], and its decisions are left in [`Self::decisions`]. `pending` is the work of all nodes.
    #[inline]
    pub fn climb(&mut self, mut pending: Pending, horizon: Ticks) -> Result<Rung, Halt> {
        if self.failure.is_some() {
            return Err(Halt::End(End::Error));
        }
        if let Some(end) = self.end {
            return Err(Halt::End(end));
        }
        if self.has_reached_iteration_limit() {
            return Err(Halt::End(End::Iterations));
        }
        if !self.may_take(Rung::Round) {
            return Err(Halt::LastInstant);
        }
        if self.last_rung == Rung::Change {
            self.last_rung = Rung::Rejoin;
            self.instant = self.instant.after(Rung::Rejoin);
            return Ok(Rung::Rejoin);
        }
        if self.metro.steering.is_none() {
            pending.round |= self.has_new_contenders && self.decide_contenders();
        } else if self.is_at_end_of_schedule() {
            return Err(Halt::End(End::Stopped));
        } else {
            pending.round |= self.steer_round(pending);
        }
        let directed = if pending.round { None } else { self.directed_rung(pending.settle) };
        pending.wake = earliest(pending.wake, self.metro.wake());
        if self.metro.steering.as_ref().is_some_and(|steering| steering.is_misfit) {
            self.fail(0, None, MISFIT);
        }
        if self.failure.is_some() {
            return Err(Halt::End(End::Error));
        }
        let Some((rung, instant)) = pending.climb(&self.instant, directed) else {
            return Err(Halt::NoWork);
        };
        if rung == Rung::Advance {
            if instant.time >= horizon {
                return Err(Halt::Horizon(instant.time));
            }
            self.metro.advance(&self.model, instant.time);
        } else if !self.may_take(rung) {
            return Err(Halt::LastInstant);
        }
        self.last_rung = rung;
        self.instant = instant;
        self.rungs += 1;
        self.time_deadlocks += u64::from(matches!(rung, Rung::Settle | Rung::Advance));
        Ok(rung)
    }

    /// How far a node may go on alone, given that no other has a part in the rung just taken. `others` is their
    /// work. It is `None` if the ladder must take the next rung itself.
    #[inline]
    pub fn delegation(&self, others: Pending, horizon: Ticks) -> Option<Delegation> {
        // A schedule counts every rung, so the ladder takes them all.
        if self.last_rung == Rung::Change
            || self.has_reached_iteration_limit()
            || self.metro.steering.is_some()
            || self.has_new_contenders
            || self.instant.time >= self.last_instant.time
        {
            return None;
        }
        let is_at_rest = !others.settle
            && self.changes.is_empty()
            && self.metro.is_at_rest()
            && self.csp_composites.is_at_rest();
        // If anyone else has work at this time, the node may take only rounds, which come before all of it.
        let horizon = if is_at_rest {
            earliest(others.wake, self.metro.wake())
                .unwrap_or(horizon)
                .min(horizon)
                .min(self.last_instant.time)
        } else {
            0
        };
        Some(Delegation { horizon, until_output: false })
    }

    /// Commits the choices that nodes cannot decide alone, and says whether there were any.
    #[inline(never)]
    fn decide_contenders(&mut self) -> bool {
        let commits = contenders::decide(self.contenders.values().flatten());
        let commits = commits.unwrap_or_else(|tangled| self.give_up(tangled));
        for &(actor, alternative) in &commits {
            post(&mut self.decisions, &self.homes, actor, Decision::Commit { actor, alternative });
        }
        self.has_new_contenders = false;
        !commits.is_empty()
    }

    #[cold]
    fn give_up<T>(&mut self, TooTangled(actor): TooTangled) -> Vec<T> {
        let problem =
            "its multiway rendezvous has too many combinations to try; put a buffer among its merges";
        self.fail(actor, None, problem);
        Vec::new()
    }

    /// Does the work of the first rung that has any, among those that only the ladder knows of: iteration,
    /// change, firing and dispatch. A dispatch comes after a settle, so it waits if a node `has_settling`.
    #[inline(always)]
    fn directed_rung(&mut self, has_settling: bool) -> Option<Rung> {
        let (may_iterate, may_fire, may_dispatch) =
            (self.may_take(Rung::Iteration), self.may_take(Rung::Firing), self.may_take(Rung::Dispatch));
        self.metro.next_instant = InstantKey { step: self.instant.key().step + 1, ..self.instant.key() };
        let mut decide = |actor, decision| post(&mut self.decisions, &self.homes, actor, decision);
        if may_iterate && self.metro.solve(&self.model, &mut decide) {
            return Some(Rung::Iteration);
        }
        if !self.changes.is_empty() {
            self.apply_changes();
            return Some(Rung::Change);
        }
        while let Some((composite, change)) = self.metro.take_hold_change() {
            self.csp_composites.change_holds(composite, change);
        }
        if may_fire && self.csp_composites.wake(|actor| decide(actor, Decision::Wake(actor))) {
            return Some(Rung::Firing);
        }
        if may_dispatch && !has_settling && self.metro.dispatch(&self.model, decide) {
            return Some(Rung::Dispatch);
        }
        None
    }

    /// Ends the run at the time `last`. The only decisions are then the schedulers' last reports to
    /// their resources.
    pub fn close(&mut self, end: End, last: Ticks) {
        self.decisions.clear();
        let decide = |actor, decision| post(&mut self.decisions, &self.homes, actor, decision);
        self.metro.close(&self.model, last, Cutoff::new(&self.model, end, last), decide);
    }

    /// Applies the queued topology changes in output order, and gives every node the edits.
    #[cold]
    fn apply_changes(&mut self) {
        let nodes = self.nodes;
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
                self.decisions.extend((0..nodes).map(|node| (node, Decision::Edit(Box::new(edit.clone())))));
                self.edits.push(edit);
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
