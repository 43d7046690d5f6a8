//! The state of a run at quiescence, and the step from there to the next rung.

use std::mem::take;
use std::sync::Arc;

use tryst_common::choice::Contender;
use tryst_common::ladder::{Pending, Rung, earliest};
use tryst_common::meters::Progress;
use tryst_common::model::{ActorId, Model, NodeId};
use tryst_common::results::Failure;
use tryst_common::time::Instant;
use tryst_common::wire::{Census, Decision, Edit, News, QueuedChange, Report, Setup};

use crate::crossing;
use crate::enclosures::Enclosures;
use crate::metro::{Metro, Solver};
use crate::outcome::End;
use crate::topology::Topology;

/// A node's latest report.
#[derive(Default)]
pub struct Standing {
    census: Census,
    transfers: [u64; 2],
    pub pending: Pending,
    contenders: Vec<Contender>,
    /// Its part in the coming rung.
    pub decisions: Vec<Decision>,
}

pub struct Ladder {
    /// It gains the actors and channels that are created.
    pub model: Arc<Model>,
    homes: Vec<NodeId>,
    pub standings: Vec<Standing>,
    pub instant: Instant,
    last_rung: Rung,
    /// Some contenders have changed since they were last found to have no step.
    has_new_contenders: bool,
    pub metro: Metro,
    enclosures: Enclosures,
    /// Each with its instant.
    changes: Vec<(Instant, QueuedChange)>,
    topology: Option<Topology>,
    pub failure: Option<Failure>,
    stopped: bool,
    rungs: u64,
    time_deadlocks: u64,
}

impl Ladder {
    pub fn new(Setup { model, nodes, placement }: Setup, solvers: Vec<Box<dyn Solver>>) -> Self {
        Self {
            homes: placement.to_vec(),
            standings: (0..nodes).map(|_| Standing::default()).collect(),
            instant: Instant::default(),
            last_rung: Rung::Start,
            has_new_contenders: false,
            metro: Metro::new(&model, solvers),
            enclosures: Enclosures::new(&model),
            changes: Vec::new(),
            topology: None,
            failure: None,
            stopped: false,
            rungs: 0,
            time_deadlocks: 0,
            model,
        }
    }

    pub fn census(&self) -> Census {
        self.standings.iter().map(|standing| standing.census).sum()
    }

    pub fn progress(&self) -> Progress {
        let Census { active, blocked, delayed } = self.census();
        let [transfers, remote_transfers] =
            [0, 1].map(|scope| self.standings.iter().map(|standing| standing.transfers[scope]).sum());
        Progress {
            time: self.model.resolution.time(self.instant.time),
            active,
            blocked,
            delayed,
            rungs: self.rungs,
            time_deadlocks: self.time_deadlocks,
            transfers,
            remote_transfers,
            proposals: self.metro.proposals,
            iterations: self.metro.iterations,
            events: self.metro.events,
            solve_seconds: self.metro.solving.unwrap_or_default().as_secs_f64(),
        }
    }

    #[inline(always)]
    pub fn hear(&mut self, Report { node, census, pending, news, transfers, .. }: Report) {
        let standing = &mut self.standings[node as usize];
        (standing.census, standing.pending, standing.transfers) = (census, pending, transfers);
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
        self.changes.extend(news.changes.into_iter().map(|change| (self.instant, change)));
        news.firing.into_iter().for_each(|composite| self.enclosures.begin_firing(composite));
        news.holds.into_iter().for_each(|(composite, change)| self.enclosures.hold(composite, change));
        news.failure.into_iter().for_each(|failure| failure.keep_first(&mut self.failure));
        self.stopped |= news.stopped;
    }

    /// Takes the first rung that has work, or says why the run ends.
    #[inline(always)]
    pub fn climb(&mut self) -> Result<Rung, End> {
        if self.failure.is_some() {
            return Err(End::Error);
        } else if self.stopped {
            return Err(End::Stopped);
        } else if self.model.iterations.is_some_and(|limit| self.metro.iterations >= limit) {
            return Err(End::Iterations);
        } else if self.last_rung == Rung::Change {
            (self.last_rung, self.instant) = (Rung::Rejoin, self.instant.next());
            return Ok(Rung::Rejoin);
        }
        let mut pending = self.standings.iter().fold(Pending::default(), |all, one| all.join(one.pending));
        pending.round |= self.has_new_contenders && self.decide_contenders();
        let directed = if pending.round { None } else { self.directed_rung() };
        pending.wake = earliest(pending.wake, self.metro.wake());
        if self.failure.is_some() {
            return Err(End::Error);
        }
        let Some((rung, instant)) = pending.climb(self.instant, directed) else {
            return Err(if self.census().active == 0 { End::Finished } else { End::Deadlock });
        };
        if let Some(stop_time) = self.model.stop_time.filter(|&stop_time| instant.time > stop_time) {
            self.instant = Instant::at(stop_time);
            return Err(End::StopTime);
        } else if rung == Rung::Advance {
            self.metro.advance(&self.model, instant.time);
        }
        (self.last_rung, self.instant) = (rung, instant);
        self.rungs += 1;
        self.time_deadlocks += u64::from(matches!(rung, Rung::Settle | Rung::Advance));
        Ok(rung)
    }

    #[inline(never)]
    fn decide_contenders(&mut self) -> bool {
        let commits = crossing::decide(self.standings.iter().flat_map(|standing| &standing.contenders));
        let commits = commits.unwrap_or_else(|actor| {
            self.fail(
                actor,
                None,
                "its multiway rendezvous has too many combinations to try; put a buffer among its merges",
            );
            Vec::new()
        });
        for &(actor, alternative) in &commits {
            self.standings[self.homes[actor as usize] as usize]
                .decisions
                .push(Decision::Commit { actor, alternative });
        }
        self.has_new_contenders = false;
        !commits.is_empty()
    }

    /// The rungs whose work only the coordinator knows of.
    #[inline(always)]
    fn directed_rung(&mut self) -> Option<Rung> {
        let mut decide = |actor: ActorId, decision| {
            self.standings[self.homes[actor as usize] as usize].decisions.push(decision)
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
        self.enclosures.wake(|actor| decide(actor, Decision::Wake(actor))).then_some(Rung::Firing)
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
                    Edit::Create { home, .. } => self.homes.push(home),
                    Edit::Remove(actor) => self.metro.set_proposal(model, actor, None),
                    Edit::Connect(_) | Edit::Disconnect(_) => {}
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
        self.failure = Some(Failure { stamp: 0, actor, message: format!("{location}: {problem}") });
    }
}
