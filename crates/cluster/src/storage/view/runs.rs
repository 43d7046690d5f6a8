//! What the view says about runs: which can start, which are under way, and which have met a fault.

use tryst_common::wire::Address;
use tryst_runtime::child::Fault;
use tryst_runtime::sockets::Routes;
use tryst_runtime::tunnel::MemberId;

use super::View;
use crate::config::Config;
use crate::storage::records::{Attempt, Phase, Run, State};

impl View {
    /// Why an attempt cannot go on, if one of its members is stopping, has gone, is cut off or reports a
    /// fault. Of several faults it prefers one that an operator caused, since that uses up no retry.
    pub(crate) fn fault_in(&self, attempt: &Attempt) -> Option<Fault> {
        let all = || attempt.nodes.iter().copied().chain([attempt.leader]);
        let present = || all().filter_map(|id| self.members.get(&id));
        let blame = |id, what: &str| Fault {
            why: format!("{} {what}", self.name(id)),
            is_asked_for: self.was_told_to_stop(id),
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

    /// The addresses at which an attempt's processes reach each other. `None` if one of its members has gone.
    pub(crate) fn routes(&self, attempt: &Attempt, config: &Config) -> Option<Routes> {
        let all =
            (0..).map(Address::Node).zip(&attempt.nodes).chain([(Address::Coordinator, &attempt.leader)]);
        let members = all.map(|(process, id)| Some((process, (*id, self.members.get(id)?.address.clone()))));
        // Connections wait longer than probes do, so that the probes notice a cut first and can name the
        // member.
        Some(Routes {
            key: config.key,
            members: members.collect::<Option<_>>()?,
            connect_timeout: 2 * config.timeout,
        })
    }

    /// Each running run's number and attempt, leaving out attempts that a deposed leader began.
    pub fn attempts(&self) -> impl Iterator<Item = (u64, &Attempt)> {
        let running = self.runs.values().filter(|run| run.state == State::Running);
        let attempts = running.filter_map(|run| Some((run.id, run.attempt.as_ref()?)));
        attempts.filter(|(_, attempt)| self.leader.is_some_and(|leader| leader.term == attempt.epoch.term))
    }

    /// Returns a test of whether a queued run needs nothing but free slots. One that fails the test lacks
    /// nodes, or room in the store. A replay needs no room, since its run has already begun.
    pub(crate) fn startable(&self, leader: MemberId) -> impl Fn(&Run) -> bool + use<> {
        let ready: Vec<_> = self.ready_for(leader).map(|node| node.id).collect();
        let most_nodes = self.pick(&ready, usize::MAX).len();
        let has_room = self.why_results_fill_store().is_none();
        move |run| run.fewest_nodes() <= most_nodes && (has_room || run.attempt.is_some())
    }

    /// What an unfinished run waits for, as the words that follow "waits for". `None` if nothing holds it up.
    pub fn why_waiting(&self, run: &Run) -> Option<String> {
        if let Some(problem) = self.storage_problem() {
            return Some(problem);
        }
        let is_new = run.state == State::Queued && run.attempt.is_none();
        if (is_new || self.is_over_quota)
            && let Some(lack) = self.why_full()
        {
            return Some(format!("room, since {lack}"));
        }
        let Ok(leader) = self.working_leader() else { return Some("a coordinator".to_owned()) };
        let ready: Vec<_> = self.ready_for(leader.id).map(|node| node.id).collect();
        (run.state == State::Queued).then(|| {
            match (run.fewest_nodes(), self.pick(&ready, run.fewest_nodes()).len()) {
                (1, 0) => "a node".to_owned(),
                (least, usable) if usable < least => format!("{least} nodes, with {usable} ready"),
                _ => "its turn".to_owned(),
            }
        })
    }
}
