//! The timeline's rows: exact while they are few and short, and otherwise shares of time.

use maud::{Markup, PreEscaped, html};
use rustc_hash::FxHashMap;
use serde_json::json;

use super::series::{BINS, Window};
use crate::folder::Details;
use crate::graph::group_of;

/// `timeline.js` has their colours.
const STATES: [&str; 9] =
    ["running", "firing", "delayed", "switching", "stalled", "ready", "preempted", "blocked", "idle"];
/// So many of them, from the first, count as busy.
const BUSY_STATES: usize = 5;
const MOST_ROWS: usize = 120;
const MOST_SPANS: usize = 50_000;

struct Row {
    name: String,
    actors: usize,
    /// For each bin, the change from the one before in the time spent in each state.
    changes: Vec<[f64; STATES.len()]>,
}

#[derive(Default)]
struct Rows {
    rows: Vec<Row>,
    positions: FxHashMap<String, usize>,
    is_full: bool,
}

#[derive(Default)]
pub struct Lanes {
    actors: Rows,
    groups: Rows,
    /// Each actor's row among both.
    known: FxHashMap<String, [Option<usize>; 2]>,
    spans: Vec<(usize, f64, f64, usize, String)>,
    count: usize,
    /// For each state, whether a span has it.
    is_used: [bool; STATES.len()],
}

impl Rows {
    fn join(&mut self, name: String) -> Option<usize> {
        if !self.positions.contains_key(&name) {
            self.is_full |= self.rows.len() == MOST_ROWS;
            (!self.is_full).then(|| self.positions.insert(name.clone(), self.rows.len()))?;
            self.rows.push(Row {
                name: name.clone(),
                actors: 0,
                changes: vec![[0.0; STATES.len()]; BINS + 2],
            });
        }
        self.rows[self.positions[&name]].actors += 1;
        Some(self.positions[&name])
    }
}

impl Row {
    fn shares(&self) -> impl Iterator<Item = [f64; STATES.len()]> {
        self.changes.iter().take(BINS).scan([0.0; STATES.len()], |shares, change| {
            *shares = std::array::from_fn(|state| shares[state] + change[state] / self.actors as f64);
            Some(*shares)
        })
    }
}

impl Lanes {
    pub fn add(&mut self, window: Window, actor: &str, span: &Details) {
        let Some(state) = STATES.iter().position(|state| *state == span.state) else { return };
        let lane = span.lane_name(actor);
        let rows = self.known.get(&lane).copied().unwrap_or_else(|| {
            let group = group_of(actor) + if span.task > 0 { " tasks" } else { "" };
            let rows = [self.actors.join(lane.clone()), self.groups.join(group)];
            *self.known.entry(lane).or_insert(rows)
        });
        self.is_used[state] = true;
        for (all, row) in [&mut self.actors, &mut self.groups]
            .into_iter()
            .zip(rows)
            .filter_map(|(all, row)| Some((all, row?)))
        {
            for (place, sign) in [(window.place(span.from), 1.0), (window.place(span.to), -1.0)] {
                all.rows[row].changes[place as usize][state] += sign * (1.0 - place.fract());
                all.rows[row].changes[place as usize + 1][state] += sign * place.fract();
            }
        }
        self.count += 1;
        if let Some(row) = rows[0].filter(|_| self.count <= MOST_SPANS) {
            let text = span.whom().unwrap_or_else(|| span.what.to_string());
            self.spans.push((row, span.from, span.to, state, text));
        }
    }

    fn shown(&self) -> &Rows {
        if self.actors.is_full { &self.groups } else { &self.actors }
    }

    /// Each row's share of time spent at work or delayed.
    pub fn busy(&self) -> impl Iterator<Item = (&str, f64)> {
        self.shown().rows.iter().map(|row| {
            (
                &*row.name,
                row.shares().map(|shares| shares[..BUSY_STATES].iter().sum::<f64>()).sum::<f64>()
                    / BINS as f64,
            )
        })
    }

    /// `order` gives an actor's place in the model.
    pub fn draw(&self, window: Window, order: impl Fn(&str) -> usize) -> Markup {
        let (shown, is_exact) = (self.shown(), !self.actors.is_full && self.count <= MOST_SPANS);
        let mut rows: Vec<_> = shown.rows.iter().enumerate().collect();
        rows.sort_by_key(|(_, row)| {
            let (actor, part) = row.name.split_once(' ').unwrap_or((&row.name, ""));
            (order(actor), actor.len(), actor, part.len(), part)
        });
        let used: Vec<_> = (0..STATES.len()).filter(|&state| self.is_used[state]).collect();
        let rows = rows.into_iter().map(|(position, row)| {
            let name =
                if row.actors > 1 { format!("{} × {}", row.name, row.actors) } else { row.name.clone() };
            let spans =
                self.spans.iter().filter(|span| span.0 == position).map(|(_, from, to, state, text)| {
                    json!([from, to, used.partition_point(|other| other < state), text])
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
        let data = json!({ "from": window.from, "to": window.to, "states": states, "rows": rows.collect::<Vec<_>>() });
        html! {
            @if self.count == 0 { p.note { "No actor waited for any model time." } } @else {
                @if !is_exact { p.note {
                    "Aggregated: " (self.count) " waits of " (self.known.len()) " actors, as shares of time in " (BINS) " steps"
                    @if self.actors.is_full { ", with a row for each group" }
                    @if shown.is_full { ", of the first " (MOST_ROWS) " groups only" }
                    ". For each wait, run again with --trace-actors, --trace-from or --trace-until."
                } }
                p { span #states {} span.note { "Scroll to zoom, drag to move, double-click for all." } }
                p.note #pointed {}
                canvas #timeline {}
                script #lanes type="application/json" { (PreEscaped(data.to_string().replace('<', "\\u003c"))) }
                script { (PreEscaped(include_str!("timeline.js"))) }
            }
        }
    }
}
