//! Reads what a ZeroMQ PUSH socket sends, in ZMTP 3.0 (RFC 23), with a limit on the length of each frame.
//!
//! The ZeroMQ crate cannot safely listen on a TCP port itself, because it allocates whatever length a frame's
//! header claims, even before the handshake.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tryst_runtime::seal::{CODE_BYTES, Key, LONGEST_PART, Link, Seal};

/// The limit on a frame of the handshake, which comes before the peer is authenticated.
const LONGEST_COMMAND: usize = 512;
// The flags in a frame's first byte.
const MORE: u8 = 1;
const LONG: u8 = 2;
const COMMAND: u8 = 4;

/// Why a connection was dropped, as a label of `dropped_frames_total`. `None` if it merely ended.
pub type DropReason = Option<&'static str>;

fn frame(flags: u8, body: &[u8]) -> Vec<u8> {
    [&[flags | LONG], &(body.len() as u64).to_be_bytes()[..], body].concat()
}

/// The 64 bytes that open a connection, for the NULL security mechanism.
fn greeting() -> Vec<u8> {
    let mut greeting = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL".to_vec();
    greeting.resize(64, 0);
    greeting
}

/// The command that ends the handshake of a `PUSH` or `PULL` socket.
fn ready(socket_type: &[u8; 4]) -> Vec<u8> {
    frame(COMMAND, &[b"\x05READY\x0bSocket-Type\0\0\0\x04", &socket_type[..]].concat())
}

/// All that a `PUSH` socket sends before its first message.
pub fn push_handshake() -> Vec<u8> {
    [greeting(), ready(b"PUSH")].concat()
}

/// The `Identity` property of a `READY` command. A member puts its signed [`Link`] there.
fn identity(ready: &[u8]) -> Option<&[u8]> {
    let mut properties = ready.strip_prefix(b"\x05READY")?;
    loop {
        let (length, rest) = properties.split_first()?;
        let (name, rest) = rest.split_at_checked((*length).into())?;
        let (length, rest) = rest.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        if name.eq_ignore_ascii_case(b"Identity") {
            return Some(value);
        }
        properties = rest;
    }
}

/// An inbound TCP connection, on which this side plays a `PULL` socket.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn new(stream: TcpStream) -> Self {
        Self(BufReader::new(stream))
    }

    /// Reads a frame's flags and body, checking the length before it allocates.
    async fn read_frame(&mut self, longest: usize) -> Result<(u8, Vec<u8>), DropReason> {
        let flags = self.0.read_u8().await.or(Err(None))?;
        let length =
            if flags & LONG == 0 { self.0.read_u8().await.map(u64::from) } else { self.0.read_u64().await };
        let length = length.or(Err(Some("truncated")))?;
        if length > longest as u64 {
            return Err(Some("oversized"));
        }
        let mut body = vec![0; length as usize];
        self.0.read_exact(&mut body).await.or(Err(Some("truncated")))?;
        Ok((flags & !LONG, body))
    }

    /// Reads the peer's handshake, and checks that its identity is signed with `key`.
    pub async fn authenticate(&mut self, key: &Key) -> Result<(Seal, Link), DropReason> {
        self.0.write_all(&greeting()).await.or(Err(None))?;
        // A peer that closes without a byte, as a check of the port does, is not counted as an error.
        self.0.fill_buf().await.ok().filter(|bytes| !bytes.is_empty()).ok_or(None)?;
        let mut greeting = [0; 64];
        self.0.read_exact(&mut greeting).await.or(Err(Some("truncated")))?;
        if (greeting[0], greeting[9]) != (0xff, 0x7f) {
            return Err(Some("malformed"));
        }
        let (flags, ready) =
            self.read_frame(LONGEST_COMMAND).await.map_err(|reason| reason.or(Some("truncated")))?;
        let identity = identity(&ready).filter(|_| flags == COMMAND).ok_or(Some("malformed"))?;
        Seal::accept(key, identity).ok_or(Some("wrong_key"))
    }

    /// Sends this side's `READY`. A `PUSH` socket notices a refusal only during its handshake, so call this
    /// last, once the connection is registered and a break in it would be noticed.
    pub async fn finish_handshake(&mut self) -> Result<(), DropReason> {
        self.0.write_all(&ready(b"PULL")).await.or(Err(None))
    }

    /// Reads a frame and checks its authentication code. Returns the frame re-encoded without the code.
    pub async fn next_verified_frame(&mut self, seal: &mut Seal) -> Result<Vec<u8>, DropReason> {
        match self.read_frame(LONGEST_PART + CODE_BYTES).await? {
            (flags @ (0 | MORE), body) => {
                Ok(frame(flags, seal.verify(&body, flags == MORE).ok_or(Some("wrong_key"))?))
            }
            _ => Err(Some("malformed")),
        }
    }
}
