//! A run as the `tryst` command makes it in one process: its progress is shown, its memory is capped, and it uses
//! several threads if that pays.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use tryst_common::model;
use tryst_common::setup::Setup;
use tryst_common::wire::MOST_NODES;
use tryst_coordinator::Placement;
use tryst_node::{Interrupt, MemoryWatch, Watchdog};

use crate::director_loop::Plan;
use crate::model::{Model, ModelInternals};
use crate::replay::{AttemptEnd, Replay};
use crate::simulation::{DIRECTOR_MEMORY, Simulation};
use crate::spreading::Spreading;
use crate::standstill::WARN_AFTER;
use crate::threads;
use crate::watch::Watcher;

/// How often a watcher is shown the progress of a run on one thread.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);

/// A run in this process.
pub struct WatchedRun<'a> {
    /// What to run.
    pub model: &'a Model,
    /// How many threads to use. With `None` the run begins on one, and starts afresh on more if that pays.
    pub threads: Option<u32>,
    /// How to share the actors among a given number of threads.
    pub placement: Placement,
    /// Ends the run early.
    pub interrupt: Interrupt,
    /// Is shown the progress, even while a script keeps a node busy.
    pub watcher: &'a mut dyn Watcher,
    /// Is told of a script that cannot be suspended.
    pub warn: fn(String),
    /// Whether the progress has the time spent solving.
    pub times_solvers: bool,
}

/// How a [`WatchedRun`] has ended.
pub struct Finished {
    /// Its outcome.
    pub end: AttemptEnd,
    /// How many threads it ended on.
    pub threads: u32,
    /// How its actors were shared among those.
    pub placement: Placement,
    /// What limits its speed on several threads, if it was to use them.
    pub advice: Option<String>,
}

enum OnOneThread {
    Ended(Box<AttemptEnd>),
    /// Its checkpoint could not be loaded.
    NotRestored,
    /// It is to start afresh with this setup.
    Spreads(Setup),
}

impl WatchedRun<'_> {
    /// Runs the model to its end.
    pub fn run(mut self, replay: &mut Replay) -> Result<Finished> {
        let mut advice = None;
        if let Some(threads @ 2..) = self.threads {
            let plan = Plan::new(self.model, self.placement, threads);
            if plan.nodes() > 1 {
                return self.run_on_threads(plan, replay);
            }
            advice = plan.advice;
        }
        let cores =
            || thread::available_parallelism().map_or(1, |cores| (cores.get() as u32).min(MOST_NODES));
        loop {
            let spreading = self.threads.is_none().then(|| Spreading::new(self.model, cores())).flatten();
            match self.run_on_one_thread(spreading, replay)? {
                OnOneThread::Ended(end) => {
                    return Ok(Finished { end: *end, threads: 1, placement: self.placement, advice });
                }
                OnOneThread::NotRestored => {}
                OnOneThread::Spreads(setup) => {
                    self.placement = Placement::Auto;
                    let plan = Plan::of_setup(self.model, setup, true);
                    return self.run_on_threads(plan, replay);
                }
            }
        }
    }

    fn run_on_threads(self, plan: Plan, replay: &mut Replay) -> Result<Finished> {
        let mut plan = plan.watched_by(self.watcher);
        plan.times_solvers = self.times_solvers;
        let end = threads::run(self.model, &mut plan, &self.interrupt, replay)?;
        Ok(Finished { end, threads: plan.nodes(), placement: self.placement, advice: plan.advice })
    }

    fn run_on_one_thread(
        &mut self,
        mut spreading: Option<Spreading>,
        replay: &mut Replay,
    ) -> Result<OnOneThread> {
        let Self { model, interrupt, watcher, warn, .. } = self;
        let mut simulation = Simulation::without_pauses(model, interrupt.clone(), replay)?;
        if self.times_solvers {
            simulation.time_solvers();
        }
        let report = |why| eprintln!("error: {why}");
        let spec = model.spec().clone();
        let memory = MemoryWatch::start(
            model.script_memory,
            DIRECTOR_MEMORY,
            spec.clone(),
            vec![interrupt.clone()],
            report,
        );
        let watchdog = Watchdog::new(interrupt);
        let is_requested = Arc::new(AtomicBool::new(false));
        thread::spawn({
            let (flag, watchdog, warn) = (Arc::downgrade(&is_requested), watchdog.clone(), *warn);
            move || request_watching(&flag, &watchdog, &spec, warn)
        });
        // Following the output costs time, and is of use only to a run that may start again.
        let may_start_again = spreading.is_some() || replay.has_checkpoints();
        let output = loop {
            let observer = if may_start_again { &mut *replay } else { replay.observer() };
            let progress = match simulation.run_until_set(&is_requested, observer) {
                Ok(Some(progress)) => progress,
                ended => break ended.map(drop),
            };
            if let Err(error) = simulation.follow_checkpoints(replay) {
                break Err(error);
            }
            if watcher.on_progress(&progress) {
                watcher.on_busy_actors(simulation.busy_actors());
            }
            if let Some(setup) =
                spreading.as_mut().and_then(|spreading| spreading.consider(&progress, &watchdog))
                && !simulation.is_ending()
            {
                return Ok(OnOneThread::Spreads(setup));
            }
        };
        drop(memory);
        let director = simulation.into_director();
        if replay.discard_if_refused(&director) && !interrupt.is_raised() {
            return Ok(OnOneThread::NotRestored);
        }
        Ok(OnOneThread::Ended(Box::new(replay.finish(director, output)?)))
    }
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
