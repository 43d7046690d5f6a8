//! Kinds that hold values for a while.

use std::collections::VecDeque;
use std::mem::take;
use std::rc::Rc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_node::api::{
    Actor, Choice, Distribution, Kind, LevelHandle, OpenAges, ParamError, Params, Port, SamplesHandle, Value,
};

use super::FOREVER;
use super::durations::Durations;
use super::stage::Stage;

struct Relay {
    count: u64,
    delay: Option<Distribution>,
    /// Sent before it first receives.
    initial: Vec<Value>,
}

/// How far a relay has come.
#[derive(Default, Serialize, Deserialize)]
struct Relaying {
    /// How many values it has sent, the initial ones included. Without a `count`, only those.
    sent: u64,
    stage: Stage,
    value: Value,
}

impl Relaying {
    #[allow(clippy::manual_async_fn, reason = "the future of an `async fn` would hold its arguments twice")]
    #[inline(always)]
    fn pass_on(
        &mut self,
        actor: &mut Actor,
        relay: &Relay,
        [input, out]: [Port; 2],
    ) -> impl Future<Output = Result<()>> {
        async move {
            while (self.sent as usize) < relay.initial.len() {
                actor.send(out, relay.initial[self.sent as usize].clone()).await?;
                self.sent += 1;
            }
            while self.sent - (relay.initial.len() as u64) < relay.count {
                let mut duration = 0.0;
                if self.stage == Stage::Receiving {
                    actor.idle();
                    self.value = actor.recv(input).await?;
                    self.stage = Stage::Sending;
                    if let Some(delay) = &relay.delay {
                        duration = delay.draw(actor.random());
                        self.stage = Stage::Delayed;
                    }
                }
                if self.stage == Stage::Delayed {
                    actor.delay(duration).await?;
                    self.stage = Stage::Sending;
                }
                actor.send(out, take(&mut self.value)).await?;
                self.stage = Stage::Receiving;
                // A count that has no limit would keep a loop from ever coming back to a state.
                self.sent += u64::from(relay.count != FOREVER);
            }
            Ok(())
        }
    }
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
        let mut state: Relaying = actor.restored()?.unwrap_or_default();
        while let Err(error) = state.pass_on(&mut actor, &relay, [input, out]).await {
            actor.save(error, &state)?;
        }
        Ok(())
    };

    let params = ["count", "delay", "initial"];
    Kind::configured_shared("relay", read, run)
        .inputs(&["in"])
        .outputs(&["out"])
        .params(&params)
        .events(&[])
        .saves_state()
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
    length: LevelHandle,
    dropped: SamplesHandle,
}

impl WaitingRoom {
    async fn serve(&mut self, queue: &Queue, [input, out]: [Port; 2]) -> Result<()> {
        let Self { actor, held, waits, length, dropped } = self;
        loop {
            let has_room = (held.len() as u64) < queue.capacity;
            let mut choice = Choice::new().recv(input).when(has_room || queue.drops);
            match held.front() {
                Some((oldest, _)) => choice = choice.send(out, oldest.clone()),
                None => actor.idle(),
            }
            match actor.choose(choice).await? {
                Some(chosen) if chosen.branch == 0 => {
                    if queue.drops {
                        actor.add_sample(dropped, f64::from(u8::from(!has_room)))?;
                    }
                    if has_room {
                        held.push_back((chosen.value, actor.now()));
                    }
                }
                Some(_) => {
                    if let Some((_, arrived)) = held.pop_front() {
                        actor.add_sample(waits, actor.now() - arrived)?;
                    }
                }
                None => {}
            }
            actor.set_level(length, held.len() as f64)?;
        }
    }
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

    async fn run(mut actor: Actor, queue: Queue) -> Result<()> {
        let input = actor.port("in")?;
        let out = actor.port("out")?;
        let name = actor.group();
        let length = actor.level_handle(&format!("{name}.length"));
        let waits = actor.samples_handle(&format!("{name}.wait"));
        let dropped = actor.samples_handle(&format!("{name}.dropped"));
        let held = actor.restored()?.unwrap_or_default();
        let mut room = WaitingRoom { actor, held, waits, length, dropped };
        room.actor.set_level(&room.length, room.held.len() as f64)?;
        while let Err(error) = room.serve(&queue, [input, out]).await {
            room.actor.save(error, &room.held)?;
        }
        Ok(())
    }

    Kind::configured("queue", read, run)
        .inputs(&["in"])
        .outputs(&["out"])
        .params(&["capacity", "full"])
        .events(&[])
        .saves_state()
        .about("Holds values in order. When it is full it blocks or drops.")
}

/// How far a server has come.
#[derive(Default, Serialize, Deserialize)]
struct Serving {
    stage: Stage,
    job: Value,
    services: Durations,
}

impl Serving {
    async fn serve(
        &mut self,
        actor: &mut Actor,
        service: &Distribution,
        busy: &LevelHandle,
        (input, out): (Port, Option<Port>),
    ) -> Result<()> {
        loop {
            let mut duration = 0.0;
            if self.stage == Stage::Receiving {
                actor.idle();
                self.job = actor.recv(input).await?;
                actor.set_level(busy, 1.0)?;
                duration = self.services.next(actor, service);
                self.stage = Stage::Delayed;
            }
            if self.stage == Stage::Delayed {
                actor.delay(duration).await?;
                actor.set_level(busy, 0.0)?;
                self.stage = Stage::Sending;
            }
            if let Some(out) = out {
                actor.send(out, take(&mut self.job)).await?;
            }
            self.stage = Stage::Receiving;
        }
    }
}

pub fn server() -> Kind {
    async fn run(mut actor: Actor, service: Distribution) -> Result<()> {
        let ports = (actor.port("in")?, actor.optional_port("out"));
        let busy = actor.level_handle(&format!("{}.busy", actor.group()));
        let mut state: Serving = actor.restored()?.unwrap_or_default();
        state.services.drop_if_shared(&actor);
        while let Err(error) = state.serve(&mut actor, &service, &busy, ports).await {
            actor.save(error, &state)?;
        }
        Ok(())
    }

    let read = |params: &Params| params.own().require("service");
    Kind::configured("server", read, run)
        .inputs(&["in"])
        .outputs(&["out?"])
        .params(&["service"])
        .events(&[])
        .saves_state()
        .about("Serves one value at a time.")
}
