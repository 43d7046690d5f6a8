//! Checkpoints for an actor that works in rounds: it is brought back by replaying what the present round has been given.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tryst_common::saved::{Reader, Writer};

use super::actor::Actor;

/// The results of the steps that a round has taken. See [`Actor::repeat`].
#[derive(Default, Serialize, Deserialize)]
pub struct Log {
    results: Vec<u8>,
    steps: u64,
    /// How many steps, and how many of their bytes, the round has yet to be given again.
    #[serde(skip)]
    unread: (u64, usize),
}

impl Log {
    /// Does `work` and notes its result. When the round is repeated after a checkpoint, it gives that result instead.
    pub async fn step<T: Serialize + DeserializeOwned>(
        &mut self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.is_replaying() {
            return self.replay();
        }
        self.note(work.await?)
    }

    /// Notes something that the round has read and that can change meanwhile, such as the width of a port. When the
    /// round is repeated after a checkpoint, it gives what was read the first time.
    pub fn note<T: Serialize + DeserializeOwned>(&mut self, reading: T) -> Result<T> {
        if self.is_replaying() {
            return self.replay();
        }
        Writer(&mut self.results).put(&reading)?;
        self.steps += 1;
        Ok(reading)
    }

    fn is_replaying(&self) -> bool {
        self.unread.0 > 0
    }

    fn replay<T: DeserializeOwned>(&mut self) -> Result<T> {
        let (steps, bytes) = self.unread;
        let mut reader = Reader(&self.results[self.results.len() - bytes..]);
        let result = reader.get()?;
        self.unread = (steps - 1, reader.0.len());
        Ok(result)
    }

    pub(super) fn rewind(&mut self) {
        self.unread = (self.steps, self.results.len());
    }

    pub(super) fn clear(&mut self) {
        self.results.clear();
        self.steps = 0;
    }
}

impl Actor {
    /// Calls `round` until that gives `false`, for a kind that [saves its state](super::Kind::saves_state). It does all of
    /// [`Self::restored`] and [`Self::save`].
    ///
    /// `state` is all that lasts from one round to the next, and is cloned for each. After a checkpoint the round begins
    /// again, so up to its last wait, each wait, record, statistic and random draw must be a [`Log::step`], and each
    /// question about a port a [`Log::note`].
    ///
    /// ```
    /// # use tryst_node::api::*;
    /// let kind = Kind::new("sum", async |mut actor: Actor| {
    ///     let round = async |actor: &mut Actor, log: &mut Log, total: &mut f64| {
    ///         *total += log.step(actor.recv("in")).await?.as_float().unwrap_or(0.0);
    ///         log.step(actor.send("out", *total)).await?;
    ///         Ok(true)
    ///     };
    ///     actor.repeat(0.0, round).await
    /// });
    /// let kind = kind.saves_state();
    /// ```
    pub async fn repeat<S: Clone + Serialize + DeserializeOwned>(
        &mut self,
        state: S,
        mut round: impl AsyncFnMut(&mut Self, &mut Log, &mut S) -> Result<bool>,
    ) -> Result<()> {
        let (mut at_start, mut log) = self.restored()?.unwrap_or((state, Log::default()));
        loop {
            let mut state = at_start.clone();
            log.rewind();
            match round(self, &mut log, &mut state).await {
                Ok(true) => {
                    at_start = state;
                    log.clear();
                }
                Ok(false) => return Ok(()),
                Err(error) => self.save(error, &(&at_start, &log))?,
            }
        }
    }
}
