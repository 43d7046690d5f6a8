//! The kinds that come from Ptolemy II's library.
//!
//! Most work in firings, by way of [`firing`]: each reads its inputs one after another in a fixed order, and
//! an output without a channel drops what is sent. Those in [`csp`] and [`demos`] are plain processes.

mod arithmetic;
mod arrays;
mod csp;
mod demos;
mod firing;
mod java_random;
mod sinks;
mod sources;
mod streams;
mod types;

use tryst_node::api::Kind;

pub use self::arithmetic::{ROUNDINGS, fold};
pub use self::java_random::{JavaRandom, java_hash};
pub use self::sinks::is_close;

/// The kinds that come from Ptolemy II's library, such as `ramp`, `expression` and `philosopher`.
pub fn kinds() -> impl Iterator<Item = Kind> {
    let families = [
        sources::kinds(),
        arithmetic::kinds(),
        arrays::kinds(),
        streams::kinds(),
        sinks::kinds(),
        csp::kinds(),
        demos::kinds(),
    ];
    families.into_iter().flatten()
}
