//! An encrypted TCP connection between two members of a cluster, by the Noise protocol.
//!
//! Only a holder of the shared key can complete the handshake, and each connection has keys of its own. So what crosses
//! it cannot be read, changed, left out or replayed. After the handshake the sender names its [`Link`], the receiver
//! accepts that, and from then on only the sender speaks.

use bincode::config::standard;
use serde::{Deserialize, Serialize};
use snow::{Builder, HandshakeState, TransportState};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tryst_common::wire::Epoch;

use crate::key::Key;

const PROTOCOL: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
/// The bytes that encryption adds to a frame.
const TAG_BYTES: usize = 16;
/// Noise's limit on a message, less its tag.
const LONGEST_PART: usize = 65_535 - TAG_BYTES;
/// The size of both messages of the handshake: a public key and a tag.
const HANDSHAKE_BYTES: usize = 32 + TAG_BYTES;

/// Names a coordinator or a node of a cluster. It is drawn at random at each start.
pub type MemberId = u64;

/// Says what a connection is for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Link {
    /// The member that connects and sends.
    pub from: MemberId,
    /// The member that receives.
    pub to: MemberId,
    /// The attempt whose messages it carries, or `None` if it carries the sender's probes.
    pub epoch: Option<Epoch>,
}

/// Why a tunnel cannot be used.
#[derive(Clone, Copy, Debug)]
pub enum Broken {
    /// The connection has ended between two frames.
    Closed,
    /// It has ended inside a frame.
    Truncated,
    /// A frame was not made with the shared key for this place in this connection.
    WrongKey,
}

impl std::fmt::Display for Broken {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Closed | Self::Truncated => "the connection was closed",
            Self::WrongKey => "it has another shared key",
        })
    }
}

impl std::error::Error for Broken {}

/// Noise's messages on a stream, each after its length in two bytes.
struct Frames(BufReader<TcpStream>);

impl Frames {
    fn new(stream: TcpStream) -> Result<Self, Broken> {
        stream.set_nodelay(true).or(Err(Broken::Closed))?;
        Ok(Self(BufReader::new(stream)))
    }

    async fn read(&mut self) -> Result<Vec<u8>, Broken> {
        self.0.fill_buf().await.ok().filter(|bytes| !bytes.is_empty()).ok_or(Broken::Closed)?;
        let mut frame = vec![0; self.0.read_u16().await.or(Err(Broken::Truncated))?.into()];
        self.0.read_exact(&mut frame).await.or(Err(Broken::Truncated))?;
        Ok(frame)
    }

    /// Sends the message of `length` bytes that `fill` writes.
    async fn write(
        &mut self,
        length: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>,
    ) -> Result<(), Broken> {
        let mut frame = vec![0; 2 + length];
        frame[..2].copy_from_slice(&(length as u16).to_be_bytes());
        fill(&mut frame[2..]).or(Err(Broken::Closed))?;
        self.0.write_all(&frame).await.or(Err(Broken::Closed))
    }

    async fn read_handshake(&mut self, handshake: &mut HandshakeState) -> Result<(), Broken> {
        handshake.read_message(&self.read().await?, &mut []).map(drop).or(Err(Broken::WrongKey))
    }

    async fn write_handshake(&mut self, handshake: &mut HandshakeState) -> Result<(), Broken> {
        self.write(HANDSHAKE_BYTES, |frame| handshake.write_message(&[], frame)).await
    }
}

fn begin_handshake(key: &Key, is_sender: bool) -> HandshakeState {
    let secret = key.sign("tunnel", &[]);
    let builder = Builder::new(PROTOCOL.parse().expect("the protocol exists")).psk(0, secret.as_bytes());
    let built = builder.and_then(if is_sender { Builder::build_initiator } else { Builder::build_responder });
    built.expect("the protocol's algorithms are compiled in")
}

/// One end of a connection whose handshake is over.
pub struct Tunnel {
    frames: Frames,
    cipher: TransportState,
}

impl Tunnel {
    fn new(frames: Frames, handshake: HandshakeState) -> Self {
        Self { frames, cipher: handshake.into_transport_mode().expect("both messages have passed") }
    }

    /// Connects to the member at `host:port`, and waits until that has accepted the link.
    pub async fn connect(address: &str, key: &Key, link: Link) -> anyhow::Result<Self> {
        let mut frames = Frames::new(TcpStream::connect(address).await?)?;
        let mut handshake = begin_handshake(key, true);
        frames.write_handshake(&mut handshake).await?;
        frames.read_handshake(&mut handshake).await?;
        let mut tunnel = Self::new(frames, handshake);
        tunnel.send(&bincode::serde::encode_to_vec(link, standard())?).await?;
        tunnel.receive().await?;
        Ok(tunnel)
    }

    /// Answers a handshake, and reads the link. A recorded connection that is played again fails at the link.
    pub async fn answer(stream: TcpStream, key: &Key) -> Result<(Self, Link), Broken> {
        let mut frames = Frames::new(stream)?;
        let mut handshake = begin_handshake(key, false);
        frames.read_handshake(&mut handshake).await?;
        frames.write_handshake(&mut handshake).await?;
        let mut tunnel = Self::new(frames, handshake);
        let decoded = bincode::serde::decode_from_slice(&tunnel.receive().await?, standard());
        Ok((tunnel, decoded.or(Err(Broken::WrongKey))?.0))
    }

    /// Lets the sender begin. It notices no refusal after this, so call it once a break would be noticed here.
    pub async fn accept(&mut self) -> Result<(), Broken> {
        self.send(&[0]).await
    }

    /// Sends bytes, which may arrive in several parts.
    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), Broken> {
        for part in bytes.chunks(LONGEST_PART) {
            self.frames.write(part.len() + TAG_BYTES, |frame| self.cipher.write_message(part, frame)).await?;
        }
        Ok(())
    }

    /// Waits for the next part.
    pub async fn receive(&mut self) -> Result<Vec<u8>, Broken> {
        let frame = self.frames.read().await?;
        let mut part = vec![0; frame.len()];
        let length = self.cipher.read_message(&frame, &mut part).or(Err(Broken::WrongKey))?;
        part.truncate(length);
        Ok(part)
    }
}
