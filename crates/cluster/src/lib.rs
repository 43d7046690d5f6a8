//! A standing cluster: the commands `tryst coordinator` and `tryst node`, and the client that submits runs.
//!
//! etcd holds all that must last: who is there, who leads, and each run's record. A folder or an S3
//! bucket holds models, output and checkpoints. Coordinators and nodes act on what they see in etcd, and clients talk to
//! no member. For each attempt at a
//! run, the leader starts a director and each node starts a worker. Those processes run the loops of
//! `tryst-runtime`. The crates `tryst-coordinator` and `tryst-node` hold only the logic inside them.
//!
//! Start reading at [`server::run`], which both commands call.
//!
//! | module | is |
//! |---|---|
//! | [`server`] | where `tryst coordinator` and `tryst node` start: ports, logs and signals |
//! | [`member`], [`daemon`] | what both do: register in etcd, play their role, and drain |
//! | `coordinator` | the role of `tryst coordinator`: the election, the queue of runs, and pruning |
//! | `node` | the role of `tryst node`: a worker process for each attempt |
//! | [`director`], [`delivery`] | the process that a coordinator starts for an attempt, and what it sends back |
//! | [`client`] | submitting, following, cancelling and deleting runs |
//! | [`storage`] | what etcd and the bucket hold, and each process's view of it |
//! | `network` | a member's TCP port, and the probes between members |
//! | [`config`] | the cluster's TOML file |
//!
//! Only `server`, `director`, `network`, `config` and two modules of `storage` do I/O. The rest goes through
//! the traits `Clock`, `Etcd`, `Bucket` and `Machine`, so that tests can run it on a simulated cluster.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod client;
pub mod clock;
pub mod config;
mod coordinator;
pub mod daemon;
pub mod delivery;
pub mod director;
mod future_set;
pub mod machine;
pub mod member;
mod network;
mod node;
pub mod server;
pub mod storage;
