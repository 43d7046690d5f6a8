//! A process's copy of the small records in etcd, and how changes are applied to it.
//!
//! Members and clients decide everything from this copy, without I/O. The questions that they ask of it are
//! in `members.rs` (who can work with whom), `runs.rs` (what can start, and what has failed) and
//! `retention.rs` (what may be pruned).

mod members;
mod retention;
mod runs;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tryst_runtime::tunnel::MemberId;

use crate::storage::keys::LIVE;
use crate::storage::records::{FORMAT, LostMember, Member, Run};

/// How many members that have gone are remembered, so that messages can still name them.
const REMEMBERED_DEPARTURES: usize = 1024;

/// The coordinator that has won the election.
#[derive(Clone, Copy, PartialEq)]
pub struct Leader {
    /// Its member id.
    pub id: MemberId,
    /// The revision of etcd at which it was elected. Each election gives a later one.
    pub term: i64,
}

/// The cluster as etcd last showed it.
#[derive(Default)]
pub struct View {
    /// Why etcd is not answering. The other fields are current only while this is `None`.
    pub(crate) etcd_error: Option<String>,
    /// etcd has raised its alarm for lack of space, and takes only reads and deletions.
    pub is_over_quota: bool,
    /// `None` during an election, or if no coordinator is up.
    pub leader: Option<Leader>,
    /// The registered coordinators and nodes.
    pub members: BTreeMap<MemberId, Member>,
    /// The runs, by number.
    pub runs: BTreeMap<u64, Run>,
    /// The runs that a later version of tryst stored. This version leaves them alone.
    pub unreadable: BTreeSet<u64>,
    /// The runs that a client has asked to cancel.
    pub cancelled: BTreeSet<u64>,
    /// The runs whose whole result has reached a user.
    pub fetched: BTreeSet<u64>,
    /// The runs that must not be pruned.
    pub kept: BTreeSet<u64>,
    /// The members that have gone without being told to, in the last day.
    pub lost: BTreeMap<MemberId, LostMember>,
    /// The number in the name of the cluster's folder in its storage.
    pub(crate) storage_id: Option<u64>,
    /// Where a leader has found the storage.
    pub(crate) storage_place: Option<String>,
    /// A run's number and a reader's number, for each client that is reading a run.
    pub(crate) readers: BTreeSet<(u64, u64)>,
    /// The last records of members that have gone, the latest first.
    pub(crate) departed: VecDeque<Member>,
}

/// What etcd holds at a key.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The key's value.
    pub value: &'a [u8],
    /// The revision of etcd that created the key.
    pub created: i64,
    /// How often the key has been written since then.
    pub writes: i64,
}

/// The new state of one key. `None` or `false` means that the key has been deleted.
#[derive(Clone)]
pub enum Update {
    /// The leader's key.
    Leader(Option<Leader>),
    /// A member's record.
    Member(MemberId, Option<Box<Member>>),
    /// A run's record.
    Run(u64, Option<Box<Run>>),
    /// A run's record that this version cannot read.
    Unreadable(u64),
    /// The request to cancel a run.
    Cancel(u64, bool),
    /// The note that a run has been fetched.
    Fetched(u64, bool),
    /// The request to keep a run.
    Kept(u64, bool),
    /// The record of a member that was lost.
    Lost(MemberId, Option<Box<LostMember>>),
    /// The id of the storage.
    StorageId(Option<u64>),
    /// The place of the storage.
    StoragePlace(Option<String>),
    /// A reader's key, by the run's number and the reader's.
    Reader((u64, u64), bool),
    /// A key that this version does not know, and ignores.
    Unknown,
}

impl Update {
    /// Decodes a key under `live/`. `entry` is `None` if the key has been deleted.
    pub fn read(key: &str, entry: Option<Entry>) -> Self {
        let key = key.strip_prefix(LIVE).unwrap_or_default();
        let mut parts = key.split('/');
        let folder = parts.next().unwrap_or_default();
        let mut number = || parts.next().and_then(|part| part.parse().ok()).unwrap_or(0);
        let id = number();
        match (folder, entry) {
            ("leader", _) => Self::Leader(entry.and_then(|Entry { value, created, .. }| {
                Some(Leader { id: serde_json::from_slice(value).ok()?, term: created })
            })),
            ("members", Some(Entry { value, .. })) => {
                serde_json::from_slice(value).map_or(Self::Unknown, |member| Self::Member(id, Some(member)))
            }
            ("members", None) => Self::Member(id, None),
            ("runs", Some(Entry { value, writes, .. })) => match serde_json::from_slice::<Run>(value) {
                Ok(run) if run.format <= FORMAT => Self::Run(id, Some(Box::new(Run { id, writes, ..run }))),
                _ => Self::Unreadable(id),
            },
            ("runs", None) => Self::Run(id, None),
            ("cancel", _) => Self::Cancel(id, entry.is_some()),
            ("fetched", _) => Self::Fetched(id, entry.is_some()),
            ("kept", _) => Self::Kept(id, entry.is_some()),
            ("lost", _) => Self::Lost(id, entry.and_then(|entry| serde_json::from_slice(entry.value).ok())),
            ("storage-id", _) => {
                Self::StorageId(entry.and_then(|entry| serde_json::from_slice(entry.value).ok()))
            }
            ("storage-place", _) => {
                Self::StoragePlace(entry.map(|entry| String::from_utf8_lossy(entry.value).into()))
            }
            ("readers", _) => Self::Reader((id, number()), entry.is_some()),
            _ => Self::Unknown,
        }
    }
}

impl View {
    /// Replaces the view with all that etcd now holds, and notes which members have gone meanwhile.
    pub fn refill(&mut self, all: impl IntoIterator<Item = Update>) {
        let Self { members, departed, .. } = std::mem::take(self);
        self.departed = departed;
        for update in all {
            self.apply(update);
        }
        for (id, member) in members {
            if !self.members.contains_key(&id) {
                self.remember_departed(member);
            }
        }
    }

    fn remember_departed(&mut self, departed: Member) {
        self.departed.truncate(REMEMBERED_DEPARTURES);
        self.departed.push_front(departed);
    }

    /// Takes in the change of one key.
    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Leader(leader) => self.leader = leader,
            Update::Member(id, Some(member)) => drop(self.members.insert(id, *member)),
            Update::Member(id, None) => {
                if let Some(member) = self.members.remove(&id) {
                    self.remember_departed(member);
                }
            }
            Update::Run(id, Some(run)) => drop(self.runs.insert(id, *run)),
            Update::Run(id, None) => {
                self.runs.remove(&id);
                self.unreadable.remove(&id);
            }
            Update::Unreadable(id) => drop(self.unreadable.insert(id)),
            Update::Cancel(id, true) => drop(self.cancelled.insert(id)),
            Update::Cancel(id, false) => drop(self.cancelled.remove(&id)),
            Update::Fetched(id, true) => drop(self.fetched.insert(id)),
            Update::Fetched(id, false) => drop(self.fetched.remove(&id)),
            Update::Reader(reader, true) => drop(self.readers.insert(reader)),
            Update::Reader(reader, false) => drop(self.readers.remove(&reader)),
            Update::Kept(id, true) => drop(self.kept.insert(id)),
            Update::Kept(id, false) => drop(self.kept.remove(&id)),
            Update::Lost(id, Some(lost)) => drop(self.lost.insert(id, *lost)),
            Update::Lost(id, None) => drop(self.lost.remove(&id)),
            Update::StorageId(id) => self.storage_id = id,
            Update::StoragePlace(place) => self.storage_place = place,
            Update::Unknown => {}
        }
    }
}
