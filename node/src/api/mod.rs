//! Actors in Rust.

mod actor;
mod firing;
mod internal;
mod kind;
mod modal;
mod operation;
mod params;
mod topology;

pub use actor::Actor;
pub(crate) use firing::Exchange;
pub use firing::{Fire, Firing};
pub(crate) use kind::Task;
pub use kind::{Interface, Kind, Kinds, PortRule};
pub use modal::Modal;
pub(crate) use operation::unawaited;
pub use params::{FromValue, ParamError, Params};
