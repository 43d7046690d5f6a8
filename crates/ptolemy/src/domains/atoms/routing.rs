//! Actors that pick which tokens go on, and where.

use anyhow::{Result, ensure};

use super::io::{Behaviour, Io, is_true};
use crate::domains::states;
use crate::domains::time::Time;
use crate::expression::Token;

states! {
    pub struct Merge {
        /// The time and the microstep at which it has left tokens for the next one.
        left_over_at: Option<(Time, Option<u32>)>,
    }

    /// The last token of each channel.
    pub struct MostRecent(Vec<Option<Token>>);

    pub struct Register(MostRecent);

    pub struct Sampler;

    pub struct BooleanSwitch(bool);

    pub struct BooleanSelect {
        /// The control token that it has read, and will act on in its next firing.
        control: Option<bool>,
    }

    pub struct Switch(i64);

    pub struct Select(i64);

    pub struct Multiplexor(Option<Token>);

    pub struct When;

    /// Ptolemy II's Default.
    pub struct Fallback;
}

impl Behaviour for Merge {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.left_over_at = None;
        Ok(())
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        Ok(self.left_over_at != Some((io.now(), io.microstep())))
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        self.left_over_at = None;
        let mut has_sent = false;
        for channel in 0..io.width("input") {
            if !io.has("input", channel)? {
                continue;
            }
            if has_sent && !io.flag("discardEvents")? {
                self.left_over_at = Some((io.now(), io.microstep()));
                return io.ask_to_fire(io.now()).map(drop);
            }
            for token in io.take_all("input", channel)?.into_iter().filter(|_| !has_sent) {
                io.send(token)?;
            }
            has_sent = true;
        }
        Ok(())
    }
}

impl MostRecent {
    fn read(&mut self, io: &mut dyn Io) -> Result<()> {
        for (channel, last) in self.0.iter_mut().enumerate() {
            *last = io.take_all("input", channel)?.pop().or(last.take());
        }
        Ok(())
    }

    fn send_if_triggered(&self, io: &mut dyn Io) -> Result<()> {
        if !(0..io.width("trigger")).all(|channel| io.is_known("trigger", channel)) {
            return Ok(());
        }
        if io.take_each("trigger")?.is_empty() {
            return io.clear("output");
        }
        let held = self.0.iter().enumerate().filter(|(_, last)| last.is_some());
        held.into_iter().try_for_each(|(channel, last)| io.give("output", channel, last.clone()))
    }
}

impl Behaviour for MostRecent {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0 = vec![io.optional("initialValue"); io.width("input")];
        Ok(())
    }

    fn notice(&mut self, io: &mut dyn Io, _: &str) -> Result<()> {
        self.initialize(io)
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        io.has_any("trigger")
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        self.read(io)?;
        self.send_if_triggered(io)
    }
}

impl Behaviour for Register {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0.initialize(io)
    }

    fn notice(&mut self, io: &mut dyn Io, _: &str) -> Result<()> {
        self.initialize(io)
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        Ok(io.is_known("input", 0) && io.has("input", 0)? || io.has_any("trigger")?)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0.send_if_triggered(io)
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        self.0.read(io).map(|()| true)
    }
}

/// Passes the token of each of an input's channels, if there is one, to the same channel of an output, if there is one.
fn pass_each(io: &mut dyn Io, input: &str, output: Option<&str>) -> Result<()> {
    for channel in 0..io.width(input) {
        if let (Some(token), Some(output)) = (io.take(input, channel)?, output) {
            io.give(output, channel, Some(token))?;
        }
    }
    Ok(())
}

impl Behaviour for Sampler {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let is_triggered = !io.take_each("trigger")?.is_empty();
        pass_each(io, "input", is_triggered.then_some("output"))
    }
}

impl Behaviour for BooleanSwitch {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.0 = false;
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0 = io.take("control", 0)?.as_ref().map_or(self.0, is_true);
        pass_each(io, "input", Some(if self.0 { "trueOutput" } else { "falseOutput" }))
    }
}

fn selected_input(control: bool) -> &'static str {
    if control { "trueInput" } else { "falseInput" }
}

impl Behaviour for BooleanSelect {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.control = None;
        Ok(())
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        io.has_all(self.control.map_or("control", selected_input))
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        match self.control.take() {
            Some(control) => pass_each(io, selected_input(control), Some("output"))?,
            None => self.control = Some(is_true(&io.get("control", 0)?)),
        }
        Ok(())
    }
}

/// Takes the number on `control`, or else keeps the last one. Gives it as a channel, unless it is negative.
fn controlled_channel(last: &mut i64, io: &mut dyn Io) -> Result<Option<usize>> {
    *last = io.take("control", 0)?.and_then(|token| token.value.as_int()).unwrap_or(*last);
    Ok(usize::try_from(*last).ok())
}

impl Behaviour for Switch {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.0 = 0;
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        match (controlled_channel(&mut self.0, io)?, io.take("input", 0)?) {
            (Some(channel), Some(token)) => io.give("output", channel, Some(token)),
            _ => Ok(()),
        }
    }
}

impl Behaviour for Select {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.0 = 0;
        Ok(())
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        controlled_channel(&mut self.0, io)?.map_or(Ok(false), |channel| io.has("input", channel))
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let token = io.get("input", self.0 as usize)?;
        io.send(token)
    }
}

impl Behaviour for Multiplexor {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.0 = None;
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        if !io.is_known("select", 0) {
            return Ok(());
        }
        self.0 = io.take("select", 0)?.or(self.0.take());
        let width = io.width("input");
        let selected = match self.0.as_ref().map(|token| (token.value.as_int(), is_true(token))) {
            Some((Some(channel), _)) => {
                ensure!((0..width as i64).contains(&channel), "it has no channel {channel} to select");
                Some(("input", channel as usize))
            }
            Some((None, control)) => Some((selected_input(control), 0)),
            None => None,
        };
        for source in
            (0..width).map(|channel| ("input", channel)).chain([("trueInput", 0), ("falseInput", 0)])
        {
            if io.is_known(source.0, source.1) {
                let token = io.take(source.0, source.1)?;
                if selected == Some(source) {
                    io.give("output", 0, token)?;
                }
            }
        }
        if selected.is_none() { io.give("output", 0, None) } else { Ok(()) }
    }
}

impl Behaviour for When {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let token = if io.take_any_true("control")? { io.take("input", 0)? } else { None };
        io.give("output", 0, token)
    }
}

impl Behaviour for Fallback {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        for port in ["preferred", "alternate"] {
            if !io.is_known(port, 0) {
                return Ok(());
            }
            if let Some(token) = io.take(port, 0)? {
                return io.send(token);
            }
        }
        io.give("output", 0, None)
    }
}
