//! A standing cluster. etcd holds all that must last: who is there, who leads, and each run with its
//! model and output. Coordinators and nodes act on what they see there, and clients talk to nothing else.
//!
//! Only `server`, `front`, `zmtp`, `probes`, `director`, `etcd` and `config` do I/O. The rest goes
//! through `host`.

pub mod archive;
mod attempt;
pub mod client;
pub mod config;
mod coordinator;
mod daemon;
mod delivery;
pub mod director;
mod duties;
pub mod etcd;
mod front;
mod gauges;
mod host;
mod keys;
mod ledger;
mod node;
mod pace;
mod probes;
mod queue;
mod reading;
pub mod records;
mod retention;
pub mod server;
mod store;
pub mod view;
mod zmtp;

/// What the tests need to run a cluster on a simulated host.
pub mod logic {
    pub use super::archive::{Line, StoredLine};
    pub use super::client::Client;
    pub use super::config::Config;
    pub use super::daemon::Daemon;
    pub use super::delivery::{Backlog, Delivery, Job};
    pub use super::host::{Change, Clock, Etcd, Guard, Lease, Machine, Process, Transaction, Verdict};
    pub use super::keys::{LEADER, LIVE};
    pub use super::records::{Member, Role, Run, State};
    pub use super::store::Store;
    pub use super::view::{Entry, Update, View};
    pub use tryst_runtime::child::{Fault, GRACE};
    pub use tryst_runtime::monitor::Metrics;
    pub use tryst_runtime::replay::{Finish, Replay};
}
