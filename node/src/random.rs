//! Random streams. Draws use only integer arithmetic and `libm`, so every machine gives the same.

use std::cell::Cell;

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use serde::{Deserialize, Deserializer, Serialize};
use tryst_common::hash;

use crate::kernel::fresh_seed;

/// A stream of random numbers that depends only on the model's seed and on the actor that owns it.
///
/// Get one from [`Actor::random`](crate::api::Actor::random) or [`Actor::stream`](crate::api::Actor::stream).
#[derive(Clone, Debug, Serialize)]
pub struct Random(Xoshiro256PlusPlus);

thread_local! {
    static HAS_DRAWN: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread has drawn from any stream since the last call. The explorer then tries other seeds.
pub fn take_has_drawn() -> bool {
    HAS_DRAWN.take()
}

/// In a branch of a sweep, each stream goes on in a way that depends on the branch's seed.
impl<'de> Deserialize<'de> for Random {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut saved = Xoshiro256PlusPlus::deserialize(deserializer)?;
        Ok(match fresh_seed() {
            Some(seed) => seeded_stream(hash::absorb(hash::scramble(seed), saved.next_u64())),
            None => Self(saved),
        })
    }
}

/// The stream that a key seeds. An actor's own stream has the actor's key.
pub fn seeded_stream(key: u64) -> Random {
    Random(Xoshiro256PlusPlus::seed_from_u64(key))
}

/// The stream of this name, among those of the actor with this key.
pub fn named_stream(actor_key: u64, name: &str) -> Random {
    seeded_stream(hash::named(actor_key, name))
}

impl Random {
    /// The generator, for one draw.
    #[inline]
    pub(crate) fn bits(&mut self) -> &mut Xoshiro256PlusPlus {
        HAS_DRAWN.set(true);
        &mut self.0
    }

    /// Draws a number from 0 up to, but not including, 1.
    #[inline]
    fn unit(&mut self) -> f64 {
        (self.bits().next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Draws a number from `low` up to, but not including, `high`.
    #[inline]
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }

    /// Draws a whole number from `low` to `high`, both included.
    ///
    /// # Panics
    /// If `low` is above `high`.
    pub fn integer(&mut self, low: i64, high: i64) -> i64 {
        assert!(low <= high, "no integer is from {low} to {high}");
        let span = high.abs_diff(low);
        let mask = u64::MAX.checked_shr(span.leading_zeros()).unwrap_or(0);
        loop {
            let offset = self.bits().next_u64() & mask;
            if offset <= span {
                return low.wrapping_add_unsigned(offset);
            }
        }
    }

    /// Draws from the exponential distribution with this mean.
    #[inline]
    pub fn exponential(&mut self, mean: f64) -> f64 {
        mean * libm::log(1.0 - self.unit()).abs()
    }

    /// Draws from the normal distribution with this mean and standard deviation, by the Box–Muller transform.
    pub fn normal(&mut self, mean: f64, sd: f64) -> f64 {
        mean + sd * self.exponential(2.0).sqrt() * libm::cos(std::f64::consts::TAU * self.unit())
    }
}
