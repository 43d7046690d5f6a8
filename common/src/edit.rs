//! A change of a model's topology during a run.

use serde::{Deserialize, Serialize};

use crate::model::{ActorId, ChannelId, ChannelKind, NodeId};
use crate::value::Table;
use std::sync::Arc;

/// A topology change that the ladder has checked, with its names turned into numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    /// Adds an actor, which gets the next id.
    Create {
        /// The position of its group in the model.
        group: u32,
        /// Its index in the group.
        index: u32,
        /// All its own parameters.
        params: Arc<Table>,
        /// The node that runs it.
        home: NodeId,
    },
    /// Removes an actor, whose channels earlier edits have removed.
    Remove(ActorId),
    /// Adds a channel, which gets the next id.
    Connect {
        /// The sender and then the receiver, each with the name of its port.
        ends: [(ActorId, Arc<str>); 2],
        /// How the channel carries values.
        kind: ChannelKind,
    },
    /// Removes a channel.
    Disconnect(ChannelId),
}
