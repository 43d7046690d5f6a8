//! A value packed into two words, for its way through a channel.

use std::mem::{ManuallyDrop, forget, replace, take};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tryst_common::value::{Table, Value};

/// A value in two words, which travel in registers. A [`Value`] takes three and is copied through
/// memory, where each copy stalls on the one before.
#[derive(Default)]
pub struct PackedValue(ManuallyDrop<Packed>);

/// The compiler passes an enum in two registers only if each variant holds one integer or pointer.
#[derive(Default)]
enum Packed {
    #[default]
    Nil,
    Bool(u64),
    Int(i64),
    Float(u64),
    Table(Arc<Table>),
    /// A pointer to a slice takes two words, so a string needs a box.
    Text(Box<Arc<[u8]>>),
}

impl From<Value> for PackedValue {
    #[inline(always)]
    fn from(value: Value) -> Self {
        Self(ManuallyDrop::new(match value {
            Value::Int(int) => Packed::Int(int),
            Value::Float(float) => Packed::Float(float.to_bits()),
            Value::Nil => Packed::Nil,
            Value::Bool(truth) => Packed::Bool(truth.into()),
            Value::Table(table) => Packed::Table(table),
            Value::Text(bytes) => box_text(bytes),
        }))
    }
}

#[inline(never)]
fn box_text(bytes: Arc<[u8]>) -> Packed {
    Packed::Text(Box::new(bytes))
}

impl Packed {
    #[inline(always)]
    fn unpack(self) -> Value {
        match self {
            Self::Int(int) => Value::Int(int),
            Self::Float(bits) => Value::Float(f64::from_bits(bits)),
            Self::Nil => Value::Nil,
            Self::Bool(truth) => Value::Bool(truth != 0),
            Self::Table(table) => Value::Table(table),
            Self::Text(bytes) => Value::Text(*bytes),
        }
    }
}

impl PackedValue {
    /// Gives the value back.
    #[inline(always)]
    pub fn unpack(self) -> Value {
        take(&mut *ManuallyDrop::new(self).0).unpack()
    }

    /// Puts another value in the place of nil, without the cost of looking for something to drop.
    #[inline(always)]
    pub(crate) fn fill(&mut self, other: Self) {
        debug_assert!(matches!(*self.0, Packed::Nil));
        forget(replace(self, other));
    }

    /// Whether it is a table or a string.
    #[inline(always)]
    pub(crate) fn is_on_heap(&self) -> bool {
        matches!(*self.0, Packed::Table(_) | Packed::Text(_))
    }

    /// Roughly the bytes that it points to.
    #[inline(always)]
    pub(crate) fn heap_weight(&self) -> usize {
        // The calls get the pointers and not the address of `self`, so that its two words can stay in registers.
        #[inline(never)]
        fn of_table(table: Arc<Table>) -> usize {
            Value::Table(table).weight()
        }
        #[inline(never)]
        fn of_text(bytes: &Arc<[u8]>) -> usize {
            Value::Text(bytes.clone()).weight()
        }
        match &*self.0 {
            Packed::Table(table) => of_table(table.clone()),
            Packed::Text(bytes) => of_text(bytes),
            _ => 0,
        }
    }

    /// Refuses a value that is too large or too deep to send.
    #[inline(always)]
    pub(crate) fn check_limits(&self) -> Result<()> {
        #[inline(never)]
        fn of_table(table: Arc<Table>) -> Result<()> {
            Value::Table(table).check_limits()
        }
        #[inline(never)]
        fn of_text(bytes: &Arc<[u8]>) -> Result<()> {
            Value::Text(bytes.clone()).check_limits()
        }
        match &*self.0 {
            Packed::Table(table) => of_table(table.clone()),
            Packed::Text(bytes) => of_text(bytes),
            _ => Ok(()),
        }
    }
}

/// Written out so that dropping a number costs one comparison and no call.
impl Drop for PackedValue {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn release(_: Packed) {}
        if self.is_on_heap() {
            release(take(&mut *self.0));
        }
    }
}

impl PackedValue {
    /// A copy of the value.
    pub fn to_value(&self) -> Value {
        let copy = match &*self.0 {
            Packed::Nil => Packed::Nil,
            Packed::Bool(truth) => Packed::Bool(*truth),
            Packed::Int(int) => Packed::Int(*int),
            Packed::Float(bits) => Packed::Float(*bits),
            Packed::Table(table) => Packed::Table(table.clone()),
            Packed::Text(bytes) => Packed::Text(bytes.clone()),
        };
        copy.unpack()
    }
}

impl Serialize for PackedValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PackedValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_comes_out_as_it_went_in_and_none_leaks() {
        let (text, table) = (Arc::<[u8]>::from(*b"text"), Value::list([1, 2]));
        for value in
            [().into(), true.into(), (-1).into(), 0.5.into(), "".into(), Value::Text(text.clone()), table]
        {
            drop(PackedValue::from(value.clone()));
            assert_eq!(PackedValue::from(value.clone()).unpack(), value);
        }
        assert_eq!(Arc::strong_count(&text), 1);
        assert_eq!(size_of::<PackedValue>(), 16);
    }
}
