//! Copies values between Python and the kernel.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use tryst_common::value::{ENTRY_WEIGHT, Key, Table, Value, check_limits};

use crate::state::if_running;

#[inline]
pub fn from_python(object: &Bound<PyAny>) -> Result<Value> {
    copy(object, 0, &mut 0)
}

/// The fields of a call's `**options`.
pub fn table_from_python(fields: Option<&Bound<PyDict>>) -> Result<Arc<Table>> {
    match fields.map(|fields| from_python(fields)).transpose()? {
        Some(Value::Table(table)) => Ok(table),
        _ => Ok(Arc::default()),
    }
}

/// A dict of numbers, whose keys may be 1, 2, 3 and so on.
pub fn weights_from_python(weights: &Bound<PyDict>) -> Result<Table> {
    weights
        .iter()
        .map(|(key, weight)| Ok((as_key(from_python(&key)?)?, weight.extract::<f64>()?.into())))
        .collect()
}

/// `weight` counts what has been copied, so that a list which holds itself, or one part many times, is refused early.
fn copy(object: &Bound<PyAny>, depth: usize, weight: &mut usize) -> Result<Value> {
    if object.is_none() {
        Ok(Value::Nil)
    } else if let Ok(float) = object.cast_exact::<PyFloat>() {
        Ok(float.value().into())
    } else if let Ok(truth) = object.cast_exact::<PyBool>() {
        Ok(truth.is_true().into())
    } else if object.is_instance_of::<PyInt>() {
        let int =
            object.extract().map_err(|_| anyhow!("a whole number must fit in 64 bits; send a float"))?;
        Ok(Value::Int(int))
    } else if let Ok(text) = object.cast::<PyString>() {
        Ok(text.to_str()?.into())
    } else {
        copy_unusual(object, depth + 1, weight)
    }
}

fn copy_unusual(object: &Bound<PyAny>, depth: usize, weight: &mut usize) -> Result<Value> {
    check_limits(*weight, depth)?;
    let mut part = |part: &Bound<PyAny>| {
        let value = copy(part, depth, weight)?;
        *weight += if value.as_table().is_some() { ENTRY_WEIGHT } else { value.weight() };
        check_limits(*weight, depth).map(|()| value)
    };
    if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        let items = object.try_iter()?.map(|item| part(&item?)).collect::<Result<Vec<_>>>()?;
        ensure!(
            !items.iter().any(Value::is_nil),
            "a list that is sent or recorded cannot hold None; use a dict"
        );
        Ok(Value::list(items))
    } else if let Ok(dict) = object.cast::<PyDict>() {
        let entries = dict.iter().map(|(key, value)| Ok((as_key(part(&key)?)?, part(&value)?)));
        let table = entries.collect::<Result<Table>>()?;
        ensure!(
            table.list().is_empty() || !table.fields().is_empty(),
            "a dict whose keys are 1, 2, 3 and so on would arrive as a list, which counts from 0; make the keys strings"
        );
        Ok(table.into())
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Ok(Value::Text(bytes.as_bytes().into()))
    } else if object.hasattr("tolist")? {
        // It is a number or an array of NumPy's.
        part(&object.call_method0("tolist")?)
    } else {
        bail!(
            "a `{}` cannot be sent or recorded; a value is None, a bool, a number, a string, or a list or dict of those",
            object.get_type().name()?
        )
    }
}

fn as_key(value: Value) -> Result<Key> {
    Ok(match value {
        Value::Text(text) => Key::Text(text),
        Value::Bool(truth) => Key::Bool(truth),
        Value::Float(float) if value.as_int().is_none() && !float.is_nan() => Key::Float(float),
        _ => Key::Int(
            value
                .as_int()
                .ok_or_else(|| anyhow!("a dict's key must be a string or a number, not {value}"))?,
        ),
    })
}

pub fn to_python(py: Python, value: &Value) -> PyResult<Py<PyAny>> {
    match value {
        Value::Nil => Ok(py.None()),
        Value::Bool(truth) => truth.into_py_any(py),
        Value::Int(int) => int.into_py_any(py),
        Value::Float(float) => float.into_py_any(py),
        Value::Text(bytes) => match value.as_str() {
            Some(text) => text.into_py_any(py),
            None => PyBytes::new(py, bytes).into_py_any(py),
        },
        Value::Table(table) if table.fields().is_empty() => {
            table.list().iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?.into_py_any(py)
        }
        Value::Table(table) => to_dict(py, table)?.into_py_any(py),
    }
}

pub fn to_dict<'py>(py: Python<'py>, table: &Table) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (key, value) in table.iter() {
        dict.set_item(to_python(py, &key)?, to_python(py, value)?)?;
    }
    Ok(dict)
}

/// An argument that is a number, or a time with a unit such as "3 ms".
#[derive(Clone, Copy)]
pub struct Number(pub f64);

impl FromPyObject<'_, '_> for Number {
    type Error = PyErr;

    #[inline]
    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let with_unit = || {
            let unit = if_running(|state| state.kernel().model().unit())?;
            unit.read(object.cast::<PyString>().ok()?.to_str().ok()?)
        };
        object.extract().or_else(|error| with_unit().ok_or(error)).map(Self)
    }
}

/// A timeout or a deadline. Infinity counts as none.
pub fn limit(time: Option<Number>) -> Option<f64> {
    time.map(|time| time.0).filter(|&time| time != f64::INFINITY)
}
