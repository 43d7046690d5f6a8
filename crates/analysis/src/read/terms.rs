//! The terms of a task's jobs, and durations as ticks.

use std::sync::Arc;

use tryst_common::can::CanFrame;
use tryst_common::mapping::FIRE_BEGIN;
use tryst_common::model::{ActorId, Model};
use tryst_common::rounding::Exact;
use tryst_common::terms::{Layers, Terms};
use tryst_common::time::Resolution;
use tryst_common::value::{Key, Table, Value};
use tryst_node::api::Scheduling;

use crate::arrivals::Time;
use crate::system::{Known, Piece};

/// Converts durations to ticks, rounding in a stated direction.
#[derive(Clone, Copy)]
pub struct Ticks(pub Resolution);

impl Ticks {
    /// The nearest number of ticks, and on which side of it the duration lies: -1, 0 or 1.
    fn split(self, duration: f64) -> Known<(Time, Time)> {
        let exact =
            self.0.exact(duration, 0).map_err(|_| "one of its costs has no upper limit".to_owned())?;
        Ok((exact.ticks.into(), (exact.parts() - Exact::whole(exact.ticks).parts()).signum()))
    }

    pub fn nearest(self, duration: f64) -> Known<Time> {
        Ok(self.split(duration)?.0)
    }

    pub fn up(self, duration: f64) -> Known<Time> {
        self.split(duration).map(|(ticks, side)| ticks + side.max(0))
    }

    pub fn down(self, duration: f64) -> Known<Time> {
        self.split(duration).map(|(ticks, side)| ticks + side.min(0))
    }

    pub fn work(self, [best, worst]: [f64; 2]) -> Known<Piece> {
        Ok(Piece::Work { best: self.down(best)?, worst: self.up(worst)? })
    }
}

/// The terms of a task's firings. Those of its line override the cost table's, which override its own.
pub struct JobTerms<'a> {
    line: Option<&'a Table>,
    rows: Vec<&'a Table>,
    pub own: Vec<(&'static str, Value)>,
}

impl<'a> JobTerms<'a> {
    pub fn new(model: &'a Model, actor: ActorId, line: Option<&'a Table>) -> Self {
        Self {
            line,
            rows: model.costs_of(actor, FIRE_BEGIN).map(|row| &*row.terms).collect(),
            own: Vec::new(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        let stated = self.line.iter().chain(&self.rows).find_map(|table| table.get(name));
        stated.or_else(|| self.own.iter().find(|(own, _)| *own == name).map(|(_, value)| value))
    }

    pub fn number(&self, name: &str) -> Known<Option<f64>> {
        let number = |value: &Value| {
            value.as_float().ok_or_else(|| format!("its `{name}` is an expression in the cost table"))
        };
        self.get(name).map(number).transpose()
    }

    fn frame(&self, size: f64) -> Known<CanFrame> {
        let terms = ["id", "extended", "fd", "brs"]
            .into_iter()
            .filter_map(|name| Some((Key::from(name), self.get(name)?.clone())));
        let terms = Terms::of_table(&Arc::new(terms.collect()));
        CanFrame::new(Layers { line: None, own: Some(&terms) }, size).map_err(|error| error.to_string())
    }

    pub fn priority(&self, resource: Option<&Scheduling>) -> Known<f64> {
        match resource.and_then(|resource| resource.can) {
            Some(_) => Ok(self.frame(0.0)?.priority()),
            None => Ok(self.number("priority")?.unwrap_or(0.0)),
        }
    }

    /// The time that the terms ask of a resource. `has_cost` says that the job has a `time` which is counted elsewhere,
    /// and `takes_values` that without a `size` its value decides that.
    pub fn duration(&self, resource: Option<&Scheduling>, has_cost: bool, takes_values: bool) -> Known<f64> {
        let time = self.number("time")?;
        let Some(resource) = resource else { return Ok(time.unwrap_or(0.0)) };
        let size = match self.number("size")? {
            Some(size) => size,
            None if time.is_some() || has_cost => 0.0,
            None if takes_values => {
                return Err("it has no `size`, so its values decide how long it takes".to_owned());
            }
            None => 1.0,
        };
        let carrying = match resource.can {
            Some(bus) => bus.duration(self.frame(size)?),
            None => resource.bandwidth.map_or(0.0, |rate| size / rate),
        };
        Ok(resource.latency + (time.unwrap_or(0.0) / resource.speed.unwrap_or(1.0) + carrying))
    }
}
