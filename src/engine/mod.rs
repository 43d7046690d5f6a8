//! The ways to carry a run's messages. The director and the nodes are the same in all.

pub mod child;
pub mod direct;
mod local;
pub mod replay;
pub mod socket_folder;
pub mod standstill;
mod trial;
pub mod watch;
pub mod workers;

pub use local::{Pause, Progress, Simulation};

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
