//! A priority queue in which items that come in order cost next to nothing, as most do in a clocked model.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

pub(super) struct Agenda<T> {
    first: Option<T>,
    sorted: VecDeque<T>,
    /// Each was less than the last of `sorted` when it came, so this is empty if that is.
    others: BinaryHeap<Reverse<T>>,
}

impl<T: Ord> Default for Agenda<T> {
    fn default() -> Self {
        Self { first: None, sorted: VecDeque::new(), others: BinaryHeap::new() }
    }
}

impl<T: Ord + Copy> Agenda<T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        let Some(first) = &mut self.first else { return self.first = Some(item) };
        let later = if item < *first { std::mem::replace(first, item) } else { item };
        match self.sorted.back() {
            Some(last) if later < *last => self.others.push(Reverse(later)),
            _ => self.sorted.push_back(later),
        }
    }

    #[inline(always)]
    pub fn first(&self) -> Option<&T> {
        self.first.as_ref()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let next = match (self.others.peek(), self.sorted.front()) {
            (Some(Reverse(other)), Some(next)) if other < next => {
                self.others.pop().map(|Reverse(other)| other)
            }
            _ => self.sorted.pop_front(),
        };
        std::mem::replace(&mut self.first, next)
    }

    #[inline(always)]
    pub fn out_of_order(&self) -> usize {
        self.others.len()
    }

    pub fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.sorted.len() + self.others.len()
    }

    pub fn into_items(self) -> impl Iterator<Item = T> {
        self.first.into_iter().chain(self.sorted).chain(self.others.into_iter().map(|Reverse(other)| other))
    }
}
