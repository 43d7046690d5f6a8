//! What is free in a model at one setting of its parameters, with the names looked up and the loads estimated.
//!
//! A parameter can change how many tasks and processors there are, so each setting has a layout of its own.

mod dials;
mod jobs;
mod placing;
mod symmetry;
mod tasks;
mod work;

use tryst_common::model::Model;
use tryst_common::timing::MISSED_DEADLINES;
use tryst_formats::source::{Loaded, Mistake};
use tryst_formats::{Buffer, Space};

pub use self::dials::{Dial, Quantity};
use self::jobs::Jobs;
use self::placing::Placing;

/// Every index into `tasks`, `units` and `processors` is a position in those lists.
#[derive(Default)]
pub struct Layout {
    pub tasks: Vec<Task>,
    pub units: Vec<Unit>,
    pub processors: Vec<Processor>,
    pub bus: Option<String>,
    /// The tasks whose priorities are free, the most urgent in the model first.
    pub ranked: Vec<usize>,
    /// The priorities that they share out, the highest first.
    pub levels: Vec<f64>,
    /// Whether a priority matters only beside those on the same processor.
    pub are_priorities_local: bool,
    pub dials: Vec<Dial>,
    /// Whether tasks have periods, so that a load is a utilisation. Otherwise it is the work for one item or iteration.
    pub is_timed: bool,
    /// No processor can have a higher load in a design that meets the requirements.
    pub load_limit: Option<f64>,
    /// Whether no processor's load can be above the figure `period`.
    pub bounds_period: bool,
}

/// Work that is on one processor: an actor's firings, or one of its events.
pub struct Task {
    pub name: String,
    pub unit: usize,
    /// Whether the search chooses its processor.
    pub is_placed: bool,
    /// Whether the search chooses its priority.
    pub is_ranked: bool,
    pub priority: f64,
    /// An estimate of a job's time on each processor.
    pub works: Vec<f64>,
    /// The time between its jobs, or 1 if the layout is not timed.
    pub period: f64,
    pub deadline: Option<f64>,
    /// The tasks that it sends to.
    pub successors: Vec<usize>,
}

/// Tasks that share a processor. Most have one task.
#[derive(Default)]
pub struct Unit {
    pub tasks: Vec<usize>,
    /// The processors that it may be on.
    pub allowed: Vec<usize>,
    /// The processor that the model gives it, if that is allowed.
    pub own: Option<usize>,
    /// The units that must be on other processors.
    pub apart: Vec<usize>,
    /// The units that it sends to or receives from.
    pub neighbours: Vec<usize>,
    /// What it adds to each processor's load: an estimate, and the least that is certain.
    pub loads: Vec<f64>,
    pub least_loads: Vec<f64>,
}

pub struct Processor {
    pub name: String,
    /// The first processor that it could be swapped with and change nothing, which may be itself.
    pub class: usize,
    /// Whether it has one core, which the most urgent job takes at once.
    pub is_by_priority: bool,
}

impl Layout {
    /// `figures` are those that the goals name.
    pub fn read(model: &Model, buffers: &[Buffer], space: &Space, figures: &[String]) -> Loaded<Self> {
        let jobs = Jobs::of(model);
        let placing = Placing::read(&jobs, space)?;
        let mut layout = placing.lay_out(space)?;
        symmetry::fill_in(&mut layout, &placing, figures);
        layout.dials = dials::read(&jobs, buffers, space)?;
        if let Some(names) = &space.bus {
            let [bus] = jobs.resources_named(names)?[..] else {
                return Err(Mistake::at(&names.at, "`bus` must name one bus"));
            };
            layout.bus = Some(model.name(bus));
            // A send keeps its task's priority on the bus.
            layout.are_priorities_local = false;
        }
        let limit_on = |figure: &str| {
            let limits = model
                .requirements
                .iter()
                .filter(|own| own.figure == figure && own.comparison.is_upper_limit());
            limits.map(|own| own.limit).reduce(f64::min)
        };
        layout.bounds_period = !layout.is_timed && work::has_one_graph(model);
        layout.load_limit = match layout.is_timed {
            true => limit_on(MISSED_DEADLINES).filter(|&misses| misses < 1.0).map(|_| 1.0),
            false => limit_on("period").filter(|&period| layout.bounds_period && period > 0.0),
        };
        Ok(layout)
    }

    /// Each processor's load, with each unit at its home. `of_unit` picks the estimate or the least.
    pub fn loads(&self, homes: &[usize], of_unit: fn(&Unit) -> &[f64]) -> Vec<f64> {
        let mut loads = vec![0.0; self.processors.len()];
        for (unit, &home) in self.units.iter().zip(homes) {
            loads[home] += of_unit(unit)[home];
        }
        loads
    }

    /// Whether a unit may be on a processor, with the others at their `homes`.
    pub fn fits(&self, unit: usize, processor: usize, homes: &[usize]) -> bool {
        let unit = &self.units[unit];
        unit.allowed.contains(&processor)
            && unit.apart.iter().all(|&other| homes.get(other) != Some(&processor))
    }

    /// The units that have a choice.
    pub fn free_units(&self) -> Vec<usize> {
        (0..self.units.len()).filter(|&unit| self.units[unit].allowed.len() > 1).collect()
    }

    /// The tasks, each before those that it sends to, as far as loops allow.
    pub fn flow_order(&self) -> Vec<usize> {
        let mut is_seen = vec![false; self.tasks.len()];
        let mut order = Vec::new();
        for root in 0..self.tasks.len() {
            let mut path = Vec::from_iter((!is_seen[root]).then_some(root));
            while let Some(&task) = path.last() {
                is_seen[task] = true;
                match self.tasks[task].successors.iter().find(|&&next| !is_seen[next]) {
                    Some(&next) => path.push(next),
                    None => order.extend(path.pop()),
                }
            }
        }
        order.reverse();
        order
    }
}
