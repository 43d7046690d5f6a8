//! The kernel: the state of one node's processes, channels and timers, and the operations on them.
//!
//! It has two layers. Each *part* keeps one sort of state behind private fields, knows nothing of
//! [`Kernel`], and can be read and tested alone:
//!
//! | part | keeps |
//! |---|---|
//! | [`processes`] | what each process is doing, who is ready, and fuel |
//! | [`channels`] | ports, the offers at each channel's ends, and the values in buffers and on links |
//! | [`choices`] | what choosers offer, and which branches a round can take |
//! | [`timers`] | who waits for which time |
//! | [`events`] | what the mapping says of each event, and what follows a notification |
//! | [`draws`] | the outcomes that a model leaves open |
//! | [`tasks`] | an actor's tasks, and what each waits for |
//! | [`resources`] | the contents and queues of resources, containers and stores |
//! | [`output`] | what waits to leave the node, statistics, and the timeline |
//! | [`topology`] | where actors run, and a topology change that is under way |
//! | [`solo`] | how far the node may go without the ladder |
//! | [`numbering`] | how this node's positions stand in a checkpoint |
//!
//! Above them, [`operations`] has `Kernel`, which holds the parts and does all that spans several of them.
//! Start with `operations/transfer.rs`, which follows a value from a send to a receive.

#![forbid(unsafe_code)]

mod builders;
mod channels;
mod choices;
mod draws;
mod events;
mod ids;
mod numbering;
mod operations;
mod output;
mod processes;
pub mod resources;
mod solo;
mod support;
mod tasks;
mod timers;
mod topology;

pub use self::builders::{
    Choice, Chosen, Claim, Notified, Proposal, add_claim, add_signal, claim_on, only_claim,
};
pub use self::channels::{Port, PortName};
pub use self::draws::{DrawGuide, Drawn};
pub use self::events::{CostEvaluator, NewCostEvaluator};
pub use self::ids::{MAIN, Pid, STEERED_SERIALS, Serial};
pub(crate) use self::numbering::fresh_seed;
pub use self::operations::{Connection, Figures, Kernel, Pass, View};
pub use self::output::{LevelId, SamplesId};
pub(crate) use self::processes::{Fuel, NotBegun, unawaited};
pub use self::support::PackedValue;
pub use self::tasks::{Interrupted, Turn, WaitError, Whereabouts, lost_ticket, plain_interrupt};
