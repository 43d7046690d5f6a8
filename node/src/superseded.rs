//! Forms that are going, each as soon as its last caller has moved to its successor.

use std::ops::{Deref, DerefMut};

use anyhow::Result;
use tryst_common::model::ActorId;

use crate::api::{Firing, Firings, Random, Value};
use crate::interrupt::{Interrupt, Subscription, Watchdog};
use crate::random::{named_stream, seeded_stream};

impl Deref for Firing {
    type Target = Firings;

    fn deref(&self) -> &Firings {
        &self.firings
    }
}

impl DerefMut for Firing {
    fn deref_mut(&mut self) -> &mut Firings {
        &mut self.firings
    }
}

impl Firings {
    pub async fn take_lane(&mut self, port: &str, channel: usize) -> Result<Value> {
        self.take_from(port, channel).await
    }
}

impl Random {
    pub fn own(key: u64) -> Self {
        seeded_stream(key)
    }

    pub fn named(key: u64, name: &str) -> Self {
        named_stream(key, name)
    }
}

impl Interrupt {
    pub fn nudge(&self) {
        Watchdog::new(self).nudge();
    }

    pub fn running_script(&self) -> Option<ActorId> {
        Watchdog::new(self).running_script()
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.must_yield()
    }

    pub fn subscribe(self) -> Subscription {
        Subscription::new(self)
    }
}
