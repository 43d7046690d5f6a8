//! Other simulators as actors.
//!
//! | module | job |
//! |---|---|
//! | `fmu` | the kind `fmu`, which runs a co-simulation FMU of FMI 2 or 3 |
//! | `program` | the kind `program`, which speaks a protocol of lines with a SystemC model or any other program |
//! | [`child`] | runs outside code as a process that is watched, and never left behind |
//!
//! Outside code never runs in tryst's own process, so its crash is only that actor's error. `include/tryst.hpp` is
//! SystemC's side of the protocol.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod child;
mod fmu;
mod program;

use tryst_node::api::Kind;

pub use self::fmu::settable_names as fmu_settable_names;

/// The text of `tryst.hpp`.
pub const SYSTEMC_HEADER: &str = include_str!("../include/tryst.hpp");

/// The kinds `fmu` and `program`.
pub fn kinds() -> [Kind; 2] {
    [fmu::kind(), program::kind()]
}
