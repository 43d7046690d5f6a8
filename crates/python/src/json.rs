//! Makes Python's values straight from JSON, several times as fast as its `json` module does.

use std::fmt;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use rustc_hash::FxHashMap;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// Records repeat their keys and their words, so up to this many texts are each made only once.
const MOST_SHARED_TEXTS: usize = 1000;

pub fn to_python(py: Python, json: &[u8]) -> serde_json::Result<Py<PyAny>> {
    let mut maker = Maker { py, texts: FxHashMap::default() };
    (&mut maker).deserialize(&mut serde_json::Deserializer::from_slice(json))
}

struct Maker<'py> {
    py: Python<'py>,
    texts: FxHashMap<String, Py<PyAny>>,
}

impl<'py> Maker<'py> {
    fn make<E: Error>(&self, value: impl IntoPyObject<'py>) -> Result<Py<PyAny>, E> {
        value.into_py_any(self.py).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Maker<'_> {
    type Value = Py<PyAny>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Maker<'_> {
    type Value = Py<PyAny>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(self.py.None())
    }

    fn visit_bool<E: Error>(self, truth: bool) -> Result<Self::Value, E> {
        self.make(truth)
    }

    fn visit_i64<E: Error>(self, int: i64) -> Result<Self::Value, E> {
        self.make(int)
    }

    fn visit_u64<E: Error>(self, int: u64) -> Result<Self::Value, E> {
        self.make(int)
    }

    fn visit_f64<E: Error>(self, float: f64) -> Result<Self::Value, E> {
        self.make(float)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        if let Some(known) = self.texts.get(text) {
            return Ok(known.clone_ref(self.py));
        }
        let made = self.make(text)?;
        if self.texts.len() < MOST_SHARED_TEXTS {
            self.texts.insert(text.to_owned(), made.clone_ref(self.py));
        }
        Ok(made)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let list = PyList::empty(self.py);
        while let Some(item) = items.next_element_seed(&mut *self)? {
            list.append(item).map_err(Error::custom)?;
        }
        Ok(list.into_any().unbind())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let dict = PyDict::new(self.py);
        while let Some(key) = entries.next_key_seed(&mut *self)? {
            dict.set_item(key, entries.next_value_seed(&mut *self)?).map_err(Error::custom)?;
        }
        Ok(dict.into_any().unbind())
    }
}
