//! A composite's `[dataflow]`.

use std::sync::Arc;

use tryst_common::mistake;
use tryst_common::model::{ActorId, Behaviour, Dataflow, Side, TICK};

use super::builder::{Builder, LevelId};
use super::document::{Item, entries};
use super::source::Loaded;

impl Builder<'_> {
    pub fn add_dataflow(&mut self, level: LevelId, shell: ActorId, table: Option<&Item>) -> Loaded<()> {
        let keys = ["rates", "firings", "settles", "process", "initial", "until", "absent"];
        let fields = table.map(|table| table.fields("[dataflow]", keys));
        let [rates, firings, settles, process, initial, until, absent] =
            fields.transpose()?.unwrap_or_default();
        let mut ports: Vec<_> =
            self.levels[level].ports.iter().map(|(name, side)| (name.to_string(), *side, 1)).collect();
        let positions: rustc_hash::FxHashMap<_, _> =
            (0..).zip(&ports).map(|(at, port)| (port.0.clone(), at)).collect();
        if positions.contains_key(TICK) {
            let problem = format!("a dataflow composite has a `{TICK}` already; rename its port");
            return Err(super::Mistake::at(&self.model.group_of(shell).declared, problem));
        }
        for rate in entries(rates)? {
            let hint = || mistake::hint(&rate.key, ports.iter().map(|(name, ..)| &**name));
            let position: usize = *positions
                .get(&rate.key)
                .ok_or_else(|| rate.mistake(format!("no port is named `{}`; {}", rate.key, hint())))?;
            ports[position].2 = self.scope.setting(rate, &[], "a whole number above 0", |rate| {
                rate.as_int()?.try_into().ok().filter(|&rate: &u64| rate > 0)
            })?;
        }
        let of = |wanted| {
            ports
                .iter()
                .filter(|port| port.1 == wanted)
                .map(|(name, _, rate)| (name.clone(), *rate))
                .collect()
        };
        let mut dataflow = Dataflow {
            inputs: of(Side::Recv),
            outputs: of(Side::Send),
            firings: firings.map_or(Ok(i64::MAX as u64), |firings| self.scope.whole(firings, &[]))? as i64,
            settles: settles.map_or(Ok(false), Item::flag)?,
            process: process.map_or(Ok(false), Item::flag)?,
            ..Dataflow::default()
        };
        let output = |item: &Item, name: &str| {
            if positions.get(name).is_some_and(|&position| ports[position].1 == Side::Send) {
                return Ok(name.to_owned());
            }
            let hint = mistake::hint(name, dataflow.outputs.iter().map(|(name, _)| &**name));
            Err(item.mistake(format!("no output is named `{name}`; {hint}")))
        };
        for count in entries(initial)? {
            dataflow.initial.insert(output(count, &count.key)?, self.scope.whole(count, &[])?);
        }
        for port in until.map_or(Ok(&[][..]), Item::list)? {
            dataflow.until.push(output(port, port.text()?)?);
        }
        dataflow.has_absence = absent.map_or(Ok(false), Item::flag)?;
        let own = &mut self.levels[level];
        own.ports.push((TICK.into(), Side::Recv));
        own.context.always_proposes = false;
        own.context.csp_composite = if dataflow.settles { Some(shell) } else { own.context.csp_composite };
        let group = self.model.actor(shell).group;
        self.model.groups[group as usize].behaviour = Behaviour::Dataflow(Arc::new(dataflow));
        Ok(())
    }
}
