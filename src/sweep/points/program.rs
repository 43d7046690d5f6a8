//! Tells one build of the program from another, so that a sweep does not reuse the runs of an earlier build.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::sync::LazyLock;

use tryst_common::hash;

/// A hash of the running executable. Rust kinds and solvers are compiled into it, and no version number shows
/// when they change. If the file cannot be read the value is random, so no run is reused.
pub static FINGERPRINT: LazyLock<u64> =
    LazyLock::new(|| hash_program().unwrap_or_else(|_| RandomState::new().hash_one(())));

fn hash_program() -> io::Result<u64> {
    let program = File::open(std::env::current_exe()?)?;
    let mut fingerprint = 0;
    let mut piece = Vec::new();
    while (&program).take(1 << 20).read_to_end(&mut piece)? > 0 {
        fingerprint = hash::named(fingerprint, &piece);
        piece.clear();
    }
    Ok(fingerprint)
}
