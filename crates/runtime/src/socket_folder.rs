//! The private folder that holds an attempt's sockets. Its owner keeps it locked, so a folder without
//! a lock was left by processes that were all killed at once.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

const PREFIX: &str = "tryst-ipc-";
const RANDOM_LETTERS: usize = 6;

/// Dropping it removes it.
pub struct SocketFolder {
    folder: TempDir,
    _lock: File,
}

impl SocketFolder {
    pub fn new() -> Result<Self> {
        Self::make().context("cannot make a folder for sockets; check TMPDIR")
    }

    fn make() -> io::Result<Self> {
        loop {
            let mut builder = tempfile::Builder::new();
            builder.prefix(PREFIX).rand_bytes(RANDOM_LETTERS).permissions(PermissionsExt::from_mode(0o700));
            let folder = builder.tempdir()?;
            // Until it is locked, another process may take it for abandoned.
            let lock = match File::open(folder.path()) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            // Where the file system has no locks, nobody can take one to remove it either.
            lock.lock().ok();
            if folder.path().exists() {
                return Ok(Self { folder, _lock: lock });
            }
        }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn remove_abandoned() {
        for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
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
