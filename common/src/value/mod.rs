//! The values that actors send, record and take as parameters.

mod render;
mod table;

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

pub use render::Json;
pub use table::{Key, Table};

use crate::hash;

/// How deeply tables may nest in one value.
pub const MAX_DEPTH: usize = 64;
/// The most that one value may weigh: its strings' bytes, and [`ENTRY_WEIGHT`] for each key and value.
pub const MAX_WEIGHT: usize = 64 << 20;
pub const ENTRY_WEIGHT: usize = 16;

/// A value cannot change, so sharing one is as good as copying it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
// A tag of a whole word lets a value move as three words; with a byte, each move stalls.
#[repr(u64)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Any bytes, as in Lua.
    Text(Arc<[u8]>),
    Table(#[serde(deserialize_with = "decode_table")] Arc<Table>),
}

/// Decoding recurses, so damaged input could overflow the stack. A message may wrap a value in further tables.
fn decode_table<'de, D: Deserializer<'de>>(input: D) -> Result<Arc<Table>, D::Error> {
    thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
    let outer = DEPTH.replace(DEPTH.get() + 1);
    let table = if outer < 2 * MAX_DEPTH {
        Arc::deserialize(input)
    } else {
        Err(D::Error::custom("tables nest too deeply"))
    };
    DEPTH.set(outer);
    table
}

impl Value {
    /// A table with the keys 1, 2, 3 and so on.
    pub fn list<V: Into<Value>>(items: impl IntoIterator<Item = V>) -> Self {
        Self::table((1..).zip(items))
    }

    pub fn table<K: Into<Key>, V: Into<Value>>(entries: impl IntoIterator<Item = (K, V)>) -> Self {
        entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<Table>().into()
    }

    #[inline]
    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(truth) = *self { Some(truth) } else { None }
    }

    /// The value as an integer, if it is one or is a float with no fraction.
    #[inline]
    pub fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Int(int) => Some(int),
            Self::Float(float) if float.fract() == 0.0 && float.abs() < i64::MAX as f64 => Some(float as i64),
            _ => None,
        }
    }

    /// Any number, as a float.
    #[inline]
    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Int(int) => Some(int as f64),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    #[inline]
    pub fn as_table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// A field of a table.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.as_table()?.get(field)
    }

    /// Roughly the bytes that the value takes once nothing in it is shared.
    #[inline]
    pub fn weight(&self) -> usize {
        match self {
            Self::Text(bytes) => ENTRY_WEIGHT + bytes.len(),
            Self::Table(table) => table.weight(),
            _ => ENTRY_WEIGHT,
        }
    }

    #[inline]
    fn depth(&self) -> usize {
        self.as_table().map_or(0, Table::depth)
    }

    /// Refuses a value that is too large or too deep to travel.
    #[inline]
    pub fn check_limits(&self) -> Result<()> {
        match self {
            Self::Text(_) | Self::Table(_) => check_limits(self.weight(), self.depth()),
            _ => Ok(()),
        }
    }

    /// Adds the value to a running hash.
    pub fn absorb_into(&self, running: u64) -> u64 {
        let (tag, word) = match self {
            Self::Nil => (1, 0),
            Self::Bool(truth) => (2, u64::from(*truth)),
            Self::Int(int) => (3, *int as u64),
            // Processors disagree on the bits of a NaN.
            Self::Float(float) => (4, if float.is_nan() { u64::MAX } else { float.to_bits() }),
            Self::Text(bytes) => (5, hash::named(0, bytes)),
            Self::Table(table) => {
                (6, table.iter().fold(0, |inner, (key, value)| value.absorb_into(key.absorb_into(inner))))
            }
        };
        hash::absorb(hash::absorb(running, tag), hash::scramble(word))
    }
}

pub fn check_limits(weight: usize, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!("a value nests tables more than {MAX_DEPTH} deep; does a table contain itself?");
    }
    if weight > MAX_WEIGHT {
        bail!("a value is larger than {} MiB; split it into parts", MAX_WEIGHT >> 20);
    }
    Ok(())
}

macro_rules! convert {
    ($($source:ty => |$from:ident| $value:expr,)*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from($from: $source) -> Self {
                $value
            }
        }
    )*};
}

convert! {
    () => |_unit| Self::Nil,
    bool => |truth| Self::Bool(truth),
    i32 => |int| Self::Int(int.into()),
    u32 => |int| Self::Int(int.into()),
    i64 => |int| Self::Int(int),
    f64 => |float| Self::Float(float),
    &str => |text| Self::Text(text.as_bytes().into()),
    String => |text| text.as_str().into(),
    Table => |table| Self::Table(Arc::new(table)),
}
