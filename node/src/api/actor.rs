//! The handle through which an `async fn` is a process.

use std::cell::RefMut;
use std::future::pending;
use std::sync::Arc;

use anyhow::Result;
use tryst_common::hash;
use tryst_common::results::PRINT;
use tryst_common::value::Value;

use super::Params;
use super::operation::Operation;
use crate::kernel::{
    Choice, Chosen, Kernel, Notified, Parcel, Pid, Port, PortName, Proposal, Serial, SharedKernel,
};
use crate::random::Random;

/// One actor's operations. They mean what a script's calls of the same names do.
///
/// A process is sequential: an operation begins when it is called, so await each at once and to its end, and await nothing else. To keep one
/// result on any number of nodes, share no state with other actors and read no clock or file.
pub struct Actor {
    kernel: SharedKernel,
    pid: Pid,
    /// It tells a task's random stream from the others'.
    task: u32,
    /// Many actors never draw.
    random: Option<Box<Random>>,
}

#[cold]
fn first_draw(kernel: &Kernel, pid: Pid, task: u32) -> Box<Random> {
    let key = kernel.model().actor_key(kernel.actor_of(pid));
    Box::new(if task == 0 { Random::own(key) } else { Random::own(hash::absorb(key, task.into())) })
}

impl Actor {
    pub fn new(kernel: SharedKernel, pid: Pid) -> Self {
        Self { kernel, pid, task: 0, random: None }
    }

    pub(super) fn for_task(&self, task: Serial) -> Self {
        Self { task: task as u32, ..Self::new(self.kernel.clone(), self.pid) }
    }

    #[inline]
    fn kernel(&self) -> RefMut<'_, Kernel> {
        self.kernel.borrow_mut()
    }

    #[inline]
    pub fn kernel_and_pid(&self) -> (RefMut<'_, Kernel>, Pid) {
        (self.kernel(), self.pid)
    }

    /// As [`Self::kernel_and_pid`], without the cost of a borrow. `act` must run no code of a user's.
    #[inline(always)]
    pub fn with_kernel<T>(&self, act: impl FnOnce(&mut Kernel, Pid) -> T) -> T {
        debug_assert!(self.kernel.try_borrow_mut().is_ok());
        // SAFETY: nothing borrows the kernel while an actor's own code runs.
        act(unsafe { &mut *self.kernel.as_ptr() }, self.pid)
    }

    fn key(&self) -> u64 {
        let kernel = self.kernel();
        kernel.model().actor_key(kernel.actor_of(self.pid))
    }

    #[inline(always)]
    pub(super) fn perform<T>(
        &mut self,
        begin: impl FnOnce(&mut Kernel, Pid) -> Result<()>,
        outcome: impl Fn(&mut Kernel, Pid) -> T,
    ) -> impl Future<Output = Result<T>> {
        Operation::begin(self, begin, outcome)
    }

    /// Sends a copy on each of the port's channels, and returns when the last has it.
    #[inline(always)]
    pub fn send<'a>(
        &mut self,
        port: impl Into<PortName<'a>>,
        value: impl Into<Value>,
    ) -> impl Future<Output = Result<()>> {
        let (port, value) = (port.into(), Parcel::from(value.into()));
        self.perform(
            #[inline(always)]
            move |kernel, pid| kernel.send(pid, port, value),
            |_, _| (),
        )
    }

    /// Receives from one of the port's channels.
    #[inline(always)]
    pub fn recv<'a>(&mut self, port: impl Into<PortName<'a>>) -> impl Future<Output = Result<Value>> {
        let port = port.into();
        self.perform(
            #[inline(always)]
            move |kernel, pid| kernel.recv(pid, port),
            #[inline(always)]
            |kernel, pid| kernel.take_received(pid).0,
        )
    }

    /// As [`Self::recv`], and also gives the channel's number.
    pub fn recv_numbered<'a>(
        &mut self,
        port: impl Into<PortName<'a>>,
    ) -> impl Future<Output = Result<(Value, usize)>> {
        let port = port.into();
        self.perform(move |kernel, pid| kernel.recv(pid, port), Kernel::take_received)
    }

    /// Sends a copy on each of the port's channels in one step, for which all must be ready.
    pub async fn send_all<'a>(
        &mut self,
        port: impl Into<PortName<'a>>,
        value: impl Into<Value>,
    ) -> Result<()> {
        self.choose(Choice::new().send_all(port, value)).await.map(drop)
    }

    /// Receives on each of the port's channels in one step, and gives the values as a list.
    pub async fn recv_all<'a>(&mut self, port: impl Into<PortName<'a>>) -> Result<Value> {
        Ok(self.choose(Choice::new().recv_all(port)).await?.map(|chosen| chosen.value).unwrap_or_default())
    }

    /// Takes one branch. Gives `None` on a timeout, and at once if no guard holds and there is no timeout.
    #[inline]
    pub fn choose(&mut self, mut choice: Choice<'_>) -> impl Future<Output = Result<Option<Chosen>>> {
        self.perform(move |kernel, pid| kernel.choose(pid, &mut choice), Kernel::take_chosen)
    }

    /// Proposes events, and gives those notified: none on a timeout, else one unless the proposal
    /// allows several.
    pub fn propose<'a>(
        &mut self,
        proposal: impl Into<Proposal<'a>>,
    ) -> impl Future<Output = Result<Vec<Notified>>> {
        let proposal = proposal.into();
        let begin = move |kernel: &mut Kernel, pid| kernel.propose(pid, proposal);
        self.perform(begin, |kernel, pid| kernel.take_notified(pid).collect())
    }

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

    /// Ends the run. It returns only with an error, if the actor is not declared with `stops = true`.
    pub async fn stop(&mut self) -> Result<()> {
        self.perform(Kernel::stop, |_, _| ()).await?;
        pending().await
    }

    /// Writes a line of output.
    pub fn record(&mut self, name: &str, value: impl Into<Value>) -> impl Future<Output = Result<()>> {
        let value = value.into();
        self.perform(move |kernel, pid| kernel.record(pid, name, value), |_, _| ())
    }

    pub fn print(&mut self, text: impl ToString) -> impl Future<Output = Result<()>> {
        self.record(PRINT, text.to_string())
    }

    /// Adds a sample to a statistic.
    pub fn observe(&mut self, name: &str, sample: f64) -> Result<()> {
        self.kernel().observe(self.pid, name, sample)
    }

    /// Sets a quantity that is weighted by time.
    pub fn level(&mut self, name: &str, value: f64) -> Result<()> {
        self.kernel().level(self.pid, name, value)
    }

    /// Adds an amount at once to the integral of a level, as a job adds energy to that of power.
    pub fn spend(&mut self, name: &str, amount: f64) -> Result<()> {
        self.kernel().spend(self.pid, name, amount)
    }

    /// Marks the next wait as a proper place for the run to end.
    #[inline]
    pub fn idle(&mut self) {
        self.with_kernel(Kernel::idle);
    }

    #[inline]
    pub fn now(&self) -> f64 {
        self.with_kernel(|kernel, _| kernel.now())
    }

    /// What was left of the last timeout.
    pub fn remaining(&self) -> f64 {
        self.kernel().remaining(self.pid)
    }

    /// Finds a port once, for use in a loop. It is an error if the port has no channel.
    pub fn port(&self, name: &str) -> Result<Port> {
        self.kernel().port(self.pid, name)
    }

    /// How many values have arrived on a port's links, so that as many receives will not wait.
    pub fn available<'a>(&self, port: impl Into<PortName<'a>>) -> Result<usize> {
        let port = port.into();
        self.kernel().available(self.pid, port)
    }

    /// The number of channels on a port.
    pub fn width(&self, port: &str) -> usize {
        self.kernel().width(self.pid, port)
    }

    /// The actor's own random stream; in a task, that task's own.
    #[inline]
    pub fn random(&mut self) -> &mut Random {
        self.random.get_or_insert_with(|| first_draw(&self.kernel.borrow(), self.pid, self.task))
    }

    /// A further stream, from its start, independent of all others.
    pub fn stream(&self, name: &str) -> Random {
        Random::named(self.key(), name)
    }

    /// The full name, such as `fork[2]`.
    pub fn name(&self) -> Arc<str> {
        let kernel = self.kernel();
        kernel.model().name(kernel.actor_of(self.pid)).into()
    }

    /// The name without an index, such as `fork`.
    pub fn group(&self) -> Arc<str> {
        let kernel = self.kernel();
        kernel.model().group_of(kernel.actor_of(self.pid)).name.clone()
    }

    /// The actor's place in a `count`, from 0.
    pub fn index(&self) -> usize {
        let kernel = self.kernel();
        kernel.model().actor(kernel.actor_of(self.pid)).index as usize
    }

    pub fn params(&self) -> Params {
        let kernel = self.kernel();
        let (model, actor) = (kernel.model(), kernel.actor_of(self.pid));
        Params::new(model.traits_of(actor).params.clone(), model.group_of(actor).shared.clone())
    }
}
