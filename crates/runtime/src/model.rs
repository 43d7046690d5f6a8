//! A model that is ready to run.

use std::sync::Arc;

use tryst_common::model;
use tryst_common::setup::Setup;
use tryst_coordinator::{Director, Placement, Profile, Solver, set_up};
use tryst_node::Registry;

/// In MiB.
pub const SCRIPT_MEMORY: u32 = 4096;
/// What the default cap adds for each actor and channel, so that the largest models fit under it.
const BYTES_A_PART: usize = 1024;

pub fn mebibytes(count: u32) -> usize {
    (count as usize).saturating_mul(1 << 20)
}

type MakeSolver = dyn Fn() -> Box<dyn Solver> + Send + Sync;

/// A model with its files read and checked. Clones are cheap, and it can be run any number of times.
#[derive(Clone)]
pub struct Model {
    #[doc(hidden)]
    pub spec: Arc<model::Model>,
    #[doc(hidden)]
    pub kinds: Registry,
    solvers: Vec<Arc<MakeSolver>>,
    #[doc(hidden)]
    pub script_memory: usize,
    /// An earlier run's, for placing it.
    pub profile: Option<Arc<Profile>>,
    /// Whether its runs make one.
    pub profiles: bool,
}

impl Model {
    pub fn new(spec: Arc<model::Model>, kinds: Registry) -> Self {
        let room_for_model = BYTES_A_PART * (spec.actors.len() + spec.channels.len());
        Self {
            spec,
            kinds,
            solvers: Vec::new(),
            script_memory: mebibytes(SCRIPT_MEMORY) + room_for_model,
            profile: None,
            profiles: false,
        }
    }

    /// Caps what the scripts of one process may take together, and likewise the values in its channels, in
    /// place of about 4,096 MiB. In the `tryst` command it caps all the memory of the process.
    #[must_use]
    pub fn with_script_memory(self, mib: u32) -> Self {
        Self { script_memory: mebibytes(mib), ..self }
    }

    /// Adds a constraint solver to the end of the chain. Each run makes its own.
    #[must_use]
    pub fn with_solver<S: Solver + 'static>(mut self, make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        self.solvers.push(Arc::new(move || Box::new(make())));
        self
    }

    #[doc(hidden)]
    pub fn place(&self, placement: Placement, nodes: u32) -> Setup {
        let homes = placement.homes(&self.spec, nodes, self.profile.as_deref());
        // Only the coordinator has the user's solvers.
        Setup { profiles: self.profiles, ..set_up(self.spec.clone(), nodes, homes, self.solvers.is_empty()) }
    }

    /// What limits its parallel speed, with its actors on these nodes.
    pub fn advice(&self, homes: &[model::NodeId]) -> String {
        match self.solvers.is_empty() {
            true => tryst_coordinator::advise(&self.spec, homes),
            false => "nodes must keep in step at every instant, because a solver of your own sees every event; use the mapping's constraints instead".to_owned(),
        }
    }

    #[doc(hidden)]
    pub fn director(&self, setup: &Setup) -> Director {
        Director::new(setup, self.solvers.iter().map(|make| make()).collect())
    }
}
