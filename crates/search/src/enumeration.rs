//! Lists every design of a small space. Designs that differ only by a swap of identical processors are listed once.

use itertools::Itertools;

use crate::catalogue::Catalogue;
use crate::genome::Genome;
use crate::layout::Layout;

/// Rules can make even a few placements hard to list. After so many steps for each one wanted, the space counts as large.
const STEPS_FOR_A_PLACEMENT: usize = 1000;

/// All the designs, or `None` if there are more than `most`.
pub fn all_designs(catalogue: &mut Catalogue, most: usize) -> Option<Vec<Genome>> {
    let counts = catalogue.space.vary.iter().map(|varied| varied.values.count()).collect_vec();
    if product(counts.iter().map(|&count| count as usize)) > most {
        return None;
    }
    let mut all = Vec::new();
    for params in counts.iter().map(|&count| 0..count).multi_cartesian_product() {
        let Some(layout) = catalogue.layout(&params) else { continue };
        let dials = layout.dials.iter().map(|dial| dial.lowest..=dial.highest()).collect_vec();
        let settings = product(dials.iter().map(|range| (range.end() - range.start()) as usize + 1));
        let own = Genome::own(params, layout.clone());
        for homes in placements(&layout, (most - all.len()) / settings)? {
            let placed = Genome { homes, ..own.clone() };
            let rivals = rivals(&placed);
            let orders = product(rivals.iter().flat_map(|tasks| 1..=tasks.len()));
            if orders.saturating_mul(settings) > most - all.len() {
                return None;
            }
            for order in rivals
                .iter()
                .map(|tasks| tasks.iter().copied().permutations(tasks.len()))
                .multi_cartesian_product()
            {
                for dials in dials.iter().cloned().multi_cartesian_product() {
                    all.push(Genome { order: order.concat(), dials, ..placed.clone() });
                }
            }
        }
    }
    Some(all)
}

fn product(factors: impl Iterator<Item = usize>) -> usize {
    factors.fold(1, usize::saturating_mul)
}

/// The sets of tasks within which the order of priorities matters.
fn rivals(genome: &Genome) -> Vec<Vec<usize>> {
    let is_local = genome.layout.are_priorities_local;
    let order = genome.plain_order();
    order.chunk_by(|&a, &b| !is_local || genome.home_of(a) == genome.home_of(b)).map(<[_]>::to_vec).collect()
}

/// Each unit's processor in every placement, or `None` if there are more than `most`.
fn placements(layout: &Layout, most: usize) -> Option<Vec<Vec<usize>>> {
    let processors = &layout.processors;
    let twin_before =
        |own: usize| (0..own).rev().find(|&other| processors[other].class == processors[own].class);
    let twins_before = (0..processors.len()).map(twin_before).collect_vec();
    let (mut all, mut homes) = (Vec::new(), Vec::new());
    // The lowest processor that the next unit has yet to be tried on.
    let mut untried = 0;
    for _ in 0..(most + 1) * STEPS_FOR_A_PLACEMENT + 2 * layout.units.len() {
        let unit = homes.len();
        if unit == layout.units.len() {
            if all.len() == most {
                return None;
            }
            all.push(homes.clone());
        }
        let is_open = |&own: &usize| {
            own >= untried
                && layout.fits(unit, own, &homes)
                && twins_before[own].is_none_or(|twin| homes.contains(&twin))
        };
        match layout.units.get(unit).and_then(|unit| unit.allowed.iter().copied().find(is_open)) {
            Some(processor) => {
                homes.push(processor);
                untried = 0;
            }
            None => match homes.pop() {
                Some(last) => untried = last + 1,
                None => return Some(all),
            },
        }
    }
    None
}
