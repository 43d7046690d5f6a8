//! Periodic and sporadic tasks, which release jobs. A job that is released before the last has ended waits for it.

use anyhow::{Context, Result};
use tryst_node::api::{
    Actor, Distribution, ExactTime, FIRE_BEGIN, FIRE_END, Kind, OpenAges, ParamError, Params, Proposal,
    RunEnd, Term, Terms,
};

use crate::numbers::{non_negative, positive};

pub fn periodic() -> Kind {
    kind("periodic", "period").about("A task that releases a job every period.")
}

pub fn sporadic() -> Kind {
    kind("sporadic", "min_gap").params(&["gap"]).about("A task that releases jobs at least a gap apart.")
}

/// `period` is this kind's name for the parameter that gives the least time between releases.
fn kind(name: &str, period: &'static str) -> Kind {
    Kind::configured(name, move |params| Settings::read(&params.own(), period), run)
        .outputs(&["out?"])
        .params(&[period, "offset", "cost", "deadline", "priority", "count", "record"])
        .events(&[FIRE_BEGIN, FIRE_END])
        .saves_state()
}

struct Settings {
    /// Releases are this far apart, and a sporadic task's a random `gap` more.
    period: f64,
    gap: Option<Distribution>,
    offset: f64,
    cost: Option<Distribution>,
    /// Counted from a job's release.
    deadline: f64,
    priority: Option<f64>,
    count: u64,
    record: bool,
}

impl Settings {
    fn read(params: &Params, period: &str) -> Result<Self> {
        let period = positive(params, period)?
            .context(ParamError::new(period, "it is missing; add it to the actor's `params`"))?;
        Ok(Self {
            period,
            gap: params.get("gap")?,
            offset: non_negative(params, "offset")?.unwrap_or(0.0),
            cost: params.get("cost")?,
            deadline: non_negative(params, "deadline")?.unwrap_or(period),
            priority: params.get("priority")?,
            count: params.get("count")?.unwrap_or(u64::MAX),
            record: params.get("record")?.unwrap_or(false),
        })
    }
}

/// A running task. Its times are exact, so that rounding to ticks does not add up over many periods.
struct Task {
    actor: Actor,
    settings: Settings,
    period: ExactTime,
    deadline: ExactTime,
    /// The release time of the current job, which is the first that has not ended.
    release: ExactTime,
    /// The number of jobs that have not ended, counting the current one.
    jobs_left: u64,
    /// The current job has been proposed, so its processor knows of it.
    is_proposed: bool,
    /// The last job has ended, and its release time is being sent.
    is_sending: bool,
}

/// Jobs that were released and had not ended when the run did.
#[derive(Clone, Copy, Default)]
struct Unfinished {
    ages: OpenAges,
    /// How many of them have missed their deadlines.
    missed: u64,
}

async fn run(actor: Actor, settings: Settings) -> Result<()> {
    let period = actor.to_exact(settings.period)?.max(ExactTime::SHORTEST);
    let deadline = actor.to_exact(settings.deadline)?;
    let release = actor.to_exact(settings.offset)?;
    let jobs_left = settings.count;
    let mut task =
        Task { actor, settings, period, deadline, release, jobs_left, is_proposed: false, is_sending: false };
    let first_gap = task.draw_gap()?;
    task.release += first_gap;
    if let Some(saved) = task.actor.restored()? {
        (task.release, task.jobs_left, task.is_proposed, task.is_sending) = saved;
    }
    while let Err(error) = task.run_jobs().await {
        task.actor.save(error, &(task.release, task.jobs_left, task.is_proposed, task.is_sending))?;
    }
    Ok(())
}

impl Task {
    fn now(&self) -> i128 {
        self.actor.tick().into()
    }

    fn draw_gap(&mut self) -> Result<ExactTime> {
        let Some(gap) = &self.settings.gap else { return Ok(ExactTime::ZERO) };
        let gap = gap.draw(self.actor.random());
        self.actor.to_exact(gap)
    }

    fn next_job(&mut self) -> Result<()> {
        self.jobs_left -= 1;
        self.is_proposed = false;
        if self.jobs_left > 0 {
            let gap = self.draw_gap()?;
            self.release += self.period + gap;
        }
        Ok(())
    }

    /// The terms of the current job, whose deadline is at the tick `due`.
    fn draw_terms(&mut self, due: i128) -> Result<Terms> {
        Ok(Terms::new()
            .with(Term::Time, self.settings.cost.as_ref().map(|cost| self.actor.vary(cost)).transpose()?)
            .with(Term::Priority, self.settings.priority)
            .with(Term::Deadline, self.actor.to_duration(due - self.now())))
    }

    async fn run_jobs(&mut self) -> Result<()> {
        let name = self.actor.name();
        let responses = self.actor.samples_handle(&format!("{name}.response"));
        let misses = self.actor.samples_handle(&format!("{name}.missed"));
        if self.is_sending {
            self.send(0).await?;
        }
        while self.jobs_left > 0 {
            let released = self.release.nearest_tick();
            let due = (self.release + self.deadline).nearest_tick();
            let mut job = Proposal::new();
            if !self.is_proposed {
                self.actor.delay_until(self.release).await?;
                job = Proposal::from(FIRE_BEGIN).figures(self.draw_terms(due)?).released(released as u64);
                self.is_proposed = true;
            }
            self.actor.run_job(job).await?;

            let ended = self.now();
            let response = self.actor.to_duration(ended - released);
            self.actor.add_sample(&responses, response)?;
            self.actor.add_sample(&misses, u8::from(ended > due).into())?;
            self.next_job()?;
            if self.settings.record {
                self.actor.record("response", response).await?;
            }
            if self.actor.width("out") > 0 {
                self.send(released).await?;
            }
        }
        Ok(())
    }

    async fn send(&mut self, released: i128) -> Result<()> {
        self.is_sending = true;
        self.actor.send("out", self.actor.to_duration(released)).await?;
        self.is_sending = false;
        Ok(())
    }

    /// Counts up to `most` of the jobs that were released by the end of the run, and steps past them.
    fn count_unfinished(&mut self, most: u64, end: &RunEnd) -> Unfinished {
        let end_tick = i128::from(end.tick());
        let last_release = ExactTime::end_of_tick(end_tick);
        // A job that is released just as the run ends has not waited.
        let last_aged_release = ExactTime::end_of_tick(end_tick - 1);
        let last_missed_release = ExactTime::end_of_tick(i128::from(end.missed_before()) - 1) - self.deadline;
        let mut unfinished = Unfinished::default();
        let mut left = most.min(self.jobs_left);
        while left > 0 && self.release <= last_release {
            // Evenly spaced jobs may number billions, so they are counted all at once. With gaps it is one by one.
            let batch = if self.settings.gap.is_none() { left } else { 1 };
            let released_by = |time: ExactTime| {
                ((time - self.release).whole_periods(self.period) + 1).clamp(0, batch.into())
            };
            let released = released_by(last_release);
            let aged = released_by(last_aged_release);
            unfinished.missed += released_by(last_missed_release).min(released) as u64;
            if aged > 0 {
                let age = |job| {
                    self.actor.to_duration(end_tick - (self.release + self.period * job).nearest_tick())
                };
                let sum = aged as f64 * (age(0) + age(aged - 1)) / 2.0;
                unfinished.ages.pool(OpenAges { count: aged as u64, oldest: age(0), sum });
            }
            self.release += self.period * (released - 1);
            self.jobs_left -= released as u64 - 1;
            left -= released as u64;
            if self.next_job().is_err() {
                self.jobs_left = 0;
                break;
            }
        }
        unfinished
    }

    /// Adds jobs to the `response` and the `missed` of the task or the processor with this name.
    fn report(&self, end: &RunEnd, name: &str, jobs: Unfinished) {
        let responses = self.actor.samples_handle(&format!("{name}.response"));
        let misses = self.actor.samples_handle(&format!("{name}.missed"));
        end.add_open(&responses, jobs.ages);
        end.add_repeated(&misses, 1.0, jobs.missed);
        end.always_report(&misses);
    }
}

/// As the run ends, adds the jobs that have not ended to the statistics.
impl Drop for Task {
    fn drop(&mut self) {
        let Some(end) = self.actor.run_end() else { return };
        let proposed = self.count_unfinished(self.is_proposed.into(), &end);
        let backlog = self.count_unfinished(u64::MAX, &end);
        let name = self.actor.name();
        self.report(&end, &name, proposed);
        self.report(&end, &name, backlog);
        // The processor has counted the job that it knows of, but not those that wait behind it.
        if backlog.ages.count + backlog.missed > 0
            && let Some(processor) = self.actor.server_of(FIRE_BEGIN)
        {
            self.report(&end, &processor, backlog);
        }
        end.always_report(&self.actor.samples_handle(&format!("{name}.response")));
    }
}
