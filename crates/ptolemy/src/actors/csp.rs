//! The library actors of Ptolemy II's CSP domain.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use tryst_node::api::{Actor, Choice, FromValue, Kind, ParamError, Params, Value};

use super::firing::{NO_LIMIT, at_least_one};
use super::types::PortTypes;

pub fn kinds() -> Vec<Kind> {
    let count = |params: &Params| Ok(params.own().get("count")?.unwrap_or(NO_LIMIT));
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
        Kind::configured("csp_sink", move |params| Ok((count(params)?, PortTypes::read(params)?)), sink)
            .inputs(&["in"])
            .params(&["count", "types"])
            .about("Records what it takes from whichever channel is ready."),
        Kind::configured("csp_sieve", |params| at_least_one(&params.own(), "prime", 2), sieve)
            .inputs(&["in"])
            .outputs(&["out?"])
            .params(&["prime"])
            .about("Drops the multiples of a prime, records the first other number, and passes on the rest."),
    ];
    kinds.map(|kind| kind.events(&[]).saves_state()).into()
}

fn capacity(params: &Params) -> Result<u64> {
    let capacity = params.own().get::<i64>("capacity")?.unwrap_or(1);
    ensure!(capacity != 0, ParamError::new("capacity", "it must be at least 1, or negative for no limit"));
    Ok(capacity.try_into().unwrap_or(NO_LIMIT))
}

async fn buffer(mut actor: Actor, capacity: u64) -> Result<()> {
    let forks = actor.width("out") > 1;
    let mut held = actor.restored()?.unwrap_or_default();
    while let Err(error) = hold(&mut actor, capacity, forks, &mut held).await {
        actor.save(error, &held)?;
    }
    Ok(())
}

async fn hold(actor: &mut Actor, capacity: u64, forks: bool, held: &mut VecDeque<Value>) -> Result<()> {
    let input = actor.port("in")?;
    let out = actor.port("out")?;

    loop {
        match held.front().cloned() {
            None => {
                actor.idle();
                held.push_back(actor.recv(input).await?);
            }
            Some(oldest) if held.len() as u64 == capacity => {
                actor.send(out, oldest).await?;
                held.pop_front();
            }
            Some(oldest) => {
                let choice = Choice::new().recv(input);
                let choice = if forks { choice.send_all(out, oldest) } else { choice.send(out, oldest) };
                if let Some(arrival) = actor.choose(choice).await?.filter(|chosen| chosen.branch == 0) {
                    held.push_back(arrival.value);
                } else {
                    held.pop_front();
                }
            }
        }
    }
}

async fn source(mut actor: Actor, count: u64) -> Result<()> {
    let Some(out) = actor.optional_port("out").filter(|_| count > 0) else { return Ok(()) };
    actor
        .repeat(0, async |actor, _, number: &mut u64| {
            actor.send(out, *number as i64).await?;
            *number += 1;
            Ok(*number < count)
        })
        .await
}

/// Counts a value that passed on a channel, in the statistic `NAME[channel]`.
fn tally(actor: &mut Actor, channel: usize) -> Result<()> {
    actor.observe(&format!("{}[{channel}]", actor.group()), 1.0)
}

async fn multi_source(mut actor: Actor, count: u64) -> Result<()> {
    actor
        .repeat(0, async |actor, _, number: &mut u64| {
            if *number == count {
                return Ok(false);
            }
            if let Some(chosen) = actor.choose(Choice::new().send("out", *number as i64)).await? {
                tally(actor, chosen.channel)?;
            }
            *number += 1;
            Ok(true)
        })
        .await
}

async fn sink(mut actor: Actor, (count, types): (u64, PortTypes)) -> Result<()> {
    let name = actor.group();
    actor
        .repeat(count, async |actor, _, left| {
            if *left == 0 {
                return Ok(false);
            }
            actor.idle();
            let (value, channel) = actor.recv_numbered("in").await?;
            tally(actor, channel)?;
            actor.record(&name, types.token("in", channel, value).value).await?;
            *left -= 1;
            Ok(true)
        })
        .await
}

async fn sieve(mut actor: Actor, prime: u64) -> Result<()> {
    let out = actor.optional_port("out");
    actor
        .repeat(false, async |actor, log, has_found| {
            let number = i64::from_value(&log.step(await_work(actor, "in")).await?.0)?;
            if number.unsigned_abs() % prime == 0 {
                return Ok(true);
            }
            if !std::mem::replace(has_found, true) {
                log.step(actor.record("prime", number)).await?;
                // Ptolemy II's sieve adds the next stage here, and that change waits until all processes are blocked.
                actor.wait_for_deadlock().await?;
            } else if let Some(out) = out {
                actor.send(out, number).await?;
            }
            Ok(true)
        })
        .await
}

/// Receives a value and its channel, in a wait that may be the actor's last.
pub async fn await_work(actor: &mut Actor, port: &str) -> Result<(Value, usize)> {
    actor.idle();
    actor.recv_numbered(port).await
}
