//! The Ptides director: it processes each event as soon as no earlier one can still reach the same actor.

use anyhow::Result;

use super::de::MOST_FIRINGS;
use super::state::{Phase, PlatformEvent, Run};
use crate::domains::description::PartId;
use crate::domains::plan::{PortId, ReceiverId};
use crate::domains::time::Time;
use crate::expression::Token;

/// Unless `autoThrotting` is off, an actor waits while more than this many of its tokens do.
const MOST_FUTURE_EVENTS: usize = 10;

/// Among events of one tag and depth, the newest comes first, as in Ptolemy II.
fn enqueue(queue: &mut Vec<PlatformEvent>, event: PlatformEvent) {
    let key = |event: &PlatformEvent| (event.time, event.microstep, event.depth);
    queue.insert(queue.partition_point(|other| key(other) < key(&event)), event);
}

impl PlatformEvent {
    fn is_with(&self, other: &Self) -> bool {
        (self.part, self.time, self.microstep) == (other.part, other.time, other.microstep)
    }
}

impl Run {
    pub fn enter_platform_request(
        &mut self,
        platform: PartId,
        part: PartId,
        time: Time,
        microstep: u32,
    ) -> Result<Time> {
        let is_metro_form = self.plan.inside(platform).is_metro_form;
        let depth = if is_metro_form { 0 } else { self.plan.parts[part].depth };
        let state = &mut self.director_mut(platform).platform;
        let is_past = state.logical_time == Some(time) && microstep <= state.logical_microstep;
        let microstep = if is_past { state.logical_microstep + 1 } else { microstep };
        enqueue(&mut state.requests, PlatformEvent { time, microstep, depth, part, token: None });
        if self.outer_time(platform) <= time {
            self.fire_composite_at(platform, time, if is_metro_form { 1 } else { microstep })?;
        }
        Ok(time)
    }

    /// Takes a token that is sent on a platform. It bears the tag of the event that is being processed.
    pub fn enter_platform_event(
        &mut self,
        platform: PartId,
        receiver: ReceiverId,
        token: Token,
    ) -> Result<()> {
        let port = &self.plan.ports[self.plan.receivers[receiver].port];
        let is_metro_form = self.plan.inside(platform).is_metro_form;
        let microstep = if is_metro_form { 1 } else { self.director(platform).platform.logical_microstep };
        let token = Some((receiver, token));
        let event = PlatformEvent {
            time: self.time(platform),
            microstep,
            depth: port.depth,
            part: port.owner,
            token,
        };
        if event.part == platform {
            return self.enter_device(event, receiver);
        }
        if !self.state.parts[event.part].is_finished {
            enqueue(&mut self.director_mut(platform).platform.tokens, event);
        }
        Ok(())
    }

    pub fn prefire_platform(&mut self, platform: PartId) {
        let director = self.director_mut(platform);
        director.microstep = 1;
        director.platform.wake_at = None;
    }

    pub async fn fire_platform(&mut self, platform: PartId) -> Result<()> {
        self.admit_inputs(platform)?;
        for _ in 0..MOST_FIRINGS {
            let Some(event) = self.take_safe_event(platform)? else { return self.emit_outputs(platform) };
            self.set_tag(platform, Some(&event));
            let fired = self.fire_for_all_tokens(event.part).await;
            self.set_tag(platform, None);
            fired?;
        }
        let problem = "a source on it runs ahead without end; connect its output, or give it a `delayOffset`";
        Err(self.fault(platform, problem))
    }

    pub fn set_tag(&mut self, platform: PartId, event: Option<&PlatformEvent>) {
        let state = &mut self.director_mut(platform).platform;
        state.logical_time = event.map(|event| event.time);
        state.logical_microstep = event.map_or(state.logical_microstep, |event| event.microstep);
    }

    /// Finds the first event that is safe and whose actor can fire, and hands that actor the tokens of its tag.
    pub fn take_safe_event(&mut self, platform: PartId) -> Result<Option<PlatformEvent>> {
        let is_metro_form = self.plan.inside(platform).is_metro_form;
        let request_count = self.director(platform).platform.requests.len();
        for position in 0..request_count + self.director(platform).platform.tokens.len() {
            if !self.is_safe(platform, position) {
                continue;
            }
            let state = &self.director(platform).platform;
            let is_request = position < request_count;
            let mut event =
                if is_request { &state.requests[position] } else { &state.tokens[position - request_count] };
            // An actor's request must not overtake the tokens that wait for it.
            if is_request && !is_metro_form {
                event = state
                    .tokens
                    .iter()
                    .rfind(|other| other.part == event.part && other.time < event.time)
                    .unwrap_or(event);
            }
            let event = event.clone();
            let of_tag = state.tokens.iter().filter(|other| other.is_with(&event));
            let tokens: Vec<_> = of_tag.filter_map(|other| other.token.clone()).collect();

            let shown = if is_request { &[][..] } else { &tokens };
            for (receiver, token) in shown {
                self.state.receivers[*receiver].queue.push_back(token.clone());
            }
            self.set_tag(platform, Some(&event));
            let can_fire = self.prefire(event.part);
            self.set_tag(platform, None);
            for (receiver, _) in shown {
                self.state.receivers[*receiver].queue.pop_back();
            }
            if !can_fire? {
                continue;
            }

            // The Metro II form fires once for a request and once more for the tokens of the same tag.
            let state = &mut self.director_mut(platform).platform;
            if is_request || !is_metro_form {
                state.requests.retain(|other| !other.is_with(&event));
            }
            if !is_request || !is_metro_form {
                state.tokens.retain(|other| !other.is_with(&event));
                for (receiver, token) in tokens {
                    self.state.receivers[receiver].queue.push_back(token);
                }
            }
            return Ok(Some(event));
        }
        Ok(None)
    }

    fn port_of(&self, event: &PlatformEvent) -> Option<PortId> {
        event.token.as_ref().map(|(receiver, _)| self.plan.receivers[*receiver].port)
    }

    /// `position` counts through the requests, and then through the tokens.
    fn is_safe(&mut self, platform: PartId, position: usize) -> bool {
        let plan = self.plan.clone();
        let state = &self.director(platform).platform;
        let events = state.requests.iter().chain(&state.tokens);
        let Some(event) = events.clone().nth(position) else { return false };
        let is_metro_form = plan.inside(platform).is_metro_form;
        let most_waiting = if is_metro_form {
            let mut rivals = state.running.iter().chain(events.take(position));
            if self.state.parts[event.part].phase != Phase::Idle
                || rivals.any(|other| {
                    other.part == event.part && other.time <= event.time
                        || self.can_reach(platform, other, event)
                })
            {
                return false;
            }
            plan.initial(event.part, "maxFutureEvents").and_then(|limit| limit.value.as_float())
        } else {
            // Ptolemy II looks only at the tokens of the same time, and only if none is earlier.
            let mut rivals = state.tokens.iter().take_while(|other| other.time == event.time);
            let is_reached = |other: &PlatformEvent| {
                let pair = self.port_of(other).zip(self.port_of(event));
                other.part != event.part
                    && pair.and_then(|pair| plan.inside(platform).least_delays.get(&pair)) == Some(&0.0)
            };
            if rivals.any(is_reached) {
                return false;
            }
            plan.throttle(event.part, "FutureEvents")
        };
        if let Some(most) = most_waiting {
            return self.tokens_sent_by(platform, event.part) as f64 <= most;
        }

        let offset = match event.token {
            Some(_) => plan.parts[event.part]
                .inputs
                .iter()
                .filter_map(|&input| plan.ports[input].delay_offset)
                .reduce(f64::min),
            None => plan.own_delay_offset(event.part),
        };
        let safe_at = offset.map(|offset| self.resolution.after(event.time, -offset));
        if let Some(time) = safe_at.filter(|&time| time > self.director(platform).clock.now) {
            self.wake_platform_at(platform, time);
            return false;
        }
        let is_throttled = !is_metro_form && self.flag_setting(platform, "autoThrotting").unwrap_or(true);
        !is_throttled || self.tokens_sent_by(platform, event.part) <= MOST_FUTURE_EVENTS
    }

    /// Whether processing one event can bring a token to another's actor by the other's time.
    fn can_reach(&self, platform: PartId, from: &PlatformEvent, to: &PlatformEvent) -> bool {
        let plan = &self.plan;
        let sinks = plan.parts[from.part].outputs.iter().flat_map(|&output| plan.sinks(output));
        let starts: Vec<_> = self.port_of(from).map_or_else(|| sinks.collect(), |port| vec![port]);
        let group = self.port_of(to).map(|port| plan.ports[port].group);
        let ends = plan.parts[to.part]
            .inputs
            .iter()
            .filter(|&&input| group.is_none_or(|group| plan.ports[input].group == group));
        let pairs = ends.flat_map(|&end| starts.iter().map(move |&start| (start, end)));
        let mut delays = pairs.filter_map(|pair| plan.inside(platform).least_delays.get(&pair));
        delays.any(|&delay| self.resolution.after(from.time, delay) <= to.time)
    }

    /// The number of tokens that wait at the far ends of a part's outputs.
    fn tokens_sent_by(&self, platform: PartId, part: PartId) -> usize {
        let (plan, state) = (&self.plan, &self.director(platform).platform);
        let sinks = plan.parts[part].outputs.iter().flat_map(|&output| plan.sinks(output));
        if plan.inside(platform).is_metro_form {
            let waiting = |sink: PortId| {
                state.tokens.iter().filter(|event| event.part == plan.ports[sink].owner).count()
            };
            return sinks.map(waiting).max().unwrap_or(0);
        }
        let waiting = |sink: PortId| match plan.ports[sink].owner == platform {
            true => state.leaving.values().map(Vec::len).sum(),
            false => state.tokens.iter().filter(|event| self.port_of(event) == Some(sink)).count(),
        };
        sinks.map(waiting).sum()
    }

    /// The first time, by the model's clock, at which work that waits for an architecture is due at a platform's outputs.
    pub fn first_deadline(&self, platform: PartId) -> Option<Time> {
        let state = &self.director(platform).platform;
        state.running.first()?;
        let deadlines =
            state.running.iter().chain(&state.tokens).chain(&state.requests).filter_map(|event| {
                let ports = self
                    .port_of(event)
                    .map_or_else(|| self.plan.parts[event.part].outputs.clone(), |port| vec![port]);
                let slack =
                    ports.into_iter().filter_map(|port| self.plan.ports[port].slack).reduce(f64::min)?;
                Some(self.resolution.after(event.time, slack))
            });
        // The Metro II form of DE, which is around such a platform, keeps the model's time.
        self.director(platform).clock.to_outer(deadlines.min()?, self.resolution).ok()
    }

    pub fn wake_platform_at(&mut self, platform: PartId, time: Time) {
        let wake_at = &mut self.director_mut(platform).platform.wake_at;
        *wake_at = Some(wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Has a platform fired when its next event is safe, or its next token comes out of a device.
    pub fn ask_to_wake_platform(&mut self, platform: PartId) -> Result<()> {
        let state = &mut self.director_mut(platform).platform;
        let in_devices = state.arriving.keys().take(1).chain(state.leaving.keys().take(1)).copied();
        match in_devices.chain(state.wake_at.take()).min() {
            Some(time) => self.fire_composite_at(platform, time, 1).map(drop),
            None => Ok(()),
        }
    }

    pub fn postfire_platform(&mut self, platform: PartId) -> Result<bool> {
        self.ask_to_wake_platform(platform)?;
        let stop_time = self.stop_time(platform);
        let has_last_event =
            self.director(platform).platform.tokens.first().is_some_and(|event| event.time == stop_time);
        Ok(self.time(platform) < stop_time || has_last_event)
    }
}
