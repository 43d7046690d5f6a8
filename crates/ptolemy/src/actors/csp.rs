//! The library actors of Ptolemy's CSP domain.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use tryst_common::value::Value;
use tryst_library::{FOREVER, optional_port};
use tryst_node::{Actor, Choice, FromValue, Kind, ParamError, Params};

use super::at_least_one;
use super::typed::Types;

pub fn kinds() -> Vec<Kind> {
    let count = |params: &Params| Ok(params.own().get("count")?.unwrap_or(FOREVER));
    let kinds = [
        Kind::configured("buffer", capacity, buffer)
            .inputs(&["in"])
            .outputs(&["out"])
            .params(&["capacity"])
            .about("Holds values in order. One that is being sent keeps its place."),
        Kind::configured("csp_source", count, source)
            .outputs(&["out?"])
            .params(&["count"])
            .about("Sends 0, 1, 2 and so on."),
        Kind::configured("csp_multi_source", count, multi_source)
            .outputs(&["out"])
            .params(&["count"])
            .about("Sends 0, 1, 2 and so on, each on whichever channel is ready."),
        Kind::configured("csp_sink", move |params| Ok((count(params)?, Types::read(params)?)), sink)
            .inputs(&["in"])
            .params(&["count", "types"])
            .about("Records what it takes from whichever channel is ready."),
        Kind::configured("csp_sieve", |params| at_least_one(&params.own(), "prime", 2), sieve)
            .inputs(&["in"])
            .outputs(&["out?"])
            .params(&["prime"])
            .about("Drops the multiples of a prime, records the first other number, and passes on the rest."),
    ];
    kinds.map(|kind| kind.events(&[])).into()
}

fn capacity(params: &Params) -> Result<u64> {
    let capacity = params.own().get::<i64>("capacity")?.unwrap_or(1);
    ensure!(capacity != 0, ParamError::new("capacity", "it must be at least 1, or negative for no limit"));
    Ok(capacity.try_into().unwrap_or(FOREVER))
}

async fn buffer(mut actor: Actor, capacity: u64) -> Result<()> {
    let (input, out, forks) = (actor.port("in")?, actor.port("out")?, actor.width("out") > 1);
    let mut held = VecDeque::<Value>::new();
    loop {
        let arrival = match held.front().cloned() {
            None => {
                actor.idle();
                Some(actor.recv(input).await?)
            }
            Some(oldest) if held.len() as u64 == capacity => actor.send(out, oldest).await.map(|()| None)?,
            Some(oldest) => {
                let choice = Choice::new().recv(input);
                let choice = if forks { choice.send_all(out, oldest) } else { choice.send(out, oldest) };
                actor.choose(choice).await?.filter(|chosen| chosen.branch == 0).map(|chosen| chosen.value)
            }
        };
        match arrival {
            Some(value) => held.push_back(value),
            None => drop(held.pop_front()),
        }
    }
}

async fn source(mut actor: Actor, count: u64) -> Result<()> {
    let Some(out) = optional_port(&actor, "out")? else { return Ok(()) };
    for number in 0..count {
        actor.send(out, number as i64).await?;
    }
    Ok(())
}

/// The statistic `NAME[lane]` counts a channel's values.
fn tally(actor: &mut Actor, lane: usize) -> Result<()> {
    actor.observe(&format!("{}[{lane}]", actor.group()), 1.0)
}

async fn multi_source(mut actor: Actor, count: u64) -> Result<()> {
    for number in 0..count {
        if let Some(chosen) = actor.choose(Choice::new().send("out", number as i64)).await? {
            tally(&mut actor, chosen.channel)?;
        }
    }
    Ok(())
}

async fn sink(mut actor: Actor, (count, types): (u64, Types)) -> Result<()> {
    let name = actor.group();
    for _ in 0..count {
        actor.idle();
        let (value, lane) = actor.recv_numbered("in").await?;
        tally(&mut actor, lane)?;
        actor.record(&name, types.token("in", lane, value).value).await?;
    }
    Ok(())
}

async fn sieve(mut actor: Actor, prime: u64) -> Result<()> {
    let (out, mut has_found) = (optional_port(&actor, "out")?, false);
    loop {
        actor.idle();
        let number = i64::from_value(&actor.recv("in").await?)?;
        if number.unsigned_abs() % prime == 0 {
            continue;
        } else if !std::mem::replace(&mut has_found, true) {
            actor.record("prime", number).await?;
            actor.wait_for_deadlock().await?;
        } else if let Some(out) = out {
            actor.send(out, number).await?;
        }
    }
}
