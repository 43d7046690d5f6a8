//! Keeps a command's output from harming anything: a file of the user's, the command's own input, or the
//! folder of another command that is still at work.

mod beginnings;
pub mod lock;

use std::fs;
use std::fs::{File, Metadata};
use std::io::{BufWriter, ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tryst_common::inputs::is_input;

pub use self::beginnings::OwnFile;

/// How much of a file is read to recognise it.
const BEGINNING_BYTES: u64 = 64 << 10;

impl OwnFile {
    /// Whether what is at `path` is such a file. `found` is its metadata.
    fn is_at(self, path: &Path, found: &Metadata) -> Result<bool> {
        if !found.is_file() {
            return Ok(false);
        }
        let mut beginning = Vec::new();
        File::open(path)
            .and_then(|file| file.take(BEGINNING_BYTES).read_to_end(&mut beginning))
            .with_context(|| format!("cannot read `{}`", path.display()))?;
        // A crash can leave a file empty, and an empty file has nothing to lose.
        Ok(beginning.is_empty() || self.begins_with(&String::from_utf8_lossy(&beginning)))
    }

    /// Refuses unless the file at `path`, of which `found` is the metadata, may be replaced by one of this sort.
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

    /// Refuses unless this file's name is free in the folder, or tryst wrote what has it.
    pub fn check(self, folder: &Path) -> Result<()> {
        let path = folder.join(self.name());
        look_at(&path)?.map_or(Ok(()), |found| self.check_found(&path, &found))
    }

    /// Whether the folder has this file, as tryst wrote it.
    pub fn is_in(self, folder: &Path) -> Result<bool> {
        let path = folder.join(self.name());
        look_at(&path)?.map_or(Ok(false), |found| self.is_at(&path, &found))
    }

    /// Removes this file from the folder, if it is there.
    pub fn remove(self, folder: &Path) -> Result<()> {
        self.check(folder)?;
        let path = folder.join(self.name());
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot replace `{}`", path.display())),
        }
    }

    /// Makes a new file in place of the old one, so a backup that is a hard link to that keeps its contents.
    pub fn create(self, folder: &Path) -> Result<BufWriter<File>> {
        self.remove(folder)?;
        let path = folder.join(self.name());
        let file = File::create_new(&path).with_context(|| format!("cannot write `{}`", path.display()))?;
        Ok(BufWriter::new(file))
    }

    /// Writes the whole file, or leaves none.
    pub fn write_with<T>(self, folder: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        let path = folder.join(self.name());
        let mut file = self.create(folder)?;
        let filled = fill(&mut file).and_then(|made| Ok(file.flush().map(|()| made)?));
        if filled.is_err() {
            fs::remove_file(&path).ok();
        }
        filled.with_context(|| format!("cannot write `{}`", path.display()))
    }

    pub fn write(self, folder: &Path, text: &str) -> Result<()> {
        self.write_with(folder, |file| Ok(file.write_all(text.as_bytes())?))
    }
}

/// It does not follow a symbolic link: tryst makes none, so each is the user's.
fn look_at(path: &Path) -> Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some).with_context(|| format!("cannot read `{}`", path.display())),
    }
}
