//! Reads a run's records, or one statistic of its timeline, into columns that NumPy takes without a copy of each item.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexSet;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use rustc_hash::FxBuildHasher;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json;

/// A line of `records.jsonl` or `timeline.jsonl`.
#[derive(Deserialize)]
struct Line<'a> {
    time: f64,
    #[serde(borrow)]
    actor: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    value: &'a RawValue,
}

/// The `value` of a timeline's `sample` or `level`.
#[derive(Deserialize)]
struct Figure<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    value: &'a RawValue,
}

/// A column of texts, of which few differ.
#[derive(Default)]
struct Categories {
    texts: IndexSet<String, FxBuildHasher>,
    /// For each row, a position in `texts` as an `i32`.
    codes: Vec<u8>,
}

impl Categories {
    fn push(&mut self, text: &str) {
        let code = self.texts.get_index_of(text).unwrap_or_else(|| self.texts.insert_full(text.to_owned()).0);
        self.codes.extend((code as i32).to_ne_bytes());
    }

    fn into_python(self, py: Python) -> PyResult<Py<PyAny>> {
        (PyByteArray::new(py, &self.codes), Vec::from_iter(self.texts)).into_py_any(py)
    }
}

/// The values in each form that still holds them all.
struct Values {
    ints: Option<Vec<u8>>,
    floats: Option<Vec<u8>>,
    /// A JSON array that lacks its end, and has a comma after each item.
    json: Vec<u8>,
}

impl Values {
    fn push(&mut self, text: &str) {
        let int = text.parse::<i64>().ok();
        let float = match (int, text) {
            (Some(int), _) => (int.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS).then_some(int as f64),
            // JSON has no such numbers, so they are written as strings.
            (None, r#""inf""# | r#""-inf""# | r#""nan""#) => text.trim_matches('"').parse().ok(),
            (None, _) => self.floats.as_ref().and_then(|_| text.parse().ok()),
        };
        for (column, bytes) in
            [(&mut self.ints, int.map(i64::to_ne_bytes)), (&mut self.floats, float.map(f64::to_ne_bytes))]
        {
            match (&mut *column, bytes) {
                (Some(column), Some(bytes)) => column.extend(bytes),
                _ => *column = None,
            }
        }
        self.json.extend_from_slice(text.as_bytes());
        self.json.push(b',');
    }

    /// The name of NumPy's type, and the items: as bytes if they are numbers, and else as a list.
    fn into_python(mut self, py: Python) -> Result<Py<PyAny>> {
        self.json.pop_if(|last| *last == b',');
        self.json.push(b']');
        Ok(match (self.ints, self.floats) {
            (Some(ints), _) if !ints.is_empty() => ("int64", PyByteArray::new(py, &ints)).into_py_any(py)?,
            (_, Some(floats)) => ("float64", PyByteArray::new(py, &floats)).into_py_any(py)?,
            _ => ("object", json::to_python(py, &self.json)?).into_py_any(py)?,
        })
    }
}

fn read(
    path: &Path,
    name: Option<&str>,
    statistic: Option<&str>,
) -> Result<(Vec<u8>, Categories, Categories, Values)> {
    let mut file = BufReader::with_capacity(
        1 << 16,
        File::open(path).with_context(|| format!("cannot read `{}`", path.display()))?,
    );
    let (mut times, mut actors, mut names) = (Vec::new(), Categories::default(), Categories::default());
    let mut values = Values { ints: Some(Vec::new()), floats: Some(Vec::new()), json: b"[".to_vec() };
    let mut text = String::new();
    for number in 1.. {
        text.clear();
        file.read_line(&mut text)?;
        // A run that was killed may have left half a line.
        if !text.ends_with('\n') {
            break;
        }
        let damaged = || format!("{}:{number}: this line is damaged; run the model again", path.display());
        let mut line: Line = serde_json::from_str(&text).with_context(damaged)?;
        if name.is_some_and(|name| name != line.name) {
            continue;
        }
        if let Some(statistic) = statistic {
            let figure: Figure = serde_json::from_str(line.value.get()).with_context(damaged)?;
            if figure.name != statistic {
                continue;
            }
            line.value = figure.value;
        }
        times.extend(line.time.to_ne_bytes());
        actors.push(&line.actor);
        names.push(&line.name);
        values.push(line.value.get());
    }
    Ok((times, actors, names, values))
}

/// Gives the columns `time`, `actor`, `name` and `value` of a file's lines, or of those with a `name`. For a timeline's
/// samples or levels, `statistic` says which to keep.
#[pyfunction]
#[pyo3(signature = (path, name = None, statistic = None))]
pub fn read_columns(
    py: Python,
    path: PathBuf,
    name: Option<&str>,
    statistic: Option<&str>,
) -> Result<Py<PyAny>> {
    let (times, actors, names, values) = py.detach(|| read(&path, name, statistic))?;
    let times = PyByteArray::new(py, &times);
    Ok((times, actors.into_python(py)?, names.into_python(py)?, values.into_python(py)?).into_py_any(py)?)
}
