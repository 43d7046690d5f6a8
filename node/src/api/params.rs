//! Reading an actor's parameters, with errors that name the one at fault.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tryst_common::choice::Policy;
use tryst_common::mistake;
use tryst_common::value::{Table, Value};

/// An actor's parameters. A name that the actor does not set is looked up among the model's.
///
/// ```
/// # use tryst_node::api::*;
/// # use anyhow::{Result, ensure};
/// fn read(params: &Params) -> Result<(u64, Distribution)> {
///     let batch = params.get("batch")?.unwrap_or(1);
///     ensure!(batch > 0, ParamError::new("batch", "it must be at least 1"));
///     Ok((batch, params.require("service")?))
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Params {
    own: Arc<Table>,
    shared: Option<Arc<Table>>,
}

/// A parameter is missing or wrong. When a model is loaded, this error is shown with the parameter's line.
#[derive(Debug)]
pub struct ParamError {
    /// The parameter's name.
    pub name: String,
    /// The row that is wrong, counted from 0, if the parameter is a table.
    pub row: Option<usize>,
    problem: String,
}

impl ParamError {
    /// `problem` completes the message ``parameter `name`: ...``.
    pub fn new(name: &str, problem: impl fmt::Display) -> Self {
        Self { name: name.to_owned(), row: None, problem: problem.to_string() }
    }

    /// For a row of a table, counted from 0. `problem` completes the message `row 3 ...`.
    pub fn in_row(name: &str, row: usize, problem: impl fmt::Display) -> Self {
        Self { row: Some(row), ..Self::new(name, format_args!("row {} {problem}", row + 1)) }
    }
}

impl fmt::Display for ParamError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "parameter `{}`: {}", self.name, self.problem)
    }
}

impl std::error::Error for ParamError {}

impl Params {
    /// The shared parameter in which the loader puts a group's [files](Self::file). A model cannot write this name.
    #[doc(hidden)]
    pub const FILES: &str = "(files)";

    /// Joins an actor's own parameters with the model's.
    pub fn new(own: Arc<Table>, shared: Arc<Table>) -> Self {
        Self { own, shared: Some(shared) }
    }

    /// Only the actor's own parameters, so that a model's parameter of the same name cannot stand in.
    pub fn own(&self) -> Self {
        let only_files = |files: &Value| Arc::new(Table::from_iter([(Self::FILES.into(), files.clone())]));
        Self { own: self.own.clone(), shared: self.files().map(only_files) }
    }

    fn files(&self) -> Option<&Value> {
        self.shared.as_ref()?.get(Self::FILES)
    }

    /// The fields of a table that is inside a parameter. It is an error if the table has any but the `known` ones.
    pub fn of_table(value: &Value, known: &[&str]) -> Result<Self> {
        let Value::Table(table) = value else { bail!("expected a table, not {value}") };
        ensure!(table.list().is_empty(), "expected a table, not the list {value}");
        if let Some((name, _)) = table.named().find(|(name, _)| !known.contains(name)) {
            bail!("`{name}` is unknown here; {}", mistake::hint(name, known.iter().copied()));
        }
        Ok(Self { own: table.clone(), shared: None })
    }

    /// Reads a parameter, or gives `None` if it is not set. It is an error if it has another type.
    pub fn get<T: FromValue>(&self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.own.get(name).or_else(|| self.shared.as_ref()?.get(name)) else {
            return Ok(None);
        };
        Ok(Some(T::from_value(value).map_err(|problem| ParamError::new(name, problem))?))
    }

    /// Reads a parameter that must be set.
    pub fn require<T: FromValue>(&self, name: &str) -> Result<T> {
        match self.get(name)? {
            Some(value) => Ok(value),
            None => bail!(ParamError::new(name, "it is missing; add it to the actor's `params`")),
        }
    }

    /// The names of the actor's own parameters, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.own.named().map(|(name, _)| name)
    }

    /// The bytes of a file that the kind has [asked for](super::Kind::reads_files) under this path.
    pub fn file(&self, path: &str) -> Result<Arc<[u8]>> {
        match self.files().and_then(|files| files.get(path)) {
            Some(Value::Text(bytes)) => Ok(bytes.clone()),
            _ => {
                bail!(
                    "`{path}` was not loaded with the model; a run can create actors only with the files that their table names"
                )
            }
        }
    }

    /// Reads a parameter that is one of a few words, and gives what `words` pairs with it.
    pub fn word<T: Copy>(&self, name: &str, words: &[(&str, T)]) -> Result<Option<T>> {
        let Some(word) = self.get::<String>(name)? else { return Ok(None) };
        Ok(Some(meaning(&word, words).map_err(|problem| ParamError::new(name, problem))?))
    }
}

fn meaning<T: Copy>(word: &str, words: &[(&str, T)]) -> Result<T> {
    let known = words.iter().find(|(known, _)| *known == word).map(|&(_, meaning)| meaning);
    known.ok_or_else(|| {
        anyhow!("`{word}` is unknown; {}", mistake::hint(word, words.iter().map(|(known, _)| *known)))
    })
}

/// A type that a parameter, or a value from a channel, can be read as.
pub trait FromValue: Sized {
    /// Converts a value, or says what was expected in its place.
    fn from_value(value: &Value) -> Result<Self>;
}

/// Gives what was found in `value`, or else an error that says what was `wanted`.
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
