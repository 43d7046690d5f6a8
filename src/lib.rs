#![doc = include_str!("../docs/rust.md")]

mod cli;
mod engine;
mod load;

pub use anyhow::{Error, Result, anyhow, bail, ensure};
pub use cli::main;
pub use engine::Simulation;
pub use load::{Loader, Mistake, Model};
pub use tryst_common::choice::Policy;
pub use tryst_common::value::{Key, Table, Value};
pub use tryst_common::wire::Census;
pub use tryst_coordinator::{
    Blocked, Counts, Deadlock, End, Figures, Need, Observer, Outcome, Record, TracedEvent,
};
pub use tryst_node::{
    Actor, Choice, Chosen, Distribution, FromValue, Interrupt, Kind, Kinds, Notified, ParamError, Params,
    Port, PortName, Proposal, Random,
};
