//! A loaded model, with the Rust code and the limits that its runs need.

use std::sync::Arc;

use tryst_common::model;
use tryst_common::schedule::Schedule;
use tryst_common::setup::Setup;
use tryst_coordinator::{Director, Placement, Profile, Solver, set_up};
use tryst_node::Registry;
use tryst_node::stepper::Stepper;

/// The default cap on a process's memory, in MiB.
pub const SCRIPT_MEMORY: u32 = 4096;
/// What the default cap adds for each actor and channel, so that the largest models fit under it.
const BYTES_PER_PART: usize = 1024;

/// The bytes in this many MiB.
pub fn mebibytes(count: u32) -> usize {
    (count as usize).saturating_mul(1 << 20)
}

type MakeSolver = dyn Fn() -> Box<dyn Solver> + Send + Sync;

/// A model with its files read and checked. Clones are cheap, and it can be run any number of times.
///
/// A `Loader` makes one, and a `Simulation` runs it.
#[derive(Clone)]
pub struct Model {
    /// The actors, channels and mapping, as data.
    pub(crate) spec: Arc<model::Model>,
    /// The code of the kinds that `spec` names.
    pub(crate) kinds: Registry,
    solvers: Vec<Arc<MakeSolver>>,
    /// The cap on memory, in bytes.
    pub(crate) script_memory: usize,
    /// Each actor's work in an earlier run, which guides placement.
    pub(crate) profile: Option<Arc<Profile>>,
    /// Whether its runs measure a new profile.
    pub(crate) profiles: bool,
}

impl Model {
    /// Caps the memory that the scripts of one process may take together, and likewise the values in its
    /// channels. The default is about 4,096 MiB. In the `tryst` command it caps all the memory of the process.
    #[must_use]
    pub fn with_script_memory(self, mib: u32) -> Self {
        Self { script_memory: mebibytes(mib), ..self }
    }

    /// Adds a constraint solver to the end of the chain. Each run calls `make` for a solver of its own.
    #[must_use]
    pub fn with_solver<S: Solver + 'static>(mut self, make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        self.solvers.push(Arc::new(move || Box::new(make())));
        self
    }
}

/// What tryst's own crates and tests need of a [`Model`]. The crate `tryst` does not export this trait,
/// so none of it is a promise to users.
pub trait ModelInternals {
    /// A model with the default cap on memory, and no solvers of the user's.
    fn from_spec(spec: Arc<model::Model>, kinds: Registry) -> Self;

    /// The actors, channels and mapping, as data.
    fn spec(&self) -> &Arc<model::Model>;

    /// The same data, to change. It is first copied if a clone of this model shares it.
    fn spec_mut(&mut self) -> &mut model::Model;

    /// The code of the kinds that the model's actors have.
    fn kinds(&self) -> &Registry;

    /// The cap on memory, in bytes.
    fn script_memory(&self) -> usize;

    /// Has placement go by each actor's work in an earlier run.
    fn set_profile(&mut self, profile: Option<Profile>);

    /// Says whether the model's runs measure a new profile.
    fn set_profiling(&mut self, profiles: bool);

    /// Gives each actor one of this many nodes.
    fn place(&self, placement: Placement, nodes: u32) -> Setup;

    /// Tells the user what limits the speed of a run with each actor on the given node.
    fn advice(&self, homes: &[model::NodeId]) -> String;

    /// Whether all its code can run on several threads, which its user has not asked for.
    fn may_use_threads(&self) -> bool;

    /// A run that the explorer takes rung by rung.
    fn stepper(&self) -> anyhow::Result<Stepper>;

    /// A director at time 0, with fresh solvers. It sorts large output in temporary files.
    fn director(&self, setup: &Setup) -> Director;
}

#[doc(hidden)]
impl ModelInternals for Model {
    fn from_spec(spec: Arc<model::Model>, kinds: Registry) -> Self {
        let room_for_model = BYTES_PER_PART * (spec.actors.len() + spec.channels.len());
        Self {
            spec,
            kinds,
            solvers: Vec::new(),
            script_memory: mebibytes(SCRIPT_MEMORY) + room_for_model,
            profile: None,
            profiles: false,
        }
    }

    fn spec(&self) -> &Arc<model::Model> {
        &self.spec
    }

    fn spec_mut(&mut self) -> &mut model::Model {
        Arc::make_mut(&mut self.spec)
    }

    fn kinds(&self) -> &Registry {
        &self.kinds
    }

    fn script_memory(&self) -> usize {
        self.script_memory
    }

    fn set_profile(&mut self, profile: Option<Profile>) {
        self.profile = profile.map(Arc::new);
    }

    fn set_profiling(&mut self, profiles: bool) {
        self.profiles = profiles;
    }

    fn place(&self, placement: Placement, nodes: u32) -> Setup {
        let homes = placement.homes(&self.spec, nodes, self.profile.as_deref());
        // Only the director has the user's solvers, so with any of them no node may go on by itself.
        let allows_islands = self.solvers.is_empty();
        Setup { profiles: self.profiles, ..set_up(self.spec.clone(), nodes, homes, allows_islands) }
    }

    fn advice(&self, homes: &[model::NodeId]) -> String {
        if self.solvers.is_empty() {
            return tryst_coordinator::advise(&self.spec, homes);
        }
        "nodes must keep in step at every instant, because a solver of your own sees every event; \
         use the mapping's constraints instead"
            .to_owned()
    }

    fn may_use_threads(&self) -> bool {
        self.spec.groups.iter().all(|group| match &group.behaviour {
            model::Behaviour::Kind(name) => {
                self.kinds.get(name).is_ok_and(|kind| kind.interface().is_self_contained)
            }
            // Only one thread at a time runs Python.
            model::Behaviour::Python(_) => false,
            _ => true,
        })
    }

    fn stepper(&self) -> anyhow::Result<Stepper> {
        let spec = model::Model {
            schedule: Some(Schedule::default()),
            trace: None,
            slice_grain: None,
            ..(*self.spec).clone()
        };
        let homes = vec![0; spec.actors.len()];
        let solvers = self.solvers.clone();
        let new_solvers = Box::new(move || solvers.iter().map(|make| make()).collect());
        Stepper::new(set_up(Arc::new(spec), 1, homes, false), &self.kinds, new_solvers, self.script_memory)
    }

    fn director(&self, setup: &Setup) -> Director {
        let mut director = Director::new(setup, self.solvers.iter().map(|make| make()).collect());
        if !setup.model.properties.is_empty() {
            director.check_properties(setup, self.kinds.conditions(&setup.model));
        }
        director.set_spill_store(|| Ok(Box::new(tempfile::tempfile()?)));
        director
    }
}
