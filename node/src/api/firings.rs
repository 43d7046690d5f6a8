//! The firing cycle: take inputs, propose `FIRE_BEGIN`, work, propose `FIRE_END`, send outputs.
//!
//! Every firing actor goes through [`Firings`]. Some call its steps themselves, and for a
//! [`Fire`](super::Fire) a loop calls them.

use std::borrow::BorrowMut;
use std::mem::{replace, take};
use std::sync::Arc;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END, Matching};
use tryst_common::model::PROCESS;
use tryst_common::value::{Key, Table, Value};
use tryst_common::wire::Notification;

use super::actor::Actor;
use super::exchange::{Exchange, Input};
use super::rounds::Log;
use super::saving::Unsaved;
use crate::kernel::{Kernel, Port, Proposal};

/// The steps of a firing, for an actor that decides as it goes which inputs to take. An actor that takes one
/// value from every input is simpler as a [`Fire`](super::Fire).
///
/// A firing is any number of takes, then [`Self::fire`], then any number of sends.
///
/// ```
/// # use tryst_node::api::*;
/// # use anyhow::Result;
/// /// Passes on a value from the input that `control` selects.
/// async fn select(actor: Actor) -> Result<()> {
///     let mut firings = Firings::new(actor);
///     loop {
///         let is_left = bool::from_value(&firings.take("control").await?)?;
///         let value = firings.take(if is_left { "left" } else { "right" }).await?;
///         firings.fire().await?;
///         firings.send("out", value).await?;
///     }
/// }
/// ```
pub struct Firings {
    /// The actor's other operations.
    pub actor: Actor,
    pub(super) exchange: Exchange,
    /// An event is proposed only if the model maps it or gives it a cost, or says to propose it always.
    proposes_begin: bool,
    proposes_end: bool,
    proposes_process: bool,
    /// Under Ptolemy's Metro II director an actor takes its inputs only once both its events are notified.
    events_come_first: bool,
    /// This firing's events have been notified already, ahead of its inputs.
    has_proposed: bool,
    /// The actor has sent or received since the last firing ended.
    has_operated: bool,
    /// The value of `FIRE_BEGIN` in a firing that has no input.
    no_inputs: Value,
    /// The inputs that [`Self::take_every_input`] waits for.
    pub(super) awaited: Awaited,
    unsaved: Option<Unsaved>,
    /// The steps of the present round, within [`Self::repeat`].
    log: Option<Box<Log>>,
}

/// Inputs that a firing waits for, each with its name.
#[derive(Default, Serialize, Deserialize)]
pub(super) enum Awaited {
    #[default]
    Nothing,
    /// The actor's only input.
    Only(Arc<str>, Port),
    /// One of several inputs.
    One(Arc<str>, Port),
    /// Several inputs, each of which has one channel.
    Together(Vec<(Arc<str>, Port)>),
}

impl Firings {
    /// Prepares for an actor's first firing. No checkpoint is taken while it exists, except within [`Self::repeat`].
    pub fn new(actor: Actor) -> Self {
        Self { unsaved: Some(actor.unsaved()), ..Self::saved_by_caller(actor) }
    }

    pub(super) fn saved_by_caller(actor: Actor) -> Self {
        let always_proposes = actor.with_group(|group| group.always_proposes);
        let is_mapped =
            |event| actor.with_kernel(|kernel, pid| kernel.is_mapped(kernel.actor_of(pid), event));
        Self {
            exchange: Exchange::default(),
            proposes_begin: always_proposes || is_mapped(FIRE_BEGIN),
            proposes_end: always_proposes || is_mapped(FIRE_END),
            proposes_process: false,
            events_come_first: actor.with_kernel(|kernel, _| kernel.model().matching == Matching::Ptolemy),
            has_proposed: false,
            has_operated: true,
            no_inputs: Table::default().into(),
            awaited: Awaited::Nothing,
            unsaved: None,
            log: None,
            actor,
        }
    }

    /// As [`Actor::repeat`], for firings or something that holds them. The methods here log their own steps, and all else
    /// goes through [`Self::step`].
    pub async fn repeat<F: BorrowMut<Self>, S: Clone + Serialize + DeserializeOwned>(
        holder: &mut F,
        state: S,
        mut round: impl AsyncFnMut(&mut F, &mut S) -> Result<bool>,
    ) -> Result<()> {
        let own = holder.borrow_mut();
        let first = (state, own.has_proposed, own.has_operated, take(&mut own.exchange.inputs));
        let (mut at_start, mut log): (_, Box<Log>) = own.actor.restored()?.unwrap_or((first, Box::default()));
        own.unsaved = None;
        loop {
            let own = holder.borrow_mut();
            let mut state;
            (state, own.has_proposed, own.has_operated, own.exchange.inputs) = at_start.clone();
            log.rewind();
            own.log = Some(log);
            let goes_on = round(holder, &mut state).await;
            let own = holder.borrow_mut();
            log = own.log.take().unwrap_or_default();
            match goes_on {
                Ok(true) => {
                    at_start = (state, own.has_proposed, own.has_operated, take(&mut own.exchange.inputs));
                    log.clear();
                }
                Ok(false) => {
                    own.unsaved = Some(own.actor.unsaved());
                    return Ok(());
                }
                Err(error) => own.actor.save(error, &(&at_start, &log))?,
            }
        }
    }

    /// Does one of the actor's other operations, as a [`Log::step`] if this is within [`Self::repeat`].
    pub async fn step<T: Serialize + DeserializeOwned>(
        &mut self,
        work: impl AsyncFnOnce(&mut Actor) -> Result<T>,
    ) -> Result<T> {
        match &mut self.log {
            Some(log) => log.step(work(&mut self.actor)).await,
            None => work(&mut self.actor).await,
        }
    }

    /// Gives back a reading, through [`Log::note`] if this is within [`Self::repeat`].
    pub fn note<T: Serialize + DeserializeOwned>(&mut self, reading: T) -> Result<T> {
        match &mut self.log {
            Some(log) => log.note(reading),
            None => Ok(reading),
        }
    }

    /// The number of channels on a port. Within [`Self::repeat`], use this in place of [`Actor::width`].
    pub fn width(&mut self, port: &str) -> Result<usize> {
        self.note(self.actor.width(port))
    }

    async fn step_to_begin(&mut self) -> Result<()> {
        if !self.proposes_begin {
            return Ok(());
        }
        let Some(mut log) = self.log.take() else { return self.propose_begin(Value::Nil).await.map(drop) };
        let begun = log.step(async { self.propose_begin(Value::Nil).await.map(drop) }).await;
        self.log = Some(log);
        begun
    }

    async fn step_to_end(&mut self) -> Result<()> {
        for (event, is_proposed) in [(PROCESS, self.proposes_process), (FIRE_END, self.proposes_end)] {
            if is_proposed {
                self.step(async |actor| actor.wait_for_event(event).await.map(drop)).await?;
            }
        }
        Ok(())
    }

    /// Whether each firing also proposes `PROCESS` just before its end, as some of Ptolemy II's directors do.
    #[must_use]
    pub fn with_process_event(self, proposes_process: bool) -> Self {
        Self { proposes_process, ..self }
    }

    /// Takes a value from any one of a port's channels.
    pub async fn take(&mut self, port: &str) -> Result<Value> {
        self.take_input(port, None).await
    }

    /// Takes a value from the port's channel with this number, counted from 0.
    pub async fn take_from(&mut self, port: &str, channel: usize) -> Result<Value> {
        self.take_input(port, Some(channel)).await
    }

    /// Takes a value from each of a port's channels, in their order.
    pub async fn take_each(&mut self, port: &str) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for channel in 0..self.width(port)? {
            values.push(self.take_from(port, channel).await?);
        }
        Ok(values)
    }

    /// Takes a number of values from a port.
    pub async fn take_several(&mut self, port: &str, count: u64) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for _ in 0..count {
            values.push(self.take(port).await?);
        }
        Ok(values)
    }

    /// Begins the firing, once its inputs are taken. If it is mapped, this waits for its processor.
    pub async fn begin(&mut self) -> Result<()> {
        if !self.has_proposed {
            self.step_to_begin().await?;
            self.exchange.inputs.clear();
        }
        Ok(())
    }

    /// Ends the firing. If it is mapped, this waits until its processor has done the work.
    pub async fn end(&mut self) -> Result<()> {
        // A run can be interrupted only at an operation, so each firing needs one.
        if !take(&mut self.has_operated) && !self.proposes_any() {
            self.step(async |actor| actor.delay(0.0).await).await?;
        }
        if !take(&mut self.has_proposed) {
            self.step_to_end().await?;
        }
        Ok(())
    }

    /// Begins and ends a firing that waits for nothing in between.
    pub async fn fire(&mut self) -> Result<()> {
        self.begin().await?;
        self.end().await
    }

    /// Sends a value, or drops it if the port has no channel.
    pub async fn send(&mut self, port: &str, value: impl Into<Value>) -> Result<()> {
        if self.width(port)? == 0 {
            return Ok(());
        }
        self.has_operated = true;
        self.step(async |actor| actor.send(port, value).await).await
    }

    /// Whether the actor has no channel and proposes no event. Firing for ever would then only keep the run
    /// from going on.
    pub fn is_futile(&self) -> bool {
        !self.proposes_any() && !self.has_ports()
    }

    fn proposes_any(&self) -> bool {
        self.proposes_begin || self.proposes_end
    }

    pub(super) fn has_ports(&self) -> bool {
        self.actor.with_kernel(|kernel, pid| kernel.has_ports(pid))
    }

    async fn take_input(&mut self, name: &str, channel: Option<usize>) -> Result<Value> {
        if self.events_come_first && !replace(&mut self.has_proposed, true) {
            self.step_to_begin().await?;
            self.step_to_end().await?;
        }
        let port = self.actor.port(name)?;
        let port = channel.map_or(port, |channel| port.channel(channel));
        self.has_operated = true;
        let (value, channel) = self
            .step(async |actor| {
                actor.idle();
                actor.recv_numbered(port).await
            })
            .await?;
        if self.proposes_begin && !self.events_come_first {
            self.exchange.inputs.retain(|earlier| *earlier.port != *name);
            self.exchange.inputs.push(Input { port: name.into(), value: value.clone(), channel });
        }
        Ok(value)
    }

    /// Takes one value from every input. Inputs of one channel are taken together, in whatever order their
    /// values come, so that no order among the senders can block them.
    pub(super) async fn take_every_input(&mut self) -> Result<()> {
        if let Awaited::Nothing = self.awaited {
            self.exchange.inputs.clear();
            self.awaited = match self.actor.with_kernel(|kernel, pid| kernel.only_input(pid)) {
                Some((name, port)) => Awaited::Only(name, port),
                None => self.missing_inputs(),
            };
        }
        // A change of topology can end a wait early, so the ports are listed anew after each.
        loop {
            match self.awaited {
                Awaited::Nothing => break,
                Awaited::Only(_, port) | Awaited::One(_, port) => {
                    self.actor.idle();
                    let (value, channel) = self.actor.recv_numbered(port).await?;
                    match take(&mut self.awaited) {
                        Awaited::Only(port, _) => {
                            self.exchange.inputs.push(Input { port, value, channel });
                            return Ok(());
                        }
                        Awaited::One(port, _) => self.exchange.inputs.push(Input { port, value, channel }),
                        Awaited::Nothing | Awaited::Together(_) => {}
                    }
                }
                Awaited::Together(_) => self.take_together().await?,
            }
            self.awaited = self.missing_inputs();
        }
        self.exchange.inputs.sort_by(|a, b| a.port.cmp(&b.port));
        Ok(())
    }

    /// The inputs to wait for next: all that have one channel, or else one that has several.
    fn missing_inputs(&self) -> Awaited {
        let mut narrow = Vec::new();
        let mut first_wide = None;
        self.actor.with_kernel(|kernel, pid| {
            for (name, port, width) in kernel.inputs(pid) {
                if self.exchange.inputs.iter().any(|input| input.port == *name) {
                    continue;
                } else if width == 1 {
                    narrow.push((name.clone(), port));
                } else if first_wide.is_none() {
                    first_wide = Some((name.clone(), port));
                }
            }
        });
        if narrow.len() > 1 {
            return Awaited::Together(narrow);
        }
        narrow.pop().or(first_wide).map_or(Awaited::Nothing, |(name, port)| Awaited::One(name, port))
    }

    /// Receives on all the awaited ports at once.
    async fn take_together(&mut self) -> Result<()> {
        let Awaited::Together(named) = &self.awaited else { return Ok(()) };
        let ports: Vec<_> = named.iter().map(|&(_, port)| port).collect();
        let begin = |kernel: &mut Kernel, pid| {
            kernel.gather(pid, &ports);
            Ok(())
        };
        self.actor.idle();
        let received: Vec<_> =
            self.actor.perform(begin, |kernel, pid| kernel.take_gathered(pid).collect()).await?;
        for (port, _, value) in received {
            if let Some((name, _)) = named.iter().find(|(_, known)| *known == port) {
                self.exchange.inputs.push(Input { port: name.clone(), value, channel: 0 });
            }
        }
        Ok(())
    }

    /// Gives no notification if the actor does not propose `FIRE_BEGIN`.
    pub(super) async fn propose_begin(&mut self, terms: Value) -> Result<Vec<Notification>> {
        if !self.proposes_begin {
            return Ok(Vec::new());
        }
        // An actor without inputs does all its waiting for work here.
        let inputs = if self.exchange.inputs.is_empty() {
            self.actor.idle();
            self.no_inputs.clone()
        } else {
            let entry = |input: &Input| (Key::Text(input.port.clone().into()), input.value.clone());
            Value::table(self.exchange.inputs.iter().map(entry))
        };
        let begin = |kernel: &mut Kernel, pid| {
            kernel.propose(pid, Proposal::from(FIRE_BEGIN).terms(terms).value(inputs))
        };
        self.actor.perform(begin, Kernel::take_notifications).await
    }

    pub(super) async fn propose_end(&mut self) -> Result<()> {
        if self.proposes_process {
            self.actor.wait_for_event(PROCESS).await?;
        }
        if self.proposes_end {
            self.actor.wait_for_event(FIRE_END).await?;
        }
        Ok(())
    }
}
