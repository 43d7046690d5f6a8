//! Probability distributions, as models and scripts name them.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rand_distr::weighted::WeightedIndex;
use rand_distr::{Distribution as _, Gamma, Pareto, Poisson, Triangular, Weibull};
use tryst_common::mistake;
use tryst_common::value::Value;

use super::params::FromValue;
use crate::random::Random;

/// The distributions that have a name, each with the names of its parameters.
const FORMS: [(&str, &str); 11] = [
    ("bounded", "low, mean, high"),
    ("exponential", "mean"),
    ("uniform", "low, high"),
    ("normal", "mean, sd"),
    ("erlang", "stages, mean"),
    ("gamma", "shape, scale"),
    ("lognormal", "mu, sigma"),
    ("weibull", "shape, scale"),
    ("triangular", "low, mode, high"),
    ("poisson", "mean"),
    ("pareto", "shape, scale"),
];

/// A probability distribution. As a parameter it is a random duration: a number, a range such as `[1, 3]`, or a table
/// such as `{ exponential = 2 }`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Distribution {
    /// Always this value.
    Constant(f64),
    /// Any value in a range, each as likely.
    Uniform {
        /// The lower bound, which can be drawn.
        low: f64,
        /// The upper bound, which cannot.
        high: f64,
    },
    /// The time between events that come at a constant rate.
    Exponential {
        /// The mean, which is 1 over the rate.
        mean: f64,
    },
    /// A normal distribution, in which a draw below zero counts as zero.
    Normal {
        /// The mean, before draws are cut off at zero.
        mean: f64,
        /// The standard deviation.
        sd: f64,
    },
    /// Any other that [`Self::named`], [`Self::weighted`] or [`Self::empirical`] makes.
    Other(OtherDistribution),
}

/// A distribution that needs a prepared sampler. Draw from it through [`Distribution::draw`].
#[derive(Clone, Debug)]
pub struct OtherDistribution(Arc<Sampler>);

#[derive(Debug)]
enum Sampler {
    Gamma(Gamma<f64>),
    LogNormal {
        mu: f64,
        sigma: f64,
    },
    Weibull(Weibull<f64>),
    /// With its least and its greatest value.
    Triangular(Triangular<f64>, [f64; 2]),
    /// Even from `low` to `mean` and from there to `high`, with the weights that give that mean.
    Bounded {
        low: f64,
        mean: f64,
        high: f64,
    },
    Poisson(Poisson<f64>),
    Pareto(Pareto<f64>),
    Weighted(Vec<f64>, WeightedIndex<f64>),
}

impl From<Sampler> for Distribution {
    fn from(sampler: Sampler) -> Self {
        Self::Other(OtherDistribution(Arc::new(sampler)))
    }
}

/// Draws a position in `weights`, each with a chance in proportion to its weight.
pub fn weighted_position(weights: Vec<f64>, random: &mut Random) -> Result<usize> {
    Ok(weighted_index(weights)?.sample(random.bits()))
}

fn weighted_index(weights: Vec<f64>) -> Result<WeightedIndex<f64>> {
    const RULE: &str = "weights must be numbers, 0 or more, and not all 0";
    ensure!(weights.iter().sum::<f64>().is_finite(), RULE);
    WeightedIndex::new(weights).ok().context(RULE)
}

impl Distribution {
    /// Makes one of `exponential(mean)`, `uniform(low, high)`, `normal(mean, sd)`, `erlang(stages, mean)`,
    /// `gamma(shape, scale)`, `lognormal(mu, sigma)`, `weibull(shape, scale)`,
    /// `triangular(low, mode, high)`, `bounded(low, mean, high)`, `poisson(mean)` and `pareto(shape, scale)`.
    pub fn named(name: &str, parameters: &[f64]) -> Result<Self> {
        let Some((_, form)) = FORMS.iter().find(|(known, _)| *known == name) else {
            let names = FORMS.iter().map(|&(known, _)| known).chain(["weighted", "empirical"]);
            bail!("unknown distribution `{name}`; {}", mistake::hint(name, names));
        };
        let other = |sampler: Option<Sampler>, rule| (sampler.map(Self::from), rule);
        let positive = "each must be above 0";
        // Each arm gives the distribution if its parameters are valid, and the rule to quote if they are not.
        let (made, rule) = match (name, parameters) {
            _ if !parameters.iter().all(|parameter| parameter.is_finite()) => (None, "each must be finite"),
            ("exponential", &[mean]) => {
                ((mean >= 0.0).then_some(Self::Exponential { mean }), "it must be 0 or more")
            }
            ("uniform", &[low, high]) => {
                ((low <= high).then_some(Self::Uniform { low, high }), "give the lower bound first")
            }
            ("normal", &[mean, sd]) => {
                ((sd >= 0.0).then_some(Self::Normal { mean, sd }), "`sd` must be 0 or more")
            }
            ("erlang", &[stages, mean]) => other(
                Gamma::new(stages, mean / stages).ok().filter(|_| stages.fract() == 0.0).map(Sampler::Gamma),
                "`stages` must be a whole number, and each above 0",
            ),
            ("gamma", &[shape, scale]) => other(Gamma::new(shape, scale).ok().map(Sampler::Gamma), positive),
            ("lognormal", &[mu, sigma]) => {
                other((sigma >= 0.0).then_some(Sampler::LogNormal { mu, sigma }), "`sigma` must be 0 or more")
            }
            ("weibull", &[shape, scale]) => {
                other(Weibull::new(scale, shape).ok().map(Sampler::Weibull), positive)
            }
            ("triangular", &[low, mode, high]) => other(
                Triangular::new(low, high, mode)
                    .ok()
                    .map(|sampler| Sampler::Triangular(sampler, [low, high])),
                "none may be above the next",
            ),
            ("bounded", &[low, mean, high]) => other(
                (low <= mean && mean <= high).then_some(Sampler::Bounded { low, mean, high }),
                "none may be above the next",
            ),
            ("poisson", &[0.0]) => (Some(Self::Constant(0.0)), ""),
            ("poisson", &[mean]) => other(
                Poisson::new(mean).ok().filter(|_| mean <= 1e15).map(Sampler::Poisson),
                "it must be from 0 to 1e15",
            ),
            ("pareto", &[shape, scale]) => {
                other(Pareto::new(scale, shape).ok().map(Sampler::Pareto), positive)
            }
            _ => (None, "give just those"),
        };
        made.ok_or_else(|| anyhow!("`{name}` takes ({form}), not {parameters:?}; {rule}"))
    }

    /// Draws one of the pairs `(value, weight)`, with a chance in proportion to its weight.
    pub fn weighted(pairs: &[(f64, f64)]) -> Result<Self> {
        let index = weighted_index(pairs.iter().map(|&(_, weight)| weight).collect())?;
        Ok(Sampler::Weighted(pairs.iter().map(|&(value, _)| value).collect(), index).into())
    }

    /// Draws one of the observed values, each as likely.
    pub fn empirical(values: &[f64]) -> Result<Self> {
        ensure!(!values.is_empty(), "the list of observed values is empty");
        Self::weighted(&values.iter().map(|&value| (value, 1.0)).collect::<Vec<_>>())
    }

    /// The least and the greatest value that it can give. The greatest is infinite if there is no limit.
    pub fn range(&self) -> [f64; 2] {
        match *self {
            Self::Constant(value) => [value; 2],
            Self::Uniform { low, high } => [low, high],
            Self::Exponential { .. } | Self::Normal { .. } => [0.0, f64::INFINITY],
            Self::Other(ref other) => match *other.0 {
                Sampler::Triangular(_, range) => range,
                Sampler::Bounded { low, high, .. } => [low, high],
                Sampler::Weighted(ref values, _) => {
                    [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick).unwrap_or(0.0))
                }
                _ => [0.0, f64::INFINITY],
            },
        }
    }

    /// The values that it can give, the greatest first, if it was made of a list of them.
    pub(super) fn listed_values(&self) -> Option<Vec<f64>> {
        let Self::Other(other) = self else { return None };
        let Sampler::Weighted(values, index) = &*other.0 else { return None };
        let possible = values.iter().zip(index.weights()).filter(|&(_, weight)| weight > 0.0);
        let mut values: Vec<_> = possible.map(|(&value, _)| value).collect();
        values.sort_unstable_by(|a, b| b.total_cmp(a));
        values.dedup();
        Some(values)
    }

    /// Draws a value from a random stream, such as [`Actor::random`](super::Actor::random).
    #[inline]
    pub fn draw(&self, random: &mut Random) -> f64 {
        match *self {
            Self::Constant(duration) => duration,
            Self::Uniform { low, high } => random.uniform(low, high),
            Self::Exponential { mean } => random.exponential(mean),
            Self::Normal { mean, sd } => random.normal(mean, sd).max(0.0),
            Self::Other(ref other) => other.0.draw(random),
        }
    }
}

impl Sampler {
    #[inline(never)]
    fn draw(&self, random: &mut Random) -> f64 {
        match self {
            // Far in the tail `rand_distr` calls the system's `log`, whose last bit can differ between
            // machines. So the lowest 24 bits are dropped.
            Self::Gamma(gamma) => f64::from_bits(gamma.sample(random.bits()).to_bits() >> 24 << 24),
            &Self::LogNormal { mu, sigma } => libm::exp(random.normal(mu, sigma)),
            Self::Weibull(weibull) => weibull.sample(random.bits()),
            Self::Triangular(triangular, _) => triangular.sample(random.bits()),
            &Self::Bounded { low, mean, high } => {
                let is_below_mean = random.uniform(low, high) >= mean;
                if is_below_mean { random.uniform(low, mean) } else { random.uniform(mean, high) }
            }
            Self::Poisson(poisson) => poisson.sample(random.bits()),
            Self::Pareto(pareto) => pareto.sample(random.bits()),
            Self::Weighted(values, index) => values[index.sample(random.bits())],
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
        let durations =
            |list: &Value| Vec::<Value>::from_value(list)?.iter().map(duration).collect::<Result<Vec<_>>>();
        let Some(table) = value.as_table() else { return duration(value).map(Self::Constant) };
        if let ([low, high], []) = (table.list(), table.fields()) {
            return Self::named("uniform", &[duration(low)?, duration(high)?]);
        }
        let (Some((name, given)), 1) = (table.named().next(), table.iter().count()) else {
            bail!(
                "expected a number, a range such as [1, 3], or one distribution, such as {{ exponential = 2 }}"
            );
        };
        let pair = |pair: &Value| match durations(pair).as_deref() {
            Ok(&[value, weight]) => Ok((value, weight)),
            _ => bail!("expected {{ weighted = [[duration, weight], ...] }}, each 0 or more"),
        };
        match name {
            "empirical" => Self::empirical(&durations(given)?),
            "weighted" => Self::weighted(
                &Vec::<Value>::from_value(given)?.iter().map(pair).collect::<Result<Vec<_>>>()?,
            ),
            _ if given.as_table().is_none() => Self::named(name, &[duration(given)?]),
            "lognormal" => Self::named(name, &Vec::from_value(given)?),
            _ => Self::named(name, &durations(given)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::*;

    fn check(name: &str, mut draw: impl FnMut(&mut Random) -> f64, mean: f64, variance: f64) {
        let (mut random, n) = (crate::random::seeded_stream(7), 200_000);
        let draws: Vec<_> = (0..n).map(|_| draw(&mut random)).collect();
        let found = draws.iter().sum::<f64>() / f64::from(n);
        let spread = draws.iter().map(|x| (x - found).powi(2)).sum::<f64>() / f64::from(n);
        assert!((found - mean).abs() < 4.0 * (variance / f64::from(n)).sqrt(), "{name}: mean {found}");
        assert!((spread / variance - 1.0).abs() < 0.04, "{name}: variance {spread}");
    }

    #[test]
    fn draws_have_their_distributions_moments() {
        let known: [(_, &[_], _, _); 13] = [
            ("bounded", &[1.0, 2.0, 5.0], 2.0, 1.0),
            ("uniform", &[2.0, 8.0], 5.0, 3.0),
            ("exponential", &[3.0], 3.0, 9.0),
            ("normal", &[20.0, 2.0], 20.0, 4.0),
            ("erlang", &[3.0, 6.0], 6.0, 12.0),
            ("gamma", &[2.5, 2.0], 5.0, 10.0),
            ("gamma", &[0.5, 2.0], 1.0, 2.0),
            ("lognormal", &[1.0, 0.5], 1.125f64.exp(), 0.25f64.exp_m1() * 2.25f64.exp()),
            ("weibull", &[2.0, 3.0], 1.5 * PI.sqrt(), 9.0 * (1.0 - PI / 4.0)),
            ("triangular", &[1.0, 2.0, 6.0], 3.0, 7.0 / 6.0),
            ("poisson", &[4.0], 4.0, 4.0),
            ("poisson", &[90.0], 90.0, 90.0),
            ("pareto", &[9.0, 2.0], 2.25, 36.0 / 448.0),
        ];
        for (name, parameters, mean, variance) in known {
            let distribution = Distribution::named(name, parameters).unwrap();
            check(name, |random| distribution.draw(random), mean, variance);
        }
        let weighted = Distribution::weighted(&[(1.0, 3.0), (9.0, 0.0), (5.0, 1.0)]).unwrap();
        check("weighted", |random| weighted.draw(random), 2.0, 3.0);
        let empirical = Distribution::empirical(&[1.0, 1.0, 4.0]).unwrap();
        check("empirical", |random| empirical.draw(random), 2.0, 2.0);
        check("integer", |random| random.integer(-2, 3) as f64, 0.5, 35.0 / 12.0);
        check("normal", |random| random.normal(-1.0, 2.0), -1.0, 4.0);
    }
}
