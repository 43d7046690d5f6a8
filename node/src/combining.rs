//! Combines the reports that a node passes on, so that the director's work does not grow with the number of nodes.
//!
//! The director keeps each node's pending work, only to know which nodes to command next. So it need not tell apart
//! nodes that will get their next command together.

use tryst_common::rungs::Pending;
use tryst_common::setup::SharedTime;
use tryst_common::time::Ticks;
use tryst_common::wire::Report;

use crate::island::Island;

/// When a node next has a part. Reports with the same one can be combined.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum NextPart {
    Round,
    Settle,
    /// At this time, or with `None` not before something reaches it.
    Advance(Option<Ticks>),
    /// An island with this lag has work in the next window.
    NextWindow(SharedTime),
    /// An island with this lag has work later, at this time.
    LaterWindow(SharedTime, Option<Ticks>),
}

/// `None` for a report that must stay by itself.
fn next_part(report: &Report, island: Option<&Island>) -> Option<(u64, NextPart)> {
    if !report.answers_command() || report.status.ladder_input.is_some() {
        return None;
    }
    let Pending { round, settle, wake } = report.status.pending;
    let part = match island {
        None if round => NextPart::Round,
        None if settle => NextPart::Settle,
        None => NextPart::Advance(wake),
        // It has stopped in the middle of a time, and the output of all waits for just that instant.
        Some(_) if round => return None,
        Some(island) => match island.next_window_reach(report.nodes.first()?) {
            (lag, reach) if wake.is_some_and(|time| time < reach) => NextPart::NextWindow(lag),
            (lag, _) => NextPart::LaterWindow(lag, wake),
        },
    };
    Some((report.order.0, part))
}

/// `island` is this node's own, if the nodes are islands.
pub fn combine(reports: &mut Vec<Report>, island: Option<&Island>) {
    reports.sort_by_cached_key(|report| next_part(report, island));
    reports.dedup_by(|report, kept| {
        let is_alike = next_part(report, island).is_some_and(|part| Some(part) == next_part(kept, island));
        if is_alike {
            kept.absorb(report);
        }
        is_alike
    });
}
