//! The jobs that a task or a frame has been given and has not finished, and the figures on them.
//!
//! Releases by time are entered late, when the actor next looks. That gives the same result, because only the
//! actor itself takes jobs out. Messages are entered as they come, by a second task of the actor.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Error;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_node::api::{Actor, Choice, ExactTime, FIRE_BEGIN, OpenAges, Random, SamplesHandle, Signal, Value};

use super::activation::Activation;

/// The most jobs that may wait, and the most releases that may fall within one job.
const MOST_JOBS: usize = 10_000_000;

/// One release. Its times are in ticks.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// How many releases came before it, lost ones too.
    pub number: u64,
    pub released: i128,
    pub due: Option<i128>,
    /// The value that released it, or nil.
    pub message: Value,
}

/// How a job has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Done,
    /// It was given up at its deadline, before or after it had started.
    Aborted {
        has_started: bool,
    },
}

struct Queue {
    activation: Activation,
    period: ExactTime,
    deadline: Option<ExactTime>,
    state: Releases,
}

/// All of a backlog that changes.
#[derive(Serialize, Deserialize)]
pub struct Releases {
    /// The time of the next release by time, before its jitter and with it.
    nominal: ExactTime,
    next: Option<ExactTime>,
    random: Random,
    timed_releases: u64,
    releases: u64,
    /// The first is the job that is under way.
    pending: VecDeque<Job>,
    /// The first job has been proposed, so its resource counts it.
    is_proposed: bool,
    /// Lost releases that are not in the statistics yet.
    lost: u64,
    /// Wakes the actor's body, which has no job.
    wake: Option<Signal>,
    /// Whether values at the port `in` release jobs.
    is_listening: bool,
}

impl Queue {
    fn plan_next(&mut self, actor: &Actor) -> Result<()> {
        if self.activation.period.is_none() || self.state.timed_releases == self.activation.count {
            self.state.next = None;
            return Ok(());
        }
        let [gap, jitter] = [&self.activation.gap, &self.activation.jitter].map(|time| {
            time.as_ref()
                .map_or(Ok(ExactTime::ZERO), |time| actor.to_exact(time.draw(&mut self.state.random)))
        });
        self.state.nominal += gap?;
        // Jitter above the period must not put releases out of order.
        self.state.next = self.state.next.max(Some(self.state.nominal + jitter?));
        Ok(())
    }

    /// Enters the releases by time up to this tick.
    fn catch_up(&mut self, actor: &Actor, tick: i128) -> Result<()> {
        let mut entered = 0;
        while let Some(release) = self.state.next.filter(|release| release.nearest_tick() <= tick) {
            entered += 1;
            ensure!(
                entered <= MOST_JOBS,
                "it was released more than {MOST_JOBS} times during one job; is its period right?"
            );
            let due = self.deadline.map(|deadline| (release + deadline).nearest_tick());
            self.enter(release.nearest_tick(), due, Value::Nil)?;
            self.state.timed_releases += 1;
            self.state.nominal += self.period;
            self.plan_next(actor)?;
        }
        Ok(())
    }

    fn enter(&mut self, released: i128, due: Option<i128>, message: Value) -> Result<()> {
        ensure!(
            self.state.pending.len() < MOST_JOBS,
            "it has {MOST_JOBS} unfinished jobs; set `max_pending`, or shorten the run"
        );
        if self.activation.max_pending.is_some_and(|most| self.state.pending.len() as u64 >= most) {
            self.state.lost += 1;
        } else {
            self.state.pending.push_back(Job { number: self.state.releases, released, due, message });
        }
        self.state.releases += 1;
        Ok(())
    }
}

/// Enters a job for each value that comes in at the port `in`.
async fn listen(mut actor: Actor, queue: Rc<RefCell<Queue>>) -> Result<()> {
    loop {
        actor.idle();
        // The actor's body saves the queue.
        let message = match actor.recv("in").await {
            Ok(message) => message,
            Err(error) => {
                actor.save(error, &())?;
                continue;
            }
        };
        let now = i128::from(actor.tick());
        let mut queue = queue.borrow_mut();
        queue.catch_up(&actor, now)?;
        let due = queue.deadline.map(|deadline| now + deadline.nearest_tick());
        queue.enter(now, due, message)?;
        if let Some(wake) = queue.state.wake.take() {
            actor.set(&wake);
        }
    }
}

/// An actor with its unfinished jobs. As the run ends, those go into its statistics.
pub struct Backlog {
    pub actor: Actor,
    queue: Rc<RefCell<Queue>>,
    responses: SamplesHandle,
    misses: SamplesHandle,
    /// The samples `lost` and `aborted`, if its settings can lead to those.
    losses: Option<SamplesHandle>,
    abortions: Option<SamplesHandle>,
    /// The `missed` of its resource, which never sees a job that is lost or that does not start.
    misses_of_resource: Option<SamplesHandle>,
}

impl Backlog {
    /// `saved` is from [`Self::save`], if the run starts from a checkpoint.
    pub fn start(
        mut actor: Actor,
        activation: &Activation,
        may_abort: bool,
        saved: Option<Releases>,
    ) -> Result<Self> {
        let is_listening = saved.as_ref().map_or(actor.width("in") > 0, |saved| saved.is_listening);
        ensure!(
            is_listening || activation.period.is_some(),
            "nothing activates it; give it a `period`, or a channel into its port `in`"
        );
        let mut queue = Queue {
            activation: activation.clone(),
            period: actor.to_exact(activation.period.unwrap_or(0.0))?.max(ExactTime::SHORTEST),
            deadline: activation.deadline.map(|deadline| actor.to_exact(deadline)).transpose()?,
            state: Releases {
                nominal: actor.to_exact(activation.offset)?,
                next: None,
                random: actor.stream("releases"),
                timed_releases: 0,
                releases: 0,
                pending: VecDeque::new(),
                is_proposed: false,
                lost: 0,
                wake: None,
                is_listening,
            },
        };
        match saved {
            Some(saved) => queue.state = saved,
            None => queue.plan_next(&actor)?,
        }
        let queue = Rc::new(RefCell::new(queue));
        if is_listening {
            let queue = queue.clone();
            actor.spawn(|actor| listen(actor, queue))?;
        }
        let own = |figure: &str| actor.samples_handle(&format!("{}.{figure}", actor.name()));
        let resource = actor.server_of(FIRE_BEGIN);
        Ok(Self {
            responses: own("response"),
            misses: own("missed"),
            losses: activation.max_pending.map(|_| own("lost")),
            abortions: may_abort.then(|| own("aborted")),
            misses_of_resource: resource.map(|resource| actor.samples_handle(&format!("{resource}.missed"))),
            actor,
            queue,
        })
    }

    /// As [`Actor::save`], with the backlog's own state before the `rest`.
    pub fn save(&mut self, error: Error, rest: impl Serialize) -> Result<()> {
        self.actor.save(error, &(&self.queue.borrow().state, rest))
    }

    pub fn now(&self) -> i128 {
        self.actor.tick().into()
    }

    /// Whether a job is unfinished though its deadline was before this tick.
    pub fn is_late_at(&self, tick: i128) -> bool {
        self.queue.borrow().state.pending.front().is_some_and(|job| job.due.is_some_and(|due| due < tick))
    }

    /// Waits for the next job, which the caller must propose at once. `None` if there will be no more.
    pub async fn next_job(&mut self) -> Result<Option<Job>> {
        loop {
            self.queue.borrow_mut().catch_up(&self.actor, self.now())?;
            self.count_lost()?;
            let (first, next, is_listening) = {
                let queue = self.queue.borrow();
                (queue.state.pending.front().cloned(), queue.state.next, queue.state.is_listening)
            };
            if first.is_some() {
                self.queue.borrow_mut().state.is_proposed = true;
                return Ok(first);
            }
            match next {
                _ if is_listening => self.await_message_or(next).await?,
                Some(release) => self.actor.delay_until(release).await?,
                None => return Ok(None),
            }
        }
    }

    async fn await_message_or(&mut self, release: Option<ExactTime>) -> Result<()> {
        if self.actor.is_resuming() {
            return self.actor.choose(Choice::new()).await.map(drop);
        }
        let wake = self.actor.signal();
        self.queue.borrow_mut().state.wake = Some(wake.clone());
        let timeout = release.map(|release| self.actor.to_duration(release.nearest_tick() - self.now()));
        self.actor.idle();
        self.actor.choose(Choice::new().wait(&wake).timeout(timeout)).await?;
        Ok(())
    }

    /// Takes the first job out, and counts it.
    pub fn finish(&mut self, job: &Job, ending: Ending) -> Result<()> {
        let now = self.now();
        // A release at this very time finds the job gone.
        self.queue.borrow_mut().catch_up(&self.actor, now - 1)?;
        self.queue.borrow_mut().state.pending.pop_front();
        self.queue.borrow_mut().state.is_proposed = false;
        let is_aborted = ending != Ending::Done;
        if !is_aborted {
            let response = self.actor.to_duration(now - job.released);
            self.actor.add_sample(&self.responses, response)?;
        }
        let is_missed = job.due.map(|due| is_aborted || now > due);
        let is_unseen = ending == Ending::Aborted { has_started: false };
        let samples = [
            (Some(&self.misses), is_missed),
            (self.losses.as_ref(), Some(false)),
            (self.abortions.as_ref(), Some(is_aborted)),
            (self.misses_of_resource.as_ref(), is_unseen.then_some(true)),
        ];
        for (samples, is_so) in samples {
            if let Some((samples, is_so)) = samples.zip(is_so) {
                self.actor.add_sample(samples, u8::from(is_so).into())?;
            }
        }
        Ok(())
    }

    /// The statistics in which a lost release counts as 1.
    fn samples_of_loss(&self) -> Vec<SamplesHandle> {
        let has_deadline = self.queue.borrow().deadline.is_some();
        let misses = [&self.misses].into_iter().chain(&self.misses_of_resource).filter(|_| has_deadline);
        self.losses.iter().chain(misses).cloned().collect()
    }

    fn count_lost(&mut self) -> Result<()> {
        let lost = std::mem::take(&mut self.queue.borrow_mut().state.lost);
        if lost > 0 {
            for samples in self.samples_of_loss() {
                (0..lost).try_for_each(|_| self.actor.add_sample(&samples, 1.0))?;
            }
        }
        Ok(())
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        let Some(end) = self.actor.run_end() else { return };
        let end_tick = i128::from(end.tick());
        // If there are too many jobs to enter, those that fit already show the overload.
        self.queue.borrow_mut().catch_up(&self.actor, end_tick).ok();
        let queue = self.queue.borrow();
        for samples in self.samples_of_loss() {
            end.add_repeated(&samples, 1.0, queue.state.lost);
        }
        let resource = self.actor.server_of(FIRE_BEGIN);
        let responses_of_resource =
            resource.map(|name| self.actor.samples_handle(&format!("{name}.response")));
        for (position, job) in queue.state.pending.iter().enumerate() {
            let age = OpenAges::aged(self.actor.to_duration(end_tick - job.released));
            let missed = job.due.is_some_and(|due| due < end.missed_before().into()).into();
            end.add_open(&self.responses, age);
            end.add_repeated(&self.misses, 1.0, missed);
            if let Some((responses, misses)) =
                responses_of_resource.as_ref().zip(self.misses_of_resource.as_ref())
                && (position > 0 || !queue.state.is_proposed)
            {
                end.add_open(responses, age);
                end.add_repeated(misses, 1.0, missed);
            }
        }
        let misses = queue.deadline.map(|_| &self.misses);
        for samples in [Some(&self.responses), misses, self.losses.as_ref(), self.abortions.as_ref()]
            .into_iter()
            .flatten()
        {
            end.always_report(samples);
        }
    }
}
