//! The generator that `java.util.Random` specifies, so that a seeded source draws what Ptolemy II's does.

use serde::{Deserialize, Serialize};

const MULTIPLIER: u64 = 0x5_DEEC_E66D;
const INCREMENT: u64 = 11;
const STATE_BITS: u32 = 48;

#[derive(Clone, Serialize, Deserialize)]
pub struct JavaRandom(u64);

impl JavaRandom {
    pub fn new(seed: i64) -> Self {
        Self(seed as u64 ^ MULTIPLIER)
    }

    /// Advances the state, and returns its `count` highest bits.
    fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT) % (1 << STATE_BITS);
        self.0 >> (STATE_BITS - count)
    }

    /// Java's `nextDouble`: a number that is at least 0 and below 1.
    pub fn fraction(&mut self) -> f64 {
        let high = self.bits(26);
        let low = self.bits(27);
        (high << 27 | low) as f64 / (1u64 << 53) as f64
    }

    /// The next two numbers of Java's `nextGaussian`, which draws them in pairs by the polar method.
    pub fn normal_pair(&mut self) -> (f64, f64) {
        loop {
            let x = 2.0 * self.fraction() - 1.0;
            let y = 2.0 * self.fraction() - 1.0;
            let square = x * x + y * y;
            if square < 1.0 && square != 0.0 {
                let factor = libm::sqrt(-2.0 * libm::log(square) / square);
                return (x * factor, y * factor);
            }
        }
    }
}

/// Java's `String.hashCode`, by which Ptolemy II gives each source of a model a seed of its own.
pub fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}
