//! The statistics that a resource reports unasked.

use super::stock::Departure;
use super::{Sort, Stock, Verb};
use crate::kernel::{Kernel, LevelId, Pid, SamplesId};

pub struct Meters {
    wait: SamplesId,
    put_wait: SamplesId,
    gave_up: SamplesId,
    /// Each with its present value.
    levels: [Option<(LevelId, f64)>; 3],
}

impl Meters {
    pub fn new(kernel: &mut Kernel, pid: Pid, name: &str, stock: &Stock) -> Self {
        let [wait, put_wait, gave_up] =
            ["wait", "put_wait", "gave_up"].map(|figure| kernel.samples_id(pid, &format!("{name}.{figure}")));
        let levels = [
            ("queue", true),
            ("utilisation", stock.spec.capacity.is_finite()),
            ("level", stock.spec.sort != Sort::Resource),
        ];
        let levels = levels.map(|(figure, is_kept)| {
            is_kept.then(|| (kernel.level_id(pid, &format!("{name}.{figure}")), f64::NAN))
        });
        let mut meters = Self { wait, put_wait, gave_up, levels };
        meters.read(kernel, pid, stock);
        meters
    }

    /// Call this once all that can be has been granted.
    pub fn read(&mut self, kernel: &mut Kernel, pid: Pid, stock: &Stock) {
        let figures = [stock.queued() as f64, stock.count / stock.spec.capacity, stock.count];
        for (level, figure) in self.levels.iter_mut().zip(figures) {
            if let Some((id, present)) = level.as_mut().filter(|(_, present)| *present != figure) {
                *present = figure;
                kernel.set_level(pid, *id, figure);
            }
        }
    }

    pub fn count(&self, kernel: &mut Kernel, pid: Pid, departure: Option<Departure>, is_granted: bool) {
        let Some(Departure { verb, began }) = departure else { return };
        let samples = match verb {
            Verb::Count | Verb::Queued => return,
            _ if !is_granted => self.gave_up,
            Verb::Put => self.put_wait,
            _ => self.wait,
        };
        kernel.add_sample(pid, samples, kernel.model().resolution.time(kernel.moment().time() - began));
    }
}
