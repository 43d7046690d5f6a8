//! The ports of a Ptides platform: sensors, actuators, and the two ends of a network link.

use anyhow::Result;

use super::state::{PlatformEvent, Run};
use crate::domains::description::PartId;
use crate::domains::plan::{PortId, ReceiverId};
use crate::domains::time::Time;
use crate::expression::Token;

impl Run {
    /// A sensor stamps a token with the platform's time. A network receiver finds the stamp in the token.
    pub fn sense(&mut self, id: PortId) -> Result<()> {
        let plan = self.plan.clone();
        let port = &plan.ports[id];
        let Some(device) = port.device else { return Ok(()) };
        let now = self.director(port.owner).clock.now;
        for (channel, &receiver) in port.takes.iter().enumerate() {
            let Some(token) = self.take(receiver)? else { continue };
            let (time, microstep, token) = if device.is_network {
                let problem =
                    format!("`{}` needs a record of `timestamp`, `microstep` and `payload`", port.name);
                let (seconds, microstep, payload) =
                    unwrap(&token).ok_or_else(|| self.fault(port.owner, problem))?;
                let time = self.resolution.ticks(seconds);
                let clock_error =
                    self.number_setting(port.owner, "clockSynchronizationErrorBound").unwrap_or(0.0);
                self.check_deadline(id, time, device.lateness_bound + clock_error)?;
                (time, microstep, payload)
            } else {
                (now, 1, token)
            };
            let due = self.resolution.after(now, device.delay);
            for &far in port.gives.get(channel).into_iter().flatten() {
                let event = PlatformEvent {
                    time,
                    microstep,
                    token: Some((far, token.clone())),
                    ..PlatformEvent::default()
                };
                self.director_mut(port.owner).platform.arriving.entry(due).or_default().push(event);
            }
        }
        Ok(())
    }

    /// Fails if an event is at a port more than `allowed` seconds after its timestamp.
    fn check_deadline(&self, port: PortId, timestamp: Time, allowed: f64) -> Result<()> {
        let port = &self.plan.ports[port];
        let now = self.director(port.owner).clock.now;
        let [timestamp, now, deadline] = [timestamp, now, self.resolution.after(timestamp, allowed)];
        if now <= deadline {
            return Ok(());
        }
        let [timestamp, now, deadline] = [timestamp, now, deadline].map(|time| self.actor.to_duration(time));
        let problem = format!(
            "a deadline is missed at `{}`: the event of timestamp {timestamp} is there at {now}, and was due by {deadline}",
            port.name
        );
        Err(self.fault(port.owner, problem))
    }

    /// Passes on the tokens that have come out of the sensors and the network receivers.
    pub fn admit_inputs(&mut self, platform: PartId) -> Result<()> {
        let director = self.director_mut(platform);
        for event in take_due(&mut director.platform.arriving, director.clock.now) {
            self.set_tag(platform, Some(&event));
            let put = event.token.map_or(Ok(()), |(receiver, token)| self.put(receiver, Some(token)));
            self.set_tag(platform, None);
            put?;
        }
        Ok(())
    }

    /// Takes a token that has reached an actuator or a network transmitter.
    pub fn enter_device(&mut self, event: PlatformEvent, receiver: ReceiverId) -> Result<()> {
        let port = self.plan.receivers[receiver].port;
        let Some(device) = self.plan.ports[port].device else { return Ok(()) };
        let waits = device.waits_for_timestamp && !device.is_network;
        let allowed = match device.is_network {
            true => device.lateness_bound,
            false if waits => -device.delay,
            false => 0.0,
        };
        self.check_deadline(port, event.time, allowed)?;
        let due = if waits {
            event.time
        } else {
            self.resolution.after(self.director(event.part).clock.now, device.delay)
        };
        self.director_mut(event.part).platform.leaving.entry(due).or_default().push(event);
        Ok(())
    }

    /// Gives out the tokens that are due. As in Ptolemy II, each port gives one in a firing, and the rest in later
    /// microsteps.
    pub fn emit_outputs(&mut self, platform: PartId) -> Result<()> {
        let director = self.director_mut(platform);
        let now = director.clock.now;
        let mut served = Vec::new();
        for event in take_due(&mut director.platform.leaving, now) {
            let Some((receiver, token)) = event.token.clone() else { continue };
            let port = self.plan.receivers[receiver].port;
            if served.contains(&port) {
                self.director_mut(platform).platform.leaving.entry(now).or_default().push(event);
                continue;
            }
            served.push(port);
            let is_network = self.plan.ports[port].device.is_some_and(|device| device.is_network);
            let token = if is_network {
                wrap(self.resolution.seconds(event.time), event.microstep, token)
            } else {
                token
            };
            self.give(port, 0, Some(token))?;
        }
        Ok(())
    }
}

fn take_due(
    events: &mut std::collections::BTreeMap<Time, Vec<PlatformEvent>>,
    now: Time,
) -> Vec<PlatformEvent> {
    events.extract_if(..=now, |_, _| true).flat_map(|(_, due)| due).collect()
}

fn wrap(timestamp: f64, microstep: u32, payload: Token) -> Token {
    let microstep = Token::of(i64::from(microstep));
    Token::record(vec![("timestamp", Token::of(timestamp)), ("microstep", microstep), ("payload", payload)])
}

fn unwrap(record: &Token) -> Option<(f64, u32, Token)> {
    let microstep = record.value.get("microstep")?.as_int()?.try_into().ok()?;
    Some((record.value.get("timestamp")?.as_float()?, microstep, record.field("payload")?))
}
