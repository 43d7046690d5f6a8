//! Runs a [plan](super::plan::Plan).
//!
//! Start reading at `host`, which is the actor's body, and at `lifecycle`, which hands each step of a part on to the
//! module of its director.

mod atom_io;
mod bound;
mod de;
mod devices;
mod fault;
mod guards;
mod host;
mod lifecycle;
mod machine;
mod metro;
mod modal;
mod periodic;
mod pn;
mod proposals;
mod ptides;
mod sdf;
mod signals;
mod sr;
mod state;
mod timing;
mod variables;

pub use self::host::run;
use super::plan::Plan;

/// The names of all the events that a composite under a Metro II director may propose.
pub fn event_names(plan: &Plan) -> Vec<String> {
    metro::events_of(plan).into_iter().map(|event| metro::name_of(plan, event)).collect()
}
