//! The cluster as etcd last showed it, and what follows from that. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tryst_common::wire::Address;
use tryst_runtime::child::Fault;
use tryst_runtime::seal::{Key, MemberId};
use tryst_runtime::transport::Routes;

use super::config::Config;
use super::keys::LIVE;
use super::records::{Attempt, FORMAT, Member, Phase, Role, Run, State};

const REMEMBERED_DEPARTURES: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub struct Leader {
    pub id: MemberId,
    /// The revision of etcd at which it was elected.
    pub term: i64,
}

#[derive(Default)]
pub struct View {
    /// Why etcd is not answering; `None` while all this is current.
    pub trouble: Option<String>,
    /// etcd has raised its alarm for lack of space, and takes only reads and deletions.
    pub is_over_quota: bool,
    pub leader: Option<Leader>,
    pub members: BTreeMap<MemberId, Member>,
    pub runs: BTreeMap<u64, Run>,
    /// Runs that a later version stored. They are left alone.
    pub unreadable: BTreeSet<u64>,
    pub cancelled: BTreeSet<u64>,
    pub fetched: BTreeSet<u64>,
    /// Each run that is being read, with the number of its reader.
    pub readers: BTreeSet<(u64, u64)>,
    /// Members that are gone, with their last records.
    pub departed: VecDeque<Member>,
}

/// What etcd holds at a key.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub value: &'a [u8],
    /// The revision that created it.
    pub created: i64,
    pub writes: i64,
}

/// A key's new state. With `None` it is gone.
#[derive(Clone)]
pub enum Update {
    Leader(Option<Leader>),
    Member(MemberId, Option<Box<Member>>),
    Run(u64, Option<Box<Run>>),
    Unreadable(u64),
    Cancel(u64, bool),
    Fetched(u64, bool),
    Reader((u64, u64), bool),
    Unknown,
}

impl Update {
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
            ("readers", _) => Self::Reader((id, number()), entry.is_some()),
            _ => Self::Unknown,
        }
    }
}

impl View {
    /// Starts again from all that etcd holds.
    pub fn refill(&mut self, all: impl IntoIterator<Item = Update>) {
        let Self { members, departed, .. } = std::mem::take(self);
        self.departed = departed;
        all.into_iter().for_each(|update| self.apply(update));
        for (id, member) in members {
            if !self.members.contains_key(&id) {
                self.remember(member);
            }
        }
    }

    fn remember(&mut self, departed: Member) {
        self.departed.truncate(REMEMBERED_DEPARTURES);
        self.departed.push_front(departed);
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Leader(leader) => self.leader = leader,
            Update::Member(id, Some(member)) => drop(self.members.insert(id, *member)),
            Update::Member(id, None) => {
                if let Some(member) = self.members.remove(&id) {
                    self.remember(member);
                }
            }
            Update::Run(id, Some(run)) => drop(self.runs.insert(id, *run)),
            Update::Run(id, None) => drop((self.runs.remove(&id), self.unreadable.remove(&id))),
            Update::Unreadable(id) => drop(self.unreadable.insert(id)),
            Update::Cancel(id, true) => drop(self.cancelled.insert(id)),
            Update::Cancel(id, false) => drop(self.cancelled.remove(&id)),
            Update::Fetched(id, true) => drop(self.fetched.insert(id)),
            Update::Fetched(id, false) => drop(self.fetched.remove(&id)),
            Update::Reader(reader, true) => drop(self.readers.insert(reader)),
            Update::Reader(reader, false) => drop(self.readers.remove(&reader)),
            Update::Unknown => {}
        }
    }

    pub fn leading(&self) -> Option<&Member> {
        self.members.get(&self.leader?.id)
    }

    fn last_seen(&self, id: MemberId) -> Option<&Member> {
        self.members.get(&id).or_else(|| self.departed.iter().find(|member| member.id == id))
    }

    pub fn name(&self, id: MemberId) -> String {
        self.last_seen(id).map_or_else(|| format!("member {id}"), |member| member.name.clone())
    }

    pub fn was_told_to_go(&self, id: MemberId) -> bool {
        self.last_seen(id).is_some_and(|member| member.phase != Phase::Serving)
    }

    pub fn hears(&self, listener: MemberId, speaker: MemberId) -> bool {
        self.members.get(&listener).is_some_and(|listener| listener.hears.contains(&speaker))
    }

    pub fn are_in_touch(&self, one: MemberId, other: MemberId) -> bool {
        self.hears(one, other) && self.hears(other, one)
    }

    /// How many members have stopped hearing this one.
    pub fn missed_by(&self, speaker: MemberId) -> usize {
        self.members.values().filter(|listener| listener.misses.contains(&speaker)).count()
    }

    /// Says so if most of the members that heard this one no longer do. The record of a member that has
    /// died stays until its lease ends, and still claims to hear the others.
    pub fn silence_of(&self, member: &Member) -> Option<String> {
        let heard_by = self.members.values().filter(|listener| listener.hears.contains(&member.id)).count();
        (self.missed_by(member.id) > heard_by)
            .then(|| format!("{} has gone silent: it has died, frozen or been cut off", member.name))
    }

    /// The leader, or why there is none to count on.
    pub fn working_leader(&self) -> Result<&Member, String> {
        let leader = self.leading().ok_or("no coordinator leads")?;
        self.silence_of(leader).map_or(Ok(leader), |silence| Err(format!("the leader {silence}")))
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Member> {
        self.members.values().filter(move |member| member.role == role)
    }

    /// The nodes that a coordinator could give work to.
    pub fn ready_for(&self, coordinator: MemberId) -> impl Iterator<Item = &Member> {
        self.with_role(Role::Node)
            .filter(move |node| node.phase == Phase::Serving && self.are_in_touch(coordinator, node.id))
    }

    /// A coordinator that is cut off from every node makes way for one that is not.
    pub fn should_make_way(&self, coordinator: MemberId) -> bool {
        let has_nodes = |id| self.with_role(Role::Node).any(|node| self.are_in_touch(id, node.id));
        !has_nodes(coordinator)
            && self
                .with_role(Role::Coordinator)
                .any(|other| other.phase == Phase::Serving && has_nodes(other.id))
    }

    /// A node's state in a word, and the reason if it is not ready.
    pub fn standing(&self, node: &Member, key: &Key) -> (&'static str, Option<String>) {
        let Some(leader) = self.leading() else {
            return ("unreachable", Some("no coordinator leads".to_owned()));
        };
        let unheard = |from: &Member, to: &Member| {
            Some(format!("{} cannot reach {} at {}", from.name, to.name, to.address))
        };
        if node.phase != Phase::Serving {
            ("draining", Some("it has been told to stop".to_owned()))
        } else if self.are_in_touch(leader.id, node.id) {
            ("ready", None)
        } else if let Some(mismatch) = node.mismatch(key).or_else(|| leader.mismatch(key)) {
            ("refused", Some(mismatch))
        } else if let Some(silence) = self.silence_of(node).or_else(|| self.working_leader().err()) {
            ("unreachable", Some(silence))
        } else {
            (
                "unreachable",
                if self.hears(node.id, leader.id) { unheard(node, leader) } else { unheard(leader, node) },
            )
        }
    }

    /// Up to `wanted` of the candidates that are all in touch, preferring the earlier.
    pub fn pick(&self, candidates: &[MemberId], wanted: usize) -> Vec<MemberId> {
        let mut best = Vec::new();
        for first in 0..candidates.len() {
            let mut picked = Vec::new();
            for &node in candidates[first..].iter().chain(&candidates[..first]) {
                if picked.len() < wanted && picked.iter().all(|&other| self.are_in_touch(node, other)) {
                    picked.push(node);
                }
            }
            if picked.len() == wanted.min(candidates.len()) {
                return picked;
            } else if picked.len() > best.len() {
                best = picked;
            }
        }
        best
    }

    pub fn fault_in(&self, attempt: &Attempt) -> Option<Fault> {
        let all = || attempt.nodes.iter().copied().chain([attempt.leader]);
        let present = || all().filter_map(|id| self.members.get(&id));
        let blame = |id, what: &str| Fault {
            why: format!("{} {what}", self.name(id)),
            is_asked_for: self.was_told_to_go(id),
        };
        let leaving = present()
            .filter(|member| member.phase == Phase::Leaving)
            .map(|member| blame(member.id, "was told to stop"));
        let gone = all().filter(|id| !self.members.contains_key(id)).map(|id| blame(id, "is gone"));
        let silent = present().flat_map(|listener| {
            let unheard = all().filter(|id| *id != listener.id && !listener.hears.contains(id));
            unheard.map(|id| blame(id, &format!("is no longer heard by {}", listener.name)))
        });
        let reported = present().flat_map(|member| {
            let own = member.faults.iter().filter(|(epoch, _)| *epoch == attempt.epoch);
            own.map(|(_, fault)| Fault { why: format!("on {}, {}", member.name, fault.why), ..*fault })
        });
        leaving.chain(gone).chain(silent).chain(reported).min_by_key(|fault| !fault.is_asked_for)
    }

    /// `None` if one of its members is gone.
    pub fn routes(&self, attempt: &Attempt, config: &Config) -> Option<Routes> {
        let all =
            (0..).map(Address::Node).zip(&attempt.nodes).chain([(Address::Coordinator, &attempt.leader)]);
        let members = all.map(|(process, id)| Some((process, (*id, self.members.get(id)?.address.clone()))));
        // Longer than a probe's, so that the probes say first who is cut off.
        Some(Routes {
            key: config.key,
            members: members.collect::<Option<_>>()?,
            patience: 2 * config.timeout,
        })
    }

    /// The runs under way, unless their leader has been deposed.
    pub fn attempts(&self) -> impl Iterator<Item = (u64, &Attempt)> {
        let running = self.runs.values().filter(|run| run.state == State::Running);
        let attempts = running.filter_map(|run| Some((run.id, run.attempt.as_ref()?)));
        attempts.filter(|(_, attempt)| self.leader.is_some_and(|leader| leader.term == attempt.epoch.term))
    }

    /// Tells the queued runs that need only free slots from those that lack nodes, or room in the store.
    /// A run that has begun goes on without room.
    pub fn startable(&self, leader: MemberId) -> impl Fn(&Run) -> bool + use<> {
        let ready: Vec<_> = self.ready_for(leader).map(|node| node.id).collect();
        let most_nodes = self.pick(&ready, usize::MAX).len();
        let has_room = self.crowding().is_none();
        move |run| run.least_nodes() <= most_nodes && (has_room || run.attempt.is_some())
    }

    pub fn why_waiting(&self, run: &Run) -> Option<String> {
        let is_new = run.state == State::Queued && run.attempt.is_none();
        if (is_new || self.is_over_quota)
            && let Some(lack) = self.lack_of_room()
        {
            return Some(format!("room, since {lack}"));
        }
        let Ok(leader) = self.working_leader() else { return Some("a coordinator".to_owned()) };
        let ready: Vec<_> = self.ready_for(leader.id).map(|node| node.id).collect();
        (run.state == State::Queued).then(|| {
            match (run.least_nodes(), self.pick(&ready, run.least_nodes()).len()) {
                (1, 0) => "a node".to_owned(),
                (least, usable) if usable < least => format!("{least} nodes, with {usable} ready"),
                _ => "its turn".to_owned(),
            }
        })
    }
}
