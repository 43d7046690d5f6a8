//! Measures whether a run is faster for being spread over several nodes.
//!
//! A model does not show how much work there is between two instants, so the placement `auto` tries it out.
//! If all nodes together are busy for less than the time that passes, one node alone would have done more.

use std::mem::take;
use std::time::{Duration, Instant};

use tryst_common::setup::Setup;

const SHORTEST_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A model with more actors may be spread for its memory, so it stays spread.
const MOST_ACTORS: usize = 2_000_000;

/// Polls the nodes for their busy time, at ever longer intervals.
pub struct Trial {
    nodes: u32,
    began: Instant,
    /// When the first poll was complete, and its total. Building the model is thus left out.
    baseline: Option<(Instant, Duration)>,
    /// `None` while a poll is under way.
    next_poll: Option<Instant>,
    /// How many complete polls have been compared with the baseline.
    comparisons: u32,
    /// How many nodes have answered the present poll.
    answers: u32,
    /// The sum of their busy times.
    busy: Duration,
}

impl Trial {
    /// Whether a run with this setup may be moved to one node.
    pub fn suits(setup: &Setup) -> bool {
        let model = &setup.model;
        let is_pinned = model.settings.iter().any(|settings| settings.pin.is_some())
            || model.groups.iter().any(|group| group.template.1.is_some());
        setup.nodes > 1 && model.actors.len() <= MOST_ACTORS && !is_pinned
    }

    pub fn new(nodes: u32, now: Instant) -> Self {
        Self {
            nodes,
            began: now,
            baseline: None,
            next_poll: Some(now),
            comparisons: 0,
            answers: 0,
            busy: Duration::ZERO,
        }
    }

    /// If this returns `true`, the caller must poll every node.
    pub fn should_poll(&mut self, now: Instant) -> bool {
        self.next_poll.take_if(|due| *due <= now).is_some()
    }

    /// Takes one node's answer to a poll. Returns whether one node alone would be faster.
    pub fn is_failed_by(&mut self, busy_micros: u64, now: Instant) -> bool {
        self.answers += 1;
        self.busy += Duration::from_micros(busy_micros);
        if self.answers < self.nodes {
            return false;
        }
        self.answers = 0;
        let busy = take(&mut self.busy);
        // Moving builds the model again, so the trial lasts at least as long as the first build took.
        self.next_poll = Some(now + SHORTEST_POLL_INTERVAL.max(now - self.began));
        let Some((baseline_time, baseline_busy)) = self.baseline else {
            self.baseline = Some((now, busy));
            return false;
        };
        // A later move has more to replay, so it must promise twice the speed.
        self.comparisons += 1;
        (busy - baseline_busy) * self.comparisons.min(2) < now - baseline_time
    }
}
