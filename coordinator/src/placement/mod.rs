//! Decides which node runs which actor. That changes a run's speed and nothing else.

mod advice;
mod couplings;
mod islands;
mod partition;
mod profile;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use tryst_common::model::{ActorId, Model, NodeId};
use tryst_common::setup::Setup;
use tryst_common::{hash, mistake};

pub use self::advice::advise;
use self::couplings::global_obstacle;
pub use self::partition::MOST_ACTORS_OF_A_NODE;
pub use self::profile::Profile;

/// A way to share actors out among nodes. It parses from the words that `--placement` takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Shares that only links join, and that are as equal as can be found.
    #[default]
    Auto,
    /// Each actor on the next node in turn.
    RoundRobin,
    /// Each actor on a node that follows from its name and this seed.
    Random(u64),
}

impl Placement {
    /// Each actor's node. An actor with a pin goes where that says, under every placement. Only
    /// [`Self::Auto`] uses the `profile`.
    pub fn homes(self, model: &Model, nodes: u32, profile: Option<&Profile>) -> Vec<NodeId> {
        let home = |actor: ActorId| match (model.settings_of(actor).pin, self) {
            (Some(pin), _) => pin % nodes,
            (None, Self::Random(seed)) => (hash::named(seed, model.name(actor)) % u64::from(nodes)) as NodeId,
            _ => actor % nodes,
        };
        match self {
            _ if nodes == 1 => vec![0; model.actors.len()],
            Self::Auto => partition::partition(model, nodes, profile),
            _ => (0..model.actors.len() as ActorId).map(home).collect(),
        }
    }
}

/// The setup of a run whose actors are on the nodes that `homes` gives. The nodes are islands if only links
/// join them, nothing can act on the whole run, and the caller `allows_islands`.
pub fn set_up(model: Arc<Model>, nodes: u32, homes: Vec<NodeId>, allows_islands: bool) -> Setup {
    let may_be_islands = allows_islands && global_obstacle(&model).is_none();
    let islands = may_be_islands.then(|| islands::plan(&model, nodes, &homes)).flatten();
    Setup {
        model,
        nodes,
        workers: nodes,
        placement: Arc::new(homes),
        islands,
        profiles: false,
        times_solvers: false,
        channel_ids: None,
        saved: None,
        pause_after: None,
    }
}

impl FromStr for Placement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("random:")) {
            ("auto", _) => Ok(Self::Auto),
            ("round-robin", _) => Ok(Self::RoundRobin),
            (_, Some(seed)) => {
                seed.parse().map(Self::Random).map_err(|_| "expected a whole number, as in `random:7`".into())
            }
            _ => Err(mistake::hint(text, ["auto", "round-robin", "random:1"])),
        }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => out.write_str("auto"),
            Self::RoundRobin => out.write_str("round-robin"),
            Self::Random(seed) => write!(out, "random:{seed}"),
        }
    }
}
