//! The ways to carry a run's messages. The director and the nodes are the same in all.

pub mod child;
pub mod direct;
mod local;
pub mod meters;
pub mod model;
pub mod monitor;
pub mod replay;
pub mod seal;
pub mod socket_folder;
pub mod standstill;
pub mod transport;
mod trial;
pub mod watch;
pub mod worker;
pub mod workers;

pub use local::{Pause, Progress, Simulation};
pub use model::Model;

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
