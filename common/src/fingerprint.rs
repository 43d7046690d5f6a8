//! A hash of all in a run's state that can bear on its future. By it the explorer knows a state that it has been in.

use anyhow::Result;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use crate::saved::Writer;
use crate::value::Value;

/// Takes the parts of a state one after another. Each part must show where it ends, so a list comes after its length.
#[derive(Default)]
pub struct Fingerprint {
    bytes: Vec<u8>,
    /// The numbers of which only the order matters, as they were given.
    ranked: Vec<u64>,
}

impl Fingerprint {
    /// Adds a number.
    #[inline]
    pub fn number(&mut self, number: impl Into<u64>) {
        match number.into() {
            small @ 0..255 => self.bytes.push(small as u8),
            large => {
                self.bytes.push(255);
                self.bytes.extend_from_slice(&large.to_le_bytes());
            }
        }
    }

    /// Adds the length of a list, or a position in one.
    #[inline]
    pub fn size(&mut self, size: usize) {
        self.number(size as u64);
    }

    /// Adds a number that may be absent.
    #[inline]
    pub fn optional(&mut self, number: Option<u64>) {
        self.number(number.map_or(0, |number| number.wrapping_add(1)));
    }

    /// Adds some bytes.
    #[inline]
    pub fn text(&mut self, text: &[u8]) {
        self.size(text.len());
        self.bytes.extend_from_slice(text);
    }

    /// Adds the hash of a part.
    #[inline]
    pub fn part(&mut self, hash: u128) {
        self.bytes.extend_from_slice(&hash.to_le_bytes());
    }

    /// Adds a value.
    pub fn value(&mut self, value: &Value) {
        match value {
            Value::Nil => self.number(0u8),
            Value::Bool(truth) => self.number(1 + u8::from(*truth)),
            Value::Int(int) => {
                self.number(3u8);
                self.number(*int as u64);
            }
            Value::Float(float) => {
                self.number(4u8);
                self.number(float.to_bits());
            }
            Value::Text(text) => {
                self.number(5u8);
                self.text(text);
            }
            Value::Table(table) => {
                self.number(6u8);
                self.size(table.list().len() + table.fields().len());
                for (key, value) in table.iter() {
                    self.value(&key);
                    self.value(value);
                }
            }
        }
    }

    /// Adds all of something, as a checkpoint would write it.
    pub fn whole(&mut self, whole: &impl Serialize) -> Result<()> {
        Writer(&mut self.bytes).put(whole)
    }

    /// Adds a serial number, which counts only by its place among those up to the next [`Self::close_ranks`].
    #[inline]
    pub fn ranked(&mut self, serial: u64) {
        self.ranked.push(serial);
    }

    /// Adds the place of each serial number that has been given since the last call.
    pub fn close_ranks(&mut self) {
        if self.ranked.is_empty() {
            return;
        }
        let given = std::mem::take(&mut self.ranked);
        let mut sorted = given.clone();
        sorted.sort_unstable();
        sorted.dedup();
        for serial in given {
            self.size(sorted.partition_point(|&other| other < serial));
        }
    }

    /// Gives the hash, and begins afresh.
    pub fn finish(&mut self) -> u128 {
        self.close_ranks();
        let hash = xxh3_128(&self.bytes);
        self.bytes.clear();
        hash
    }
}
