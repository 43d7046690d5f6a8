//! A value change dump: for each lane a wire for each state, for each core one for each task too, and each actor's levels and recorded numbers.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use vcd::{TimescaleUnit, VarType};

use crate::results::folder::{Activity, Folder};

#[derive(Default)]
struct Waves {
    /// By actor, and then by name and whether it is a wire.
    signals: BTreeMap<String, BTreeMap<(String, bool), u32>>,
    count: u32,
    /// Each with its time and signal. A wire gets 1 as a span begins and -1 as one ends, in whatever order.
    changes: Vec<(u64, u32, f64)>,
    ticks_in_a_second: f64,
}

impl Waves {
    fn set(&mut self, actor: &str, name: &str, is_wire: bool, time: f64, value: f64) {
        let own = self.signals.entry(actor.to_owned()).or_default();
        let signal = *own.entry((name.to_owned(), is_wire)).or_insert_with(|| {
            self.changes.extend(is_wire.then_some((0, self.count, 0.0)));
            self.count += 1;
            self.count - 1
        });
        self.changes.push(((time * self.ticks_in_a_second).round() as u64, signal, value));
    }
}

/// Viewers take brackets for bit ranges, dots for scopes and spaces for the name's end.
fn identifier(name: &str) -> String {
    let name: String =
        name.chars().filter(|&c| c != ']').map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
    if name.is_empty() { "_".to_owned() } else { name }
}

pub fn write(folder: &Folder, out: &mut dyn Write) -> Result<()> {
    let units = [
        (TimescaleUnit::PS, 1e12),
        (TimescaleUnit::NS, 1e9),
        (TimescaleUnit::US, 1e6),
        (TimescaleUnit::MS, 1e3),
    ];
    let fitting = units.into_iter().find(|(_, ticks)| folder.end_time() * ticks < 4e18);
    let (unit, ticks_in_a_second) = fitting.unwrap_or((TimescaleUnit::S, 1.0));
    let mut waves = Waves { ticks_in_a_second, ..Waves::default() };
    folder.each_activity(|Activity { time, actor, name, value }| {
        match &*name {
            "span" => {
                let (lane, task) = (value.lane_name(&actor), value.whom().filter(|_| value.is_of_core()));
                for wire in [&*value.state].into_iter().chain(task.as_deref()) {
                    waves.set(&lane, wire, true, value.from, 1.0);
                    waves.set(&lane, wire, true, value.to, -1.0);
                }
            }
            "level" => waves.set(&actor, &value.name, false, time, value.value),
            _ => {}
        }
        Ok(())
    })?;
    folder.each_record(|record| {
        record
            .number()
            .into_iter()
            .for_each(|number| waves.set(&record.actor, &record.name, false, record.time, number));
        Ok(())
    })?;

    let (mut dump, mut codes) = (vcd::Writer::new(out), vec![None; waves.count as usize]);
    dump.timescale(1, unit)?;
    for (actor, signals) in &waves.signals {
        dump.add_module(&identifier(actor))?;
        for (&(ref name, is_wire), &signal) in signals {
            let (sort, width) = if is_wire { (VarType::Wire, 1) } else { (VarType::Real, 64) };
            codes[signal as usize] = Some((dump.add_var(sort, width, &identifier(name), None)?, is_wire));
        }
        dump.upscope()?;
    }
    dump.enddefinitions()?;
    waves.changes.sort_by_key(|&(time, signal, _)| (time, signal));
    let mut spans_under_way = vec![0.0; codes.len()];
    for changes in waves.changes.chunk_by(|a, b| a.0 == b.0) {
        dump.timestamp(changes[0].0)?;
        for own in changes.chunk_by(|a, b| a.1 == b.1) {
            let (_, signal, last) = own[own.len() - 1];
            match codes[signal as usize] {
                Some((code, true)) => {
                    spans_under_way[signal as usize] += own.iter().map(|change| change.2).sum::<f64>();
                    dump.change_scalar(code, spans_under_way[signal as usize] > 0.0)?;
                }
                Some((code, false)) => dump.change_real(code, last)?,
                None => {}
            }
        }
    }
    Ok(())
}
