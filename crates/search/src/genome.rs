//! A design as a few lists of numbers, which are quick to change and to compare.

use std::rc::Rc;

use fastrand::Rng;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use tryst_common::hash;

use crate::layout::{Layout, Quantity};

/// How often the units that break a rule are moved, before a design is given up.
const REPAIRS: usize = 50;

#[derive(Clone)]
pub struct Genome {
    /// The position of each varied parameter's value.
    pub params: Vec<u32>,
    /// That of these parameters. The other lists refer to it.
    pub layout: Rc<Layout>,
    /// Each unit's processor.
    pub homes: Vec<usize>,
    /// The tasks whose priorities are free, the most urgent first.
    pub order: Vec<usize>,
    /// The position of each dial.
    pub dials: Vec<u32>,
}

impl Genome {
    /// The design that is nearest to the model as it is written. It may break a rule.
    pub fn own(params: Vec<u32>, layout: Rc<Layout>) -> Self {
        let homes = layout
            .units
            .iter()
            .enumerate()
            .map(|(position, unit)| unit.own.unwrap_or(unit.allowed[position % unit.allowed.len()]));
        let dials = layout.dials.iter().map(|dial| dial.own).collect();
        Self { params, homes: homes.collect(), order: layout.ranked.clone(), dials, layout }
    }

    /// Draws all but the parameters anew.
    pub fn shuffle(&mut self, rng: &mut Rng) {
        self.homes =
            self.layout.units.iter().map(|unit| unit.allowed[rng.usize(..unit.allowed.len())]).collect();
        self.dials = self.layout.dials.iter().map(|dial| rng.u32(dial.lowest..=dial.highest())).collect();
        rng.shuffle(&mut self.order);
    }

    pub fn home_of(&self, task: usize) -> usize {
        self.homes[self.layout.tasks[task].unit]
    }

    /// Makes the design keep its rules, and use identical processors in their order. `None` if a rule stays broken.
    pub fn settled(mut self, rng: &mut Rng) -> Option<Self> {
        let layout = &self.layout;
        for _ in 0..REPAIRS {
            let broken = (0..self.homes.len())
                .filter(|&unit| !layout.fits(unit, self.homes[unit], &self.homes))
                .collect_vec();
            if broken.is_empty() {
                self.rename_processors();
                return Some(self);
            }
            for unit in broken {
                let allowed = &layout.units[unit].allowed;
                let fitting =
                    allowed.iter().filter(|&&own| layout.fits(unit, own, &self.homes)).collect_vec();
                if !fitting.contains(&&self.homes[unit]) {
                    self.homes[unit] =
                        *rng.choice(fitting).unwrap_or_else(|| &allowed[rng.usize(..allowed.len())]);
                }
            }
        }
        None
    }

    fn rename_processors(&mut self) {
        let processors = &self.layout.processors;
        let mut new_names = vec![None; processors.len()];
        let mut is_taken = vec![false; processors.len()];
        for home in &mut self.homes {
            let class = processors[*home].class;
            let first_free =
                || (class..processors.len()).find(|&own| processors[own].class == class && !is_taken[own]);
            let new = new_names[*home].or_else(first_free).expect("a class has as many names as processors");
            new_names[*home] = Some(new);
            is_taken[new] = true;
            *home = new;
        }
    }

    /// The order of urgency, in one form for all orders that come to the same.
    pub fn plain_order(&self) -> Vec<usize> {
        let mut order = self.order.clone();
        if self.layout.are_priorities_local {
            order.sort_by_key(|&task| self.home_of(task));
        }
        order
    }

    /// A hash that is the same for settled designs that come to the same.
    pub fn identity(&self) -> u64 {
        let positions = self.params.iter().chain(&self.dials).map(|&position| u64::from(position));
        let indices = self.homes.iter().copied().chain(self.plain_order()).map(|index| index as u64);
        positions.chain(indices).fold(0, |all, word| hash::scramble(hash::absorb(all, word)))
    }

    pub fn total_capacity(&self) -> f64 {
        let dials =
            self.layout.dials.iter().zip(&self.dials).filter(|(dial, _)| dial.quantity == Quantity::Capacity);
        dials.map(|(dial, &position)| dial.number(position)).sum()
    }

    pub fn processors_used(&self) -> usize {
        self.layout
            .tasks
            .iter()
            .filter(|task| task.is_placed)
            .map(|task| self.homes[task.unit])
            .unique()
            .count()
    }

    /// The same choices under other parameters, as far as their layout has the same names.
    pub fn transplanted(&self, params: Vec<u32>, layout: Rc<Layout>) -> Self {
        if Rc::ptr_eq(&layout, &self.layout) {
            return Self { params, ..self.clone() };
        }
        let (old, mut new) = (&self.layout, Self::own(params, layout.clone()));
        let tasks: FxHashMap<_, _> =
            old.tasks.iter().enumerate().map(|(position, task)| (&task.name, position)).collect();
        let old_task = |task: usize| tasks.get(&layout.tasks[task].name).copied();
        for (unit, home) in layout.units.iter().zip(&mut new.homes) {
            let name = old_task(unit.tasks[0]).map(|task| &old.processors[self.home_of(task)].name);
            *home = unit
                .allowed
                .iter()
                .copied()
                .find(|&own| Some(&layout.processors[own].name) == name)
                .unwrap_or(*home);
        }
        let ranks: FxHashMap<_, _> = self.order.iter().zip(0..).collect();
        new.order.sort_by_key(|&task| {
            old_task(task).and_then(|task| ranks.get(&task).copied()).unwrap_or(u32::MAX)
        });
        let numbers: FxHashMap<_, _> =
            old.dials.iter().zip(&self.dials).map(|(dial, &own)| (&dial.name, dial.number(own))).collect();
        for (dial, position) in layout.dials.iter().zip(&mut new.dials) {
            *position = numbers.get(&dial.name).map_or(*position, |&number| dial.position_of(number));
        }
        new
    }
}
