//! What the view says about members: who leads, who hears whom, and which nodes can take work.
//!
//! One member *hears* another while the other's probes reach it. Two are *in touch* if each hears the other.

use tryst_runtime::key::Key;
use tryst_runtime::tunnel::MemberId;

use super::View;
use crate::config::Role;
use crate::storage::records::{Member, Phase};

impl View {
    /// The leader's record.
    pub fn leading(&self) -> Option<&Member> {
        self.members.get(&self.leader?.id)
    }

    /// A member's record, even if the member has gone.
    fn last_seen(&self, id: MemberId) -> Option<&Member> {
        self.members.get(&id).or_else(|| self.departed.iter().find(|member| member.id == id))
    }

    pub(crate) fn name(&self, id: MemberId) -> String {
        self.last_seen(id).map_or_else(|| format!("member {id}"), |member| member.name.clone())
    }

    /// Whether the member is stopping, or has stopped, because of a signal rather than a fault.
    pub(crate) fn was_told_to_stop(&self, id: MemberId) -> bool {
        self.last_seen(id).is_some_and(|member| member.phase != Phase::Serving)
    }

    pub(crate) fn hears(&self, listener: MemberId, speaker: MemberId) -> bool {
        self.members.get(&listener).is_some_and(|listener| listener.hears.contains(&speaker))
    }

    pub(crate) fn are_in_touch(&self, one: MemberId, other: MemberId) -> bool {
        self.hears(one, other) && self.hears(other, one)
    }

    /// How many members once heard `speaker` and no longer do.
    pub(crate) fn count_missing(&self, speaker: MemberId) -> usize {
        self.members.values().filter(|listener| listener.misses.contains(&speaker)).count()
    }

    /// A message, if most of the members that once heard this one no longer do.
    ///
    /// The member's own record cannot tell: after its death that stays until the lease expires, and still
    /// claims to hear the others.
    pub fn why_silent(&self, member: &Member) -> Option<String> {
        let heard_by = self.members.values().filter(|listener| listener.hears.contains(&member.id)).count();
        (self.count_missing(member.id) > heard_by)
            .then(|| format!("{} has gone silent: it has died, frozen or been cut off", member.name))
    }

    /// The leader's record, or an error if there is no leader or it has gone silent.
    pub fn working_leader(&self) -> Result<&Member, String> {
        let leader = self.leading().ok_or("no coordinator leads")?;
        self.why_silent(leader).map_or(Ok(leader), |silence| Err(format!("the leader {silence}")))
    }

    pub(crate) fn with_role(&self, role: Role) -> impl Iterator<Item = &Member> {
        self.members.values().filter(move |member| member.role == role)
    }

    /// The nodes that a coordinator could give work to.
    pub(crate) fn ready_for(&self, coordinator: MemberId) -> impl Iterator<Item = &Member> {
        self.with_role(Role::Node)
            .filter(move |node| node.phase == Phase::Serving && self.are_in_touch(coordinator, node.id))
    }

    /// Whether this coordinator is in touch with no node while another is, and so should let the other lead.
    pub(crate) fn should_step_aside(&self, coordinator: MemberId) -> bool {
        let has_nodes = |id| self.with_role(Role::Node).any(|node| self.are_in_touch(id, node.id));
        !has_nodes(coordinator)
            && self
                .with_role(Role::Coordinator)
                .any(|other| other.phase == Phase::Serving && has_nodes(other.id))
    }

    /// A node's state as `tryst status` and the metrics spell it, and the reason if it is not `ready`.
    pub fn node_state(&self, node: &Member, key: &Key) -> (&'static str, Option<String>) {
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
        } else if let Some(silence) = self.why_silent(node).or_else(|| self.working_leader().err()) {
            ("unreachable", Some(silence))
        } else {
            (
                "unreachable",
                if self.hears(node.id, leader.id) { unheard(node, leader) } else { unheard(leader, node) },
            )
        }
    }

    /// Picks up to `wanted` candidates that are all in touch with each other, preferring the earlier ones. It
    /// tries a greedy choice from each starting point, and so may miss the largest such set.
    pub(crate) fn pick(&self, candidates: &[MemberId], wanted: usize) -> Vec<MemberId> {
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

    /// Whether a member of the same name and role is registered, as after a restart.
    pub fn is_back(&self, gone: &Member) -> bool {
        self.with_role(gone.role).any(|member| member.name == gone.name)
    }
}
