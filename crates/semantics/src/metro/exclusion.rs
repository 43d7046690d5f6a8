//! The solver for `exclusive:` lines. Each is a lock, and its events are pairs that take and release it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tryst_common::mapping::Rule;
use tryst_common::model::{ActorId, Model};
use tryst_common::saved::{Pieces, Subject};
use tryst_common::spans::Owner;
use tryst_common::time::InstantKey;

use super::mapping::ConstraintId;
use super::pool::Pool;
use super::proposal::Urgency;
use super::solver::{Iteration, Meeting, Mention, Solver};

/// Who holds a lock.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub actor: ActorId,
    /// Which of the actor's tasks took it.
    pub task: u64,
    /// The position, on the lock's line, of the event that took it. The event after that releases it.
    pub took_at: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Lock {
    holder: Option<Holder>,
    /// The proposals that want nothing but this lock, in their turn. A release wakes only the first.
    queue: BTreeSet<(Urgency, InstantKey, u64, ActorId)>,
    /// The actors of the other proposals that the lock has held back. A release wakes them all.
    other_waiters: BTreeSet<ActorId>,
}

pub struct ExclusionSolver {
    /// The lines that ask for priority inheritance or a ceiling.
    with_protocol: Vec<ConstraintId>,
    locks: FxHashMap<ConstraintId, Lock>,
    /// The locks that the present iteration has released. They can be taken again only in the next.
    released: Vec<ConstraintId>,
}

/// Whether the event at this position of an `exclusive:` line takes the lock. If not, it releases it.
pub fn takes_lock(position: u32) -> bool {
    position.is_multiple_of(2)
}

fn locks_taken_by(meeting: Meeting<'_>) -> impl Iterator<Item = Mention> {
    meeting.mentions(Rule::Exclusive).filter(|mention| takes_lock(mention.position))
}

impl ExclusionSolver {
    pub fn new(model: &Model) -> Self {
        let lines = (0..)
            .zip(&model.mapping)
            .filter(|(_, line)| line.rule == Rule::Exclusive && line.terms.is_some());
        Self {
            with_protocol: lines.map(|(id, _)| id).collect(),
            locks: FxHashMap::default(),
            released: Vec::new(),
        }
    }

    pub fn has_protocols(&self) -> bool {
        !self.with_protocol.is_empty()
    }

    /// Each lock with a protocol that is held, as its line and its holder.
    pub fn held_with_protocol(&self) -> impl Iterator<Item = (ConstraintId, Owner)> {
        let held = self.with_protocol.iter().filter_map(|&line| Some((line, self.holder(line)?)));
        held.map(|(line, Holder { actor, task, .. })| (line, Owner { actor, task }))
    }

    pub fn holder(&self, line: ConstraintId) -> Option<Holder> {
        self.locks.get(&line)?.holder
    }

    /// The locks that are held, in the order of their lines.
    pub fn holders(&self) -> BTreeMap<ConstraintId, Holder> {
        self.locks.iter().filter_map(|(&line, lock)| Some((line, lock.holder?))).collect()
    }

    /// After an iteration: makes the proposals fresh that wait for a lock which it has released.
    #[inline]
    pub fn wake(&mut self, pool: &mut Pool) {
        if !self.released.is_empty() {
            self.wake_waiters(pool);
        }
    }

    fn wake_waiters(&mut self, pool: &mut Pool) {
        for line in self.released.drain(..) {
            let Some(lock) = self.locks.get_mut(&line) else { continue };
            pool.fresh.extend(take(&mut lock.other_waiters));
            while let Some((_, since, tie, actor)) = lock.queue.pop_first() {
                if pool.is_still_open(actor, since, tie) {
                    pool.fresh.push(actor);
                    break;
                }
            }
        }
    }

    pub fn save(&self, model: &Model, pieces: &mut Pieces) -> Result<()> {
        self.locks.iter().try_for_each(|(&line, lock)| {
            pieces.add(Subject::Lock, model.mapping[line as usize].events[0].actor, &(line, lock))
        })
    }

    pub fn restore(&mut self, pieces: &Pieces) -> Result<()> {
        pieces.each(Subject::Lock, |_, (line, lock)| _ = self.locks.insert(line, lock))
    }
}

impl Solver for ExclusionSolver {
    fn resolve(&mut self, Iteration { model, pool, candidates }: &mut Iteration) {
        if self.locks.is_empty() {
            return;
        }
        candidates.retain(|candidate| {
            let mut wanted = locks_taken_by(Meeting { model, pool, candidate });
            let held = wanted.find(|mention| self.holder(mention.line).is_some());
            let Some(Mention { line, actor, .. }) = held else { return true };
            let lock = self.locks.entry(line).or_default();
            if pool.waits_only_for_rule(model, candidate) {
                let proposed = &pool.open[actor].proposed;
                lock.queue.insert((pool.urgency(candidate), proposed.since, proposed.tie, actor));
            } else {
                lock.other_waiters.insert(actor);
            }
            false
        });
    }

    fn admit(&mut self, meeting: Meeting) -> bool {
        locks_taken_by(meeting)
            .all(|Mention { line, .. }| self.holder(line).is_none() && !self.released.contains(&line))
    }

    fn notified(&mut self, meeting: Meeting) {
        for Mention { line, position, actor } in meeting.mentions(Rule::Exclusive) {
            if takes_lock(position) {
                continue;
            }
            let lock = self.locks.entry(line).or_default();
            if lock.holder.is_some_and(|holder| (holder.actor, holder.took_at) == (actor, position - 1)) {
                lock.holder = None;
                self.released.push(line);
            }
        }
        for Mention { line, position, actor } in locks_taken_by(meeting) {
            let own = meeting.candidate.members.iter().find(|place| place.actor == actor);
            let task = own.map_or(0, |&place| meeting.pool.event(place).job.task);
            self.locks.entry(line).or_default().holder.get_or_insert(Holder {
                actor,
                task,
                took_at: position,
            });
        }
    }
}
