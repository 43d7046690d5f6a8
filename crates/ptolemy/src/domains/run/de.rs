//! The DE director: it fires actors in the order of their events' times, then microsteps, then depths.

use anyhow::Result;

use super::state::{EventQueue, Platform, Run};
use crate::domains::description::PartId;
use crate::domains::plan::PortId;
use crate::domains::time::{NEVER, Time};

/// The most firings in a row of one actor, or of one Ptides platform's actors, before that counts as an endless loop.
pub const MOST_FIRINGS: usize = 10_000_000;

impl EventQueue {
    fn add(&mut self, time: Time, microstep: u32, depth: usize, part: PartId) {
        if self.members.insert((time, microstep, depth, part)) {
            self.arrivals += 1;
            self.queue.insert((time, microstep, depth, self.arrivals), part);
        }
    }

    /// The time, the microstep and the part of the next event.
    pub fn first(&self) -> Option<(Time, u32, PartId)> {
        self.queue.first_key_value().map(|(&(time, microstep, ..), &part)| (time, microstep, part))
    }

    pub fn next_time(&self) -> Time {
        self.first().map_or(NEVER, |(time, ..)| time)
    }

    fn drop_first(&mut self) {
        if let Some(((time, microstep, depth, _), part)) = self.queue.pop_first() {
            self.members.remove(&(time, microstep, depth, part));
        }
    }
}

impl Run {
    pub fn empty_event_queue(&mut self, composite: PartId) {
        let microstep = self.outer_microstep(composite).unwrap_or(0);
        let director = self.director_mut(composite);
        let forwards_requests = director.events.forwards_requests;
        director.events = EventQueue { is_initializing: true, forwards_requests, ..EventQueue::default() };
        director.platform = Platform::default();
        director.microstep = microstep;
    }

    pub fn start_events(&mut self, composite: PartId) -> Result<()> {
        let stop_time = self.stop_time(composite);
        if stop_time != NEVER && self.plan.domain(composite) == Some(crate::classes::Domain::Ptides) {
            self.fire_composite_at(composite, stop_time, 1)?;
        } else if stop_time != NEVER {
            self.schedule_request(composite, composite, stop_time, 1)?;
        }
        // A bound part may ask to fire before the composite ever has.
        let may_be_woken = !self.feeds.is_empty() && !self.keeps_own_time(composite);
        let forwards_requests = self.ask_for_next_event(composite)? || may_be_woken;
        let events = &mut self.director_mut(composite).events;
        events.forwards_requests = forwards_requests;
        events.is_initializing = false;
        Ok(())
    }

    /// Has the director around a composite fire it for its next event, and says whether there was need to.
    fn ask_for_next_event(&mut self, composite: PartId) -> Result<bool> {
        match self.director(composite).events.first().filter(|_| !self.keeps_own_time(composite)) {
            Some((time, microstep, _)) => self.fire_composite_at(composite, time, microstep).map(|_| true),
            None => Ok(false),
        }
    }

    /// Schedules a firing that a part asks for. The composite itself asks for one at its stop time.
    pub fn schedule_request(
        &mut self,
        composite: PartId,
        part: PartId,
        time: Time,
        microstep: u32,
    ) -> Result<Time> {
        let now = self.time(composite);
        let mut time = time.max(now);
        if self.director(composite).events.forwards_requests {
            time = self.fire_composite_at(composite, time, microstep)?;
        }
        let director = self.director(composite);
        let is_past = time == now && microstep <= director.microstep && !director.events.is_initializing;
        let microstep = if is_past { director.microstep + 1 } else { microstep };
        if microstep == i32::MAX as u32 {
            return Err(self.fault(part, "it fires again and again, and time does not pass"));
        }
        if part == composite || !self.state.parts[part].is_finished {
            let depth = if part == composite { usize::MAX } else { self.plan.parts[part].depth };
            self.director_mut(composite).events.add(time, microstep, depth, part);
        }
        Ok(time)
    }

    /// Schedules a firing for a token that has reached a port.
    pub fn schedule_arrival(&mut self, composite: PartId, port: PortId) {
        let (owner, depth) = (self.plan.ports[port].owner, self.plan.ports[port].depth);
        if owner == composite || !self.state.parts[owner].is_finished {
            let director = self.director_mut(composite);
            director.events.add(director.clock.now, director.microstep.max(1), depth, owner);
        }
    }

    pub fn prefire_events(&mut self, composite: PartId) {
        if self.keeps_own_time(composite) {
            return;
        }
        let outer_microstep = self.outer_microstep(composite);
        let director = self.director_mut(composite);
        director.microstep = outer_microstep.unwrap_or(director.microstep);
        // Events have passed by if the composite is a refinement that was not active.
        while director.events.first().is_some_and(|(time, ..)| time < director.clock.now) {
            director.events.drop_first();
        }
        director.events.forwards_requests = false;
    }

    /// Processes the events of one time and microstep.
    pub async fn fire_events(&mut self, composite: PartId) -> Result<()> {
        while let Some(part) = self.take_next_event(composite) {
            if part == composite {
                continue;
            }
            self.fire_for_all_tokens(part).await?;
            let director = self.director(composite);
            let present = (director.clock.now, director.microstep);
            if director.events.first().is_some_and(|(time, microstep, _)| (time, microstep) > present) {
                break;
            }
        }
        Ok(())
    }

    /// Takes all the events that are due for one part, moves the clock to them, and gives the part.
    pub fn take_next_event(&mut self, composite: PartId) -> Option<PartId> {
        let is_outermost = self.keeps_own_time(composite);
        let stop_time = self.stop_time(composite);
        let latest = match self.outer_microstep(composite) {
            _ if is_outermost => (self.host_time(), u32::MAX),
            Some(_) => (self.time(composite), self.director(composite).microstep),
            None => (self.time(composite), u32::MAX),
        };
        loop {
            let Some((time, microstep, part)) = self.director(composite).events.first() else {
                self.director_mut(composite).events.has_run_out = is_outermost;
                return None;
            };
            if (time, microstep) > latest {
                return None;
            }
            let is_finished = part != composite && self.state.parts[part].is_finished;
            let director = self.director_mut(composite);
            while director.events.first() == Some((time, microstep, part)) {
                director.events.drop_first();
            }
            if !is_finished {
                director.clock.now = time;
                director.microstep = microstep;
                director.events.is_past_stop_time = time > stop_time;
                return (time <= stop_time).then_some(part);
            }
        }
    }

    /// Fires a part, and then again for as long as it has tokens left.
    pub async fn fire_for_all_tokens(&mut self, part: PartId) -> Result<()> {
        for _ in 0..MOST_FIRINGS {
            let goes_on = self.iterate(part).await?;
            self.state.parts[part].is_finished |= goes_on == Some(false);
            if goes_on != Some(true) || !self.has_waiting_input(part) {
                return Ok(());
            }
        }
        Err(self.fault(part, "it fires again and again without taking one of its tokens"))
    }

    pub fn postfire_events(&mut self, composite: PartId) -> Result<bool> {
        let plan = self.plan.clone();
        let has_more_outputs = self.has_waiting_output(composite);
        // A bound part may send at any time, and under Metro II so may a firing that is under way.
        let expects_more = !self.feeds.is_empty()
            || plan.inside(composite).is_metro_form && plan.parts[composite].is_resumable;
        let stops_when_empty =
            self.flag_setting(composite, "stopWhenQueueIsEmpty").unwrap_or(true) && !expects_more;
        let is_at_stop_time =
            self.time(composite) == self.stop_time(composite) && self.director(composite).busy.is_empty();
        let is_embedded = !self.keeps_own_time(composite);

        let director = self.director_mut(composite);
        if !has_more_outputs && director.events.first().is_some_and(|(time, ..)| time > director.clock.now) {
            director.microstep = 0;
        }
        let has_run_out =
            std::mem::take(&mut director.events.has_run_out) && director.events.first().is_none();
        let ends = director.events.is_past_stop_time || has_run_out && (stops_when_empty || is_at_stop_time);
        if has_more_outputs {
            self.fire_composite_at(composite, self.time(composite), 1)?;
        } else if !ends {
            self.ask_for_next_event(composite)?;
        }
        self.director_mut(composite).events.forwards_requests = is_embedded;
        Ok(has_more_outputs || !ends)
    }
}
