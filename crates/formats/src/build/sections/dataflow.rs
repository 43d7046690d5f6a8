//! Reads a composite's `[dataflow]`: how many values each port moves in a firing, and when the composite
//! finishes.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_common::model::{ActorId, Behaviour, Dataflow, Side, TICK};

use crate::build::builder::Builder;
use crate::build::hierarchy::LevelId;
use crate::document::{Item, entries, flag, items};
use crate::source::{Loaded, Mistake};

const KEYS: [&str; 7] = ["rates", "firings", "settles", "process", "initial", "until", "absent"];

impl Builder<'_> {
    /// Makes `director`, the director actor of the composite at `level`, a dataflow director.
    pub fn add_dataflow(&mut self, level: LevelId, director: ActorId, table: Option<&Item>) -> Loaded<()> {
        let [rates, firings, settles, process, initial, until, absent] =
            table.map_or(Ok([None; 7]), |table| table.fields("[dataflow]", KEYS))?;
        let ports = &self.hierarchy[level].ports;
        let sides: FxHashMap<&str, Side> = ports.iter().map(|(name, side)| (&**name, *side)).collect();
        if sides.contains_key(TICK) {
            let problem = format!("a dataflow composite has a `{TICK}` already; rename its port");
            return Err(Mistake::at(&self.model.group_of(director).declared, problem));
        }

        let mut given_rates = FxHashMap::default();
        for item in entries(rates)? {
            if !sides.contains_key(&*item.key) {
                let hint = mistake::hint(&item.key, ports.iter().map(|(name, _)| &**name));
                return Err(item.mistake(format!("no port is named `{}`; {hint}", item.key)));
            }
            let rate = self.scope.setting(item, &[], "a whole number above 0", |rate| {
                rate.as_int()?.try_into().ok().filter(|&rate: &u64| rate > 0)
            })?;
            given_rates.insert(&*item.key, rate);
        }
        let rates_of = |wanted| {
            let names = ports.iter().filter(|(_, side)| *side == wanted).map(|(name, _)| &**name);
            names.map(|name| (name.to_owned(), given_rates.get(name).copied().unwrap_or(1))).collect()
        };
        let mut dataflow = Dataflow {
            inputs: rates_of(Side::Recv),
            outputs: rates_of(Side::Send),
            firings: firings.map_or(Ok(i64::MAX as u64), |firings| self.scope.whole(firings, &[]))? as i64,
            settles: flag(settles)?,
            process: flag(process)?,
            ..Dataflow::default()
        };

        let checked_output = |item: &Item, name: &str| {
            if sides.get(name) == Some(&Side::Send) {
                return Ok(name.to_owned());
            }
            let hint = mistake::hint(name, dataflow.outputs.iter().map(|(name, _)| &**name));
            Err(item.mistake(format!("no output is named `{name}`; {hint}")))
        };
        for count in entries(initial)? {
            dataflow.initial.insert(checked_output(count, &count.key)?, self.scope.whole(count, &[])?);
        }
        for port in items(until)? {
            dataflow.until.push(checked_output(port, port.text()?)?);
        }
        dataflow.has_absence = flag(absent)?;

        let level = &mut self.hierarchy[level];
        level.ports.push((TICK.into(), Side::Recv));
        level.context.always_proposes = false;
        if dataflow.settles {
            level.context.csp_composite = Some(director);
        }
        let group = self.model.actor(director).group;
        self.model.groups[group as usize].behaviour = Behaviour::Dataflow(Arc::new(dataflow));
        Ok(())
    }
}
