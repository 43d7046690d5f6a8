//! The private folder that holds an attempt's Unix sockets.
//!
//! Its owner keeps it locked. So a folder without a lock was left by processes that were all killed at
//! once, and anyone may remove it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

const PREFIX: &str = "tryst-ipc-";
const RANDOM_LETTERS: usize = 6;

/// A locked folder under `TMPDIR`, which only this user can enter. It is removed when it is dropped.
pub struct SocketFolder {
    folder: TempDir,
    _lock: File,
}

impl SocketFolder {
    /// Makes a new folder, and locks it.
    pub fn new() -> Result<Self> {
        Self::make().context("cannot make a folder for sockets; check TMPDIR")
    }

    fn make() -> io::Result<Self> {
        loop {
            let mut builder = tempfile::Builder::new();
            builder.prefix(PREFIX).rand_bytes(RANDOM_LETTERS).permissions(PermissionsExt::from_mode(0o700));
            let folder = builder.tempdir()?;
            // Until the folder is locked, another process may take it for abandoned and remove it.
            let lock = match File::open(folder.path()) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            // A failure is harmless: where the file system has no locks, `remove_abandoned` gets none either.
            lock.lock().ok();
            if folder.path().exists() {
                return Ok(Self { folder, _lock: lock });
            }
        }
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes each folder of sockets under `TMPDIR` that no process has locked.
    pub fn remove_abandoned() {
        let Ok(entries) = fs::read_dir(std::env::temp_dir()) else { return };
        for entry in entries.flatten() {
            let name = entry.file_name();
            if name.to_string_lossy().strip_prefix(PREFIX).is_some_and(|rest| rest.len() == RANDOM_LETTERS)
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
                && let Ok(lock) = File::open(entry.path())
                && lock.try_lock().is_ok()
            {
                fs::remove_dir_all(entry.path()).ok();
            }
        }
    }
}
