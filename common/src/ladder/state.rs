//! The state of a run at quiescence, and the step from there to the next rung.

use std::mem::take;
use std::sync::Arc;

use super::enclosures::Enclosures;
use super::steering::Steering;
use super::topology::Topology;
use super::{Leave, Moment, Pending, Rung, crossing, earliest};
use crate::choice::Contender;
use crate::metro::{Metro, Solver};
use crate::model::{ActorId, Model, NodeId};
use crate::results::{Cutoff, End, Failure};
use crate::time::{Instant, Ticks};
use crate::wire::{Census, Decision, Edit, News, QueuedChange, Survey};

const FUEL_EFFORT: u64 = 2000;

/// A node's latest survey.
#[derive(Default)]
pub struct Standing {
    census: Census,
    pub pending: Pending,
    contenders: Vec<Contender>,
    /// Its part in the coming rung.
    pub decisions: Vec<Decision>,
}

pub struct Ladder {
    /// It gains the actors and channels that are created.
    pub model: Arc<Model>,
    /// Each actor's standing. An actor that it lacks has the first.
    homes: Vec<NodeId>,
    pub standings: Vec<Standing>,
    pub moment: Moment,
    last_rung: Rung,
    /// Some contenders have changed since they were last found to have no step.
    has_new_contenders: bool,
    pub metro: Metro,
    enclosures: Enclosures,
    /// Each with its instant.
    changes: Vec<(Instant, QueuedChange)>,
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
            standings: (0..nodes).map(|_| Standing::default()).collect(),
            moment: Moment::default(),
            last_rung: Rung::Start,
            has_new_contenders: false,
            metro: Metro::new(&model, solvers),
            enclosures: Enclosures::new(&model),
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
        self.standings.iter().map(|standing| standing.census).sum()
    }

    #[inline]
    pub fn hear(&mut self, node: NodeId, Survey { moment, census, pending, news }: Survey) {
        // The node may have gone on by itself.
        if moment.time() > self.moment.time() {
            self.metro.advance(&self.model, moment.time());
        }
        self.moment = self.moment.max(moment);
        let standing = &mut self.standings[node as usize];
        (standing.census, standing.pending) = (census, pending);
        standing.contenders.clear();
        if let Some(news) = news {
            self.hear_news(node, *news);
        }
    }

    #[inline(never)]
    fn hear_news(&mut self, node: NodeId, news: News) {
        self.has_new_contenders |= !news.contenders.is_empty();
        self.standings[node as usize].contenders = news.contenders;
        for (actor, proposal) in news.proposals {
            self.metro.set_proposal(&self.model, actor, proposal);
        }
        self.changes.extend(news.changes.into_iter().map(|change| (self.moment.instant(), change)));
        news.firing.into_iter().for_each(|composite| self.enclosures.begin_firing(composite));
        news.holds.into_iter().for_each(|(composite, change)| self.enclosures.hold(composite, change));
        news.failure.into_iter().for_each(|failure| failure.keep_first(&mut self.failure));
        self.end = self.end.or(news.end);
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
            (self.last_rung, self.moment) = (Rung::Rejoin, self.moment.after(Rung::Rejoin));
            return Ok(Rung::Rejoin);
        }
        let mut pending = self.standings.iter().fold(Pending::default(), |all, one| all.join(one.pending));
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
        let Some((rung, moment)) = pending.climb(&self.moment, directed) else {
            return Err(Halt::End(if self.census().active == 0 { End::Finished } else { End::Deadlock }));
        };
        if rung == Rung::Advance {
            if moment.time() >= horizon {
                return Err(Halt::Horizon(moment.time()));
            }
            self.metro.advance(&self.model, moment.time());
        }
        (self.last_rung, self.moment) = (rung, moment);
        self.rungs += 1;
        self.time_deadlocks += u64::from(matches!(rung, Rung::Settle | Rung::Advance));
        Ok(rung)
    }

    /// For the only node that has a part in the rung just taken.
    #[inline]
    pub fn leave(&self, node: NodeId, horizon: Ticks) -> Option<Leave> {
        let others = (0..).zip(&self.standings).filter(|(other, _)| *other != node);
        let others = others.fold(Pending::default(), |all, (_, one)| all.join(one.pending));
        let is_at_rest = !others.settle
            && self.changes.is_empty()
            && self.metro.is_at_rest()
            && self.enclosures.is_at_rest();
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
            .then_some(Leave { horizon, until_output: false })
    }

    #[inline(never)]
    fn decide_contenders(&mut self) -> bool {
        let contenders = self.standings.iter().flat_map(|standing| &standing.contenders);
        let commits = match &mut self.metro.steering {
            Some(steering) => crossing::steer(contenders, steering, self.moment.time()),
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
            self.standings[self.homes.get(actor as usize).map_or(0, |&home| home as usize)]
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
            self.standings[self.homes.get(actor as usize).map_or(0, |&home| home as usize)]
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
            self.enclosures.hold(composite, change);
        }
        if self.enclosures.wake(|actor| decide(actor, Decision::Wake(actor))) {
            return Some(Rung::Firing);
        }
        (!has_settling && self.metro.dispatch(&self.model, decide)).then_some(Rung::Dispatch)
    }

    /// As the run ends: leaves each node the last reports for its resources, as its only decisions.
    pub fn close(&mut self, end: End, last: Ticks) {
        self.standings.iter_mut().for_each(|standing| standing.decisions.clear());
        self.metro.close(&self.model, last, Cutoff::new(&self.model, end, last), |actor, decision| {
            self.standings[self.homes.get(actor as usize).map_or(0, |&home| home as usize)]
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
            let edits = match topology.apply(model, self.standings.len() as u32, actor, &change) {
                Ok(edits) => edits,
                Err(problem) => return self.fail(actor, location, &problem),
            };
            for edit in edits {
                match edit {
                    Edit::Create { home, .. } => {
                        self.homes.extend((self.standings.len() > 1).then_some(home))
                    }
                    Edit::Remove(actor) => self.metro.set_proposal(model, actor, None),
                    Edit::Connect { .. } | Edit::Disconnect(_) => {}
                }
                self.standings
                    .iter_mut()
                    .for_each(|standing| standing.decisions.push(Decision::Edit(Box::new(edit.clone()))));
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
