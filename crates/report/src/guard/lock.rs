//! Keeps two commands from working in one folder at once.
//!
//! The lock is the system's, on the folder itself. It lasts until the process ends, however that comes about,
//! and leaves no file behind.

use std::fs::{self, File, TryLockError};
use std::os::fd::IntoRawFd;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// For a run or a sweep, which must have its folder to itself. The folder is made if need be.
pub fn alone(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot write to the --out folder `{}`", folder.display()))?;
    hold(folder, File::try_lock, "wait for it, or give another --out")
}

/// For reports, exports and comparisons, of which several may read one run at once.
pub fn shared(folder: &Path) -> Result<()> {
    hold(folder, File::try_lock_shared, "wait for it to end")
}

fn hold(folder: &Path, lock: fn(&File) -> Result<(), TryLockError>, hint: &str) -> Result<()> {
    // What cannot be opened or locked here, as on some network file systems, is used without a lock.
    let Ok(opened) = File::open(folder) else { return Ok(()) };
    if let Err(TryLockError::WouldBlock) = lock(&opened) {
        bail!("another tryst command is using `{}`; {hint}", folder.display());
    }
    // Closing it would end the lock.
    let _ = opened.into_raw_fd();
    Ok(())
}
