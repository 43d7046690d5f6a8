//! The order in which scripts see a table's keys.

use std::cmp::Ordering;

/// A key, in a form that sorts the same way in every run.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Rank<'a> {
    /// An integer from 0 up. These come first, so that a list needs no sorting.
    Natural(i64),
    Negative(i64),
    Float(f64),
    Text(&'a [u8]),
    Bool(bool),
    /// A table, a function or a coroutine, by its serial number.
    Object(u64),
}

impl Rank<'_> {
    /// A total order, since no table has NaN as a key.
    pub fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }
}
