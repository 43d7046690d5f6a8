//! Follows the sum of the levels that share a name, so that the peak of that sum is known.

use rustc_hash::FxHashMap;
use tryst_common::mapping::Name;
use tryst_common::time::Ticks;
use tryst_common::totals::{Total, TotalChange};

/// A node that is alone keeps the sums itself. One of several lists their changes for the coordinator.
#[derive(Default)]
pub struct LevelTotals {
    is_one_of_several: bool,
    /// By a level's name, its position in `totals`.
    positions: FxHashMap<Name, u32>,
    totals: Vec<Followed>,
    /// The positions of the totals that have grown at the time `grown_at`.
    grown: Vec<u32>,
    grown_at: Ticks,
    changes: Vec<TotalChange>,
}

struct Followed {
    name: Name,
    total: Total,
    /// Its growth that is not yet among the changes.
    unlisted: Option<i128>,
}

impl LevelTotals {
    pub fn new(nodes: u32) -> Self {
        Self { is_one_of_several: nodes > 1, ..Self::default() }
    }

    /// The position of the total with this name, which is made if there is none.
    pub fn position_of(&mut self, name: &str, warmup: Ticks) -> u32 {
        *self.positions.entry(name.into()).or_insert_with(|| {
            self.totals.push(Followed { name: name.into(), total: Total::new(warmup), unlisted: None });
            self.totals.len() as u32 - 1
        })
    }

    /// One of a total's levels goes from `before` to `after`.
    #[inline(never)]
    pub fn change(&mut self, position: u32, now: Ticks, before: f64, after: f64) {
        let growth = tryst_common::totals::growth(before, after);
        if growth == 0 {
            return;
        }
        if !self.is_one_of_several {
            self.totals[position as usize].total.add(now, growth);
            return;
        }
        if now != self.grown_at {
            self.list_changes();
            self.grown_at = now;
        }
        let unlisted = &mut self.totals[position as usize].unlisted;
        if unlisted.is_none() {
            self.grown.push(position);
        }
        *unlisted = Some(unlisted.unwrap_or(0).wrapping_add(growth));
    }

    fn list_changes(&mut self) {
        for position in self.grown.drain(..) {
            let Followed { name, unlisted, .. } = &mut self.totals[position as usize];
            if let Some(growth) = unlisted.take().filter(|&growth| growth != 0) {
                self.changes.push(TotalChange { time: self.grown_at, name: name.clone(), growth });
            }
        }
    }

    #[inline]
    pub fn take_changes(&mut self) -> Vec<TotalChange> {
        if !self.grown.is_empty() {
            self.list_changes();
        }
        std::mem::take(&mut self.changes)
    }

    /// The totals that this node has kept by itself.
    pub fn whole(&self) -> Vec<(Name, Total)> {
        let own = self.totals.iter().filter(|_| !self.is_one_of_several);
        own.map(|followed| (followed.name.clone(), followed.total)).collect()
    }

    /// Puts saved totals in the place of all that has been added. Those that are not among them have never changed.
    pub fn restore(&mut self, saved: &[(Name, Total)], warmup: Ticks) {
        self.take_changes();
        for followed in &mut self.totals {
            followed.total = Total::new(warmup);
        }
        for (name, total) in saved {
            let position = self.position_of(name, warmup);
            self.totals[position as usize].total = *total;
        }
    }
}
