//! Collects the spans of a report's timeline, which `timeline.js` draws.
//!
//! There is a row for each actor, task and core, and it shows each span. With too many spans, a row shows
//! instead the share of time in each state. With too many rows, the actors of one `count` share a row.

use maud::{Markup, PreEscaped, html};
use rustc_hash::FxHashMap;
use serde_json::json;

use super::series::{BINS, Window};
use crate::folder::Details;
use crate::graph::without_indices;

/// The states of a span. `view.js` has a colour for each.
const STATES: [&str; 9] =
    ["running", "firing", "delayed", "switching", "stalled", "ready", "preempted", "blocked", "idle"];
/// The first this many of [`STATES`] count as busy.
const BUSY_STATES: usize = 5;
const MOST_ROWS: usize = 120;
/// With more spans than this, rows show shares of time.
const MOST_SPANS: usize = 50_000;

struct Span {
    /// An index into the rows of [`Timeline::single`].
    row: usize,
    from: f64,
    to: f64,
    /// An index into [`STATES`].
    state: usize,
    label: String,
}

struct Row {
    name: String,
    /// How many actors, tasks or cores share the row.
    members: usize,
    /// For each bin and state: the time spent in that state, less that of the bin before. Kept as
    /// differences, a span takes four additions however many bins it covers.
    changes: Vec<[f64; STATES.len()]>,
}

#[derive(Default)]
struct RowSet {
    rows: Vec<Row>,
    /// The index in `rows` of each row's name.
    positions: FxHashMap<String, usize>,
    /// A row beyond [`MOST_ROWS`] was needed, and has been left out.
    has_overflowed: bool,
}

/// The spans so far. Both sets of rows are filled, since which one fits is known only at the end.
#[derive(Default)]
pub struct Timeline {
    /// A row for each actor, task and core.
    single: RowSet,
    /// A row for all the actors of each `count`, and one for their tasks.
    grouped: RowSet,
    /// For each actor, task and core: the index of its row in `single` and in `grouped`, if it has one.
    rows_of: FxHashMap<String, [Option<usize>; 2]>,
    /// The first [`MOST_SPANS`] spans.
    spans: Vec<Span>,
    /// How many spans there are in all.
    count: usize,
    /// For each of [`STATES`], whether any span has it.
    is_used: [bool; STATES.len()],
}

impl RowSet {
    /// Adds a member to the row of this name, and returns the row's index. `None` if there is no room for the
    /// row.
    fn add_member(&mut self, name: String) -> Option<usize> {
        let index = match self.positions.get(&name) {
            Some(&index) => index,
            None if self.rows.len() == MOST_ROWS => {
                self.has_overflowed = true;
                return None;
            }
            None => {
                self.positions.insert(name.clone(), self.rows.len());
                self.rows.push(Row { name, members: 0, changes: vec![[0.0; STATES.len()]; BINS + 2] });
                self.rows.len() - 1
            }
        };
        self.rows[index].members += 1;
        Some(index)
    }
}

impl Row {
    /// For each bin, the fraction of its time that the row's members spent in each state.
    fn shares(&self) -> impl Iterator<Item = [f64; STATES.len()]> {
        self.changes.iter().take(BINS).scan([0.0; STATES.len()], |shares, change| {
            *shares = std::array::from_fn(|state| shares[state] + change[state] / self.members as f64);
            Some(*shares)
        })
    }
}

impl Timeline {
    pub fn add(&mut self, window: Window, actor: &str, span: &Details) {
        let Some(state) = STATES.iter().position(|state| *state == span.state) else { return };
        let name = span.row_name(actor);
        let rows = self.rows_of.get(&name).copied().unwrap_or_else(|| {
            let group = without_indices(actor) + if span.task > 0 { " tasks" } else { "" };
            let rows = [self.single.add_member(name.clone()), self.grouped.add_member(group)];
            *self.rows_of.entry(name).or_insert(rows)
        });
        self.is_used[state] = true;
        for (set, row) in [&mut self.single, &mut self.grouped].into_iter().zip(rows) {
            let Some(row) = row else { continue };
            for (position, sign) in [(window.position(span.from), 1.0), (window.position(span.to), -1.0)] {
                set.rows[row].changes[position as usize][state] += sign * (1.0 - position.fract());
                set.rows[row].changes[position as usize + 1][state] += sign * position.fract();
            }
        }
        self.count += 1;
        if let Some(row) = rows[0].filter(|_| self.count <= MOST_SPANS) {
            let label = span.counterpart().unwrap_or_else(|| span.what.to_string());
            self.spans.push(Span { row, from: span.from, to: span.to, state, label });
        }
    }

    fn shown(&self) -> &RowSet {
        if self.single.has_overflowed { &self.grouped } else { &self.single }
    }

    /// Each row's name, and the fraction of the window that it spent in a busy state.
    pub fn busy(&self) -> impl Iterator<Item = (&str, f64)> {
        self.shown().rows.iter().map(|row| {
            let busy_bins: f64 = row.shares().map(|shares| shares[..BUSY_STATES].iter().sum::<f64>()).sum();
            (&*row.name, busy_bins / BINS as f64)
        })
    }

    /// The canvas, its data and its script. `order` gives an actor's position in the model, by which rows are
    /// sorted.
    pub fn draw(&self, window: Window, unit: &str, order: impl Fn(&str) -> usize) -> Markup {
        let shown = self.shown();
        let is_exact = !self.single.has_overflowed && self.count <= MOST_SPANS;
        let mut rows: Vec<_> = shown.rows.iter().enumerate().collect();
        rows.sort_by_key(|(_, row)| {
            let (actor, part) = row.name.split_once(' ').unwrap_or((&row.name, ""));
            // Comparing lengths first puts `core 2` before `core 10`.
            (order(actor), actor.len(), actor, part.len(), part)
        });
        let used: Vec<_> = (0..STATES.len()).filter(|&state| self.is_used[state]).collect();
        let rows = rows.into_iter().map(|(position, row)| {
            let name =
                if row.members > 1 { format!("{} × {}", row.name, row.members) } else { row.name.clone() };
            // The script gets only the states that are used, so a span's state is an index into `used`.
            let spans = self.spans.iter().filter(|span| span.row == position).map(|span| {
                json!([span.from, span.to, used.partition_point(|&state| state < span.state), span.label])
            });
            let percentages = |shares: [f64; STATES.len()]| {
                used.iter().map(|&state| (100.0 * shares[state]).round() as u8).collect::<Vec<_>>()
            };
            let shares = row.shares().map(percentages);
            if is_exact {
                json!({ "name": name, "spans": spans.collect::<Vec<_>>() })
            } else {
                json!({ "name": name, "shares": shares.collect::<Vec<_>>() })
            }
        });
        let states: Vec<_> = used.iter().map(|&state| STATES[state]).collect();
        let data = json!({ "from": window.from, "to": window.to, "unit": unit, "states": states, "rows": rows.collect::<Vec<_>>() });
        html! {
            @if self.count == 0 { p.note { "No actor waited for any model time." } } @else {
                @if !is_exact { p.note {
                    "Aggregated: " (self.count) " waits of " (self.rows_of.len()) " actors, as shares of time in " (BINS) " steps"
                    @if self.single.has_overflowed { ", with a row for each group" }
                    @if shown.has_overflowed { ", of the first " (MOST_ROWS) " groups only" }
                    ". For each wait, run again with --trace-actors, --trace-from or --trace-until."
                } }
                p { span #states {} span.note { "Scroll to zoom, drag to move, double-click for all." } }
                p.note #pointed {}
                div.tall { canvas #timeline {} }
                script id="timeline-data" type="application/json" { (PreEscaped(data.to_string().replace('<', "\\u003c"))) }
                script { (PreEscaped(include_str!("timeline.js"))) }
            }
        }
    }
}
