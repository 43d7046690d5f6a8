//! Runs the jobs of a `task`, step by step.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tryst_node::api::{
    AFFINITY, Actor, Choice, FIRE_BEGIN, FromValue, JobAccount, OpenAges, Proposal, SamplesHandle, Signal,
    Step, SteppedJob, Term, Terms, Value,
};

use super::backlog::{Backlog, Ending, Job};
use super::body::{Action, Peer, plan_job};
use super::chains::Chains;
use super::cost::Cost;
use super::logical_time::{Periods, run_clock};
use super::task_spec::{Communication, TaskSpec};

/// The events of a task that are set.
#[derive(Default)]
struct Events {
    set: BTreeSet<String>,
    /// Wakes a job that waits for one.
    wake: Option<Signal>,
}

/// Sets the event that each value at the port `events` names.
async fn listen(mut actor: Actor, events: Rc<RefCell<Events>>) -> Result<()> {
    loop {
        actor.idle();
        let name = String::from_value(&actor.recv("events").await?)?;
        let mut events = events.borrow_mut();
        events.set.insert(name);
        if let Some(wake) = events.wake.take() {
            actor.set(&wake);
        }
    }
}

/// What the job that is under way has gathered.
#[derive(Default)]
struct Progress {
    /// The events that release the locks that it holds.
    releases: Vec<String>,
    /// The ticks that it has waited for locks, and since when it waits for one now.
    lock_wait: i128,
    waits_for_lock_since: Option<i128>,
    /// The events that it has waited for. They are cleared as it ends.
    awaited: Vec<String>,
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

pub async fn run(mut actor: Actor, spec: Rc<TaskSpec>) -> Result<()> {
    let events = Rc::<RefCell<Events>>::default();
    if actor.width("events") > 0 {
        let events = events.clone();
        actor.spawn(|actor| listen(actor, events))?;
    }
    let chains = Rc::new(RefCell::new(Chains::of(&actor)?));
    let periods = (spec.communication == Communication::LogicalTime).then(Rc::<RefCell<Periods>>::default);
    if let Some(periods) = periods.clone() {
        ensure!(actor.width("in") == 0, "under \"let\" only its period may activate it");
        let (spec, chains) = (spec.clone(), chains.clone());
        actor.spawn(|actor| run_clock(actor, spec, chains, periods))?;
    }
    let [preemptions, migrations, blocked] = ["preemptions", "migrations", "blocked"]
        .map(|figure| actor.samples_handle(&format!("{}.{figure}", actor.name())));
    let backlog = Backlog::start(actor, &spec.activation, spec.aborts)?;
    let progress = Progress::default();
    let mut terms = Terms::new()
        .with(Term::Time, 0.0)
        .with(Term::Priority, spec.priority)
        .with(Term::Threshold, spec.threshold);
    if !spec.affinity.is_nil() {
        terms.insert(AFFINITY, spec.affinity.clone());
    }
    let mut runner =
        Runner { backlog, spec, terms, events, chains, periods, progress, preemptions, migrations, blocked };
    while let Some(job) = runner.backlog.next_job().await? {
        runner.run_job(&job).await?;
    }
    Ok(())
}

impl Runner {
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

    async fn run_job(&mut self, job: &Job) -> Result<()> {
        let beginning = self.beginning(job);
        let Some(running) = self.actor().begin_job(beginning).await? else {
            return self.backlog.finish(job, Ending::Aborted { has_started: false });
        };
        if self.periods.is_none() {
            let mut chains = self.chains.borrow_mut();
            chains.sample(self.backlog.actor.tick());
            chains.take(&job.message, None);
        }
        let is_done = self.take_steps(job, &running).await?;
        if !is_done {
            running.step(self.actor(), Step::Abort, None).await?;
            while let Some(release) = self.progress.releases.pop() {
                self.actor().wait_for_event(&*release).await?;
            }
        } else if let Some(periods) = &self.periods {
            periods.borrow_mut().last_done = Some(job.number);
        }
        let account = running.end(self.actor()).await?;
        self.backlog
            .finish(job, if is_done { Ending::Done } else { Ending::Aborted { has_started: true } })?;
        self.close_account(account)?;
        if is_done { self.hand_on(job).await } else { Ok(()) }
    }

    fn close_account(&mut self, account: JobAccount) -> Result<()> {
        let Progress { lock_wait, awaited, .. } = std::mem::take(&mut self.progress);
        self.events.borrow_mut().set.retain(|event| !awaited.contains(event));
        let actor = &mut self.backlog.actor;
        actor.add_sample(&self.preemptions, account.preemptions as f64)?;
        actor.add_sample(&self.migrations, account.migrations as f64)?;
        actor.add_sample(&self.blocked, actor.to_duration(lock_wait + i128::from(account.blocked)))
    }

    /// Measures the chains that a finished job ends, and gives its output to `record` and to the port `out`.
    async fn hand_on(&mut self, job: &Job) -> Result<()> {
        if self.periods.is_none() {
            let samples = self.chains.borrow().samples.clone();
            self.chains.borrow_mut().measure(&mut self.backlog.actor, &samples)?;
        }
        if self.spec.records {
            let response = self.backlog.actor.to_duration(self.backlog.now() - job.released);
            self.actor().record("response", response).await?;
        }
        if self.actor().width("out") > 0 {
            let value = self.value_of(job);
            self.actor().send("out", value).await?;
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

    /// Takes all the job's steps. Gives `false` if it must be aborted instead, and so do the functions below.
    async fn take_steps(&mut self, job: &Job, running: &SteppedJob) -> Result<bool> {
        let spec = self.spec.clone();
        let mut plan = Vec::new();
        plan_job(&spec.body, job.number, self.actor().random(), &mut plan);
        plan.sort_by_key(|action| spec.communication.phase(action));
        for action in plan {
            if !self.act(job, running, action).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn act(&mut self, job: &Job, running: &SteppedJob, action: &Action) -> Result<bool> {
        match action {
            Action::Compute(cost) => return self.spend(job, running, cost, Step::Compute).await,
            Action::Yield => return self.step(job, running, Step::Yield).await,
            Action::Lock(lock) => return self.lock(job, running, lock).await,
            Action::Unlock(Peer { handle, .. }) => {
                self.progress.releases.retain(|release| release != handle);
                self.actor().wait_for_event(&**handle).await?;
            }
            Action::Access { label, memory_event, is_write, stall } => {
                if let Some(stall) = stall
                    && !self.spend(job, running, stall, Step::Stall).await?
                {
                    return Ok(false);
                }
                if self.actor().is_mapped(memory_event)
                    && !self.use_resource(job, running, (&**memory_event).into()).await?
                {
                    return Ok(false);
                }
                self.transfer(job, label, *is_write).await?;
            }
            Action::Offload { to, cost, spins } => {
                let time = cost.draw(None, self.actor().random())?;
                let terms = Terms::new().with(Term::Time, time).with(Term::Priority, self.spec.priority);
                let work = Proposal::from(&*to.handle).figures(terms).released(self.actor().tick());
                return Ok((!spins || self.step(job, running, Step::Spin).await?)
                    && self.use_resource(job, running, work).await?);
            }
            Action::Wait { events, is_any, spins } => {
                return self.wait(job, running, events, *is_any, *spins).await;
            }
            Action::Clear(events) => self.events.borrow_mut().set.retain(|event| !events.contains(event)),
            Action::Set(task, event) => self.actor().send(&task.handle, &**event).await?,
            Action::Activate(task) => {
                let value = self.value_of(job);
                self.actor().send(&task.handle, value).await?;
            }
        }
        Ok(true)
    }

    async fn step(&mut self, job: &Job, running: &SteppedJob, step: Step) -> Result<bool> {
        let timeout = self.timeout(job);
        running.step(self.actor(), step, timeout).await
    }

    async fn spend(
        &mut self,
        job: &Job,
        running: &SteppedJob,
        cost: &Cost,
        step: fn(f64) -> Step,
    ) -> Result<bool> {
        let time = cost.draw(running.processor(), self.actor().random())?;
        self.step(job, running, step(time)).await
    }

    /// After a wait: goes on only once the job has a core.
    async fn regain_core(&mut self, job: &Job, running: &SteppedJob) -> Result<bool> {
        self.step(job, running, Step::Compute(0.0)).await
    }

    /// Has a memory or another processor serve an event.
    async fn use_resource(&mut self, job: &Job, running: &SteppedJob, event: Proposal<'_>) -> Result<bool> {
        let event = event.timeout(self.timeout(job));
        let is_served = self.actor().wait_for_event(event).await?;
        // What has begun at another resource cannot be called back, so it may have run past the deadline.
        let is_late = self.spec.aborts && self.time_left(job).is_some_and(|left| left < 0.0);
        Ok(is_served && !is_late && self.regain_core(job, running).await?)
    }

    async fn transfer(&mut self, job: &Job, label: &Peer, is_write: bool) -> Result<()> {
        if self.periods.is_some() {
            return Ok(());
        }
        if is_write {
            let value = self.value_of(job);
            self.actor().send(&label.handle, value).await?;
        } else if !self.chains.borrow().is_empty() {
            // Only a chain makes any use of what a task reads.
            let value = self.actor().recv(&label.handle).await?;
            self.chains.borrow_mut().take(&value, Some(&label.name));
        }
        Ok(())
    }

    async fn lock(&mut self, job: &Job, running: &SteppedJob, lock: &Peer) -> Result<bool> {
        // A job that has just released a lock must not take the next before those that it has held up can run.
        if !self.step(job, running, Step::Reschedule).await? {
            return Ok(false);
        }
        let since = self.backlog.now();
        self.progress.waits_for_lock_since = Some(since);
        let taking = Proposal::from(&*lock.handle).timeout(self.timeout(job));
        let is_taken = self.actor().wait_for_event(taking).await?;
        self.progress.waits_for_lock_since = None;
        self.progress.lock_wait += self.backlog.now() - since;
        if is_taken {
            self.progress.releases.push(Peer::new("unlock", &lock.name).handle);
        }
        Ok(is_taken)
    }

    async fn wait(
        &mut self,
        job: &Job,
        running: &SteppedJob,
        names: &[String],
        is_any: bool,
        spins: bool,
    ) -> Result<bool> {
        self.progress.awaited.extend_from_slice(names);
        let is_over = |events: &RefCell<Events>| {
            let is_set = |name| events.borrow().set.contains::<String>(name);
            if is_any { names.iter().any(is_set) } else { names.iter().all(is_set) }
        };
        if spins && !self.step(job, running, Step::Spin).await? {
            return Ok(false);
        }
        while !is_over(&self.events) {
            let wake = self.actor().signal();
            self.events.borrow_mut().wake = Some(wake.clone());
            let choice = Choice::new().wait(&wake).timeout(self.timeout(job));
            if self.actor().choose(choice).await?.is_none() {
                return Ok(false);
            }
        }
        self.regain_core(job, running).await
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
