//! Processors, buses and memories. Each reads its parameters into a [`Scheduling`], and a scheduler does the rest.

use anyhow::{Result, ensure};
use tryst_node::api::{Actor, Discipline, FIRE_BEGIN, FIRE_END, Kind, ParamError, Params, Scheduling};

use super::{non_negative, positive};

const DISCIPLINES: [(&str, Discipline); 5] = [
    ("fcfs", Discipline::FirstCome),
    ("round-robin", Discipline::RoundRobin),
    ("priority", Discipline::Priority),
    ("edf", Discipline::EarliestDeadline),
    ("tdma", Discipline::Slots),
];

pub fn processor() -> Kind {
    fn read(params: &Params) -> Result<Scheduling> {
        let mut scheduling = read_common(params, "policy", "cores")?;
        ensure!(
            scheduling.quantum.is_some() == (scheduling.discipline == Discipline::RoundRobin),
            ParamError::new("quantum", "it goes with `policy = \"round-robin\"`, and only with that")
        );
        scheduling.speed = Some(positive(params, "speed")?.unwrap_or(1.0));
        scheduling.is_preemptive = params.get("preemptive")?.unwrap_or(true);
        Ok(scheduling)
    }

    kind("processor", read, &["policy", "cores", "speed", "preemptive", "quantum", "switch_cost"])
        .about("Runs the firings that are mapped to it, under a scheduling policy.")
}

pub fn bus() -> Kind {
    let params = ["arbitration", "lanes", "bandwidth", "latency", "energy_per_unit"];
    kind("bus", |params| read_common(params, "arbitration", "lanes"), &params)
        .about("Carries the sends that are mapped to it.")
}

pub fn memory() -> Kind {
    let params = ["arbitration", "ports", "bandwidth", "latency", "energy_per_unit"];
    kind("memory", |params| read_common(params, "arbitration", "ports"), &params)
        .about("Serves the accesses that are mapped to it.")
}

fn kind(name: &str, read: fn(&Params) -> Result<Scheduling>, params: &[&str]) -> Kind {
    Kind::configured(name, move |params| read(&params.own()), Actor::serve_jobs)
        .serves_jobs()
        .inputs(&[])
        .params(params)
        .params(&["slots", "power", "idle_power"])
        .events(&[FIRE_BEGIN, FIRE_END])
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
