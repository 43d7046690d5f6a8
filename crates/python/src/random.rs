//! An actor's random streams. They draw what a script's `rand` does.

use anyhow::{Context, Result, ensure};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tryst_common::model::ActorId;
use tryst_node::binding::{named_stream, seeded_stream, weighted_position};
use tryst_node::{Distribution, Random};

use crate::state::{State, if_running, running};
use crate::values::{Number, from_python, to_python, weights_from_python};

/// A stream of random numbers, which depends only on the seed, the actor's name and its own.
#[pyclass(frozen, module = "tryst")]
pub struct Stream {
    owner: ActorId,
    /// Its position among the actor's streams.
    number: usize,
}

/// What an actor's streams are seeded from.
fn actor_key(state: &State) -> u64 {
    state.kernel().model().actor_key(state.actor)
}

impl Stream {
    pub fn own(state: &State) -> Self {
        let streams = &mut state.streams.borrow_mut().0;
        if streams.is_empty() {
            streams.push(seeded_stream(actor_key(state)));
        }
        Self { owner: state.actor, number: 0 }
    }

    #[inline]
    fn draw<T>(&self, sample: impl FnOnce(&mut Random) -> T) -> Result<T> {
        running(self.owner, |state| Ok(sample(&mut state.streams.borrow_mut().0[self.number])))
    }

    fn draw_from(&self, name: &str, parameters: &[f64]) -> Result<f64> {
        let distribution = Distribution::named(name, parameters)?;
        self.draw(|random| distribution.draw(random))
    }
}

#[pymethods]
impl Stream {
    #[pyo3(signature = (low = Number(0.0), high = Number(1.0)))]
    fn uniform(&self, low: Number, high: Number) -> Result<f64> {
        ensure!(low.0 <= high.0, "the lower bound, {}, is above the upper, {}", low.0, high.0);
        self.draw(|random| random.uniform(low.0, high.0))
    }

    /// A whole number from `low` to `high`, both included.
    fn integer(&self, low: i64, high: i64) -> Result<i64> {
        ensure!(low <= high, "no integer is from {low} to {high}");
        self.draw(|random| random.integer(low, high))
    }

    fn exponential(&self, mean: Number) -> Result<f64> {
        ensure!(mean.0 >= 0.0, "the mean must be 0 or more, not {}", mean.0);
        self.draw(|random| random.exponential(mean.0))
    }

    #[pyo3(signature = (mean = Number(0.0), sd = Number(1.0)))]
    fn normal(&self, mean: Number, sd: Number) -> Result<f64> {
        ensure!(sd.0 >= 0.0, "the deviation must be 0 or more, not {}", sd.0);
        self.draw(|random| random.normal(mean.0, sd.0))
    }

    fn lognormal(&self, mu: f64, sigma: f64) -> Result<f64> {
        self.draw_from("lognormal", &[mu, sigma])
    }

    fn weibull(&self, shape: f64, scale: Number) -> Result<f64> {
        self.draw_from("weibull", &[shape, scale.0])
    }

    fn triangular(&self, low: Number, mode: Number, high: Number) -> Result<f64> {
        self.draw_from("triangular", &[low.0, mode.0, high.0])
    }

    fn bounded(&self, low: Number, mean: Number, high: Number) -> Result<f64> {
        self.draw_from("bounded", &[low.0, mean.0, high.0])
    }

    fn poisson(&self, mean: f64) -> Result<i64> {
        Ok(self.draw_from("poisson", &[mean])? as i64)
    }

    fn pareto(&self, shape: f64, scale: Number) -> Result<f64> {
        self.draw_from("pareto", &[shape, scale.0])
    }

    fn erlang(&self, stages: f64, mean: Number) -> Result<f64> {
        self.draw_from("erlang", &[stages, mean.0])
    }

    fn gamma(&self, shape: f64, scale: Number) -> Result<f64> {
        self.draw_from("gamma", &[shape, scale.0])
    }

    /// One of a dict's keys, in proportion to its weight. The order of the dict does not matter.
    fn weighted(&self, py: Python, weights: &Bound<PyDict>) -> Result<Py<PyAny>> {
        let table = weights_from_python(weights)?;
        let weights = table.iter().map(|(_, weight)| weight.as_float().unwrap_or(f64::NAN));
        let position = self.draw(|random| weighted_position(weights.collect(), random))??;
        Ok(to_python(py, &table.iter().nth(position).context("there are no weights")?.0)?)
    }

    /// One of a list's items.
    fn empirical<'py>(&self, values: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let length = values.len()? as i64;
        ensure!(length > 0, "the list of observed values is empty");
        Ok(values.get_item(self.draw(|random| random.integer(1, length))? - 1)?)
    }

    /// A further, independent stream. Asking for the name again continues it.
    fn stream(&self, name: &str) -> Result<Self> {
        running(self.owner, |state| {
            let (streams, numbers) = &mut *state.streams.borrow_mut();
            let number = *numbers.entry(name.to_owned()).or_insert_with(|| {
                streams.push(named_stream(actor_key(state), name));
                streams.len() - 1
            });
            Ok(Self { owner: self.owner, number })
        })
    }
}

/// The running actor's own stream, if one is running.
#[pyfunction]
pub fn own_stream() -> Option<Stream> {
    if_running(Stream::own)
}

/// Restarts the running actor's own stream, from the model's seed and the given one.
#[pyfunction]
pub fn reseed(seed: &Bound<PyAny>) -> Result<()> {
    let seed = from_python(seed)?;
    if_running(|state| {
        let own = Stream::own(state).number;
        state.streams.borrow_mut().0[own] = seeded_stream(seed.absorb_into(actor_key(state)));
    });
    Ok(())
}
