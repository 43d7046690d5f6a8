//! The lines that a program sends. `docs/systemc.md` describes the protocol.

use anyhow::{Context, Result, bail};
use serde_json::Value as Json;
use tryst_common::mistake;
use tryst_common::value::Key;
use tryst_node::api::{Params, Value};

pub const VERSION: u32 = 1;
const VERBS: [&str; 10] =
    ["send", "recv", "propose", "settle", "record", "observe", "level", "open", "wait", "exit"];

pub enum Line {
    /// One of the program's threads begins something that may wait.
    Begin(u32, Operation),
    Record(String, Value),
    Observe(String, f64),
    Level(String, f64),
    /// A statistic, and the age of a wait that had not ended when the run did.
    Open(String, f64),
    /// The program has done all that it can. It wants to run again at this tick, if nothing comes earlier.
    Wait(Option<u64>),
    Exit,
}

pub enum Operation {
    Send(String, Value),
    Recv(String),
    /// An event, and the options of its proposal.
    Propose(String, Params),
    Settle,
}

impl Line {
    pub fn parse(text: &str) -> Result<Self> {
        let mut words = Words(text);
        let line = match words.next()? {
            "send" => Self::Begin(words.number()?, Operation::Send(words.name()?, words.value()?)),
            "recv" => Self::Begin(words.number()?, Operation::Recv(words.name()?)),
            "propose" => Self::Begin(words.number()?, Operation::Propose(words.name()?, words.options()?)),
            "settle" => Self::Begin(words.number()?, Operation::Settle),
            "record" => Self::Record(words.name()?, words.value()?),
            "observe" => Self::Observe(words.name()?, words.number()?),
            "level" => Self::Level(words.name()?, words.number()?),
            "open" => Self::Open(words.name()?, words.number()?),
            "wait" if words.is_empty() => Self::Wait(None),
            "wait" => Self::Wait(Some(words.number()?)),
            "exit" => Self::Exit,
            other => bail!("its first word is unknown; {}", mistake::hint(other, VERBS)),
        };
        if !words.is_empty() {
            bail!("it has too many words");
        }
        Ok(line)
    }
}

/// What is left of a line.
struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    fn is_empty(&self) -> bool {
        self.0.trim_ascii().is_empty()
    }

    fn next(&mut self) -> Result<&'a str> {
        let rest = self.0.trim_ascii();
        let word;
        (word, self.0) = rest.split_once(' ').unwrap_or((rest, ""));
        Some(word).filter(|word| !word.is_empty()).context("it has too few words")
    }

    /// A name is a word, or a string of JSON.
    fn name(&mut self) -> Result<String> {
        let rest = self.0.trim_ascii_start();
        if !rest.starts_with('"') {
            return self.next().map(str::to_owned);
        }
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter();
        let name = strings.next().and_then(Result::ok).context("its name is not a string of JSON")?;
        self.0 = &rest[strings.byte_offset()..];
        Ok(name)
    }

    fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let word = self.next()?;
        word.parse().ok().with_context(|| format!("`{word:.40}` is not the number that belongs there"))
    }

    /// A value is the rest of the line.
    fn value(&mut self) -> Result<Value> {
        Ok(from_json(serde_json::from_str(std::mem::take(&mut self.0)).context("its value is not JSON")?))
    }

    fn options(&mut self) -> Result<Params> {
        let table = if self.is_empty() { Value::list::<Value>([]) } else { self.value()? };
        Params::of_table(&table, &["value", "terms", "with", "mapped", "serves", "timeout"])
    }
}

fn from_json(json: Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(truth) => truth.into(),
        Json::Number(number) => {
            number.as_i64().map(Value::Int).or(number.as_f64().map(Value::Float)).unwrap_or_default()
        }
        Json::String(text) => text.into(),
        Json::Array(items) => Value::list(items.into_iter().map(from_json)),
        Json::Object(fields) => {
            Value::table(fields.into_iter().map(|(name, field)| (Key::from(&*name), from_json(field))))
        }
    }
}
