//! `runs.jsonl`: a line for each run that a sweep or a search has made, so that it can go on after an interrupt.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tryst_report::own_files::{OwnFile, lock};

/// The version of the format, which the first line gives.
const FORMAT: u64 = 1;
/// How each line after the first begins.
const ENTRY_START: &[u8] = br#"{"point":""#;

/// Each run's outcome, by its point's key and its seed.
pub type Known = FxHashMap<(String, u64), Result<Json, String>>;

/// One run.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// The [`Point::key`] of its point.
    pub point: String,
    pub seed: u64,
    /// The run's summary, or why it failed.
    #[serde(flatten)]
    pub outcome: Result<Json, String>,
}

pub struct Journal {
    file: File,
    known: Known,
}

/// Whether a line is an entry, or what a crash has left of one. A power cut can leave zeros.
fn could_be_entry(line: &[u8]) -> bool {
    line.starts_with(ENTRY_START) || ENTRY_START.starts_with(line) || line.contains(&0)
}

/// Fails if the file is in a later format, or has a line that no sweep wrote.
fn check_lines(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    let header = lines.next().and_then(|line| serde_json::from_slice::<Json>(line).ok()).unwrap_or_default();
    let format = header["format"].as_u64();
    ensure!(
        format <= Some(FORMAT),
        "a later version of tryst wrote `{}`; give another --out",
        path.display()
    );
    let foreign_line = match header == json!({ "format": FORMAT }) {
        true => lines.position(|line| !could_be_entry(line)).map(|position| position + 2),
        false => Some(1),
    };
    if let Some(line) = foreign_line {
        bail!(
            "{}:{line}: tryst did not write this line, and will not change the file; move it, or give another --out",
            path.display()
        );
    }
    Ok(())
}

impl Journal {
    /// Locks the folder, and reads or creates its journal. Failed runs are not loaded, so they are made
    /// again: the cause may have passed.
    ///
    /// `files` are all that will be written there.
    pub fn open(folder: &Path, files: &[OwnFile]) -> Result<Self> {
        lock::exclusive(folder)?;
        // The tables are written last. Check them now, so that no run is spent on a sweep that cannot write
        // them.
        for file in files {
            file.check(folder)?;
        }
        let path = folder.join(OwnFile::SweepJournal.name());
        let opened = File::options().read(true).append(true).create(true).open(&path);
        let mut file = opened.with_context(|| format!("cannot write `{}`", path.display()))?;
        // Lock the file too. Unlike a folder's lock, that also works between the hosts of a network file
        // system.
        file.try_lock().ok().with_context(|| format!("another sweep is using `{}`", folder.display()))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        if bytes.is_empty() {
            file.write_all(format!("{}\n", json!({ "format": FORMAT })).as_bytes())?;
            return Ok(Self { file, known: FxHashMap::default() });
        }
        check_lines(&path, &bytes)?;
        // Drop a last line that a crash has cut off.
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1));
        file.set_len(bytes.len() as u64)?;
        let entries = bytes
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Entry>(line).ok())
            .filter(|entry| entry.outcome.is_ok());
        Ok(Self { file, known: entries.map(|entry| ((entry.point, entry.seed), entry.outcome)).collect() })
    }

    pub fn known(&self) -> &Known {
        &self.known
    }

    pub fn add(&mut self, entry: Entry) -> Result<()> {
        self.file
            .write_all((serde_json::to_string(&entry)? + "\n").as_bytes())
            .context("cannot write the sweep's runs")?;
        self.known.insert((entry.point, entry.seed), entry.outcome);
        Ok(())
    }
}
