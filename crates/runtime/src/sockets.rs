//! The [`Transport`] over ZeroMQ: one inbound socket for a process, and one outbound socket for each peer.

use std::collections::hash_map::Entry;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};
use tokio::time::Sleep;
use tryst_common::encoding::{decode, encode};
use tryst_common::wire::{Address, Epoch, Message};
use zeromq::{PullSocket, Socket, SocketRecv};

use crate::key::Key;
use crate::meters::Meter;
use crate::outlet::Outlet;
use crate::transport::{Received, Transport};
use crate::tunnel::{Link, MemberId, Tunnel};

/// A tokio runtime on the calling thread. Sockets write and read only while it is driven.
pub fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

/// Where a process of one attempt listens, and how it reaches the others.
#[derive(Clone, Serialize, Deserialize)]
pub struct SocketConfig {
    /// The attempt. Messages of any other are dropped.
    pub epoch: Epoch,
    /// This process's part in the attempt.
    pub own: Address,
    /// Holds this process's Unix socket. Only the run's user can enter it.
    pub folder: PathBuf,
    /// `None` if all processes listen in the same folder.
    pub cluster: Option<Routes>,
}

/// How the processes of an attempt reach one another on a cluster.
#[derive(Clone, Serialize, Deserialize)]
pub struct Routes {
    /// The cluster's shared key.
    pub key: Key,
    /// For each process, the member that started it and that member's `host:port`.
    pub members: FxHashMap<Address, (MemberId, String)>,
    /// How long it may take to connect.
    pub connect_timeout: Duration,
}

impl SocketConfig {
    async fn connect(&self, to: Address) -> Result<Outlet> {
        let Some(Routes { key, members, connect_timeout }) = &self.cluster else {
            return Outlet::local(&endpoint(&self.folder, to)).await;
        };
        let (member, address) = members.get(&to).context("it is not in the run")?;
        let link = Link { from: members[&self.own].0, to: *member, epoch: Some(self.epoch) };
        let connected = tokio::time::timeout(*connect_timeout, Tunnel::connect(address, key, link)).await;
        Outlet::through(connected.context("no answer").flatten().with_context(|| format!("at {address}"))?)
            .await
    }
}

/// The Unix socket on which a process listens.
pub fn socket_path(folder: &Path, address: Address) -> PathBuf {
    folder.join(address.to_string())
}

fn endpoint(folder: &Path, address: Address) -> String {
    format!("ipc://{}", socket_path(folder, address).display())
}

/// A process's sockets.
///
/// It listens only on a Unix socket. On a cluster, its member listens on TCP, decrypts each frame and passes it on.
pub struct Sockets {
    config: SocketConfig,
    inbox: Inbox,
    outlets: FxHashMap<Address, Outlet>,
    /// The encoded messages for each receiver, which the next flush sends as one frame.
    unsent: IndexMap<Address, Vec<u8>, FxBuildHasher>,
    /// Kept between calls of `receive_until`, since most have the same deadline and setting a timer is slow.
    timer: Pin<Box<Sleep>>,
}

impl Sockets {
    /// Starts to listen. Connections to peers are made when they are first needed.
    pub async fn bind(config: SocketConfig, meter: Meter) -> Result<Self> {
        let mut socket = PullSocket::new();
        let endpoint = endpoint(&config.folder, config.own);
        socket.bind(&endpoint).await.with_context(|| format!("cannot listen on {endpoint}; check TMPDIR"))?;
        Ok(Self {
            inbox: Inbox { socket, epoch: config.epoch, unread: Bytes::new(), meter },
            config,
            outlets: FxHashMap::default(),
            unsent: IndexMap::default(),
            timer: Box::pin(tokio::time::sleep(Duration::ZERO)),
        })
    }

    /// Sends bytes that are no message of a run, between processes that do not use these sockets as a [`Transport`].
    pub async fn send_frame(&mut self, to: Address, frame: Vec<u8>) -> Result<()> {
        self.unsent.insert(to, frame);
        self.flush().await
    }

    /// Waits for the bytes of one [`Self::send_frame`].
    pub async fn receive_frame(&mut self) -> Result<Bytes> {
        self.inbox.receive_frame().await
    }
}

impl Transport for Sockets {
    fn post(&mut self, to: Address, message: Message) -> Result<()> {
        if let Message::Batch(batch) = &message {
            self.meter().readings().batch_notices.observe(batch.notices.len() as u64);
        }
        let frame = self.unsent.entry(to).or_insert_with(|| Vec::with_capacity(256));
        encode(self.config.epoch, self.config.own, &message, frame)
    }

    async fn flush(&mut self) -> Result<()> {
        while let Some((to, frame)) = self.unsent.pop() {
            let outlet = match self.outlets.entry(to) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let outlet =
                        self.config.connect(to).await.with_context(|| format!("cannot reach {to}"))?;
                    unknown.insert(outlet)
                }
            };
            self.inbox.meter.readings().sent_bytes += frame.len() as u64;
            outlet.send(frame).await.with_context(|| format!("cannot send to {to}"))?;
        }
        Ok(())
    }

    fn receive(&mut self) -> impl Future<Output = Result<Received>> {
        self.inbox.receive()
    }

    async fn receive_until(&mut self, deadline: Instant) -> Result<Option<Received>> {
        if self.timer.deadline() != deadline.into() {
            self.timer.as_mut().reset(deadline.into());
        }
        tokio::select! {
            biased;
            () = &mut self.timer => Ok(None),
            received = self.inbox.receive() => received.map(Some),
        }
    }

    fn take_buffered(&mut self) -> Result<Option<Received>> {
        self.inbox.take_buffered()
    }

    fn yield_now(&mut self) -> impl Future<Output = ()> {
        tokio::task::yield_now()
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn meter(&self) -> &Meter {
        &self.inbox.meter
    }
}

/// The receiving side of [`Sockets`].
struct Inbox {
    socket: PullSocket,
    epoch: Epoch,
    /// The rest of the last frame.
    unread: Bytes,
    meter: Meter,
}

impl Inbox {
    /// The next message of this epoch in the last frame.
    fn take_buffered(&mut self) -> Result<Option<Received>> {
        while !self.unread.is_empty() {
            let mut rest = &self.unread[..];
            let (epoch, from, message) = decode(&mut rest)?;
            self.unread.advance(self.unread.len() - rest.len());
            if epoch == self.epoch {
                return Ok(Some((from, message)));
            }
        }
        Ok(None)
    }

    async fn receive(&mut self) -> Result<Received> {
        loop {
            if let Some(received) = self.take_buffered()? {
                return Ok(received);
            }
            self.unread = self.receive_frame().await?;
        }
    }

    async fn receive_frame(&mut self) -> Result<Bytes> {
        let frame =
            self.socket.recv().await.context("a connection broke")?.into_vec().pop().unwrap_or_default();
        self.meter.readings().received_bytes += frame.len() as u64;
        Ok(frame)
    }
}
