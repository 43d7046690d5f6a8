//! The few parts of ZMTP 3.0 (RFC 23) that a PUSH socket sends. The ZeroMQ crate cannot listen on a
//! TCP port itself: it allocates whatever a stranger's header claims.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tryst_runtime::seal::{CODE_BYTES, Key, LONGEST_PART, Link, Seal};

const LONGEST_COMMAND: usize = 512;
const MORE: u8 = 1;
const LONG: u8 = 2;
const COMMAND: u8 = 4;

/// Why a frame was dropped. `None` is a connection that merely ended.
pub type Refusal = Option<&'static str>;

fn frame(flags: u8, body: &[u8]) -> Vec<u8> {
    [&[flags | LONG], &(body.len() as u64).to_be_bytes()[..], body].concat()
}

/// For the NULL mechanism.
fn greeting() -> Vec<u8> {
    let mut greeting = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL".to_vec();
    greeting.resize(64, 0);
    greeting
}

/// The command that ends the handshake of a `PUSH` or `PULL` socket.
fn ready(socket_type: &[u8; 4]) -> Vec<u8> {
    frame(COMMAND, &[b"\x05READY\x0bSocket-Type\0\0\0\x04", &socket_type[..]].concat())
}

/// All that a `PUSH` socket says before its first message.
pub fn opening() -> Vec<u8> {
    [greeting(), ready(b"PUSH")].concat()
}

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

pub struct Guest(BufReader<TcpStream>);

impl Guest {
    pub fn new(stream: TcpStream) -> Self {
        Self(BufReader::new(stream))
    }

    async fn frame(&mut self, longest: usize) -> Result<(u8, Vec<u8>), Refusal> {
        let flags = self.0.read_u8().await.or(Err(None))?;
        let length =
            if flags & LONG == 0 { self.0.read_u8().await.map(u64::from) } else { self.0.read_u64().await };
        let length = Some(length.or(Err(Some("truncated")))?).filter(|&length| length <= longest as u64);
        let mut body = vec![0; length.ok_or(Some("oversized"))? as usize];
        self.0.read_exact(&mut body).await.or(Err(Some("truncated")))?;
        Ok((flags & !LONG, body))
    }

    pub async fn introduce(&mut self, key: &Key) -> Result<(Seal, Link), Refusal> {
        self.0.write_all(&greeting()).await.or(Err(None))?;
        self.0.fill_buf().await.ok().filter(|bytes| !bytes.is_empty()).ok_or(None)?;
        let mut greeting = [0; 64];
        self.0.read_exact(&mut greeting).await.or(Err(Some("truncated")))?;
        if (greeting[0], greeting[9]) != (0xff, 0x7f) {
            return Err(Some("malformed"));
        }
        let (flags, ready) =
            self.frame(LONGEST_COMMAND).await.map_err(|refusal| refusal.or(Some("truncated")))?;
        let identity = identity(&ready).filter(|_| flags == COMMAND).ok_or(Some("malformed"))?;
        Seal::accept(key, identity).ok_or(Some("wrong_key"))
    }

    /// A `PUSH` socket notices a refusal only during its handshake. So that ends last, when its
    /// connection has a place, whose owner will notice if it breaks.
    pub async fn welcome(&mut self) -> Result<(), Refusal> {
        self.0.write_all(&ready(b"PULL")).await.or(Err(None))
    }

    /// The next frame, checked and without its code.
    pub async fn sealed(&mut self, seal: &mut Seal) -> Result<Vec<u8>, Refusal> {
        match self.frame(LONGEST_PART + CODE_BYTES).await? {
            (flags @ (0 | MORE), body) => {
                Ok(frame(flags, seal.open(&body, flags == MORE).ok_or(Some("wrong_key"))?))
            }
            _ => Err(Some("malformed")),
        }
    }
}
