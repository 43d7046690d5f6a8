//! A node's part in each rung of the ladder, and what it tells the ladder in return.

use std::mem::take;

use tryst_common::model::{ChannelId, NodeId};
use tryst_common::results::{OutputItem, Tally};
use tryst_common::rungs::{Delegation, Instant, Pending, Rung};
use tryst_common::time::{END_OF_TIME, Ticks};
use tryst_common::totals::TotalChange;
use tryst_common::wire::{Decision, NodeCounts, NodeStatus, Notice};
use tryst_semantics::ladder::Ladder;

use super::Kernel;

impl Kernel {
    /// Goes on to an instant that the ladder or another node has named.
    #[inline(always)]
    pub(crate) fn enter(&mut self, instant: Instant) {
        if instant.time != self.instant.time && !self.can_advance_to(&instant) {
            let (from, to) = (self.instant.time, instant.time);
            return self.reject(format_args!("time is to go from tick {from} to {to}"));
        }
        self.begin_instant(instant);
    }

    /// Time never goes back, and passes a timer only as the run closes.
    #[inline]
    fn can_advance_to(&self, instant: &Instant) -> bool {
        let limit = self.timers.pending(self.instant.time).wake.unwrap_or(END_OF_TIME);
        instant.time > self.instant.time
            && (instant.time <= limit || *instant == Instant::after_all_at(instant.time))
    }

    /// Goes on to an instant that needs no check, since this node has come to it by itself.
    #[inline(always)]
    pub(crate) fn begin_instant(&mut self, instant: Instant) {
        self.instant = instant;
        self.statistics.note_time(instant.time);
        self.processes.refuel();
    }

    /// Does this node's part of a rung, and leaves `decisions` empty. No process runs until all of it is done.
    #[inline]
    pub(crate) fn take_rung(&mut self, rung: Rung, decisions: &mut Vec<(NodeId, Decision)>) {
        self.do_own_part(rung);
        if !decisions.is_empty() {
            for (_, decision) in decisions.drain(..) {
                self.apply_decision(decision, rung == Rung::Change);
            }
        }
    }

    /// Does what a rung needs no decision for.
    #[inline(always)]
    fn do_own_part(&mut self, rung: Rung) {
        match rung {
            Rung::Start => self.start(),
            Rung::Round => self.take_round(),
            Rung::Iteration | Rung::Change | Rung::Firing | Rung::Dispatch => {}
            Rung::Rejoin => self.rejoin(),
            Rung::Settle => self.settle(),
            Rung::Advance => self.wake_due(),
        }
    }

    #[cold]
    fn start(&mut self) {
        if !self.processes.start_all(|actor| self.model.group_of(actor).csp_composite.is_some()) {
            self.reject(format_args!("the run is to start a second time"));
        }
    }

    /// Prepares the next round, and says whether this node has work of its own in it.
    #[inline(always)]
    fn prepare_round(&mut self) -> bool {
        if self.is_steered() {
            self.prepare_steered_round();
        }
        (!self.is_steered() && self.choices.has_candidates() && self.prepare_choices())
            || self.processes.is_any_out_of_fuel()
            || self.has_overlong_backlog()
    }

    /// Commits the choices that this node decides, and releases the processes that ran out of fuel.
    #[inline(never)]
    fn take_round(&mut self) {
        self.judge_backlogs();
        self.commit_prepared();
        self.processes.release_out_of_fuel();
    }

    /// With nothing to run: takes the next rung, if the ladder has delegated that, and says so. Otherwise
    /// the delegation ends.
    #[inline(always)]
    pub(crate) fn climb_alone(&mut self) -> bool {
        let Some(Delegation { horizon, until_output }) = self.solo.delegation() else { return false };
        let must_report = self.outbox.has_ladder_input() || (until_output && self.outbox.has_items());
        let has_round = !must_report && self.prepare_round();
        // Preparing a round can find choices that only the ladder can decide.
        if must_report || self.outbox.has_ladder_input() {
            self.solo.set_delegation(None);
            return false;
        }
        // Nothing else matters while there is a round, so the timers are not asked then.
        let pending = if has_round {
            Pending { round: true, ..Pending::default() }
        } else {
            self.timers.pending(self.instant.time)
        };
        let Some((rung, instant)) = self.solo.next_rung(pending, &self.instant, horizon) else {
            return false;
        };
        self.begin_instant(instant);
        self.do_own_part(rung);
        true
    }

    /// Lets this node take rungs by itself, or with `None` stops that.
    #[inline]
    pub(crate) fn set_delegation(&mut self, delegation: Option<Delegation>) {
        self.solo.set_delegation(delegation);
    }

    /// For an island: the first time that its present window does not reach. Sending a value can bring it nearer.
    #[inline]
    pub(crate) fn window_end(&self) -> Ticks {
        self.solo.window_end()
    }

    #[inline]
    pub(crate) fn set_window_end(&mut self, end: Ticks) {
        self.solo.set_window_end(end);
    }

    /// With nothing to run: what this node would do if the others were quiescent too.
    #[inline]
    pub(crate) fn status(&mut self) -> NodeStatus {
        let round = self.prepare_round();
        let mut status = self.partial_status();
        status.pending.round = round;
        status.ladder_input = self.outbox.take_ladder_input().map(|input| Box::new(take(input)));
        status
    }

    /// With nothing to run: gives an island's own ladder its input, and returns the node's work.
    #[inline]
    pub(crate) fn inform(&mut self, ladder: &mut Ladder) -> Pending {
        let round = self.prepare_round();
        ladder.follow(&self.instant);
        ladder.drop_all_contenders();
        if let Some(input) = self.outbox.take_ladder_input() {
            ladder.take_input(0, input);
        }
        Pending { round, ..self.timers.pending(self.instant.time) }
    }

    /// The part of a status that can be taken at any time.
    #[inline]
    pub(crate) fn partial_status(&self) -> NodeStatus {
        NodeStatus {
            instant: self.instant,
            pending: self.timers.pending(self.instant.time),
            ladder_input: None,
        }
    }

    /// How many processes have not finished, and how many of those will go on by themselves.
    #[inline]
    pub(crate) fn census(&self) -> [i64; 2] {
        [self.processes.active() as i64, self.timers.delayed() as i64]
    }

    /// For monitoring: what this node has done so far.
    #[inline]
    pub(crate) fn counts(&self) -> NodeCounts {
        let Tally { transfers, remote_transfers, .. } = self.tally;
        let (rungs, time_deadlocks) = (self.solo.rungs(), self.solo.time_deadlocks());
        NodeCounts { transfers, remote_transfers, rungs, time_deadlocks, ..NodeCounts::default() }
    }

    /// The notices for other nodes, in the order made.
    #[inline]
    pub(crate) fn take_notices(&mut self) -> Vec<(NodeId, ChannelId, Notice)> {
        self.outbox.take_notices()
    }

    pub(crate) fn has_output(&self) -> bool {
        self.outbox.has_items()
    }

    /// The bytes of output that wait to leave, roughly.
    pub fn unsent_output(&self) -> usize {
        self.outbox.item_weight()
    }

    /// Whether the output so far is too much to wait for the next report.
    #[inline]
    pub(crate) fn has_heavy_output(&self) -> bool {
        self.outbox.has_heavy_items()
    }

    #[inline]
    pub(crate) fn take_output(&mut self) -> Vec<OutputItem> {
        self.outbox.take_items()
    }

    /// How the sums of levels have changed since the last call, if this node is one of several.
    #[inline]
    pub(crate) fn take_total_changes(&mut self) -> Vec<TotalChange> {
        self.statistics.take_total_changes()
    }
}
