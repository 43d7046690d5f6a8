//! What time it is under each director, and how a request to fire at some time passes outward.

use anyhow::Result;

use super::state::Run;
use crate::classes::Domain;
use crate::domains::description::{Host, PartId, TIMING_MISMATCH};
use crate::domains::time::{NEVER, Time};

impl Run {
    /// Whether a director moves its own time on, and does not follow one around it.
    pub fn keeps_own_time(&self, composite: PartId) -> bool {
        let inside = self.plan.inside(composite);
        let leads = self.plan.host == Host::Metro && inside.is_metro_form && inside.domain == Domain::De;
        composite == self.plan.root && (self.plan.host == Host::None || leads)
    }

    /// The time of the tryst model.
    pub fn host_time(&self) -> Time {
        self.actor.tick().try_into().unwrap_or(NEVER)
    }

    /// The time that the actors in a composite see.
    pub fn time(&self, composite: PartId) -> Time {
        let director = self.director(composite);
        director.platform.logical_time.unwrap_or(director.clock.now)
    }

    pub fn outer_time(&self, composite: PartId) -> Time {
        match self.plan.parts[composite].director {
            Some(outer) => self.time(outer),
            None if self.keeps_own_time(composite) => self.time(composite),
            None => self.host_time(),
        }
    }

    /// The microstep that the actors in a composite see, if its director counts them.
    pub fn microstep(&self, composite: PartId) -> Option<u32> {
        let director = self.director(composite);
        match self.plan.inside(composite).domain {
            Domain::Ptides if director.platform.logical_time.is_some() => {
                Some(director.platform.logical_microstep)
            }
            Domain::De | Domain::Ptides | Domain::Sr => Some(director.microstep),
            // Here `microstep` is 1 while a refinement is reset, since that first fires in the next microstep.
            Domain::Modal => {
                Some(self.outer_microstep(composite).map_or(1, |outer| outer + director.microstep))
            }
            _ => None,
        }
    }

    pub fn outer_microstep(&self, composite: PartId) -> Option<u32> {
        self.microstep(self.plan.parts[composite].director?)
    }

    pub fn to_local_time(&self, composite: PartId, outer: Time) -> Result<Time> {
        let local = self.director(composite).clock.to_local(outer, self.resolution);
        local.map_err(|error| self.blame(composite, error))
    }

    fn to_outer_time(&self, composite: PartId, local: Time) -> Result<Time> {
        let outer = self.director(composite).clock.to_outer(local, self.resolution);
        outer.map_err(|error| self.blame(composite, error))
    }

    /// Brings a composite's clock up to the time around it.
    pub fn follow_outer_time(&mut self, composite: PartId) -> Result<()> {
        if !self.keeps_own_time(composite) {
            self.director_mut(composite).clock.now =
                self.to_local_time(composite, self.outer_time(composite))?;
        }
        Ok(())
    }

    /// Has a clock run on from its present reading. Doing so when a refinement is left, and again when it is entered,
    /// makes its time stand still in between.
    pub fn mark_clock(&mut self, composite: PartId) {
        let outer = self.outer_time(composite);
        self.director_mut(composite).clock.mark(outer);
    }

    pub fn start_clock(&mut self, composite: PartId) -> Result<()> {
        let given = self.number_setting(composite, "startTime").map(|seconds| self.resolution.ticks(seconds));
        self.director_mut(composite).clock.now = given.unwrap_or(self.outer_time(composite));
        self.mark_clock(composite);
        self.adopt_clock_rate(composite)
    }

    pub fn adopt_clock_rate(&mut self, composite: PartId) -> Result<()> {
        let rate = self.number_setting(composite, "clockRate").unwrap_or(1.0);
        if rate <= 0.0 || !rate.is_finite() || rate != 1.0 && composite == self.plan.root {
            return Err(self.fault(composite, format!("its clock cannot run at the rate {rate}")));
        }
        if std::mem::replace(&mut self.director_mut(composite).clock.rate, rate) != rate {
            self.mark_clock(composite);
        }
        Ok(())
    }

    pub fn stop_time(&self, composite: PartId) -> Time {
        self.number_setting(composite, "stopTime").map_or(NEVER, |seconds| self.resolution.ticks(seconds))
    }

    /// Asks a part's director to fire it, and gives the time that the director offers.
    pub fn ask_to_fire(&mut self, part: PartId, time: Time, microstep: u32) -> Result<Time> {
        let Some(composite) = self.plan.parts[part].director else { return Ok(self.host_time()) };
        let is_embedded = !self.keeps_own_time(composite);
        match self.plan.inside(composite).domain {
            Domain::De => self.schedule_request(composite, part, time, microstep),
            Domain::Ptides => self.enter_platform_request(composite, part, time, microstep),
            Domain::Sdf | Domain::Sr if self.period(composite) > 0 => Ok(self.tick_for(composite, time)),
            Domain::Sdf | Domain::Sr if is_embedded => self.ask_to_fire(composite, time, 1),
            Domain::Modal if is_embedded => {
                let offered = self.ask_to_fire(composite, self.to_outer_time(composite, time)?, microstep)?;
                self.to_local_time(composite, offered)
            }
            Domain::Modal => {
                self.director_mut(composite).clock.now = time;
                Ok(time)
            }
            _ => self.fire_composite_at(composite, time, microstep),
        }
    }

    /// Has a composite fired at a time of its own clock. It is an error if the director around it cannot do that.
    pub fn fire_composite_at(&mut self, composite: PartId, time: Time, microstep: u32) -> Result<Time> {
        if self.keeps_own_time(composite) {
            return Ok(self.director(composite).clock.now);
        }
        let asked = self.to_outer_time(composite, time)?;
        let offered = self.ask_to_fire(composite, asked, microstep)?;
        if offered == asked {
            return self.to_local_time(composite, offered);
        }
        let plan = &self.plan;
        let part = &plan.parts[composite];
        let outer = part.director.map_or("the model's director", |outer| &plan.inside(outer).director_name);
        let [asked, offered] =
            [time, self.to_local_time(composite, offered)?].map(|time| self.resolution.seconds(time));
        let problem = format!("it must fire at {asked}, but `{outer}` can fire it only at {offered}");
        let message = format!(
            "{TIMING_MISMATCH} {outer} is unable to fire {} at the requested time: {asked:?}. It responds it will fire it \
             at: {offered:?}.",
            part.name,
        );
        let director = format!("{}.{}", plan.full_name(composite), plan.inside(composite).director_name);
        Err(self.expectable_fault(composite, &problem, &message, &[director]))
    }
}
