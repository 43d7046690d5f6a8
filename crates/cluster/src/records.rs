//! What etcd holds, as JSON. Later versions must read it, so only add fields, each with a default.

use std::collections::BTreeSet;
use std::io::BufReader;
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use tryst_common::progress::Progress;
use tryst_common::wire::{Epoch, VERSION};
use tryst_coordinator::summary::Facts;
use tryst_formats::Frozen;
use tryst_runtime::child::Fault;
use tryst_runtime::replay::Mark;
use tryst_runtime::seal::{Key, MemberId};

use super::config::Config;

/// That of a run's record, its submission and its output.
pub const FORMAT: u32 = 1;
/// Of a name or an error in a record. The summary has them whole.
const LONGEST_TEXT: usize = 600;

pub fn clipped(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}

/// As records have it: in milliseconds since 1970.
pub fn date() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Coordinator,
    #[default]
    Node,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Serving,
    /// It takes no new work.
    Draining,
    /// It gives up the work that it has.
    Leaving,
}

/// A coordinator or a node. The record lasts as long as its lease.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub id: MemberId,
    pub role: Role,
    pub name: String,
    pub address: String,
    pub metrics: String,
    pub version: String,
    /// Shows which key it has, to those that have the same.
    pub proof: String,
    pub slots: u32,
    /// A coordinator's `keep_size`, so that clients judge the store as the leader does.
    pub keep_bytes: Option<u64>,
    pub phase: Phase,
    /// The members whose probes reach it.
    pub hears: BTreeSet<MemberId>,
    /// The members whose probes once reached it, and no longer do.
    pub misses: BTreeSet<MemberId>,
    pub faults: Vec<(Epoch, Fault)>,
}

impl Member {
    pub fn new(id: MemberId, role: Role, name: &str, config: &Config) -> Self {
        Self {
            id,
            role,
            name: clipped(name),
            version: VERSION.to_owned(),
            proof: Self::prove(id, &config.key),
            slots: if role == Role::Node { config.slots } else { 0 },
            keep_bytes: (role == Role::Coordinator).then_some(config.keep_bytes),
            ..Self::default()
        }
    }

    fn prove(id: MemberId, key: &Key) -> String {
        key.sign("member", &[&id.to_le_bytes()]).to_string()
    }

    /// Why this process cannot work with it.
    pub fn mismatch(&self, key: &Key) -> Option<String> {
        if self.version != VERSION {
            Some(format!(
                "{} is tryst {} and this is tryst {VERSION}; install the same on both",
                self.name, self.version
            ))
        } else {
            (self.proof != Self::prove(self.id, key))
                .then(|| format!("{} has another shared key than this process", self.name))
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Uploading,
    Queued,
    Running,
    Done,
    /// An actor failed, or a limit was hit.
    Failed,
    /// The cluster could not load the model.
    Refused,
    /// The cluster failed.
    Abandoned,
    Cancelled,
}

impl State {
    pub const ALL: [Self; 8] = [
        Self::Uploading,
        Self::Queued,
        Self::Running,
        Self::Done,
        Self::Failed,
        Self::Refused,
        Self::Abandoned,
        Self::Cancelled,
    ];

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Uploading | Self::Queued | Self::Running)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub format: u32,
    pub id: u64,
    pub model: String,
    pub seed: u64,
    /// How many it asked for.
    pub nodes: u32,
    pub trace: bool,
    /// Of a sweep's run: names the sweep's folder, the point and the seed.
    pub sweep: Option<String>,
    /// Signs its number and its submission.
    pub proof: String,
    pub state: State,
    pub submitted: u64,
    pub started: Option<u64>,
    pub ended: Option<u64>,
    /// The latest.
    pub attempt: Option<Attempt>,
    pub retries: u32,
    pub recoveries: u32,
    pub last_fault: Option<String>,
    /// That its model time has stood still.
    pub warning: Option<String>,
    pub output_pieces: u64,
    /// Chains the hashes of those pieces. A run from before there was one has none.
    pub output_hash: Option<u64>,
    /// What its submission and output take.
    pub bytes: u64,
    /// Where the stored output ends.
    pub mark: Mark,
    pub progress: Progress,
    /// It ended in a circle of waits.
    pub cycle: bool,
    pub error: Option<String>,
    /// etcd's count of the writes to this record.
    #[serde(skip)]
    pub writes: i64,
}

impl Run {
    pub fn prove(id: u64, submission: &[u8], key: &Key) -> String {
        key.sign("run", &[&id.to_le_bytes(), submission]).to_string()
    }

    pub fn json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a record is plain data")
    }

    pub fn facts(&self, date: u64) -> Facts {
        Facts {
            id: Some(self.id),
            model: self.model.clone(),
            seed: self.seed,
            nodes: self.attempt.as_ref().map_or(0, |attempt| attempt.nodes.len() as u32),
            placement: None,
            parallel: None,
            wall_seconds: self.started.map_or(0, |started| date.saturating_sub(started)) as f64 / 1e3,
            recoveries: self.recoveries,
        }
    }

    /// A replay makes do with the nodes that are left.
    pub fn least_nodes(&self) -> usize {
        if self.attempt.is_some() { 1 } else { self.nodes as usize }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    pub epoch: Epoch,
    pub leader: MemberId,
    pub nodes: Vec<MemberId>,
}

/// Stored gzipped, in pieces.
#[derive(Serialize, Deserialize)]
pub struct Submission {
    pub model: Frozen,
    pub placement: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<tryst_coordinator::Profile>,
}

impl Submission {
    pub fn unpack(packed: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_reader(BufReader::new(GzDecoder::new(packed)))
    }
}
