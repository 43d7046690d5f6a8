//! The data of choices: who chooses, by which policy, and what a node reports of a choice that it cannot
//! decide alone.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::model::{ActorId, ChannelId};
use crate::time::InstantKey;

/// Which of several possible branches a chooser takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    /// The branch that has been ready longest.
    #[default]
    Fair,
    /// The first possible branch in the order listed.
    Priority,
}

impl Policy {
    /// Each policy with the name that models and scripts give it.
    pub const NAMES: [(&str, Self); 2] = [("fair", Self::Fair), ("priority", Self::Priority)];
}

/// A process that waits in a choice, with all that decides its turn in a round.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Chooser<Id> {
    /// Who it is.
    pub id: Id,
    /// When it began to wait.
    pub since: InstantKey,
    /// A hash that orders the choosers which began to wait in the same instant.
    pub tie: u64,
    /// How it picks among its possible branches.
    pub policy: Policy,
}

impl<Id: Copy> Chooser<Id> {
    /// The key by which a round sorts choosers, given how many `possible` branches this one has. Those with
    /// several go first, and then the one that has waited longest.
    pub fn precedence(&self, possible: usize) -> (bool, InstantKey, u64, Id) {
        (possible < 2, self.since, self.tie, self.id)
    }
}

/// A chooser whose choice the ladder decides, because it meets a chooser on another node or is part of a
/// multiway rendezvous.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contender {
    /// Who chooses.
    pub chooser: Chooser<ActorId>,
    /// The ways in which its choice could end now, in the order listed.
    pub alternatives: Vec<Alternative>,
    /// Only under a schedule: the ways in which it could go on by itself.
    pub own_steps: Vec<OwnStep>,
}

/// A way in which an actor could go on without a partner. Tasks are named by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OwnStep {
    /// A task that is ready runs, up to its next wait.
    Run(u64),
    /// A task's timeout ends its wait, without regard to what else could happen at this time.
    TimeOut(u64),
    /// It has work in the next settle, which no other step stands for.
    Settle,
}

/// A way for a choice to end, on one channel or on several at once, for which every partner is waiting.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alternative {
    /// Tells this alternative from the chooser's others. The decision to commit gives it back.
    pub number: u32,
    /// Names it in the same way in each of the chooser's choices: by its first channel, and its end of that.
    pub end: u64,
    /// When the last of its channels became ready.
    pub ready_since: InstantKey,
    /// A hash that orders the alternatives which became ready in the same instant.
    pub tie: u64,
    /// The partners that are choosers too, and so must take the same channel.
    #[serde(deserialize_with = "crate::small_vec::decode")]
    pub partners: SmallVec<[(ActorId, ChannelId); 1]>,
    /// If the chooser passes on the value that it receives: the chooser that it receives from.
    pub source: Option<ActorId>,
}
