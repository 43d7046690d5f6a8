//! Processors, buses and memories. Each hands its rules to a scheduler, which has its `FIRE_BEGIN` meet a job
//! when that first gets a core, and its `FIRE_END` when the work is done.

use anyhow::{Result, ensure};
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END};
use tryst_common::scheduling::{Discipline, Rules};
use tryst_node::kernel::ProcessorMeters as Meters;
use tryst_node::{Actor, Kind, ParamError, Params};

use super::{amount, positive};

const MOST_CORES: u64 = 4096;
const DISCIPLINES: [(&str, Discipline); 5] = [
    ("fcfs", Discipline::FirstCome),
    ("round-robin", Discipline::RoundRobin),
    ("priority", Discipline::Priority),
    ("edf", Discipline::EarliestDeadline),
    ("tdma", Discipline::Slots),
];

/// Its parameters, before their durations are in ticks.
struct Resource {
    discipline: Discipline,
    cores: u32,
    is_preemptive: bool,
    quantum: Option<f64>,
    switch_cost: f64,
    slots: Vec<f64>,

    speed: Option<f64>,
    latency: f64,
    bandwidth: Option<f64>,
    power: f64,
    idle_power: f64,
    energy_per_unit: f64,
}

impl Resource {
    fn read(params: &Params, policy: &str, cores: &str) -> Result<Self> {
        // Among jobs of one priority, or with none, this is first come, first served.
        let discipline = params.word(policy, &DISCIPLINES)?.unwrap_or(Discipline::Priority);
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
            cores: count as u32,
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
        Ok(Rules {
            discipline: self.discipline,
            cores: self.cores,
            is_preemptive: self.is_preemptive,
            quantum: self.quantum.map(|quantum| actor.exact(quantum)).transpose()?,
            switch_cost: actor.exact(self.switch_cost)?,
            slots: self.slots.iter().map(|&length| actor.exact(length)).collect::<Result<_>>()?,
            speed: self.speed,
            latency: self.latency,
            bandwidth: self.bandwidth,
            energy_per_unit: self.energy_per_unit,
        })
    }
}

async fn serve(mut actor: Actor, resource: Resource) -> Result<()> {
    let meters = Meters::new(&actor, resource.cores, [resource.power, resource.idle_power]);
    actor.serve(resource.rules(&actor)?, meters).await
}

fn kind(name: &str, read: fn(&Params) -> Result<Resource>, params: &[&str]) -> Kind {
    let kind = Kind::configured(name, move |params| read(&params.own()), serve).scheduling();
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
