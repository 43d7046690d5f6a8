//! What one chooser offers, and how its choice has ended.

use serde::{Deserialize, Serialize};
use tryst_common::choice::Policy;
use tryst_common::model::Side;
use tryst_common::time::InstantKey;
use tryst_common::value::Value;
use tryst_common::wire::Notification;

use crate::kernel::channels::Request;
use crate::kernel::ids::{ChannelIndex, PortIndex};

/// How many channels a branch involves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reach<Port> {
    /// Any one channel of its port.
    One,
    /// All the channels of its port, in one step. If it is itemised, each has its own value.
    All { is_itemised: bool },
    /// Any one channel of its port, and in the same step all the channels of this output.
    Reserving(Port),
}

/// A branch that sends or receives, and whose guard holds.
#[derive(Clone, Serialize, Deserialize)]
pub struct OpenBranch {
    /// Among all the branches of its choice.
    pub position: u32,
    pub request: Request,
    pub reach: Reach<PortIndex>,
}

impl OpenBranch {
    /// A branch that uses any one of the request's channels.
    #[inline]
    pub fn simple(position: u32, request: Request) -> Self {
        Self { position, request, reach: Reach::One }
    }

    pub fn involves(&self, port: PortIndex) -> bool {
        self.request.port == port || self.reach == Reach::Reserving(port)
    }
}

/// One channel end in a choice. An *alternative* is a run of entries that must all be taken together;
/// it has one entry unless it is multiway.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// The position of its alternative's first entry.
    pub alternative: u32,
    /// A position in [`Offers::open`].
    pub branch: u32,
    pub channel: ChannelIndex,
    pub side: Side,
    /// The node at the other end has been told of the offer, and so must be told when it ends.
    pub is_announced: bool,
}

/// A branch that is offered through its port's selector.
#[derive(Clone, Copy)]
pub(super) struct SelectorBranch {
    /// A position in [`Offers::open`].
    pub branch: u32,
    pub port: PortIndex,
    pub side: Side,
}

/// The branch that a choice took.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taken {
    pub position: u32,
    /// It received a value on each channel of its port.
    pub is_gathered: bool,
}

/// A process's present or last choice.
#[derive(Default)]
pub(super) struct Offers {
    pub open: Vec<OpenBranch>,
    /// The channel ends of each alternative, one alternative after another.
    pub entries: Vec<Entry>,
    /// How many of the entries were offered one by one. A round has found the rest in selectors.
    pub offered: usize,
    pub selectors: Vec<SelectorBranch>,
    /// The position of the branch of each event that it has proposed.
    pub events: Vec<u32>,
    /// Some alternative has several ends.
    pub is_joint: bool,
    /// When it was last examined as a multiway chooser, all the partners of some alternative were waiting.
    pub has_whole_step: bool,
    pub is_passive: bool,
    pub policy: Policy,
    pub since: InstantKey,
    pub tie: u64,
    /// The source of its ties: its actor's key, plus the number of its choices and proposals.
    pub tie_source: Option<u64>,
    /// The entry that was last found to lack a partner, and most likely still does.
    pub lacking: usize,
    pub taken: Option<Taken>,
}

/// How a choice has ended, in a form that can wait for its task's turn.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub position: u32,
    pub value: Value,
    pub channel_number: u32,
    /// If the branch was an event.
    pub notifications: Vec<Notification>,
}

impl Outcome {
    /// The outcome of a branch that used no channel and no event.
    pub fn at(position: u32, value: Value) -> Self {
        Self { position, value, channel_number: 0, notifications: Vec::new() }
    }
}
