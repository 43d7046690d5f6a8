//! The jobs that a scheduler has, each of which is found without a search.

use std::ops::Index;

use serde::{Deserialize, Serialize};
use slab::Slab;

use super::Entry;

/// Names a job among those of one resource. A later job has a greater id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobId {
    serial: u64,
    /// Where its entry is. A later job may get the same place.
    place: usize,
}

impl JobId {
    pub const MIN: Self = Self { serial: 0, place: 0 };
    pub const MAX: Self = Self { serial: u64::MAX, place: usize::MAX };
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Entries(Slab<Entry>);

impl Entries {
    /// The id that the entry which is inserted next must have in its key.
    pub fn next_id(&self, serial: u64) -> JobId {
        JobId { serial, place: self.0.vacant_key() }
    }

    #[inline]
    pub fn insert(&mut self, entry: Entry) {
        self.0.insert(entry);
    }

    /// A job's entry, or `None` once it has been removed.
    #[inline]
    pub fn get(&self, id: &JobId) -> Option<&Entry> {
        self.0.get(id.place).filter(|entry| entry.key.id.serial == id.serial)
    }

    #[inline]
    pub fn get_mut(&mut self, id: &JobId) -> Option<&mut Entry> {
        self.0.get_mut(id.place).filter(|entry| entry.key.id.serial == id.serial)
    }

    #[inline]
    pub fn remove(&mut self, id: &JobId) -> Option<Entry> {
        self.get(id)?;
        self.0.try_remove(id.place)
    }

    pub fn ids(&self) -> impl Iterator<Item = JobId> {
        self.0.iter().map(|(_, entry)| entry.key.id)
    }
}

impl Index<&JobId> for Entries {
    type Output = Entry;

    #[inline]
    fn index(&self, id: &JobId) -> &Entry {
        self.get(id).expect("queues and cores have only jobs that are there")
    }
}
