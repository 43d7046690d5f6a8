//! Random streams. Draws use only integer arithmetic and `libm`, so every machine gives the same.

use anyhow::{Result, bail, ensure};
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use tryst_common::value::Value;
use tryst_common::{hash, mistake};

use crate::api::FromValue;

#[derive(Clone, Debug)]
pub struct Random(Xoshiro256PlusPlus);

impl Random {
    /// An actor's own stream.
    pub(crate) fn own(actor_key: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(actor_key))
    }

    pub(crate) fn named(actor_key: u64, name: &str) -> Self {
        Self::own(hash::named(actor_key, name))
    }

    /// From 0 up to, but not including, 1.
    #[inline]
    fn unit(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// From `low` up to, but not including, `high`.
    #[inline]
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }

    /// From `low` to `high`, both included.
    ///
    /// # Panics
    /// If `low` is above `high`.
    pub fn integer(&mut self, low: i64, high: i64) -> i64 {
        assert!(low <= high, "no integer is from {low} to {high}");
        let span = high.abs_diff(low);
        let mask = u64::MAX.checked_shr(span.leading_zeros()).unwrap_or(0);
        loop {
            let offset = self.0.next_u64() & mask;
            if offset <= span {
                return low.wrapping_add_unsigned(offset);
            }
        }
    }

    #[inline]
    pub fn exponential(&mut self, mean: f64) -> f64 {
        mean * libm::log(1.0 - self.unit()).abs()
    }

    /// By the Box–Muller transform.
    pub fn normal(&mut self, mean: f64, sd: f64) -> f64 {
        mean + sd * self.exponential(2.0).sqrt() * libm::cos(std::f64::consts::TAU * self.unit())
    }
}

/// A duration in a model file: a number, or a table such as `{ exponential = 2 }`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Distribution {
    Constant(f64),
    Uniform {
        low: f64,
        high: f64,
    },
    Exponential {
        mean: f64,
    },
    /// A draw below zero counts as zero.
    Normal {
        mean: f64,
        sd: f64,
    },
}

impl Distribution {
    #[inline]
    pub fn draw(self, random: &mut Random) -> f64 {
        match self {
            Self::Constant(duration) => duration,
            Self::Uniform { low, high } => random.uniform(low, high),
            Self::Exponential { mean } => random.exponential(mean),
            Self::Normal { mean, sd } => random.normal(mean, sd).max(0.0),
        }
    }
}

impl FromValue for Distribution {
    fn from_value(value: &Value) -> Result<Self> {
        let duration = |value: &Value| {
            let number = f64::from_value(value)?;
            ensure!(number >= 0.0 && number.is_finite(), "expected a duration of 0 or more, not {value}");
            Ok(number)
        };
        let Some(table) = value.as_table() else { return duration(value).map(Self::Constant) };
        let (Some((name, arguments)), 1) = (table.named().next(), table.iter().count()) else {
            bail!("expected a number or one distribution, such as {{ exponential = 2 }}");
        };
        let pair = |form: &str| match arguments.as_table().map(|table| table.list()) {
            Some([first, second]) => Ok((duration(first)?, duration(second)?)),
            _ => bail!("expected {{ {name} = [{form}] }}"),
        };
        match name {
            "exponential" => Ok(Self::Exponential { mean: duration(arguments)? }),
            "normal" => pair("mean, sd").map(|(mean, sd)| Self::Normal { mean, sd }),
            "uniform" => {
                let (low, high) = pair("low, high")?;
                ensure!(low <= high, "expected the lower bound first");
                Ok(Self::Uniform { low, high })
            }
            _ => bail!(
                "unknown distribution `{name}`; {}",
                mistake::hint(name, ["exponential", "normal", "uniform"])
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_have_their_distributions_moments() {
        let check = |draw: fn(&mut Random) -> f64, mean: f64, variance: f64| {
            let (mut random, n) = (Random::own(7), 200_000);
            let draws: Vec<_> = (0..n).map(|_| draw(&mut random)).collect();
            let found = draws.iter().sum::<f64>() / f64::from(n);
            let spread = draws.iter().map(|x| (x - found).powi(2)).sum::<f64>() / f64::from(n);
            assert!((found - mean).abs() < 4.0 * (variance / f64::from(n)).sqrt(), "mean {found}");
            assert!((spread / variance - 1.0).abs() < 0.03, "variance {spread}");
        };
        check(|random| random.uniform(2.0, 8.0), 5.0, 3.0);
        check(|random| random.integer(-2, 3) as f64, 0.5, 35.0 / 12.0);
        check(|random| random.exponential(3.0), 3.0, 9.0);
        check(|random| random.normal(-1.0, 2.0), -1.0, 4.0);
    }
}
