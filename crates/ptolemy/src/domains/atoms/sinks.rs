//! Actors that drop, record or check what they take.

use anyhow::{Context, Result, bail, ensure};

use super::io::{Behaviour, Io};
use crate::actors::is_close;
use crate::domains::states;
use crate::expression::Token;

states! {
    pub struct Discard;

    pub struct Recorder;

    /// How far a test has come.
    #[derive(Copy, PartialEq)]
    pub struct Progress {
        has_fired: bool,
        seen: usize,
        required: usize,
    }

    pub struct Test(pub Progress);

    pub struct NonStrictTest(pub Progress);

    pub struct ThrowException;

    pub struct Stop;
}

impl Behaviour for Discard {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.take_each("input").map(drop)
    }
}

impl Behaviour for Recorder {
    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        for port in io.port_names(true) {
            for channel in 0..io.width(&port) {
                if let Some(token) = io.take(&port, channel)? {
                    io.record(&port, channel, token.value);
                }
            }
        }
        Ok(true)
    }
}

impl Progress {
    fn begin(io: &dyn Io) -> Result<Self> {
        let required = if io.flag("requireAllCorrectValues")? { io.length("correctValues")? } else { 0 };
        // A test that expects nothing need not fire.
        Ok(Self { has_fired: io.length("correctValues")? == 0, seen: 0, required })
    }

    /// What is wrong if the run ends now.
    pub fn shortfall(self) -> Option<String> {
        let Self { has_fired, seen, required } = self;
        if seen < required {
            return Some(format!("it got only {seen} of its {required} values"));
        }
        (!has_fired).then(|| "it got no value".to_owned())
    }

    pub fn is_complete(self) -> bool {
        self.has_fired && self.seen >= self.required
    }

    /// The next of the correct values, unless all have been seen.
    fn expected(self, io: &dyn Io) -> Result<Option<Token>> {
        (self.seen < io.length("correctValues")?).then(|| io.item("correctValues", self.seen)).transpose()
    }

    fn check(self, io: &dyn Io, place: &str, got: &Token, wanted: &Token) -> Result<()> {
        let (number, got, wanted) = (self.seen + 1, &got.value, &wanted.value);
        ensure!(
            is_close(got, wanted, io.number("tolerance")?),
            "value {number}{place} is {got}, but should be {wanted}"
        );
        Ok(())
    }
}

impl Behaviour for Test {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0 = Progress::begin(io)?;
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0.has_fired = true;
        let Some(row) = self.0.expected(io)? else {
            io.take_each("input")?;
            return io.send(Token::of(true));
        };
        let (number, width) = (self.0.seen + 1, io.width("input"));
        let row = row.items().unwrap_or_else(|| vec![row]);
        ensure!(
            row.len() == width,
            "expected value {number} must be a list with an item for each of the {width} channels"
        );
        for (channel, wanted) in row.iter().enumerate() {
            let place = if width > 1 { format!(" on channel {channel}") } else { String::new() };
            let got = io.take("input", channel)?;
            let got = got.with_context(|| {
                format!("value {number}{place} is absent, but should be {}", wanted.value)
            })?;
            self.0.check(io, &place, &got, wanted)?;
        }
        self.0.seen += 1;
        io.send(Token::of(self.0.seen >= io.length("correctValues")?))
    }
}

impl Behaviour for NonStrictTest {
    fn initialize(&mut self, io: &mut dyn Io) -> Result<()> {
        self.0 = Progress::begin(io)?;
        Ok(())
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        self.0.has_fired = true;
        ensure!(io.width("input") == 1, "its input must have one channel");
        if let (Some(got), Some(wanted)) = (io.take("input", 0)?, self.0.expected(io)?) {
            self.0.check(io, "", &got, &wanted)?;
            self.0.seen += 1;
        }
        Ok(true)
    }
}

impl ThrowException {
    fn check(io: &mut dyn Io, is_in_postfire: bool) -> Result<()> {
        if io.flag("throwInPostfire")? == is_in_postfire && io.take_any_true("input")? {
            // An error transition can read the message, so the default is Ptolemy II's own.
            let message = io.parameter("message")?.to_text();
            bail!(if message.is_empty() { "Model triggered an exception.".to_owned() } else { message });
        }
        Ok(())
    }
}

impl Behaviour for ThrowException {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        Self::check(io, false)
    }

    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        Self::check(io, true).map(|()| true)
    }
}

impl Behaviour for Stop {
    fn postfire(&mut self, io: &mut dyn Io) -> Result<bool> {
        let stops = io.width("input") == 0 || io.take_any_true("input")?;
        if stops {
            io.finish();
        }
        Ok(!stops)
    }
}
