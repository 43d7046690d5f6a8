//! The runs that a sweep has made, one a line, so that it can go on where it stopped.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::points::Point;

const FILE: &str = "runs.jsonl";
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub point: String,
    pub seed: u64,
    #[serde(flatten)]
    pub outcome: Result<Json, String>,
}

pub struct Journal {
    file: File,
    known: FxHashMap<(String, u64), Result<Json, String>>,
}

impl Journal {
    /// Runs that failed before are made again, since the cause may have passed.
    pub fn open(folder: &Path) -> Result<Self> {
        let opened = fs::create_dir_all(folder)
            .and_then(|()| File::options().read(true).append(true).create(true).open(folder.join(FILE)));
        let (mut file, mut bytes) =
            (opened.with_context(|| format!("cannot write to `{}`", folder.display()))?, Vec::new());
        file.try_lock().ok().with_context(|| format!("another sweep is using `{}`", folder.display()))?;
        file.read_to_end(&mut bytes)?;
        // A line that was cut off is dropped.
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1));
        file.set_len(bytes.len() as u64)?;
        let mut lines = bytes.split(|&byte| byte == b'\n');
        let format =
            lines.next().and_then(|line| serde_json::from_slice::<Json>(line).ok()?["format"].as_u64());
        ensure!(
            format <= Some(FORMAT),
            "a later version of tryst wrote `{}`; give another --out",
            folder.display()
        );
        if bytes.is_empty() {
            writeln!(file, "{}", json!({ "format": FORMAT }))?;
        }
        let entries = lines
            .filter_map(|line| serde_json::from_slice::<Entry>(line).ok())
            .filter(|entry| entry.outcome.is_ok());
        Ok(Self { file, known: entries.map(|entry| ((entry.point, entry.seed), entry.outcome)).collect() })
    }

    pub fn get(&self, point: &Point, seed: u64) -> Option<&Result<Json, String>> {
        self.known.get(&(point.key.clone().ok()?, seed))
    }

    pub fn add(&mut self, entry: Entry) -> Result<()> {
        self.file
            .write_all((serde_json::to_string(&entry)? + "\n").as_bytes())
            .context("cannot write the sweep's runs")?;
        self.known.insert((entry.point, entry.seed), entry.outcome);
        Ok(())
    }
}
