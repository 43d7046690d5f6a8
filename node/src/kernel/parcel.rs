//! A value in two words, which travel in registers. A [`Value`] takes three and is copied through
//! memory, where each copy stalls on the one before.

use std::mem::ManuallyDrop;
use std::ptr::{slice_from_raw_parts, with_exposed_provenance};
use std::sync::Arc;

use anyhow::Result;
use tryst_common::value::Value;

const NIL: u64 = 0;
const BOOL: u64 = 1;
const INT: u64 = 2;
const FLOAT: u64 = 3;
const TABLE: u64 = 4;
/// Plus the length.
const TEXT: u64 = 5;

#[derive(Default)]
pub struct Parcel {
    kind: u64,
    /// From [`TABLE`] on, the address of an `Arc` that it owns.
    word: u64,
}

impl From<Value> for Parcel {
    #[inline(always)]
    fn from(value: Value) -> Self {
        let (kind, word) = match &*ManuallyDrop::new(value) {
            Value::Int(int) => (INT, *int as u64),
            Value::Float(float) => (FLOAT, float.to_bits()),
            Value::Nil => (NIL, 0),
            Value::Bool(truth) => (BOOL, u64::from(*truth)),
            Value::Table(table) => (TABLE, address(table)),
            Value::Text(bytes) => (TEXT + bytes.len() as u64, address(bytes)),
        };
        Self { kind, word }
    }
}

#[inline(always)]
fn address<T: ?Sized>(shared: &Arc<T>) -> u64 {
    Arc::as_ptr(shared).expose_provenance() as u64
}

impl Parcel {
    #[inline(always)]
    pub fn open(self) -> Value {
        let Self { kind, word } = *ManuallyDrop::new(self);
        // SAFETY: the words are a parcel's, and that is not dropped.
        unsafe { unpack(kind, word) }
    }

    /// Puts another in the place of nil, which has nothing to drop.
    #[inline(always)]
    pub fn fill(&mut self, other: Self) {
        debug_assert_eq!(self.kind, NIL);
        std::mem::forget(std::mem::replace(self, other));
    }

    /// Roughly the bytes that it points to, if it does.
    #[inline(always)]
    pub fn outside_weight(&self) -> Option<usize> {
        // SAFETY: the copy is not dropped, and does not outlive the parcel.
        (self.kind >= TABLE).then(|| ManuallyDrop::new(unsafe { unpack(self.kind, self.word) }).weight())
    }

    #[inline(always)]
    pub fn check_limits(&self) -> Result<()> {
        #[inline(never)]
        fn check(kind: u64, word: u64) -> Result<()> {
            // SAFETY: the copy is not dropped, and does not outlive the parcel.
            ManuallyDrop::new(unsafe { unpack(kind, word) }).check_limits()
        }
        if self.kind < TABLE { Ok(()) } else { check(self.kind, self.word) }
    }
}

#[inline(always)]
unsafe fn unpack(kind: u64, word: u64) -> Value {
    match kind {
        INT => Value::Int(word as i64),
        FLOAT => Value::Float(f64::from_bits(word)),
        NIL => Value::Nil,
        BOOL => Value::Bool(word != 0),
        // SAFETY: each takes back the `Arc` that the parcel was made of.
        TABLE => Value::Table(unsafe { Arc::from_raw(with_exposed_provenance(word as usize)) }),
        _ => Value::Text(unsafe {
            Arc::from_raw(slice_from_raw_parts(
                with_exposed_provenance(word as usize),
                (kind - TEXT) as usize,
            ))
        }),
    }
}

impl Drop for Parcel {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn release(kind: u64, word: u64) {
            // SAFETY: the parcel is not used again.
            drop(unsafe { unpack(kind, word) });
        }
        if self.kind >= TABLE {
            release(self.kind, self.word);
        }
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
            drop(Parcel::from(value.clone()));
            assert_eq!(Parcel::from(value.clone()).open(), value);
        }
        assert_eq!(Arc::strong_count(&text), 1);
    }
}
