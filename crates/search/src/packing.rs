//! Shares tasks among processors by their estimated loads, without a run: greedily at first, and then by annealing.
//!
//! A processor's *pressure* is above 1 if it is too full. For periodic tasks under fixed priorities it comes from the demand up
//! to each deadline, and otherwise it is the load. Where tasks have no periods, 1 stands for an even share of all the work.

use fastrand::Rng;
use itertools::Itertools;

use crate::layout::Layout;

/// The most times at which one task's demand is looked at.
const MOST_POINTS: usize = 64;
/// The terms of demand that a step of annealing may add up on average.
const TERMS_FOR_A_STEP: usize = 300;
/// The temperature falls from the first to the last, in each of several rounds.
const TEMPERATURES: [f64; 2] = [0.02, 0.001];
const STEPS_IN_A_ROUND: usize = 200_000;

pub struct Packer<'a> {
    layout: &'a Layout,
    /// For each unit: the processors that it is to use.
    choices: Vec<Vec<usize>>,
    /// The load that counts as full.
    full: f64,
    /// How many terms of demand have been added up.
    terms: usize,
}

impl<'a> Packer<'a> {
    /// A unit that may be on none of the `usable` processors keeps all its own.
    pub fn new(layout: &'a Layout, usable: &[usize]) -> Self {
        let choices_of = |allowed: &Vec<usize>| {
            let narrowed = allowed.iter().copied().filter(|own| usable.contains(own)).collect_vec();
            if narrowed.is_empty() { allowed.clone() } else { narrowed }
        };
        let choices = layout.units.iter().map(|unit| choices_of(&unit.allowed)).collect_vec();
        let mut packer = Self { layout, choices, full: 1.0, terms: 0 };
        if !layout.is_timed {
            let least = (0..layout.units.len()).map(|unit| packer.lightest_load(unit)).collect_vec();
            let even_share = least.iter().sum::<f64>() / usable.len().max(1) as f64;
            packer.full = least.into_iter().fold(even_share, f64::max).max(f64::MIN_POSITIVE);
        }
        packer
    }

    fn lightest_load(&self, unit: usize) -> f64 {
        self.choices[unit].iter().map(|&own| self.layout.units[unit].loads[own]).fold(f64::INFINITY, f64::min)
    }

    /// Takes the units from the heaviest on, and puts each where the load is then least.
    pub fn greedy(&self) -> Vec<usize> {
        let units = &self.layout.units;
        let mut homes = vec![usize::MAX; units.len()];
        let mut loads = vec![0.0; self.layout.processors.len()];
        let weights = (0..units.len())
            .map(|unit| if self.choices[unit].len() == 1 { f64::INFINITY } else { self.lightest_load(unit) });
        for (unit, _) in weights.enumerate().sorted_by(|a, b| b.1.total_cmp(&a.1)) {
            let load_with_it = |own: usize| {
                if self.layout.fits(unit, own, &homes) {
                    loads[own] + units[unit].loads[own]
                } else {
                    f64::INFINITY
                }
            };
            let best = self.choices[unit]
                .iter()
                .copied()
                .min_by(|&a, &b| load_with_it(a).total_cmp(&load_with_it(b)));
            homes[unit] = best.expect("a unit has a processor");
            loads[homes[unit]] += units[unit].loads[homes[unit]];
        }
        homes
    }

    /// Moves and swaps units until no processor is too full or the steps are spent. Leaves the best placement in `homes`.
    pub fn anneal(&mut self, homes: &mut Vec<usize>, steps: usize, rng: &mut Rng) {
        let free = self.choices.iter().positions(|choices| choices.len() > 1).collect_vec();
        let mut members = vec![Vec::new(); self.layout.processors.len()];
        homes.iter().enumerate().for_each(|(unit, &home)| members[home].push(unit));
        let mut pressures = (0..members.len()).map(|own| self.pressure(own, &members[own])).collect_vec();
        let score = |pressures: &[f64]| {
            (
                pressures.iter().copied().fold(0.0, f64::max),
                pressures.iter().copied().map(strain).sum::<f64>(),
            )
        };
        let (mut present, mut best) = (homes.clone(), score(&pressures));
        let most_terms = self.terms + steps * TERMS_FOR_A_STEP;
        let round = steps.min(STEPS_IN_A_ROUND);
        let mut changed = [Vec::new(), Vec::new()];
        for step in 0..steps {
            if best.0 <= 1.0 + 1e-12 || free.is_empty() || self.terms > most_terms {
                break;
            }
            let unit = free[rng.usize(..free.len())];
            let pair = [present[unit], self.choices[unit][rng.usize(..self.choices[unit].len())]];
            let partner = rng.choice(&members[pair[1]]).copied().filter(|_| rng.u8(..4) > 0);
            let may_go = |unit: usize, to, leaving: Option<usize>| {
                let rivals = &self.layout.units[unit].apart;
                self.choices[unit].contains(&to)
                    && rivals.iter().all(|&other| present[other] != to || Some(other) == leaving)
            };
            if pair[0] == pair[1]
                || !may_go(unit, pair[1], partner)
                || partner.is_some_and(|other| !may_go(other, pair[0], Some(unit)))
            {
                continue;
            }
            for (side, (leaving, coming)) in
                [(Some(unit), partner), (partner, Some(unit))].into_iter().enumerate()
            {
                changed[side].clear();
                changed[side].extend(
                    members[pair[side]].iter().copied().filter(|&own| Some(own) != leaving).chain(coming),
                );
            }
            let cooled = (step % round) as f64 / round as f64;
            let temperature = TEMPERATURES[0] + (TEMPERATURES[1] - TEMPERATURES[0]) * cooled.sqrt();
            let tolerated = strain(pressures[pair[0]]) + strain(pressures[pair[1]])
                - temperature * libm::log(1.0 - rng.f64());
            // No pressure is below the load, which is quicker to find.
            if (0..2).map(|side| strain(self.load(pair[side], &changed[side]))).sum::<f64>() > tolerated {
                continue;
            }
            let new = [0, 1].map(|side| self.pressure(pair[side], &changed[side]));
            if strain(new[0]) + strain(new[1]) > tolerated {
                continue;
            }
            for side in 0..2 {
                std::mem::swap(&mut members[pair[side]], &mut changed[side]);
                members[pair[side]].iter().for_each(|&own| present[own] = pair[side]);
                pressures[pair[side]] = new[side];
            }
            if score(&pressures) < best {
                best = score(&pressures);
                homes.clone_from(&present);
            }
        }
    }

    fn load(&self, processor: usize, units: &[usize]) -> f64 {
        units.iter().map(|&unit| self.layout.units[unit].loads[processor]).sum::<f64>() / self.full
    }

    fn pressure(&mut self, processor: usize, units: &[usize]) -> f64 {
        let (layout, mut pressure) = (self.layout, self.load(processor, units));
        self.terms += units.len();
        if !layout.is_timed || !layout.processors[processor].is_by_priority {
            return pressure;
        }
        let mut tasks = units
            .iter()
            .flat_map(|&unit| &layout.units[unit].tasks)
            .map(|&task| &layout.tasks[task])
            .collect_vec();
        // Free priorities are taken to follow the deadlines.
        match tasks.iter().all(|task| task.is_ranked) {
            true => tasks
                .sort_by(|a, b| a.deadline.unwrap_or(f64::MAX).total_cmp(&b.deadline.unwrap_or(f64::MAX))),
            false => tasks.sort_by(|a, b| b.priority.total_cmp(&a.priority)),
        }
        let mut points = Vec::new();
        for (rank, task) in tasks.iter().enumerate() {
            let Some(deadline) = task.deadline else { continue };
            // A job is in time if the demand fits by its deadline, or by one of these releases of more urgent tasks before it.
            points.clear();
            points.push(deadline);
            for rival in tasks[..rank].iter().rev() {
                for known in 0..points.len() {
                    let release = (points[known] / rival.period + 1e-9).floor() * rival.period;
                    if release > 0.0 && points.len() < MOST_POINTS && !points.contains(&release) {
                        points.push(release);
                    }
                }
            }
            let demand = |time: f64| {
                tasks[..=rank]
                    .iter()
                    .map(|own| (time / own.period - 1e-9).ceil() * own.works[processor])
                    .sum::<f64>()
            };
            pressure =
                points.iter().map(|&time| demand(time) / time).fold(f64::INFINITY, f64::min).max(pressure);
            self.terms += points.len() * (rank + 1);
        }
        pressure
    }
}

/// What annealing makes as small as it can, summed over the processors.
fn strain(pressure: f64) -> f64 {
    let excess = (pressure - 1.0).max(0.0);
    excess + 2.0 * excess * excess
}
