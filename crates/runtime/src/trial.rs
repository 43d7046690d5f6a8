//! Whether a run is faster for being spread. A model does not show how much work there is between
//! two instants, so `auto` tries it: if all nodes together are busy for less than the time that passes,
//! one alone would have done more.

use std::time::{Duration, Instant};

use tryst_common::setup::Setup;

const SHORTEST: Duration = Duration::from_millis(20);
/// A larger model may be spread for its memory.
const MOST_ACTORS: usize = 2_000_000;

pub struct Trial {
    nodes: u32,
    made: Instant,
    /// When every node had started, and their load then.
    start: Option<(Instant, Duration)>,
    next_poll: Option<Instant>,
    verdicts: u32,
    answers: u32,
    load: Duration,
}

impl Trial {
    pub fn suits(setup: &Setup) -> bool {
        let model = &setup.model;
        let is_pinned = model.traits.iter().any(|traits| traits.pin.is_some())
            || model.groups.iter().any(|group| group.template.1.is_some());
        setup.nodes > 1 && model.actors.len() <= MOST_ACTORS && !is_pinned
    }

    pub fn new(nodes: u32) -> Self {
        let made = Instant::now();
        Self {
            nodes,
            made,
            start: None,
            next_poll: Some(made),
            verdicts: 0,
            answers: 0,
            load: Duration::ZERO,
        }
    }

    pub fn should_poll(&mut self) -> bool {
        self.next_poll.take_if(|due| *due <= Instant::now()).is_some()
    }

    /// Takes one node's answer to a poll.
    pub fn is_failed_by(&mut self, micros: u64) -> bool {
        (self.answers, self.load) = (self.answers + 1, self.load + Duration::from_micros(micros));
        if self.answers < self.nodes {
            return false;
        }
        let (now, load) = (Instant::now(), std::mem::take(&mut self.load));
        // Building the model again must not cost much more than the trial.
        (self.answers, self.next_poll) = (0, Some(now + SHORTEST.max(now - self.made)));
        let Some((began, before)) = self.start else {
            self.start = Some((now, load));
            return false;
        };
        // Later on there is more to replay, so the case must be clearer.
        self.verdicts += 1;
        (load - before) * self.verdicts.min(2) < now - began
    }
}
