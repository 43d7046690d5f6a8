//! Actors that regroup a stream of tokens.

use anyhow::{Context, Result, ensure};
use tryst_node::api::Value;

use super::io::{Behaviour, Io};
use crate::domains::states;
use crate::expression::{Token, order, sorted};

states! {
    pub struct SequenceToArray;

    pub struct ArrayToSequence;

    pub struct ArraySort;

    pub struct ElementsToArray;

    pub struct RecordDisassembler;

    pub struct DownSample;

    pub struct Repeat;

    /// It holds the channel whose turn is next.
    pub struct Commutator(usize);

    pub struct Distributor(usize);

    pub struct OrderedMerge {
        /// The token that waits for its turn, and whether Ptolemy II says that it came from `inputA`.
        held: Option<(Token, bool)>,
        last_sent: Option<Value>,
        reads_b: bool,
    }

    pub struct Sleep;
}

fn items(array: &Token) -> Result<Vec<Token>> {
    array.items().context("its input must be an array")
}

impl Behaviour for SequenceToArray {
    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        io.update("arrayLength")?;
        io.has_several("input", 0, io.count("arrayLength")?)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let items = io.get_several("input", io.count("arrayLength")?)?;
        io.send(Token::array(items)?)
    }
}

impl Behaviour for ArrayToSequence {
    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        io.has("input", 0)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let items = items(&io.get("input", 0)?)?;
        let length = io.whole("arrayLength")?;
        let fits = items.len() as i64 == length || !io.flag("enforceArrayLength")?;
        ensure!(fits, "expected an array of {length} items, not of {}", items.len());
        items.into_iter().try_for_each(|item| io.send(item))
    }
}

impl Behaviour for ArraySort {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let Some(array) = io.take("input", 0)? else { return Ok(()) };
        let mut values = sorted(&items(&array)?.into_iter().map(|item| item.value).collect::<Vec<_>>())?;
        if !io.flag("allowDuplicates")? {
            values.dedup();
        }
        if !io.flag("ascending")? {
            values.reverse();
        }
        io.send(Token { value: Value::list(values), ty: array.ty })
    }
}

impl Behaviour for ElementsToArray {
    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        io.has_all("input")
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let items = io.take_each("input")?;
        io.send(Token::array(items)?)
    }
}

impl Behaviour for RecordDisassembler {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let Some(record) = io.take("input", 0)? else { return Ok(()) };
        for port in io.port_names(false) {
            if let Some(field) = record.field(&port) {
                io.give(&port, 0, Some(field))?;
            }
        }
        Ok(())
    }
}

impl Behaviour for DownSample {
    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        io.has_several("input", 0, io.count("factor")?)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let tokens = io.get_several("input", io.count("factor")?)?;
        let kept = usize::try_from(io.whole("phase")?).ok().and_then(|age| tokens.into_iter().nth_back(age));
        io.send(kept.context("its `phase` must be below its `factor`")?)
    }
}

impl Behaviour for Repeat {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.update("numberOfTimes")?;
        let Some(token) = io.take("input", 0)? else { return Ok(()) };
        let times = if io.whole("numberOfTimes")? > 0 { io.count("numberOfTimes")? } else { 0 };
        (0..times).try_for_each(|_| io.send(token.clone()))
    }
}

impl Behaviour for Commutator {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.0 = 0;
        Ok(())
    }

    fn prefire(&mut self, io: &mut dyn Io) -> Result<bool> {
        io.has("input", self.0)
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let width = io.width("input");
        for _ in 0..width {
            let Some(token) = io.take("input", self.0)? else { break };
            io.send(token)?;
            self.0 = (self.0 + 1) % width;
        }
        Ok(())
    }
}

impl Behaviour for Distributor {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        self.0 = 0;
        Ok(())
    }

    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let width = io.width("output");
        for _ in 0..width {
            let Some(token) = io.take("input", 0)? else { break };
            io.give("output", self.0, Some(token))?;
            self.0 = (self.0 + 1) % width;
        }
        Ok(())
    }
}

impl Behaviour for OrderedMerge {
    fn initialize(&mut self, _: &mut dyn Io) -> Result<()> {
        *self = Self::default();
        Ok(())
    }

    /// Takes one token, sends the lesser of that and the held one, and holds the other.
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        let reads_a = !self.reads_b;
        let Some(new) = io.take(if reads_a { "inputA" } else { "inputB" }, 0)? else { return Ok(()) };
        let drops_duplicates = io.flag("eliminateDuplicates")?;
        let Some((old, is_old_from_a)) = self.held.clone() else {
            self.held = Some((new, true));
            self.reads_b = reads_a;
            return Ok(());
        };
        let (least, is_from_a) = if drops_duplicates && new.value == old.value {
            self.held = None;
            (old, is_old_from_a)
        } else if drops_duplicates && self.last_sent.as_ref() == Some(&new.value) {
            return Ok(());
        } else if order(&new.value, &old.value)?.is_lt() {
            (new, reads_a)
        } else {
            self.held = Some((new, reads_a));
            self.reads_b = reads_a;
            (old, is_old_from_a)
        };
        self.last_sent = Some(least.value.clone());
        io.send(least)?;
        io.give("selectedA", 0, Some(Token::of(is_from_a)))
    }
}

/// The time that it sleeps in Ptolemy II is no model time, and under these directors it has no bearing on the result.
impl Behaviour for Sleep {
    fn fire(&mut self, io: &mut dyn Io) -> Result<()> {
        io.update("sleepTime")?;
        let tokens =
            (0..io.width("input")).map(|channel| io.take("input", channel)).collect::<Result<Vec<_>>>()?;
        let present = tokens.into_iter().enumerate().filter(|(_, token)| token.is_some());
        present.into_iter().try_for_each(|(channel, token)| io.give("output", channel, token))
    }
}
