//! `[model]`.

use tryst_common::mapping::Matching;
use tryst_common::rounding::Exact;
use tryst_common::time::Resolution;
use tryst_common::value::Value;

use super::builder::Builder;
use super::document::Item;
use super::source::Loaded;

impl Builder<'_> {
    /// A duration that is fixed when the model is loaded. It warns once for each line if rounding changes that much.
    pub fn exact(&mut self, item: &Item, duration: f64) -> Loaded<Exact> {
        let resolution = self.model.resolution;
        let exact = resolution.exact(duration, 0).map_err(|error| item.mistake(error))?;
        if exact.is_distorted() {
            self.model.warnings.insert(format!(
                "{}: `{}` changes by more than 1% when rounded to ticks; set a `resolution` finer than {:?} in [model]",
                item.at,
                item.key,
                resolution.tick()
            ));
        }
        Ok(exact)
    }

    /// Returns the keys `mapping` and `costs`, whose files can be understood only once the actors are known.
    pub fn read_settings<'a>(&mut self, table: &'a Item) -> Loaded<[Option<&'a Item>; 2]> {
        let keys = [
            "name",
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
        ];
        let [
            name,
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
            files @ ..,
        ] = table.fields("[model]", keys)?;
        let (model, scope) = (&mut self.model, &mut self.scope);
        if let Some(name) = name {
            model.name = name.text()?.to_owned();
        }
        if let Some(director) = director {
            self.levels[0].context.always_proposes = director.word(&[("csp", false), ("metro2", true)])?;
        }
        if let Some(matching) = matching {
            model.matching = matching.word(&[("fair", Matching::Fair), ("ptolemy", Matching::Ptolemy)])?;
        }
        let [trace, debug] = [trace, debug].map(|flag| {
            flag.map_or(Ok(false), |flag| scope.setting(flag, &[], "true or false", Value::as_bool))
        });
        (model.print_trace, model.print_debug) = (trace?, debug?);
        if let Some(seed) = seed {
            model.seed = scope.whole(seed, &[])?;
        }
        if let Some(item) = resolution {
            let tick = scope.setting(item, &[], "a number", Value::as_float)?;
            model.resolution = Resolution::new(tick).map_err(|error| item.mistake(error))?;
        }
        let mut read_time = |item| {
            scope.setting(item, &[], "a time, 0 or more", |time| time.as_float().filter(|&time| time >= 0.0))
        };
        let ticks = |item: &Item, time| {
            model.resolution.ticks(time, 0).map_err(|error| item.mistake(format!("`{}`: {error}", item.key)))
        };
        if let Some(item) = stop_time {
            let time = read_time(item)?;
            model.stop_time = time.is_finite().then(|| ticks(item, time)).transpose()?;
        }
        if let Some(item) = warmup {
            model.warmup = ticks(item, read_time(item)?)?;
        }
        if let Some(item) = iterations {
            let limit = scope.setting(item, &[], "a whole number", Value::as_int)?;
            model.iterations = (limit > 0).then_some(limit as u64);
        }
        modules
            .map_or(Ok(&[][..]), Item::list)?
            .iter()
            .try_for_each(|module| self.add_listed_module(module))?;
        Ok(files)
    }
}
