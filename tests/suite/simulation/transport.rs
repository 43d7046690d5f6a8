//! The `Transport` of a simulated process: encoded frames over the world's paths, and a virtual clock.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::mpsc;
use tryst_common::encoding::{decode, encode};
use tryst_common::wire::{Address, Epoch, Message};
use tryst_runtime::child::GRACE;
use tryst_runtime::meters::Meter;
use tryst_runtime::sockets::Routes;
use tryst_runtime::transport::{Received, Transport};
use tryst_runtime::tunnel::MemberId;

use super::TIMEOUT;
use super::cluster::Cluster;
use super::process::ProcessState;
use super::world::OUTSIDE;

/// The first wait for a peer that has not been started yet. Later waits are longer.
const CONNECT_RETRY: Duration = Duration::from_millis(5);
/// The virtual time that passes when a loop yields.
const YIELD_TIME: Duration = Duration::from_micros(20);

struct Frame {
    due: Duration,
    bytes: Vec<u8>,
}

pub struct SimulatedTransport {
    pub cluster: Rc<Cluster>,
    pub process: Rc<ProcessState>,
    epoch: Epoch,
    own: Address,
    routes: Routes,
    frames: mpsc::UnboundedReceiver<Vec<u8>>,
    /// The rest of the last frame.
    unread: VecDeque<Received>,
    unsent: BTreeMap<Address, Vec<u8>>,
    connections: BTreeMap<Address, mpsc::UnboundedSender<Frame>>,
    /// What this process's clock shows when the world's shows 0.
    ///
    /// The world's time stands still while a task computes, so each reading moves this on a little. On a
    /// slow process, that reaches what the loops do only after much work, such as cutting a window short.
    origin: Cell<Instant>,
    most_micros_per_reading: u64,
}

impl SimulatedTransport {
    pub fn new(
        cluster: Rc<Cluster>,
        process: Rc<ProcessState>,
        epoch: Epoch,
        own: Address,
        routes: Routes,
        frames: mpsc::UnboundedReceiver<Vec<u8>>,
    ) -> Self {
        let most_micros_per_reading = [2, 200, 8000][cluster.world.random().usize(..3)];
        Self {
            cluster,
            process,
            epoch,
            own,
            routes,
            frames,
            unread: VecDeque::new(),
            unsent: BTreeMap::new(),
            connections: BTreeMap::new(),
            // The loops use only differences, so the real time does not reach them.
            origin: Cell::new(Instant::now()),
            most_micros_per_reading,
        }
    }
}

impl Transport for SimulatedTransport {
    fn post(&mut self, to: Address, message: Message) -> Result<()> {
        encode(self.epoch, self.own, &message, self.unsent.entry(to).or_default())
    }

    /// As with ZeroMQ, what is sent on a broken connection is lost without an error.
    async fn flush(&mut self) -> Result<()> {
        let world = &self.cluster.world;
        for (to, bytes) in take(&mut self.unsent) {
            let member = self.routes.members[&to].0;
            let connection = self.connections.entry(to).or_insert_with(|| {
                let (connection, frames) = mpsc::unbounded_channel();
                world.spawn(
                    OUTSIDE,
                    carry(self.cluster.clone(), self.process.clone(), (member, self.epoch), frames),
                );
                connection
            });
            let due = world.due(self.process.host, Cluster::host_of(member));
            connection.send(Frame { due, bytes }).ok();
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Received> {
        if self.unread.is_empty() {
            let frame = self.frames.recv().await.expect("the process's state keeps the sender");
            let mut rest = &frame[..];
            while !rest.is_empty() {
                let (_, from, message) = decode(&mut rest)?;
                self.unread.push_back((from, message));
            }
        }
        Ok(self.unread.pop_front().expect("no frame is empty"))
    }

    async fn receive_until(&mut self, deadline: Instant) -> Result<Option<Received>> {
        let world = self.cluster.world.clone();
        let timeout = deadline.saturating_duration_since(self.origin.get() + world.now());
        if timeout.is_zero() {
            return Ok(None);
        }
        world.within(timeout, self.receive()).await.transpose()
    }

    fn take_buffered(&mut self) -> Result<Option<Received>> {
        Ok(self.unread.pop_front())
    }

    async fn yield_now(&mut self) {
        self.cluster.world.sleep(YIELD_TIME).await;
    }

    fn now(&self) -> Instant {
        let world = &self.cluster.world;
        let computing = Duration::from_micros(world.random().u64(..self.most_micros_per_reading));
        self.origin.update(|origin| origin + computing);
        self.origin.get() + world.now()
    }

    fn meter(&self) -> &Meter {
        &self.process.meter
    }
}

/// Carries the frames of one connection. Until it has been accepted only its sender learns of a failure,
/// and from then on only its receiver.
async fn carry(
    cluster: Rc<Cluster>,
    sender: Rc<ProcessState>,
    receiver_key: (MemberId, Epoch),
    mut frames: mpsc::UnboundedReceiver<Frame>,
) {
    let world = &cluster.world;
    let from = sender.host;
    let to = Cluster::host_of(receiver_key.0);
    let connect = async {
        world.travel(from, to).await;
        let mut tries = 0;
        loop {
            if let Some(receiver) = cluster.processes.borrow().get(&receiver_key) {
                return receiver.clone();
            }
            tries += 1;
            world.sleep(CONNECT_RETRY * tries * tries).await;
        }
    };
    let Some(receiver) = world.within(TIMEOUT, connect).await else {
        world.sleep(GRACE).await;
        return sender.report_fault("a process cannot reach another");
    };
    let relay = async {
        while let Some(Frame { due, bytes }) = frames.recv().await {
            world.arrive(from, to, due).await;
            receiver.inbox.send(bytes).ok();
        }
        // The sender has ended. The close of its connection also takes time to arrive.
        world.travel(from, to).await;
    };
    tokio::select! { biased; () = receiver.reset_connection.notified() => {}, () = relay => {} }
    if !receiver.to_member.is_closed() {
        world.sleep(GRACE).await;
        receiver.report_fault("a connection broke");
    }
}
