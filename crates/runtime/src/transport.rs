//! Messages over ZeroMQ: one inbound socket for a process, and one outbound socket for each peer.

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::{Buf, Bytes};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use tryst_common::encoding::{decode, encode};
use tryst_common::wire::{Address, Epoch, Message};
use zeromq::{PullSocket, PushSocket, Socket, SocketOptions, SocketRecv, SocketSend, ZmqMessage};

use crate::meters::Meter;
use crate::seal::{Key, LONGEST_PART, Link, MemberId, Seal};

/// Where a process of one attempt listens, and how it reaches the others.
#[derive(Clone, Serialize, Deserialize)]
pub struct Post {
    pub epoch: Epoch,
    pub own: Address,
    /// Only the run's user can enter it.
    pub folder: PathBuf,
    /// `None` if all listen in the same folder.
    pub cluster: Option<Routes>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Routes {
    pub key: Key,
    /// Each process's member, and that one's `host:port`.
    pub members: FxHashMap<Address, (MemberId, String)>,
    pub patience: Duration,
}

pub fn socket_path(folder: &Path, address: Address) -> PathBuf {
    folder.join(address.to_string())
}

fn endpoint(folder: &Path, address: Address) -> String {
    format!("ipc://{}", socket_path(folder, address).display())
}

pub struct Outlet {
    socket: PushSocket,
    seal: Option<Seal>,
}

impl Outlet {
    pub async fn over_tcp(address: &str, key: &Key, link: Link, patience: Duration) -> Result<Self> {
        let ((seal, identity), mut options) = (Seal::offer(key, link), SocketOptions::default());
        options.peer_identity(identity.try_into()?).connect_timeout(patience);
        let mut socket = PushSocket::with_options(options);
        socket.connect(&format!("tcp://{address}")).await?;
        Ok(Self { socket, seal: Some(seal) })
    }

    /// Queues bytes, which must not be empty. They leave only while the tokio runtime is driven.
    pub async fn send(&mut self, bytes: Vec<u8>) -> Result<()> {
        let Some(seal) = &mut self.seal else { return Ok(self.socket.send(bytes.into()).await?) };
        let parts = (1..).zip(bytes.chunks(LONGEST_PART));
        let frames: Vec<Bytes> =
            parts.map(|(n, part)| seal.close(part, n * LONGEST_PART < bytes.len()).into()).collect();
        Ok(self.socket.send(ZmqMessage::try_from(frames).map_err(|error| anyhow!("{error}"))?).await?)
    }
}

impl Post {
    async fn connect(&self, to: Address) -> Result<Outlet> {
        let Some(Routes { key, members, patience }) = &self.cluster else {
            let mut socket = PushSocket::new();
            socket.connect(&endpoint(&self.folder, to)).await?;
            return Ok(Outlet { socket, seal: None });
        };
        let (member, address) = members.get(&to).context("it is not in the run")?;
        let link = Link { from: members[&self.own].0, to: *member, epoch: Some(self.epoch), serial: 1 };
        Outlet::over_tcp(address, key, link, *patience).await.with_context(|| format!("at {address}"))
    }
}

/// A process's sockets. It never listens on TCP itself: its member's front does, and checks each frame.
pub struct Mailbox {
    post: Post,
    inbound: PullSocket,
    outbound: FxHashMap<Address, Outlet>,
    unsent: IndexMap<Address, Vec<u8>, FxBuildHasher>,
    unread: Bytes,
    pub meter: Meter,
}

impl Mailbox {
    pub async fn bind(post: Post, meter: Meter) -> Result<Self> {
        let (mut inbound, endpoint) = (PullSocket::new(), endpoint(&post.folder, post.own));
        inbound
            .bind(&endpoint)
            .await
            .with_context(|| format!("cannot listen on {endpoint}; check TMPDIR"))?;
        Ok(Self {
            post,
            inbound,
            outbound: FxHashMap::default(),
            unsent: IndexMap::default(),
            unread: Bytes::new(),
            meter,
        })
    }

    /// Keeps a message for the next [`Self::flush`], which sends each receiver one frame.
    pub fn post(&mut self, to: Address, message: &Message) -> Result<()> {
        if let Message::Batch(batch) = message {
            self.meter.readings().batch_notices.observe(batch.notices.len() as u64);
        }
        encode(
            self.post.epoch,
            self.post.own,
            message,
            self.unsent.entry(to).or_insert_with(|| Vec::with_capacity(256)),
        )
    }

    pub async fn flush(&mut self) -> Result<()> {
        while let Some((to, frame)) = self.unsent.pop() {
            let outlet = match self.outbound.entry(to) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    unknown.insert(self.post.connect(to).await.with_context(|| format!("cannot reach {to}"))?)
                }
            };
            self.meter.readings().sent_bytes += frame.len() as u64;
            outlet.send(frame).await.with_context(|| format!("cannot send to {to}"))?;
        }
        Ok(())
    }

    /// The next message of this epoch, if it came in a frame that has been read.
    pub fn at_hand(&mut self) -> Result<Option<(Address, Message)>> {
        while !self.unread.is_empty() {
            let mut rest = &self.unread[..];
            let (epoch, from, message) = decode(&mut rest)?;
            self.unread.advance(self.unread.len() - rest.len());
            if epoch == self.post.epoch {
                return Ok(Some((from, message)));
            }
        }
        Ok(None)
    }

    /// The next message of this epoch, and its sender. Cancelling this loses nothing.
    pub async fn recv(&mut self) -> Result<(Address, Message)> {
        loop {
            if let Some(received) = self.at_hand()? {
                return Ok(received);
            }
            let parts = self.inbound.recv().await.context("a connection broke")?.into_vec();
            self.unread = if let [whole] = &parts[..] { whole.clone() } else { parts.concat().into() };
            self.meter.readings().received_bytes += self.unread.len() as u64;
        }
    }
}
