//! The `period` of an SDF or SR director, by which time passes between its iterations.

use anyhow::Result;

use super::state::Run;
use crate::classes::Domain;
use crate::domains::description::PartId;
use crate::domains::time::{NEVER, Time};

impl Run {
    /// It is 0 if the director has none.
    pub fn period(&self, composite: PartId) -> Time {
        self.number_setting(composite, "period").map_or(0, |seconds| self.resolution.ticks(seconds))
    }

    /// The iteration at which an actor that asks for a time will fire.
    pub fn tick_for(&self, composite: PartId, time: Time) -> Time {
        let (now, period) = (self.time(composite), self.period(composite));
        if self.state.is_starting {
            now
        } else if time == NEVER || time <= now {
            now.saturating_add(period)
        } else {
            first_tick_from(now, period, time)
        }
    }

    pub fn start_ticking(&mut self, composite: PartId) -> Result<()> {
        self.director_mut(composite).next_tick = self.time(composite);
        if self.period(composite) > 0 && !self.keeps_own_time(composite) {
            self.ask_to_fire(composite, self.outer_time(composite), 1)?;
        }
        Ok(())
    }

    /// Whether it is time for an iteration.
    pub fn is_tick(&mut self, composite: PartId) -> Result<bool> {
        let (now, period, next_tick) =
            (self.time(composite), self.period(composite), self.director(composite).next_tick);
        if period <= 0 {
            return Ok(true);
        }
        if next_tick == now {
            return Ok(self.outer_microstep(composite) != Some(0));
        }
        if next_tick > now {
            // A Ptides platform may process an input after a later tick, and that input must not be lost.
            let mut around = std::iter::successors(Some(composite), |&part| self.plan.parts[part].director);
            return Ok(around.any(|outer| self.plan.domain(outer) == Some(Domain::Ptides)));
        }
        let next_tick = first_tick_from(next_tick, period, now);
        self.director_mut(composite).next_tick = next_tick;
        if next_tick > now {
            self.fire_composite_at(composite, next_tick, 1)?;
        }
        Ok(next_tick == now)
    }

    pub fn await_next_tick(&mut self, composite: PartId) -> Result<()> {
        let period = self.period(composite);
        if period <= 0 {
            return Ok(());
        }
        let next_tick = self.time(composite).saturating_add(period);
        let director = self.director_mut(composite);
        director.next_tick = next_tick;
        director.microstep = 1;
        if self.keeps_own_time(composite) {
            self.director_mut(composite).clock.now = next_tick;
            return Ok(());
        }
        self.fire_composite_at(composite, next_tick, 1).map(drop)
    }

    /// Counts an iteration, and says whether it was the last of the director's `iterations`.
    pub fn count_iteration(&mut self, composite: PartId) -> bool {
        let given = self.number_setting(composite, "iterations").unwrap_or(0.0);
        // For a whole model under SDF, `AUTO`, which is -1, means one iteration.
        let is_single = given == -1.0
            && self.keeps_own_time(composite)
            && self.plan.domain(composite) == Some(Domain::Sdf);
        let director = self.director_mut(composite);
        director.iterations += 1;
        is_single || given > 0.0 && director.iterations as f64 >= given
    }
}

/// The first of `start`, `start + period` and so on that is not before `time`.
fn first_tick_from(start: Time, period: Time, time: Time) -> Time {
    let periods = time.abs_diff(start).div_ceil(period.unsigned_abs());
    start.saturating_add_unsigned(periods.saturating_mul(period.unsigned_abs()))
}
