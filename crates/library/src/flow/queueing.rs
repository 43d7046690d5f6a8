//! Kinds that hold values for a while.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tryst_node::api::{
    Actor, Choice, Distribution, Kind, OpenAges, ParamError, Params, SamplesHandle, Value,
};

use super::FOREVER;
use super::durations::{Durations, delay_by};

struct Relay {
    count: u64,
    delay: Option<Distribution>,
    /// Sent before it first receives.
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

    // A model may have millions of relays. The future of an `async fn` would hold its arguments twice.
    let run = |mut actor: Actor, relay: Rc<Relay>| async move {
        let input = actor.port("in")?;
        let out = actor.port("out")?;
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
    Kind::configured_shared("relay", read, run)
        .inputs(&["in"])
        .outputs(&["out"])
        .params(&params)
        .events(&[])
        .about("Passes values on, after a delay if it has one.")
}

struct Queue {
    capacity: u64,
    /// When it is full it drops a new value, and does not block the sender.
    drops: bool,
}

/// A running queue.
struct WaitingRoom {
    actor: Actor,
    /// Each value with the time at which it came, oldest first.
    held: VecDeque<(Value, f64)>,
    waits: SamplesHandle,
}

/// As the run ends, counts the waits of the values that are still held.
impl Drop for WaitingRoom {
    fn drop(&mut self) {
        let Some(end) = self.actor.run_end() else { return };
        let end_time = self.actor.to_duration(end.tick());
        for (_, arrived) in &self.held {
            end.add_open(&self.waits, OpenAges::aged(end_time - arrived));
        }
    }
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

    async fn run(actor: Actor, queue: Queue) -> Result<()> {
        let input = actor.port("in")?;
        let out = actor.port("out")?;
        let name = actor.group();
        let length = actor.level_handle(&format!("{name}.length"));
        let waits = actor.samples_handle(&format!("{name}.wait"));
        let dropped = actor.samples_handle(&format!("{name}.dropped"));
        let mut room = WaitingRoom { actor, held: VecDeque::new(), waits };
        let WaitingRoom { actor, held, waits } = &mut room;
        loop {
            actor.set_level(&length, held.len() as f64)?;
            let has_room = (held.len() as u64) < queue.capacity;
            let mut choice = Choice::new().recv(input).when(has_room || queue.drops);
            match held.front() {
                Some((oldest, _)) => choice = choice.send(out, oldest.clone()),
                None => actor.idle(),
            }
            let Some(chosen) = actor.choose(choice).await? else { continue };
            if chosen.branch == 0 {
                if queue.drops {
                    actor.add_sample(&dropped, f64::from(u8::from(!has_room)))?;
                }
                if has_room {
                    held.push_back((chosen.value, actor.now()));
                }
            } else if let Some((_, arrived)) = held.pop_front() {
                actor.add_sample(waits, actor.now() - arrived)?;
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
        let input = actor.port("in")?;
        let out = actor.optional_port("out");
        let busy = actor.level_handle(&format!("{}.busy", actor.group()));
        let mut services = Durations::new(service);
        loop {
            actor.idle();
            let job = actor.recv(input).await?;
            actor.set_level(&busy, 1.0)?;
            let service = services.next(&mut actor);
            actor.delay(service).await?;
            actor.set_level(&busy, 0.0)?;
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
