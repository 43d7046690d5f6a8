//! Whoever takes a run's output, and what it is given.

use std::io;

use tryst_common::value::Value;

/// A line of output, from `record` or, under the name `print`, from `print`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    pub time: f64,
    pub actor: &'a str,
    pub name: &'a str,
    pub value: &'a Value,
}

/// A notified Metro II event.
#[derive(Debug)]
#[non_exhaustive]
pub struct TracedEvent<'a> {
    /// Counted from 1.
    pub iteration: u64,
    pub time: f64,
    pub actor: &'a str,
    /// Its short name.
    pub event: &'a str,
}

/// Takes a run's output as it comes, in output order. An error ends the run.
pub trait Observer {
    fn record(&mut self, _record: Record) -> io::Result<()> {
        Ok(())
    }

    fn event(&mut self, _event: TracedEvent) -> io::Result<()> {
        Ok(())
    }

    /// A line of the timeline, which only the command asks for.
    #[doc(hidden)]
    fn activity(&mut self, _line: Record) -> io::Result<()> {
        Ok(())
    }

    /// With `false` it is given no events, which saves naming them.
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
