//! Actors that make a token in each firing, when their `trigger` has one or is not connected.

use anyhow::{Result, ensure};

use super::io::{Behaviour, Io, is_true};
use crate::actors::JavaRandom;
use crate::domains::states;
use crate::expression::{Operator, Token};

states! {
    pub struct Ramp {
        value: Token,
        firings: i64,
    }

    pub struct Const {
        firings: i64,
    }

    pub struct Sequence {
        position: usize,
        has_sent: bool,
    }

    pub struct Pulse {
        /// The number of firings in this cycle, and how many of `indexes` they have passed.
        index: i64,
        position: usize,
        is_pulse: bool,
        firings: i64,
    }

    /// A generator that goes on where it was when its refinement is reset.
    pub struct Generator(Option<JavaRandom>);

    pub struct Uniform(Generator);

    pub struct Gaussian {
        generator: Generator,
        spare: Option<f64>,
    }

    pub struct Bernoulli(Generator);

    pub struct Absent;
}

pub fn is_triggered(io: &mut dyn Io) -> Result<bool> {
    Ok(!io.is_fed("trigger") || io.has_any("trigger")?)
}

/// Counts a firing, and says whether the source may fire again.
fn is_within_limit(firings: &mut i64, io: &dyn Io) -> Result<bool> {
    *firings += 1;
    let limit = io.whole("firingCountLimit")?;
    Ok(limit <= 0 || *firings < limit)
}

impl Generator {
    pub fn get(&mut self, io: &mut dyn Io) -> &mut JavaRandom {
        self.0.get_or_insert_with(|| JavaRandom::new(io.seed()))
    }

    pub fn initialize(&mut self, io: &dyn Io) -> Result<()> {
        if io.flag("resetOnEachRun")? {
            self.0 = None;
        }
        Ok(())
    }
}

impl Behaviour for Ramp {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.firings = 0;
        self.notice(io, "init")
    }

    fn notice(&mut self, io: &mut dyn Io, parameter: &str) -> Result<()> {
        if parameter == "init" {
            self.value = io.parameter("init")?.convert(&io.port_type("output"));
        }
        Ok(())
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        is_triggered(io)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        if io.update("init")? {
            self.notice(io, "init")?;
        }
        io.take_each("trigger")?;
        io.send(self.value.clone())
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        io.update("step")?;
        self.value = Operator::ADD.apply(&self.value, &io.parameter("step")?)?;
        is_within_limit(&mut self.firings, io)
    }
}

impl Behaviour for Const {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.firings = 0;
        Ok(())
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        is_triggered(io)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.take_each("trigger")?;
        io.send(io.parameter("value")?)
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        is_within_limit(&mut self.firings, io)
    }
}

impl Behaviour for Sequence {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        *self = Self::default();
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let is_enabled = io.width("enable") == 0 || io.take("enable", 0)?.as_ref().is_some_and(is_true);
        if is_enabled && self.position < io.length("values")? {
            self.has_sent = true;
            io.send(io.item("values", self.position)?)?;
        }
        Ok(())
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        if !std::mem::take(&mut self.has_sent) {
            return Ok(true);
        }
        let length = io.length("values")?;
        self.position += 1;
        if self.position >= length && io.flag("repeat")? {
            self.position = 0;
        } else if self.position >= length && io.flag("holdLastOutput")? {
            self.position = length.saturating_sub(1);
        }
        Ok(self.position < length)
    }
}

impl Behaviour for Pulse {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        *self = Self::default();
        ensure!(io.length("indexes")? == io.length("values")?, "its `indexes` and `values` differ in length");
        Ok(())
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        is_triggered(io)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.take_each("trigger")?;
        let length = io.length("indexes")?;
        let starts_again = self.position >= length && io.flag("repeat")?;
        if starts_again {
            self.index = 0;
            self.position = 0;
        }
        self.is_pulse =
            self.position < length && io.item("indexes", self.position)?.value == self.index.into();
        if self.is_pulse {
            io.send(io.item("values", self.position)?)
        } else if starts_again {
            // Ptolemy II sends nothing here, not even a zero.
            Ok(())
        } else {
            let first = io.item("values", 0)?;
            let zero = if first.value.as_bool().is_some() { Token::of(false) } else { first.zero() };
            io.send(zero.convert(&first.ty))
        }
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        self.index += 1;
        self.position += usize::from(self.is_pulse);
        is_within_limit(&mut self.firings, io)
    }
}

impl Behaviour for Uniform {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0.initialize(io)
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        is_triggered(io)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.update("lowerBound")?;
        io.update("upperBound")?;
        io.take_each("trigger")?;
        let (low, high) = (io.number("lowerBound")?, io.number("upperBound")?);
        ensure!(low <= high, "its `lowerBound` is above its `upperBound`");
        let fraction = self.0.get(io).fraction();
        io.send(Token::of(fraction * (high - low) + low))
    }
}

impl Behaviour for Gaussian {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.generator.initialize(io)?;
        self.spare = self.spare.filter(|_| self.generator.0.is_some());
        Ok(())
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        is_triggered(io)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.update("mean")?;
        io.update("standardDeviation")?;
        io.take_each("trigger")?;
        let normal = self.spare.take().unwrap_or_else(|| {
            let (first, second) = self.generator.get(io).normal_pair();
            self.spare = Some(second);
            first
        });
        io.send(Token::of(normal * io.number("standardDeviation")? + io.number("mean")?))
    }
}

impl Behaviour for Bernoulli {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0.initialize(io)
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        is_triggered(io)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.take_each("trigger")?;
        let fraction = self.0.get(io).fraction();
        io.send(Token::of(fraction < io.number("trueProbability")?))
    }
}

impl Behaviour for Absent {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.give("output", 0, None)
    }
}
