//! Where a kind that passes values on is waiting, for checkpoints.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// It has no value yet.
    #[default]
    Receiving,
    Delayed,
    Sending,
}
