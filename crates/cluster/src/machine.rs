//! What a member needs from the machine that it runs on: probes, and child processes. `server.rs` implements
//! these traits for a real machine, and the tests for a simulated one.
#![allow(async_fn_in_trait, reason = "a member is one thread")]

use std::collections::BTreeSet;

use anyhow::Result;
use tryst_common::model::NodeId;
use tryst_common::wire::Epoch;
use tryst_runtime::child::Fault;
use tryst_runtime::meters::Readings;
use tryst_runtime::sockets::Routes;
use tryst_runtime::tunnel::MemberId;

use crate::delivery::{Delivery, DirectorInput};
use crate::storage::etcd::Etcd;

/// The machine that a coordinator or a node runs on.
pub trait Machine {
    /// Its client of etcd.
    type Etcd: Etcd;
    /// A child process on it.
    type Process: Process;

    /// The members whose probes currently reach this machine.
    fn hears(&self) -> BTreeSet<MemberId>;

    /// Starts the process that directs the attempt `epoch`.
    fn start_director(&self, epoch: Epoch, routes: Routes, input: DirectorInput) -> Result<Self::Process>;

    /// Starts the process that does the work of `node` in the attempt `epoch`.
    fn start_worker(&self, epoch: Epoch, routes: Routes, node: NodeId, work: Work) -> Result<Self::Process>;
}

/// What a worker does.
#[derive(Clone, Copy)]
pub enum Work {
    /// It runs actors.
    Actors {
        /// It may use a core more for each of these.
        spare_slots: u32,
    },
    /// It makes the runs of a sweep.
    Sweep {
        /// How many it makes at once.
        slots: u32,
    },
}

/// A director or a worker, with its connections. Dropping it kills the process.
pub trait Process {
    /// Waits for a director's next delivery, or for a fault. A worker makes no deliveries.
    ///
    /// `on_beat` is called at each heartbeat with the process's readings, and returns whether to interrupt
    /// the run.
    async fn listen(&mut self, on_beat: impl FnMut(Readings) -> bool) -> Result<Delivery, Fault>;
}
