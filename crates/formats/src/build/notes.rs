//! What is known of a channel, but takes effect only once the whole model is: its token rates, and its bus.

use rustc_hash::FxHashMap;
use tryst_common::mistake::Location;
use tryst_common::model::PortRef;
use tryst_common::value::Table;

use super::hierarchy::LevelId;

/// What the keys `produce`, `consume`, `tokens`, `size`, `via` and `frame` say of one channel.
pub struct ChannelNote {
    pub ends: [PortRef; 2],
    pub at: Location,
    pub level: LevelId,
    pub has_capacity: bool,
    /// The tokens of each phase.
    pub produce: Option<Vec<u64>>,
    pub consume: Option<Vec<u64>>,
    pub tokens: u64,
    pub size: Option<f64>,
    /// The name of the bus.
    pub via: Option<String>,
    /// Further parameters of the frame that carries its values.
    pub frame: Table,
}

/// The notes, by the position of their channels in the model.
pub type ChannelNotes = FxHashMap<usize, ChannelNote>;
