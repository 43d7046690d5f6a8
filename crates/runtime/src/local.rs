//! A run in one process: the director and one node, on the calling thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use tryst_common::model;
use tryst_common::setup::Setup;
use tryst_common::wire::Address;
use tryst_coordinator::{Director, Observer, Outcome, set_up};
use tryst_node::{Interrupt, MemoryWatch, Node};
use tryst_semantics::ladder::steering::Path;

use super::standstill::STANDSTILL;
use super::watch::Watcher;
use crate::Model;

/// Processes resumed between two looks for a pause.
const SLICE: usize = 4096;
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// The bytes that the director may take, mostly to sort output, beside the cap on its node.
const DIRECTOR_MEMORY: usize = 64 << 20;

/// One run of a model, in this process. Stepping and pausing change nothing in its result.
///
/// An actor's failure is an outcome. The errors of these methods are the observer's.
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
    Paused,
    /// [`Simulation::run`] now gives the outcome at once.
    Ended,
}

/// Pauses a run at its next quiescence, from an observer or from another thread.
#[derive(Clone, Debug, Default)]
pub struct Pause(Arc<AtomicBool>);

impl Pause {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    #[inline]
    fn take(&self) -> bool {
        self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Relaxed)
    }
}

impl Simulation {
    pub fn new(model: &Model) -> Result<Self> {
        Self::interrupted_by(model, Interrupt::default())
    }

    pub fn interrupted_by(model: &Model, interrupt: Interrupt) -> Result<Self> {
        // The director is at hand, so it climbs the ladder itself and can pause at any rung.
        let setup = Setup {
            profiles: model.profiles,
            ..set_up(model.spec.clone(), 1, vec![0; model.spec.actors.len()], false)
        };
        let mut director = model.director(&setup);
        director.be_prompt();
        let node = Node::new(0, &setup, &model.kinds, interrupt.clone(), model.script_memory)?;
        Ok(Self { model: model.clone(), director, node, interrupt, pause: Pause::default() })
    }

    /// A handle with which any thread can end the run early, even in the middle of a script.
    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    pub fn pause(&self) -> Pause {
        self.pause.clone()
    }

    pub fn time(&self) -> f64 {
        self.director.time()
    }

    /// How many Metro II iterations there have been.
    pub fn iterations(&self) -> u64 {
        self.director.iterations()
    }

    /// Runs through the next iteration, until the processes that it resumed have come to wait.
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

    /// Starts afresh, from time 0. Handles taken earlier belong to the run that is dropped.
    pub fn restart(&mut self) -> Result<()> {
        Self::new(&self.model).map(|fresh| *self = fresh)
    }

    /// Runs to the end, and lets the watcher look even while a script keeps the node busy. `warn` hears
    /// of one that cannot be broken into. The cap on memory counts the whole process.
    pub fn run_watched(
        mut self,
        watcher: &mut dyn Watcher,
        warn: fn(String),
        is_timed: bool,
        observer: &mut dyn Observer,
    ) -> Result<Outcome> {
        let (due, interrupt, model) = (Pause::default(), self.interrupt(), self.model.spec.clone());
        let watched = Arc::downgrade(&due.0);
        let (cap, last_words) = (self.model.script_memory, |why| eprintln!("error: {why}"));
        let memory = MemoryWatch::start(cap, DIRECTOR_MEMORY, model.clone(), interrupt.clone(), last_words);
        std::thread::spawn(move || ask_for_looks(&watched, &interrupt, &model, warn));
        if is_timed {
            self.director.time_solvers();
        }
        while !self.director.is_over() {
            if due.take() {
                if watcher.see(&self.director.progress()) {
                    watcher.hear_of(self.node.busy_actors(self.time()));
                }
                self.node.recall();
            }
            self.turn(observer)?;
        }
        drop(memory);
        self.run(observer)
    }

    /// Runs to the end under an explorer's schedule.
    pub fn explore(mut self) -> Result<(Outcome, Path)> {
        while self.resume(&mut ())? == Progress::Paused {}
        let path = self.director.take_path();
        Ok((self.run(&mut ())?, path))
    }

    #[inline(never)]
    fn advance(&mut self, iterations: u64, observer: &mut dyn Observer) -> Result<Progress> {
        self.director.pause_at(iterations);
        self.director.resume(observer)?;
        while !self.director.is_over() {
            if self.director.is_paused() {
                return Ok(Progress::Paused);
            }
            self.turn(observer)?;
        }
        Ok(Progress::Ended)
    }

    #[inline(always)]
    fn turn(&mut self, observer: &mut dyn Observer) -> std::io::Result<()> {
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

/// Until the run drops `due`.
fn ask_for_looks(due: &Weak<AtomicBool>, interrupt: &Interrupt, model: &model::Model, warn: fn(String)) {
    let mut unanswered = Duration::ZERO;
    while let Some(was_due) = due.upgrade().map(|due| due.swap(true, Ordering::Relaxed)) {
        let script =
            interrupt.running_script().filter(|&actor| was_due && (actor as usize) < model.actors.len());
        unanswered = script.map_or(Duration::ZERO, |_| unanswered + BETWEEN_LOOKS);
        if let Some(actor) = script.filter(|_| unanswered == STANDSTILL) {
            let (name, seconds) = (model.name(actor), STANDSTILL.as_secs());
            warn(format!(
                "`{name}` has been in one call of Lua's library for {seconds} s; does a pattern or a sort's comparison never end?"
            ));
        }
        interrupt.nudge();
        std::thread::sleep(BETWEEN_LOOKS);
    }
}
