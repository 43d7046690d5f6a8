//! Starts and ends the firings of composites that have a director. A firing ends when the inside is in real
//! deadlock: no process can run, and nothing there waits for time.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tryst_common::model::{ActorId, Model};
use tryst_common::saved::{Pieces, Subject};

#[derive(Default)]
struct Inside {
    /// The actors inside, until the first firing starts them.
    unstarted: Vec<ActorId>,
    /// How many things inside keep the firing from ending: they wait for time, for an inner composite's
    /// firing, or for an event from outside.
    holds: i64,
    is_firing: bool,
}

pub struct CspComposites {
    /// By the actor that stands for each composite.
    insides: FxHashMap<ActorId, Inside>,
    /// The composites whose firings may be ready to start or end.
    changed: Vec<ActorId>,
}

impl CspComposites {
    pub fn new(model: &Model) -> Self {
        let mut insides = FxHashMap::<_, Inside>::default();
        for actor in 0..model.actors.len() as ActorId {
            if let Some(composite) = model.group_of(actor).csp_composite {
                insides.entry(composite).or_default().unstarted.push(actor);
            }
        }
        Self { insides, changed: Vec::new() }
    }

    pub fn begin_firing(&mut self, composite: ActorId) {
        self.insides.entry(composite).or_default().is_firing = true;
        self.changed.push(composite);
    }

    pub fn change_holds(&mut self, composite: ActorId, change: i64) {
        let inside = self.insides.entry(composite).or_default();
        inside.holds = inside.holds.saturating_add(change);
        self.changed.push(composite);
    }

    /// Whether no firing can start or end without a new report.
    #[inline]
    pub fn is_at_rest(&self) -> bool {
        self.changed.is_empty()
    }

    /// Calls `wake` for the actors inside each composite that begins its first firing, and for each
    /// composite whose firing is over. Says whether there were any.
    #[inline]
    pub fn wake(&mut self, mut wake: impl FnMut(ActorId)) -> bool {
        if self.changed.is_empty() {
            return false;
        }
        self.changed.sort_unstable();
        self.changed.dedup();
        let mut has_woken = false;
        self.changed.retain(|&composite| {
            let Some(inside) = self.insides.get_mut(&composite).filter(|inside| inside.is_firing) else {
                return false;
            };
            let is_starting = !inside.unstarted.is_empty();
            if is_starting {
                inside.unstarted.drain(..).for_each(&mut wake);
                has_woken = true;
            } else if inside.holds == 0 {
                inside.is_firing = false;
                wake(composite);
                has_woken = true;
            }
            // An inside that has just started must be looked at again, once its actors have run.
            is_starting
        });
        has_woken
    }

    /// The holds are left out. The waits behind them count anew as they are restored.
    pub fn save(&self, pieces: &mut Pieces) -> Result<()> {
        let mut started = self.insides.iter().filter(|(_, inside)| inside.unstarted.is_empty());
        started
            .try_for_each(|(&composite, inside)| pieces.add(Subject::Composite, composite, &inside.is_firing))
    }

    pub fn restore(&mut self, pieces: &Pieces) -> Result<()> {
        pieces.each(Subject::Composite, |composite, is_firing| {
            self.insides.insert(composite, Inside { is_firing, ..Inside::default() });
        })
    }
}
