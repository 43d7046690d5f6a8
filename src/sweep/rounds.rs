//! Says which runs a sweep needs. It makes them in rounds, adding seeds to each point until that meets the precision.

use anyhow::Result;

use super::journal::Known;
use super::points::Point;
use super::{Replications, Sweep, misspelling};

pub struct Rounds<'a> {
    sweep: &'a Sweep,
    /// How many seeds each point has in this round.
    seed_counts: Vec<u64>,
}

impl<'a> Rounds<'a> {
    pub fn new(sweep: &'a Sweep) -> Self {
        Self { sweep, seed_counts: vec![sweep.seeds; sweep.points.len()] }
    }

    fn seeds(&self, count: u64) -> impl Iterator<Item = u64> + use<> {
        (self.sweep.first_seed..=u64::MAX).take(count as usize)
    }

    /// Each run of this round and those before, with its point's key.
    fn runs(&self) -> impl Iterator<Item = (&'a Point, &'a String, u64)> {
        let points = self.sweep.points.iter().zip(&self.seed_counts);
        let loaded = points.filter_map(|(point, &count)| Some((point, point.key.as_ref().ok()?, count)));
        loaded.flat_map(|(point, key, count)| self.seeds(count).map(move |seed| (point, key, seed)))
    }

    /// How many runs are known to be needed.
    pub fn needed(&self) -> usize {
        self.runs().count()
    }

    /// The points and seeds that this round has yet to run.
    pub fn missing(&self, known: &Known) -> Vec<(&'a Point, u64)> {
        let missing = self.runs().filter(|&(_, key, seed)| !known.contains_key(&(key.clone(), seed)));
        missing.map(|(point, _, seed)| (point, seed)).collect()
    }

    /// Ends a round that misses no run. If it was the last, this gives each point's runs.
    pub fn finish(&mut self, known: &Known) -> Result<Option<Vec<Replications>>> {
        // A point whose model does not load gets that error as its one run.
        let of_point = |(point, &count): (&Point, _)| match &point.key {
            Ok(key) => {
                self.seeds(count).filter_map(|seed| known.get(&(key.clone(), seed)).cloned()).collect()
            }
            Err(mistake) => vec![Err(mistake.clone())],
        };
        let runs: Vec<_> = self.sweep.points.iter().zip(&self.seed_counts).map(of_point).collect();
        let model_text: String = self.sweep.files.values().map(String::as_str).collect();
        misspelling::check(&self.sweep.figures, &model_text, &runs)?;
        let next_counts: Vec<_> = runs
            .iter()
            .zip(&self.seed_counts)
            .map(|(runs, &count)| self.next_seed_count(runs, count))
            .collect();
        let is_last = next_counts == self.seed_counts;
        self.seed_counts = next_counts;
        Ok(is_last.then_some(runs))
    }

    /// How many seeds a point should have after the next round: half as many again while it falls short of the precision.
    /// This is decided only between rounds, so the result does not depend on which run ends first.
    fn next_seed_count(&self, runs: &Replications, seeds: u64) -> u64 {
        match self.sweep.precision {
            Some((_, most)) if !self.sweep.meets_precision(runs) && runs.iter().all(Result::is_ok) => {
                (seeds + seeds.div_ceil(2)).min(most).max(seeds)
            }
            _ => seeds,
        }
    }
}
