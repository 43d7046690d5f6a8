//! Reads `[model]`, the settings of the whole run.

use tryst_common::mapping::Matching;
use tryst_common::mistake;
use tryst_common::time::{Resolution, Ticks};
use tryst_common::time_unit::TimeUnit;
use tryst_common::value::Value;

use crate::build::builder::Builder;
use crate::build::hierarchy::TOP;
use crate::document::{Item, items};
use crate::source::Loaded;

const KEYS: [&str; 17] = [
    "name",
    "about",
    "left_out",
    "time_unit",
    "director",
    "seed",
    "stop_time",
    "iterations",
    "resolution",
    "matching",
    "print_trace",
    "print_debug",
    "warmup",
    "modules",
    "mapping",
    "costs",
    "faults",
];

/// The keys of `[model]` whose files name actors, and so can be read only once the actors are known.
#[derive(Default)]
pub struct NamedFiles<'a> {
    pub mapping: Option<&'a Item>,
    pub costs: Option<&'a Item>,
}

impl Builder<'_> {
    /// Reads `time_unit`, which the parameters need before the other settings can be read.
    pub fn read_time_unit(&mut self, table: &Item) -> Loaded<()> {
        let Some(item) = table.entries()?.iter().find(|item| item.key == "time_unit") else { return Ok(()) };
        let name = item.text()?;
        let unknown = || format!("`{name}` is no unit of time; write {}", mistake::list(TimeUnit::symbols()));
        let unit = TimeUnit::named(name).ok_or_else(|| item.mistake(unknown()))?;
        self.model.time_unit = Some(unit);
        self.scope.set_time_unit(unit);
        Ok(())
    }

    pub fn read_settings<'a>(&mut self, table: &'a Item) -> Loaded<NamedFiles<'a>> {
        let [
            name,
            about,
            left_out,
            _time_unit,
            director,
            seed,
            stop_time,
            iterations,
            resolution,
            matching,
            trace,
            debug,
            warmup,
            modules,
            mapping,
            costs,
            faults,
        ] = table.fields("[model]", KEYS)?;
        if let Some(item) = name {
            self.model.name = item.text()?.to_owned();
        }
        if let Some(item) = faults {
            let read = |value: &Value| match value.as_float()? {
                f64::INFINITY => Some(None),
                _ => value.as_int()?.try_into().ok().map(Some),
            };
            self.model.fault_budget =
                self.scope.setting(item, &[], "a whole number, 0 or more, or inf", read)?;
        }
        if let Some(item) = about {
            self.model.about = item.text()?.to_owned();
        }
        for item in items(left_out)? {
            self.model.warnings.insert(item.text()?.replace(char::is_control, " "));
        }
        if let Some(item) = director {
            self.hierarchy[TOP].context.always_proposes = item.word(&[("csp", false), ("metro2", true)])?;
        }
        if let Some(item) = matching {
            self.model.matching = item.word(&[("fair", Matching::Fair), ("ptolemy", Matching::Ptolemy)])?;
        }
        if let Some(item) = trace {
            self.model.print_trace = self.scope.setting(item, &[], "true or false", Value::as_bool)?;
        }
        if let Some(item) = debug {
            self.model.print_debug = self.scope.setting(item, &[], "true or false", Value::as_bool)?;
        }
        if let Some(item) = seed {
            self.model.seed = self.scope.whole(item, &[])?;
        }
        // The resolution must be set before any time is converted to ticks.
        if let Some(item) = resolution {
            let tick = self.scope.setting(item, &[], "a number", Value::as_float)?;
            self.model.resolution = Resolution::new(tick).map_err(|error| item.mistake(error))?;
        }
        if let Some(item) = stop_time {
            let time = self.read_time(item)?;
            if time.is_finite() {
                self.model.stop_time = Some(self.time_in_ticks(item, time)?);
            }
        }
        if let Some(item) = warmup {
            let time = self.read_time(item)?;
            self.model.warmup = self.time_in_ticks(item, time)?;
        }
        if let Some(item) = iterations {
            let limit = self.scope.setting(item, &[], "a whole number", Value::as_int)?;
            self.model.iterations = (limit > 0).then_some(limit as u64);
        }
        for module in items(modules)? {
            self.add_listed_module(module)?;
        }
        Ok(NamedFiles { mapping, costs })
    }

    fn read_time(&mut self, item: &Item) -> Loaded<f64> {
        self.scope.setting(item, &[], "a time, 0 or more", |time| time.as_float().filter(|&time| time >= 0.0))
    }

    fn time_in_ticks(&self, item: &Item, time: f64) -> Loaded<Ticks> {
        self.model.resolution.ticks(time, 0).map_err(|error| item.mistake(format!("`{}`: {error}", item.key)))
    }
}
