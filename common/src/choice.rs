//! What a node reports of a choice that it cannot decide alone.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::model::{ActorId, ChannelId};
use crate::time::InstantKey;

/// Which of several possible branches a chooser takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    /// The one that has been ready longest.
    #[default]
    Fair,
    /// The first listed.
    Priority,
}

impl Policy {
    pub const NAMES: [(&str, Self); 2] = [("fair", Self::Fair), ("priority", Self::Priority)];
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Chooser<Id> {
    pub id: Id,
    pub since: InstantKey,
    pub tie: u64,
    pub policy: Policy,
}

impl<Id: Copy> Chooser<Id> {
    /// Choosers are visited in this order: first those with several possible branches.
    pub fn precedence(&self, possible: usize) -> (bool, InstantKey, u64, Id) {
        (possible < 2, self.since, self.tie, self.id)
    }
}

/// A chooser whose choice the coordinator decides, because it meets one on another node or is part
/// of a multiway rendezvous.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contender {
    pub chooser: Chooser<ActorId>,
    /// In the order listed.
    pub alternatives: Vec<Alternative>,
}

/// A way for a choice to end, on one channel or on several at once, for which every partner is waiting.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alternative {
    /// Tells it from the chooser's others.
    pub number: u32,
    pub ready_since: InstantKey,
    pub tie: u64,
    /// The partners that are choosers too, and so must take the same channel.
    #[serde(deserialize_with = "crate::wire::decode_small_vec")]
    pub partners: SmallVec<[(ActorId, ChannelId); 1]>,
    /// If it passes on what it receives: the chooser that it receives from.
    pub source: Option<ActorId>,
}
