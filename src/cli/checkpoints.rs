//! A run's checkpoints in its result folder: the newest, and one before it.

use std::cell::LazyCell;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tryst_common::time::Ticks;
use tryst_coordinator::End;
use tryst_formats::ModelSource;
use tryst_report::own_files::OwnFile;
use tryst_runtime::checkpoint::{Checkpoint, Checkpoints, Halt, Timer};
use tryst_runtime::checkpoint_file::{self, Header, Stored};
use tryst_runtime::key::Key;

use super::signals::LastCheckpoint;
use super::streams::{Files, Lengths};
use super::terminal::{note, warn};

/// From the newest to the oldest.
const KEPT: [OwnFile; 2] = [OwnFile::Checkpoint, OwnFile::PreviousCheckpoint];

/// What a run was asked for, which its checkpoints keep for `tryst resume`.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub model: ModelSource,
    pub report: bool,
    pub fail_on_deadlock: bool,
}

/// What a checkpoint says of its folder.
#[derive(Serialize, Deserialize)]
pub struct About<Request> {
    pub request: Request,
    /// How long the files of the output were.
    pub lengths: Lengths,
}

/// The header of the newest checkpoint in a folder that is whole, and whose output is still there.
pub fn open(folder: &Path) -> Result<Header<About<Request>>> {
    let mut problems = Vec::new();
    for file in KEPT {
        let path = folder.join(file.name());
        let read = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            read => read.map_err(Into::into).and_then(Stored::<About<Request>>::read),
        };
        match read.and_then(|stored| stored.header.about.lengths.check(folder).map(|()| stored.header)) {
            Ok(header) => {
                problems
                    .iter()
                    .for_each(|problem| warn(format!("{problem}; the checkpoint before it is used")));
                return Ok(header);
            }
            Err(error) => problems.push(format!("cannot use `{}`: {error:#}", path.display())),
        }
    }
    if !problems.is_empty() {
        bail!("{}; run the model again", problems.join(", and "));
    }
    let has_ended = OwnFile::Summary.is_in(folder)?;
    let why = if has_ended {
        "its run has ended, or never came to one"
    } else {
        "give the --out folder of a run that was cut short"
    };
    bail!("`{}` has no checkpoint; {why}", folder.display())
}

/// Removes the checkpoints of a run that has ended.
pub fn remove(folder: &Path) -> Result<()> {
    OwnFile::CHECKPOINTS.iter().try_for_each(|file| file.remove(folder))
}

pub struct FolderCheckpoints<'a> {
    pub folder: PathBuf,
    pub request: &'a Request,
    pub files: Files,
    pub timer: Timer,
    pub pause_after: Option<Ticks>,
    pub last: Arc<LastCheckpoint>,
    /// Whether a state may be loaded whoever has saved it.
    pub trusts_all: bool,
    /// How much output the folder's files hold. A checkpoint that comes after more cannot be used.
    pub delivered: u64,
    pub memory: Memory,
}

/// What [`FolderCheckpoints`] finds out as the run goes on.
pub struct Memory {
    key: LazyCell<Key>,
    /// Whether the newest file is known to be whole and to hold a state.
    is_newest_precious: bool,
    /// Whether the nodes have refused a state, and none has been saved since.
    is_refused: bool,
    has_told: bool,
    pub has_any: bool,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            key: LazyCell::new(own_key),
            is_newest_precious: false,
            is_refused: false,
            has_told: false,
            has_any: false,
        }
    }
}

/// A user without a home can still save a run, but must then vouch for its checkpoint.
fn own_key() -> Key {
    Key::of_user()
        .or_else(|error| {
            warn(format!("{error:#}, so resuming from this run's checkpoints will need --trust"));
            Key::random()
        })
        .expect("the system gives random numbers")
}

impl FolderCheckpoints<'_> {
    /// A crash at any point leaves the files that were there, or the new one with one of those.
    fn write(&mut self, halt: &Halt) -> Result<()> {
        let about = About { request: self.request, lengths: self.files.make_durable()? };
        let [partial, previous, newest] = OwnFile::CHECKPOINTS.map(|file| self.folder.join(file.name()));
        OwnFile::PartialCheckpoint.write_with(&self.folder, |file| {
            Ok(checkpoint_file::write(file, halt, about, &self.memory.key)?)
        })?;
        File::open(&partial)?.sync_all()?;
        if self.memory.is_newest_precious {
            fs::rename(&newest, previous)?;
        }
        fs::rename(partial, newest)?;
        File::open(&self.folder)?.sync_all()?;
        self.memory.is_newest_precious = halt.checkpoint.is_ok();
        self.memory.is_refused &= halt.checkpoint.is_err();
        self.memory.has_any = true;
        self.delivered = halt.delivered.count;
        Ok(())
    }

    /// Gives `None` if the file is missing, or was written without a state.
    fn load(&mut self, file: OwnFile) -> Result<Option<Checkpoint>> {
        let bytes = match fs::read(self.folder.join(file.name())) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        let stored = Stored::<IgnoredAny>::read(bytes)?;
        if !stored.has_state() || stored.header.delivered.count > self.delivered {
            return Ok(None);
        }
        if !self.trusts_all && !stored.is_sealed_by(&self.memory.key) {
            bail!("another user or machine saved it; --trust would load it");
        }
        stored.checkpoint().map(Some)
    }

    fn tell_once(&mut self, text: String) {
        if !std::mem::replace(&mut self.memory.has_told, true) {
            note(text);
        }
    }
}

impl Checkpoints for FolderCheckpoints<'_> {
    fn is_due(&mut self) -> bool {
        self.timer.is_due() || self.last.is_wanted.load(Ordering::Relaxed)
    }

    fn pause_after(&self) -> Option<Ticks> {
        self.pause_after
    }

    fn note_halt(&mut self) {
        self.last.has_begun.store(true, Ordering::Relaxed);
    }

    fn keep(&mut self, halt: Halt) -> io::Result<Option<End>> {
        let written = self.write(&halt).context("cannot save a checkpoint");
        if let Err(why) = &halt.checkpoint {
            self.tell_once(format!("resuming this run will replay it, since {why}"));
        }
        self.timer.restart();
        let is_last = self.last.is_wanted.load(Ordering::Relaxed);
        self.last.is_written.store(is_last, Ordering::Relaxed);
        self.last.has_begun.store(false, Ordering::Relaxed);
        match written {
            Err(error) if halt.is_pause => return Err(io::Error::other(anyhow!("{error:#}"))),
            // The run itself may still end well.
            Err(error) => warn(format!("{error:#}")),
            Ok(()) => {}
        }
        Ok(is_last.then_some(End::Interrupted))
    }

    fn latest(&mut self) -> Option<Checkpoint> {
        if !self.memory.has_any || self.memory.is_refused {
            return None;
        }
        let mut problem = None;
        for file in KEPT {
            match self.load(file) {
                Ok(Some(checkpoint)) => {
                    self.memory.is_newest_precious = matches!(file, OwnFile::Checkpoint);
                    return Some(checkpoint);
                }
                Ok(None) => {}
                Err(error) => _ = problem.get_or_insert(error),
            }
        }
        if let Some(problem) = problem {
            self.tell_once(format!("replaying the run up to its checkpoint, since {problem:#}"));
        }
        None
    }

    fn discard_latest(&mut self, why: &str) {
        note(format_args!("replaying the run up to its checkpoint, since {why}"));
        self.memory.is_refused = true;
    }
}
