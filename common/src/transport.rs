//! Messages over ZeroMQ: one inbound socket for a process, and one outbound socket for each peer.

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bincode::config::{Config, standard};
use rustc_hash::FxHashMap;
use zeromq::{PullSocket, PushSocket, Socket, SocketRecv, SocketSend};

use crate::wire::{Address, Message};

const MAX_MESSAGE_BYTES: usize = u32::MAX as usize;

fn encoding() -> impl Config {
    standard().with_limit::<MAX_MESSAGE_BYTES>()
}

pub fn encode(from: Address, message: &Message) -> Result<Vec<u8>> {
    Ok(bincode::serde::encode_to_vec((from, message), encoding())?)
}

pub fn decode(frame: &[u8]) -> Result<(Address, Message)> {
    let (envelope, length) = bincode::serde::decode_from_slice(frame, encoding())?;
    ensure!(length == frame.len(), "a message has trailing bytes");
    Ok(envelope)
}

/// A process's sockets, in a folder that only the run's user can enter.
pub struct Mailbox {
    own: Address,
    folder: PathBuf,
    inbound: PullSocket,
    outbound: FxHashMap<Address, PushSocket>,
}

fn endpoint(folder: &Path, address: Address) -> String {
    format!("ipc://{}/{address}", folder.display())
}

impl Mailbox {
    pub async fn bind(folder: &Path, own: Address) -> Result<Self> {
        let (mut inbound, endpoint) = (PullSocket::new(), endpoint(folder, own));
        inbound.bind(&endpoint).await.with_context(|| format!("cannot listen on {endpoint}"))?;
        Ok(Self { own, folder: folder.to_owned(), inbound, outbound: FxHashMap::default() })
    }

    /// Queues a message. It leaves only while the tokio runtime is driven.
    pub async fn send(&mut self, to: Address, message: &Message) -> Result<()> {
        let socket = match self.outbound.entry(to) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let mut socket = PushSocket::new();
                socket
                    .connect(&endpoint(&self.folder, to))
                    .await
                    .with_context(|| format!("cannot reach {to}"))?;
                unknown.insert(socket)
            }
        };
        socket.send(encode(self.own, message)?.into()).await.with_context(|| format!("cannot send to {to}"))
    }

    /// The next message and its sender. Cancelling this loses nothing.
    pub async fn recv(&mut self) -> Result<(Address, Message)> {
        let frames = self.inbound.recv().await.context("a connection broke")?;
        decode(frames.get(0).context("a message is empty")?)
    }
}
