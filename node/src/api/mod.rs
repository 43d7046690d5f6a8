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
pub(crate) use finish::OnFinish;
pub(crate) use firing::Exchange;
pub use firing::{Fire, Firing};
pub(crate) use firings::Firings;
pub(crate) use kind::Coroutine;
pub use kind::{Interface, Kind, Kinds, PortRule};
pub use modal::Modal;
pub(crate) use operation::unawaited;
pub use params::{FromValue, ParamError, Params};
pub(crate) use tasks::Crew;
pub use tasks::{Signal, Task};
