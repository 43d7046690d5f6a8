//! [`Actor`], and its operations on ports, events and time. The files beside this one add the rest.

use std::future::pending;
use std::sync::Arc;

use anyhow::Result;
use tryst_common::habits::GroupHabit;
use tryst_common::hash;
use tryst_common::model::Group;
use tryst_common::results::PRINT;
use tryst_common::value::Value;

use super::operation::{NoResult, Operation};
use super::params::Params;
use super::process::ProcessHandle;
use crate::interrupt::Interrupt;
use crate::kernel::{Choice, Chosen, Kernel, Notified, PackedValue, Pid, Port, PortName, Proposal};
use crate::random::{Random, named_stream, seeded_stream};

/// The handle through which an `async fn` is one of a model's actors. Its operations mean what a script's
/// calls of the same names do.
///
/// ```
/// # use tryst_node::api::*;
/// # use anyhow::Result;
/// /// Holds each value for two units of time.
/// async fn stage(mut actor: Actor) -> Result<()> {
///     let (input, output) = (actor.port("in")?, actor.port("out")?);
///     loop {
///         actor.idle();
///         let value = actor.recv(input).await?;
///         actor.delay(2.0).await?;
///         actor.send(output, value).await?;
///     }
/// }
/// # let _ = Kind::new("stage", stage);
/// ```
///
/// An actor is sequential. An operation begins when it is called, so await it at once and to its end, and
/// await nothing else. To keep one result on any number of nodes, share no state with other actors and
/// read no clock or file.
pub struct Actor {
    pub(super) process: ProcessHandle,
    /// Made at the first draw, since many actors never draw.
    pub(super) random: Option<Box<Random>>,
}

/// The seed of all of an actor's random streams.
fn actor_key(process: &ProcessHandle) -> u64 {
    process.with_kernel(|kernel, pid| kernel.model().actor_key(kernel.actor_of(pid)))
}

#[cold]
fn own_stream(process: &ProcessHandle) -> Box<Random> {
    let key = match process.task {
        0 => actor_key(process),
        task => hash::absorb(actor_key(process), task.into()),
    };
    Box::new(seeded_stream(key))
}

impl Actor {
    pub(crate) fn new(process: ProcessHandle) -> Self {
        Self { process, random: None }
    }

    /// Borrows the kernel for one call. It panics if `act` uses an `Actor`.
    #[inline(always)]
    pub(super) fn with_kernel<T>(&self, act: impl FnOnce(&mut Kernel, Pid) -> T) -> T {
        self.process.with_kernel(act)
    }

    #[inline]
    fn note_habit(&self, habit: GroupHabit) {
        self.with_kernel(|kernel, pid| kernel.note_group_habit(pid, habit));
    }

    /// Reads the actor's declaration in the model.
    pub(super) fn with_group<T>(&self, read: impl FnOnce(&Group) -> T) -> T {
        self.with_kernel(|kernel, pid| read(kernel.model().group_of(kernel.actor_of(pid))))
    }

    /// Starts an operation with `begin`. Once its wait has ended, the future gives what `outcome` collects.
    #[inline(always)]
    pub(super) fn perform<T>(
        &mut self,
        begin: impl FnOnce(&mut Kernel, Pid) -> Result<()>,
        outcome: impl Fn(&mut Kernel, Pid) -> T,
    ) -> impl Future<Output = Result<T>> {
        Operation::begin(
            &self.process,
            #[inline(always)]
            |kernel: &mut Kernel, pid, fuel| {
                kernel.spend_fuel(pid, fuel);
                begin(kernel, pid)?;
                Ok(kernel.must_await(pid))
            },
            outcome,
        )
    }

    /// Sends a copy on each of the port's channels, and returns when the last has it.
    #[inline(always)]
    pub fn send<'a>(
        &mut self,
        port: impl Into<PortName<'a>>,
        value: impl Into<Value>,
    ) -> impl Future<Output = Result<()>> {
        let port = port.into();
        let value = PackedValue::from(value.into());
        Operation::begin(
            &self.process,
            #[inline(always)]
            move |kernel: &mut Kernel, pid, fuel| kernel.begin_send(pid, port, value, Some(fuel)),
            NoResult,
        )
    }

    /// Receives from one of the port's channels.
    #[inline(always)]
    pub fn recv<'a>(&mut self, port: impl Into<PortName<'a>>) -> impl Future<Output = Result<Value>> {
        let port = port.into();
        Operation::begin(
            &self.process,
            #[inline(always)]
            move |kernel: &mut Kernel, pid, fuel| kernel.begin_recv(pid, port, Some(fuel)),
            #[inline(always)]
            |kernel: &mut Kernel, pid| kernel.take_received(pid).0,
        )
    }

    /// As [`Self::recv`], and also gives the channel's number.
    pub fn recv_numbered<'a>(
        &mut self,
        port: impl Into<PortName<'a>>,
    ) -> impl Future<Output = Result<(Value, usize)>> {
        let port = port.into();
        self.note_habit(GroupHabit::TellsChannelsApart);
        self.perform(move |kernel, pid| kernel.recv(pid, port), Kernel::take_received)
    }

    /// Sends a copy on each of the port's channels in one step, for which all receivers must be ready.
    pub async fn send_all<'a>(
        &mut self,
        port: impl Into<PortName<'a>>,
        value: impl Into<Value>,
    ) -> Result<()> {
        self.choose(Choice::new().send_all(port, value)).await?;
        Ok(())
    }

    /// Receives on each of the port's channels in one step, and gives the values as a list.
    pub async fn recv_all<'a>(&mut self, port: impl Into<PortName<'a>>) -> Result<Value> {
        let chosen = self.choose(Choice::new().recv_all(port)).await?;
        Ok(chosen.map(|chosen| chosen.value).unwrap_or_default())
    }

    /// Waits until one branch of a choice can be taken, and takes it.
    ///
    /// Gives `None` on a timeout. It also does so, at once, if no guard holds and there is no timeout.
    #[inline]
    pub fn choose(&mut self, mut choice: Choice<'_>) -> impl Future<Output = Result<Option<Chosen>>> {
        let begin = move |kernel: &mut Kernel, pid| {
            kernel.note_group_habit(pid, GroupHabit::TellsChannelsApart);
            kernel.choose(pid, &mut choice)
        };
        self.perform(begin, Kernel::take_chosen)
    }

    /// Proposes events, and gives those that were notified: none on a timeout, and otherwise one, unless the
    /// proposal allows several.
    pub fn propose<'a>(
        &mut self,
        proposal: impl Into<Proposal<'a>>,
    ) -> impl Future<Output = Result<Vec<Notified>>> {
        let proposal = proposal.into();
        let begin = move |kernel: &mut Kernel, pid| kernel.propose(pid, proposal);
        self.perform(begin, |kernel, pid| kernel.take_notified(pid).collect())
    }

    /// As [`Self::propose`], but faster, since it only says whether an event was notified.
    #[inline]
    pub fn wait_for_event<'a>(
        &mut self,
        proposal: impl Into<Proposal<'a>>,
    ) -> impl Future<Output = Result<bool>> {
        let proposal = proposal.into();
        let begin = move |kernel: &mut Kernel, pid| kernel.propose(pid, proposal);
        self.perform(begin, |kernel, pid| !kernel.take_notifications(pid).is_empty())
    }

    /// Waits for a duration, in the model's unit of time.
    #[inline(always)]
    pub fn delay(&mut self, duration: f64) -> impl Future<Output = Result<()>> {
        self.perform(
            #[inline(always)]
            move |kernel, pid| kernel.delay(pid, duration),
            |_, _| (),
        )
    }

    /// Waits until nothing else can happen at the present time.
    pub fn wait_for_deadlock(&mut self) -> impl Future<Output = Result<()>> {
        self.perform(Kernel::wait_for_deadlock, |_, _| ())
    }

    /// Ends the run, and does not return. It is an error unless the actor is declared with `stops = true`.
    pub async fn stop(&mut self) -> Result<()> {
        self.perform(Kernel::stop, |_, _| ()).await?;
        pending().await
    }

    /// Writes a named value to the run's output.
    pub fn record(&mut self, name: &str, value: impl Into<Value>) -> impl Future<Output = Result<()>> {
        let value = value.into();
        self.perform(move |kernel, pid| kernel.record(pid, name, value), |_, _| ())
    }

    /// Writes text to the run's output, as a script's `print` does.
    pub fn print(&mut self, text: impl ToString) -> impl Future<Output = Result<()>> {
        self.record(PRINT, text.to_string())
    }

    /// Marks the next wait as a proper place for the run to end, so that the actor is not reported as stuck.
    #[inline]
    pub fn idle(&mut self) {
        self.with_kernel(Kernel::idle);
    }

    /// The model time.
    #[inline]
    pub fn now(&self) -> f64 {
        self.with_kernel(|kernel, _| kernel.now())
    }

    /// What is raised when the run is to end early, as on Ctrl-C. Code that blocks its thread should look at it now and
    /// then. Once it is raised, the actor may wait for ever, on [`std::future::pending`].
    pub fn run_interrupt(&self) -> Interrupt {
        self.process.kernel.interrupt.clone()
    }

    /// The time that was left of the last timeout, or of a delay that was interrupted.
    pub fn remaining(&self) -> f64 {
        self.with_kernel(|kernel, pid| kernel.remaining(pid))
    }

    /// Finds a port once, so that a loop need not look up its name. It is an error if it has no channel.
    pub fn port(&self, name: &str) -> Result<Port> {
        self.with_kernel(|kernel, pid| kernel.port(pid, name))
    }

    /// As [`Self::port`], but gives `None` if the port has no channel.
    pub fn optional_port(&self, name: &str) -> Option<Port> {
        if self.width(name) > 0 { self.port(name).ok() } else { None }
    }

    /// The names of the input ports that have a channel, sorted.
    pub fn input_names(&self) -> Vec<String> {
        self.with_kernel(|kernel, pid| kernel.input_names(pid))
    }

    /// How many values have arrived on a port's links. That many receives will not wait.
    pub fn available<'a>(&self, port: impl Into<PortName<'a>>) -> Result<usize> {
        let port = port.into();
        self.with_kernel(|kernel, pid| kernel.available(pid, port))
    }

    /// The number of channels on a port.
    pub fn width(&self, port: &str) -> usize {
        self.with_kernel(|kernel, pid| kernel.width(pid, port))
    }

    /// The actor's own random stream. Each task has another.
    #[inline]
    pub fn random(&mut self) -> &mut Random {
        self.random.get_or_insert_with(|| own_stream(&self.process))
    }

    /// The actor's random stream of this name, from its start. It is independent of all other streams.
    pub fn stream(&self, name: &str) -> Random {
        named_stream(actor_key(&self.process), name)
    }

    /// The actor's full name, such as `fork[2]`.
    pub fn name(&self) -> Arc<str> {
        self.note_habit(GroupHabit::HasIdentity);
        self.with_kernel(|kernel, pid| kernel.model().name(kernel.actor_of(pid)).into())
    }

    /// The actor's name without an index, such as `fork`.
    pub fn group(&self) -> Arc<str> {
        self.with_group(|group| group.name.clone())
    }

    /// The actor's place among those that one `count` declares, from 0.
    pub fn index(&self) -> usize {
        self.note_habit(GroupHabit::HasIdentity);
        self.with_kernel(|kernel, pid| kernel.model().actor(kernel.actor_of(pid)).index as usize)
    }

    /// The actor's parameters, with the model's behind them.
    pub fn params(&self) -> Params {
        self.with_kernel(|kernel, pid| {
            let model = kernel.model();
            let actor = kernel.actor_of(pid);
            Params::new(model.settings_of(actor).params.clone(), model.group_of(actor).shared.clone())
        })
    }
}
