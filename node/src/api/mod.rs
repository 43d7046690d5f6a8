//! Actors in Rust.

mod actor;
mod finish;
mod firing;
mod firings;
mod internal;
mod kind;
mod modal;
mod operation;
mod params;
mod resources;
mod tasks;
mod topology;

pub use actor::Actor;
pub use finish::Finish;
pub use finish::OnFinish;
pub use firing::Exchange;
pub use firing::{Fire, Firing};
pub use firings::Firings;
pub use kind::Coroutine;
pub use kind::{Interface, Kind, PortRule};
pub use modal::Modal;
pub use operation::unawaited;
pub use params::{FromValue, ParamError, Params};
pub use tasks::Crew;
pub use tasks::{Signal, Task};
