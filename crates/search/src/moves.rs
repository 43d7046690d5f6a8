//! Small changes to a design. Many are aimed at the bottleneck that its run has shown.

use fastrand::Rng;
use itertools::Itertools;

use crate::genome::Genome;
use crate::layout::{Layout, Quantity};
use crate::packing::Packer;
use crate::trial::Trial;

/// Where a design's run was in trouble.
pub struct Bottleneck {
    /// Each processor's utilisation in the run, or else its estimated load.
    loads: Vec<f64>,
    /// The tasks that were late.
    late: Vec<usize>,
}

impl Bottleneck {
    pub fn of(genome: &Genome, trial: Option<&Trial>) -> Self {
        let layout = &genome.layout;
        let mut loads = layout.loads(&genome.homes, |unit| &unit.loads);
        let Some(trial) = trial else { return Self { loads, late: Vec::new() } };
        // An overloaded processor is never more than fully used, so a run cannot tell how much too full it is.
        if !trial.utilisations.is_empty() && (!layout.is_timed || loads.iter().all(|&load| load <= 1.0)) {
            for (processor, load) in layout.processors.iter().zip(&mut loads) {
                let measured = trial.utilisations.iter().find(|(name, _)| *name == processor.name);
                *load = measured.map_or(if layout.is_timed { *load } else { 0.0 }, |&(_, own)| own);
            }
        }
        Self { loads, late: layout.tasks.iter().positions(|task| trial.late.contains(&task.name)).collect() }
    }
}

/// A step up or down. Half are of one position, and the others of any order of size.
pub fn stepped(position: u32, lowest: u32, highest: u32, rng: &mut Rng) -> u32 {
    let goes_up = position == lowest || position < highest && rng.bool();
    let step = step_size(highest - lowest, rng);
    if goes_up {
        position.saturating_add(step).min(highest)
    } else {
        position.saturating_sub(step).max(lowest)
    }
}

fn step_size(span: u32, rng: &mut Rng) -> u32 {
    if rng.bool() { 1 } else { libm::pow(f64::from(span) + 1.0, rng.f64()) as u32 }
}

/// Changes one design.
pub struct Mover<'a> {
    pub genome: &'a mut Genome,
    pub layout: &'a Layout,
    /// The units that have a choice of processors.
    pub free: &'a [usize],
    pub bottleneck: &'a Bottleneck,
    pub rng: &'a mut Rng,
}

impl Mover<'_> {
    /// Changes where tasks are. The result may break a rule.
    pub fn replace(&mut self) {
        let unit = self.pick_unit();
        let (from, to) = (self.genome.homes[unit], self.pick_processor(unit));
        let homes = &mut self.genome.homes;
        let on = |homes: &[usize], processor| {
            self.free.iter().copied().filter(|&own| homes[own] == processor).collect_vec()
        };
        match self.rng.u8(..20) {
            // A move.
            0..7 => homes[unit] = to,
            // A swap, with one unit or with two.
            kind @ 7..14 => {
                for _ in 0..if kind < 12 { 1 } else { 2 } {
                    self.rng.choice(on(homes, to)).into_iter().for_each(|other| homes[other] = from);
                }
                homes[unit] = to;
            }
            // A move together with those beside it that it exchanges values with.
            14..16 => {
                for &other in self.layout.units[unit].neighbours.iter().chain([&unit]) {
                    if homes[other] == from && (other == unit || self.rng.u8(..3) > 0) {
                        homes[other] = to;
                    }
                }
            }
            // Two processors swap all their work.
            16 => {
                let theirs = on(homes, to);
                on(homes, from).into_iter().for_each(|own| homes[own] = to);
                theirs.into_iter().for_each(|own| homes[own] = from);
            }
            // A processor is emptied.
            17 => {
                on(homes, from).into_iter().for_each(|own| homes[own] = to);
                self.rebalance();
            }
            _ => {
                homes[unit] = to;
                self.rebalance();
            }
        }
    }

    /// Evens out the load on the processors that are in use.
    fn rebalance(&mut self) {
        let used = self.genome.homes.iter().copied().unique().collect_vec();
        Packer::new(self.layout, &used).anneal(
            &mut self.genome.homes,
            20 * self.free.len().min(200),
            self.rng,
        );
    }

    /// Often a unit from the busiest processor, or from one where a task is late.
    fn pick_unit(&mut self) -> usize {
        let Bottleneck { loads, late } = self.bottleneck;
        let late_home = self.rng.choice(late).map(|&task| self.genome.home_of(task));
        let crowded = late_home
            .or_else(|| loads.iter().position_max_by(|a, b| a.total_cmp(b)))
            .filter(|_| self.rng.bool());
        let there =
            self.free.iter().copied().filter(|&unit| Some(self.genome.homes[unit]) == crowded).collect_vec();
        self.rng.choice(there).unwrap_or_else(|| self.free[self.rng.usize(..self.free.len())])
    }

    /// Another processor for a unit: often the idlest, or that of a unit that it exchanges values with.
    fn pick_processor(&mut self, unit: usize) -> usize {
        let (own, home, loads) = (&self.layout.units[unit], self.genome.homes[unit], &self.bottleneck.loads);
        let others = own.allowed.iter().copied().filter(|&other| other != home).collect_vec();
        let aimed = match self.rng.u8(..4) {
            0 => others.iter().copied().min_by(|&a, &b| loads[a].total_cmp(&loads[b])),
            1 => self
                .rng
                .choice(&own.neighbours)
                .map(|&other| self.genome.homes[other])
                .filter(|theirs| others.contains(theirs)),
            _ => None,
        };
        aimed.unwrap_or_else(|| others[self.rng.usize(..others.len())])
    }

    /// Moves a task past another on its processor in the order of urgency. Often it is a late one, which then rises.
    pub fn reorder(&mut self) {
        let order = &self.genome.order;
        let late = self
            .rng
            .choice(&self.bottleneck.late)
            .and_then(|late| order.iter().position(|task| task == late));
        let late = late.filter(|_| self.rng.bool());
        let from = late.unwrap_or_else(|| self.rng.usize(..order.len()));
        let is_anywhere = !self.layout.are_priorities_local && self.rng.u8(..4) == 0;
        let is_rival = |&rank: &usize| {
            is_anywhere || self.genome.home_of(order[rank]) == self.genome.home_of(order[from])
        };
        let rivals = (0..if late.is_some() { from } else { order.len() })
            .filter(|&rank| rank != from)
            .filter(is_rival)
            .collect_vec();
        if let Some(to) = self.rng.choice(rivals) {
            let task = self.genome.order.remove(from);
            self.genome.order.insert(to, task);
        }
    }

    /// Changes a capacity or an offset, perhaps with regard to another.
    pub fn turn_dial(&mut self) {
        let (dials, positions) = (&self.layout.dials, &mut self.genome.dials);
        let [own, other] = [(); 2].map(|()| self.rng.usize(..dials.len()));
        let dial = &dials[own];
        let span = dial.highest() - dial.lowest;
        match (dial.quantity, dials[other].quantity, self.rng.u8(..6)) {
            // Room is passed on from one channel to another.
            (Quantity::Capacity, Quantity::Capacity, 0) => {
                let amount = step_size(span, self.rng).min(positions[own] - dial.lowest);
                positions[own] -= amount;
                positions[other] = positions[other].saturating_add(amount).min(dials[other].highest());
            }
            // It is released with another task, or just before or after it.
            (Quantity::Offset { period, .. }, Quantity::Offset { .. }, 0..3) => {
                let together = dial.position_of(dials[other].number(positions[other]) % period);
                positions[own] = together.saturating_add_signed(self.rng.i32(-1..=1)).min(dial.highest());
            }
            (Quantity::Offset { .. }, _, 3) => positions[own] = self.rng.u32(..=dial.highest()),
            _ => positions[own] = stepped(positions[own], dial.lowest, dial.highest(), self.rng),
        }
    }

    /// Takes some choices of another design with the same layout: some dials, and perhaps all that is on one processor.
    pub fn cross(&mut self, mate: &Genome) {
        for (own, &theirs) in self.genome.dials.iter_mut().zip(&mate.dials) {
            *own = if self.rng.bool() { theirs } else { *own };
        }
        let Some(&unit) = self.rng.choice(self.free) else { return };
        let [ours, theirs] = [self.genome.homes[unit], mate.homes[unit]];
        let are_twins = self.layout.processors[ours].class == self.layout.processors[theirs].class;
        for &other in self.free.iter().filter(|&&other| mate.homes[other] == theirs) {
            self.genome.homes[other] = if are_twins { ours } else { theirs };
        }
    }
}
