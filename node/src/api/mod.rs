//! The API for actors written in Rust.
//!
//! The `tryst` crate re-exports all of this module, and the built-in kinds use nothing else of a node.
//! So whatever makes one of them fast or exact is open to any kind.
//!
//! | to | start at |
//! |---|---|
//! | send, receive, wait and propose | [`Actor`], [`Choice`], [`Proposal`] |
//! | give a model a new `kind`, and read its parameters | [`Kind`], [`Params`] |
//! | work in firings, which a mapping can put on a processor | [`Fire`], [`Firings`], [`Modal`] |
//! | compute, lock and wait within one job | [`SteppedJob`], [`Link`] |
//! | run several tasks in one actor | [`Actor::spawn`], [`Claim`] |
//! | keep statistics in a tight loop | [`SamplesHandle`], [`LevelHandle`] |
//! | count the work that is unfinished when the run ends | [`RunEnd`], [`Finish`] |
//! | keep a period that is no whole number of ticks | [`ExactTime`] |
//! | follow rates or shifts that change over the day | [`Timetable`] |
//! | be a processor, or a resource that other actors share | [`Scheduling`], [`ResourceSpec`] |

mod actor;
mod composite;
pub(crate) mod distribution;
mod draws;
pub(crate) mod exchange;
mod finish;
pub(crate) mod firing;
mod firings;
pub(crate) mod kind;
mod links;
pub(crate) mod modal;
mod operation;
mod params;
pub(crate) mod process;
pub(crate) mod resources;
mod rounds;
mod saving;
mod scheduling;
mod shared_resource;
mod statistics;
mod steps;
pub(crate) mod tasks;
mod time;
mod timetable;
mod topology;

pub use tryst_common::can::CanBus;
pub use tryst_common::choice::Policy;
pub use tryst_common::mapping::{AFFINITY, CEILING, FIRE_BEGIN, FIRE_END, INHERIT, THRESHOLD};
pub use tryst_common::scheduling::{Discipline, Step};
pub use tryst_common::stats::OpenAges;
pub use tryst_common::terms::{Term, Terms};
pub use tryst_common::value::Value;

pub use self::actor::Actor;
pub use self::distribution::{Distribution, OtherDistribution};
pub use self::finish::Finish;
pub use self::firing::{Fire, Firing};
pub use self::firings::Firings;
pub use self::kind::{GiveOutline, Interface, Kind, ListFiles, Outline, PortRule};
pub use self::links::{FindNeighbour, Link, ListLinks, Neighbour};
pub use self::modal::Modal;
pub use self::params::{FromValue, ParamError, Params};
pub use self::rounds::Log;
pub use self::saving::Unsaved;
pub use self::scheduling::Scheduling;
pub use self::statistics::{LevelHandle, RunEnd, SamplesHandle};
pub use self::steps::{JobAccount, SteppedJob};
pub use self::tasks::{Signal, Task};
pub use self::time::ExactTime;
pub use self::timetable::Timetable;
pub use crate::kernel::resources::{Sort as ResourceSort, Spec as ResourceSpec, Steps};
pub use crate::kernel::{Choice, Chosen, Claim, Connection, Interrupted, Notified, Port, PortName, Proposal};
pub use crate::random::Random;
