//! The trait through which a program takes a run's output, and what it is given.

use std::io;

use tryst_common::value::Value;

/// One item of output: what an actor has passed to `record` or to `print`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The model time at which it was made.
    pub time: f64,
    /// The full name of the actor that made it, such as `fork[2]`.
    pub actor: &'a str,
    /// The name that was given to `record`, or `"print"`.
    pub name: &'a str,
    /// What was recorded. From `print`, it is the text.
    pub value: &'a Value,
}

/// A Metro II event that has been notified.
#[derive(Debug)]
#[non_exhaustive]
pub struct TracedEvent<'a> {
    /// The iteration that notified it, counted from 1.
    pub iteration: u64,
    /// The model time of that iteration.
    pub time: f64,
    /// The full name of the actor that proposed it.
    pub actor: &'a str,
    /// Its name without the actor's, such as `FIRE_BEGIN`.
    pub event: &'a str,
}

/// Takes a run's output while the run goes on.
///
/// Output comes in *output order*, which is the same in every run of a model with one seed. Each method does
/// nothing unless you override it, and an error from any of them ends the run. To drop all output, pass
/// `&mut ()`.
///
/// ```
/// # use tryst_coordinator::{Observer, Record};
/// /// Keeps each `record("latency", x)`, with its time.
/// #[derive(Default)]
/// struct Latencies(Vec<(f64, f64)>);
///
/// impl Observer for Latencies {
///     fn record(&mut self, record: Record) -> std::io::Result<()> {
///         if let ("latency", Some(latency)) = (record.name, record.value.as_float()) {
///             self.0.push((record.time, latency));
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Observer {
    /// Takes what an actor has passed to `record` or to `print`.
    fn record(&mut self, _record: Record) -> io::Result<()> {
        Ok(())
    }

    /// Takes a Metro II event that has been notified.
    fn event(&mut self, _event: TracedEvent) -> io::Result<()> {
        Ok(())
    }

    /// Takes a part of the timeline, such as a span in which an actor waits. Only a run that the `tryst`
    /// command traces has a timeline. An observer that wraps another should pass it on.
    fn activity(&mut self, _item: Record) -> io::Result<()> {
        Ok(())
    }

    /// Whether to call [`Self::event`] at all. Giving `false` makes a run with many events faster. `Simulation::run` asks
    /// once, as it begins.
    fn wants_events(&self) -> bool {
        true
    }
}

/// Drops the output.
impl Observer for () {
    fn wants_events(&self) -> bool {
        false
    }
}
