//! Keeps two commands from working in one folder at once.
//!
//! It takes the operating system's advisory lock on the folder itself. That lasts until the process ends,
//! however it ends, and leaves no file behind.

use std::fs::{self, File, TryLockError};
use std::os::fd::IntoRawFd;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// Locks a folder for a run or a sweep, which must have it to itself. Creates the folder if need be.
pub fn exclusive(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot write to the --out folder `{}`", folder.display()))?;
    lock_until_exit(folder, File::try_lock, "wait for it, or give another --out")
}

/// Locks a folder for a report, an export or a comparison. Several of these may read one run at once.
pub fn shared(folder: &Path) -> Result<()> {
    lock_until_exit(folder, File::try_lock_shared, "wait for it to end")
}

fn lock_until_exit(folder: &Path, lock: fn(&File) -> Result<(), TryLockError>, hint: &str) -> Result<()> {
    // A folder that cannot be opened or locked, as on some network file systems, is used without a lock.
    let Ok(opened) = File::open(folder) else { return Ok(()) };
    if let Err(TryLockError::WouldBlock) = lock(&opened) {
        bail!("another tryst command is using `{}`; {hint}", folder.display());
    }
    // Leak the descriptor, since closing it would release the lock.
    let _ = opened.into_raw_fd();
    Ok(())
}
