//! Actors that pass a token on later: after some time, at the next microstep, or in their next firing.

use std::collections::VecDeque;

use anyhow::{Result, ensure};

use super::io::{Behaviour, Io};
use crate::domains::states;
use crate::domains::time::Time;
use crate::expression::Token;

states! {
    /// Tokens in the order of their times, each with the microstep from which it is due.
    pub struct Pending(VecDeque<(Time, u32, Token)>);

    pub struct TimeDelay(Pending);

    pub struct TimedDelay {
        pending: Pending,
        taken: Option<Token>,
    }

    pub struct VariableDelay(Pending);

    pub struct MicrostepDelay(Option<Token>);

    pub struct Server {
        /// Each job with its service time. The first is in service until `done_at`.
        jobs: VecDeque<(Token, f64)>,
        done_at: Option<Time>,
    }

    pub struct ResettableTimer {
        expires_at: Option<(Time, u32)>,
    }

    pub struct SampleDelay;

    pub struct Pre(Option<Token>);

    pub struct NonStrictDelay(Option<Token>);
}

impl Pending {
    /// The token to send in this firing.
    fn due(&self, io: &dyn Io) -> Option<Token> {
        let (time, microstep, token) = self.0.front()?;
        (*time == io.now() && io.microstep().unwrap_or(1) >= *microstep).then(|| token.clone())
    }

    /// Drops the token that was sent, and adds one that has come with its delay.
    fn move_on(&mut self, io: &mut dyn Io, taken: Option<Token>, microstep: u32) -> Result<()> {
        if self.due(io).is_some() {
            self.0.pop_front();
        }
        if self.0.front().is_some_and(|(time, ..)| *time == io.now()) {
            io.fire_again()?;
        }
        let Some(token) = taken else { return Ok(()) };
        let time = io.after(io.duration("delay")?);
        let position = self.0.partition_point(|(earlier, step, _)| (*earlier, *step) <= (time, microstep));
        self.0.insert(position, (time, microstep, token));
        io.fire_at(time)
    }
}

impl Behaviour for TimeDelay {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.0 = Pending::default();
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let is_late = self.0.0.front().is_some_and(|(time, ..)| *time < io.now());
        ensure!(!is_late, "its director has not fired it at the time that it asked for");
        let due = self.0.due(io);
        io.give("output", 0, due)
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        io.update("delay")?;
        let delay = io.duration("delay")?;
        ensure!(delay >= io.number("minimumDelay")?, "its `delay` is below its `minimumDelay`");
        let taken = io.take("input", 0)?;
        let microstep = io.microstep().unwrap_or(1) + u32::from(delay == 0.0);
        self.0.move_on(io, taken, microstep).map(|()| true)
    }
}

impl Behaviour for TimedDelay {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        *self = Self::default();
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        self.taken = io.take("input", 0)?;
        self.pending.due(io).map_or(Ok(()), |token| io.send(token))
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        self.pending.move_on(io, self.taken.take(), 0).map(|()| true)
    }
}

impl Behaviour for VariableDelay {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.0 = Pending::default();
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.update("delay")?;
        while self.0.0.pop_front_if(|(time, ..)| *time < io.now()).is_some() {}
        let due = self.0.due(io);
        io.give("output", 0, due)
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        let taken = io.take("input", 0)?;
        self.0.move_on(io, taken, 0).map(|()| true)
    }
}

impl Behaviour for MicrostepDelay {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0 = None;
        ensure!(io.microstep().is_some(), "its director does not count microsteps");
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.give("output", 0, self.0.clone())
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        self.0 = io.take("input", 0)?;
        if self.0.is_some() {
            io.ask_to_fire(io.now())?;
        }
        Ok(true)
    }
}

impl Behaviour for Server {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        *self = Self::default();
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.update("serviceTime")?;
        let capacity = io.whole("capacity")?;
        if let Some(job) = io.take("input", 0)?
            && (capacity <= 0 || (self.jobs.len() as i64) < capacity)
        {
            self.jobs.push_back((job, io.duration("serviceTime")?));
        }
        if self.done_at.take_if(|time| *time == io.now()).is_some()
            && let Some((job, _)) = self.jobs.pop_front()
        {
            io.send(job)?;
        }
        io.give("size", 0, Some(Token::of(self.jobs.len() as i64)))
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        if let (None, Some(&(_, service_time))) = (self.done_at, self.jobs.front()) {
            io.fire_at(*self.done_at.insert(io.after(service_time)))?;
        }
        Ok(true)
    }
}

impl Behaviour for ResettableTimer {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.expires_at = None;
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let is_due = self.expires_at == Some((io.now(), io.microstep().unwrap_or(0)));
        if is_due { io.send(io.parameter("value")?) } else { Ok(()) }
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        let (now, microstep) = (io.now(), io.microstep().unwrap_or(0));
        self.expires_at.take_if(|tag| *tag == (now, microstep));
        match io.take("input", 0)?.and_then(|token| token.value.as_float()) {
            // A negative input cancels the timer.
            Some(..0.0) => self.expires_at = None,
            Some(delay) => {
                self.expires_at = Some((io.after(delay), if delay == 0.0 { microstep + 1 } else { 1 }));
                io.fire_at(io.after(delay))?;
            }
            None if self.expires_at.is_some_and(|(time, step)| time == now && step > microstep) => {
                io.fire_again()?
            }
            None => {}
        }
        Ok(true)
    }
}

impl Behaviour for SampleDelay {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        (0..io.length("initialOutputs")?)
            .try_for_each(|position| io.send(io.item("initialOutputs", position)?))
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        io.has("input", 0)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let token = io.get("input", 0)?;
        io.send(token)
    }
}

impl Behaviour for Pre {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0 = io.optional("initialValue");
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        if io.has("input", 0)? { io.give("output", 0, self.0.clone()) } else { Ok(()) }
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        self.0 = io.take("input", 0)?.or(self.0.take());
        Ok(true)
    }
}

impl Behaviour for NonStrictDelay {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0 = io.optional("initialValue");
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.give("output", 0, self.0.clone())
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        self.0 = io.take("input", 0)?;
        Ok(true)
    }
}
