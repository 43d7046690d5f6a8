//! Tasks that release jobs. A job that is released before the last has ended waits for it.

use anyhow::{Context, Result};
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END};
use tryst_common::results::Cutoff;
use tryst_common::rounding::{Carry, Exact, end_of_tick, nearest_tick};
use tryst_common::stats::Open;
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_node::{Actor, Distribution, Kind, ParamError, Params, Proposal};

use super::{amount, positive};

struct Task {
    /// Releases are this far apart, and a sporadic task's a random `gap` more.
    period: f64,
    gap: Option<Distribution>,
    offset: f64,
    cost: Option<Distribution>,
    deadline: f64,
    priority: Option<f64>,
    count: u64,
    record: bool,
}

impl Task {
    fn read(params: &Params, period: &str) -> Result<Self> {
        let period = positive(params, period)?
            .context(ParamError::new(period, "it is missing; add it to the actor's `params`"))?;
        Ok(Self {
            period,
            gap: params.get("gap")?,
            offset: amount(params, "offset")?.unwrap_or(0.0),
            cost: params.get("cost")?,
            deadline: amount(params, "deadline")?.unwrap_or(period),
            priority: params.get("priority")?,
            count: params.get("count")?.unwrap_or(u64::MAX),
            record: params.get("record")?.unwrap_or(false),
        })
    }
}

/// A task's releases. Times are exact, in parts of a tick, so that rounding does not add up.
struct Releases {
    actor: Actor,
    task: Task,
    period: i128,
    deadline: i128,
    /// The release of the first job that has not ended, and how many there are from that one on.
    first: i128,
    left: u64,
    /// That job has been proposed, so its resource knows of it.
    is_proposed: bool,
}

impl Releases {
    fn draw_gap(&mut self) -> Result<i128> {
        let Some(gap) = &self.task.gap else { return Ok(0) };
        let gap = gap.draw(self.actor.random());
        Ok(self.actor.exact(gap)?.parts())
    }

    /// Goes on to the next job.
    fn step(&mut self) -> Result<()> {
        self.left -= 1;
        self.is_proposed = false;
        if self.left > 0 {
            self.first += self.period + self.draw_gap()?;
        }
        Ok(())
    }

    async fn run(&mut self) -> Result<()> {
        let [response, missed] = ["response", "missed"]
            .map(|figure| self.actor.samples_id(&format!("{}.{figure}", self.actor.name())));
        while self.left > 0 {
            let (released, due) = (nearest_tick(self.first), nearest_tick(self.first + self.deadline));
            let (actor, task) = (&mut self.actor, &self.task);
            let now = |actor: &Actor| i128::from(actor.ticks_now());
            let wait = released - now(actor);
            actor.delay(actor.duration(wait.max(0))).await?;
            if wait > 0 || actor.ticks_now() == 0 {
                actor.set_carry(Carry::at(self.first));
            }

            let cost = task.cost.as_ref().map(|cost| cost.draw(actor.random()));
            let terms = [
                ("time", cost),
                ("priority", task.priority),
                ("deadline", Some(actor.duration(due - now(actor)))),
            ];
            let terms = Value::table(terms.into_iter().filter_map(|(name, figure)| Some((name, figure?))));
            self.is_proposed = true;
            actor.propose(Proposal::from(FIRE_BEGIN).terms(terms).released(released as Ticks)).await?;
            actor.propose(FIRE_END).await?;

            let taken = actor.duration(now(actor) - released);
            actor.add_sample(response, taken);
            actor.add_sample(missed, u8::from(now(actor) > due).into());
            self.step()?;
            if self.task.record {
                self.actor.record("response", taken).await?;
            }
            if self.actor.width("out") > 0 {
                self.actor.send("out", self.actor.duration(released)).await?;
            }
        }
        Ok(())
    }

    /// The ages of up to `most` jobs that were released and have not ended, and how many of them have missed
    /// their deadlines. It steps past them.
    fn unfinished(&mut self, most: u64, cutoff: Cutoff) -> (Open, u64) {
        let (mut open, mut missed, mut left) = (Open::default(), 0, most.min(self.left));
        let end = end_of_tick(cutoff.time.into());
        while left > 0 && self.first <= end {
            // Without a gap there may be billions, so they are counted and not stepped through.
            let stretch = if self.task.gap.is_none() { left } else { 1 };
            let up_to =
                |time: i128| ((time - self.first).div_euclid(self.period) + 1).clamp(0, stretch.into());
            let released = up_to(end);
            let aged = up_to(end_of_tick(i128::from(cutoff.time) - 1));
            missed +=
                up_to(end_of_tick(i128::from(cutoff.missed_before) - 1) - self.deadline).min(released) as u64;
            if aged > 0 {
                let age = |job: i128| {
                    self.actor
                        .duration(i128::from(cutoff.time) - nearest_tick(self.first + job * self.period))
                };
                open.pool(Open {
                    count: aged as u64,
                    oldest: age(0),
                    sum: aged as f64 * (age(0) + age(aged - 1)) / 2.0,
                });
            }
            self.first += (released - 1) * self.period;
            self.left -= released as u64 - 1;
            left -= released as u64;
            if self.step().is_err() {
                self.left = 0;
                break;
            }
        }
        (open, missed)
    }
}

impl Drop for Releases {
    fn drop(&mut self) {
        let Some(cutoff) = self.actor.cutoff() else { return };
        let proposed = self.unfinished(self.is_proposed.into(), cutoff);
        let backlog = self.unfinished(u64::MAX, cutoff);
        let (mut kernel, pid) = self.actor.kernel_and_pid();
        let actor = kernel.actor_of(pid);
        for (open, missed) in [proposed, backlog] {
            kernel.add_unfinished(pid, actor, open, Some(missed));
        }
        // The resource has counted the job that it knows of, but not those behind it.
        if let Some((resource, _)) =
            kernel.resource_of(actor, FIRE_BEGIN).filter(|_| backlog.0.count + backlog.1 > 0)
        {
            kernel.add_unfinished(pid, resource, backlog.0, Some(backlog.1));
        }
        let name = kernel.model().name(actor);
        let response = kernel.samples_id(pid, &format!("{name}.response"));
        kernel.samples_mut(response).is_always_shown = true;
    }
}

async fn release(actor: Actor, task: Task) -> Result<()> {
    let [period, deadline, first] =
        [task.period, task.deadline, task.offset].map(|time| actor.exact(time).map(Exact::parts));
    let (period, deadline, first, left) = (period?.max(1), deadline?, first?, task.count);
    let mut releases = Releases { actor, task, period, deadline, first, left, is_proposed: false };
    releases.first += releases.draw_gap()?;
    releases.run().await
}

fn kind(name: &str, period: &'static str) -> Kind {
    let kind = Kind::configured(name, move |params| Task::read(&params.own(), period), release);
    let params = [period, "offset", "cost", "deadline", "priority", "count", "record"];
    kind.outputs(&["out?"]).params(&params).events(&[FIRE_BEGIN, FIRE_END])
}

pub fn periodic() -> Kind {
    kind("periodic", "period").about("A task that releases a job every period.")
}

pub fn sporadic() -> Kind {
    kind("sporadic", "min_gap").params(&["gap"]).about("A task that releases jobs at least a gap apart.")
}
