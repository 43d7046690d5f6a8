//! A run of a whole model that the explorer takes one rung at a time, and can save and go back to.
//!
//! It is an executor with a ladder of its own, as an island is. So the explorer sees the very rules that a run follows.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tryst_common::fingerprint::Fingerprint;
use tryst_common::habits::{Habit, Habits};
use tryst_common::hash;
use tryst_common::model::{ActorId, Model};
use tryst_common::results::{Closing, Cutoff, End, Failure, PUBLISHED};
use tryst_common::rungs::{Instant, Pending, Rung};
use tryst_common::saved::{Pieces, SavedRun};
use tryst_common::setup::Setup;
use tryst_common::time::Ticks;
use tryst_common::wire::Census;
use tryst_semantics::guide::{Guide, History};
use tryst_semantics::ladder::{Halt, Ladder, RoundStep};
use tryst_semantics::metro::Solver;
use tryst_semantics::monitor::{Evaluate, Monitor};

use crate::executor::{Executor, StoredScript};
use crate::interrupt::Interrupt;
pub use crate::kernel::{DrawGuide, Drawn, Figures, View};
use crate::random::take_has_drawn;
use crate::registry::Registry;

/// Makes the solvers of the user's own, for one run.
pub type NewSolvers = Box<dyn Fn() -> Vec<Box<dyn Solver>>>;

/// All that a stepper needs to go on from a quiescence. Only the build of tryst that made it can read it.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    run: SavedRun,
    scripts: Vec<Option<Arc<StoredScript>>>,
    instant: Instant,
    has_used_ladder: bool,
    history: Option<History>,
    monitor: Monitor,
}

impl Snapshot {
    /// Roughly the bytes that it takes. Scripts that it may share with others count in part.
    pub fn weight(&self) -> usize {
        let scripts: usize = self.scripts.iter().flatten().map(|script| script.weight()).sum();
        size_of::<Self>() + self.run.share.pieces.weight() + size_of_val(&*self.scripts) + scripts / 8
    }
}

/// What the end of a run leaves, from which its outcome is made.
pub struct Closed {
    /// The model, with the actors that were created.
    pub model: Arc<Model>,
    /// Why it ended.
    pub end: End,
    /// The last time.
    pub time: Ticks,
    /// The failure that ended it, if one did.
    pub failure: Option<Failure>,
    /// How its processes stood.
    pub census: Census,
    /// Its iterations, and the events that they notified.
    pub iterations_and_events: [u64; 2],
    /// What its actors left.
    pub closing: Closing,
    /// How its properties stood.
    pub monitor: Monitor,
}

/// See the module.
pub struct Stepper {
    setup: Setup,
    executor: Executor,
    ladder: Ladder,
    new_solvers: NewSolvers,
    /// The work that the kernel has at the present quiescence.
    pending: Pending,
    /// Whether the ladder may hold more than contenders.
    has_used_ladder: bool,
    /// By group: whether its actors can be saved.
    is_saved: Vec<bool>,
    has_solvers: bool,
    evaluate: Box<Evaluate>,
    /// How the model's properties stand.
    pub monitor: Monitor,
    /// How many values have been published for the properties since the last rewind.
    pub published: u64,
    /// How many rounds since the last rewind have had a process that was out of fuel.
    pub refuellings: u64,
}

impl Stepper {
    /// `setup` must have one node, and a model with a schedule. Call [`Self::rewind`] first.
    pub fn new(
        setup: Setup,
        registry: &Registry,
        new_solvers: NewSolvers,
        memory_cap: usize,
    ) -> Result<Self> {
        let model = &setup.model;
        let solvers = new_solvers();
        Ok(Self {
            executor: Executor::new(&setup, 0, registry, Interrupt::default(), memory_cap)?,
            has_solvers: !solvers.is_empty(),
            ladder: Ladder::new(model.clone(), 1, &[], solvers),
            new_solvers,
            pending: Pending::default(),
            has_used_ladder: false,
            is_saved: model.groups.iter().map(|group| registry.unsaved(group).is_none()).collect(),
            evaluate: registry.conditions(model),
            monitor: Monitor::default(),
            published: 0,
            refuellings: 0,
            setup,
        })
    }

    /// Gives the runs that start from time 0 another seed.
    pub fn set_seed(&mut self, seed: u64) {
        if self.setup.model.seed != seed {
            Arc::make_mut(&mut self.setup.model).seed = seed;
            self.has_used_ladder = true;
        }
    }

    /// Goes back to a snapshot, or to before any actor has run, with fresh guides. From there, the first
    /// [`Self::step`] starts the actors.
    pub fn rewind(&mut self, snapshot: Option<&Snapshot>, keeps_history: bool) -> Result<()> {
        let has_used_ladder = snapshot.is_some_and(|snapshot| snapshot.has_used_ladder);
        self.executor.rewind(&self.setup, snapshot.map(|snapshot| (&snapshot.run, &*snapshot.scripts)))?;
        if self.has_used_ladder || has_used_ladder || self.has_solvers {
            self.ladder = Ladder::new(self.setup.model.clone(), 1, &[], (self.new_solvers)());
        }
        if let Some(snapshot) = snapshot.filter(|_| has_used_ladder) {
            self.ladder.restore(&snapshot.run, snapshot.run.edits.iter().cloned())?;
        }
        let instant = snapshot.map_or(Instant::default(), |snapshot| snapshot.instant);
        self.ladder.metro.lists_events = false;
        self.ladder.rungs = 0;
        let history = snapshot.and_then(|snapshot| snapshot.history.clone());
        *self.ladder.guide() =
            Guide { history: keeps_history.then(|| history.unwrap_or_default()), ..Guide::default() };
        self.ladder.rewind(instant);
        self.has_used_ladder = has_used_ladder;
        self.monitor =
            snapshot.map_or_else(|| Monitor::new(&self.setup.model), |snapshot| snapshot.monitor.clone());
        self.published = 0;
        self.refuellings = 0;
        let mut kernel = self.executor.kernel.borrow_mut();
        kernel.begin_instant(instant);
        kernel.take_rung(Rung::Start, &mut Vec::new());
        self.pending = if snapshot.is_some() { kernel.inform(&mut self.ladder) } else { Pending::default() };
        Ok(())
    }

    /// Picks the ladder's steps.
    pub fn guide(&mut self) -> &mut Guide {
        self.ladder.guide()
    }

    /// Lends out what decides the actors' draws.
    pub fn with_draws<T>(&mut self, act: impl FnOnce(&mut DrawGuide) -> T) -> T {
        act(self.executor.kernel.borrow_mut().draw_guide())
    }

    /// The model time.
    pub fn time(&self) -> Ticks {
        self.ladder.instant.time
    }

    /// How many rungs it has taken since the last rewind, as a schedule counts them.
    pub fn rungs(&self) -> u64 {
        self.ladder.rungs
    }

    /// Takes the next rung, and runs the actors up to the next quiescence. Gives the run's end if there is no rung.
    pub fn step(&mut self) -> Result<Option<End>> {
        if !self.executor.kernel.borrow().has_work() {
            self.refuellings += u64::from(self.pending.round);
            let rung = match self.ladder.climb(self.pending, self.setup.model.horizon()) {
                Ok(rung) => rung,
                Err(Halt::End(end)) => return Ok(Some(end)),
                Err(Halt::NoWork) if self.executor.kernel.borrow().census()[0] == 0 => {
                    return Ok(Some(End::Finished));
                }
                Err(Halt::NoWork) => return Ok(Some(End::Deadlock)),
                Err(Halt::Horizon(_) | Halt::LastInstant) => return Ok(Some(End::StopTime)),
            };
            self.ladder.metro.transitions.clear();
            self.executor.kernel.borrow_mut().begin_instant(self.ladder.instant);
            self.executor.take_rung(rung, std::mem::take(&mut self.ladder.decisions));
        }
        self.run_to_quiescence()?;
        let mut kernel = self.executor.kernel.borrow_mut();
        self.pending = kernel.inform(&mut self.ladder);
        self.has_used_ladder |= self.ladder.metro.proposals > 0 || !self.ladder.is_at_rest();
        self.monitor.check(kernel.model(), self.ladder.instant.time, &mut *self.evaluate);
        Ok(None)
    }

    fn run_to_quiescence(&mut self) -> Result<()> {
        loop {
            self.executor.run(usize::MAX);
            if let Some(reason) = self.executor.take_abort_reason() {
                bail!(reason);
            }
            let mut kernel = self.executor.kernel.borrow_mut();
            for item in kernel.take_output().into_iter().filter(|item| item.rank == PUBLISHED) {
                self.monitor.publish(item.actor, &item.name, &item.value);
                self.published += 1;
            }
            if !kernel.has_work() {
                return Ok(());
            }
        }
    }

    /// Whether the next step is sure to give the run's end.
    pub fn is_ending(&self) -> bool {
        self.ladder.is_ending()
    }

    /// Whether anything waits for a later time.
    pub fn awaits_time(&self) -> bool {
        let timers = self.executor.kernel.borrow().has_timer_after(self.time());
        timers || self.ladder.wake().is_some()
    }

    /// The steps that the next rung could take, if that is a round.
    pub fn round_steps(&mut self) -> Vec<RoundStep> {
        self.ladder.round_steps(self.pending)
    }

    /// Calls `visit` with each actor that could, at the present time, change what a waiting actor can do.
    pub fn each_partner(&self, actor: ActorId, visit: impl FnMut(ActorId)) {
        self.executor.kernel.borrow().each_partner(actor, visit);
    }

    /// Whether an actor takes every value, and in whatever order.
    pub fn is_absorbing(&self, actor: ActorId) -> bool {
        self.executor.kernel.borrow().is_absorbing(actor)
    }

    /// By actor: a hash of its operations so far.
    pub fn histories(&self) -> Vec<u64> {
        self.executor.kernel.borrow().histories().collect()
    }

    /// Whether others can tell that an actor has run only through a round, or once time has passed.
    pub fn is_sealed_off(&self, actor: ActorId) -> bool {
        self.executor.kernel.borrow().is_sealed_off(actor)
    }

    /// The habits that actors have shown since the last call.
    pub fn take_habits(&mut self) -> Habits {
        let mut habits = self.executor.kernel.borrow().take_habits();
        if take_has_drawn() {
            habits = habits.with(Habit::DrawsRandomly);
        }
        if self.has_used_ladder {
            habits = habits.with(Habit::KeepsHistory).with(Habit::AwaitsLowerRung);
        }
        habits
    }

    /// Whether it can be saved here.
    pub fn can_save(&mut self) -> bool {
        // A composite that is restored looks at its inside again, which is in place only between two times.
        let has_composites = self.setup.model.groups.iter().any(|group| group.csp_composite.is_some());
        let is_between_times = |stepper: &mut Self| {
            !stepper.pending.round && !stepper.pending.settle && stepper.round_steps().is_empty()
        };
        !self.has_solvers
            && self.ladder.is_at_rest()
            && !self.ladder.is_ending()
            && self.executor.can_save(&self.is_saved)
            && (!has_composites || is_between_times(self))
    }

    /// Adds all that bears on the run's future. It must be at a point where it [can be saved](Self::can_save).
    pub fn fingerprint(&mut self, view: &View, print: &mut Fingerprint) -> Result<()> {
        self.executor.fingerprint(view, print)?;
        self.monitor.fingerprint(&self.setup.model, self.time(), print);
        if self.has_used_ladder {
            let mut pieces = Pieces::default();
            self.ladder.save(&mut pieces)?;
            let iterations = self.setup.model.iterations.map(|_| self.ladder.metro.iterations);
            print.whole(&(pieces, &self.ladder.edits, iterations))?;
        }
        Ok(())
    }

    /// Adds the way by which the run has come here, but not the order of its independent steps. Actors are deterministic
    /// but for their picks and draws, so that too stands for the state. The guide must keep a history.
    pub fn fingerprint_history(&mut self, print: &mut Fingerprint) {
        print.number(self.guide().history.as_ref().map_or(0, History::hash));
        for history in self.executor.kernel.borrow().histories() {
            print.number(hash::scramble(history));
        }
        print.number(self.time());
        print.number(self.ladder.metro.events);
        self.monitor.fingerprint(&self.setup.model, self.time(), print);
    }

    /// It must be at a point where it [can be saved](Self::can_save).
    pub fn save(&mut self) -> Result<Snapshot> {
        let (mut share, scripts) = self.executor.save_for_rewinding()?;
        if self.has_used_ladder {
            self.ladder.save(&mut share.pieces)?;
        }
        let Ladder { metro, edits, instant, .. } = &self.ladder;
        let run = SavedRun {
            time: instant.time,
            edits: edits.clone(),
            iterations: metro.iterations,
            events: metro.events,
            share,
            ..SavedRun::default()
        };
        Ok(Snapshot {
            run,
            scripts,
            instant: *instant,
            has_used_ladder: self.has_used_ladder,
            history: self.guide().history.clone(),
            monitor: self.monitor.clone(),
        })
    }

    /// Ends the run. Only a rewind can follow.
    pub fn close(&mut self, end: End) -> Closed {
        let model = self.ladder.model.clone();
        let time = if end == End::StopTime { model.horizon() - 1 } else { self.time() };
        self.executor.fetch_all();
        self.ladder.close(end, time);
        let mut kernel = self.executor.kernel.borrow_mut();
        let [active, delayed] = kernel.census().map(|count| count as u64);
        kernel.enter(Instant::after_all_at(time));
        kernel.apply(self.ladder.decisions.drain(..).map(|(_, decision)| decision).collect());
        drop(kernel);
        let mut closing = self.executor.close(Cutoff::new(&model, end, time), Ticks::MAX);
        self.ladder.metro.complete(&model, &mut closing, |_| true);
        for item in closing.output.iter().filter(|item| item.rank == PUBLISHED) {
            self.monitor.publish(item.actor, &item.name, &item.value);
        }
        self.monitor.check(&model, time, &mut *self.evaluate);
        Closed {
            end,
            time,
            failure: self.ladder.failure.take(),
            census: Census { active, blocked: active.saturating_sub(delayed), delayed },
            iterations_and_events: [self.ladder.metro.iterations, self.ladder.metro.events],
            closing,
            monitor: std::mem::take(&mut self.monitor),
            model,
        }
    }
}
