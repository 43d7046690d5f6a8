//! The state of resources, containers and stores, whether they are inside an actor or are an actor that
//! others share; and the statistics of those and of processors.

mod amounts;
mod ask;
pub mod message;
mod meters;
mod spec;
mod steps;
mod stock;

pub use self::ask::{Ask, Verb};
pub use self::meters::Meters;
pub(super) use self::meters::{ProcessorMeters, Reading};
pub use self::spec::{Sort, Spec};
pub use self::steps::Steps;
pub use self::stock::{Stock, Ticket};
