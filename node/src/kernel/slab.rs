//! A list that only grows, indexed only by positions that the kernel has itself handed out. Checking
//! those again would be a fifth of a rendezvous, so only debug builds do.

use std::ops::{Deref, DerefMut, Index, IndexMut};

pub(super) struct Slab<T>(Vec<T>);

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Slab<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity))
    }

    pub fn push(&mut self, item: T) {
        self.0.push(item);
    }
}

impl<T> Deref for Slab<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Slab<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T> Index<usize> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, position: usize) -> &T {
        debug_assert!(position < self.len());
        // SAFETY: an item was pushed there, and none is ever removed.
        unsafe { self.0.get_unchecked(position) }
    }
}

impl<T> IndexMut<usize> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, position: usize) -> &mut T {
        debug_assert!(position < self.len());
        // SAFETY: as above.
        unsafe { self.0.get_unchecked_mut(position) }
    }
}
