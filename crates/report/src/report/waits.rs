//! The part of a report that shows the circle of waits, and who else is left waiting.

use maud::{Markup, html};
use serde_json::Value as Json;
use tryst_common::model::task_name;
use tryst_common::text::brief;

use super::{Report, left_out, list};
use crate::charts::{ring, table};
use crate::folder::text;

const MOST_WAITS: usize = 24;

fn name(wait: &Json) -> String {
    task_name(&text(&wait["actor"]), wait["task"].as_u64().unwrap_or(0))
}

impl Report<'_> {
    pub(super) fn waits(&self) -> Markup {
        let summary = &self.folder.summary;
        let cycle: Vec<_> = list(&summary["cycle"]).iter().map(text).collect();
        let (blocked, shown) = (list(&summary["blocked"]), &cycle[..cycle.len().min(MOST_WAITS)]);
        let in_cycle: Vec<_> =
            shown.iter().filter_map(|task| blocked.iter().find(|wait| name(wait) == *task)).collect();
        let members: rustc_hash::FxHashSet<_> = cycle.iter().collect();
        let is_stuck = |wait: &Json| wait["stuck"] == true || summary["end"] == "deadlock";
        let others: Vec<_> = blocked
            .iter()
            .filter(|wait| wait["idle"] == false && is_stuck(wait) && !members.contains(&name(wait)))
            .collect();
        html! {
            @if !cycle.is_empty() {
                h2 { "The circle of waits" }
                (ring(shown, shown.len() == cycle.len()))
                (self.table_of(&in_cycle, cycle.len()))
            }
            @if !others.is_empty() {
                h2 { "Left waiting" }
                (self.table_of(&others, others.len()))
            }
        }
    }

    fn table_of(&self, waits: &[&Json], all: usize) -> Markup {
        let row = |wait: &&Json| {
            let place = text(&wait["where"]);
            // The trace has an actor's operations, and not those of each task.
            let operations = self.digest.last_operations.get(&name(wait)).into_iter().flatten();
            let operations = operations.map(|(time, what)| format!("[{}] {what}\n", brief(*time)));
            let some = |key: &str| list(&wait[key]).iter().take(4).map(text).collect::<Vec<_>>().join(", ");
            let line = format!("{place}\n{}", self.graph.lines.get(&place).map_or("", String::as_str));
            [
                name(wait),
                some("holds"),
                some("on"),
                text(&wait["waits"]),
                text(&wait["since"]),
                line,
                operations.collect(),
            ]
        };
        html! {
            (table(&["task", "holds", "waits for", "in", "since", "at", "last operations"], waits.iter().take(MOST_WAITS).map(row)))
            (left_out(all, waits.len().min(MOST_WAITS), "tasks"))
        }
    }
}
