//! A run in one process: the director and one node, on the calling thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use tryst_common::model::ActorId;
use tryst_common::progress;
use tryst_common::setup::Setup;
use tryst_common::wire::Address;
use tryst_coordinator::{Director, Observer, Outcome, Placement, set_up};
use tryst_node::{Interrupt, Node};

use crate::clock::monotonic;
use crate::model::{Model, ModelInternals};
use crate::replay::Replay;

/// How many processes a node resumes before its loop checks for a pause or for messages.
pub(crate) const SLICE: usize = 4096;
/// The bytes that the director may take, mostly to sort output, beside the cap on its node.
pub(crate) const DIRECTOR_MEMORY: usize = 64 << 20;

/// One run of a model, in this process. Stepping and pausing change nothing in its result.
///
/// An actor's failure is not an error of these methods: it is part of the [`Outcome`]. They fail only
/// if the observer does. Pass `&mut ()` as the observer to drop the output.
///
/// # Example
///
/// ```
/// use tryst::{End, Loader, Progress, Simulation};
///
/// let model = Loader::text("actors.clock.code = 'for _ = 1, 3 do delay(10) propose(\"tick\") end'").load()?;
///
/// // Step through the first Metro II iteration, and then run to the end.
/// let mut simulation = Simulation::new(&model)?;
/// assert_eq!(simulation.step(&mut ())?, Progress::Paused);
/// assert_eq!(simulation.time(), 10.0);
///
/// let outcome = simulation.run(&mut ())?;
/// assert_eq!((outcome.end, outcome.time), (End::Finished, 30.0));
/// # Ok::<(), tryst::Error>(())
/// ```
pub struct Simulation {
    model: Model,
    director: Director,
    node: Node,
    interrupt: Interrupt,
    pause: Pause,
    has_started: bool,
}

/// Between two looks at a watched run, this many outputs are each passed on at once. A run that writes faster passes on the
/// rest in batches, as a worker does.
const MOST_PROMPT_EXCHANGES: u32 = 200;

/// Why [`Simulation::step`] or [`Simulation::resume`] has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The run can go on from here.
    Paused,
    /// The run is over, and [`Simulation::run`] gives its outcome at once.
    Ended,
}

/// A handle that pauses a run, from an observer or from another thread.
#[derive(Clone, Debug, Default)]
pub struct Pause(Arc<AtomicBool>);

impl Pause {
    /// Makes [`Simulation::resume`] return the next time that all processes are waiting.
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Simulation {
    /// Prepares a run at time 0. No actor runs yet.
    pub fn new(model: &Model) -> Result<Self> {
        Self::of_setup(model, &pausable_setup(model), Interrupt::default())
    }

    /// Prepares a run that halts only for checkpoints, and whose output goes to `replay`.
    pub(crate) fn without_pauses(model: &Model, interrupt: Interrupt, replay: &mut Replay) -> Result<Self> {
        let mut setup = island_setup(model, replay).unwrap_or_else(|| pausable_setup(model));
        replay.rewind(&mut setup);
        Self::of_setup(model, &setup, interrupt)
    }

    fn of_setup(model: &Model, setup: &Setup, interrupt: Interrupt) -> Result<Self> {
        let node =
            Node::new(0, setup, &model.kinds, interrupt.clone(), model.script_memory)?.with_clock(monotonic);
        let director = model.director(setup);
        let has_started = setup.islands.is_some();
        Ok(Self { model: model.clone(), director, node, interrupt, pause: Pause::default(), has_started })
    }

    /// A handle with which any thread can end the run early, even in the middle of a script.
    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    /// A handle with which an observer or another thread can pause the run.
    pub fn pause(&self) -> Pause {
        self.pause.clone()
    }

    /// The model time that the run has reached.
    pub fn time(&self) -> f64 {
        self.director.time()
    }

    /// How many Metro II iterations there have been.
    pub fn iterations(&self) -> u64 {
        self.director.iterations()
    }

    /// Runs through the next Metro II iteration, until the processes that it resumed are waiting again.
    pub fn step(&mut self, observer: &mut dyn Observer) -> Result<Progress> {
        self.advance(self.iterations() + 1, observer)
    }

    /// Runs until a [`Pause`] is requested, or to the end.
    pub fn resume(&mut self, observer: &mut dyn Observer) -> Result<Progress> {
        self.advance(u64::MAX, observer)
    }

    /// Runs to the end, through any pause.
    pub fn run(mut self, observer: &mut dyn Observer) -> Result<Outcome> {
        if !self.has_started
            && let Some(setup) = island_setup(&self.model, observer)
        {
            self.node.become_island(&setup)?;
            self.director = self.model.director(&setup);
        }
        while self.resume(observer)? == Progress::Paused {}
        Ok(self.director.finish(observer)?)
    }

    /// Ends the run where it is, as an actor's `stop()` would.
    pub fn stop(mut self, observer: &mut dyn Observer) -> Result<Outcome> {
        if !self.director.is_paused() {
            self.advance(0, observer)?;
        }
        self.director.stop();
        self.run(observer)
    }

    /// Starts afresh, from time 0. Handles taken earlier belong to the old run, and do nothing to the new one.
    pub fn restart(&mut self) -> Result<()> {
        *self = Self::new(&self.model)?;
        Ok(())
    }

    /// Runs until there have been this many iterations, a pause is requested, or the run is over.
    #[inline(never)]
    fn advance(&mut self, iterations: u64, observer: &mut dyn Observer) -> Result<Progress> {
        self.has_started = true;
        self.director.pause_at(iterations);
        self.director.resume(observer)?;
        while !self.director.is_over() {
            if self.director.is_paused() {
                return Ok(Progress::Paused);
            }
            // An observer can then pause the run at any record, and sees it even if the next actor never returns.
            self.node.report_next_output();
            self.exchange(observer)?;
        }
        Ok(Progress::Ended)
    }

    /// Hands the director's messages to the node, lets the node work, and hands its messages back.
    #[inline(always)]
    fn exchange(&mut self, observer: &mut dyn Observer) -> std::io::Result<()> {
        let is_pausing = take_flag(&self.pause.0);
        if self.interrupt.is_raised() {
            self.director.interrupt();
        } else if is_pausing {
            self.director.pause_at(0);
        }

        while let Some((_, message)) = self.director.poll_message() {
            self.node.handle(Address::Coordinator, message);
        }
        if is_pausing {
            self.node.recall();
        }
        if self.node.has_work() {
            self.node.work(SLICE);
        }
        while let Some((_, message)) = self.node.poll_message() {
            self.director.handle(Address::Node(0), message, observer)?;
        }
        self.director.deliver(observer)
    }

    /// Has the progress include the time spent solving.
    pub(crate) fn time_solvers(&mut self) {
        self.director.set_clock(monotonic);
        self.node.time_solvers();
    }

    /// Runs until another thread has set the flag or the run halts, and gives the progress then. Gives `None` once the
    /// run is over.
    pub(crate) fn run_until_set(
        &mut self,
        flag: &AtomicBool,
        observer: &mut dyn Observer,
    ) -> std::io::Result<Option<progress::Progress>> {
        self.has_started = true;
        let mut exchanges = 0;
        while !self.director.is_over() {
            if exchanges < MOST_PROMPT_EXCHANGES {
                self.node.report_next_output();
                exchanges += 1;
            }
            let is_set = take_flag(flag);
            if is_set {
                self.node.recall();
            }
            self.exchange(observer)?;
            if is_set || self.director.is_saving() {
                return Ok(Some(self.director.progress()));
            }
        }
        Ok(None)
    }

    /// Takes the checkpoint for which the run has halted, or asks for one that is due.
    pub(crate) fn follow_checkpoints(&mut self, replay: &mut Replay) -> std::io::Result<()> {
        if self.director.is_saving() {
            return replay.attend_halt(&mut self.director);
        }
        replay.ask_if_due(&mut self.director);
        Ok(())
    }

    /// For a run that is over.
    pub(crate) fn into_director(self) -> Director {
        self.director
    }

    /// The few actors that have run last.
    pub(crate) fn busy_actors(&self) -> Vec<ActorId> {
        self.node.busy_actors(self.time())
    }

    /// Whether the run's end has been decided or asked for, or it has halted.
    pub(crate) fn is_ending(&self) -> bool {
        self.director.is_closing()
            || self.director.is_saving()
            || self.director.is_over()
            || self.interrupt.is_raised()
    }
}

/// Says whether a flag is set, and clears it.
#[inline]
fn take_flag(flag: &AtomicBool) -> bool {
    // The load spares the usual case a locked instruction.
    flag.load(Ordering::Relaxed) && flag.swap(false, Ordering::Relaxed)
}

/// A setup in which the director takes every rung that the node cannot take alone, and so can pause at any.
fn pausable_setup(model: &Model) -> Setup {
    let homes = vec![0; model.spec.actors.len()];
    Setup { profiles: model.profiles, ..set_up(model.spec.clone(), 1, homes, false) }
}

/// A setup in which the node is an island. That spares each event its messages to and from the director, unless the
/// event is wanted there anyway.
fn island_setup(model: &Model, observer: &dyn Observer) -> Option<Setup> {
    let mut setup = model.place(Placement::Auto, 1);
    setup.list_events(observer.wants_events());
    setup.islands.as_ref().is_some_and(|islands| !islands.lists_events).then_some(setup)
}
