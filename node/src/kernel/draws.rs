//! The *draws* of a node's actors: the outcomes that a model leaves open, such as that of an `either`.
//!
//! An actor's draws are numbered, and the outcome of each follows from the seed or the schedule and that number alone.
//! So it does not depend on where the actor runs.

use std::collections::VecDeque;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tryst_common::hash;
use tryst_common::model::{ActorId, Model};
use tryst_common::saved::{Reader, Writer};
use tryst_common::schedule::Outcomes;

use super::ids::Pid;
use super::support::SparseTable;

/// A draw that an actor has made in an explorer's run.
#[derive(Clone, Copy)]
pub struct Drawn {
    /// The actor.
    pub actor: ActorId,
    /// What could have come of it.
    pub outcomes: Outcomes,
    /// What did.
    pub outcome: u64,
}

impl Drawn {
    /// Whether it is a fault that has happened.
    pub fn is_fault(&self) -> bool {
        self.outcomes == Outcomes::Fault && self.outcome == 1
    }
}

/// How the explorer decides draws, and learns of them.
#[derive(Default)]
pub struct DrawGuide {
    /// By actor: the outcomes of its next draws.
    pub wanted: FxHashMap<ActorId, VecDeque<u64>>,
    /// Decides the draws for which none is wanted. Without it their outcome is 0.
    pub otherwise: Option<Box<dyn FnMut(ActorId, Outcomes) -> u64>>,
    /// The draws so far, in order.
    pub drawn: Vec<Drawn>,
}

#[derive(Default)]
struct Counter {
    count: u64,
    /// Its actor's key, once that has been looked up.
    key: Option<u64>,
}

#[derive(Default)]
pub struct Draws {
    counters: SparseTable<Pid, Counter>,
    pub guide: Option<Box<DrawGuide>>,
}

impl Draws {
    /// The outcome of a process's next draw, or `None` if the schedule names one that the draw does not have.
    /// `chance` is that of a fault.
    pub fn draw(
        &mut self,
        model: &Model,
        (pid, actor): (Pid, ActorId),
        outcomes: Outcomes,
        chance: f64,
    ) -> Option<u64> {
        if let Some(guide) = &mut self.guide {
            let wanted = guide.wanted.get_mut(&actor).and_then(VecDeque::pop_front);
            let outcome = wanted.or_else(|| Some(guide.otherwise.as_mut()?(actor, outcomes)));
            let outcome = outcome.unwrap_or(0).min(outcomes.last());
            guide.drawn.push(Drawn { actor, outcomes, outcome });
            return Some(outcome);
        }
        let counter = self.counters.entry(pid);
        let number = counter.count;
        counter.count += 1;
        if let Some(schedule) = &model.schedule {
            let listed = schedule.draws.get(&actor).and_then(|draws| draws.get(&number));
            return Some(listed.copied().unwrap_or(0)).filter(|&outcome| outcome <= outcomes.last());
        }
        let key = *counter.key.get_or_insert_with(|| hash::named(model.actor_key(actor), "(draws)"));
        let bits = hash::named(key, number.to_le_bytes());
        Some(match outcomes {
            Outcomes::Fault => u64::from(((bits >> 11) as f64) < chance * (1u64 << 53) as f64),
            _ => ((u128::from(bits) * (u128::from(outcomes.last()) + 1)) >> 64) as u64,
        })
    }

    pub fn save(&self, pid: Pid, writer: &mut Writer) -> Result<()> {
        writer.put(&self.counters.get(pid).map(|counter| counter.count))
    }

    pub fn restore(&mut self, pid: Pid, reader: &mut Reader) -> Result<()> {
        if let Some(count) = reader.get()? {
            self.counters.entry(pid).count = count;
        }
        Ok(())
    }
}
