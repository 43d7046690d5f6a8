//! The records that etcd holds, as JSON: members, runs and submissions.
//!
//! Later versions must read what this one has stored. So never rename a field, and give each new one a
//! default.

use std::collections::BTreeSet;
use std::io::BufReader;
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use tryst_common::progress::Progress;
use tryst_common::wire::{Epoch, VERSION};
use tryst_coordinator::summary::Facts;
use tryst_formats::ModelSource;
use tryst_runtime::child::Fault;
use tryst_runtime::replay::Mark;
use tryst_runtime::seal::{Key, MemberId};

use crate::config::{Config, Role};

/// The version of the stored form of a run: its record, its submission and its output.
pub(crate) const FORMAT: u32 = 1;
/// The most characters of a name or an error in a record. Every process loads every record, so they must stay
/// small. The run's summary has the whole text.
const LONGEST_TEXT: usize = 600;

/// Cuts a text to the length that a record may hold.
pub fn truncated(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}

/// The wall-clock time in the form that records use: milliseconds since 1970.
pub(crate) fn date() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// How far a member has come in shutting down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It takes new work.
    #[default]
    Serving,
    /// It has been told to stop. It finishes its work, and takes no more.
    Draining,
    /// It is exiting, and gives up any work that it still has.
    Leaving,
}

/// The record of a coordinator or a node. etcd deletes it when the member's lease ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    /// Drawn at random at each start, so a restarted process is a new member.
    pub id: MemberId,
    /// Whether it is a coordinator or a node.
    pub role: Role,
    /// What logs and `tryst status` call it.
    pub name: String,
    /// The host and port at which other members reach it.
    pub address: String,
    /// The address of its HTTP port.
    pub metrics: String,
    /// Its version of tryst.
    pub version: String,
    /// Its id, signed with the shared key. Others check this to learn whether they have the same key.
    pub proof: String,
    /// How many runs a node serves at once. 0 for a coordinator.
    pub slots: u32,
    /// A coordinator's `keep_size`, so that clients and the leader agree on when the store is full.
    pub keep_bytes: Option<u64>,
    /// Whether it is shutting down.
    pub phase: Phase,
    /// The members whose probes reach it.
    pub hears: BTreeSet<MemberId>,
    /// The members whose probes once reached it, and no longer do.
    pub misses: BTreeSet<MemberId>,
    /// The attempts in which this node's worker has failed, and why. This is how the leader learns of it.
    pub faults: Vec<(Epoch, Fault)>,
}

impl Member {
    /// The record of a member that has just started. The caller fills in the addresses.
    pub fn new(id: MemberId, role: Role, name: &str, config: &Config) -> Self {
        Self {
            id,
            role,
            name: truncated(name),
            version: VERSION.to_owned(),
            proof: Self::proof_of(id, &config.key),
            slots: if role == Role::Node { config.slots } else { 0 },
            keep_bytes: (role == Role::Coordinator).then_some(config.keep_bytes),
            ..Self::default()
        }
    }

    fn proof_of(id: MemberId, key: &Key) -> String {
        key.sign("member", &[&id.to_le_bytes()]).to_string()
    }

    /// Why a process with this `key` cannot work with the member, if it cannot: the version or the key
    /// differs.
    pub fn mismatch(&self, key: &Key) -> Option<String> {
        if self.version != VERSION {
            Some(format!(
                "{} is tryst {} and this is tryst {VERSION}; install the same on both",
                self.name, self.version
            ))
        } else {
            (self.proof != Self::proof_of(self.id, key))
                .then(|| format!("{} has another shared key than this process", self.name))
        }
    }
}

/// Where a run is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A client is still storing the submission.
    #[default]
    Uploading,
    /// It waits for nodes, for its first attempt or for a replay.
    Queued,
    /// An attempt is under way.
    Running,
    /// It came to an orderly end.
    Done,
    /// An actor failed, or a limit was hit.
    Failed,
    /// The cluster could not load the model.
    Refused,
    /// The cluster failed: the retries are used up, or a replay diverged.
    Abandoned,
    /// A client cancelled it.
    Cancelled,
}

impl State {
    pub(crate) const ALL: [Self; 8] = [
        Self::Uploading,
        Self::Queued,
        Self::Running,
        Self::Done,
        Self::Failed,
        Self::Refused,
        Self::Abandoned,
        Self::Cancelled,
    ];

    /// Whether the state is final.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Uploading | Self::Queued | Self::Running)
    }

    /// The state as listings and metrics spell it.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// The record of a run. Its dates are in milliseconds since 1970.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The version of the format that it was stored in.
    pub format: u32,
    /// The run's number.
    pub id: u64,
    /// The model's name.
    pub model: String,
    /// The model's seed.
    pub seed: u64,
    /// How many nodes the client asked for.
    pub nodes: u32,
    /// Whether notified events are stored with the output.
    pub trace: bool,
    /// If a sweep submitted the run: a name made of the sweep's folder, the point and the seed.
    pub sweep: Option<String>,
    /// The run's number and submission, signed with the shared key. The leader runs nothing without it.
    pub proof: String,
    /// Where it is in its life.
    pub state: State,
    /// The date of its submission.
    pub submitted: u64,
    /// The date at which its first attempt began.
    pub started: Option<u64>,
    /// The date at which it reached a final state.
    pub ended: Option<u64>,
    /// The latest attempt, which may be over.
    pub attempt: Option<Attempt>,
    /// How many faults have counted against the cluster's limit of `retries`.
    pub retries: u32,
    /// How many replays have begun, including those that used up no retry.
    pub recoveries: u32,
    /// Why the most recent failed attempt failed.
    pub last_fault: Option<String>,
    /// The warning that the run's model time has stood still, if there has been one.
    pub warning: Option<String>,
    /// How many pieces of output are stored. Any piece beyond these is left from a failed write.
    pub output_pieces: u64,
    /// A hash of those pieces, in order. Records from older versions have none.
    pub output_hash: Option<u64>,
    /// The space that its submission and output take in etcd.
    pub bytes: u64,
    /// The count and hash of the output stored so far, which a replay must reproduce.
    pub mark: Mark,
    /// The model time and the counts that the director last reported.
    pub progress: Progress,
    /// Whether it ended in a circle of waits.
    pub cycle: bool,
    /// What went wrong, if the run ended badly.
    pub error: Option<String>,
    /// etcd's count of the writes to this record.
    #[serde(skip)]
    pub writes: i64,
}

impl Run {
    /// The value that [`Self::proof`] must have.
    pub(crate) fn proof_of(id: u64, submission: &[u8], key: &Key) -> String {
        key.sign("run", &[&id.to_le_bytes(), submission]).to_string()
    }

    /// The record as it is stored.
    pub(crate) fn json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a record is plain data")
    }

    /// What the summary says of how the run was carried out, if it ends at `date`.
    pub fn facts(&self, date: u64) -> Facts {
        Facts {
            threads: None,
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

    /// The fewest nodes on which the next attempt may start. A replay makes do with the nodes that are left.
    pub(crate) fn fewest_nodes(&self) -> usize {
        if self.attempt.is_some() { 1 } else { self.nodes as usize }
    }
}

/// One try at a run, from time 0 until the run ends or a fault stops it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    /// Tells this attempt's messages from those of all others.
    pub epoch: Epoch,
    /// The coordinator that directs it.
    pub leader: MemberId,
    /// The members that run its actors. A member's position here is its node number in the run.
    pub nodes: Vec<MemberId>,
}

/// All that a director needs to load a run's model. It is stored as gzipped JSON, in pieces.
#[derive(Serialize, Deserialize)]
pub struct Submission {
    /// The model, with a copy of each file that it reads.
    pub model: ModelSource,
    /// The value of `--placement`.
    pub placement: String,
    /// The contents of `--profile`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<tryst_coordinator::Profile>,
}

impl Submission {
    /// Reads a submission from its concatenated pieces.
    pub fn unpack(packed: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_reader(BufReader::new(GzDecoder::new(packed)))
    }
}
