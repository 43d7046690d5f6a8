//! The built-in kinds: queues, resources, platforms, dataflow and Ptides.

mod architecture;
mod composite;
mod flow;
mod shared_resources;

use tryst_node::Kind;

pub use self::composite::start_composite;
pub use self::flow::{FOREVER, optional_port};

/// Every kind in this library.
pub fn kinds() -> Vec<Kind> {
    flow::kinds().into_iter().chain(architecture::kinds()).chain(shared_resources::kinds()).collect()
}
