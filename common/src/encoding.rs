//! Turns messages into bytes and back.

use anyhow::Result;
use bincode::config::{Config, standard};
use bincode::de::{Decode, Decoder};
use bincode::error::DecodeError;
use bincode::serde::Compat;
use serde::de::DeserializeOwned;

use crate::wire::{Address, Epoch, Message};

const MAX_MESSAGE_BYTES: usize = u32::MAX as usize;

fn encoding() -> impl Config {
    standard().with_limit::<MAX_MESSAGE_BYTES>()
}

/// Appends a message to a frame. A frame has messages one after another, each with its epoch and its sender.
pub fn encode(epoch: Epoch, from: Address, message: &Message, frame: &mut Vec<u8>) -> Result<()> {
    Ok(bincode::serde::encode_into_std_write((epoch, from, message), frame, encoding()).map(drop)?)
}

/// Takes the first message off a frame. However damaged the frame is, what this allocates is in proportion to
/// its length.
pub fn decode(frame: &mut &[u8]) -> Result<(Epoch, Address, Message)> {
    let (Proportionate(envelope), length) =
        bincode::decode_from_slice_with_context(frame, encoding(), frame.len())?;
    *frame = &frame[length..];
    Ok(envelope)
}

/// Decodes a `T` under a limit that is in proportion to the frame's length, which is the decoder's context.
///
/// bincode allocates whatever length a string claims, up to a limit that must be a constant. So this first
/// uses up all of that limit which the frame cannot need.
struct Proportionate<T>(T);

impl<T: DeserializeOwned> Decode<usize> for Proportionate<T> {
    fn decode<D: Decoder<Context = usize>>(decoder: &mut D) -> Result<Self, DecodeError> {
        // One byte can stand for the widest integer, and counts as that.
        let most_needed = decoder.context().saturating_add(1).saturating_mul(size_of::<u128>());
        decoder.claim_bytes_read(MAX_MESSAGE_BYTES.saturating_sub(most_needed))?;
        Compat::decode(decoder).map(|Compat(decoded)| Self(decoded))
    }
}
