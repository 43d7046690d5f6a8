//! A first-in, first-out queue for the hottest path of a buffer.

use std::mem::{replace, take};

/// The slots that it has once it has any.
const FEWEST_SLOTS: usize = 4;

/// Unlike a `VecDeque`, it grows only when told to. So a push is a few instructions, and is always inlined.
#[derive(Default)]
pub struct Ring<T> {
    /// None, or a power of two of them. The item in a free slot owns nothing, and is never dropped.
    slots: Box<[T]>,
    /// The position in `slots` of the first item, before it is wrapped around.
    head: usize,
    len: usize,
}

impl<T: Default> Ring<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    #[inline(always)]
    fn slot(&self, position: usize) -> usize {
        self.head.wrapping_add(position) & self.slots.len().wrapping_sub(1)
    }

    /// The item with so many before it.
    #[inline(always)]
    pub fn get(&self, position: usize) -> Option<&T> {
        if position < self.len { self.slots.get(self.slot(position)) } else { None }
    }

    #[inline(always)]
    pub fn first(&self) -> Option<&T> {
        self.get(0)
    }

    #[inline(always)]
    pub fn last(&self) -> Option<&T> {
        self.get(self.len.wrapping_sub(1))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len).filter_map(|position| self.get(position))
    }

    /// How many items meet a condition, all of which must come before those that do not.
    pub fn partition_point(&self, condition: impl Fn(&T) -> bool) -> usize {
        let (before_head, from_head) = self.slots.split_at(self.slot(0));
        let older = &from_head[..self.len.min(from_head.len())];
        let newer = &before_head[..self.len - older.len()];
        older.partition_point(&condition) + newer.partition_point(&condition)
    }

    /// Exchanges the items at two positions.
    pub fn swap(&mut self, one: usize, other: usize) {
        let (one, other) = (self.slot(one), self.slot(other));
        self.slots.swap(one, other);
    }

    /// Makes sure of a slot for one more item.
    pub fn reserve_one(&mut self) {
        if self.len < self.slots.len() {
            return;
        }
        let head = self.slot(0);
        let mut slots = take(&mut self.slots).into_vec();
        slots.rotate_left(head);
        slots.resize_with(FEWEST_SLOTS.max(2 * self.len), T::default);
        self.slots = slots.into_boxed_slice();
        self.head = 0;
    }

    /// There must be a free slot.
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        debug_assert!(self.len < self.slots.len());
        let slot = self.slot(self.len);
        self.len += 1;
        std::mem::forget(replace(self.slots.get_mut(slot).expect("a slot has been reserved"), item));
    }

    /// Frees the first item's slot, and gives the item there. The caller must take whatever that owns, which
    /// costs less than moving all of it.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<&mut T> {
        if self.is_empty() {
            return None;
        }
        let slot = self.slots.get_mut(self.slot(0))?;
        self.head = self.head.wrapping_add(1);
        self.len -= 1;
        Some(slot)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn it_keeps_the_order_as_it_wraps_around_and_grows() {
        let (mut ring, mut reference) = (Ring::default(), VecDeque::new());
        assert_eq!((ring.partition_point(|_| true), ring.last()), (0, None));
        for item in 1..100 {
            ring.reserve_one();
            ring.push(item);
            reference.push_back(item);
            if item % 3 == 0 {
                assert_eq!(ring.pop().copied(), reference.pop_front());
            }
            assert!(ring.iter().eq(&reference) && ring.last() == reference.back());
            let is_old = |own: &i32| *own < item - 2;
            assert_eq!(ring.partition_point(is_old), reference.partition_point(is_old));
        }
    }
}
