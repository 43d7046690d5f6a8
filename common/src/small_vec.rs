//! Decodes a `SmallVec` without trusting the length that a message claims.

use serde::{Deserialize, Deserializer};
use smallvec::{Array, SmallVec};

/// `SmallVec`'s own decoder allocates the claimed length at once. That of `Vec` grows with what is there.
pub fn decode<'de, D: Deserializer<'de>, A: Array<Item: Deserialize<'de>>>(
    input: D,
) -> Result<SmallVec<A>, D::Error> {
    Vec::deserialize(input).map(SmallVec::from_vec)
}
