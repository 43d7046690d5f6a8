//! The tasks of an operating system, the labels and locks that they share, and the frames that they send.
//!
//! A kind here first reads its parameters into a description, such as a [`TaskSpec`]. The descriptions are public,
//! so that `tryst analyse` bounds the very tasks that a run simulates.

mod activation;
mod backlog;
mod body;
mod chains;
mod cost;
pub(crate) mod frame;
mod logical_time;
mod runner;
pub(crate) mod shared;
pub(crate) mod task;
mod task_spec;

pub use self::activation::Activation;
pub use self::body::{Action, BodyStep, Peer};
pub use self::cost::Cost;
pub use self::frame::FrameSpec;
pub use self::task_spec::{Communication, TaskSpec};
