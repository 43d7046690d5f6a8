//! Makes new designs from good ones. For each run it makes several, and the forest picks the most hopeful.

use std::rc::Rc;

use fastrand::Rng;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::bounds::Bounds;
use crate::catalogue::Catalogue;
use crate::forest::{Example, Forest, features};
use crate::genome::Genome;
use crate::goal::Goal;
use crate::moves::{Bottleneck, Mover, stepped};
use crate::ranking;
use crate::record::Record;

/// The new designs among which the forest picks one.
const LITTER: usize = 16;
/// How often a parent is changed in search of new designs.
const ATTEMPTS: usize = 120;
/// After so many parents in a row have had no new design, a round is left as it is.
const MOST_BARREN: usize = 40;
/// The forest learns from the parents, and from so many of the latest designs.
const LATEST: usize = 300;

/// Knows which designs have been thought of, so that none is run twice.
#[derive(Default)]
pub struct Sieve {
    seen: FxHashSet<u64>,
    /// How many designs have been ruled out without a run.
    pub discarded: u64,
}

impl Sieve {
    /// Says whether the design is new, and remembers it.
    pub fn admit(&mut self, genome: &Genome) -> bool {
        self.seen.insert(genome.identity())
    }

    /// Whether a design is new and could be of use. It is remembered only if it is ruled out.
    pub fn passes(
        &mut self,
        genome: &Genome,
        bounds: &Bounds,
        goals: &[Goal],
        catalogue: &Catalogue,
    ) -> bool {
        if self.seen.contains(&genome.identity()) {
            return false;
        }
        let is_ruled_out = bounds.rule_out(genome, goals, catalogue);
        if is_ruled_out {
            self.admit(genome);
            self.discarded += 1;
        }
        !is_ruled_out
    }
}

pub struct Breeder<'a> {
    pub catalogue: &'a mut Catalogue,
    pub goals: &'a [Goal],
    pub sieve: &'a mut Sieve,
    pub rng: &'a mut Rng,
}

impl Breeder<'_> {
    /// At most `count` designs that are drawn without regard to any run.
    pub fn draw(&mut self, count: usize) -> Vec<Genome> {
        let mut drawn = Vec::new();
        for _ in 0..count * ATTEMPTS {
            let params = self
                .catalogue
                .space
                .vary
                .iter()
                .map(|varied| self.rng.u32(..varied.values.count()))
                .collect_vec();
            let Some(mut genome) = self.catalogue.layout(&params).map(|layout| Genome::own(params, layout))
            else {
                continue;
            };
            genome.shuffle(self.rng);
            drawn.extend(genome.settled(self.rng).filter(|genome| self.sieve.admit(genome)));
            if drawn.len() == count {
                break;
            }
        }
        drawn
    }

    /// At most `count` children of the best designs.
    pub fn breed(&mut self, records: &mut [Record], bounds: &Bounds, count: usize) -> Vec<Genome> {
        let parents = ranking::parents(records);
        let forest = Forest::grow(&examples(records, &parents, self.goals.len()), self.rng);
        let (mut children, mut barren) = (Vec::new(), 0);
        while children.len() < count && barren < MOST_BARREN {
            let parent = self.pick_parent(records, &parents);
            // The forest cannot foresee what is unlike all that it has seen, so some children pass it by.
            let size = if self.rng.u8(..5) == 0 { 1 } else { LITTER };
            let mate = &records[self.pick_parent(records, &parents)].genome;
            let litter = self.litter(&records[parent], mate, bounds, size);
            let mut weights = self.goals.iter().map(|_| -libm::log(1.0 - self.rng.f64())).collect_vec();
            weights.push(weights.iter().sum::<f64>().max(1.0));
            let hopes = litter.into_iter().map(|child| (forest.hope(&features(&child), &weights), child));
            if let Some((_, child)) = hopes.min_by(|a, b| a.0.total_cmp(&b.0)) {
                self.sieve.admit(&child);
                children.push(child);
                records[parent].children += 1;
                barren = 0;
            } else {
                records[parent].children += 10;
                barren += 1;
            }
        }
        children
    }

    /// A design of good rank that has had few children. So the best get most, and the others get theirs once those stall.
    fn pick_parent(&mut self, records: &[Record], parents: &[(usize, usize)]) -> usize {
        let mut reluctance = |&(design, rank): &(usize, usize)| {
            let place = rank as f64 + 1.0;
            (f64::from(records[design].children + 3) * place * place.sqrt() * (1.0 + self.rng.f64()), design)
        };
        parents
            .iter()
            .map(&mut reluctance)
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .expect("a design has been run")
            .1
    }

    fn litter(&mut self, parent: &Record, mate: &Genome, bounds: &Bounds, size: usize) -> Vec<Genome> {
        let layout = parent.genome.layout.clone();
        let (free, bottleneck) =
            (layout.free_units(), Bottleneck::of(&parent.genome, parent.trials().last()));
        // Building the model takes about as long as a short run, so a litter may ask for one new layout.
        let mut may_build = true;
        let mut litter = Vec::new();
        for attempt in 0..ATTEMPTS {
            let mut child = parent.genome.clone();
            let mut params = child.params.clone();
            let mut mover = Mover {
                genome: &mut child,
                layout: &layout,
                free: &free,
                bottleneck: &bottleneck,
                rng: self.rng,
            };
            if mover.rng.u8(..8) == 0 && Rc::ptr_eq(&layout, &mate.layout) {
                mover.cross(mate);
                params
                    .iter_mut()
                    .zip(&mate.params)
                    .for_each(|(own, &theirs)| *own = if mover.rng.bool() { theirs } else { *own });
            }
            // The changes grow as those nearby turn out to have been tried.
            let changes = 1 + (attempt - litter.len()) / 30 + mover.rng.u32(..).trailing_zeros() as usize / 2;
            (0..changes).for_each(|_| change(&mut mover, &mut params, self.catalogue));
            if params != child.params {
                if !self.catalogue.has_layout(&params) && !std::mem::take(&mut may_build) {
                    continue;
                }
                let Some(layout) = self.catalogue.layout(&params) else { continue };
                child = child.transplanted(params, layout);
            }
            litter.extend(
                child
                    .settled(self.rng)
                    .filter(|child| self.sieve.passes(child, bounds, self.goals, self.catalogue)),
            );
            if litter.len() == size {
                break;
            }
        }
        litter
    }
}

/// Makes one change. A sort of choice of which there are many is changed more often, but not in proportion.
fn change(mover: &mut Mover, params: &mut [u32], catalogue: &Catalogue) {
    let counts = [
        2 * mover.free.len(),
        mover.genome.order.len().saturating_sub(1),
        mover.layout.dials.len(),
        params.len(),
    ];
    let weights = counts.map(|count| (count as f64).sqrt());
    let mut lot = mover.rng.f64() * weights.iter().sum::<f64>();
    let is_drawn = |weight: &f64| {
        lot -= weight;
        lot < 0.0
    };
    match weights.iter().position(is_drawn) {
        Some(0) => mover.replace(),
        Some(1) => mover.reorder(),
        Some(2) => mover.turn_dial(),
        Some(_) => {
            let param = mover.rng.usize(..params.len());
            let highest = catalogue.space.vary[param].values.count() - 1;
            params[param] = match catalogue.is_ordered(param) {
                true => stepped(params[param], 0, highest, mover.rng),
                false => mover.rng.u32(..=highest),
            };
        }
        None => {}
    }
}

/// Marks each design in each goal, and last in how far it is from meeting the requirements. A mark goes by its place among the
/// others, so that no outlier counts for much. The square root spreads out the best.
fn examples(records: &[Record], parents: &[(usize, usize)], goals: usize) -> Vec<Example> {
    let best = parents.iter().sorted_by_key(|(_, rank)| rank).take(LATEST).map(|&(design, _)| design);
    let known = (records.len().saturating_sub(LATEST)..records.len())
        .chain(best)
        .unique()
        .map(|design| &records[design])
        .collect_vec();
    let figure = |record: &Record, column: usize| match (&record.costs, record.stopped_at()) {
        (_, Some(_)) => f64::INFINITY,
        _ if column == goals => record.violation,
        (costs, _) => costs.as_ref().map_or(f64::INFINITY, |costs| costs[column]),
    };
    let columns = (0..=goals)
        .map(|column| known.iter().map(|own| figure(own, column)).sorted_by(f64::total_cmp).collect_vec())
        .collect_vec();
    let example = |record: &&Record| {
        let mark = |(column, sorted): (usize, &Vec<f64>)| {
            let figure = figure(record, column);
            (sorted.partition_point(|&other| other < figure) as f64 / sorted.len() as f64).sqrt()
        };
        Example { features: features(&record.genome), marks: columns.iter().enumerate().map(mark).collect() }
    };
    known.iter().map(example).collect()
}
