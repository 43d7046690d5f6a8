//! A run in one process: the director and one node, on the calling thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use tryst_common::model;
use tryst_common::setup::Setup;
use tryst_common::wire::Address;
use tryst_coordinator::{Director, Observer, Outcome, set_up};
use tryst_node::{Interrupt, MemoryWatch, Node, Watchdog};
use tryst_semantics::steering::Path;

use crate::clock::monotonic;
use crate::model::{Model, ModelInternals};
use crate::standstill::WARN_AFTER;
use crate::watch::Watcher;

/// How many processes a node resumes before its loop checks for a pause or for messages.
pub(crate) const SLICE: usize = 4096;
/// How often a watcher is shown the run's progress.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// The bytes that the director may take, mostly to sort output, beside the cap on its node.
const DIRECTOR_MEMORY: usize = 64 << 20;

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
}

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

    #[inline]
    fn take(&self) -> bool {
        // The load spares the usual case a locked instruction.
        self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Relaxed)
    }
}

impl Simulation {
    /// Prepares a run at time 0. No actor runs yet.
    pub fn new(model: &Model) -> Result<Self> {
        Self::interrupted_by(model, Interrupt::default())
    }

    fn interrupted_by(model: &Model, interrupt: Interrupt) -> Result<Self> {
        // The node is no island, so that the director can pause the run at any rung.
        let homes = vec![0; model.spec.actors.len()];
        let setup = Setup { profiles: model.profiles, ..set_up(model.spec.clone(), 1, homes, false) };
        let mut director = model.director(&setup);
        director.be_prompt();
        let node =
            Node::new(0, &setup, &model.kinds, interrupt.clone(), model.script_memory)?.with_clock(monotonic);
        Ok(Self { model: model.clone(), director, node, interrupt, pause: Pause::default() })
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
        self.director.pause_at(iterations);
        self.director.resume(observer)?;
        while !self.director.is_over() {
            if self.director.is_paused() {
                return Ok(Progress::Paused);
            }
            self.exchange(observer)?;
        }
        Ok(Progress::Ended)
    }

    /// Hands the director's messages to the node, lets the node work, and hands its messages back.
    #[inline(always)]
    fn exchange(&mut self, observer: &mut dyn Observer) -> std::io::Result<()> {
        let is_pausing = self.pause.take();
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
}

/// Runs a model under its explorer's schedule. Gives the outcome, and the points at which the run could fork.
pub fn explore(model: &Model) -> Result<(Outcome, Path)> {
    let mut simulation = Simulation::new(model)?;
    while simulation.resume(&mut ())? == Progress::Paused {}
    let path = simulation.director.take_path();
    Ok((simulation.run(&mut ())?, path))
}

/// Runs a model as the `tryst` command does, with the cap on memory applied to the whole process.
///
/// The watcher is shown the progress even while a script keeps the node busy. `warn` is told of a
/// script that cannot be suspended. With `times_solvers`, the progress has the time spent solving.
pub fn run_watched(
    model: &Model,
    interrupt: Interrupt,
    watcher: &mut dyn Watcher,
    warn: fn(String),
    times_solvers: bool,
    observer: &mut dyn Observer,
) -> Result<Outcome> {
    let mut simulation = Simulation::interrupted_by(model, interrupt.clone())?;
    let spec = model.spec.clone();
    let watchdog = Watchdog::new(&interrupt);
    let report = |why| eprintln!("error: {why}");
    let memory = MemoryWatch::start(model.script_memory, DIRECTOR_MEMORY, spec.clone(), interrupt, report);
    let watch_request = Pause::default();
    let is_requested = Arc::downgrade(&watch_request.0);
    thread::spawn(move || request_watching(&is_requested, &watchdog, &spec, warn));
    if times_solvers {
        simulation.director.set_clock(monotonic);
    }
    while !simulation.director.is_over() {
        if watch_request.take() {
            if watcher.on_progress(&simulation.director.progress()) {
                watcher.on_busy_actors(simulation.node.busy_actors(simulation.time()));
            }
            simulation.node.recall();
        }
        simulation.exchange(observer)?;
    }
    drop(memory);
    simulation.run(observer)
}

/// At each interval, sets the flag and suspends any running script so that the run's loop sees it. Warns of a
/// script that keeps the loop from clearing the flag. Returns when the run has dropped the flag.
fn request_watching(flag: &Weak<AtomicBool>, watchdog: &Watchdog, model: &model::Model, warn: fn(String)) {
    let mut stuck_for = Duration::ZERO;
    while let Some(was_still_set) = flag.upgrade().map(|flag| flag.swap(true, Ordering::Relaxed)) {
        match watchdog.running_script() {
            Some(actor) if was_still_set && (actor as usize) < model.actors.len() => {
                stuck_for += WATCH_INTERVAL;
                if stuck_for == WARN_AFTER {
                    warn(format!(
                        "`{}` has been in one call of Lua's library for {} s; \
                         does a pattern or a sort's comparison never end?",
                        model.name(actor),
                        WARN_AFTER.as_secs()
                    ));
                }
            }
            _ => stuck_for = Duration::ZERO,
        }
        watchdog.nudge();
        thread::sleep(WATCH_INTERVAL);
    }
}
