//! Actors in Rust. The built-in kinds use nothing that users cannot.

mod actor;
mod kind;
mod params;

pub use actor::Actor;
pub(crate) use kind::Task;
pub use kind::{Interface, Kind, Kinds, PortRule};
pub use params::{FromValue, ParamError, Params};
