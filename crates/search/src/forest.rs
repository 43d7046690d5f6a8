//! Guesses how well a design will do from those that have been run, by a forest of randomised regression trees.
//!
//! A guess only decides which design is run next. No reported figure rests on one.

use fastrand::Rng;
use itertools::Itertools;

use crate::genome::Genome;

const TREES: usize = 24;
/// The splits that are tried at a node.
const TRIES: usize = 8;

/// The numbers by which designs are compared. Those that every layout has come first.
pub fn features(genome: &Genome) -> Vec<f64> {
    let (layout, homes) = (&genome.layout, &genome.homes);
    let mut features = genome.params.iter().map(|&position| f64::from(position)).collect_vec();
    let loads = layout.loads(homes, |unit| &unit.loads);
    let edges =
        layout.tasks.iter().flat_map(|task| task.successors.iter().map(move |&next| (task.unit, next)));
    let cuts = edges.map(|(unit, next)| f64::from(homes[unit] != genome.home_of(next))).collect_vec();
    let highest = loads.iter().copied().fold(0.0, f64::max);
    features.extend([
        genome.total_capacity(),
        highest,
        loads.iter().sum(),
        cuts.iter().sum(),
        genome.processors_used() as f64,
    ]);
    features.extend(genome.dials.iter().map(|&position| libm::log1p(position.into())));
    let by_class = layout.processors.iter().map(|processor| processor.class).zip(loads.iter().copied());
    features.extend(by_class.sorted_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1))).map(|(_, load)| load));
    features.extend(cuts);
    for unit in layout.free_units() {
        features.extend([layout.processors[homes[unit]].class as f64, loads[homes[unit]]]);
    }
    // For each task, the load that is more urgent on its processor.
    let (mut above, mut delays) = (vec![0.0; loads.len()], vec![0.0; layout.tasks.len()]);
    for &position in &genome.order {
        let (task, home) = (&layout.tasks[position], genome.home_of(position));
        delays[position] = above[home];
        above[home] += task.works[home] / task.period;
    }
    features.extend(layout.ranked.iter().map(|&task| delays[task]));
    features
}

/// A design that has been run.
pub struct Example {
    pub features: Vec<f64>,
    /// How it did in several respects, each from 0 for the best to 1 for the worst.
    pub marks: Vec<f64>,
}

enum Tree {
    Leaf(Vec<f64>),
    Split { feature: usize, threshold: f64, sides: Box<[Tree; 2]> },
}

pub struct Forest(Vec<Tree>);

fn feature_of(features: &[f64], feature: usize) -> f64 {
    features.get(feature).copied().unwrap_or(0.0)
}

impl Forest {
    /// There must be an example.
    pub fn grow(examples: &[Example], rng: &mut Rng) -> Self {
        let width = examples.iter().map(|example| example.features.len()).max().unwrap_or(0);
        let varies = |&feature: &usize| {
            !examples.iter().map(|example| feature_of(&example.features, feature)).all_equal()
        };
        let features = (0..width).filter(varies).collect_vec();
        Self((0..TREES).map(|_| Tree::grow(&examples.iter().collect_vec(), &features, rng)).collect())
    }

    /// The sum of a design's marks by these weights. It is the lower the more the trees disagree, so that the unknown gets tried.
    pub fn hope(&self, features: &[f64], weights: &[f64]) -> f64 {
        let sums = self.0.iter().map(|tree| {
            tree.marks(features).iter().zip(weights).map(|(mark, weight)| mark * weight).sum::<f64>()
        });
        let (sum, squares) = sums.fold((0.0, 0.0), |(sum, squares), own| (sum + own, squares + own * own));
        let mean = sum / TREES as f64;
        mean - (squares / TREES as f64 - mean * mean).max(0.0).sqrt()
    }
}

impl Tree {
    fn grow(examples: &[&Example], features: &[usize], rng: &mut Rng) -> Self {
        let mut best = None;
        let mut tried = 0;
        for _ in 0..if examples.len() > 1 { 4 * TRIES } else { 0 } {
            let Some(&feature) = rng.choice(features).filter(|_| tried < TRIES) else { break };
            let values = examples.iter().map(|example| feature_of(&example.features, feature));
            let (low, high) = values
                .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), own| (low.min(own), high.max(own)));
            let threshold = low + rng.f64() * (high - low);
            if !(low..high).contains(&threshold) {
                continue;
            }
            tried += 1;
            let side = |is_high: bool| {
                examples
                    .iter()
                    .copied()
                    .filter(move |own| (feature_of(&own.features, feature) > threshold) == is_high)
            };
            // The spread within the sides is least where this is greatest.
            let gain: f64 = [false, true]
                .map(|is_high| sums(side(is_high)))
                .iter()
                .map(|(sums, count)| sums.iter().map(|sum| sum * sum).sum::<f64>() / count)
                .sum();
            if best.is_none_or(|(most, _, _)| gain > most) {
                best = Some((gain, feature, threshold));
            }
        }
        let Some((_, feature, threshold)) = best else {
            let (sums, count) = sums(examples.iter().copied());
            return Self::Leaf(sums.into_iter().map(|sum| sum / count).collect());
        };
        let (low, high): (Vec<_>, Vec<_>) =
            examples.iter().partition(|own| feature_of(&own.features, feature) <= threshold);
        Self::Split {
            feature,
            threshold,
            sides: Box::new([low, high].map(|side| Self::grow(&side, features, rng))),
        }
    }

    fn marks(&self, features: &[f64]) -> &[f64] {
        match self {
            Self::Leaf(marks) => marks,
            Self::Split { feature, threshold, sides } => {
                sides[usize::from(feature_of(features, *feature) > *threshold)].marks(features)
            }
        }
    }
}

/// The sum of each mark, and how many examples there are.
fn sums<'a>(examples: impl Iterator<Item = &'a Example>) -> (Vec<f64>, f64) {
    let (mut sums, mut count) = (Vec::new(), 0.0);
    for example in examples {
        sums.resize(example.marks.len(), 0.0);
        sums.iter_mut().zip(&example.marks).for_each(|(sum, mark)| *sum += mark);
        count += 1.0;
    }
    (sums, count)
}
