//! The sending end of a ZeroMQ connection: to a process on this machine, or through a tunnel to one on another.

use anyhow::{Result, anyhow};
use tokio::sync::mpsc;
use zeromq::{PushSocket, Socket, SocketSend};

use crate::tunnel::Tunnel;

/// How many messages may wait for a tunnel. Without a queue, two processes that send each other much could each wait
/// for the other to read.
const QUEUE: usize = 1000;

// The flags in the first byte of a frame of ZMTP 3.0 (RFC 23).
const LONG: u8 = 2;
const COMMAND: u8 = 4;

fn frame(flags: u8, body: &[u8]) -> Vec<u8> {
    [&[flags | LONG], &(body.len() as u64).to_be_bytes()[..], body].concat()
}

/// All that a `PUSH` socket sends before its first message.
fn push_handshake() -> Vec<u8> {
    let mut greeting = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL".to_vec();
    greeting.resize(64, 0);
    [greeting, frame(COMMAND, b"\x05READY\x0bSocket-Type\0\0\0\x04PUSH")].concat()
}

pub enum Outlet {
    Local(PushSocket),
    /// The ZeroMQ crate cannot use a stream of ours, so this writes what a `PUSH` socket would. The member at the other
    /// end passes the bytes to its process's `PULL` socket.
    Tunnelled(mpsc::Sender<Vec<u8>>),
}

impl Outlet {
    pub async fn local(endpoint: &str) -> Result<Self> {
        let mut socket = PushSocket::new();
        socket.connect(endpoint).await?;
        Ok(Self::Local(socket))
    }

    pub async fn through(mut tunnel: Tunnel) -> Result<Self> {
        tunnel.send(&push_handshake()).await?;
        let (sender, mut queue) = mpsc::channel::<Vec<u8>>(QUEUE);
        tokio::spawn(async move {
            while let Some(bytes) = queue.recv().await
                && tunnel.send(&bytes).await.is_ok()
            {}
        });
        Ok(Self::Tunnelled(sender))
    }

    /// Queues bytes, which must not be empty. They leave only while the tokio runtime is driven.
    pub async fn send(&mut self, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::Local(socket) => Ok(socket.send(bytes.into()).await?),
            Self::Tunnelled(queue) => {
                queue.send(frame(0, &bytes)).await.map_err(|_| anyhow!("the connection broke"))
            }
        }
    }
}
