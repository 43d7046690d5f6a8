//! The rungs that a node takes by itself, while the ladder has delegated that to it.

use tryst_common::model::NodeId;
use tryst_common::rungs::{Delegation, Instant, Pending, Rung};
use tryst_common::setup::{Islands, SharedTime};
use tryst_common::time::Ticks;

/// How far this node may go without the ladder, and how far it has gone.
#[derive(Default)]
pub struct Solo {
    delegation: Option<Delegation>,
    node: NodeId,
    /// How far islands can run apart, if the node is one.
    islands: Option<Islands>,
    /// If the node is an island: the first time that its present window does not reach.
    window_end: Ticks,
    /// The rungs that this node took without the ladder, and how many of them were not rounds.
    rungs: u64,
    time_deadlocks: u64,
}

impl Solo {
    pub fn new(node: NodeId, islands: Option<Islands>) -> Self {
        Self { node, islands, ..Self::default() }
    }

    #[inline(always)]
    pub fn delegation(&self) -> Option<Delegation> {
        self.delegation
    }

    #[inline(always)]
    pub fn set_delegation(&mut self, delegation: Option<Delegation>) {
        self.delegation = delegation;
    }

    #[inline]
    pub fn window_end(&self) -> Ticks {
        self.window_end
    }

    #[inline]
    pub fn set_window_end(&mut self, end: Ticks) {
        self.window_end = end;
    }

    /// The rungs that this node took without the ladder.
    pub fn rungs(&self) -> u64 {
        self.rungs
    }

    /// How many of those rungs came when only time could make anything happen.
    pub fn time_deadlocks(&self) -> u64 {
        self.time_deadlocks
    }

    /// Counts and gives the ladder's next rung, if the delegation covers it. Otherwise the delegation ends.
    #[inline(always)]
    pub fn next_rung(&mut self, pending: Pending, now: &Instant, horizon: Ticks) -> Option<(Rung, Instant)> {
        match pending.climb(now, None) {
            Some((rung, instant)) if rung == Rung::Round || instant.time < horizon => {
                self.rungs += 1;
                self.time_deadlocks += u64::from(rung != Rung::Round);
                Some((rung, instant))
            }
            _ => {
                self.delegation = None;
                None
            }
        }
    }

    /// Another node is told of something, and so may have work. Only an island can go on without waiting for it.
    #[inline(always)]
    pub fn note_notice(&mut self) {
        if self.islands.is_none() {
            self.delegation = None;
        }
    }

    /// A value that reaches another island at this time could have an effect here a lookahead later.
    #[inline]
    pub fn expect_answer(&mut self, peer: NodeId, arrival: Ticks) {
        let Some(islands) = &self.islands else { return };
        let answer = islands.shared_time(peer, arrival) + SharedTime::from(islands.lookahead);
        self.window_end = self.window_end.min(islands.own_time(self.node, answer));
        if let Some(delegation) = &mut self.delegation {
            delegation.horizon = delegation.horizon.min(self.window_end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delegated(lookahead: Option<Ticks>) -> Solo {
        let delegation = Some(Delegation { horizon: 100, until_output: false });
        Solo {
            delegation,
            window_end: 100,
            ..Solo::new(0, lookahead.map(|lookahead| Islands { lookahead, ..Islands::default() }))
        }
    }

    #[test]
    fn at_its_horizon_a_node_takes_only_rounds() {
        let (mut solo, now) = (delegated(None), Instant::at(100));
        let pending = Pending { round: true, settle: true, wake: Some(101) };
        assert_eq!(solo.next_rung(pending, &now, 100).map(|(rung, _)| rung), Some(Rung::Round));
        assert!(solo.next_rung(Pending { round: false, ..pending }, &now, 100).is_none());
        assert!(solo.delegation().is_none());
    }

    #[test]
    fn after_a_notice_only_an_island_goes_on_and_only_until_an_answer_could_come() {
        let horizons = [None, Some(10)].map(|lookahead| {
            let mut solo = delegated(lookahead);
            solo.note_notice();
            solo.expect_answer(1, 30);
            solo.delegation().map(|delegation| delegation.horizon)
        });
        assert_eq!(horizons, [None, Some(40)]);
    }
}
