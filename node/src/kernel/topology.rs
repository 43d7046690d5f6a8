//! Where each actor runs, and the state of a topology change between its two rungs.

use std::mem::take;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::model::{ActorId, ChannelId, NodeId};

use super::channels::{FirstPorts, Request};
use super::ids::{ChannelIndex, Pid};
use super::support::SparseTable;

/// What the edits of a change have taken away, until the timers and the executor have been told.
#[derive(Default)]
pub struct Losses {
    pub processes: Vec<Pid>,
    /// Those of the processes that were waiting for time.
    pub sleepers: Vec<Pid>,
    /// A link is gone that had values in flight.
    pub has_lost_arrivals: bool,
}

/// What a node knows of the model's shape, beyond its own processes and channels.
pub struct Topology {
    node: NodeId,
    nodes: u32,
    /// Each actor's node.
    homes: Arc<Vec<NodeId>>,
    /// The id of the next channel that is made. Every node counts every channel.
    next_channel: ChannelId,
    is_rewirable: bool,
    /// If the topology can change: each process's last plain operation, so that it can begin again. With it
    /// is the process's history as that wait began, which tells whether it is still under way.
    requests: SparseTable<Pid, Option<(Request, u64)>>,
    /// Each process whose wait a change has withdrawn. For a send, it has the channels that have had
    /// their copy, sorted.
    withdrawn: FxHashMap<Pid, Vec<ChannelIndex>>,
    /// The processes that a change has made, and that have yet to start.
    created: Vec<Pid>,
    losses: Losses,
    /// Of each Rust actor whose ports have changed since it started.
    pub first_ports: FxHashMap<Pid, FirstPorts>,
    /// Whether a restored actor is setting itself up, and so is told of its first ports.
    pub shows_first_ports: bool,
}

impl Topology {
    pub fn new(
        node: NodeId,
        nodes: u32,
        homes: Arc<Vec<NodeId>>,
        next_channel: ChannelId,
        is_rewirable: bool,
    ) -> Self {
        Self {
            node,
            nodes,
            homes,
            next_channel,
            is_rewirable,
            requests: SparseTable::default(),
            withdrawn: FxHashMap::default(),
            created: Vec::new(),
            losses: Losses::default(),
            first_ports: FxHashMap::default(),
            shows_first_ports: false,
        }
    }

    /// Whether any actor may change the topology.
    #[inline(always)]
    pub fn is_rewirable(&self) -> bool {
        self.is_rewirable
    }

    pub fn has_node(&self, node: NodeId) -> bool {
        node < self.nodes
    }

    #[inline]
    pub fn has_actor(&self, actor: ActorId) -> bool {
        (actor as usize) < self.homes.len()
    }

    #[inline]
    pub fn home_of(&self, actor: ActorId) -> NodeId {
        self.homes[actor as usize]
    }

    #[inline]
    pub fn is_own(&self, actor: ActorId) -> bool {
        self.home_of(actor) == self.node
    }

    /// The model has gained an actor, which runs on this node or another.
    pub fn add_actor(&mut self, home: NodeId) {
        Arc::make_mut(&mut self.homes).push(home);
    }

    /// The id of a channel that is being made.
    pub fn take_channel_id(&mut self) -> ChannelId {
        self.next_channel += 1;
        self.next_channel - 1
    }

    /// Keeps a process's plain operation, if a change could make that begin again.
    #[inline(always)]
    pub fn remember_request(&mut self, pid: Pid, request: &Request, history: u64) {
        if self.is_rewirable {
            *self.requests.entry(pid) = Some((request.clone(), history));
        }
    }

    /// The request of the operation that a process with this history waits in, if that has one.
    pub fn request(&self, pid: Pid, history: u64) -> Option<&Request> {
        self.requests.get(pid)?.as_ref().filter(|(_, then)| *then == history).map(|(request, _)| request)
    }

    #[inline]
    pub fn take_request(&mut self, pid: Pid) -> Option<Request> {
        self.requests.get_mut(pid)?.take().map(|(request, _)| request)
    }

    pub fn note_created(&mut self, pid: Pid) {
        self.created.push(pid);
    }

    /// A removed process's wait does not begin again.
    pub fn note_removed(&mut self, pid: Pid, is_asleep: bool) {
        self.losses.processes.push(pid);
        if is_asleep {
            self.losses.sleepers.push(pid);
        }
        self.withdrawn.remove(&pid);
        self.first_ports.remove(&pid);
    }

    pub fn note_lost_arrivals(&mut self) {
        self.losses.has_lost_arrivals = true;
    }

    pub fn is_withdrawn(&self, pid: Pid) -> bool {
        self.withdrawn.contains_key(&pid)
    }

    /// `served` has the channels that have had their copy of a send, sorted.
    pub fn note_withdrawn(&mut self, pid: Pid, served: Vec<ChannelIndex>) {
        self.withdrawn.insert(pid, served);
    }

    pub fn take_losses(&mut self) -> Losses {
        take(&mut self.losses)
    }

    pub fn take_created(&mut self) -> Vec<Pid> {
        take(&mut self.created)
    }

    /// The waits that must begin again, each with the channels that it has served.
    pub fn take_withdrawn(&mut self) -> FxHashMap<Pid, Vec<ChannelIndex>> {
        take(&mut self.withdrawn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_of_a_removed_process_does_not_begin_again() {
        let mut topology = Topology::new(0, 1, Arc::new(vec![0, 0]), 0, true);
        topology.note_withdrawn(0, Vec::new());
        topology.note_withdrawn(1, Vec::new());
        topology.note_removed(0, false);
        assert_eq!(topology.take_losses().processes, [0]);
        assert_eq!(topology.take_withdrawn().into_keys().collect::<Vec<_>>(), [1]);
    }
}
