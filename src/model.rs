//! A model that is ready to run.

use std::sync::Arc;

use tryst_common::model;
use tryst_common::wire::Setup;
use tryst_coordinator::{Director, Solver};
use tryst_node::Kinds;

/// In MiB.
pub const SCRIPT_MEMORY: u32 = 4096;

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
    pub kinds: Kinds,
    solvers: Vec<Arc<MakeSolver>>,
    #[doc(hidden)]
    pub script_memory: usize,
}

impl Model {
    pub(crate) fn new(spec: Arc<model::Model>, kinds: Kinds) -> Self {
        Self { spec, kinds, solvers: Vec::new(), script_memory: mebibytes(SCRIPT_MEMORY) }
    }

    /// Caps what the scripts of one process may take together, in place of 4,096 MiB.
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
    pub fn director(&self, setup: Setup) -> Director {
        Director::new(setup, self.solvers.iter().map(|make| make()).collect())
    }
}
