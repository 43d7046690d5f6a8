//! Climbing the ladder alone. A node that has leave takes the rungs that need nobody else.

use tryst_common::rungs::{Delegation, Instant, Rung};
use tryst_common::time::Ticks;

use super::Kernel;

impl Kernel {
    /// With nothing to run: takes the next rung and says so, or else gives up the leave.
    #[inline(always)]
    pub fn climb_alone(&mut self) -> bool {
        let Some(Delegation { horizon, until_output }) = self.delegation else { return false };
        let is_free = self.ladder_input.is_none() && (!until_output || self.lines.is_empty());
        let has_round = is_free && self.has_round();
        if !is_free || self.ladder_input.is_some() {
            self.delegation = None;
            return false;
        }
        if has_round {
            self.enter(self.instant.after(Rung::Round));
            self.take_round();
        } else {
            let pending = self.timers.pending(self.instant.time);
            match pending.wake {
                _ if pending.settle && self.instant.time < horizon => {
                    self.enter(self.instant.after(Rung::Settle));
                    self.settle();
                }
                Some(time) if time < horizon && !pending.settle => {
                    self.enter(Instant::at(time));
                    self.wake_due();
                }
                _ => {
                    self.delegation = None;
                    return false;
                }
            }
            self.time_deadlocks += 1;
        }
        self.rungs += 1;
        true
    }

    /// A value that reaches another island at this time could have an effect here a lookahead later.
    pub(super) fn expect_echo(&mut self, arrival: Ticks) {
        if let Some(lookahead) = self.lookahead {
            self.window_end = self.window_end.min(arrival.saturating_add(lookahead));
            self.delegation
                .iter_mut()
                .for_each(|delegation| delegation.horizon = delegation.horizon.min(self.window_end));
        }
    }
}
