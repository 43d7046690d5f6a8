//! Notices that model time stands still, and finds out who keeps it so.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tryst_common::model::{ActorId, Model};
use tryst_common::progress::Progress;

use super::watch::Watcher;

pub const STANDSTILL: Duration = Duration::from_secs(10);
/// How long the nodes have to say who is busy.
const ANSWERING: Duration = Duration::from_millis(200);

pub struct Standstill<W> {
    model: Arc<Model>,
    warn: W,
    /// The model time, and since when it has been that, until that has been warned of.
    still: Option<(f64, Instant)>,
    /// When it asked who is busy, and the answers so far.
    busy: Option<(Instant, Vec<ActorId>)>,
}

impl<W: FnMut(String)> Standstill<W> {
    pub fn new(model: Arc<Model>, warn: W) -> Self {
        Self { model, warn, still: Some((0.0, Instant::now())), busy: None }
    }

    fn warning(&self, time: f64, mut busy: Vec<ActorId>) -> String {
        busy.sort_unstable();
        let known = busy.iter().filter(|&&actor| (actor as usize) < self.model.actors.len());
        let names: Vec<_> = known.take(8).map(|&actor| format!("`{}`", self.model.name(actor))).collect();
        let (who, hint) = match names.is_empty() {
            true => (
                "an actor that does not answer".to_owned(),
                "a run in one process names a script that is stuck",
            ),
            false => (names.join(", "), "does a loop lack a `delay`?"),
        };
        format!("model time has stood at {time} for {} s, busy with {who}; {hint}", STANDSTILL.as_secs())
    }
}

impl<W: FnMut(String)> Watcher for Standstill<W> {
    fn see(&mut self, progress: &Progress) -> bool {
        let now = Instant::now();
        if let Some((_, busy)) = self.busy.take_if(|(asked, _)| now - *asked >= ANSWERING) {
            let warning = self.warning(progress.time, busy);
            (self.warn)(warning);
        }
        if let Some(still) = self.still.as_mut().filter(|(time, _)| *time != progress.time) {
            *still = (progress.time, now);
        }
        let asks = self.still.take_if(|(_, since)| now - *since >= STANDSTILL).is_some();
        self.busy = self.busy.take().or(asks.then(|| (now, Vec::new())));
        asks
    }

    fn hear_of(&mut self, busy: Vec<ActorId>) {
        self.busy.iter_mut().for_each(|(_, all)| all.extend(&busy));
    }
}
