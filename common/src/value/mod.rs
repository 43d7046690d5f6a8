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
/// What each key and each value weighs, beside the bytes of a string.
pub const ENTRY_WEIGHT: usize = 16;

/// What actors send, record and take as parameters. It has the types of Lua, so scripts and Rust actors can
/// exchange any value.
///
/// A value cannot change, and cloning one is cheap. Numbers, booleans and strings convert with `into`.
///
/// ```
/// # use tryst_common::value::Value;
/// let packet = Value::table([("size", Value::from(64)), ("route", Value::list(["a", "b"]))]);
/// assert_eq!(packet.get("size").and_then(Value::as_int), Some(64));
/// assert_eq!(packet.to_string(), r#"{"route":["a","b"],"size":64}"#);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
// A tag of a whole word lets a value move as three words; with a byte, each move stalls.
#[repr(u64)]
pub enum Value {
    /// No value.
    #[default]
    Nil,
    /// `true` or `false`.
    Bool(bool),
    /// A whole number. It is not equal to the float of the same size.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// A string. As in Lua it may hold any bytes; [`Self::as_str`] gives it if it is UTF-8.
    Text(Arc<[u8]>),
    /// A list, a record with fields, or a mixture of both.
    Table(#[serde(deserialize_with = "decode_table")] Arc<Table>),
}

/// Decodes a table, but refuses one that nests so deeply that decoding could overflow the stack. The limit is
/// above [`MAX_DEPTH`] because a message may wrap a value in further tables.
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

    /// A table with these entries. Those whose value is nil are left out, and of two with the same key the
    /// first counts.
    pub fn table<K: Into<Key>, V: Into<Value>>(entries: impl IntoIterator<Item = (K, V)>) -> Self {
        entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<Table>().into()
    }

    /// Whether the value is nil.
    #[inline]
    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    /// The value as a boolean, if it is one.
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

    /// The value as a float, if it is a number of either type.
    #[inline]
    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Int(int) => Some(int as f64),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }

    /// The value as text, if it is a string in UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    /// The value as a table, if it is one.
    #[inline]
    pub fn as_table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The field with this name, if the value is a table that has it.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.as_table()?.get(field)
    }

    /// Roughly the bytes that the value would take if none of its parts were shared.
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

    /// Fails if the value is too large or too deeply nested to be sent or recorded.
    #[inline]
    pub fn check_limits(&self) -> Result<()> {
        match self {
            Self::Text(_) | Self::Table(_) => check_limits(self.weight(), self.depth()),
            _ => Ok(()),
        }
    }

    /// Mixes the value into a running hash, with the same result on every machine.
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

/// Fails if a value of this weight and depth is beyond [`MAX_WEIGHT`] or [`MAX_DEPTH`].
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
