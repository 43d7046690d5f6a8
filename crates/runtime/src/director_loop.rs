//! The director's loop: it carries a `Director`'s messages over a [`Transport`] until the run is over.

use std::io;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tryst_common::model::NodeId;
use tryst_common::setup::Setup;
use tryst_common::wire::{Address, Message};
use tryst_coordinator::{Director, Placement};
use tryst_node::Interrupt;

use crate::clock::monotonic;
use crate::model::{Model, ModelInternals};
use crate::replay::Replay;
use crate::transport::Transport;
use crate::trial::Trial;
use crate::watch::Watcher;

/// How often the loop checks for an interrupt, and shows the run's progress to its watcher.
const TICK: Duration = Duration::from_millis(10);

/// Why the loop returned before the run was over.
#[derive(Debug)]
pub enum LoopError {
    /// The observer refused the output. Another attempt would fare no better.
    Output(io::Error),
    /// The transport failed. Another attempt may succeed.
    Network(anyhow::Error),
}

impl From<anyhow::Error> for LoopError {
    fn from(error: anyhow::Error) -> Self {
        Self::Network(error)
    }
}

/// How a run is spread over its workers. It outlasts an attempt, so a run that has moved to one node stays there.
pub struct Plan<'a> {
    model: &'a Model,
    setup: Setup,
    /// How many workers are started. The setup may use fewer.
    workers: u32,
    /// Whether the run moves to one node if a [`Trial`] finds that faster.
    is_on_trial: bool,
    /// Tells the user what limits the speed of a run that has several workers.
    pub advice: Option<String>,
    /// Is shown the run's progress.
    pub watcher: Option<&'a mut dyn Watcher>,
}

impl<'a> Plan<'a> {
    /// Places the model's actors on this many workers.
    pub fn new(model: &'a Model, placement: Placement, workers: u32) -> Self {
        let setup = model.place(placement, workers);
        let is_on_trial = placement == Placement::Auto && Trial::suits(&setup);
        let advice = (workers > 1).then(|| model.advice(&setup.placement));
        Self { model, setup, workers, is_on_trial, advice, watcher: None }
    }

    /// Each actor's node.
    pub fn homes(&self) -> Arc<Vec<NodeId>> {
        self.setup.placement.clone()
    }

    /// A director at time 0, for one attempt.
    pub fn director(&self) -> Director {
        self.model.director(&self.setup)
    }

    /// Directs one attempt, and returns when the run is over. The output goes to `replay`.
    ///
    /// If a worker dies this waits for ever, so the caller must watch the workers.
    pub async fn direct(
        &mut self,
        director: &mut Director,
        transport: &mut impl Transport,
        interrupt: &Interrupt,
        replay: &mut Replay<'_>,
    ) -> Result<(), LoopError> {
        // Workers send to one another, so all must be listening before any begins.
        for _hello in 0..self.workers {
            transport.receive().await?;
        }
        while self.direct_setup(director, transport, interrupt, replay).await? == Exit::TooSlow {
            self.move_to_one_node();
            *director = self.director();
            replay.rewind();
        }
        Ok(())
    }

    fn move_to_one_node(&mut self) {
        self.setup = self.model.place(Placement::Auto, 1);
        self.is_on_trial = false;
        if let Some(advice) = &mut self.advice {
            advice.insert_str(0, "the run moved to one node, which was faster: ");
        }
    }

    /// Sends the workers the present setup, and directs them from time 0.
    async fn direct_setup(
        &mut self,
        director: &mut Director,
        transport: &mut impl Transport,
        interrupt: &Interrupt,
        replay: &mut Replay<'_>,
    ) -> Result<Exit, LoopError> {
        director.set_clock(monotonic);
        for id in 0..self.setup.nodes {
            transport.post(Address::Node(id), &Message::Setup(Box::new(self.setup.share(id))))?;
            transport.flush().await?;
        }
        let mut next_tick = transport.now();
        let mut trial = self.is_on_trial.then(|| Trial::new(self.setup.nodes, next_tick));
        let mut is_too_slow = false;
        let mut rung_timer = RungTimer::default();
        while !director.is_over() {
            let mut is_new_rung = false;
            while let Some((node, message)) = director.poll_message() {
                is_new_rung |= matches!(message, Message::Command(_) | Message::Close { .. });
                transport.post(Address::Node(node), &message)?;
            }
            transport.flush().await?;
            if !is_too_slow && director.has_output() {
                // The commands leave first, so that the nodes work while the observer does.
                transport.yield_now().await;
                director.deliver(replay).map_err(LoopError::Output)?;
            }
            if is_new_rung && let Some(micros) = rung_timer.begin_rung(transport.now()) {
                let mut readings = transport.meter().readings();
                readings.detection_micros.observe(micros);
                readings.progress = Some(director.progress());
            }

            let Some((from, message)) = transport.receive_until(next_tick).await? else {
                next_tick = transport.now() + TICK;
                self.tick(director, transport, interrupt, trial.as_mut())?;
                continue;
            };
            match &message {
                Message::Ack(reports) => {
                    for report in reports {
                        rung_timer.add_busy_time(report.busy_micros);
                    }
                }
                Message::Load(micros) => {
                    if let Some(trial) = &mut trial
                        && trial.is_failed_by(*micros, transport.now())
                        && !director.is_closing()
                    {
                        is_too_slow = true;
                        director.interrupt();
                    }
                }
                Message::Busy(actors) => {
                    if let Some(watcher) = &mut self.watcher {
                        watcher.on_busy_actors(actors.clone());
                    }
                }
                _ => {}
            }
            director.handle(from, message, replay).map_err(LoopError::Output)?;
        }
        let starts_again = is_too_slow && !interrupt.is_raised() && !director.is_aborted();
        Ok(if starts_again { Exit::TooSlow } else { Exit::Over })
    }

    /// The loop's periodic work.
    fn tick(
        &mut self,
        director: &mut Director,
        transport: &mut impl Transport,
        interrupt: &Interrupt,
        trial: Option<&mut Trial>,
    ) -> anyhow::Result<()> {
        if interrupt.is_raised() {
            director.interrupt();
        } else if !director.is_closing() && trial.is_some_and(|trial| trial.should_poll(transport.now())) {
            self.broadcast(transport, &Message::Poll)?;
        }
        if let Some(watcher) = &mut self.watcher
            && watcher.on_progress(&director.progress())
        {
            self.broadcast(transport, &Message::Who(director.time()))?;
        }
        Ok(())
    }

    fn broadcast(&self, transport: &mut impl Transport, message: &Message) -> anyhow::Result<()> {
        (0..self.setup.nodes).try_for_each(|id| transport.post(Address::Node(id), message))
    }
}

/// Why the loop over one setup ended.
#[derive(PartialEq)]
enum Exit {
    Over,
    /// The trial found that one node would be faster.
    TooSlow,
}

/// Measures what a rung costs beyond running processes: its messages, and the detection of quiescence.
#[derive(Default)]
struct RungTimer {
    began: Option<Instant>,
    /// The longest that one node has run processes in this rung.
    busiest_micros: u32,
}

impl RungTimer {
    fn add_busy_time(&mut self, micros: u32) {
        self.busiest_micros = self.busiest_micros.max(micros);
    }

    /// Returns the cost of the rung before, in microseconds.
    fn begin_rung(&mut self, now: Instant) -> Option<u64> {
        let elapsed = now - self.began.replace(now)?;
        Some((elapsed.as_micros() as u64).saturating_sub(take(&mut self.busiest_micros).into()))
    }
}
