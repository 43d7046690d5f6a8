//! The firings of a built-in actor that takes its inputs in an order of its own.

use std::mem::{replace, take};

use anyhow::Result;
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END, Matching};
use tryst_common::model::PROCESS;
use tryst_common::value::Value;

use super::Actor;

/// A firing is any takes, then [`Self::fire`], then any sends.
pub struct Firings {
    pub actor: Actor,
    pub has_process: bool,
    proposes: [bool; 2],
    /// Ptolemy's Metro II director has an actor take its inputs only once both its events are notified.
    takes_last: bool,
    has_proposed: bool,
    /// Since the last firing ended. Only an operation lets a run interrupt a loop.
    has_operated: bool,
    /// The last value from each input, for the costs of the firing.
    taken: Vec<(String, Value)>,
}

impl Firings {
    pub fn new(actor: Actor) -> Self {
        let takes_last = actor.kernel_and_pid().0.model().matching == Matching::Ptolemy;
        Self {
            proposes: actor.proposes_firings(),
            actor,
            takes_last,
            has_process: false,
            has_proposed: false,
            has_operated: true,
            taken: Vec::new(),
        }
    }

    pub async fn take(&mut self, port: &str) -> Result<Value> {
        self.take_from(port, None).await
    }

    pub async fn take_lane(&mut self, port: &str, lane: usize) -> Result<Value> {
        self.take_from(port, Some(lane)).await
    }

    /// A value from each of a port's channels, in their order.
    pub async fn take_each(&mut self, port: &str) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for lane in 0..self.actor.width(port) {
            values.push(self.take_lane(port, lane).await?);
        }
        Ok(values)
    }

    pub async fn take_several(&mut self, port: &str, count: u64) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for _ in 0..count {
            values.push(self.take(port).await?);
        }
        Ok(values)
    }

    async fn take_from(&mut self, name: &str, lane: Option<usize>) -> Result<Value> {
        if self.takes_last && !replace(&mut self.has_proposed, true) {
            self.propose(0).await?;
            self.propose(1).await?;
        }
        let port = self.actor.port(name)?;
        self.has_operated = true;
        self.actor.idle();
        let value = self.actor.recv(lane.map_or(port, |lane| port.channel(lane))).await?;
        if self.proposes[0] && !self.takes_last {
            self.taken.retain(|(known, _)| known != name);
            self.taken.push((name.to_owned(), value.clone()));
        }
        Ok(value)
    }

    async fn propose(&mut self, which: usize) -> Result<()> {
        if which == 1 && self.has_process {
            self.actor.propose_one(PROCESS, Value::Nil, Value::Nil).await?;
        }
        if self.proposes[which] {
            let taken = take(&mut self.taken);
            let inputs = (which == 0)
                .then(|| Value::table(taken.iter().map(|(port, value)| (&**port, value.clone()))));
            if which == 0 && taken.is_empty() {
                self.actor.idle();
            }
            self.actor
                .propose_one([FIRE_BEGIN, FIRE_END][which], Value::Nil, inputs.unwrap_or_default())
                .await?;
        }
        Ok(())
    }

    pub async fn begin(&mut self) -> Result<()> {
        if self.has_proposed { Ok(()) } else { self.propose(0).await }
    }

    pub async fn end(&mut self) -> Result<()> {
        if !take(&mut self.has_operated) && self.proposes == [false; 2] {
            self.actor.delay(0.0).await?;
        }
        if take(&mut self.has_proposed) { Ok(()) } else { self.propose(1).await }
    }

    pub async fn fire(&mut self) -> Result<()> {
        self.begin().await?;
        self.end().await
    }

    /// A port that has no channel drops the value.
    pub async fn send(&mut self, port: &str, value: impl Into<Value>) -> Result<()> {
        if self.actor.width(port) == 0 {
            return Ok(());
        }
        self.has_operated = true;
        self.actor.send(port, value).await
    }

    /// Whether firing for ever would involve nobody else, and so only keep the run from going on.
    pub fn is_futile(&self) -> bool {
        self.proposes == [false; 2] && !self.actor.has_ports()
    }
}
