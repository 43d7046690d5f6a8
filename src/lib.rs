#![doc = include_str!("../docs/rust.md")]

mod cli;
mod cluster;
mod engine;
mod explore;
mod load;
mod model;
mod moml;
mod monitor;
mod results;
mod sweep;
mod text;

pub use anyhow::{Error, Result, anyhow, bail, ensure};
pub use cli::{main, main_with};
#[doc(hidden)]
pub use cluster::logic as cluster_logic;
pub use engine::{Pause, Progress, Simulation};
pub use load::{Loader, Mistake};
pub use model::Model;
pub use tryst_common::choice::Policy;
pub use tryst_common::ladder::Schedule;
pub use tryst_common::mapping::Name;
pub use tryst_common::value::{Key, Table, Value};
pub use tryst_common::wire::Census;
pub use tryst_coordinator::{
    ActorFigures, Blocked, Counts, Deadlock, End, Event, Figures, Histogram, Iteration, Meeting, Need,
    Observer, Outcome, Record, Solver, TracedEvent, Window,
};
pub use tryst_node::{
    Actor, Choice, Chosen, Claim, Connection, Distribution, Finish, Fire, Firing, FromValue, Interrupt,
    Interrupted, Kind, Kinds, Modal, Notified, ParamError, Params, Port, PortName, Proposal, Random, Signal,
    Task,
};
