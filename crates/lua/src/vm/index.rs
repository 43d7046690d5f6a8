//! The sorted keys of a large table, which spare `next` a scan of the table at each step.
//!
//! An index is only a cache. `traversal` makes it when the table is first traversed, adds each new key, and
//! drops a removed key when it comes across it.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::internals::TaggedValue;
use super::rank::Rank;

/// Every key of one table, and perhaps some that it has lost.
pub struct Index {
    pub keys: BTreeSet<IndexKey>,
    /// New keys other than strings. Ranking one needs the stack, which is in use during an assignment.
    pub unranked: Vec<TaggedValue>,
}

/// The collector does not see an index. So a string is kept as a copy, and an object may be gone.
#[derive(Clone)]
pub enum IndexKey {
    Text(Box<[u8]>),
    Other(Rank<'static>, TaggedValue),
}

impl IndexKey {
    pub fn new(rank: Rank, value: TaggedValue) -> Self {
        let rank = match rank {
            Rank::Text(bytes) => return Self::Text(bytes.into()),
            Rank::Natural(int) => Rank::Natural(int),
            Rank::Negative(int) => Rank::Negative(int),
            Rank::Float(float) => Rank::Float(float),
            Rank::Bool(truth) => Rank::Bool(truth),
            Rank::Object(serial) => Rank::Object(serial),
        };
        Self::Other(rank, value)
    }

    fn rank(&self) -> Rank<'_> {
        match self {
            Self::Text(bytes) => Rank::Text(bytes),
            Self::Other(rank, _) => *rank,
        }
    }
}

impl Ord for IndexKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().order(&other.rank())
    }
}

impl PartialOrd for IndexKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for IndexKey {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for IndexKey {}
