//! Exports a run as a value change dump (VCD), for waveform viewers.
//!
//! Each row of the timeline is a scope, with a wire for each state. A core's row also has a wire for each
//! task, and an actor's has a real variable for each of its levels and recorded numbers.
//!
//! A dump must declare all its signals first, and then list the changes by time. But the timeline lists a
//! span only when it ends, and may name a new task on its last line. So the data is sorted twice on disk: by
//! signal to write the declarations, and then by time to write the changes.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use vcd::{IdCode, TimescaleUnit, VarType};

use super::sorter::Sorter;
use super::time_scale::{RunTimes, TimeScale};
use crate::folder::{Activity, Folder};

type Dump<'a> = vcd::Writer<&'a mut dyn Write>;

/// A name from the model, and the VCD identifier made from it. Names sort by identifier. If several share
/// one, the name that needed no change comes first, and so keeps the identifier.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Name {
    identifier: String,
    /// The model's name, unless it is the same as the identifier.
    original: Option<String>,
}

/// What a signal shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Source {
    State,
    Task,
    Level,
    Record,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Signal {
    row: Name,
    name: Name,
    source: Source,
}

/// Something that happens to a signal. Entries sort by signal, then by time.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    signal: Signal,
    tick: u64,
    /// Its position in the run's output, which breaks ties.
    order: u64,
    event: Event,
}

/// A float is kept as its bits, here and in [`Value`], so that the type can derive `Ord`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Event {
    Span { until: u64 },
    Number { bits: u64 },
}

/// A signal's new value. Changes sort by time, then by signal.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Change {
    tick: u64,
    /// The signal's number in the dump.
    code: u64,
    /// Breaks ties. Of one signal's changes at one tick, only the last is written.
    order: u64,
    value: Value,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Value {
    Wire(bool),
    Real { bits: u64 },
}

impl Name {
    /// Makes an identifier of ASCII letters, digits and `_`. Viewers take brackets for bit ranges, dots for
    /// scopes and a space for the end of the name.
    fn new(name: &str) -> Self {
        let mut identifier = String::with_capacity(name.len());
        for character in name.chars().filter(|&character| character != ']') {
            match character {
                _ if character.is_ascii_alphanumeric() => identifier.push(character),
                _ if character.is_ascii() => identifier.push('_'),
                _ => _ = write!(identifier, "_u{:04x}_", u32::from(character)),
            }
        }
        if identifier.is_empty() || identifier.starts_with(|first: char| first.is_ascii_digit()) {
            identifier.insert(0, '_');
        }
        Self { original: (identifier != name).then(|| name.to_owned()), identifier }
    }
}

/// Adds `$2`, `$3` and so on to names that share an identifier. It must be given the names in sorted order.
#[derive(Default)]
struct Namer {
    last: String,
    uses: u32,
}

impl Namer {
    /// Returns an identifier for `name` alone. If the name is hard to guess from that, a comment in the dump
    /// gives it.
    fn distinct(&mut self, name: &Name, what: &str, dump: &mut Dump) -> Result<String> {
        self.uses = if self.last == name.identifier { self.uses + 1 } else { 1 };
        self.last.clone_from(&name.identifier);
        // `Name::new` never makes a `$`, so the suffix cannot collide with another name.
        let distinct =
            if self.uses == 1 { self.last.clone() } else { format!("{}${}", self.last, self.uses) };
        let original = name.original.as_ref().unwrap_or(&name.identifier);
        if self.uses > 1 || !original.is_ascii() {
            let escaped = original.escape_default().to_string().replace('$', r"\u{24}");
            writeln!(dump.writer(), "$comment {distinct} is the {what} \"{escaped}\" $end")?;
        }
        Ok(distinct)
    }
}

/// The time scales to try, the best first: picoseconds, then finer units, then coarser ones, then tens and
/// hundreds of each. Last come ticks outside the format's range of 1 fs to 100 s, for which time is scaled.
fn scales() -> Vec<TimeScale> {
    let mut places: Vec<i32> = (-21..=18).collect();
    places.sort_by_key(|&places| {
        (!(-2..=15).contains(&places), places % 3 != 0, places < 12, (places - 12).abs())
    });
    let scale = |places: i32| TimeScale {
        unit: None,
        tick_places: places,
        second_places: if places < -2 { 0 } else { places.min(15) },
        most_ticks: i64::MAX as u64,
    };
    places.into_iter().map(scale).collect()
}

fn write_timescale(dump: &mut Dump, scale: TimeScale) -> Result<()> {
    use TimescaleUnit::{FS, MS, NS, PS, S, US};
    let unit = (scale.second_places + 2) / 3;
    let multiple = 10u32.pow((3 * unit - scale.second_places) as u32);
    Ok(dump.timescale(multiple, [S, MS, US, NS, PS, FS][unit as usize])?)
}

/// The first pass: reads the run's spans, levels and recorded numbers.
fn collect_entries(folder: &Folder, scale: TimeScale) -> Result<Sorter<'_, Entry>> {
    let mut entries = Sorter::new(&folder.path);
    let mut order = 0;
    let mut add = |row: &str, name: &str, source, time, event| {
        order += 1;
        let signal = Signal { row: Name::new(row), name: Name::new(name), source };
        entries.push(Entry { signal, tick: scale.ticks(time), order, event })
    };
    let number = |number: f64| Event::Number { bits: number.to_bits() };
    folder.each_activity(|Activity { time, actor, name, value }| match &*name {
        "span" => {
            let row = value.row_name(&actor);
            let until = scale.ticks(value.to);
            if let Some(task) = value.counterpart().filter(|_| value.is_of_core()) {
                add(&row, &task, Source::Task, value.from, Event::Span { until })?;
            }
            add(&row, &value.state, Source::State, value.from, Event::Span { until })
        }
        "level" => add(&actor, &value.name, Source::Level, time, number(value.value)),
        _ => Ok(()),
    })?;
    folder.each_record(|record| match record.number() {
        Some(value) => add(&record.actor, &record.name, Source::Record, record.time, number(value)),
        None => Ok(()),
    })?;
    Ok(entries)
}

/// Declares the signals, which come in sorted order, and the scopes around them.
#[derive(Default)]
struct Declarations {
    last: Option<Signal>,
    count: u64,
    rows: Namer,
    names: Namer,
}

impl Declarations {
    fn add(&mut self, signal: Signal, dump: &mut Dump) -> Result<()> {
        if self.last.as_ref().is_none_or(|last| last.row != signal.row) {
            self.close_scope(dump)?;
            let scope = self.rows.distinct(&signal.row, "lane", dump)?;
            dump.add_module(&scope)?;
            self.names = Namer::default();
        }
        let (what, var_type, width) = match signal.source {
            Source::State => ("state", VarType::Wire, 1),
            Source::Task => ("task", VarType::Wire, 1),
            Source::Level => ("level", VarType::Real, 64),
            Source::Record => ("record", VarType::Real, 64),
        };
        let name = self.names.distinct(&signal.name, what, dump)?;
        dump.var_def(var_type, width, IdCode::from(self.count), &name, None)?;
        self.count += 1;
        self.last = Some(signal);
        Ok(())
    }

    fn close_scope(&self, dump: &mut Dump) -> Result<()> {
        if self.last.is_some() {
            dump.upscope()?;
        }
        Ok(())
    }
}

/// The second pass: writes the declarations, and turns each signal's entries into its changes.
fn declare<'a>(folder: &'a Folder, entries: Sorter<Entry>, dump: &mut Dump) -> Result<Sorter<'a, Change>> {
    let mut changes = Sorter::new(&folder.path);
    let mut order = 0;
    let mut change = |code, tick, value| {
        order += 1;
        changes.push(Change { tick, code, order, value })
    };
    let mut declarations = Declarations::default();
    // The current wire's code, and the tick at which it goes low unless another span overlaps.
    let mut fall: Option<(u64, u64)> = None;
    for entry in entries.sorted()? {
        let Entry { signal, tick, event, .. } = entry?;
        if declarations.last.as_ref() != Some(&signal) {
            if let Some((code, at)) = fall.take() {
                change(code, at, Value::Wire(false))?;
            }
            declarations.add(signal, dump)?;
        }
        let code = declarations.count - 1;
        match event {
            Event::Number { bits } => change(code, tick, Value::Real { bits })?,
            Event::Span { until } => {
                // A wire starts low, and stays high while any of its spans is under way.
                let low_from = fall.map_or(0, |(_, at)| at);
                if low_from < tick {
                    change(code, low_from, Value::Wire(false))?;
                }
                change(code, tick, Value::Wire(true))?;
                fall = Some((code, low_from.max(until)));
            }
        }
    }
    if let Some((code, at)) = fall {
        change(code, at, Value::Wire(false))?;
    }
    declarations.close_scope(dump)?;
    dump.enddefinitions()?;
    Ok(changes)
}

/// The third pass: writes the changes in order of time.
fn write_changes(changes: Sorter<Change>, dump: &mut Dump) -> Result<()> {
    let mut changes = changes.sorted()?.peekable();
    let mut now = None;
    while let Some(Change { tick, code, value, .. }) = changes.next().transpose()? {
        if matches!(changes.peek(), Some(Ok(next)) if (next.tick, next.code) == (tick, code)) {
            continue;
        }
        if now.replace(tick) != Some(tick) {
            dump.timestamp(tick)?;
        }
        match value {
            Value::Wire(is_high) => dump.change_scalar(code.into(), is_high)?,
            Value::Real { bits } => dump.change_real(code.into(), f64::from_bits(bits))?,
        }
    }
    Ok(())
}

pub fn write(folder: &Folder, out: &mut dyn Write) -> Result<Vec<String>> {
    let times = RunTimes::of(folder)?;
    let scale = times.choose(&scales(), RunTimes::is_exact_in)?;
    let mut dump = vcd::Writer::new(out);
    let remarks = times.remarks(scale);
    writeln!(dump.writer(), "$version tryst {} $end", env!("CARGO_PKG_VERSION"))?;
    for remark in &remarks {
        writeln!(dump.writer(), "$comment {remark} $end")?;
    }
    write_timescale(&mut dump, scale)?;
    let changes = declare(folder, collect_entries(folder, scale)?, &mut dump)?;
    write_changes(changes, &mut dump)?;
    Ok(remarks)
}
