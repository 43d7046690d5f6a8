//! Authentication of what crosses TCP.
//!
//! A connection's ZeroMQ identity is a signed [`Link`], which its receiver accepts once. Each frame
//! ends in a code over that link, its place in the connection and its contents. So no frame can be
//! forged, changed, left out, or replayed there or elsewhere.

use bincode::config::standard;
use blake3::{Hash, Hasher};
use serde::{Deserialize, Serialize};
use tryst_common::wire::Epoch;

pub const CODE_BYTES: usize = blake3::OUT_LEN;
/// A longer message travels in several frames.
pub const LONGEST_PART: usize = 1 << 20;

/// Drawn at random when a coordinator or a node starts.
pub type MemberId = u64;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Link {
    pub from: MemberId,
    pub to: MemberId,
    /// `None` for the connection on which a member only shows that it is there.
    pub epoch: Option<Epoch>,
    /// Rises with each such connection between the same two.
    pub serial: u64,
}

/// It has no `Debug`, so that no log can show it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Key([u8; blake3::KEY_LEN]);

impl Key {
    pub fn derive(secret: &[u8]) -> Self {
        Self(blake3::derive_key("tryst cluster key, format 1", secret))
    }

    /// Only the last part may vary in length.
    pub fn sign(&self, purpose: &str, parts: &[&[u8]]) -> Hash {
        let mut hasher = Hasher::new_keyed(&self.0);
        hasher.update(purpose.as_bytes()).update(&[0]);
        parts.iter().fold(&mut hasher, |hasher, part| hasher.update(part)).finalize()
    }
}

/// One end of a connection.
pub struct Seal {
    key: Key,
    frames: u64,
}

impl Seal {
    fn new(key: &Key, link: &[u8]) -> Self {
        Self { key: Key(key.sign("frames", &[link]).into()), frames: 0 }
    }

    /// The sender's end, and the identity to connect under.
    pub fn offer(key: &Key, link: Link) -> (Self, Vec<u8>) {
        let link = bincode::serde::encode_to_vec(link, standard()).expect("a link is only numbers");
        (Self::new(key, &link), [&link, &key.sign("link", &[&link]).as_bytes()[..]].concat())
    }

    /// The receiver's end, if the identity was made with this key.
    pub fn accept(key: &Key, identity: &[u8]) -> Option<(Self, Link)> {
        let (link, code) = identity.split_last_chunk::<CODE_BYTES>()?;
        let decoded = || bincode::serde::decode_from_slice(link, standard()).ok();
        Some((Self::new(key, link), (key.sign("link", &[link]) == *code).then(decoded)??.0))
    }

    fn next_code(&mut self, part: &[u8], more: bool) -> Hash {
        self.frames += 1;
        self.key.sign("frame", &[&self.frames.to_le_bytes(), &[more.into()], part])
    }

    /// `more` says that another part of the same message follows.
    pub fn close(&mut self, part: &[u8], more: bool) -> Vec<u8> {
        [part, self.next_code(part, more).as_bytes()].concat()
    }

    pub fn open<'a>(&mut self, frame: &'a [u8], more: bool) -> Option<&'a [u8]> {
        let (part, code) = frame.split_last_chunk::<CODE_BYTES>()?;
        // Comparing a `Hash` takes constant time.
        (self.next_code(part, more) == *code).then_some(part)
    }
}
