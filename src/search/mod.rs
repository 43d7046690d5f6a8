//! The engine of `tryst search`. The crate `tryst-search` decides what to run, and this has it run.
//!
//! A [`Brief`] is all that the user has asked for. [`Rounds`] turns it into runs, which a `runner.rs` has processes
//! (`trials.rs`) make, and which go into a sweep's journal. A search follows from its seed and those runs alone. So it goes on
//! after an interrupt by starting again, and finding its runs in the journal. `folder.rs` writes the answer.

pub mod folder;
mod page;
pub mod runner;
pub mod table;
pub mod trials;

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tryst_common::hash;
use tryst_formats::{Blueprint, Mistake, ModelSource};
use tryst_search::{Answer, Catalogue, Goal, Order, Search, Settings};

use self::runner::Runner;
use crate::Kinds;
use crate::loader::IMPORTERS;
use crate::sweep::journal::{Journal, Known};
use crate::sweep::pool;

/// What to search. A cluster stores it as JSON, so give each new field a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct Brief {
    /// The model's name.
    pub name: String,
    /// It has every file that a design can need.
    pub source: ModelSource,
    /// What the command line adds to `[search]`, as TOML.
    pub space: String,
    /// What it adds to `[requirements]`.
    pub requirements: Vec<String>,
    pub settings: Settings,
    /// A hash of all that a trial depends on beside its [`Order`].
    pub key: u64,
}

impl Brief {
    fn blueprint(&self, kinds: &Kinds) -> Result<Blueprint, Mistake> {
        Blueprint::new(
            self.source.clone(),
            None,
            self.requirements.clone(),
            kinds.registry().clone(),
            IMPORTERS,
        )
    }

    /// The key by which the journal finds an order's runs, whatever their seeds.
    fn key_of(&self, order: &Order) -> String {
        let text =
            serde_json::to_vec(&(&order.design, order.cutoff, order.most_steps)).expect("it is plain data");
        format!("{:016x}", hash::named(self.key, text))
    }

    /// Searches on this machine, `jobs` runs at a time. Gives `None` if it was interrupted.
    ///
    /// `show_progress` is given how many runs are done, how many are expected, and the size of the front.
    pub fn run(
        &self,
        kinds: &Kinds,
        folder: &Path,
        jobs: usize,
        is_trusted: bool,
        is_interrupted: &AtomicBool,
        show_progress: impl Fn(u64, u64, usize) + Sync,
    ) -> Result<Option<Answer>> {
        let journal = Mutex::new(Self::open_journal(folder)?);
        let runner = Runner::new(self, None, is_trusted)?;
        let mut rounds = Rounds::new(self, kinds)?;
        while !rounds.is_over() {
            let missing = rounds.missing(pool::lock(&journal).known());
            let ((done, expected), front) = (rounds.progress(missing.len()), rounds.search.front_size());
            let make = |order: &&Order, is_stopping: &dyn Fn() -> bool| runner.make(order, is_stopping);
            let show = |made: usize| show_progress(done + made as u64, expected, front);
            if !pool::make_all(&missing, jobs, &journal, is_interrupted, make, show)? {
                return Ok(None);
            }
            rounds.finish(pool::lock(&journal).known())?;
        }
        rounds.answer().map(Some)
    }

    pub fn open_journal(folder: &Path) -> Result<Journal> {
        let journal = Journal::open(folder, &folder::FILES)?;
        folder::old_designs(folder)?;
        Ok(journal)
    }
}

/// The figures of a run that the goals name.
fn figures_of(goals: &[Goal]) -> Vec<String> {
    goals.iter().flat_map(Goal::figures).map(str::to_owned).collect()
}

/// Says which runs a search needs, round by round.
pub struct Rounds<'a> {
    brief: &'a Brief,
    search: Search,
    /// The present round, with each order's key.
    orders: Vec<(String, Order)>,
}

impl<'a> Rounds<'a> {
    pub fn new(brief: &'a Brief, kinds: &Kinds) -> Result<Self> {
        let blueprint = brief.blueprint(kinds)?;
        let space = blueprint.space(&brief.space)?;
        let catalogue = Catalogue::new(blueprint, space, figures_of(&brief.settings.goals))?;
        let mut rounds =
            Self { brief, search: Search::new(catalogue, brief.settings.clone())?, orders: Vec::new() };
        rounds.begin();
        Ok(rounds)
    }

    fn begin(&mut self) {
        self.orders =
            self.search.next_round().into_iter().map(|order| (self.brief.key_of(&order), order)).collect();
    }

    pub fn is_over(&self) -> bool {
        self.orders.is_empty()
    }

    /// The runs that this round has yet to make.
    pub fn missing(&self, known: &Known) -> Vec<&Order> {
        let missing =
            self.orders.iter().filter(|(key, order)| !known.contains_key(&(key.clone(), order.seed)));
        missing.map(|(_, order)| order).collect()
    }

    /// How many runs are done if so many are `missing`, and how many are expected.
    pub fn progress(&self, missing: usize) -> (u64, u64) {
        let (done, expected) = self.search.progress();
        (done + (self.orders.len() - missing) as u64, expected)
    }

    /// Ends a round that misses no run, and begins the next.
    pub fn finish(&mut self, known: &Known) -> Result<()> {
        let mut runs = Vec::new();
        for (key, order) in &self.orders {
            let outcome = known.get(&(key.clone(), order.seed));
            runs.push(
                match outcome.context("a run is missing; was the search made by another version of tryst?")? {
                    Ok(trial) => Ok(Deserialize::deserialize(trial)
                        .context("a run in the journal is damaged; give another --out")?),
                    Err(error) => Err(error.clone()),
                },
            );
        }
        self.search.take(runs)?;
        self.begin();
        Ok(())
    }

    pub fn answer(self) -> Result<Answer> {
        self.search.answer()
    }
}
