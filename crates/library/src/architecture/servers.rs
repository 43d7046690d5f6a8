//! Processors, buses and memories. Each reads its parameters into a [`Scheduling`], and a scheduler does the rest.

use anyhow::{Context, Result, bail, ensure};
use tryst_node::api::{
    Actor, CanBus, Discipline, FIRE_BEGIN, FIRE_END, Kind, ParamError, Params, Scheduling,
};

use crate::numbers::{non_negative, positive};

const DISCIPLINES: [(&str, Discipline); 5] = [
    ("fcfs", Discipline::FirstCome),
    ("round-robin", Discipline::RoundRobin),
    ("priority", Discipline::Priority),
    ("edf", Discipline::EarliestDeadline),
    ("tdma", Discipline::Slots),
];

pub fn processor() -> Kind {
    kind("processor", &["type", "policy", "cores", "speed", "preemptive", "quantum", "switch_cost", "slots"])
        .about("Runs the firings that are mapped to it, under a scheduling policy.")
}

pub fn bus() -> Kind {
    kind("bus", &["arbitration", "lanes", "bandwidth", "latency", "transit", "energy_per_unit", "slots"])
        .about("Carries the sends that are mapped to it.")
}

pub fn memory() -> Kind {
    kind("memory", &["arbitration", "ports", "bandwidth", "latency", "energy_per_unit", "slots"])
        .about("Serves the accesses that are mapped to it.")
}

pub fn can() -> Kind {
    kind("can", &["bitrate", "data_bitrate", "stuffing", "transit"]).about(
        "A CAN or CAN FD bus, which carries the frames that are mapped to it, the lowest identifier first.",
    )
}

fn kind(name: &'static str, params: &[&str]) -> Kind {
    Kind::configured(name, move |params| scheduling_of(name, &params.own()), Actor::serve_jobs)
        .serves_jobs()
        .saves_state()
        .inputs(&[])
        .params(params)
        .params(&["power", "idle_power"])
        .events(&[FIRE_BEGIN, FIRE_END])
}

/// How an actor of the kind `processor`, `bus`, `memory` or `can` serves its jobs. Another kind is an error.
pub fn scheduling_of(kind: &str, params: &Params) -> Result<Scheduling> {
    match kind {
        "processor" => read_processor(params),
        "bus" => read_common(params, "arbitration", "lanes"),
        "memory" => read_common(params, "arbitration", "ports"),
        "can" => read_can(params),
        _ => bail!("`{kind}` is not a built-in resource"),
    }
}

fn read_processor(params: &Params) -> Result<Scheduling> {
    let mut scheduling = read_common(params, "policy", "cores")?;
    ensure!(
        scheduling.quantum.is_some() == (scheduling.discipline == Discipline::RoundRobin),
        ParamError::new("quantum", "it goes with `policy = \"round-robin\"`, and only with that")
    );
    // The kernel reads the type for the tasks that run here.
    params.get::<String>("type")?;
    scheduling.speed = Some(positive(params, "speed")?.unwrap_or(1.0));
    scheduling.is_preemptive = params.get("preemptive")?.unwrap_or(true);
    Ok(scheduling)
}

fn read_can(params: &Params) -> Result<Scheduling> {
    let bitrate = positive(params, "bitrate")?
        .context(ParamError::new("bitrate", "it is missing; add it to the actor's `params`"))?;
    let mut scheduling = read_common(params, "arbitration", "lanes")?;
    scheduling.can = Some(CanBus {
        bitrate,
        data_bitrate: positive(params, "data_bitrate")?.unwrap_or(bitrate),
        is_stuffed: params.word("stuffing", &[("worst", true), ("none", false)])?.unwrap_or(true),
    });
    Ok(scheduling)
}

/// `policy` and `cores` are this kind's names for the parameters that give its discipline and its number of cores.
fn read_common(params: &Params, policy: &str, cores: &str) -> Result<Scheduling> {
    // The default is first come, first served among jobs that have one priority, or none.
    let discipline = params.word(policy, &DISCIPLINES)?.unwrap_or(Discipline::Priority);
    let core_count: u64 = params.get(cores)?.unwrap_or(1);
    let slots: Vec<f64> = params.get("slots")?.unwrap_or_default();
    let most = Scheduling::MOST_CORES;
    ensure!(
        (1..=most.into()).contains(&core_count),
        ParamError::new(cores, format!("it must be from 1 to {most}"))
    );
    ensure!(
        slots.is_empty() != (discipline == Discipline::Slots),
        ParamError::new(
            "slots",
            format!("a list of lengths goes with `{policy} = \"tdma\"`, and only with that")
        )
    );
    ensure!(
        slots.iter().all(|&length| length > 0.0),
        ParamError::new("slots", "each length must be above 0")
    );

    let or_zero = |name| non_negative(params, name).map(Option::unwrap_or_default);
    // The loader puts this time on the channels of the bus's frames.
    or_zero("transit")?;
    let mut scheduling = Scheduling::new(discipline);
    scheduling.cores = core_count as u32;
    scheduling.slots = slots;
    scheduling.quantum = positive(params, "quantum")?;
    scheduling.switch_cost = or_zero("switch_cost")?;
    scheduling.latency = or_zero("latency")?;
    scheduling.bandwidth = positive(params, "bandwidth")?;
    scheduling.power = or_zero("power")?;
    scheduling.idle_power = or_zero("idle_power")?;
    scheduling.energy_per_unit = or_zero("energy_per_unit")?;
    Ok(scheduling)
}
