//! Drives a director over ZeroMQ.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{MissedTickBehavior, interval};
use tryst_common::model::NodeId;
use tryst_common::setup::Setup;
use tryst_common::wire::{Address, Message};
use tryst_coordinator::{Director, Placement};
use tryst_node::Interrupt;

use super::replay::Replay;
use super::trial::Trial;
use super::watch::Watcher;
use crate::Model;
use crate::transport::Mailbox;

const TICK: Duration = Duration::from_millis(10);

pub enum Trouble {
    /// The observer's error.
    Output(io::Error),
    Network(anyhow::Error),
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Network(error)
    }
}

/// How a run is shared among its workers.
pub struct Plan<'a> {
    model: &'a Model,
    setup: Setup,
    workers: u32,
    /// It may give up all its workers but one.
    is_on_trial: bool,
    /// What limits its speed, if it has several workers.
    pub advice: Option<String>,
    pub watcher: Option<&'a mut dyn Watcher>,
}

impl<'a> Plan<'a> {
    pub fn new(model: &'a Model, placement: Placement, workers: u32) -> Self {
        let setup = model.place(placement, workers);
        let is_on_trial = placement == Placement::Auto && Trial::suits(&setup);
        Self {
            model,
            advice: (workers > 1).then(|| model.advice(&setup.placement)),
            setup,
            workers,
            watcher: None,
            is_on_trial,
        }
    }

    /// Each actor's node.
    pub fn homes(&self) -> Arc<Vec<NodeId>> {
        self.setup.placement.clone()
    }

    pub fn director(&self) -> Director {
        self.model.director(&self.setup)
    }

    /// Returns when the run is over. It does not notice a dead worker: the caller must watch for that.
    pub async fn direct(
        &mut self,
        director: &mut Director,
        mailbox: &mut Mailbox,
        interrupt: &Interrupt,
        replay: &mut Replay<'_>,
    ) -> Result<(), Trouble> {
        // Every worker listens before any is told to begin.
        for _hello in 0..self.workers {
            mailbox.recv().await?;
        }
        while !self.try_out(director, mailbox, interrupt, replay).await? {
            (self.setup, self.is_on_trial) = (self.model.place(Placement::Auto, 1), false);
            self.advice =
                self.advice.take().map(|why| format!("the run moved to one node, which was faster: {why}"));
            *director = self.director();
            replay.rewind();
        }
        Ok(())
    }

    /// Says whether it was seen through, and not given up for being slower than one node.
    async fn try_out(
        &mut self,
        director: &mut Director,
        mailbox: &mut Mailbox,
        interrupt: &Interrupt,
        replay: &mut Replay<'_>,
    ) -> Result<bool, Trouble> {
        director.time_solvers();
        for id in 0..self.setup.nodes {
            mailbox.post(Address::Node(id), &Message::Setup(Box::new(self.setup.share(id))))?;
            mailbox.flush().await?;
        }
        let (mut trial, mut is_given_up) = (self.is_on_trial.then(|| Trial::new(self.setup.nodes)), false);
        let (mut ticks, mut rung_began, mut busiest) = (interval(TICK), None::<Instant>, 0);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !director.is_over() {
            let mut is_new_rung = false;
            while let Some((node, message)) = director.poll_message() {
                is_new_rung |= matches!(message, Message::Command(_) | Message::Close { .. });
                mailbox.post(Address::Node(node), &message)?;
            }
            mailbox.flush().await?;
            if !is_given_up && director.has_output() {
                // Lets the sockets write first.
                tokio::task::yield_now().await;
                director.deliver(replay).map_err(Trouble::Output)?;
            }
            if is_new_rung && let Some(began) = rung_began.replace(Instant::now()) {
                let mut readings = mailbox.meter.readings();
                readings.detection_micros.observe(
                    (began.elapsed().as_micros() as u64).saturating_sub(std::mem::take(&mut busiest)),
                );
                readings.progress = Some(director.progress());
            }
            let (from, message) = tokio::select! {
                biased;
                _ = ticks.tick() => {
                    if interrupt.is_raised() {
                        director.interrupt();
                    } else if !director.is_closing() && trial.as_mut().is_some_and(Trial::should_poll) {
                        (0..self.setup.nodes).try_for_each(|id| mailbox.post(Address::Node(id), &Message::Poll))?;
                    }
                    if self.watcher.as_mut().is_some_and(|watcher| watcher.see(&director.progress())) {
                        (0..self.setup.nodes).try_for_each(|id| mailbox.post(Address::Node(id), &Message::Who(director.time())))?;
                    }
                    continue;
                }
                received = mailbox.recv() => received?,
            };
            match &message {
                Message::Ack(reports) => {
                    busiest = reports.iter().map(|report| report.busy_micros.into()).fold(busiest, u64::max)
                }
                Message::Load(micros)
                    if trial.as_mut().is_some_and(|trial| trial.is_failed_by(*micros))
                        && !director.is_closing() =>
                {
                    is_given_up = true;
                    director.interrupt();
                }
                Message::Busy(actors) => {
                    self.watcher.iter_mut().for_each(|watcher| watcher.hear_of(actors.clone()))
                }
                _ => {}
            }
            director.handle(from, message, replay).map_err(Trouble::Output)?;
        }
        Ok(!is_given_up || interrupt.is_raised() || director.is_aborted())
    }
}
