//! Actors that compute their output from the tokens that are present.

use anyhow::{Context, Result, bail, ensure};

use super::io::{Behaviour, Io, is_true};
use crate::actors::{ROUNDINGS, fold};
use crate::domains::states;
use crate::domains::time::Time;
use crate::expression::{Operator, Token, order};

/// Ptolemy II's PID takes a gain or a time gap below this for zero.
const NEGLIGIBLE: f64 = 1e-9;

states! {
    pub struct Formula {
        firings: i64,
    }

    pub struct RecordAssembler;

    pub struct Scale;

    pub struct AddSubtract;

    pub struct MultiplyDivide;

    pub struct Round;

    pub struct Equals;

    pub struct LogicGate;

    pub struct BooleanToAnything;

    pub struct Accumulator(Token);

    pub struct Pid {
        last_input: Option<(Time, f64)>,
        integral: f64,
    }

    pub struct IsPresent;

    pub struct TrueGate;

    pub struct SetVariable;
}

fn has_every_input(io: &mut dyn Io) -> Result<bool> {
    for port in io.port_names(true) {
        if !io.has_all(&port)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Sends what `compute` makes of the token on `input`, if there is one.
fn map_input(io: &mut dyn Io, compute: impl FnOnce(&dyn Io, Token) -> Result<Token>) -> Result<()> {
    let Some(input) = io.take("input", 0)? else { return Ok(()) };
    io.send(compute(io, input)?)
}

fn send_any(io: &mut dyn Io, result: Option<Token>) -> Result<()> {
    result.map_or(Ok(()), |token| io.send(token))
}

impl Behaviour for Formula {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.firings = 0;
        Ok(())
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        has_every_input(io)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        self.firings += 1;
        let result = io.compute(self.firings)?;
        io.send(result)
    }
}

impl Behaviour for RecordAssembler {
    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        has_every_input(io)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        Formula::default().fire(io)
    }
}

impl Behaviour for Scale {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        map_input(io, |io, input| Operator::MULTIPLY.apply(&io.parameter("factor")?, &input))
    }
}

impl Behaviour for AddSubtract {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let sum = fold(Operator::ADD, io.take_each("plus")?)?;
        let subtracted = io.take_each("minus")?;
        let first = sum.or_else(|| subtracted.first().map(Token::zero));
        send_any(io, fold(Operator::SUBTRACT, first.into_iter().chain(subtracted))?)
    }
}

impl Behaviour for MultiplyDivide {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let product = fold(Operator::MULTIPLY, io.take_each("multiply")?)?;
        let divisor = fold(Operator::MULTIPLY, io.take_each("divide")?)?;
        let dividend =
            product.or_else(|| divisor.is_some().then(|| Token::of(1).convert(&io.port_type("multiply"))));
        send_any(io, fold(Operator::DIVIDE, dividend.into_iter().chain(divisor))?)
    }
}

impl Behaviour for Round {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        map_input(io, |io, input| {
            let name = io.parameter("function")?.to_text().trim().to_lowercase();
            let found = ROUNDINGS.iter().find(|(known, _)| *known == name);
            let (_, rounding) = found.with_context(|| format!("it has no function `{name:.40}`"))?;
            let number = input.value.as_float().filter(|number| !number.is_nan());
            Ok(Token::of(rounding(number.context("only a number can be rounded")?)))
        })
    }
}

impl Behaviour for Equals {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let tokens = io.take_each("input")?;
        let Some((first, rest)) = tokens.split_first() else { return Ok(()) };
        let answers =
            rest.iter().map(|other| Operator::EQUALS.apply(first, other)).collect::<Result<Vec<_>>>()?;
        io.send(Token::of(answers.iter().all(is_true)))
    }
}

impl Behaviour for LogicGate {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let tokens = io.take_each("input")?;
        let trues = tokens.iter().filter(|token| is_true(token)).count();
        // Of the two classes, one has `function` and the other `logic`. The one that it lacks is left at `and`.
        let [function, logic] =
            ["function", "logic"].map(|name| io.parameter(name).map(|name| name.to_text()));
        let (function, logic) = (function?.trim().to_lowercase(), logic?.trim().to_lowercase());
        let result = match &*if function == "and" { logic } else { function } {
            "and" => trues == tokens.len(),
            "nand" => trues < tokens.len(),
            "or" => trues > 0,
            "nor" => trues == 0,
            "xor" => trues % 2 == 1,
            "xnor" => trues % 2 == 0,
            other => bail!("it has no function `{other:.40}`"),
        };
        send_any(io, (!tokens.is_empty()).then(|| Token::of(result)))
    }
}

impl Behaviour for BooleanToAnything {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        map_input(io, |io, input| io.parameter(if is_true(&input) { "trueValue" } else { "falseValue" }))
    }
}

impl Behaviour for Accumulator {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0 = io.parameter("init")?.convert(&io.port_type("output"));
        Ok(())
    }

    fn notice(&mut self, io: &mut dyn Io, parameter: &str) -> Result<()> {
        if parameter == "init" { self.initialize(io) } else { Ok(()) }
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        if io.take_any_true("reset")? {
            self.initialize(io)?;
        }
        for input in io.take_each("input")? {
            self.0 = Operator::ADD.apply(&self.0, &input)?;
        }
        for (name, beyond) in
            [("lowerBound", std::cmp::Ordering::Less), ("upperBound", std::cmp::Ordering::Greater)]
        {
            if let Some(bound) = io.optional(name)
                && order(&self.0.value, &bound.value)? == beyond
            {
                self.0 = bound.convert(&self.0.ty);
            }
        }
        io.send(self.0.clone())
    }
}

impl Behaviour for Pid {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        *self = Self::default();
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let Some(input) = io.take("input", 0)? else { return Ok(()) };
        let input = input.value.as_float().context("its input must be a number")?;
        let (integral_gain, derivative_gain) = (io.number("Ki")?, io.number("Kd")?);
        let mut output = input * io.number("Kp")?;
        if let Some((time, last)) = self.last_input.replace((io.now(), input)) {
            let gap = io.resolution().seconds(io.now() - time);
            let has_gap = gap.abs() > NEGLIGIBLE;
            if has_gap && integral_gain.abs() > NEGLIGIBLE {
                self.integral += (input + last) * gap * 0.5;
                output += self.integral * integral_gain;
            }
            if derivative_gain.abs() > NEGLIGIBLE && input != last {
                ensure!(has_gap, "its input has two values at one time, and so no derivative");
                output += (input - last) / gap * derivative_gain;
            }
        }
        io.send(Token::of(output))
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        if io.take("reset", 0)?.is_some() {
            *self = Self::default();
        }
        Ok(true)
    }
}

impl Behaviour for IsPresent {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        for channel in 0..io.width("input") {
            let is_present = io.take("input", channel)?.is_some();
            io.give("output", channel, Some(Token::of(is_present)))?;
        }
        Ok(())
    }
}

impl Behaviour for TrueGate {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        for channel in 0..io.width("input") {
            if let Some(token) = io.take("input", channel)?.filter(is_true) {
                io.give("output", channel, Some(token))?;
            }
        }
        Ok(())
    }
}

impl Behaviour for SetVariable {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let is_delayed = io.flag("delayed")?;
        let taken = io.take("input", 0)?;
        let sent = if is_delayed { io.target() } else { taken.clone() };
        if let Some(token) = taken {
            io.set_target(token, is_delayed)?;
        }
        send_any(io, sent)
    }
}
