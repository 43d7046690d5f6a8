//! Kinds that hold values for a while.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tryst_common::stats::Open;
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::{Durations, FOREVER, delay_by, optional_port};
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

    // An `async fn` would keep its arguments twice, and a model may have millions of these.
    let run = |mut actor: Actor, relay: Rc<Relay>| async move {
        let (input, out) = (actor.port("in")?, actor.port("out")?);
        for position in 0..relay.initial.len() {
            actor.send(out, relay.initial[position].clone()).await?;
        }
        let mut left = relay.count;
        while left > 0 {
            left -= 1;
            actor.idle();
            let value = actor.recv(input).await?;
            if let Some(delay) = &relay.delay {
                delay_by(&mut actor, delay).await?;
            }
            actor.send(out, value).await?;
        }
        Ok(())
    };

    let params = ["count", "delay", "initial"];
    Kind::sharing("relay", read, run)
        .inputs(&["in"])
        .outputs(&["out"])
        .params(&params)
        .events(&[])
        .about("Passes values on, after a delay if it has one.")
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
        let (length, wait, dropped) =
            (actor.level_id(&length), actor.samples_id(&wait), actor.samples_id(&dropped));
        let held = Rc::new(RefCell::new(VecDeque::<(Value, Ticks)>::new()));
        let left_over = held.clone();
        actor.reckon_at_end(move |kernel, _, cutoff| {
            for &(_, arrived) in left_over.borrow().iter() {
                let age = kernel.model().resolution.time(cutoff.time - arrived);
                kernel.samples_mut(wait).open.pool(Open::aged(age));
            }
        });
        loop {
            let count = held.borrow().len() as u64;
            actor.set_level(length, count as f64);
            let has_room = count < queue.capacity;
            let mut choice = Choice::new().recv(input).when(has_room || queue.drops);
            match held.borrow().front() {
                Some((oldest, _)) => choice = choice.send(out, oldest.clone()),
                None => actor.idle(),
            }
            let Some(chosen) = actor.choose(choice).await? else { continue };
            if chosen.branch == 0 {
                if queue.drops {
                    actor.add_sample(dropped, f64::from(u8::from(!has_room)));
                }
                held.borrow_mut().extend(has_room.then_some((chosen.value, actor.ticks_now())));
            } else if let Some((_, arrived)) = held.borrow_mut().pop_front() {
                actor.add_sample(wait, actor.duration((actor.ticks_now() - arrived).into()));
            }
        }
    }

    Kind::configured("queue", read, run)
        .inputs(&["in"])
        .outputs(&["out"])
        .params(&["capacity", "full"])
        .events(&[])
        .about("Holds values in order. When it is full it blocks or drops.")
}

pub fn server() -> Kind {
    async fn run(mut actor: Actor, service: Distribution) -> Result<()> {
        let (input, out) = (actor.port("in")?, optional_port(&actor, "out")?);
        let busy = actor.level_id(&format!("{}.busy", actor.group()));
        let mut services = Durations::new(service);
        loop {
            actor.idle();
            let job = actor.recv(input).await?;
            actor.set_level(busy, 1.0);
            let service = services.next(&mut actor);
            actor.delay(service).await?;
            actor.set_level(busy, 0.0);
            if let Some(out) = out {
                actor.send(out, job).await?;
            }
        }
    }

    let read = |params: &Params| params.own().require("service");
    Kind::configured("server", read, run)
        .inputs(&["in"])
        .outputs(&["out?"])
        .params(&["service"])
        .events(&[])
        .about("Serves one value at a time.")
}
