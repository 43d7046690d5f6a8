//! The private folder in which a child finds the files that came with the model.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// It is removed when it is dropped.
pub struct Folder(TempDir);

impl Folder {
    /// Makes one in the system's folder for temporary files.
    pub fn new() -> Result<Self> {
        let only_own = fs::Permissions::from_mode(0o700);
        let made = tempfile::Builder::new().prefix("tryst-actor-").permissions(only_own).tempdir();
        Ok(Self(made.context("cannot make a temporary folder; set TMPDIR to one that can be written")?))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Adds a file under the last part of its `name`, and gives its path. It may be run, since a model's files keep
    /// no permissions as they travel.
    pub fn add(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path =
            self.path().join(Path::new(name).file_name().with_context(|| format!("`{name}` is no file"))?);
        let file = OpenOptions::new().write(true).create_new(true).mode(0o700).open(&path);
        file.and_then(|mut file| file.write_all(bytes)).with_context(|| format!("cannot copy `{name}`"))?;
        Ok(path)
    }
}
