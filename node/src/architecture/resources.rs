//! Processors, buses and memories. Each accepts a job at its `FIRE_BEGIN`, at once, and proposes
//! `FIRE_END` with the job's actor when the work is done.

use anyhow::{Context, Result, ensure};
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END, Name};
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::scheduler::{Discipline, Job, Rules, Scheduler};
use super::{amount, positive};
use crate::{Actor, Kind, Notified, ParamError, Params, Proposal};

const MOST_CORES: u64 = 4096;
const DISCIPLINES: [(&str, Discipline); 5] = [
    ("fcfs", Discipline::FirstCome),
    ("round-robin", Discipline::RoundRobin),
    ("priority", Discipline::Priority),
    ("edf", Discipline::EarliestDeadline),
    ("tdma", Discipline::Slots),
];

/// A job takes `latency + time / speed + size / bandwidth`.
struct Resource {
    discipline: Discipline,
    cores: usize,
    is_preemptive: bool,
    quantum: Option<f64>,
    switch_cost: f64,
    slots: Vec<f64>,
    /// Only a processor has one, and only a processor needs each job's `time`.
    speed: Option<f64>,
    latency: f64,
    bandwidth: Option<f64>,
    power: f64,
    idle_power: f64,
    energy_per_unit: f64,
}

impl Resource {
    fn read(params: &Params, policy: &str, cores: &str) -> Result<Self> {
        let discipline = params.word(policy, &DISCIPLINES)?.unwrap_or(Discipline::FirstCome);
        let (count, slots) =
            (params.get::<u64>(cores)?.unwrap_or(1), params.get::<Vec<f64>>("slots")?.unwrap_or_default());
        ensure!(
            (1..=MOST_CORES).contains(&count),
            ParamError::new(cores, format!("it must be from 1 to {MOST_CORES}"))
        );
        let pairing = format!("a list of lengths goes with `{policy} = \"tdma\"`, and only with that");
        ensure!(slots.is_empty() != (discipline == Discipline::Slots), ParamError::new("slots", pairing));
        ensure!(
            slots.iter().all(|&length| length > 0.0),
            ParamError::new("slots", "each length must be above 0")
        );
        let figure = |name| amount(params, name).map(Option::unwrap_or_default);
        Ok(Self {
            discipline,
            cores: count as usize,
            is_preemptive: false,
            quantum: positive(params, "quantum")?,
            switch_cost: figure("switch_cost")?,
            slots,
            speed: None,
            latency: figure("latency")?,
            bandwidth: positive(params, "bandwidth")?,
            power: figure("power")?,
            idle_power: figure("idle_power")?,
            energy_per_unit: figure("energy_per_unit")?,
        })
    }

    fn rules(&self, actor: &Actor) -> Result<Rules> {
        let length = |duration: f64| actor.ticks(duration).map(|ticks| ticks.max(1));
        let mut slot_ends = Vec::<Ticks>::new();
        for &slot in &self.slots {
            slot_ends.push(length(slot)?.saturating_add(slot_ends.last().copied().unwrap_or(0)));
        }
        let (quantum, switch_cost) = (self.quantum.map(length).transpose()?, actor.ticks(self.switch_cost)?);
        Ok(Rules {
            discipline: self.discipline,
            cores: self.cores,
            is_preemptive: self.is_preemptive,
            quantum,
            switch_cost,
            slot_ends,
        })
    }

    fn job(&self, actor: &Actor, task: Name, Notified { value, terms, .. }: &Notified) -> Result<Job> {
        let term = |name| terms.get(name).and_then(Value::as_float);
        let lacks =
            |name| format!("`{task}` has no `{name}`; add one to its mapping line or to the cost table");
        ensure!(self.speed.is_none() || term("time").is_some(), lacks("time"));
        let own_size = if let Value::Text(bytes) = value {
            Some(bytes.len() as f64)
        } else {
            value.get("size").and_then(Value::as_float)
        };
        let size = term("size")
            .or(own_size.filter(|_| term("time").is_none()))
            .unwrap_or(term("time").map_or(1.0, |_| 0.0));
        let work = term("time").unwrap_or(0.0) / self.speed.unwrap_or(1.0)
            + self.bandwidth.map_or(0.0, |rate| size / rate);
        let slot = if self.slots.is_empty() { 0.0 } else { term("slot").with_context(|| lacks("slot"))? };
        Ok(Job {
            left: actor.ticks(self.latency + work).with_context(|| format!("the job of `{task}`"))?,
            arrived: actor.ticks_now(),
            priority: term("priority").unwrap_or(0.0),
            deadline: term("deadline")
                .map(|left| actor.signed_ticks(left))
                .transpose()?
                .map(|left| left + i128::from(actor.ticks_now())),
            slot: if slot.fract() == 0.0 { slot as usize } else { usize::MAX },
            energy: term("energy").unwrap_or(0.0) + size * self.energy_per_unit,
            task,
        })
    }
}

/// The names of a resource's statistics.
struct Meters {
    utilisation: String,
    response: String,
    missed: String,
    energy: [String; 2],
}

impl Meters {
    fn new(name: &str) -> Self {
        let [utilisation, response, missed, energy] =
            ["utilisation", "response", "missed", "energy"].map(|figure| format!("{name}.{figure}"));
        Self { utilisation, response, missed, energy: [energy, "energy".to_owned()] }
    }

    fn load(&self, actor: &mut Actor, resource: &Resource, busy: usize) -> Result<()> {
        actor.level(&self.utilisation, busy as f64 / resource.cores as f64)?;
        let power = busy as f64 * resource.power + (resource.cores - busy) as f64 * resource.idle_power;
        let mut names = self.energy.iter().filter(|_| resource.power + resource.idle_power > 0.0);
        names.try_for_each(|name| actor.level(name, power))
    }

    fn done(&self, actor: &mut Actor, job: &Job) -> Result<()> {
        let now = actor.ticks_now();
        actor.observe(&self.response, actor.duration((now - job.arrived).into()))?;
        if let Some(deadline) = job.deadline {
            actor.observe(&self.missed, f64::from(u8::from(i128::from(now) > deadline)))?;
        }
        self.energy.iter().filter(|_| job.energy > 0.0).try_for_each(|name| actor.spend(name, job.energy))
    }
}

/// A zero timeout ends only once all else at this time has happened, so the resource waits for one
/// before each decision, and sees every job that arrives at the same time.
async fn serve(mut actor: Actor, resource: Resource) -> Result<()> {
    let (mut scheduler, meters) = (Scheduler::new(resource.rules(&actor)?), Meters::new(&actor.name()));
    let (mut finished, mut is_settled) = (Vec::<Name>::new(), true);
    loop {
        if is_settled {
            scheduler.dispatch();
            meters.load(&mut actor, &resource, scheduler.busy_cores())?;
        }
        if scheduler.is_empty() && finished.is_empty() {
            actor.idle();
        }
        let timeout = if is_settled { scheduler.next_decision() } else { Some(0) };
        let mut proposal = Proposal::from(FIRE_BEGIN).mapped(true).serves(true).several(true);
        for task in &finished {
            proposal = proposal.event(FIRE_END).with(&**task);
        }
        let notified =
            actor.propose(proposal.timeout(timeout.map(|ticks| actor.duration(ticks.into())))).await?;
        is_settled = notified.is_empty() && timeout == Some(0);
        for job in scheduler.run_until(actor.ticks_now()) {
            is_settled = false;
            meters.done(&mut actor, &job)?;
            finished.extend((!finished.contains(&job.task)).then_some(job.task));
        }
        for event in &notified {
            let Some(task) = event.partner.clone() else { continue };
            if *event.event == *FIRE_END {
                finished.retain(|other| *other != task);
                continue;
            }
            let job = resource.job(&actor, task, event)?;
            ensure!(
                scheduler.can_run(&job),
                "the job of `{}` needs a `slot`, counted from 0, that is long enough for it",
                job.task
            );
            scheduler.add(job);
        }
    }
}

fn kind(name: &str, read: fn(&Params) -> Result<Resource>, params: &[&str]) -> Kind {
    let kind = Kind::configured(name, move |params| read(&params.own()), serve);
    kind.inputs(&[]).params(params).params(&["slots", "power", "idle_power"]).events(&[FIRE_BEGIN, FIRE_END])
}

pub fn processor() -> Kind {
    fn read(params: &Params) -> Result<Resource> {
        let resource = Resource::read(params, "policy", "cores")?;
        let pairing = "it goes with `policy = \"round-robin\"`, and only with that";
        ensure!(
            resource.quantum.is_some() == (resource.discipline == Discipline::RoundRobin),
            ParamError::new("quantum", pairing)
        );
        let speed = positive(params, "speed")?.or(Some(1.0));
        Ok(Resource { is_preemptive: params.get("preemptive")?.unwrap_or(true), speed, ..resource })
    }

    kind("processor", read, &["policy", "cores", "speed", "preemptive", "quantum", "switch_cost"])
        .about("Runs the firings that are mapped to it, under a scheduling policy.")
}

pub fn bus() -> Kind {
    let params = ["arbitration", "lanes", "bandwidth", "latency", "energy_per_unit"];
    kind("bus", |params| Resource::read(params, "arbitration", "lanes"), &params)
        .about("Carries the sends that are mapped to it.")
}

pub fn memory() -> Kind {
    let params = ["arbitration", "ports", "bandwidth", "latency", "energy_per_unit"];
    kind("memory", |params| Resource::read(params, "arbitration", "ports"), &params)
        .about("Serves the accesses that are mapped to it.")
}
