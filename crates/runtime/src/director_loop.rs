//! The director's loop: it carries a `Director`'s messages over a [`Transport`] until the run is over.

use std::io;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tryst_common::model::NodeId;
use tryst_common::results::End;
use tryst_common::rungs;
use tryst_common::setup::Setup;
use tryst_common::wire::{Address, MOST_NODES, Message};
use tryst_coordinator::{Director, MOST_ACTORS_OF_A_NODE, Placement};
use tryst_node::Interrupt;

use crate::clock::monotonic;
use crate::model::{Model, ModelInternals};
use crate::replay::Replay;
use crate::spreading;
use crate::transport::{Relay, Transport};
use crate::trial::{Finding, Trial};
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
    /// Whether the run moves to one node if a [`Trial`] finds that faster. If not, the user is only told.
    may_move: bool,
    has_told: bool,
    /// Tells the user what limits the speed of a run that has several workers.
    pub advice: Option<String>,
    /// Whether to measure the time that solvers take, for monitoring.
    pub times_solvers: bool,
    /// Is shown the run's progress.
    watcher: Option<&'a mut dyn Watcher>,
}

impl<'a> Plan<'a> {
    /// Places the model's actors on this many workers.
    pub fn new(model: &'a Model, placement: Placement, workers: u32) -> Self {
        Self::of_setup(model, model.place(placement, workers), placement == Placement::Auto)
    }

    /// The plan for a setup, with a worker for each of its nodes. If that `is_automatic` and has no pins, the run
    /// uses only one of them when that is faster.
    pub fn of_setup(model: &'a Model, mut setup: Setup, is_automatic: bool) -> Self {
        let (spec, workers) = (model.spec(), setup.nodes);
        let is_pinned = spec.settings.iter().any(|settings| settings.pin.is_some())
            || spec.groups.iter().any(|group| group.template.1.is_some());
        let may_move = is_automatic && !is_pinned && spec.actors.len() <= MOST_ACTORS_OF_A_NODE;
        let advice = (workers > 1).then(|| model.advice(&setup.placement));
        if may_move && workers > 1 && (setup.islands.is_none() || !setup.is_spread()) {
            setup = model.place(Placement::Auto, 1);
        }
        Self { model, setup, workers, may_move, has_told: false, advice, times_solvers: true, watcher: None }
    }

    /// The same plan, with a watcher that is shown the run's progress.
    pub fn watched_by<'b>(self, watcher: &'b mut dyn Watcher) -> Plan<'b>
    where
        'a: 'b,
    {
        let Self { model, setup, workers, may_move, has_told, advice, times_solvers, .. } = self;
        Plan { model, setup, workers, may_move, has_told, advice, times_solvers, watcher: Some(watcher) }
    }

    /// How many nodes the run uses.
    pub fn nodes(&self) -> u32 {
        self.setup.nodes
    }

    /// How many workers the run expects.
    pub fn workers(&self) -> u32 {
        self.workers
    }

    /// Each actor's node.
    pub fn homes(&self) -> Arc<Vec<NodeId>> {
        self.setup.placement.clone()
    }

    /// A director for one attempt whose output goes to `replay`. It starts from the last checkpoint, or at time 0.
    pub fn director(&mut self, replay: &mut Replay) -> Director {
        replay.rewind(&mut self.setup);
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
        let mut threads = MOST_NODES / self.workers;
        for _ in 0..self.workers {
            if let (_, Message::Hello(offered)) = transport.receive().await? {
                threads = threads.min(offered);
            }
        }
        if self.spread_over_threads(threads) {
            *director = self.director(replay);
        }
        loop {
            match self.direct_setup(director, transport, interrupt, replay).await? {
                Exit::Over => return Ok(()),
                Exit::NotRestored => {}
                Exit::TooSlow => self.move_to_one_node(),
                Exit::Overshot(end) => {
                    self.setup.islands.iter_mut().for_each(|islands| islands.known_end = Some(end))
                }
            }
            *director = self.director(replay);
        }
    }

    /// Gives each worker this many nodes, if the model suits that, and says whether it has.
    fn spread_over_threads(&mut self, threads: u32) -> bool {
        if threads < 2
            || !self.may_move
            || self.setup.nodes != self.workers
            || !spreading::may_gain(self.model)
        {
            return false;
        }
        let wider =
            Setup { workers: self.workers, ..self.model.place(Placement::Auto, threads * self.workers) };
        let is_better =
            wider.placement.iter().any(|&home| home >= self.workers) && spreading::takes_one_pass(&wider);
        if is_better {
            self.advice = Some(self.model.advice(&wider.placement));
            self.setup = wider;
        }
        is_better
    }

    fn move_to_one_node(&mut self) {
        self.setup = self.model.place(Placement::Auto, 1);
        if let Some(advice) = &mut self.advice {
            advice.insert_str(0, "the run moved to one node, which was faster: ");
        }
    }

    /// Sends the workers the present setup, and directs them from its start.
    async fn direct_setup(
        &mut self,
        director: &mut Director,
        transport: &mut impl Transport,
        interrupt: &Interrupt,
        replay: &mut Replay<'_>,
    ) -> Result<Exit, LoopError> {
        if self.times_solvers {
            director.set_clock(monotonic);
        }
        let mut relay = Relay::new(self.workers);
        for id in 0..self.setup.nodes {
            let share = Setup { times_solvers: self.times_solvers, ..self.setup.share(id) };
            relay.post(
                transport,
                Address::Coordinator,
                Address::Node(id),
                Message::Setup(Box::new(share)),
            )?;
            transport.flush().await?;
        }
        // The state may be large, and is read again if it is needed again.
        self.setup.saved = None;
        let mut next_tick = transport.now();
        let mut trial = self.setup.is_spread().then(|| Trial::new(self.setup.nodes, next_tick));
        let mut is_too_slow = false;
        let mut rung_timer = RungTimer::default();
        while !director.is_over() {
            if director.is_saving() && !is_too_slow {
                replay.attend_halt(director).map_err(LoopError::Output)?;
                trial.iter_mut().for_each(Trial::note_halt);
            }
            let mut is_new_rung = false;
            while let Some((node, message)) = director.poll_message() {
                is_new_rung |= matches!(message, Message::Command(_) | Message::Close { .. });
                relay.post(transport, Address::Coordinator, Address::Node(node), message)?;
            }
            transport.flush().await?;
            if !is_too_slow && director.has_output() {
                // The commands leave first, so that the nodes work while the observer does.
                transport.yield_now().await;
                let began = transport.now();
                director.deliver(replay).map_err(LoopError::Output)?;
                if let Some(trial) = &mut trial {
                    trial.add_delivery(transport.now() - began);
                }
            }
            if is_new_rung && let Some(micros) = rung_timer.begin_rung(transport.now()) {
                let mut readings = transport.meter().readings();
                readings.detection_micros.observe(micros);
                readings.progress = Some(director.progress());
            }

            let Some(received) = transport.receive_until(next_tick).await? else {
                next_tick = transport.now() + TICK;
                replay.ask_if_due(director);
                self.tick(director, transport, interrupt, trial.as_mut())?;
                continue;
            };
            let Some((from, _, message)) = relay.open(Address::Coordinator, received) else { continue };
            match &message {
                Message::Ack(reports) => {
                    for report in reports {
                        rung_timer.add_busy_time(report.busy_micros);
                    }
                }
                Message::Load(micros) => {
                    let finding =
                        trial.as_mut().and_then(|trial| trial.take_answer(*micros, transport.now()));
                    if !director.is_closing() && finding.is_some_and(|finding| self.should_move(finding)) {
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
        Ok(match director.overshot_end() {
            _ if interrupt.is_raised() || director.is_aborted() => Exit::Over,
            _ if replay.discard_if_refused(director) => Exit::NotRestored,
            Some(end) => Exit::Overshot(end),
            None if is_too_slow => Exit::TooSlow,
            None => Exit::Over,
        })
    }

    /// Says whether the run is to move to one node. If it may not, and is far slower for that, the user is told.
    fn should_move(&mut self, finding: Finding) -> bool {
        if !self.may_move
            && !self.has_told
            && finding.is_worth_telling()
            && let Some((watcher, advice)) = self.watcher.as_mut().zip(self.advice.as_ref())
        {
            self.has_told = true;
            let slowdown = finding.slowdown;
            watcher.on_slow_placement(&format!(
                "this placement makes the run at least {slowdown:.0} times slower than one node: {advice}"
            ));
        }
        self.may_move && finding.favours_one_node()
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
            self.broadcast(transport, || Message::Poll)?;
        }
        if let Some(watcher) = &mut self.watcher
            && watcher.on_progress(&director.progress())
        {
            self.broadcast(transport, || Message::Who(director.time()))?;
        }
        Ok(())
    }

    fn broadcast(&self, transport: &mut impl Transport, message: impl Fn() -> Message) -> anyhow::Result<()> {
        let relay = Relay::new(self.workers);
        (0..self.setup.nodes)
            .try_for_each(|id| relay.post(transport, Address::Coordinator, Address::Node(id), message()))
    }
}

/// Why the loop over one setup ended.
enum Exit {
    Over,
    /// The checkpoint could not be loaded.
    NotRestored,
    /// The trial found that one node would be faster.
    TooSlow,
    /// Islands may have run past this end, and must run again up to it.
    Overshot((End, rungs::Instant)),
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
