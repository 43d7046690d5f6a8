//! A standing cluster. etcd holds all that must last: who is there, who leads, and each run with its
//! model and output. Coordinators and nodes act on what they see there, and clients talk to nothing else.
//!
//! | module | is |
//! |---|---|
//! | [`server`] | where `tryst coordinator` and `tryst node` start: ports, logs and signals |
//! | [`member`], `daemon` | what both do: register in etcd, play their role, and drain |
//! | `coordinator` | the role of `tryst coordinator`: the election, the queue of runs, and pruning |
//! | `node` | the role of `tryst node`: a worker process for each attempt |
//! | [`director`], `delivery` | the process that a coordinator starts for an attempt, and what it sends back |
//! | [`client`] | submitting, following, cancelling and deleting runs |
//! | [`storage`] | what etcd holds, and each process's view of it |
//! | `network` | a member's TCP port, and the probes between members |
//! | [`config`] | the cluster's TOML file |
//!
//! Only `server`, `director`, `network`, `config` and `storage::connection` do I/O. The rest goes through
//! the traits `Clock`, `Etcd` and `Machine`, so that tests can run it on a simulated cluster.

pub mod client;
mod clock;
pub mod config;
mod coordinator;
mod daemon;
mod delivery;
pub mod director;
mod future_set;
mod machine;
pub mod member;
mod network;
mod node;
pub mod server;
pub mod storage;

pub use self::storage::output as archive;

/// The command's name for the connection to etcd.
pub mod etcd {
    pub use crate::storage::connection::EtcdConnection as Endpoints;
}

/// The command's names for the records.
pub mod records {
    pub use crate::config::Role;
    pub use crate::storage::records::{Run, State, Submission, truncated as clipped};
}

/// What the tests need to run a cluster on a simulated host.
pub mod logic {
    pub use super::client::Client;
    pub use super::clock::Clock;
    pub use super::config::{Config, Role};
    pub use super::daemon::Daemon;
    pub use super::delivery::{Delivery, DirectorInput, PendingOutput};
    pub use super::machine::{Machine, Process};
    pub use super::storage::etcd::Etcd;
    pub use super::storage::keys::{LEADER, LIVE};
    pub use super::storage::output::{OutputLine, StoredLine};
    pub use super::storage::records::{Member, Run, State};
    pub use super::storage::store::Store;
    pub use super::storage::transaction::{Change, CommitResult, Condition, Lease, Transaction};
    pub use super::storage::view::{Entry, Update, View};
    pub use tryst_runtime::child::{Fault, GRACE};
    pub use tryst_runtime::monitor::Metrics;
    pub use tryst_runtime::replay::{Finish, Replay};
}
