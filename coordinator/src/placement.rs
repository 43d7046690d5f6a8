//! Which node runs which actor. It changes a run's speed and nothing else.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use tryst_common::model::{Model, NodeId};
use tryst_common::wire::Setup;
use tryst_common::{hash, mistake};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Equal shares, each of actors that are near one another.
    #[default]
    Auto,
    RoundRobin,
    Random(u64),
}

impl Placement {
    /// An actor with a pin goes where that says, under every placement.
    pub fn place(self, model: Arc<Model>, nodes: u32) -> Setup {
        let (count, wide) = (model.actors.len() as u64, u64::from(nodes));
        let homes: Vec<u64> = match self {
            Self::Auto if nodes > 1 => walk(&model).into_iter().map(|rank| rank * wide / count).collect(),
            Self::Auto | Self::RoundRobin => (0..count).collect(),
            Self::Random(seed) => model.actors.iter().map(|actor| hash::named(seed, &*actor.name)).collect(),
        };
        let home = |(home, pin): (u64, Option<u32>)| (pin.map_or(home, u64::from) % wide) as NodeId;
        let placement = homes.into_iter().zip(model.actors.iter().map(|actor| actor.pin)).map(home).collect();
        Setup { model, nodes, placement }
    }
}

/// Each actor's rank in a depth-first walk along the channels, which keeps a chain or a ring in one piece.
fn walk(model: &Model) -> Vec<u64> {
    let mut neighbours = vec![Vec::new(); model.actors.len()];
    for channel in model.channels.iter().rev() {
        neighbours[channel.from.actor as usize].push(channel.to.actor as usize);
        neighbours[channel.to.actor as usize].push(channel.from.actor as usize);
    }
    let (mut ranks, mut visited) = (vec![None; neighbours.len()], 0..);
    let mut stack: Vec<_> = (0..neighbours.len()).rev().collect();
    while let Some(actor) = stack.pop() {
        if ranks[actor].is_none() {
            ranks[actor] = visited.next();
            stack.append(&mut neighbours[actor]);
        }
    }
    ranks.into_iter().flatten().collect()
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
