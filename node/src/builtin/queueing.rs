//! Kinds that hold values for a while.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use tryst_common::value::Value;

use super::{FOREVER, delay_by, optional_port};
use crate::{Actor, Choice, Distribution, Kind, ParamError, Params};

struct Relay {
    count: u64,
    delay: Option<Distribution>,
    initial: Vec<Value>,
}

pub fn relay() -> Kind {
    fn read(params: &Params) -> Result<Relay> {
        let params = params.own();
        Ok(Relay {
            count: params.get("count")?.unwrap_or(FOREVER),
            delay: params.get("delay")?,
            initial: params.get("initial")?.unwrap_or_default(),
        })
    }

    async fn run(mut actor: Actor, relay: Relay) -> Result<()> {
        let (input, out) = (actor.port("in")?, actor.port("out")?);
        for value in relay.initial {
            actor.send(out, value).await?;
        }
        for _ in 0..relay.count {
            actor.idle();
            let value = actor.recv(input).await?;
            if let Some(delay) = relay.delay {
                delay_by(&mut actor, delay).await?;
            }
            actor.send(out, value).await?;
        }
        Ok(())
    }

    let params = ["count", "delay", "initial"];
    Kind::configured("relay", read, run).inputs(&["in"]).outputs(&["out"]).params(&params).events(&[])
}

struct Queue {
    capacity: u64,
    drops: bool,
}

pub fn queue() -> Kind {
    fn read(params: &Params) -> Result<Queue> {
        let params = params.own();
        let unbounded =
            params.get::<Value>("capacity")?.is_none_or(|capacity| capacity == Value::Float(f64::INFINITY));
        let capacity = if unbounded { FOREVER } else { params.require("capacity")? };
        ensure!(capacity > 0, ParamError::new("capacity", "a queue must hold at least 1 value"));
        Ok(Queue {
            capacity,
            drops: params.word("full", &[("block", false), ("drop", true)])?.unwrap_or(false),
        })
    }

    async fn run(mut actor: Actor, queue: Queue) -> Result<()> {
        let (input, out) = (actor.port("in")?, actor.port("out")?);
        let [length, wait, dropped] =
            ["length", "wait", "dropped"].map(|figure| format!("{}.{figure}", actor.group()));
        let mut held = VecDeque::<(Value, f64)>::new();
        loop {
            actor.level(&length, held.len() as f64)?;
            let has_room = (held.len() as u64) < queue.capacity;
            let mut choice = Choice::new().recv(input).when(has_room || queue.drops);
            match held.front() {
                Some((oldest, _)) => choice = choice.send(out, oldest.clone()),
                None => actor.idle(),
            }
            let Some(chosen) = actor.choose(choice).await? else { continue };
            if chosen.branch == 0 {
                if queue.drops {
                    actor.observe(&dropped, f64::from(u8::from(!has_room)))?;
                }
                held.extend(has_room.then_some((chosen.value, actor.now())));
            } else if let Some((_, arrived)) = held.pop_front() {
                actor.observe(&wait, actor.now() - arrived)?;
            }
        }
    }

    Kind::configured("queue", read, run)
        .inputs(&["in"])
        .outputs(&["out"])
        .params(&["capacity", "full"])
        .events(&[])
}

pub fn server() -> Kind {
    async fn run(mut actor: Actor, service: Distribution) -> Result<()> {
        let (input, out) = (actor.port("in")?, optional_port(&actor, "out")?);
        let busy = format!("{}.busy", actor.group());
        loop {
            actor.idle();
            let job = actor.recv(input).await?;
            actor.level(&busy, 1.0)?;
            delay_by(&mut actor, service).await?;
            actor.level(&busy, 0.0)?;
            if let Some(out) = out {
                actor.send(out, job).await?;
            }
        }
    }

    let read = |params: &Params| params.own().require("service");
    Kind::configured("server", read, run).inputs(&["in"]).outputs(&["out?"]).params(&["service"]).events(&[])
}
