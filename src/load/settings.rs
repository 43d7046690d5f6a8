//! `[model]`.

use tryst_common::time::Resolution;
use tryst_common::value::Value;

use super::Builder;
use super::document::Item;
use super::source::{Loaded, Source};

impl Builder<'_> {
    /// Returns the mapping file, which can be understood only once the actors are known.
    pub fn read_settings(&mut self, table: &Item) -> Loaded<Option<Source>> {
        let keys = ["name", "director", "seed", "stop_time", "iterations", "resolution", "mapping"];
        let [name, director, seed, stop_time, iterations, resolution, mapping] =
            table.fields("[model]", keys)?;
        let (model, scope) = (&mut self.model, &mut self.scope);
        if let Some(name) = name {
            model.name = name.text()?.to_owned();
        }
        director.map(|director| director.word(&[("csp", ())])).transpose()?;
        if let Some(seed) = seed {
            model.seed = scope.whole(seed, &[])?;
        }
        if let Some(item) = resolution {
            let tick = scope.setting(item, &[], "a number", Value::as_float)?;
            model.resolution = Resolution::new(tick).map_err(|error| item.mistake(error))?;
        }
        if let Some(item) = stop_time {
            let time = scope.setting(item, &[], "a time, 0 or more", |time| {
                time.as_float().filter(|&time| time >= 0.0)
            })?;
            let ticks = time.is_finite().then(|| model.resolution.ticks(time, 0));
            model.stop_time =
                ticks.transpose().map_err(|error| item.mistake(format!("`stop_time`: {error}")))?;
        }
        if let Some(item) = iterations {
            let limit = scope.setting(item, &[], "a whole number", Value::as_int)?;
            model.iterations = (limit > 0).then_some(limit as u64);
        }
        mapping.map(|file| Source::read(self.folder, file.text()?, &file.at)).transpose()
    }
}
