//! What a process wants of one port, in a form that outlasts a wait for an event or a topology change.

use serde::{Deserialize, Serialize};
use tryst_common::value::Value;

use crate::kernel::ids::{ChannelIndex, PortIndex};

/// A send or a receive. The port says which.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub port: PortIndex,
    /// One of the port's channels, or `None` for whichever it has.
    pub only: Option<ChannelIndex>,
    pub value: Value,
    /// The value, sent or received, is a list with an item for each channel.
    pub is_itemised: bool,
    /// It is a send on a mapped port, whose event has been notified already.
    pub is_notified: bool,
    /// It stands for the tasks that each wait for one of the port's channels, so only those channels count.
    pub is_masked: bool,
}

impl Request {
    #[inline]
    pub fn new(port: PortIndex, only: Option<ChannelIndex>, value: Value) -> Self {
        Self { port, only, value, is_itemised: false, is_notified: false, is_masked: false }
    }
}
