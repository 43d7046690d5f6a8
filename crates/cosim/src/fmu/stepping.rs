//! Keeps an FMU's time in step with the model's.
//!
//! The FMU *stops* at each multiple of its step, and at each of its events. An input cuts a step short, so that it acts
//! from the very time at which it comes. The model must know of an event before its time has passed, so an FMU that may
//! return early is stepped ahead, and is taken back if an input comes first.

use std::mem::take;
use std::rc::Rc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_node::api::{Actor, ExactTime, Value};

use super::instance::{Course, Instance};
use super::settings::Settings;

/// The most steps in a row in which the FMU may return without having advanced by a tick.
const MOST_IDLE_STEPS: usize = 10_000;

/// What a checkpoint holds of a [`Stepping`].
#[derive(Serialize, Deserialize)]
pub struct Saved {
    #[serde(with = "serde_bytes")]
    state: Vec<u8>,
    course: Course,
    origin: u64,
    steps: u64,
    tick: u64,
    held: Vec<(usize, Value)>,
}

pub struct Stepping {
    pub instance: Instance,
    settings: Rc<Settings>,
    step: ExactTime,
    seconds_per_tick: f64,
    /// The model's time at the FMU's time 0. It is later than 0 for an actor that a run has created.
    origin: u64,
    /// The number of whole steps that lie behind.
    steps: u64,
    /// The model's time when the FMU was last brought to it.
    tick: u64,
    /// The number of stops in a row at that time.
    idle_stops: usize,
    looks_ahead: bool,
    /// While the FMU is ahead of the model: its course before that step.
    before_step: Option<Course>,
    /// For an FMU whose steps cannot be cut short: the inputs that wait for the next one.
    held: Vec<(usize, Value)>,
}

impl Stepping {
    pub fn start(settings: Rc<Settings>, has_inputs: bool, actor: &Actor) -> Result<Self> {
        let description = &settings.description;
        let unit = actor.seconds_per_unit();
        let step =
            settings.step.or(description.default_step.map(|seconds| seconds / unit)).unwrap_or_default();
        ensure!(
            actor.to_ticks(step)? > 0,
            "`step` is shorter than a tick; set a finer `resolution` in [model]"
        );
        Ok(Self {
            step: actor.to_exact(step)?,
            seconds_per_tick: actor.to_duration(1) * unit,
            origin: actor.tick(),
            steps: 0,
            tick: actor.tick(),
            idle_stops: 0,
            looks_ahead: description.may_return_early
                && description.has_variable_step
                && (description.can_rewind || !has_inputs),
            before_step: None,
            held: Vec::new(),
            instance: Instance::start(settings.clone(), step * unit, actor)?,
            settings,
        })
    }

    pub fn save(&mut self) -> Result<Saved> {
        if self.before_step.is_none() {
            self.instance.keep_state();
        }
        let course = self.before_step.unwrap_or(self.instance.course);
        Ok(Saved {
            state: self.instance.write_state()?,
            course,
            origin: self.origin,
            steps: self.steps,
            tick: self.tick,
            held: self.held.clone(),
        })
    }

    pub fn restore(&mut self, Saved { state, course, origin, steps, tick, held }: Saved) {
        self.instance.load_state(&state, course);
        self.origin = origin;
        self.steps = steps;
        self.tick = tick;
        self.held = held;
    }

    /// Whether the FMU has ended, by the model's time.
    pub fn has_ended(&self) -> bool {
        self.before_step.is_none() && self.instance.course.has_ended
    }

    fn to_tick(&self, seconds: f64) -> u64 {
        self.origin.saturating_add((seconds / self.seconds_per_tick).round() as u64)
    }

    /// The end of the present step, in ticks and in seconds.
    fn end_of_step(&self) -> (u64, f64) {
        let count = self.steps + 1;
        let tick = (self.step * count.into()).nearest_tick().try_into().unwrap_or(u64::MAX);
        (self.origin.saturating_add(tick), count as f64 * self.instance.step_in_seconds)
    }

    /// The next stop that is known beforehand: the end of the step, or an event that the FMU has announced.
    fn planned_stop(&self) -> (u64, f64) {
        let Course { time, next_event, .. } = self.instance.course;
        let event = next_event.filter(|&event| event > time && self.settings.description.has_variable_step);
        let event = event.map(|event| (self.to_tick(event), event));
        event.filter(|&(tick, _)| tick < self.end_of_step().0).unwrap_or(self.end_of_step())
    }

    /// The tick of the next stop. Unless an input comes first, [`Self::arrive`] must be called then.
    pub fn next_stop(&mut self) -> Result<u64> {
        let (tick, seconds) = self.planned_stop();
        if self.looks_ahead && self.before_step.is_none() && seconds > self.instance.course.time {
            if self.settings.description.can_rewind {
                self.instance.keep_state();
            }
            self.before_step = Some(self.instance.course);
            self.instance.step(seconds)?;
        }
        let reached = self.instance.course.time;
        Ok(match self.before_step {
            Some(_) if reached < self.end_of_step().1 => self.to_tick(reached).min(self.end_of_step().0),
            Some(_) => self.end_of_step().0,
            None => tick,
        })
    }

    /// Brings the FMU to its stop, which is at the tick `now`.
    pub fn arrive(&mut self, now: u64) -> Result<()> {
        self.idle_stops = if now > self.tick { 0 } else { self.idle_stops + 1 };
        self.check_progress(self.idle_stops)?;
        self.tick = now;
        match self.before_step.take() {
            Some(_) => self.handle_due_event()?,
            None => self.advance(self.planned_stop().1)?,
        }
        if now >= self.end_of_step().0 {
            self.steps += 1;
        }
        Ok(())
    }

    /// Gives the FMU the inputs that were held for this stop. Call it once the outputs have been read.
    pub fn set_held_inputs(&mut self) -> Result<()> {
        for (variable, value) in take(&mut self.held) {
            if !self.has_ended() {
                self.instance.set(variable, &value)?;
            }
        }
        Ok(())
    }

    /// Takes an input at the tick `now`.
    pub fn set(&mut self, variable: usize, value: Value, now: u64) -> Result<()> {
        if let Some(course) = self.before_step.take() {
            self.instance.rewind(course);
        }
        if now > self.tick {
            if !self.settings.description.has_variable_step {
                self.held.retain(|&(earlier, _)| earlier != variable);
                self.held.push((variable, value));
                return Ok(());
            }
            self.advance((now - self.origin) as f64 * self.seconds_per_tick)?;
            self.tick = now;
            self.idle_stops = 0;
        }
        if self.has_ended() { Ok(()) } else { self.instance.set(variable, &value) }
    }

    /// Steps to a time, through any events on the way.
    fn advance(&mut self, until: f64) -> Result<()> {
        let mut idle_steps = 0;
        while !self.instance.course.has_ended && self.instance.course.time < until {
            let from = self.to_tick(self.instance.course.time);
            self.instance.step(until)?;
            self.handle_due_event()?;
            idle_steps = if self.to_tick(self.instance.course.time) > from { 0 } else { idle_steps + 1 };
            self.check_progress(idle_steps)?;
            // What rounding has left of the step is too short to take.
            if self.to_tick(self.instance.course.time) >= self.to_tick(until) {
                break;
            }
        }
        Ok(())
    }

    fn check_progress(&self, idle_steps: usize) -> Result<()> {
        let time = self.instance.course.time;
        ensure!(
            idle_steps < MOST_IDLE_STEPS,
            "the FMU has returned {MOST_IDLE_STEPS} times without advancing from {time} s"
        );
        Ok(())
    }

    fn handle_due_event(&mut self) -> Result<()> {
        let Course { time, has_event, next_event, has_ended } = self.instance.course;
        let is_announced = next_event.is_some_and(|event| self.to_tick(event) <= self.to_tick(time));
        if !has_ended && (has_event || is_announced) { self.instance.handle_event() } else { Ok(()) }
    }
}
