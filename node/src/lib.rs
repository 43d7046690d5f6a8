//! A tryst node: one thread that runs a share of a model's actors, and the API in which actors are written.
//!
//! A run has one or more nodes, and a coordinator that tells them when to decide choices, notify events and
//! advance time. One model and one seed give one result, however the actors are spread over nodes and in
//! whatever order a node runs them. A node opens no socket and reads no clock: a runtime carries its messages.
//!
//! # Where to start
//!
//! | to | read |
//! |---|---|
//! | write an actor in Rust | [`api`], beginning with [`api::Actor`] |
//! | drive a node from a runtime or a test | [`Node`], and [`Registry`] for the code that it runs |
//! | bind a script language | [`binding`] |
//!
//! # The layers
//!
//! Each uses only those below it.
//!
//! | module | its job |
//! |---|---|
//! | `node` | the protocol: commands and batches in, batches and reports out |
//! | `island` | a node's own ladder, when only links join it to other nodes |
//! | [`stepper`] | a whole run that the explorer takes rung by rung, and can go back in |
//! | `executor` | holds each process's body, and resumes those that are ready |
//! | `api`, `script` | the two sorts of body: a Rust future, and a script |
//! | `kernel` | the state of processes, channels, choices, timers and events. It runs no actor's code |
//!
//! # One send, through the layers
//!
//! ```
//! # use tryst_node::api::{Actor, Kind};
//! let greeter = Kind::new("greeter", async |mut actor: Actor| actor.send("out", "hello").await);
//! ```
//!
//! 1. The coordinator's first command reaches [`Node::handle`], and the kernel makes every process ready.
//! 2. [`Node::work`] has the executor poll the greeter's future, which calls [`api::Actor::send`].
//! 3. If the receiver waits already, the kernel hands over the value and makes the receiver ready. If not, the
//!    greeter is blocked and its future is pending, until the receiver's `recv` makes it ready again.
//! 4. If the receiver is on another node, the kernel queues a notice for that node, which leaves in a batch
//!    through [`Node::poll_message`].
//! 5. When no process is ready and every batch is acknowledged, the node reports what it waits for.

#![deny(unsafe_code)]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

pub mod api;
pub mod binding;
mod combining;
mod executor;
mod interrupt;
mod island;
mod kernel;
mod memory;
mod node;
mod random;
mod registry;
mod script;
pub mod stepper;

#[doc(no_inline)]
pub use self::api::*;
pub use self::interrupt::{Interrupt, Watchdog};
pub use self::memory::{MemoryWatch, memory_ceiling, memory_in_use};
pub use self::node::Node;
pub use self::registry::Registry;
