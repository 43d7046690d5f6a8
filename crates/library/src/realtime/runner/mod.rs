//! Runs the jobs of a `task`. `actions.rs` has the steps of one job.

mod actions;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_node::api::{
    AFFINITY, Actor, FIRE_BEGIN, FromValue, JobAccount, OpenAges, Proposal, SamplesHandle, Signal, Step,
    SteppedJob, Term, Terms, Value,
};

use self::actions::Place;
use super::backlog::{Backlog, Ending, Job};
use super::chains::Chains;
use super::logical_time::{Periods, run_clock};
use super::task_spec::{Communication, TaskSpec};

/// The events of a task that are set.
#[derive(Default, Serialize, Deserialize)]
struct Events {
    set: BTreeSet<String>,
    /// Wakes a job that waits for one.
    wake: Option<Signal>,
}

/// Sets the event that each value at the port `events` names.
async fn listen(mut actor: Actor, events: Rc<RefCell<Events>>) -> Result<()> {
    if let Some(saved) = actor.restored()? {
        events.replace(saved);
    }
    loop {
        actor.idle();
        match actor.recv("events").await {
            Ok(name) => {
                let mut events = events.borrow_mut();
                events.set.insert(String::from_value(&name)?);
                if let Some(wake) = events.wake.take() {
                    actor.set(&wake);
                }
            }
            Err(error) => actor.save(error, &*events)?,
        }
    }
}

/// What the job that is under way has gathered.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The events that release the locks that it holds.
    releases: Vec<String>,
    /// The ticks that it has waited for locks, and since when it waits for one now.
    lock_wait: i128,
    waits_for_lock_since: Option<i128>,
    /// The events that it has waited for. They are cleared as it ends.
    awaited: Vec<String>,
    place: Place,
}

/// A job that is under way, and how far it has come.
#[derive(Serialize, Deserialize)]
struct Current {
    job: Job,
    stage: Stage,
    /// `None` until its processor has started it.
    running: Option<SteppedJob>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Stage {
    Beginning,
    TakingSteps,
    Aborting,
    /// It has been aborted, and gives up its locks.
    Releasing,
    Ending {
        is_done: bool,
    },
    Sending,
}

struct Runner {
    backlog: Backlog,
    spec: Rc<TaskSpec>,
    /// The terms that all its jobs have.
    terms: Terms,
    events: Rc<RefCell<Events>>,
    chains: Rc<RefCell<Chains>>,
    /// Only under logical execution time.
    periods: Option<Rc<RefCell<Periods>>>,
    progress: Progress,
    preemptions: SamplesHandle,
    migrations: SamplesHandle,
    blocked: SamplesHandle,
}

/// What a task's body saves beside its backlog: whether it listens for events, its job, and what it shares with the
/// clock of logical execution time.
type Saved = (bool, Option<Current>, Progress, [Vec<Option<i64>>; 2], Option<Periods>);

pub async fn run(mut actor: Actor, spec: Rc<TaskSpec>) -> Result<()> {
    let (releases, saved): (_, Option<Saved>) = actor.restored()?.unzip();
    let events = Rc::<RefCell<Events>>::default();
    let has_events = saved.as_ref().map_or(actor.width("events") > 0, |saved| saved.0);
    if has_events {
        let events = events.clone();
        actor.spawn(|actor| listen(actor, events))?;
    }
    let chains = Rc::new(RefCell::new(Chains::of(&actor)?));
    let periods = (spec.communication == Communication::LogicalTime).then(Rc::<RefCell<Periods>>::default);
    if let Some(periods) = periods.clone() {
        ensure!(actor.width("in") == 0 || saved.is_some(), "under \"let\" only its period may activate it");
        let (spec, chains) = (spec.clone(), chains.clone());
        actor.spawn(|actor| run_clock(actor, spec, chains, periods))?;
    }
    let mut runner = Runner::new(
        Backlog::start(actor, &spec.activation, spec.aborts, releases)?,
        spec,
        events,
        chains,
        periods,
    );
    let mut current = None;
    if let Some((_, saved_job, progress, chains, periods)) = saved {
        current = saved_job;
        runner.progress = progress;
        runner.chains.borrow_mut().restore(chains);
        if let Some((own, saved)) = runner.periods.as_ref().zip(periods) {
            own.replace(saved);
        }
    }
    while let Err(error) = runner.run_jobs(&mut current).await {
        let Runner { backlog, progress, chains, periods, .. } = &mut runner;
        backlog.save(error, (has_events, &current, progress, chains.borrow().state(), periods))?;
    }
    Ok(())
}

impl Runner {
    fn new(
        backlog: Backlog,
        spec: Rc<TaskSpec>,
        events: Rc<RefCell<Events>>,
        chains: Rc<RefCell<Chains>>,
        periods: Option<Rc<RefCell<Periods>>>,
    ) -> Self {
        let actor = &backlog.actor;
        let [preemptions, migrations, blocked] = ["preemptions", "migrations", "blocked"]
            .map(|figure| actor.samples_handle(&format!("{}.{figure}", actor.name())));
        let mut terms = Terms::new()
            .with(Term::Time, 0.0)
            .with(Term::Priority, spec.priority)
            .with(Term::Threshold, spec.threshold);
        if !spec.affinity.is_nil() {
            terms.insert(AFFINITY, spec.affinity.clone());
        }
        let progress = Progress::default();
        Self { backlog, spec, terms, events, chains, periods, progress, preemptions, migrations, blocked }
    }

    fn actor(&mut self) -> &mut Actor {
        &mut self.backlog.actor
    }

    /// The time until the job's deadline, which is negative once that has passed.
    fn time_left(&self, job: &Job) -> Option<f64> {
        job.due.map(|due| self.backlog.actor.to_duration(due - self.backlog.now()))
    }

    /// How long the job may wait or work before it is aborted.
    fn timeout(&self, job: &Job) -> Option<f64> {
        self.time_left(job).filter(|_| self.spec.aborts).map(|left| left.max(0.0))
    }

    fn beginning(&self, job: &Job) -> Proposal<'static> {
        let terms = self.terms.clone().with(Term::Deadline, self.time_left(job));
        Proposal::from(FIRE_BEGIN).figures(terms).released(job.released as u64).timeout(self.timeout(job))
    }

    async fn run_jobs(&mut self, current: &mut Option<Current>) -> Result<()> {
        loop {
            let under_way = match current {
                Some(under_way) => under_way,
                None => {
                    let Some(job) = self.backlog.next_job().await? else { return Ok(()) };
                    current.insert(Current { job, stage: Stage::Beginning, running: None })
                }
            };
            self.run_job(under_way).await?;
            *current = None;
        }
    }

    async fn run_job(&mut self, Current { job, stage, running }: &mut Current) -> Result<()> {
        if *stage == Stage::Beginning {
            let beginning = self.beginning(job);
            *running = self.actor().begin_job(beginning).await?;
            if running.is_some() && self.periods.is_none() {
                let mut chains = self.chains.borrow_mut();
                chains.sample(self.backlog.actor.tick());
                chains.take(&job.message, None);
            }
            *stage = Stage::TakingSteps;
        }
        let Some(running) = running else {
            return self.backlog.finish(job, Ending::Aborted { has_started: false });
        };
        if *stage == Stage::TakingSteps {
            let is_done = self.take_steps(job, running).await?;
            if is_done && let Some(periods) = &self.periods {
                periods.borrow_mut().last_done = Some(job.number);
            }
            *stage = if is_done { Stage::Ending { is_done } } else { Stage::Aborting };
        }
        if *stage == Stage::Aborting {
            running.step(self.actor(), Step::Abort, None).await?;
            *stage = Stage::Releasing;
        }
        if *stage == Stage::Releasing {
            while let Some(release) = self.progress.releases.last() {
                self.backlog.actor.wait_for_event(&**release).await?;
                self.progress.releases.pop();
            }
            *stage = Stage::Ending { is_done: false };
        }
        if let Stage::Ending { is_done } = *stage {
            let account = running.clone().end(self.actor()).await?;
            self.backlog
                .finish(job, if is_done { Ending::Done } else { Ending::Aborted { has_started: true } })?;
            self.close_account(account)?;
            if !is_done {
                return Ok(());
            }
            self.measure(job).await?;
            if self.actor().width("out") == 0 {
                return Ok(());
            }
            *stage = Stage::Sending;
        }
        let value = self.value_of(job);
        self.actor().send("out", value).await
    }

    fn close_account(&mut self, account: JobAccount) -> Result<()> {
        let Progress { lock_wait, awaited, .. } = std::mem::take(&mut self.progress);
        self.events.borrow_mut().set.retain(|event| !awaited.contains(event));
        let actor = &mut self.backlog.actor;
        actor.add_sample(&self.preemptions, account.preemptions as f64)?;
        actor.add_sample(&self.migrations, account.migrations as f64)?;
        actor.add_sample(&self.blocked, actor.to_duration(lock_wait + i128::from(account.blocked)))
    }

    /// Measures the chains that a finished job ends, and gives its response time to `record`.
    async fn measure(&mut self, job: &Job) -> Result<()> {
        if self.periods.is_none() {
            let samples = self.chains.borrow().samples.clone();
            self.chains.borrow_mut().measure(&mut self.backlog.actor, &samples)?;
        }
        if self.spec.records {
            let response = self.backlog.actor.to_duration(self.backlog.now() - job.released);
            self.actor().record("response", response).await?;
        }
        Ok(())
    }

    /// What the job writes and sends.
    fn value_of(&self, job: &Job) -> Value {
        let chains = self.chains.borrow();
        let periods = self.periods.as_ref().map(|periods| periods.borrow());
        let samples =
            periods.as_ref().and_then(|periods| periods.inputs_of(job.number)).unwrap_or(&chains.samples);
        chains.value(self.backlog.actor.to_duration(job.released), samples)
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        let actor = &self.backlog.actor;
        let Some(end) = actor.run_end() else { return };
        if let Some(since) = self.progress.waits_for_lock_since {
            let waited = self.progress.lock_wait + i128::from(end.tick()) - since;
            end.add_open(&self.blocked, OpenAges::aged(actor.to_duration(waited)));
        }
        self.chains.borrow().close(actor, &end, self.backlog.is_late_at(end.missed_before().into()));
    }
}
