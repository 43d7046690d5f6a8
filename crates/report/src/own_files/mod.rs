//! Writes result files without destroying anything else: a user's file of the same name, one of the command's
//! own inputs, or the folder of another command that is still at work.

pub mod lock;
mod signatures;

use std::fs;
use std::fs::{File, Metadata};
use std::io::{BufWriter, ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tryst_common::inputs::is_input;

pub use self::signatures::{DESIGN_TITLE, OwnFile};

/// How much of a file is read to recognise it.
const SIGNATURE_BYTES: u64 = 64 << 10;

impl OwnFile {
    /// Whether the file at `path`, whose metadata is `found`, is one of this type that tryst wrote.
    fn is_at(self, path: &Path, found: &Metadata) -> Result<bool> {
        if !found.is_file() {
            return Ok(false);
        }
        let mut beginning = Vec::new();
        File::open(path)
            .and_then(|file| file.take(SIGNATURE_BYTES).read_to_end(&mut beginning))
            .with_context(|| format!("cannot read `{}`", path.display()))?;
        // A crash can leave a file empty, and an empty file has nothing to lose.
        Ok(beginning.is_empty() || self.has_signature(&String::from_utf8_lossy(&beginning)))
    }

    /// Fails unless the existing file at `path`, whose metadata is `found`, may be replaced by one of this
    /// type.
    pub fn check_found(self, path: &Path, found: &Metadata) -> Result<()> {
        let name = path.display();
        ensure!(
            !is_input(found),
            "`{name}` is an input of this command, and its output would replace it; move it, or write somewhere else"
        );
        ensure!(
            self.is_at(path, found)?,
            "tryst did not write `{name}`, and will not replace it; move it, or write somewhere else"
        );
        Ok(())
    }

    /// Fails if the folder has a file of this name that must not be replaced.
    pub fn check(self, folder: &Path) -> Result<()> {
        let path = folder.join(self.name());
        metadata_of(&path)?.map_or(Ok(()), |found| self.check_found(&path, &found))
    }

    /// Whether the folder has this file, as tryst wrote it.
    pub fn is_in(self, folder: &Path) -> Result<bool> {
        let path = folder.join(self.name());
        metadata_of(&path)?.map_or(Ok(false), |found| self.is_at(&path, &found))
    }

    /// Removes this file from the folder if it is there. Fails as [`Self::check`] does.
    pub fn remove(self, folder: &Path) -> Result<()> {
        self.check(folder)?;
        let path = folder.join(self.name());
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot replace `{}`", path.display())),
        }
    }

    /// Removes the old file and creates a new one. Truncating the old one would also empty a backup that is a
    /// hard link to it.
    pub fn create(self, folder: &Path) -> Result<BufWriter<File>> {
        self.remove(folder)?;
        let path = folder.join(self.name());
        let file = File::create_new(&path).with_context(|| format!("cannot write `{}`", path.display()))?;
        Ok(BufWriter::new(file))
    }

    /// Creates the file and lets `fill` write it. If that fails, the partial file is removed.
    pub fn write_with<T>(self, folder: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        let path = folder.join(self.name());
        let mut file = self.create(folder)?;
        let filled = fill(&mut file).and_then(|made| Ok(file.flush().map(|()| made)?));
        if filled.is_err() {
            fs::remove_file(&path).ok();
        }
        filled.with_context(|| format!("cannot write `{}`", path.display()))
    }

    /// Writes `text` as the whole file.
    pub fn write(self, folder: &Path, text: &str) -> Result<()> {
        self.write_with(folder, |file| Ok(file.write_all(text.as_bytes())?))
    }
}

/// `None` if nothing is at `path`. A symbolic link is not followed: tryst makes none, so any link is the
/// user's.
fn metadata_of(path: &Path) -> Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some).with_context(|| format!("cannot read `{}`", path.display())),
    }
}
