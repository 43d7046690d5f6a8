//! Measures whether a run is faster for being spread over several nodes.
//!
//! A model does not show how much work there is between two instants, so this is tried out. If all nodes together
//! are busy for less than the time that passes, one node alone would have done more.

use std::mem::take;
use std::time::{Duration, Instant};

const SHORTEST_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// In a shorter time, one pause of the machine or the first connections can make any run look slow.
const SOUND_TRIAL: Duration = Duration::from_millis(200);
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
    /// How many complete polls have been compared with the baseline after a [`SOUND_TRIAL`].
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
    /// How many findings, this one included, rest on a [`SOUND_TRIAL`].
    comparisons: u32,
    elapsed: Duration,
}

impl Finding {
    /// Whether one node would be faster.
    pub fn favours_one_node(self) -> bool {
        let least_slowdown = match self.comparisons {
            0 => 8.0,
            1 => 1.0,
            // A later move has more to replay.
            _ => 2.0,
        };
        self.slowdown > least_slowdown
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

    /// A checkpoint keeps the nodes from working, so the comparison begins anew after it.
    pub fn note_halt(&mut self) {
        self.baseline = None;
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
        let elapsed = now - baseline_time;
        self.comparisons += u32::from(elapsed >= SOUND_TRIAL);
        let work = (busy.saturating_sub(baseline_busy) + self.delivering).max(Duration::from_micros(1));
        Some(Finding { slowdown: elapsed.div_duration_f64(work), comparisons: self.comparisons, elapsed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When a run on one node of this busy time, in milliseconds, is told to move.
    fn moves_after(busy_by: impl Fn(u64) -> u64) -> Option<u64> {
        let start = Instant::now();
        let mut trial = Trial::new(1, start);
        (0..10_000).find(|&elapsed| {
            let now = start + Duration::from_millis(elapsed);
            trial.should_poll(now)
                && trial.take_answer(1000 * busy_by(elapsed), now).is_some_and(Finding::favours_one_node)
        })
    }

    #[test]
    fn a_slow_start_does_not_move_a_run_but_a_slow_run_moves() {
        assert_eq!(moves_after(|elapsed| if elapsed <= 20 { elapsed / 2 } else { 2 * elapsed - 30 }), None);
        assert_eq!(moves_after(|elapsed| elapsed * 9 / 10), Some(320));
        assert_eq!(moves_after(|elapsed| elapsed / 20), Some(20));
    }
}
