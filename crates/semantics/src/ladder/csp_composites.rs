//! Finds the composites whose inside is in real deadlock.

use rustc_hash::FxHashMap;
use tryst_common::model::{ActorId, Model};

#[derive(Default)]
struct Inside {
    /// Its actors, until they are started.
    dormant: Vec<ActorId>,
    /// What waits there for time, for an inner composite's firing, or for an event from outside.
    holds: i64,
    is_firing: bool,
}

pub struct CspComposites {
    insides: FxHashMap<ActorId, Inside>,
    changed: Vec<ActorId>,
}

impl CspComposites {
    pub fn new(model: &Model) -> Self {
        let mut insides = FxHashMap::<_, Inside>::default();
        for actor in 0..model.actors.len() as ActorId {
            if let Some(composite) = model.group_of(actor).csp_composite {
                insides.entry(composite).or_default().dormant.push(actor);
            }
        }
        Self { insides, changed: Vec::new() }
    }

    pub fn begin_firing(&mut self, composite: ActorId) {
        self.insides.entry(composite).or_default().is_firing = true;
        self.changed.push(composite);
    }

    pub fn hold(&mut self, composite: ActorId, change: i64) {
        self.insides.entry(composite).or_default().holds += change;
        self.changed.push(composite);
    }

    #[inline]
    pub fn is_at_rest(&self) -> bool {
        self.changed.is_empty()
    }

    /// Calls `wake` for each inside's actors at its first firing, and for each composite whose
    /// firing is over. Says whether it did.
    #[inline]
    pub fn wake(&mut self, mut wake: impl FnMut(ActorId)) -> bool {
        if self.changed.is_empty() {
            return false;
        }
        self.changed.sort_unstable();
        self.changed.dedup();
        let mut woke = false;
        self.changed.retain(|&composite| {
            let Some(inside) = self.insides.get_mut(&composite).filter(|inside| inside.is_firing) else {
                return false;
            };
            let is_starting = !inside.dormant.is_empty();
            inside.dormant.drain(..).for_each(&mut wake);
            if !is_starting && inside.holds == 0 {
                inside.is_firing = false;
                wake(composite);
            }
            woke |= is_starting || !inside.is_firing;
            is_starting
        });
        woke
    }
}
