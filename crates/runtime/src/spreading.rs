//! Decides whether a run that has begun on one thread would end sooner if it started afresh on several.
//!
//! A short run never gets that far. For a longer one, another thread works out a placement and samples where the
//! work is, so that a run which stays as it is has lost nothing.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tryst_common::model::ActorId;
use tryst_common::progress::Progress;
use tryst_common::setup::Setup;
use tryst_coordinator::{MOST_ACTORS_OF_A_NODE, Placement};
use tryst_node::{Watchdog, memory_in_use};

use crate::model::{Model, ModelInternals};

/// The rest of a run must promise to take this many times as long as the part that would be done again.
const LEAST_REST: f64 = 8.0;
/// If a run's length cannot be told, it counts as long once it has taken this time.
const LONG_RUN: Duration = Duration::from_millis(250);
/// The least work that each thread must have in a window. It is well above what a window costs.
const LEAST_WORK_IN_A_WINDOW: f64 = 25e-6;
/// The greatest share of the work that one thread may have.
const GREATEST_SHARE: f64 = 0.7;
/// A run that starts afresh does not get all its memory back at once. So its cap must be this many times what it has.
const LEAST_HEADROOM: usize = 3;
const SAMPLES: usize = 100;
const SAMPLING_INTERVAL: Duration = Duration::from_micros(50);

/// Watches a run on one thread.
pub struct Spreading {
    model: Model,
    cores: u32,
    /// When the run began to be built.
    began: Instant,
    state: State,
}

enum State {
    /// Model time has not begun to move.
    Starting,
    /// The run's speed is measured from this progress on.
    Measuring(Instant, Progress),
    Planning(JoinHandle<Option<Setup>>),
    Decided,
}

/// How fast a run goes on one thread.
#[derive(Clone, Copy)]
struct Pace {
    seconds: f64,
    /// How far model time has moved in those seconds, and in how many steps.
    model_time: f64,
    steps: u64,
}

impl Spreading {
    /// `None` if this model is never spread unless the user asks for that.
    pub fn new(model: &Model, cores: u32) -> Option<Self> {
        let state = State::Starting;
        (cores > 1 && may_gain(model)).then(|| Self {
            model: model.clone(),
            cores,
            began: Instant::now(),
            state,
        })
    }

    /// Takes the run's progress, and gives the setup with which it should start afresh, once there is one.
    pub fn consider(&mut self, progress: &Progress, watchdog: &Watchdog) -> Option<Setup> {
        self.state = match std::mem::replace(&mut self.state, State::Decided) {
            State::Starting if progress.time > 0.0 => State::Measuring(Instant::now(), *progress),
            State::Measuring(since, then) => {
                let pace = Pace {
                    seconds: since.elapsed().as_secs_f64(),
                    model_time: progress.time - then.time,
                    steps: progress.time_deadlocks - then.time_deadlocks,
                };
                if !self.is_long(progress, pace) {
                    State::Measuring(since, then)
                } else {
                    let (model, cores, watchdog) = (self.model.clone(), self.cores, watchdog.clone());
                    let planner = thread::Builder::new().spawn(move || plan(&model, cores, pace, &watchdog));
                    planner.map_or(State::Decided, State::Planning)
                }
            }
            State::Planning(planner) if planner.is_finished() => {
                let has_room =
                    memory_in_use().is_none_or(|used| used <= self.model.script_memory / LEAST_HEADROOM);
                return planner.join().ok().flatten().filter(|_| has_room);
            }
            state => state,
        };
        None
    }

    /// Whether enough of the run is left to make up for starting afresh.
    fn is_long(&self, progress: &Progress, pace: Pace) -> bool {
        let (spec, elapsed) = (&self.model.spec, self.began.elapsed());
        match spec.stop_time.filter(|_| !spec.may_stop()) {
            _ if pace.model_time <= 0.0 => false,
            Some(stop_time) => {
                let rest = (spec.resolution.time(stop_time) - progress.time) / pace.model_time * pace.seconds;
                rest >= LEAST_REST * elapsed.as_secs_f64()
            }
            None => elapsed >= LONG_RUN,
        }
    }
}

/// Whether a model may be given threads that its user has not asked for.
pub fn may_gain(model: &Model) -> bool {
    let spec = &model.spec;
    // A trace is mostly output, which one thread sorts. A limit on iterations needs a second pass.
    (2..=MOST_ACTORS_OF_A_NODE).contains(&spec.actors.len())
        && spec.trace.is_none()
        && spec.iterations.is_none()
        && model.may_use_threads()
}

/// Whether the nodes are islands, and no `stop()` makes them run a second time.
pub fn takes_one_pass(setup: &Setup) -> bool {
    setup.islands.as_ref().is_some_and(|islands| islands.follows_stops || !setup.model.may_stop())
}

/// The setup with the most threads that can be kept busy, if that is more than one.
fn plan(model: &Model, cores: u32, pace: Pace, watchdog: &Watchdog) -> Option<Setup> {
    let sample = |_| {
        thread::sleep(SAMPLING_INTERVAL);
        watchdog.last_resumed()
    };
    let running: Vec<ActorId> = (0..SAMPLES).map(sample).collect();
    let fewer = |threads: &u32| (*threads > 2).then(|| threads.div_ceil(2));
    let setups =
        std::iter::successors(Some(cores), fewer).map(|threads| model.place(Placement::Auto, threads));
    // What cannot be spread over many threads cannot be spread over fewer.
    setups.take_while(|setup| setup.is_spread()).find(|setup| pays(setup, pace, &running))
}

fn pays(setup: &Setup, pace: Pace, running: &[ActorId]) -> bool {
    let Some(islands) = &setup.islands else { return false };
    let windows = (pace.model_time / setup.model.resolution.time(islands.lookahead)).min(pace.steps as f64);
    let mut samples = vec![0; setup.nodes as usize];
    for &actor in running {
        samples[setup.home(actor) as usize] += 1;
    }
    let greatest_share = samples.into_iter().max().map_or(1.0, |most| f64::from(most) / running.len() as f64);
    takes_one_pass(setup)
        && greatest_share <= GREATEST_SHARE
        && pace.seconds / f64::from(setup.nodes) >= LEAST_WORK_IN_A_WINDOW * windows
}
