//! Tells one build of the program from another.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::sync::LazyLock;

use tryst_common::hash;

/// A hash of the running program's file. Rust kinds and solvers are compiled into that, and no version number
/// shows when they change. A program that cannot read itself gets a random one, and so reuses no run.
pub static FINGERPRINT: LazyLock<u64> =
    LazyLock::new(|| hash_program().unwrap_or_else(|_| RandomState::new().hash_one(())));

fn hash_program() -> io::Result<u64> {
    let program = File::open(std::env::current_exe()?)?;
    let (mut fingerprint, mut piece) = (0, Vec::new());
    while (&program).take(1 << 20).read_to_end(&mut piece)? > 0 {
        fingerprint = hash::named(fingerprint, &piece);
        piece.clear();
    }
    Ok(fingerprint)
}
