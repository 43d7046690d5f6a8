//! The records that etcd holds, as JSON: members, runs and submissions.
//!
//! Later versions must read what this one has stored. So never rename a field, and give each new one a
//! default.

use std::collections::BTreeSet;
use std::io::BufReader;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flate2::read::GzDecoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tryst_common::progress::Progress;
use tryst_common::wire::{Epoch, VERSION};
use tryst_coordinator::summary::Facts;
use tryst_formats::ModelSource;
use tryst_runtime::child::Fault;
use tryst_runtime::key::Key;
use tryst_runtime::replay::Mark;
use tryst_runtime::tunnel::MemberId;

use crate::config::{Config, Role};

/// The version of the stored form of a run: its record, its submission and its output.
pub(crate) const FORMAT: u32 = 2;
/// The most characters of a name or an error in a record. Every process loads every record, so they must stay
/// small. The run's summary has the whole text.
const LONGEST_TEXT: usize = 600;

/// Cuts a text to the length that a record may hold.
pub fn truncated(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}

/// The wall-clock time in the form that records use: milliseconds since 1970.
pub fn date() -> u64 {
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
    /// Why a coordinator cannot use the storage, if that has lasted.
    pub storage_problem: Option<String>,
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

/// A member that has gone without being told to.
#[derive(Clone, Serialize, Deserialize)]
pub struct LostMember {
    /// Its last record.
    pub member: Member,
    /// The date at which the leader missed it.
    pub date: u64,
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
    /// Who submitted it, by their own account.
    pub user: String,
    /// What its user calls it.
    pub label: Option<String>,
    /// The parameters and the mapping that the command line set.
    pub settings: String,
    /// The model's `stop_time`.
    pub stop_time: Option<f64>,
    /// The model's limit of iterations.
    pub iterations: Option<u64>,
    /// The time between two checkpoints, if it is not the cluster's.
    pub checkpoint_every: Option<Duration>,
    /// How long it may take from its start, if that is not the cluster's limit.
    pub wall_limit: Option<Duration>,
    /// Set if it is a whole sweep. `nodes` is then the most of its runs that may go on at once.
    pub replications: Option<Replications>,
    /// For a sweep: a name by which the same command finds it again.
    pub sweep: Option<String>,
    /// Whether it is a search, which a cluster treats as a sweep.
    pub is_search: bool,
    /// Whether it is an exploration, which a cluster treats as a sweep whose runs are states.
    pub is_exploration: bool,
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
    /// How many faults have counted against the cluster's limit of `retries` since its last checkpoint.
    pub retries: u32,
    /// How many replays have begun, including those that used up no retry.
    pub recoveries: u32,
    /// Whether the leader has ended its last attempt to give the nodes to another run.
    pub has_made_way: bool,
    /// Why the most recent failed attempt failed.
    pub last_fault: Option<String>,
    /// The latest warning, such as that the run's model time has stood still.
    pub warning: Option<String>,
    /// How many pieces its submission has.
    pub submission_pieces: u64,
    /// The leaders that have stored its output, in order.
    pub writers: Vec<Writer>,
    /// Its last checkpoint and the one before, until it ends.
    pub checkpoints: Vec<StoredCheckpoint>,
    /// How many pieces of output are stored. Any piece beyond these is left from a failed write.
    pub output_pieces: u64,
    /// A hash of those pieces, in order. Records from older versions have none.
    pub output_hash: Option<u64>,
    /// The space that its submission and output take.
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
        let is_replay = self.attempt.is_some() && !self.has_made_way;
        if is_replay || self.replications.is_some() { 1 } else { self.nodes as usize }
    }

    /// Whether its whole submission is in the bucket. That of a run in format 1 is in etcd, until a leader moves it.
    pub(crate) fn is_in_bucket(&self) -> bool {
        self.format >= 2 && self.state != State::Uploading
    }

    /// How much of it is done, from 0 to 1, if that is known.
    pub fn share_done(&self) -> Option<f64> {
        // A run ends at its stop time or its limit of iterations, whichever it has come closer to.
        let shares = [
            (self.state == State::Done).then_some(1.0),
            self.replications.map(|runs| runs.done as f64 / runs.needed as f64),
            self.stop_time.map(|stop| self.progress.time / stop),
            self.iterations.map(|limit| self.progress.iterations as f64 / limit as f64),
        ];
        shares
            .into_iter()
            .flatten()
            .filter(|share| share.is_finite())
            .reduce(f64::max)
            .map(|share| share.min(1.0))
    }

    /// The wall time from its start to its end, or to `date`.
    pub fn duration(&self, date: u64) -> Option<Duration> {
        Some(Duration::from_millis(self.ended.unwrap_or(date).saturating_sub(self.started?)))
    }

    /// Its limit of wall time, if it has reached that by `date`.
    pub(crate) fn exceeded_limit(&self, config: &Config, date: u64) -> Option<Duration> {
        self.wall_limit.or(config.wall_limit).filter(|&limit| self.duration(date) >= Some(limit))
    }
}

/// How far a sweep has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Replications {
    /// How many of its runs are made.
    pub done: u64,
    /// How many it is known to need.
    pub needed: u64,
}

/// A leader that has stored the pieces of a run's output from one of them on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Writer {
    /// The leader's term.
    pub term: i64,
    /// The number of that piece.
    pub first_piece: u64,
}

/// A checkpoint in the bucket.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredCheckpoint {
    /// The name of its folder. A later checkpoint's name sorts after it.
    pub name: String,
    /// How many pieces it has.
    pub pieces: u64,
    /// Their size.
    pub bytes: u64,
    /// Its model time.
    pub time: f64,
    /// The date at which it was stored.
    pub date: u64,
}

/// One try at a run, from its last checkpoint until the run ends or a fault stops it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    /// Tells this attempt's messages from those of all others.
    pub epoch: Epoch,
    /// The coordinator that directs it.
    pub leader: MemberId,
    /// The members that run its actors. A member's position here is its node number in the run.
    pub nodes: Vec<MemberId>,
    /// For a sweep: how many slots it takes on each of those.
    #[serde(default)]
    pub slots: Vec<u32>,
}

impl Attempt {
    /// How many slots it takes on a node.
    pub fn slots_on(&self, node: MemberId) -> u32 {
        let position = self.nodes.iter().position(|&own| own == node);
        position.map_or(0, |position| self.slots.get(position).copied().unwrap_or(1))
    }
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

/// Reads a run's [`Submission`], or that of a sweep, from its concatenated pieces.
pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> serde_json::Result<T> {
    serde_json::from_reader(BufReader::new(GzDecoder::new(packed)))
}
