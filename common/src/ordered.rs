//! An ordered set that is a plain list while it is small, as most queues and agendas are.

use std::collections::BTreeSet;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// With more items than this, moving them up and down a list would cost more than a tree does.
const LONGEST_LIST: usize = 32;

/// A set that gives its least item first. Its items are in one of its two fields.
#[derive(Clone)]
pub struct Ordered<T> {
    /// From the greatest item to the least, which is the one that is taken most often.
    list: Vec<T>,
    tree: BTreeSet<T>,
}

impl<T> Default for Ordered<T> {
    fn default() -> Self {
        Self { list: Vec::new(), tree: BTreeSet::new() }
    }
}

impl<T: Ord + Copy> Ordered<T> {
    /// How many items it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.list.len() + self.tree.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The least item.
    #[inline]
    pub fn first(&self) -> Option<&T> {
        if self.tree.is_empty() { self.list.last() } else { self.tree.first() }
    }

    /// Adds an item, which must not be there yet.
    #[inline]
    pub fn insert(&mut self, item: T) {
        if self.tree.is_empty() && self.list.len() < LONGEST_LIST {
            self.list.insert(self.list.partition_point(|other| *other > item), item);
        } else {
            self.insert_in_tree(item);
        }
    }

    #[inline(never)]
    fn insert_in_tree(&mut self, item: T) {
        self.tree.extend(self.list.drain(..));
        self.tree.insert(item);
    }

    /// Takes an item out, if it is there.
    #[inline]
    pub fn remove(&mut self, item: &T) {
        if !self.tree.is_empty() {
            self.tree.remove(item);
        } else if self.list.last() == Some(item) {
            self.list.pop();
        } else if let Ok(position) = self.list.binary_search_by(|other| item.cmp(other)) {
            self.list.remove(position);
        }
    }

    /// The items from a bound on, the least first.
    pub fn starting_at(&self, start: Bound<T>) -> impl Iterator<Item = &T> {
        let listed = self.list.partition_point(|item| match &start {
            Included(start) => item >= start,
            Excluded(start) => item > start,
            Unbounded => true,
        });
        let in_tree = (!self.tree.is_empty()).then(|| self.tree.range((start, Unbounded)));
        self.list[..listed].iter().rev().chain(in_tree.into_iter().flatten())
    }
}

impl<T: Ord + Copy + Serialize> Serialize for Ordered<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.starting_at(Bound::Unbounded).collect::<Vec<_>>().serialize(serializer)
    }
}

impl<'de, T: Ord + Copy + Deserialize<'de>> Deserialize<'de> for Ordered<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut ordered = Self::default();
        for item in Vec::deserialize(deserializer)? {
            ordered.insert(item);
        }
        Ok(ordered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hash::scramble;

    #[test]
    fn it_agrees_with_a_tree_as_it_grows_and_shrinks() {
        let (mut own, mut tree) = (Ordered::default(), BTreeSet::new());
        for step in 0..5000 {
            let item = scramble(step) % 80;
            if step / 500 % 2 == 1 {
                own.remove(&item);
                tree.remove(&item);
            } else if tree.insert(item) {
                own.insert(item);
            }
            assert_eq!((own.len(), own.first()), (tree.len(), tree.first()));
            for start in [Included(item), Excluded(item), Unbounded] {
                assert!(own.starting_at(start).eq(tree.range((start, Unbounded))));
            }
        }
    }
}
