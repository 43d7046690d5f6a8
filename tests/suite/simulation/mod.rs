//! Checks that a run gives one result through faults, on a simulated cluster.
//!
//! The coordinators, the nodes, the client, and the loops of each director and worker are the real ones. The
//! clock, the network, etcd, the storage and processes are simulated,
//! so one seed replays a cluster step for step.
//!
//! Start reading at `scripted`, whose tests each name a fault and say what follows from it.

mod bucket;
mod cluster;
mod etcd;
mod faults;
mod process;
mod random_faults;
mod runs;
mod scenario;
mod scripted;
mod transport;
mod world;

use std::time::Duration;

/// The cluster's `timeout`: how long a member may be silent before it counts as gone.
const TIMEOUT: Duration = Duration::from_secs(2);
