//! A table with an item for some tasks.

use rustc_hash::FxHashMap;
use tryst_common::spans::Owner;

/// Most actors have only their body, whose item is found without hashing.
pub struct ByTask<T> {
    /// By actor.
    of_bodies: Vec<Option<T>>,
    of_others: FxHashMap<Owner, T>,
}

impl<T> Default for ByTask<T> {
    fn default() -> Self {
        Self { of_bodies: Vec::new(), of_others: FxHashMap::default() }
    }
}

impl<T: Copy> ByTask<T> {
    #[inline]
    pub fn get(&self, owner: Owner) -> Option<T> {
        match owner.task {
            0 => *self.of_bodies.get(owner.actor as usize)?,
            _ => self.of_others.get(&owner).copied(),
        }
    }

    /// Gives a task an item, or with `None` takes it away.
    #[inline]
    pub fn set(&mut self, owner: Owner, item: Option<T>) {
        match (owner.task, item) {
            (0, _) => {
                if self.of_bodies.len() <= owner.actor as usize {
                    self.of_bodies.resize(owner.actor as usize + 1, None);
                }
                self.of_bodies[owner.actor as usize] = item;
            }
            (_, Some(item)) => _ = self.of_others.insert(owner, item),
            (_, None) => _ = self.of_others.remove(&owner),
        }
    }

    pub fn retain(&mut self, keep: impl Fn(T) -> bool) {
        self.of_bodies.iter_mut().for_each(|item| *item = item.filter(|&item| keep(item)));
        self.of_others.retain(|_, item| keep(*item));
    }

    /// Each item with its task, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (Owner, T)> {
        let of_bodies =
            (0..).zip(&self.of_bodies).filter_map(|(actor, item)| Some((Owner { actor, task: 0 }, (*item)?)));
        of_bodies.chain(self.of_others.iter().map(|(&owner, &item)| (owner, item)))
    }
}
