//! A table for what only some actors, processes or ports have.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// Maps small numbers to items. A key without an item takes a word at most, so a model of millions of
/// processes pays next to nothing for the features that it does not use.
pub struct SparseTable<K, T> {
    slots: Vec<Option<Box<T>>>,
    key: PhantomData<K>,
}

impl<K, T> Default for SparseTable<K, T> {
    fn default() -> Self {
        Self { slots: Vec::new(), key: PhantomData }
    }
}

impl<K: Into<u32>, T> SparseTable<K, T> {
    /// Whether no key has ever had an item.
    #[inline(always)]
    pub fn is_unused(&self) -> bool {
        self.slots.is_empty()
    }

    /// The key's item.
    #[inline(always)]
    pub fn get(&self, key: K) -> Option<&T> {
        self.slots.get(key.into() as usize)?.as_deref()
    }

    /// The key's item, to change.
    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut T> {
        self.slots.get_mut(key.into() as usize)?.as_deref_mut()
    }

    /// Takes the key's item out.
    #[inline(always)]
    pub fn take(&mut self, key: K) -> Option<Box<T>> {
        self.slots.get_mut(key.into() as usize)?.take()
    }

    /// Each item with its key's number, in the order of those.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.slots).filter_map(|(key, slot)| Some((key, slot.as_deref()?)))
    }

    /// As [`Self::iter`], to change the items.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut T)> {
        (0..).zip(&mut self.slots).filter_map(|(key, slot)| Some((key, slot.as_deref_mut()?)))
    }

    /// Gives the key this item, in place of any other.
    #[inline(always)]
    pub fn insert(&mut self, key: K, item: Box<T>) {
        *self.slot(key.into() as usize) = Some(item);
    }

    #[inline(always)]
    fn slot(&mut self, position: usize) -> &mut Option<Box<T>> {
        if position < self.slots.len() { &mut self.slots[position] } else { self.grow(position) }
    }

    #[cold]
    fn grow(&mut self, position: usize) -> &mut Option<Box<T>> {
        self.slots.resize_with(position + 1, || None);
        &mut self.slots[position]
    }
}

impl<K: Into<u32>, T: Default> SparseTable<K, T> {
    /// The key's item, which is made if there is none.
    #[inline(always)]
    pub fn entry(&mut self, key: K) -> &mut T {
        #[cold]
        fn fill<T: Default>(slot: &mut Option<Box<T>>) -> &mut T {
            slot.insert(Box::default())
        }
        match self.slot(key.into() as usize) {
            Some(item) => item,
            empty => fill(empty),
        }
    }
}

impl<K: Into<u32>, T> Index<K> for SparseTable<K, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: K) -> &T {
        self.get(key).expect("the key has an item")
    }
}

impl<K: Into<u32>, T> IndexMut<K> for SparseTable<K, T> {
    #[inline(always)]
    fn index_mut(&mut self, key: K) -> &mut T {
        self.get_mut(key).expect("the key has an item")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_entry_makes_an_item() {
        let mut table = SparseTable::<u32, u8>::default();
        assert!(table.get_mut(u32::MAX).is_none() && table.is_unused());
        *table.entry(3) += 1;
        *table.entry(3) += 1;
        assert_eq!([2, 3, 4].map(|key| table.get(key).copied()), [None, Some(2), None]);
        assert_eq!(table.take(3), Some(Box::new(2)));
        assert!(table.get(3).is_none());
    }
}
