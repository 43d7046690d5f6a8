//! One script's streams of random numbers.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_node::Random;

/// The actor's own stream, which is number 0, and those that it has named.
#[derive(Default, Serialize, Deserialize)]
pub struct Streams {
    /// Empty until the first draw.
    pub by_number: SmallVec<[Random; 1]>,
    pub numbers: FxHashMap<String, usize>,
}
