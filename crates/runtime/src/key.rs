//! A secret key: the one that the members of a cluster share, or the one that each user has.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use blake3::{Hash, Hasher};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// A secret key. It has no `Debug`, so that no log can show it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Key([u8; blake3::KEY_LEN]);

impl Key {
    /// The key of those who share this secret.
    pub fn derive(secret: &[u8]) -> Self {
        Self(blake3::derive_key("tryst cluster key, format 1", secret))
    }

    /// A key that nobody else has.
    pub fn random() -> Result<Self> {
        let mut key = [0; blake3::KEY_LEN];
        getrandom::fill(&mut key).map_err(|error| anyhow!("cannot draw a key: {error}"))?;
        Ok(Self(key))
    }

    /// The key of this user on this machine. It is made at its first use, in a file that only the user can read.
    pub fn of_user() -> Result<Self> {
        let path = state_folder()
            .context("cannot keep a key, since neither XDG_STATE_HOME nor HOME is set")?
            .join("key");
        let secret = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => make_secret(&path),
            read => read.map_err(Into::into),
        };
        Ok(Self::derive(
            secret.with_context(|| format!("cannot use the key `{}`", path.display()))?.trim_ascii(),
        ))
    }

    /// A code over the parts, which is valid for this purpose only.
    ///
    /// The parts are joined without separators, so only the last may vary in length.
    pub fn sign(&self, purpose: &str, parts: &[&[u8]]) -> Hash {
        let mut hasher = Hasher::new_keyed(&self.0);
        hasher.update(purpose.as_bytes()).update(&[0]);
        for part in parts {
            hasher.update(part);
        }
        hasher.finalize()
    }
}

/// The folder in which tryst keeps what belongs to this user and to no model.
pub fn state_folder() -> Option<PathBuf> {
    let set = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(set("XDG_STATE_HOME").or_else(|| Some(set("HOME")?.join(".local/state")))?.join("tryst"))
}

/// Several processes may do this at once. All get the secret of the first.
fn make_secret(path: &Path) -> Result<Vec<u8>> {
    let folder = path.parent().context("it has no folder")?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // A temporary file can be read only by its owner.
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", Hash::from(Key::random()?.0))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error.into()),
        _ => Ok(fs::read(path)?),
    }
}
