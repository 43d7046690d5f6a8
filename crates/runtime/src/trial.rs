//! Measures whether a run is faster for being spread over several nodes.
//!
//! A model does not show how much work there is between two instants, so this is tried out. If all nodes together
//! are busy for less than the time that passes, one node alone would have done more.

use std::mem::take;
use std::time::{Duration, Instant};

const SHORTEST_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The user is told of a run that has been this many times slower than one node, for this long.
const SLOWDOWN_TO_TELL: f64 = 4.0;
const TIME_BEFORE_TELLING: Duration = Duration::from_secs(1);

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
    /// How long the observer has taken since the baseline. It would take as long beside one node.
    delivering: Duration,
}

/// What a complete poll has shown.
#[derive(Clone, Copy)]
pub struct Finding {
    /// How many times longer the run has taken than its nodes have worked.
    pub slowdown: f64,
    is_first: bool,
    elapsed: Duration,
}

impl Finding {
    /// Whether one node would be faster. A later move has more to replay, so it must promise twice the speed.
    pub fn favours_one_node(self) -> bool {
        self.slowdown > if self.is_first { 1.0 } else { 2.0 }
    }

    /// Whether a run that cannot move is so slow that its user should know.
    pub fn is_worth_telling(self) -> bool {
        self.slowdown >= SLOWDOWN_TO_TELL && self.elapsed >= TIME_BEFORE_TELLING
    }
}

impl Trial {
    pub fn new(nodes: u32, now: Instant) -> Self {
        Self {
            nodes,
            began: now,
            baseline: None,
            next_poll: Some(now),
            comparisons: 0,
            answers: 0,
            busy: Duration::ZERO,
            delivering: Duration::ZERO,
        }
    }

    /// If this returns `true`, the caller must poll every node.
    pub fn should_poll(&mut self, now: Instant) -> bool {
        self.next_poll.take_if(|due| *due <= now).is_some()
    }

    /// Notes time that has gone into handing output to the observer.
    pub fn add_delivery(&mut self, time: Duration) {
        self.delivering += time;
    }

    /// Takes one node's answer to a poll. After the last, it gives what they have shown.
    pub fn take_answer(&mut self, busy_micros: u64, now: Instant) -> Option<Finding> {
        self.answers += 1;
        self.busy += Duration::from_micros(busy_micros);
        if self.answers < self.nodes {
            return None;
        }
        self.answers = 0;
        let busy = take(&mut self.busy);
        // Moving builds the model again, so the trial lasts at least as long as the first build took.
        self.next_poll = Some(now + SHORTEST_POLL_INTERVAL.max(now - self.began));
        let Some((baseline_time, baseline_busy)) = self.baseline else {
            self.baseline = Some((now, busy));
            self.delivering = Duration::ZERO;
            return None;
        };
        self.comparisons += 1;
        let elapsed = now - baseline_time;
        let work = (busy.saturating_sub(baseline_busy) + self.delivering).max(Duration::from_micros(1));
        Some(Finding { slowdown: elapsed.div_duration_f64(work), is_first: self.comparisons == 1, elapsed })
    }
}
