//! A tryst node: the kernel that runs processes, the three ways to write one (Lua, built-in kinds
//! and Rust), and the worker that serves a run over ZeroMQ.

mod annotator;
mod api;
mod architecture;
mod builtin;
mod composite;
mod executor;
mod interrupt;
mod island;
mod kernel;
mod lua;
mod node;
mod random;
pub mod worker;

pub use api::{Actor, Fire, Firing, FromValue, Interface, Kind, Kinds, Modal, ParamError, Params, PortRule};
pub use interrupt::Interrupt;
pub use kernel::{Choice, Chosen, Connection, Notified, Port, PortName, Proposal};
pub use lua::Evaluator;
pub use node::Node;
pub use random::{Distribution, Random};
