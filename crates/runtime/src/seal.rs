//! Authenticates what crosses TCP, with the cluster's shared key.
//!
//! A connection's ZeroMQ identity is a signed [`Link`], which its receiver accepts once. Each frame
//! ends in a code over that link, the frame's place in the connection and its contents. So no frame can be
//! forged, changed, left out, or replayed on this connection or another. Nothing is encrypted.

use bincode::config::standard;
use blake3::Hash;
use serde::{Deserialize, Serialize};
use tryst_common::wire::Epoch;

/// The length of the authentication code at the end of a frame.
pub const CODE_BYTES: usize = blake3::OUT_LEN;
/// The most bytes of a message in one frame. A longer message travels in several.
pub const LONGEST_PART: usize = 1 << 20;

/// Names a coordinator or a node of a cluster. It is drawn at random at each start.
pub type MemberId = u64;

/// Names one TCP connection between two members.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Link {
    /// The member that connects and sends.
    pub from: MemberId,
    /// The member that receives.
    pub to: MemberId,
    /// The attempt whose messages it carries, or `None` if it carries the sender's probes.
    pub epoch: Option<Epoch>,
    /// Rises with each connection for probes between the same two members, so that an old one cannot be replayed.
    pub serial: u64,
}

pub use crate::key::Key;

/// Signs the frames of one connection at its sender, or checks them at its receiver.
pub struct Seal {
    /// Derived from the cluster's key and the link.
    key: Key,
    /// How many frames have passed.
    frames: u64,
}

impl Seal {
    fn new(key: &Key, link: &[u8]) -> Self {
        Self { key: Key::derive(key.sign("frames", &[link]).as_bytes()), frames: 0 }
    }

    /// The sender's end, and the ZeroMQ identity to connect under.
    pub fn offer(key: &Key, link: Link) -> (Self, Vec<u8>) {
        let link = bincode::serde::encode_to_vec(link, standard()).expect("a link is only numbers");
        let code = key.sign("link", &[&link]);
        (Self::new(key, &link), [&link, &code.as_bytes()[..]].concat())
    }

    /// The receiver's end, if the identity was made with this key.
    pub fn accept(key: &Key, identity: &[u8]) -> Option<(Self, Link)> {
        let (encoded, code) = identity.split_last_chunk::<CODE_BYTES>()?;
        if key.sign("link", &[encoded]) != *code {
            return None;
        }
        let (link, _) = bincode::serde::decode_from_slice(encoded, standard()).ok()?;
        Some((Self::new(key, encoded), link))
    }

    fn next_code(&mut self, part: &[u8], more: bool) -> Hash {
        self.frames += 1;
        self.key.sign("frame", &[&self.frames.to_le_bytes(), &[more.into()], part])
    }

    /// Makes the next frame: the part, and then its code. `more` says that another part of the message follows.
    pub fn sign(&mut self, part: &[u8], more: bool) -> Vec<u8> {
        [part, self.next_code(part, more).as_bytes()].concat()
    }

    /// The part in the next frame, if its code is right.
    pub fn verify<'a>(&mut self, frame: &'a [u8], more: bool) -> Option<&'a [u8]> {
        let (part, code) = frame.split_last_chunk::<CODE_BYTES>()?;
        // Comparing a `Hash` takes constant time.
        (self.next_code(part, more) == *code).then_some(part)
    }
}
