//! Registry that hold values for a while.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tryst_common::stats::Open;
use tryst_common::value::Value;
use tryst_node::kernel::SamplesId;
use tryst_node::{Actor, Choice, Distribution, Kind, ParamError, Params};

use super::{Durations, FOREVER, delay_by, optional_port};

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

/// What a queue holds: each value with the time at which it came.
struct Line {
    actor: Actor,
    held: VecDeque<(Value, f64)>,
    wait: SamplesId,
}

impl Drop for Line {
    fn drop(&mut self) {
        let Some(cutoff) = self.actor.cutoff() else { return };
        let end = self.actor.duration(cutoff.time.into());
        let (mut kernel, _) = self.actor.kernel_and_pid();
        self.held
            .iter()
            .for_each(|(_, arrived)| kernel.samples_mut(self.wait).open.pool(Open::aged(end - arrived)));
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
        let (input, out) = (actor.port("in")?, actor.port("out")?);
        let [length, wait, dropped] =
            ["length", "wait", "dropped"].map(|figure| format!("{}.{figure}", actor.group()));
        let (length, wait, dropped) =
            (actor.level_id(&length), actor.samples_id(&wait), actor.samples_id(&dropped));
        let Line { actor, held, .. } = &mut Line { actor, held: VecDeque::new(), wait };
        loop {
            actor.set_level(length, held.len() as f64);
            let has_room = (held.len() as u64) < queue.capacity;
            let mut choice = Choice::new().recv(input).when(has_room || queue.drops);
            match held.front() {
                Some((oldest, _)) => choice = choice.send(out, oldest.clone()),
                None => actor.idle(),
            }
            let Some(chosen) = actor.choose(choice).await? else { continue };
            if chosen.branch == 0 {
                if queue.drops {
                    actor.add_sample(dropped, f64::from(u8::from(!has_room)));
                }
                held.extend(has_room.then_some((chosen.value, actor.now())));
            } else if let Some((_, arrived)) = held.pop_front() {
                actor.add_sample(wait, actor.now() - arrived);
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
