//! Decides which nodes each queued run gets.
//!
//! Runs are taken in the order submitted. One that does not fit is passed by later ones that do, so no slot stays
//! idle. But those have the slots only on loan: once nothing else keeps the earlier run out, they must make way.

use std::collections::BTreeMap;

use tokio::sync::oneshot;
use tryst_runtime::tunnel::MemberId;

use crate::storage::records::{Attempt, Run};
use crate::storage::view::View;

/// An attempt that is under way.
pub struct Placed {
    pub run: u64,
    pub attempt: Attempt,
    /// The earlier runs that were waiting when it began.
    pub passed: Vec<u64>,
    /// Tells it to give up its nodes. `None` once it has been told.
    pub notice: Option<oneshot::Sender<String>>,
}

impl Placed {
    fn give_notice(&mut self, why: String) {
        if let Some(notice) = self.notice.take() {
            notice.send(why).ok();
        }
    }
}

/// The slots of the ready nodes, during one pass over the queue.
pub struct Slots<'a> {
    view: &'a View,
    /// For each node, how many are taken, or are promised to a run that waits.
    taken: BTreeMap<MemberId, u32>,
}

impl<'a> Slots<'a> {
    pub fn new<'p>(view: &'a View, leader: MemberId, placed: impl Iterator<Item = &'p Placed>) -> Self {
        let mut slots = Self { view, taken: view.ready_for(leader).map(|node| (node.id, 0)).collect() };
        placed.for_each(|placed| slots.take(&placed.attempt));
        slots
    }

    pub fn take(&mut self, attempt: &Attempt) {
        for (&node, taken) in &mut self.taken {
            *taken += attempt.slots_on(node);
        }
    }

    /// It is below 0 while slots that are on loan are promised to another run.
    fn free(&self, node: MemberId) -> i64 {
        i64::from(self.view.members[&node].slots) - i64::from(self.taken[&node])
    }

    pub fn is_any_free(&self) -> bool {
        self.taken.keys().any(|&node| self.free(node) > 0)
    }

    /// The best nodes for a run among those that are `usable`, if there are enough.
    fn pick(&self, run: &Run, usable: impl Fn(MemberId) -> bool) -> Option<Vec<MemberId>> {
        let mut candidates: Vec<_> = self.taken.keys().copied().filter(|&node| usable(node)).collect();
        if candidates.len() < run.fewest_nodes().max(1) {
            return None;
        }
        // Prefer the nodes that the others hear. A dead node's record still claims to hear its peers, and that node must not be
        // picked in place of a live one that no longer hears it.
        let unheard_by =
            |node| self.taken.keys().filter(|&&other| other != node && !self.view.hears(other, node)).count();
        candidates.sort_by_cached_key(|&node| (unheard_by(node), self.free(node) <= 0, self.taken[&node]));
        Some(self.view.pick(&candidates, run.nodes as usize))
            .filter(|nodes| nodes.len() >= run.fewest_nodes().max(1))
    }

    /// The nodes and slots with which a run could start now. A sweep takes all the slots that it can use.
    pub fn find(&self, run: &Run) -> Option<Attempt> {
        let nodes = self.pick(run, |node| self.free(node) > 0)?;
        let mut slots = Vec::new();
        if run.replications.is_some() {
            let mut wanted = run.nodes - nodes.len() as u32;
            for &node in &nodes {
                let more = wanted.min(self.free(node) as u32 - 1);
                wanted -= more;
                slots.push(1 + more);
            }
        }
        Some(Attempt { nodes, slots, ..Attempt::default() })
    }

    /// If only runs that have passed this one keep it out, promises it their slots and tells them to make way.
    pub fn reclaim<'p>(&mut self, run: &Run, placed: impl Iterator<Item = &'p mut Placed>) {
        let mut borrowers: Vec<_> = placed.filter(|placed| placed.passed.contains(&run.id)).collect();
        if borrowers.is_empty() {
            return;
        }
        let lent =
            |node| borrowers.iter().map(|placed| i64::from(placed.attempt.slots_on(node))).sum::<i64>();
        let Some(nodes) = self.pick(run, |node| self.free(node) + lent(node) > 0) else { return };
        borrowers.sort_by_key(|placed| (placed.notice.is_some(), std::cmp::Reverse(placed.run)));
        for node in nodes {
            self.taken.entry(node).and_modify(|taken| *taken += 1);
            let mut lacking = -self.free(node);
            for placed in borrowers.iter_mut().filter(|placed| placed.attempt.slots_on(node) > 0) {
                if lacking > 0 {
                    placed.give_notice(format!("it has made way for run {}", run.id));
                }
                lacking -= i64::from(placed.attempt.slots_on(node));
            }
        }
    }

    /// Has a sweep start again if the free slots would at least double its own. That loses only its runs under way.
    pub fn grow_a_sweep<'p>(&self, mut placed: impl Iterator<Item = &'p mut Placed>) {
        let can_double = |placed: &&mut Placed| {
            let held: u32 = placed.attempt.slots.iter().sum();
            let wanted = self.view.runs.get(&placed.run).map_or(0, |run| {
                run.replications.map_or(0, |runs| runs.needed.saturating_sub(runs.done).min(run.nodes.into()))
            });
            let could_join = |node: &&MemberId| {
                placed.attempt.nodes.iter().all(|own| own == *node || self.view.are_in_touch(*own, **node))
            };
            let free =
                || self.taken.keys().filter(could_join).map(|&node| self.free(node).max(0)).sum::<i64>();
            held > 0 && wanted >= 2 * u64::from(held) && free() >= held.into()
        };
        if let Some(sweep) = placed.find(can_double) {
            sweep.give_notice("it takes up more slots".to_owned());
        }
    }
}
