//! Firing actors that take one value from every input: the [`Fire`] trait, and the loop that runs one.

use std::cell::{Cell, OnceCell};
use std::mem::take;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tryst_common::mapping::RETRY;
use tryst_common::model::{DISPATCH, DONE};
use tryst_common::value::Value;
use tryst_common::wire::Notification;

use super::actor::Actor;
use super::exchange::{Exchange, Input};
use super::firings::Firings;
use super::params::Params;
use crate::kernel::Notified;
use crate::random::Random;

/// What a firing actor does with its inputs. Run one with [`Actor::fire_repeatedly`].
///
/// Each firing takes one value from every input, calls [`Self::prefire`], calls [`Self::fire`] between the
/// events `FIRE_BEGIN` and `FIRE_END`, sends the outputs, and calls [`Self::postfire`]. A mapping can put the
/// firings on a processor without any change to this code.
///
/// ```
/// # use tryst_node::api::*;
/// # use anyhow::Result;
/// struct RunningTotal(f64);
///
/// impl Fire for RunningTotal {
///     async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
///         self.0 += f64::from_value(firing.input("in")?)?;
///         firing.output("out", self.0)
///     }
/// }
///
/// let kind = Kind::new("total", |actor: Actor| actor.fire_repeatedly(RunningTotal(0.0)));
/// ```
// A node is one thread, so these futures need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait Fire {
    /// Whether the actor may wait inside a firing even if the model does not say `resumable = true`.
    fn is_resumable(&self) -> bool {
        false
    }

    /// Says whether the actor is ready to fire. On `false` it sits out one iteration, and is asked again.
    async fn prefire(&mut self, _firing: &mut Firing) -> Result<bool> {
        Ok(true)
    }

    /// Does the work of one firing.
    async fn fire(&mut self, firing: &mut Firing) -> Result<()>;

    /// Says whether the actor fires again. On `false` it finishes.
    async fn postfire(&mut self, _firing: &mut Firing) -> Result<bool> {
        Ok(true)
    }
}

/// What [`Fire`]'s methods can see and do.
pub struct Firing {
    firings: Firings,
    is_on_platform: bool,
    /// How `FIRE_BEGIN` was notified. Few actors ask, so it becomes `partner` only for those that do.
    beginning: Cell<Vec<Notification>>,
    partner: OnceCell<Option<Notified>>,
}

/// The inputs and outputs of a firing, for a script language to lend to its script.
pub fn exchange(firing: &mut Firing) -> &mut Exchange {
    &mut firing.firings.exchange
}

impl Firing {
    /// The value taken from an input. On a Ptides platform it is nil if the port has no event at this timestamp.
    pub fn input(&self, port: &str) -> Result<&Value> {
        Ok(self.firings.exchange.input(port)?.0)
    }

    /// Each input's name and the value taken from it, in the order of the names.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.firings.exchange.inputs.iter().map(|input| (&*input.port, &input.value))
    }

    /// Queues a value, to be sent once the firing has ended.
    pub fn output(&mut self, port: &str, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        let Firings { actor, exchange, .. } = &mut self.firings;
        actor.with_kernel(|kernel, pid| exchange.output(kernel, pid, port, value))
    }

    /// All the actor's operations, including those that wait. It is an error unless the actor is resumable.
    pub fn actor(&mut self) -> Result<&mut Actor> {
        self.firings.exchange.check_resumable()?;
        Ok(&mut self.firings.actor)
    }

    /// How this firing's `FIRE_BEGIN` was notified, if it was proposed.
    pub fn partner(&self) -> Option<&Notified> {
        let spell_out =
            |notification| self.firings.actor.with_kernel(|kernel, _| kernel.spell_out(notification));
        self.partner.get_or_init(|| self.beginning.take().pop().map(spell_out)).as_ref()
    }

    /// The timestamp of the inputs on a Ptides platform, and the model time elsewhere.
    pub fn timestamp(&self) -> f64 {
        self.firings.exchange.timestamp.unwrap_or_else(|| self.now())
    }

    /// The model time.
    pub fn now(&self) -> f64 {
        self.firings.actor.now()
    }

    /// As [`Actor::params`].
    pub fn params(&self) -> Params {
        self.firings.actor.params()
    }

    /// As [`Actor::random`].
    pub fn random(&mut self) -> &mut Random {
        self.firings.actor.random()
    }

    /// As [`Actor::record`].
    pub fn record(&mut self, name: &str, value: impl Into<Value>) -> impl Future<Output = Result<()>> {
        self.firings.actor.record(name, value)
    }

    /// As [`Actor::observe`].
    pub fn observe(&mut self, name: &str, sample: f64) -> Result<()> {
        self.firings.actor.observe(name, sample)
    }

    /// As [`Actor::level`].
    pub fn level(&mut self, name: &str, value: f64) -> Result<()> {
        self.firings.actor.level(name, value)
    }

    fn has_outputs(&self) -> bool {
        !self.firings.exchange.outputs.is_empty()
    }

    /// `sent` counts the outputs that have been sent already.
    async fn send_outputs(&mut self, sent: &mut usize) -> Result<()> {
        let Firings { actor, exchange, .. } = &mut self.firings;
        while let Some((port, value)) = exchange.outputs.get_mut(*sent) {
            actor.send(&**port, take(value)).await?;
            *sent += 1;
        }
        exchange.outputs.clear();
        *sent = 0;
        Ok(())
    }

    /// Receives the next inputs from a Ptides platform, and gives the terms of the firing.
    async fn take_from_platform(&mut self) -> Result<Value> {
        let Firings { actor, exchange, .. } = &mut self.firings;
        actor.idle();
        let dispatch = actor.recv(DISPATCH).await?;
        exchange.inputs.clear();
        if let Some(inputs) = dispatch.get("inputs").and_then(Value::as_table) {
            for (port, event) in inputs.named() {
                let value = event.get("value").cloned().unwrap_or_default();
                exchange.inputs.push(Input { port: port.into(), value, channel: 0 });
            }
        }
        exchange.timestamp = dispatch.get("timestamp").and_then(Value::as_float);
        Ok(dispatch.get("terms").cloned().unwrap_or_default())
    }

    /// Gives a Ptides platform the outputs of the firing that it has dispatched.
    async fn report_to_platform(&mut self, is_finished: bool) -> Result<()> {
        let outputs = take(&mut self.firings.exchange.outputs)
            .into_iter()
            .map(|(port, value)| Value::table([("port", (*port).into()), ("value", value)]));
        let report = Value::table([("outputs", Value::list(outputs)), ("finished", is_finished.into())]);
        self.firings.actor.send(DONE, report).await
    }
}

impl Actor {
    /// Whether the actor is on a Ptides platform. Only [`Self::fire_repeatedly`] gets its inputs there.
    pub fn is_on_platform(&self) -> bool {
        self.width(DISPATCH) > 0
    }

    /// Goes on as a firing actor, until [`Fire::postfire`] gives `false`.
    pub async fn fire_repeatedly(self, mut body: impl Fire) -> Result<()> {
        let mut firing = Firing::new(Firings::new(self), &body);
        firing.repeat(&mut body, &mut Cycle::default()).await
    }

    /// As [`Self::fire_repeatedly`], for a kind that [saves its state](super::Kind::saves_state), which is the part of
    /// the body that `state` gives. A method that waits is called again after a checkpoint, as [`Self::save`] describes.
    pub async fn fire_and_save<B: Fire, S: Serialize + DeserializeOwned>(
        self,
        mut body: B,
        state: impl Fn(&mut B) -> &mut S,
    ) -> Result<()> {
        let mut firing = Firing::new(Firings::saved_by_caller(self), &body);
        let mut cycle = Cycle::default();
        let Firings { actor, exchange, awaited, .. } = &mut firing.firings;
        if let Some(saved) = actor.restored()? {
            let partner: Option<Notified>;
            (cycle, *exchange, *awaited, partner, *state(&mut body)) = saved;
            firing.partner = OnceCell::from(partner);
        }
        while let Err(error) = firing.repeat(&mut body, &mut cycle).await {
            firing.partner();
            let Firings { actor, exchange, awaited, .. } = &mut firing.firings;
            let partner = firing.partner.get().and_then(Option::as_ref);
            actor.save(error, &(&cycle, exchange, awaited, partner, state(&mut body)))?;
        }
        Ok(())
    }
}

/// How far a firing actor has come in its cycle.
#[derive(Default, Serialize, Deserialize)]
struct Cycle {
    phase: Phase,
    /// The terms that a Ptides platform has given the firing.
    terms: Value,
    /// How many of the queued outputs have been sent.
    sent: usize,
    is_last: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Phase {
    #[default]
    Taking,
    Prefire,
    Retrying,
    Beginning,
    Fire,
    Ending,
    Sending,
    Postfire,
    /// `postfire` may have queued further outputs.
    SendingRest,
}

impl Firing {
    fn new(mut firings: Firings, body: &impl Fire) -> Self {
        firings.exchange.is_resumable =
            firings.actor.with_group(|group| group.resumable) || body.is_resumable();
        let is_on_platform = firings.actor.is_on_platform();
        Self { firings, is_on_platform, beginning: Cell::default(), partner: OnceCell::new() }
    }

    /// Fires from where the cycle is, until the body has had its last firing.
    async fn repeat(&mut self, body: &mut impl Fire, cycle: &mut Cycle) -> Result<()> {
        loop {
            if cycle.phase == Phase::Taking {
                if self.is_on_platform {
                    cycle.terms = self.take_from_platform().await?;
                } else if self.firings.has_ports() {
                    self.firings.take_every_input().await?;
                }
                cycle.phase = Phase::Prefire;
            }
            if cycle.phase == Phase::Prefire {
                cycle.phase = if body.prefire(self).await? { Phase::Beginning } else { Phase::Retrying };
            }
            if cycle.phase == Phase::Retrying {
                self.firings.actor.wait_for_event(RETRY).await?;
                cycle.phase = Phase::Prefire;
                continue;
            }
            if cycle.phase == Phase::Beginning {
                self.beginning = self.firings.propose_begin(take(&mut cycle.terms)).await?.into();
                self.partner.take();
                cycle.phase = Phase::Fire;
            }
            if cycle.phase == Phase::Fire {
                body.fire(self).await?;
                cycle.phase = Phase::Ending;
            }
            if cycle.phase == Phase::Ending {
                self.firings.propose_end().await?;
                cycle.phase = Phase::Sending;
            }
            if cycle.phase == Phase::Sending {
                if !self.is_on_platform && self.has_outputs() {
                    self.send_outputs(&mut cycle.sent).await?;
                }
                cycle.phase = Phase::Postfire;
            }
            if cycle.phase == Phase::Postfire {
                cycle.is_last = !body.postfire(self).await?;
                cycle.phase = Phase::SendingRest;
            }
            if self.is_on_platform {
                self.report_to_platform(cycle.is_last).await?;
            } else if self.has_outputs() {
                self.send_outputs(&mut cycle.sent).await?;
            }
            if cycle.is_last {
                return Ok(());
            }
            cycle.phase = Phase::Taking;
        }
    }
}
