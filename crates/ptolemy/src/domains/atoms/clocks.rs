//! Actors that make events at times of their own, or tell the time.

use anyhow::{Context, Result, ensure};

use super::io::{Behaviour, Io};
use super::sources::{Generator, is_triggered};
use crate::domains::states;
use crate::domains::time::{NEVER, Time};
use crate::expression::Token;

states! {
    /// A place in the cycle that a clock's `period`, `offsets` and `values` describe.
    struct Cycle {
        start: Time,
        phase: usize,
    }

    pub struct DiscreteClock {
        cycle: Cycle,
        next_time: Time,
        next_microstep: u32,
        is_enabled: bool,
        is_triggered: bool,
        is_due: bool,
    }

    pub struct Clock {
        cycle: Cycle,
        next_time: Time,
        cycles: i64,
        period: f64,
        has_sent: bool,
        is_triggered: bool,
        is_due: bool,
    }

    pub struct PoissonClock {
        generator: Generator,
        next_time: Time,
        position: usize,
        has_sent: bool,
    }

    pub struct SingleEvent {
        /// The microstep at which it has sent.
        sent_at: Option<u32>,
    }

    pub struct CurrentTime;

    pub struct CurrentMicrostep;

    pub struct TimeGap(Option<Time>);
}

/// A timed source's `stopTime`, and the time that it is compared with.
fn stop_time_and_now(io: &dyn Io) -> Result<(Time, Time)> {
    let is_local = io.optional("stopTimeIsLocal").is_none_or(|flag| flag.value == true.into());
    Ok((io.resolution().ticks(io.number("stopTime")?), if is_local { io.now() } else { io.global_now() }))
}

fn is_before_stop_time(io: &dyn Io) -> Result<bool> {
    stop_time_and_now(io).map(|(stop_time, now)| now < stop_time)
}

/// A timed source fires at its `stopTime`, in order to finish.
fn fire_at_stop_time(io: &mut dyn Io) -> Result<()> {
    let (stop_time, now) = stop_time_and_now(io)?;
    if stop_time != NEVER && stop_time > now {
        io.ask_to_fire(stop_time)?;
    }
    Ok(())
}

fn period(io: &dyn Io) -> Result<f64> {
    Some(io.number("period")?)
        .filter(|&period| io.resolution().ticks(period) > 0)
        .context("its `period` is too short")
}

impl Cycle {
    fn begin(io: &dyn Io) -> Result<Self> {
        let length = io.length("offsets")?;
        ensure!(length == io.length("values")?, "its `offsets` and `values` differ in length");
        let offsets =
            (0..length).map(|phase| Self { start: 0, phase }.time(io)).collect::<Result<Vec<_>>>()?;
        ensure!(offsets.is_sorted() && offsets.first() >= Some(&0), "its `offsets` must rise from 0 or more");
        period(io)?;
        Ok(Self { start: io.now(), phase: 0 })
    }

    fn time(&self, io: &dyn Io) -> Result<Time> {
        let offset =
            io.item("offsets", self.phase)?.value.as_float().context("its `offsets` must be numbers")?;
        Ok(io.resolution().after(self.start, offset))
    }

    /// Moves to the next phase, and says whether that begins a new cycle.
    fn advance(&mut self, io: &dyn Io) -> Result<bool> {
        self.phase = (self.phase + 1) % io.length("offsets")?.max(1);
        if self.phase == 0 {
            self.start = io.resolution().after(self.start, period(io)?);
        }
        Ok(self.phase == 0)
    }
}

impl Behaviour for DiscreteClock {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        fire_at_stop_time(io)?;
        let cycle = Cycle::begin(io)?;
        let (next_time, is_enabled) = (cycle.time(io)?, io.width("start") == 0);
        *self = Self { cycle, next_time, next_microstep: 1, is_enabled, is_triggered: true, is_due: false };
        io.fire_at(next_time)
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        stop_time_and_now(io).map(|(stop_time, now)| now <= stop_time)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        self.is_triggered |= !io.take_each("trigger")?.is_empty();
        if io.take("start", 0)?.is_some() {
            io.reset_parameters()?;
            self.initialize(io)?;
            self.is_enabled = true;
        }
        self.is_enabled &= io.take("stop", 0)?.is_none();
        io.update("period")?;
        if !self.is_enabled || self.next_time > io.now() {
            return io.clear("output");
        }
        ensure!(self.next_time == io.now(), "its director has not fired it at the time that it asked for");
        if io.microstep().is_some_and(|microstep| microstep < self.next_microstep) {
            io.fire_again()?;
            return io.clear("output");
        }
        self.is_due = true;
        if self.is_triggered { io.send(io.item("values", self.cycle.phase)?) } else { io.clear("output") }
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        if std::mem::take(&mut self.is_due) {
            self.cycle.advance(io)?;
            let next_time = self.cycle.time(io)?;
            ensure!(
                next_time <= io.resolution().after(self.cycle.start, period(io)?),
                "an offset is beyond its period"
            );
            self.next_microstep = if next_time == self.next_time { self.next_microstep + 1 } else { 1 };
            self.next_time = next_time;
            self.is_triggered &= !io.is_fed("trigger");
            io.fire_at(next_time)?;
        }
        is_before_stop_time(io)
    }
}

impl Clock {
    /// Skips the phases whose times have passed.
    fn catch_up(&mut self, io: &dyn Io) -> Result<()> {
        if self.next_time < io.now() {
            let length = io.resolution().ticks(period(io)?);
            self.cycle.start += ((io.now() - self.cycle.time(io)?) / length - 1).max(0) * length;
            while self.cycle.time(io)? < io.now() {
                self.cycle.advance(io)?;
            }
            self.next_time = self.cycle.time(io)?;
        }
        Ok(())
    }

    fn is_enabled(&self, io: &dyn Io) -> Result<bool> {
        let limit = io.whole("numberOfCycles")?;
        Ok(limit <= 0 || self.cycles <= limit)
    }
}

impl Behaviour for Clock {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        fire_at_stop_time(io)?;
        let cycle = Cycle::begin(io)?;
        *self = Self {
            next_time: cycle.time(io)?,
            cycle,
            period: period(io)?,
            is_triggered: true,
            ..Self::default()
        };
        io.fire_at(self.next_time)
    }

    fn notice(&mut self, io: &mut dyn Io, parameter: &str) -> Result<()> {
        match parameter {
            "offsets" => io.reset_parameters().and_then(|()| self.initialize(io)),
            // Between two cycles, a new period also moves the start of the next one, unless that would be in the past.
            "period" => {
                let old_period = std::mem::replace(&mut self.period, period(io)?);
                self.catch_up(io)?;
                let start =
                    io.resolution().after(io.resolution().after(self.cycle.start, -old_period), self.period);
                if self.cycle.phase == 0 && self.has_sent && start >= io.now() {
                    self.cycle.start = start;
                    self.next_time = start;
                }
                io.fire_at(self.next_time)
            }
            _ => Ok(()),
        }
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        if io.update("period")? {
            self.notice(io, "period")?;
        }
        self.is_triggered |= !io.take_each("trigger")?.is_empty();
        self.is_due = false;
        if self.is_enabled(io)? {
            self.catch_up(io)?;
            self.is_due = self.next_time == io.now();
        }
        if self.is_due && (self.is_triggered || !io.is_fed("trigger")) {
            io.send(io.item("values", self.cycle.phase)?)?;
        }
        Ok(())
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        let wants_firing = if io.is_fed("trigger") { self.is_triggered && !self.is_due } else { self.is_due };
        let wants_firing = wants_firing && self.is_enabled(io)?;
        if self.is_due {
            self.cycles += i64::from(self.cycle.advance(io)?);
            self.is_triggered = false;
            self.has_sent = true;
        }
        self.next_time = self.cycle.time(io)?;
        if wants_firing {
            io.fire_at(self.next_time)?;
        }
        is_before_stop_time(io)
    }
}

impl PoissonClock {
    fn wait(&mut self, io: &mut dyn Io) -> Result<()> {
        let fraction = self.generator.get(io).fraction();
        self.next_time = io.after(-libm::log(1.0 - fraction) * io.duration("meanTime")?);
        io.fire_at(self.next_time)
    }
}

impl Behaviour for PoissonClock {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.generator.initialize(io)?;
        fire_at_stop_time(io)?;
        self.position = 0;
        self.has_sent = false;
        self.next_time = io.now();
        if io.flag("fireAtStart")? { io.fire_again() } else { self.wait(io) }
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        Ok(io.has_any("trigger")? || io.now() == self.next_time)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let is_triggered = !io.take_each("trigger")?.is_empty();
        self.has_sent = is_triggered || io.now() >= self.next_time && io.microstep() != Some(0);
        if self.has_sent { io.send(io.item("values", self.position)?) } else { Ok(()) }
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        if std::mem::take(&mut self.has_sent) {
            self.position = (self.position + 1) % io.length("values")?.max(1);
            self.wait(io)?;
        } else if io.now() >= self.next_time {
            io.fire_again()?;
        }
        is_before_stop_time(io)
    }
}

impl Behaviour for SingleEvent {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.sent_at = None;
        let time = io.number("time")?;
        if time >= 0.0 { io.fire_at(io.resolution().ticks(time)) } else { Ok(()) }
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let microstep = io.microstep().unwrap_or(1);
        if io.now() == io.resolution().ticks(io.number("time")?) {
            if microstep == 0 {
                io.fire_again()?;
            } else if *self.sent_at.get_or_insert(microstep) == microstep {
                return io.send(io.parameter("value")?);
            }
        }
        io.clear("output")
    }
}

impl Behaviour for CurrentTime {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        fire_at_stop_time(io)
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        Ok(is_triggered(io)? && is_before_stop_time(io)?)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let now = if io.flag("useLocalTime")? { io.now() } else { io.global_now() };
        let count = if io.width("trigger") == 0 { 1 } else { io.take_each("trigger")?.len() };
        (0..count).try_for_each(|_| io.send(Token::of(io.resolution().seconds(now))))
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        is_before_stop_time(io)
    }
}

impl Behaviour for CurrentMicrostep {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        fire_at_stop_time(io)
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        CurrentTime.prefire(io)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let microstep = io.microstep().context("its director does not count microsteps")?;
        io.send(Token::of(i64::from(microstep)))?;
        io.take_each("trigger").map(drop)
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        is_before_stop_time(io)
    }
}

impl Behaviour for TimeGap {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.0 = None;
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.take("input", 0)?;
        match self.0.replace(io.now()) {
            Some(previous) => io.send(Token::of(io.resolution().seconds(io.now() - previous))),
            None => Ok(()),
        }
    }
}
