//! The section of a report that shows the circle of waits, and who else is left waiting.

use maud::{Markup, html};
use serde_json::Value as Json;
use tryst_common::model::task_name;
use tryst_common::text::brief;

use super::{Report, left_out_note, list};
use crate::charts::{circle_diagram, table};
use crate::folder::display;

const MOST_WAITS: usize = 24;

/// The name of the task in one of the summary's `blocked` entries.
fn waiter(wait: &Json) -> String {
    task_name(&display(&wait["actor"]), wait["task"].as_u64().unwrap_or(0))
}

impl Report<'_> {
    pub(super) fn waits(&self) -> Markup {
        let summary = &self.folder.summary;
        let cycle: Vec<_> = list(&summary["cycle"]).iter().map(display).collect();
        let blocked = list(&summary["blocked"]);
        let shown = &cycle[..cycle.len().min(MOST_WAITS)];
        let in_cycle: Vec<_> =
            shown.iter().filter_map(|task| blocked.iter().find(|wait| waiter(wait) == *task)).collect();
        let members: rustc_hash::FxHashSet<_> = cycle.iter().collect();
        let is_stuck = |wait: &Json| wait["stuck"] == true || summary["end"] == "deadlock";
        let others: Vec<_> = blocked
            .iter()
            .filter(|wait| wait["idle"] == false && is_stuck(wait) && !members.contains(&waiter(wait)))
            .collect();
        html! {
            @if !cycle.is_empty() {
                h2 { "The circle of waits" }
                (circle_diagram(shown, shown.len() == cycle.len()))
                (self.table_of(&in_cycle, cycle.len()))
            }
            @if !others.is_empty() {
                h2 { "Left waiting" }
                (self.table_of(&others, others.len()))
            }
        }
    }

    /// A table of the first of `waits`, with a note if that is fewer than `all`.
    fn table_of(&self, waits: &[&Json], all: usize) -> Markup {
        let row = |wait: &&Json| {
            let place = display(&wait["where"]);
            // The trace keeps last operations only by actor, so a spawned task's row shows none.
            let operations = self.trace_data.last_operations.get(&waiter(wait)).into_iter().flatten();
            let operations = operations.map(|(time, what)| format!("[{}] {what}\n", brief(*time)));
            let first_few =
                |key: &str| list(&wait[key]).iter().take(4).map(display).collect::<Vec<_>>().join(", ");
            let line = format!("{place}\n{}", self.graph.lines.get(&place).map_or("", String::as_str));
            [
                waiter(wait),
                first_few("holds"),
                first_few("on"),
                display(&wait["waits"]),
                display(&wait["since"]),
                line,
                operations.collect(),
            ]
        };
        html! {
            (table(&["task", "holds", "waits for", "in", "since", "at", "last operations"], waits.iter().take(MOST_WAITS).map(row)))
            (left_out_note(all, waits.len().min(MOST_WAITS), "tasks"))
        }
    }
}
