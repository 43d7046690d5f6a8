//! The terms of an event. Those that schedulers read are kept as numbers, so that no job looks up a name.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mapping::{THRESHOLD, check_term};
use crate::value::{Key, Table, Value};

/// A term whose value is a number that tryst's schedulers read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Term {
    /// `time`: how long the work takes on a processor of speed 1.
    Time,
    /// `energy`: what the work uses.
    Energy,
    /// `size`: how much a bus or a memory has to carry.
    Size,
    /// `slot`: the job's slot under time division.
    Slot,
    /// `priority`: the higher goes first.
    Priority,
    /// `deadline`: the time that is left for the job.
    Deadline,
    /// `preemption_threshold`: the priority with which a job defends its core.
    Threshold,
    /// `id`: a CAN frame's identifier.
    Id,
}

const NAMES: [(&str, Term); 8] = [
    ("time", Term::Time),
    ("energy", Term::Energy),
    ("size", Term::Size),
    ("slot", Term::Slot),
    ("priority", Term::Priority),
    ("deadline", Term::Deadline),
    (THRESHOLD, Term::Threshold),
    ("id", Term::Id),
];

/// A float holds every integer below this size exactly.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

impl Term {
    #[inline]
    fn bit(self) -> u8 {
        1 << self as u8
    }

    #[inline]
    fn allows(self, figure: f64) -> bool {
        match self {
            Self::Time | Self::Energy | Self::Size | Self::Slot => (0.0..=f64::MAX).contains(&figure),
            Self::Priority | Self::Deadline => figure.is_finite(),
            Self::Threshold | Self::Id => true,
        }
    }
}

/// Named figures that go with an event, such as its cost.
///
/// ```
/// # use tryst_common::{terms::{Term, Terms}, value::Value};
/// let terms = Terms::new().with(Term::Time, 2.5).with(Term::Priority, None);
/// assert_eq!(terms.get(Term::Time), Some(2.5));
/// assert_eq!(terms.to_value(), Value::table([("time", 2.5)]));
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// By [`Term`].
    figures: [f64; NAMES.len()],
    /// A bit for each figure that is given, and one for each that was given as an integer.
    given: u8,
    whole: u8,
    /// A term was given a value that it may not have.
    is_suspect: bool,
    /// A table with all the entries that the figures do not stand for, if there are any.
    others: Option<Arc<Table>>,
}

impl Terms {
    /// No terms yet.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// The entries of a table, as terms.
    pub fn of_table(table: &Arc<Table>) -> Self {
        let mut terms = Self::new();
        let mut has_others = !table.list().is_empty();
        for (key, value) in table.fields() {
            has_others |= !matches!(key, Key::Text(name) if terms.take_figure(name, value));
        }
        terms.others = has_others.then(|| table.clone());
        terms
    }

    /// Adds a term by its name, in place of any that has that name.
    pub fn insert(&mut self, name: &str, value: Value) {
        if !self.take_figure(name.as_bytes(), &value) {
            let entry = Table::from_iter([(Key::from(name), value)]);
            self.others = Some(Arc::new(entry.over(self.others.as_deref().unwrap_or(&Table::default()))));
        }
    }

    /// Keeps a value as a figure if it is that of a [`Term`], and says whether the figure stands for it exactly.
    fn take_figure(&mut self, name: &[u8], value: &Value) -> bool {
        let Some(&(_, term)) = NAMES.iter().find(|(known, _)| known.as_bytes() == name) else { return false };
        let Some(figure) = value.as_float() else {
            self.given &= !term.bit();
            self.is_suspect = true;
            return false;
        };
        self.set(term, figure);
        let is_whole = matches!(value, Value::Int(_));
        self.whole |= if is_whole { term.bit() } else { 0 };
        !is_whole || figure.abs() < EXACT_INTEGERS
    }

    #[inline]
    fn set(&mut self, term: Term, figure: f64) {
        self.figures[term as usize] = figure;
        self.given |= term.bit();
        self.whole &= !term.bit();
        self.is_suspect |= !term.allows(figure);
    }

    /// These terms with one more, or with `None` as they are.
    #[inline]
    #[must_use]
    pub fn with(mut self, term: Term, figure: impl Into<Option<f64>>) -> Self {
        if let Some(figure) = figure.into() {
            self.set(term, figure);
        }
        self
    }

    /// A term's figure, if it is given.
    #[inline]
    pub fn get(&self, term: Term) -> Option<f64> {
        (self.given & term.bit() != 0).then_some(self.figures[term as usize])
    }

    /// The value of a term that is not a [`Term`].
    #[inline]
    pub fn other(&self, name: &str) -> Option<&Value> {
        self.others.as_ref()?.get(name)
    }

    /// The terms of both sets. Where both have a term, that of this one counts.
    #[must_use]
    pub fn over(&self, defaults: &Self) -> Self {
        let mut both = Self {
            figures: defaults.figures,
            given: self.given | defaults.given,
            whole: self.whole | defaults.whole & !self.given,
            is_suspect: self.is_suspect || defaults.is_suspect,
            others: match (&self.others, &defaults.others) {
                (Some(first), Some(second)) => Some(Arc::new(first.over(second))),
                (first, second) => first.as_ref().or(second.as_ref()).cloned(),
            },
        };
        for (_, term) in NAMES {
            if let Some(figure) = self.get(term) {
                both.figures[term as usize] = figure;
            }
        }
        both
    }

    /// Says what is wrong with the first term that has a value which it may not have.
    #[inline]
    pub fn check(&self) -> Result<(), String> {
        if !self.is_suspect {
            return Ok(());
        }
        self.to_table().named().try_for_each(|(name, value)| check_term(name, value))
    }

    fn to_table(&self) -> Table {
        let entry = |(name, term): (&str, Term)| {
            let figure = self.get(term)?;
            let value = match self.whole & term.bit() {
                0 => Value::Float(figure),
                _ if figure.abs() < EXACT_INTEGERS => Value::Int(figure as i64),
                _ => return None,
            };
            Some((Key::from(name), value))
        };
        let figures: Table = NAMES.into_iter().filter_map(entry).collect();
        match &self.others {
            Some(others) => figures.over(others),
            None => figures,
        }
    }

    /// All the terms, as a table.
    pub fn to_value(&self) -> Value {
        self.to_table().into()
    }
}

/// The terms of an event, if it has any.
pub type EventTerms = Option<Box<Terms>>;

/// A figure among an event's terms.
#[inline]
pub fn figure(terms: &EventTerms, term: Term) -> Option<f64> {
    terms.as_ref()?.get(term)
}

/// An event's own terms, with the attributes of its line laid over them.
#[derive(Clone, Copy)]
pub struct Layers<'a> {
    /// The attributes of the line.
    pub line: Option<&'a Terms>,
    /// The terms of the event.
    pub own: Option<&'a Terms>,
}

impl<'a> Layers<'a> {
    /// As [`Terms::get`].
    #[inline]
    pub fn get(self, term: Term) -> Option<f64> {
        self.line.and_then(|line| line.get(term)).or_else(|| self.own?.get(term))
    }

    /// As [`Terms::other`].
    #[inline]
    pub fn other(self, name: &str) -> Option<&'a Value> {
        self.line.and_then(|line| line.other(name)).or_else(|| self.own?.other(name))
    }

    /// Both layers as one set.
    #[inline]
    pub fn merged(self) -> EventTerms {
        match (self.line, self.own) {
            (Some(line), Some(own)) => Some(Box::new(line.over(own))),
            (line, own) => line.or(own).cloned().map(Box::new),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(entries: &[(&str, Value)]) -> Arc<Table> {
        Arc::new(entries.iter().map(|(name, value)| (Key::from(*name), value.clone())).collect())
    }

    #[test]
    fn terms_give_back_what_their_tables_would() {
        let values = [Value::Nil, 2.into(), 2.0.into(), 0.5.into(), (i64::MAX - 1).into()];
        let tables = || {
            values.iter().flat_map(|time| {
                values.iter().map(move |own| table(&[("time", time.clone()), ("colour", own.clone())]))
            })
        };
        for (first, second) in tables().flat_map(|first| tables().map(move |second| (first.clone(), second)))
        {
            let both = Terms::of_table(&first).over(&Terms::of_table(&second));
            let expected = first.over(&second);
            assert_eq!(both.get(Term::Time), expected.get("time").and_then(Value::as_float));
            assert_eq!(both.to_value(), expected.into());
        }
    }

    #[test]
    fn a_wrong_value_is_refused_unless_it_is_overridden() {
        for wrong in [Value::from("long"), (-1).into(), f64::NAN.into()] {
            let own = Terms::of_table(&table(&[("time", wrong)]));
            assert!(own.check().is_err_and(|problem| problem.starts_with("`time` must be")));
            assert_eq!(Terms::new().with(Term::Time, 1.0).over(&own).check(), Ok(()));
        }
    }
}
