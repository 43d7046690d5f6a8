//! Reading an actor's parameters, with errors that name the one at fault.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use tryst_common::choice::Policy;
use tryst_common::mistake;
use tryst_common::value::{Table, Value};

/// An actor's own parameters and, behind them, the model's.
#[derive(Clone, Debug)]
pub struct Params {
    own: Arc<Table>,
    shared: Option<Arc<Table>>,
}

/// A parameter is missing or wrong. When a model is loaded, this points at its line.
#[derive(Debug)]
pub struct ParamError {
    pub name: String,
    problem: String,
}

impl ParamError {
    pub fn new(name: &str, problem: impl fmt::Display) -> Self {
        Self { name: name.to_owned(), problem: problem.to_string() }
    }
}

impl fmt::Display for ParamError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "parameter `{}`: {}", self.name, self.problem)
    }
}

impl std::error::Error for ParamError {}

impl Params {
    pub fn new(own: Arc<Table>, shared: Arc<Table>) -> Self {
        Self { own, shared: Some(shared) }
    }

    /// Without the model's parameters.
    pub fn own(&self) -> Self {
        Self { own: self.own.clone(), shared: None }
    }

    pub fn get<T: FromValue>(&self, name: &str) -> Result<Option<T>> {
        let value = self.own.get(name).or_else(|| self.shared.as_ref()?.get(name));
        Ok(value.map(T::from_value).transpose().map_err(|problem| ParamError::new(name, problem))?)
    }

    pub fn require<T: FromValue>(&self, name: &str) -> Result<T> {
        Ok(self
            .get(name)?
            .ok_or_else(|| ParamError::new(name, "it is missing; add it to the actor's `params`"))?)
    }

    /// A parameter that is one of a few words.
    pub fn word<T: Copy>(&self, name: &str, words: &[(&str, T)]) -> Result<Option<T>> {
        let word = self.get::<String>(name)?;
        Ok(word
            .map(|word| meaning(&word, words))
            .transpose()
            .map_err(|problem| ParamError::new(name, problem))?)
    }
}

fn meaning<T: Copy>(word: &str, words: &[(&str, T)]) -> Result<T> {
    let known = words.iter().find(|(known, _)| *known == word).map(|&(_, meaning)| meaning);
    known.ok_or_else(|| {
        anyhow!("`{word}` is unknown; {}", mistake::hint(word, words.iter().map(|(known, _)| *known)))
    })
}

/// A type that a parameter can be read as.
pub trait FromValue: Sized {
    fn from_value(value: &Value) -> Result<Self>;
}

fn expected<T>(found: Option<T>, wanted: &str, value: &Value) -> Result<T> {
    match (found, value.as_str()) {
        (Some(found), _) => Ok(found),
        (None, Some(text)) => bail!("expected {wanted}, not a string; for an expression write \"={text}\""),
        (None, None) => bail!("expected {wanted}, not {value}"),
    }
}

impl FromValue for Value {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(value.clone())
    }
}

impl FromValue for bool {
    fn from_value(value: &Value) -> Result<Self> {
        expected(value.as_bool(), "true or false", value)
    }
}

impl FromValue for f64 {
    fn from_value(value: &Value) -> Result<Self> {
        expected(value.as_float(), "a number", value)
    }
}

impl FromValue for i64 {
    fn from_value(value: &Value) -> Result<Self> {
        expected(value.as_int(), "a whole number", value)
    }
}

impl FromValue for u64 {
    fn from_value(value: &Value) -> Result<Self> {
        expected(value.as_int().and_then(|int| int.try_into().ok()), "a whole number, 0 or more", value)
    }
}

impl FromValue for String {
    fn from_value(value: &Value) -> Result<Self> {
        value.as_str().map(str::to_owned).with_context(|| format!("expected a string, not {value}"))
    }
}

impl FromValue for Policy {
    fn from_value(value: &Value) -> Result<Self> {
        meaning(&String::from_value(value)?, &Self::NAMES).map_err(|problem| anyhow!("policy {problem}"))
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value) -> Result<Self> {
        let list = value.as_table().filter(|table| table.fields().is_empty());
        expected(list, "a list", value)?.list().iter().map(T::from_value).collect()
    }
}
