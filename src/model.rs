//! A model that is ready to run.

use std::sync::Arc;

use tryst_common::model;
use tryst_common::wire::Setup;
use tryst_coordinator::{Director, Solver};
use tryst_node::Kinds;

type MakeSolver = dyn Fn() -> Box<dyn Solver> + Send + Sync;

/// A model with its files read and checked. Clones are cheap, and it can be run any number of times.
#[derive(Clone)]
pub struct Model {
    #[doc(hidden)]
    pub spec: Arc<model::Model>,
    #[doc(hidden)]
    pub kinds: Kinds,
    solvers: Vec<Arc<MakeSolver>>,
}

impl Model {
    pub(crate) fn new(spec: Arc<model::Model>, kinds: Kinds) -> Self {
        Self { spec, kinds, solvers: Vec::new() }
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
