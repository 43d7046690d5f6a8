//! Portable hashes, from which ties, random streams and digests derive. Changing one changes results.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Derives a key from a parent key and a name, such as an actor's key from the seed.
pub fn named(parent: u64, name: impl AsRef<[u8]>) -> u64 {
    xxh3_64_with_seed(name.as_ref(), parent)
}

/// Spreads a counter over all 64 bits (the SplitMix64 finaliser).
#[inline]
pub fn scramble(counter: u64) -> u64 {
    let bits = (counter ^ (counter >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Adds a word to a running hash. It is cheap enough for every operation of every process.
#[inline]
pub fn absorb(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
