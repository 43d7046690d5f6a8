//! A tryst node: the kernel that runs processes, the three ways to write one (Lua, built-in kinds
//! and Rust), and the worker that serves a run over ZeroMQ.

mod annotator;
mod api;
mod architecture;
mod builtin;
mod composite;
mod distribution;
mod executor;
pub mod expression;
mod interrupt;
mod island;
mod kernel;
mod lua;
mod memory;
mod node;
mod random;
mod resources;
pub mod worker;

pub use api::{
    Actor, Finish, Fire, Firing, FromValue, Interface, Kind, Kinds, Modal, ParamError, Params, PortRule,
    Signal, Task,
};
pub use distribution::Distribution;
pub use interrupt::Interrupt;
pub use kernel::{Choice, Chosen, Claim, Connection, Interrupted, Notified, Port, PortName, Proposal};
pub use lua::Evaluator;
pub use memory::{MemoryWatch, memory_ceiling};
pub use node::Node;
pub use random::Random;
