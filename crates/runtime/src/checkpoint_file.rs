//! A checkpoint as it is stored, in format 1:
//!
//! 1. the line `tryst checkpoint 1`
//! 2. a line of JSON, the [`Header`], which every later version can read
//! 3. the state, if there is one, which only the build that wrote it can read
//! 4. the BLAKE3 hash of all that, which shows damage
//! 5. a code over that hash, made with a [`Key`]. Loading a state is like running a program, so this shows whose it is.

use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use bincode::config::standard;
use blake3::{Hasher, OUT_LEN};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tryst_common::time::Ticks;

use crate::checkpoint::{Checkpoint, Halt};
use crate::key::Key;
use crate::program;
use crate::replay::Mark;

/// How every checkpoint begins. The number of its format follows.
const SIGNATURE: &str = "tryst checkpoint ";
const FORMAT: u32 = 1;

/// All that a run needs to go on by replay.
#[derive(Serialize, Deserialize)]
pub struct Header<About> {
    /// The last model time at which anything had happened, in ticks.
    pub time: Ticks,
    /// The end of the output so far.
    pub delivered: Mark,
    /// What its keeper needs, such as the model.
    pub about: About,
    /// The build that wrote the state, and the end of the output before that state.
    state: Option<(String, Mark)>,
}

/// A hash of this program, or nothing if that cannot be read.
fn build() -> String {
    program::build().map(|hash| hash.to_string()).unwrap_or_default()
}

struct Hashing<W>(W, Hasher);

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write(bytes)?;
        self.1.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Writes a whole checkpoint.
pub fn write(out: impl Write, halt: &Halt, about: impl Serialize, key: &Key) -> io::Result<()> {
    let checkpoint = halt.checkpoint.as_ref().ok();
    let state = checkpoint.map(|checkpoint| (build(), checkpoint.mark));
    let mut buffered = BufWriter::new(Hashing(out, Hasher::new()));
    writeln!(buffered, "{SIGNATURE}{FORMAT}")?;
    serde_json::to_writer(
        &mut buffered,
        &Header { time: halt.time, delivered: halt.delivered, about, state },
    )?;
    writeln!(buffered)?;
    if let Some(checkpoint) = checkpoint {
        bincode::serde::encode_into_std_write(&checkpoint.run, &mut buffered, standard())
            .map_err(io::Error::other)?;
    }
    let Hashing(mut out, hasher) = buffered.into_inner().map_err(io::IntoInnerError::into_error)?;
    let hash = hasher.finalize();
    out.write_all(hash.as_bytes())?;
    out.write_all(key.sign("checkpoint", &[hash.as_bytes()]).as_bytes())
}

/// A checkpoint that has been read, and is whole.
pub struct Stored<About> {
    /// Its header.
    pub header: Header<About>,
    bytes: Vec<u8>,
    state: Range<usize>,
}

impl<About: DeserializeOwned> Stored<About> {
    /// The error says what is wrong with the bytes.
    pub fn read(bytes: Vec<u8>) -> Result<Self> {
        let (contents, ending) = bytes.split_last_chunk::<{ 2 * OUT_LEN }>().context("it is cut short")?;
        let mut lines = contents.splitn(3, |&byte| byte == b'\n');
        let first = lines.next().and_then(|line| str::from_utf8(line).ok()).unwrap_or_default();
        let format = first.strip_prefix(SIGNATURE).and_then(|number| number.parse::<u32>().ok());
        let format = format.context("it does not begin as a checkpoint does")?;
        ensure!(format <= FORMAT, "it is in format {format}, of a later tryst; upgrade this one");
        ensure!(blake3::hash(contents) == ending[..OUT_LEN], "it is damaged");
        let header =
            serde_json::from_slice(lines.next().unwrap_or_default()).context("its header is wrong")?;
        let state = contents.len() - lines.next().map_or(0, <[u8]>::len)..contents.len();
        Ok(Self { header, bytes, state })
    }

    /// The bytes that it was read from.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Whether it was written with this key.
    pub fn is_sealed_by(&self, key: &Key) -> bool {
        let (hash, code) = self.bytes[self.state.end..].split_at(OUT_LEN);
        // Comparing a `Hash` takes constant time.
        key.sign("checkpoint", &[hash]) == *code
    }

    /// Whether it holds a state, which this build may or may not be able to load.
    pub fn has_state(&self) -> bool {
        self.header.state.is_some()
    }

    /// Its state, or why this build cannot load one. Call it only if whoever wrote the checkpoint is trusted.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let (writer, mark) = self.header.state.as_ref().context("it holds no state")?;
        ensure!(!writer.is_empty() && writer == &build(), "another build of tryst wrote it");
        let decoded = bincode::serde::decode_from_slice(&self.bytes[self.state.clone()], standard());
        let (run, _) = decoded.map_err(|error| anyhow!("its state cannot be read: {error}"))?;
        Ok(Checkpoint { mark: *mark, run: Arc::new(run) })
    }
}
