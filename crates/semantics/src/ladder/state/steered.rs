//! The ladder of a run that follows a schedule, or that the explorer makes.

use tryst_common::rungs::{Instant, Pending, Rung};

use super::{Ladder, post};
use crate::guide::Guide;
use crate::ladder::steered_round::{self, OtherWork, RoundStep};

impl Ladder {
    /// Whether the run has taken as many rungs as its schedule allows.
    pub fn is_at_end_of_schedule(&self) -> bool {
        self.metro.steering.as_ref().is_some_and(|steering| steering.end.is_some_and(|end| self.rungs >= end))
    }

    /// The guide of a run that has a schedule. Once it is asked for, it picks in place of that.
    pub fn guide(&mut self) -> &mut Guide {
        self.metro
            .steering
            .as_mut()
            .expect("only a run with a schedule is guided")
            .guide
            .get_or_insert_default()
    }

    /// The steps that the next rung could take, if that is a round. `pending` is the work of all nodes.
    pub fn round_steps(&mut self, pending: Pending) -> Vec<RoundStep> {
        if self.contenders.is_empty() || self.last_rung == Rung::Change {
            return Vec::new();
        }
        let mut contenders: Vec<_> = self.contenders.values().flatten().collect();
        contenders.sort_unstable_by_key(|contender| contender.chooser.id);
        let other = OtherWork { in_round: pending.round, in_lower_rungs: !self.is_at_rest() };
        steered_round::list(&contenders, other).unwrap_or_else(|tangled| self.give_up(tangled))
    }

    /// Takes the one step that the schedule picks, and says whether that makes a round.
    pub(super) fn steer_round(&mut self, pending: Pending) -> bool {
        let steps = self.round_steps(pending);
        let Some(steering) = &mut self.metro.steering else { return false };
        let picked = steering.pick_among(steps.iter().map(|own| &own.step), self.instant.time);
        let decide = |actor, decision| post(&mut self.decisions, &self.homes, actor, decision);
        picked.is_some_and(|picked| steps[picked].carry_out(decide))
    }

    /// Whether the solvers, the composites and the changes of topology have nothing to do at this time. Only then
    /// can the ladder be saved.
    pub fn is_at_rest(&self) -> bool {
        self.changes.is_empty()
            && self.last_rung != Rung::Change
            && self.metro.is_at_rest()
            && self.csp_composites.is_at_rest()
    }

    /// Whether the next climb is sure to end the run.
    pub fn is_ending(&self) -> bool {
        self.failure.is_some() || self.end.is_some() || self.has_reached_iteration_limit()
    }

    /// Puts a ladder that has been restored, or that holds nothing but contenders, at an instant of a run.
    pub fn rewind(&mut self, instant: Instant) {
        self.instant = instant;
        self.last_rung = Rung::Start;
        self.contenders.clear();
        self.decisions.clear();
        self.failure = None;
        self.end = None;
        while let Some((composite, change)) = self.metro.take_hold_change() {
            self.csp_composites.change_holds(composite, change);
        }
    }
}
