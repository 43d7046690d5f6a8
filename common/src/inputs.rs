//! The files that this process has read as input, so that no output replaces one.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

/// Each file's device and inode, which are the same under any of its names.
static INPUTS: Mutex<BTreeSet<(u64, u64)>> = Mutex::new(BTreeSet::new());

/// Notes that a file has been read as input.
pub fn remember(path: &Path) {
    if let Ok(file) = fs::metadata(path) {
        INPUTS.lock().unwrap_or_else(PoisonError::into_inner).insert((file.dev(), file.ino()));
    }
}

/// Whether a file has been read as input, under any of its names.
pub fn is_input(file: &Metadata) -> bool {
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner).contains(&(file.dev(), file.ino()))
}
