//! Warns when model time stands still, and names the actors that keep it so.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tryst_common::model::{ActorId, Model};
use tryst_common::progress::Progress;

use crate::watch::Watcher;

/// How long model time may stand still without a warning.
pub(crate) const WARN_AFTER: Duration = Duration::from_secs(10);
/// How long the nodes have to say which actors are busy.
const ANSWER_TIME: Duration = Duration::from_millis(200);
const MOST_NAMES: usize = 8;

/// A [`Watcher`] that warns of the first standstill in a run, and of a slow placement.
pub struct Standstill<W> {
    model: Arc<Model>,
    warn: W,
    state: State,
}

enum State {
    /// Model time has had this value since that instant.
    Watching {
        time: f64,
        since: Instant,
    },
    /// The nodes have been asked which actors are busy, and have named these so far.
    Asking {
        since: Instant,
        busy: Vec<ActorId>,
    },
    Warned,
}

impl<W: FnMut(String)> Standstill<W> {
    /// `warn` is called at most once for each.
    pub fn new(model: Arc<Model>, warn: W) -> Self {
        Self { model, warn, state: State::Watching { time: 0.0, since: Instant::now() } }
    }
}

impl<W: FnMut(String)> Watcher for Standstill<W> {
    fn on_progress(&mut self, progress: &Progress) -> bool {
        let now = Instant::now();
        match &mut self.state {
            State::Watching { time, .. } if *time != progress.time => {
                self.state = State::Watching { time: progress.time, since: now };
            }
            State::Watching { since, .. } if now - *since >= WARN_AFTER => {
                self.state = State::Asking { since: now, busy: Vec::new() };
                return true;
            }
            State::Asking { since, busy } if now - *since >= ANSWER_TIME => {
                (self.warn)(warning(&self.model, progress.time, busy));
                self.state = State::Warned;
            }
            _ => {}
        }
        false
    }

    fn on_busy_actors(&mut self, more: Vec<ActorId>) {
        if let State::Asking { busy, .. } = &mut self.state {
            busy.extend(more);
        }
    }

    fn on_slow_placement(&mut self, note: &str) {
        (self.warn)(note.to_owned());
    }
}

fn warning(model: &Model, time: f64, busy: &mut [ActorId]) -> String {
    busy.sort_unstable();
    // The model has no name for an actor that was created during the run.
    let known = busy.iter().filter(|&&actor| (actor as usize) < model.actors.len());
    let names: Vec<_> = known.take(MOST_NAMES).map(|&actor| format!("`{}`", model.name(actor))).collect();
    let (who, hint) = if names.is_empty() {
        ("an actor that does not answer".to_owned(), "a run in one process names a script that is stuck")
    } else {
        (names.join(", "), "does a loop lack a `delay`?")
    };
    format!("model time has stood at {time} for {} s, busy with {who}; {hint}", WARN_AFTER.as_secs())
}
