//! Runs a [`Model`]: in one process, or on workers that exchange messages.
//!
//! A run has one `Director`, from `tryst-coordinator`, and one `Node` or more, from `tryst-node`. They only
//! take messages and give messages. This crate carries the messages between them.
//!
//! Start reading at [`Simulation`], which holds a director and one node on the calling thread. Then read
//! the three modules that make a run on several nodes:
//!
//! | module | job |
//! |---|---|
//! | [`transport`] | the trait through which a process sends, receives and reads the clock |
//! | [`director_loop`] | drives a director over any transport |
//! | [`worker_loop`] | drives a node over any transport |
//!
//! [`threads`] runs those two loops on the threads of one process, and [`watched`] decides when `tryst run` does so.
//!
//! The tests run the same loops on a simulated network. After a fault, [`replay`] lets a new attempt
//! go over the output that has been delivered, from the last [`checkpoint`].
//! [`watch`], [`standstill`] and [`meters`] observe a run.
//!
//! The feature `network` adds all that needs tokio, ZeroMQ or Prometheus:
//!
//! | module | job |
//! |---|---|
//! | `sockets`, `socket_folder` | the transport over ZeroMQ |
//! | `seal` | authenticates what crosses TCP |
//! | `checkpoint_file` | a checkpoint as it is stored |
//! | `key` | the secret that seals those, and that the members of a cluster share |
//! | `program` | how to start a copy of this program, and which build it is |
//! | `child` | starts a director or a worker as a process, and notices its death |
//! | `workers` | `tryst run --nodes`: a run on this machine's worker processes |
//! | `hosting` | a worker that runs several nodes, on threads |
//! | `monitor` | Prometheus metrics |

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod checkpoint;
mod clock;
mod crew;
pub mod director_loop;
mod mailbox;
mod mark;
pub mod meters;
pub mod model;
pub mod replay;
pub mod simulation;
mod spreading;
pub mod standstill;
pub mod threads;
pub mod transport;
mod trial;
pub mod watch;
pub mod watched;
pub mod worker_loop;

#[cfg(feature = "network")]
pub mod checkpoint_file;
#[cfg(feature = "network")]
pub mod child;
#[cfg(feature = "network")]
mod hosting;
#[cfg(feature = "network")]
pub mod key;
#[cfg(feature = "network")]
pub mod monitor;
#[cfg(feature = "network")]
mod outlet;
#[cfg(feature = "network")]
pub mod program;
#[cfg(feature = "network")]
pub mod socket_folder;
#[cfg(feature = "network")]
pub mod sockets;
#[cfg(feature = "network")]
pub mod tunnel;
#[cfg(feature = "network")]
pub mod workers;

pub use crew::STACK_BYTES;
pub use model::Model;
pub use simulation::{Pause, Progress, Simulation};
