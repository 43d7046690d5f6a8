//! The types of an FMU's variables, and how tryst's values are written and read as them.

use anyhow::{Context, Result, ensure};
use tryst_common::value::Value;

use super::host::word;

/// A type of FMI, by what its values are in C.
#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    /// What follows `Get` and `Set` in the names of its functions.
    pub name: &'static str,
    sort: Sort,
    /// The size of one value, unless it is text.
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Float,
    Signed,
    Unsigned,
    Boolean,
    Text,
}

const fn of(name: &'static str, sort: Sort, bytes: usize) -> Type {
    Type { name, sort, bytes }
}

const FMI_2: [Type; 4] = [
    of("Real", Sort::Float, 8),
    of("Integer", Sort::Signed, 4),
    of("Boolean", Sort::Boolean, 4),
    of("String", Sort::Text, 0),
];

const FMI_3: [Type; 13] = [
    of("Float32", Sort::Float, 4),
    of("Float64", Sort::Float, 8),
    of("Int8", Sort::Signed, 1),
    of("Int16", Sort::Signed, 2),
    of("Int32", Sort::Signed, 4),
    of("Int64", Sort::Signed, 8),
    of("UInt8", Sort::Unsigned, 1),
    of("UInt16", Sort::Unsigned, 2),
    of("UInt32", Sort::Unsigned, 4),
    of("UInt64", Sort::Unsigned, 8),
    of("Boolean", Sort::Boolean, 1),
    of("String", Sort::Text, 0),
    of("Binary", Sort::Text, 0),
];

const _: () =
    assert!(cfg!(target_endian = "little"), "whole numbers are cut and widened at their last bytes");

impl Type {
    /// The type that a tag of the description stands for. A clock has none.
    pub fn of_tag(tag: &str, is_fmi3: bool) -> Option<Self> {
        let (types, enumeration): (&[_], _) = if is_fmi3 { (&FMI_3, "Int64") } else { (&FMI_2, "Integer") };
        let name = if tag == "Enumeration" { enumeration } else { tag };
        types.iter().find(|known| known.name == name).copied()
    }

    pub fn is_text(self) -> bool {
        self.sort == Sort::Text
    }

    pub fn is_float(self) -> bool {
        self.sort == Sort::Float
    }

    /// Writes the value of a scalar, or of an array with `length` items. An array's rows may be lists of their own.
    pub fn encode(self, value: &Value, length: Option<usize>) -> Result<Vec<u8>> {
        let mut items = Vec::new();
        match length {
            Some(length) => {
                flatten(value, &mut items);
                ensure!(
                    items.len() == length,
                    "expected a list of {length} values, not {:.60}",
                    value.to_string()
                );
            }
            None => items.push(value),
        }
        let mut bytes = Vec::new();
        for item in items {
            self.encode_one(item, &mut bytes)
                .with_context(|| format!("{:.60} is no value of the type {}", item.to_string(), self.name))?;
        }
        Ok(bytes)
    }

    fn encode_one(self, value: &Value, bytes: &mut Vec<u8>) -> Option<()> {
        let bits = 8 * self.bytes;
        let whole = || value.as_int().map(i128::from);
        let number = match (self.sort, value) {
            (Sort::Float, _) if self.bytes == 4 => (value.as_float()? as f32).to_bits().into(),
            (Sort::Float, _) => value.as_float()?.to_bits().into(),
            (Sort::Signed, _) => whole().filter(|number| matches!(number >> (bits - 1), 0 | -1))?,
            (Sort::Unsigned, _) => whole().filter(|number| number >> bits == 0)?,
            (Sort::Boolean, _) => value.as_bool()?.into(),
            (Sort::Text, Value::Text(text)) => {
                bytes.extend((text.len() as u64).to_ne_bytes());
                bytes.extend(&**text);
                bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
                return Some(());
            }
            (Sort::Text, _) => return None,
        };
        bytes.extend(&number.to_le_bytes()[..self.bytes]);
        Some(())
    }

    /// Reads what the host has answered for a scalar, or for an array with `length` items.
    pub fn decode(self, mut bytes: &[u8], length: Option<usize>) -> Option<Value> {
        let mut next = || self.decode_one(&mut bytes);
        match length {
            Some(length) => (0..length).map(|_| next()).collect::<Option<Vec<_>>>().map(Value::list),
            None => next(),
        }
    }

    fn decode_one(self, bytes: &mut &[u8]) -> Option<Value> {
        if self.is_text() {
            let length = word(bytes, 0)?;
            let text = bytes[8..].get(..length)?;
            *bytes = bytes.get(8 + (length + 1).next_multiple_of(8)..)?;
            return Some(Value::Text(text.into()));
        }
        let mut widened = [0; 8];
        widened[..self.bytes].copy_from_slice(bytes.split_off(..self.bytes)?);
        let number = u64::from_le_bytes(widened);
        let unused_bits = 64 - 8 * self.bytes;
        Some(match self.sort {
            Sort::Float if self.bytes == 4 => f64::from(f32::from_bits(number as u32)).into(),
            Sort::Float => f64::from_bits(number).into(),
            Sort::Signed => ((number << unused_bits) as i64 >> unused_bits).into(),
            // tryst's whole numbers have a sign, so the greatest become floats.
            Sort::Unsigned => i64::try_from(number).map_or(Value::Float(number as f64), Value::Int),
            Sort::Boolean | Sort::Text => (number != 0).into(),
        })
    }
}

fn flatten<'a>(value: &'a Value, items: &mut Vec<&'a Value>) {
    match value.as_table().filter(|table| table.fields().is_empty()) {
        Some(table) => table.list().iter().for_each(|item| flatten(item, items)),
        None => items.push(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_whole_type_holds_its_ends_and_nothing_beyond() {
        let ends = [
            ("Int8", -128, 127),
            ("UInt8", 0, 255),
            ("Int16", -32768, 32767),
            ("UInt32", 0, u32::MAX.into()),
        ];
        for (name, least, greatest) in ends {
            let own = Type::of_tag(name, true).unwrap();
            let both = Value::list::<i64>([least, greatest]);
            assert_eq!(own.decode(&own.encode(&both, Some(2)).unwrap(), Some(2)), Some(both));
            for beyond in [Value::Int(least - 1), Value::Int(greatest + 1), Value::Float(0.5)] {
                assert!(own.encode(&beyond, None).is_err(), "{name} took {beyond}");
            }
        }
    }
}
