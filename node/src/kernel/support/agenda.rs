//! A priority queue in which items that come in order cost next to nothing, as most do in a clocked model.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// Gives the least item first.
pub struct Agenda<T> {
    first: Option<T>,
    /// The items that were not less than the one before them when they came.
    sorted: VecDeque<T>,
    /// Each of these was less than the last of `sorted` when it came, so this is empty if `sorted` is.
    out_of_order: BinaryHeap<Reverse<T>>,
}

impl<T: Ord> Default for Agenda<T> {
    fn default() -> Self {
        Self { first: None, sorted: VecDeque::new(), out_of_order: BinaryHeap::new() }
    }
}

impl<T: Ord + Copy> Agenda<T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        let Some(first) = &mut self.first else {
            self.first = Some(item);
            return;
        };
        let later = if item < *first { std::mem::replace(first, item) } else { item };
        match self.sorted.back() {
            Some(last) if later < *last => self.out_of_order.push(Reverse(later)),
            _ => self.sorted.push_back(later),
        }
    }

    #[inline(always)]
    pub fn first(&self) -> Option<&T> {
        self.first.as_ref()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let next = match (self.out_of_order.peek(), self.sorted.front()) {
            (Some(Reverse(other)), Some(next)) if other < next => {
                self.out_of_order.pop().map(|Reverse(other)| other)
            }
            _ => self.sorted.pop_front(),
        };
        std::mem::replace(&mut self.first, next)
    }

    /// How many of its items came out of order, and so are in its heap.
    #[inline(always)]
    pub fn out_of_order(&self) -> usize {
        self.out_of_order.len()
    }

    pub fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.sorted.len() + self.out_of_order.len()
    }

    /// All its items, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.first.iter().chain(&self.sorted).chain(self.out_of_order.iter().map(|Reverse(other)| other))
    }

    /// As [`Self::iter`].
    pub fn into_items(self) -> impl Iterator<Item = T> {
        let others = self.out_of_order.into_iter().map(|Reverse(other)| other);
        self.first.into_iter().chain(self.sorted).chain(others)
    }
}
