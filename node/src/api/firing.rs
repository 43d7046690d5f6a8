//! Firing actors: take the inputs, fire between `FIRE_BEGIN` and `FIRE_END`, send the outputs, and again.

use std::mem::take;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END, RETRY};
use tryst_common::mistake;
use tryst_common::model::{DISPATCH, DONE};
use tryst_common::value::Value;

use super::{Actor, Params};
use crate::kernel::{Kernel, Notified};
use crate::random::Random;

/// What a firing actor does. Run one with [`Actor::fire_repeatedly`].
// A node is one thread, so these futures need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait Fire {
    /// Whether it may wait inside a firing even if the model does not say `resumable = true`.
    fn is_resumable(&self) -> bool {
        false
    }

    /// On `false` the actor sits out one iteration, and is asked again.
    async fn prefire(&mut self, _firing: &mut Firing) -> Result<bool> {
        Ok(true)
    }

    async fn fire(&mut self, firing: &mut Firing) -> Result<()>;

    /// On `false` the actor finishes.
    async fn postfire(&mut self, _firing: &mut Firing) -> Result<bool> {
        Ok(true)
    }
}

/// A firing's inputs and outputs.
#[derive(Default)]
pub struct Exchange {
    /// Each input's name, value and channel.
    pub taken: Vec<(Arc<str>, Value, usize)>,
    queued: Vec<(String, Value)>,
    pub is_resumable: bool,
    /// On a Ptides platform.
    pub timestamp: Option<f64>,
}

impl Exchange {
    pub fn input(&self, port: &str) -> Result<(&Value, usize)> {
        let found =
            self.taken.iter().find(|(name, ..)| **name == *port).map(|(_, value, channel)| (value, *channel));
        let names = self.taken.iter().map(|(name, ..)| &**name);
        found.ok_or_else(|| anyhow!("this firing has no input `{port}`; {}", mistake::hint(port, names)))
    }

    pub fn output(&mut self, kernel: &Kernel, pid: u32, port: &str, value: Value) -> Result<()> {
        // A platform's actors have no channels of their own, so the platform checks their ports.
        if self.timestamp.is_none() {
            kernel.output(pid, port)?;
        }
        self.queued.push((port.to_owned(), value));
        Ok(())
    }

    pub fn check_resumable(&self) -> Result<()> {
        ensure!(
            self.is_resumable,
            "a blocking actor cannot wait inside a firing; declare it with `resumable = true`"
        );
        Ok(())
    }
}

/// What [`Fire`]'s methods can see and do.
pub struct Firing {
    pub actor: Actor,
    pub exchange: Exchange,
    partner: Option<Notified>,
}

impl Firing {
    /// The value taken from an input. On a Ptides platform it is nil if the port has no event at this timestamp.
    pub fn input(&self, port: &str) -> Result<&Value> {
        Ok(self.exchange.input(port)?.0)
    }

    /// Queues a value, to be sent once the firing has ended.
    pub fn output(&mut self, port: &str, value: impl Into<Value>) -> Result<()> {
        let (kernel, pid) = self.actor.kernel_and_pid();
        self.exchange.output(&kernel, pid, port, value.into())
    }

    /// All the actor's operations, those that wait included. It is an error unless the actor is resumable.
    pub fn actor(&mut self) -> Result<&mut Actor> {
        self.exchange.check_resumable().map(|()| &mut self.actor)
    }

    /// How this firing's `FIRE_BEGIN` was notified, if it was proposed.
    pub fn partner(&self) -> Option<&Notified> {
        self.partner.as_ref()
    }

    /// On a Ptides platform, that of the inputs; elsewhere the model time.
    pub fn timestamp(&self) -> f64 {
        self.exchange.timestamp.unwrap_or_else(|| self.now())
    }

    pub fn now(&self) -> f64 {
        self.actor.now()
    }

    pub fn params(&self) -> Params {
        self.actor.params()
    }

    pub fn random(&mut self) -> &mut Random {
        self.actor.random()
    }

    pub fn record(&mut self, name: &str, value: impl Into<Value>) -> impl Future<Output = Result<()>> {
        self.actor.record(name, value)
    }

    pub fn observe(&mut self, name: &str, sample: f64) -> Result<()> {
        self.actor.observe(name, sample)
    }

    pub fn level(&mut self, name: &str, value: f64) -> Result<()> {
        self.actor.level(name, value)
    }

    /// The inputs of one channel are taken in whatever order they come, so no sender's order can block them.
    async fn take_inputs(&mut self) -> Result<()> {
        let Self { actor, exchange: Exchange { taken, .. }, .. } = self;
        taken.clear();
        loop {
            let (mut single, mut wide) = (Vec::new(), None);
            {
                let (kernel, pid) = actor.kernel_and_pid();
                for (name, port, width) in
                    kernel.inputs(pid).filter(|(name, ..)| taken.iter().all(|known| known.0 != **name))
                {
                    if width == 1 {
                        single.push((name.clone(), port))
                    } else {
                        wide = wide.or(Some((name.clone(), port)))
                    }
                }
            }
            if single.len() > 1 {
                let ports: Vec<_> = single.iter().map(|&(_, port)| port).collect();
                actor.idle();
                for (port, value) in actor.gather(&ports).await? {
                    taken.extend(
                        single.iter().find(|known| known.1 == port).map(|(name, _)| (name.clone(), value, 0)),
                    );
                }
            } else if let Some((name, port)) = single.pop().or(wide) {
                actor.idle();
                let (value, channel) = actor.recv_numbered(port).await?;
                taken.push((name, value, channel));
            } else {
                taken.sort_by(|a, b| a.0.cmp(&b.0));
                return Ok(());
            }
        }
    }

    /// Takes a Ptides platform's next inputs, and returns the terms of the firing.
    async fn take_dispatch(&mut self) -> Result<Value> {
        self.actor.idle();
        let dispatch = self.actor.recv(DISPATCH).await?;
        let inputs =
            dispatch.get("inputs").and_then(Value::as_table).into_iter().flat_map(|inputs| inputs.named());
        let unwrapped = |boxed: &Value| boxed.get("value").cloned().unwrap_or_default();
        self.exchange.taken = inputs.map(|(port, boxed)| (port.into(), unwrapped(boxed), 0)).collect();
        self.exchange.timestamp = dispatch.get("timestamp").and_then(Value::as_float);
        Ok(dispatch.get("terms").cloned().unwrap_or_default())
    }

    async fn send_outputs(&mut self) -> Result<()> {
        for (port, value) in take(&mut self.exchange.queued) {
            self.actor.send(&port, value).await?;
        }
        Ok(())
    }
}

impl Actor {
    /// Goes on as a firing actor, until `postfire` says otherwise.
    pub async fn fire_repeatedly(self, mut body: impl Fire) -> Result<()> {
        let is_declared =
            self.with_kernel(|kernel, pid| kernel.model().group_of(kernel.actor_of(pid)).resumable);
        let (is_resumable, [begins, ends]) = (is_declared || body.is_resumable(), self.proposes_firings());
        let is_dispatched = self.width(DISPATCH) > 0;
        let firing = &mut Firing {
            actor: self,
            exchange: Exchange { is_resumable, ..Exchange::default() },
            partner: None,
        };
        loop {
            let terms = if is_dispatched {
                firing.take_dispatch().await?
            } else if firing.actor.has_ports() {
                firing.take_inputs().await?.into()
            } else {
                Value::Nil
            };
            while !body.prefire(firing).await? {
                firing.actor.propose_one(RETRY, Value::Nil, Value::Nil).await?;
            }
            if begins {
                if firing.exchange.taken.is_empty() {
                    firing.actor.idle();
                }
                let inputs = Value::table(
                    firing.exchange.taken.iter().map(|(port, value, _)| (&**port, value.clone())),
                );
                firing.partner = firing.actor.propose_one(FIRE_BEGIN, terms, inputs).await?;
            }
            body.fire(firing).await?;
            if ends {
                firing.actor.propose_one(FIRE_END, Value::Nil, Value::Nil).await?;
            }
            if !is_dispatched {
                firing.send_outputs().await?;
            }
            let goes_on = body.postfire(firing).await?;
            if is_dispatched {
                let outputs = take(&mut firing.exchange.queued).into_iter();
                let outputs = Value::list(
                    outputs.map(|(port, value)| Value::table([("port", port.into()), ("value", value)])),
                );
                firing
                    .actor
                    .send(DONE, Value::table([("outputs", outputs), ("finished", (!goes_on).into())]))
                    .await?;
            }
            firing.send_outputs().await?;
            if !goes_on {
                return Ok(());
            }
        }
    }
}
