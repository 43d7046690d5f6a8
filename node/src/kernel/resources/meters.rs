//! The statistics that a resource reports unasked.

use tryst_common::stats::Open;
use tryst_common::time::Ticks;

use super::{Sort, Stock};
use crate::kernel::{Kernel, LevelId, Pid, SamplesId};

pub struct Meters {
    /// For each way in which a wait can end.
    waits: [SamplesId; 3],
    queue: LevelId,
    utilisation: LevelId,
    level: LevelId,
    /// What the levels were last set from: the number that wait, the count and the capacity.
    shown: Option<(usize, f64, f64)>,
    /// The weight of its items, as the kernel knows it.
    weight: usize,
}

impl Meters {
    pub fn new(kernel: &mut Kernel, pid: Pid, name: &str, stock: &mut Stock) -> Self {
        let waits =
            ["wait", "put_wait", "gave_up"].map(|figure| kernel.samples_id(pid, &format!("{name}.{figure}")));
        let [queue, utilisation, level] =
            ["queue", "utilisation", "level"].map(|figure| kernel.level_id(pid, &format!("{name}.{figure}")));
        let mut meters = Self { waits, queue, utilisation, level, shown: None, weight: 0 };
        meters.read(kernel, pid, stock);
        meters
    }

    /// Call this once all that can be has been granted.
    pub fn read(&mut self, kernel: &mut Kernel, pid: Pid, stock: &mut Stock) {
        for (outcome, waited) in stock.waits.drain(..) {
            kernel.add_sample(pid, self.waits[outcome as usize], kernel.model().resolution.time(waited));
        }
        if stock.weight != self.weight {
            kernel.reweigh_store(pid, std::mem::replace(&mut self.weight, stock.weight), stock.weight);
        }
        let (queued, count, capacity) = (stock.queued(), stock.count, stock.spec.capacity);
        let (was_queued, old_count, old_capacity) =
            self.shown.replace((queued, count, capacity)).unwrap_or((usize::MAX, f64::NAN, f64::NAN));
        if queued != was_queued {
            kernel.set_level(pid, self.queue, queued as f64);
        }
        if capacity.is_finite() && (count, capacity) != (old_count, old_capacity) {
            kernel.set_usage(pid, self.utilisation, count, capacity);
        } else if capacity.is_infinite() && old_capacity.is_finite() {
            // Time without a limit counts for nothing.
            kernel.set_usage(pid, self.utilisation, 0.0, 0.0);
        }
        if stock.spec.sort != Sort::Resource && count != old_count {
            kernel.set_level(pid, self.level, count);
        }
    }

    /// Adds the waits that are still open as the run ends.
    pub fn close(&mut self, kernel: &mut Kernel, pid: Pid, stock: &mut Stock, end: Ticks) {
        for (outcome, waited) in stock.close(end) {
            let age = kernel.model().resolution.time(waited);
            kernel.samples_mut(self.waits[outcome as usize]).open.pool(Open::aged(age));
        }
        self.read(kernel, pid, stock);
    }
}

impl Kernel {
    pub fn new_meters(&mut self, pid: Pid, name: &str, stock: &mut Stock) -> Meters {
        Meters::new(self, pid, name, stock)
    }

    pub fn update_meters(&mut self, pid: Pid, meters: &mut Meters, stock: &mut Stock) {
        meters.read(self, pid, stock);
    }

    pub fn close_meters(&mut self, pid: Pid, meters: &mut Meters, stock: &mut Stock, end: Ticks) {
        meters.close(self, pid, stock, end);
    }
}
