//! Works out how far islands can run apart, from the links between each pair of them.
//!
//! Only a circle of links limits that. Along any other link the receiver can simply run behind the sender. So the
//! lookahead is the least mean latency around a circle, and each island gets the lag that this needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tryst_common::model::{ActorId, Model, NodeId};
use tryst_common::setup::{Islands, is_on_one_node};
use tryst_common::time::Ticks;

use super::couplings::{Slack, couplings};

/// The lookahead is at most this many times the shortest link. Values pile up on that link as its sender runs ahead.
const MOST_STRETCH: Ticks = 32;
/// How often the search for the longest lookahead halves its range.
const HALVINGS: usize = 12;

/// For each pair of islands: the least time in which the first can act on the second.
type Delays = BTreeMap<(NodeId, NodeId), Ticks>;

/// How the nodes can run apart, or `None` if more than links joins them.
pub fn plan(model: &Model, nodes: u32, homes: &[NodeId]) -> Option<Islands> {
    if is_on_one_node(homes) {
        return Some(Islands { lookahead: Ticks::MAX, lists_events: true, ..Islands::default() });
    }
    let mut delays = Delays::new();
    for coupling in couplings(model) {
        let [from, to] = coupling.actors.map(|actor| homes[actor as usize]);
        match coupling.slack {
            _ if from == to => {}
            Slack::Link(latency) => {
                _ = delays
                    .entry((from, to))
                    .and_modify(|least| *least = latency.min(*least))
                    .or_insert(latency)
            }
            Slack::None | Slack::Buffer => return None,
        }
    }
    let shortest = delays.values().copied().fold(Ticks::MAX, Ticks::min);
    // Without a link, the islands that follow a `stop()` wait for a small part of the run before they begin.
    let longest = if delays.is_empty() {
        model.stop_time.unwrap_or(0) / MOST_STRETCH
    } else {
        shortest.saturating_mul(MOST_STRETCH)
    };
    let following = follow_stops(model, nodes, homes, delays.clone(), longest);
    let (lookahead, lags) = match &following {
        Some(spacing) => spacing.clone(),
        None if delays.is_empty() => (Ticks::MAX, Arc::default()),
        None => stretch(nodes, &delays, shortest, longest)?,
    };
    Some(Islands { lookahead, lags, follows_stops: following.is_some(), known_end: None, lists_events: true })
}

/// If the actors that may call `stop()` are all on one island: a spacing in which no other passes that one.
fn follow_stops(
    model: &Model,
    nodes: u32,
    homes: &[NodeId],
    mut delays: Delays,
    longest: Ticks,
) -> Option<Spacing> {
    let stoppers = (0..homes.len() as ActorId).filter(|&actor| model.group_of(actor).stops);
    let leaders: BTreeSet<_> = stoppers.map(|actor| homes[actor as usize]).collect();
    let leader = leaders.first().copied().filter(|_| leaders.len() == 1 && longest > 0)?;
    // A `stop()` acts on every island at once.
    delays.extend((0..nodes).filter(|&node| node != leader).map(|node| ((leader, node), 0)));
    stretch(nodes, &delays, 1, longest)
}

/// A lookahead, with the lags that it needs.
type Spacing = (Ticks, Arc<[Ticks]>);

/// The spacing with about the longest lookahead from `least` to `most`, or `None` if even the least is too long.
fn stretch(nodes: u32, delays: &Delays, least: Ticks, most: Ticks) -> Option<Spacing> {
    if let Some(lags) = lags_for(nodes, delays, most) {
        return Some((most, lags));
    }
    let mut best = (least, lags_for(nodes, delays, least)?);
    let mut too_long = most;
    for _ in 0..HALVINGS {
        let middle = best.0.midpoint(too_long);
        match lags_for(nodes, delays, middle) {
            _ if middle == best.0 => break,
            Some(lags) => best = (middle, lags),
            None => too_long = middle,
        }
    }
    Some(best)
}

/// The least lags that make every delay as long as the lookahead, by the method of Bellman and Ford. There are none
/// if the delays around some circle are shorter than that on average.
fn lags_for(nodes: u32, delays: &Delays, lookahead: Ticks) -> Option<Arc<[Ticks]>> {
    let mut lags = vec![0 as Ticks; nodes as usize];
    for _ in 0..nodes {
        let mut has_changed = false;
        for (&(from, to), &delay) in delays {
            let needed = lags[from as usize].checked_add(lookahead)?.saturating_sub(delay);
            has_changed |= needed > lags[to as usize];
            lags[to as usize] = needed.max(lags[to as usize]);
        }
        if !has_changed {
            return Some(if lags.iter().all(|&lag| lag == 0) { Arc::default() } else { lags.into() });
        }
    }
    None
}
