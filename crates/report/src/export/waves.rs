//! A value change dump: for each lane a wire for each state, for each core one for each task too, and each
//! actor's levels and recorded numbers.
//!
//! The timeline tells of a span when it ends, and may bring new tasks to the last. A dump must declare its
//! signals first, and then list the changes by time. So all is sorted twice, on disk: by signal, then by time.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use vcd::{IdCode, TimescaleUnit, VarType};

use super::clock::{Clock, Extent};
use super::sorter::Sorter;
use crate::folder::{Activity, Folder};

type Dump<'a> = vcd::Writer<&'a mut dyn Write>;

/// Names sort by identifier. Of those that share one, a name that is spelt as the identifier comes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Name {
    identifier: String,
    /// `None` if it is the identifier.
    original: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Source {
    State,
    Task,
    Level,
    Record,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Signal {
    lane: Name,
    name: Name,
    source: Source,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    signal: Signal,
    tick: u64,
    /// Its place in the run's output.
    order: u64,
    event: Event,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Event {
    Span { until: u64 },
    Number { bits: u64 },
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Change {
    tick: u64,
    code: u64,
    /// Of one signal's changes at a tick, the last counts.
    order: u64,
    value: Value,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Value {
    Wire(bool),
    Real { bits: u64 },
}

impl Name {
    /// Viewers take brackets for bit ranges, dots for scopes and spaces for the name's end, and some want ASCII.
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

/// Tells apart the names that share an identifier. They must come in sorted order.
#[derive(Default)]
struct Namer {
    last: String,
    uses: u32,
}

impl Namer {
    /// Where the name is hard to guess from what this returns, it writes a comment that gives it.
    fn distinct(&mut self, name: &Name, what: &str, dump: &mut Dump) -> Result<String> {
        self.uses = if self.last == name.identifier { self.uses + 1 } else { 1 };
        self.last.clone_from(&name.identifier);
        // No identifier has a `$` of its own, so the suffix cannot make it another's.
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

/// Picoseconds are the first choice. Finer and then coarser units follow, then their tens and hundreds.
/// Beyond the format's range, from a femtosecond to 100 seconds, time is scaled.
fn clocks() -> Vec<Clock> {
    let mut places: Vec<i32> = (-21..=18).collect();
    places.sort_by_key(|&places| {
        (!(-2..=15).contains(&places), places % 3 != 0, places < 12, (places - 12).abs())
    });
    let clock = |places: i32| Clock {
        places,
        shown_places: if places < -2 { 0 } else { places.min(15) },
        most_ticks: i64::MAX as u64,
    };
    places.into_iter().map(clock).collect()
}

fn write_timescale(dump: &mut Dump, clock: Clock) -> Result<()> {
    use TimescaleUnit::{FS, MS, NS, PS, S, US};
    let unit = (clock.shown_places + 2) / 3;
    let multiple = 10u32.pow((3 * unit - clock.shown_places) as u32);
    Ok(dump.timescale(multiple, [S, MS, US, NS, PS, FS][unit as usize])?)
}

fn gather(folder: &Folder, clock: Clock) -> Result<Sorter<'_, Entry>> {
    let (mut entries, mut order) = (Sorter::new(&folder.path), 0);
    let mut add = |lane: &str, name: &str, source, time, event| {
        order += 1;
        let signal = Signal { lane: Name::new(lane), name: Name::new(name), source };
        entries.push(Entry { signal, tick: clock.ticks(time), order, event })
    };
    let number = |number: f64| Event::Number { bits: number.to_bits() };
    folder.each_activity(|Activity { time, actor, name, value }| match &*name {
        "span" => {
            let (lane, until) = (value.lane_name(&actor), clock.ticks(value.to));
            if let Some(task) = value.whom().filter(|_| value.is_of_core()) {
                add(&lane, &task, Source::Task, value.from, Event::Span { until })?;
            }
            add(&lane, &value.state, Source::State, value.from, Event::Span { until })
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
    lanes: Namer,
    names: Namer,
}

impl Declarations {
    fn add(&mut self, signal: Signal, dump: &mut Dump) -> Result<()> {
        if self.last.as_ref().is_none_or(|last| last.lane != signal.lane) {
            self.close_scope(dump)?;
            let scope = self.lanes.distinct(&signal.lane, "lane", dump)?;
            dump.add_module(&scope)?;
            self.names = Namer::default();
        }
        let (what, sort, width) = match signal.source {
            Source::State => ("state", VarType::Wire, 1),
            Source::Task => ("task", VarType::Wire, 1),
            Source::Level => ("level", VarType::Real, 64),
            Source::Record => ("record", VarType::Real, 64),
        };
        let name = self.names.distinct(&signal.name, what, dump)?;
        dump.var_def(sort, width, IdCode::from(self.count), &name, None)?;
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

/// Writes the declarations, and turns each signal's entries into its changes.
fn declare<'a>(folder: &'a Folder, entries: Sorter<Entry>, dump: &mut Dump) -> Result<Sorter<'a, Change>> {
    let (mut changes, mut order) = (Sorter::new(&folder.path), 0);
    let mut change = |code, tick, value| {
        order += 1;
        changes.push(Change { tick, code, order, value })
    };
    let mut declarations = Declarations::default();
    // The code of the latest wire, and the tick at which it is next to be low.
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

fn write_changes(changes: Sorter<Change>, dump: &mut Dump) -> Result<()> {
    let (mut changes, mut now) = (changes.sorted()?.peekable(), None);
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
    let extent = Extent::of(folder)?;
    let clock = extent.choose(&clocks(), Extent::is_exact_in)?;
    let (mut dump, remarks) = (vcd::Writer::new(out), extent.remarks(clock));
    writeln!(dump.writer(), "$version tryst {} $end", env!("CARGO_PKG_VERSION"))?;
    for remark in &remarks {
        writeln!(dump.writer(), "$comment {remark} $end")?;
    }
    write_timescale(&mut dump, clock)?;
    let changes = declare(folder, gather(folder, clock)?, &mut dump)?;
    write_changes(changes, &mut dump)?;
    Ok(remarks)
}
