//! `Actor`, the handle that an actor's function is given. `_native.pyi` describes each call for users.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tryst_common::model::{ActorId, ChannelKind};
use tryst_common::wire::Change;
use tryst_node::binding::resources::Sort;
use tryst_node::binding::{Kernel, Pid, Serial};
use tryst_node::{Connection, FromValue, Policy};

use crate::operation::{Choosing, Event, Events, Operation, notified_to_python};
use crate::random::Stream;
use crate::resources::Resource;
use crate::state::{Handler, here, running};
use crate::tasks::{Signal, Task, as_branch};
use crate::values::{Number, from_python, limit, table_from_python, to_dict};
use crate::wait::Wait;

/// One of a model's actors, as its own code sees it.
#[pyclass(frozen, module = "tryst")]
pub struct Actor {
    pub id: ActorId,
    /// The actor's own random stream.
    #[pyo3(get)]
    pub random: Py<Stream>,
}

type Awaitable = Result<Py<PyAny>>;

fn policy_named(name: &str) -> Result<Policy> {
    Policy::from_value(&name.into())
}

impl Actor {
    #[inline]
    fn with_kernel<T>(&self, act: impl FnOnce(&mut Kernel, Pid) -> Result<T>) -> Result<T> {
        running(self.id, |state| act(&mut state.kernel(), state.pid))
    }

    fn change(&self, py: Python, change: Change) -> Result<()> {
        let location = here(py);
        self.with_kernel(|kernel, pid| {
            kernel.take_spare_fuel(pid);
            kernel.queue_change(pid, change, location)
        })
    }

    /// Gives the function back, so that the call can be a decorator.
    fn set_handler<'py>(&self, which: Handler, function: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        ensure!(function.is_callable(), "give the function itself, without calling it");
        let own = function.clone().unbind();
        running(self.id, |state| Ok(state.handlers.borrow_mut()[which as usize].replace(own)))?;
        Ok(function)
    }
}

#[pymethods]
impl Actor {
    #[pyo3(signature = (port, value = None))]
    fn send(&self, py: Python, port: &str, value: Option<&Bound<PyAny>>) -> Awaitable {
        Wait::make(
            py,
            self.id,
            Operation::Send(port.into(), value.map(from_python).transpose()?.unwrap_or_default()),
        )
    }

    #[pyo3(signature = (port, *, reserve = None))]
    fn recv(&self, py: Python, port: &str, reserve: Option<&str>) -> Awaitable {
        let operation = match reserve {
            None => Operation::Recv { port: port.into(), is_numbered: false },
            Some(output) => Operation::RecvReserving(port.into(), output.into()),
        };
        Wait::make(py, self.id, operation)
    }

    fn recv_numbered(&self, py: Python, port: &str) -> Awaitable {
        Wait::make(py, self.id, Operation::Recv { port: port.into(), is_numbered: true })
    }

    fn send_all(&self, py: Python, port: &str, value: &Bound<PyAny>) -> Awaitable {
        Wait::make(py, self.id, Operation::SendAll(port.into(), from_python(value)?))
    }

    fn send_each(&self, py: Python, port: &str, values: &Bound<PyAny>) -> Awaitable {
        Wait::make(py, self.id, Operation::SendEach(port.into(), from_python(values)?))
    }

    fn recv_all(&self, py: Python, port: &str) -> Awaitable {
        Wait::make(py, self.id, Operation::RecvAll(port.into()))
    }

    #[pyo3(signature = (*branches, timeout = None, deadline = None, policy = "fair"))]
    fn choose(
        &self,
        py: Python,
        branches: &Bound<PyTuple>,
        timeout: Option<Number>,
        deadline: Option<Number>,
        policy: &str,
    ) -> Awaitable {
        let read = |given: Bound<PyAny>| match as_branch(&given) {
            Some((owner, branch)) => running(owner, |_| Ok(Some(branch))),
            None if !given.is_truthy()? => Ok(None),
            None => bail!(
                "a branch is a call such as a.recv(\"in\") without `await`, a task, a signal, or False, and not a `{}`",
                given.get_type().name()?
            ),
        };
        // All are read before any is refused, so that none is left over as if it had not been awaited.
        let branches = Vec::from_iter(branches.iter().map(read)).into_iter().collect::<Result<_>>()?;
        let choosing = Choosing::new(branches, limit(timeout), limit(deadline), policy_named(policy)?)?;
        Wait::make(py, self.id, Operation::Choose(Arc::new(choosing)))
    }

    #[pyo3(signature = (
        *events, value = None, timeout = None, several = false, policy = "fair",
        after = Number(0.0), mapped = false, with_actor = None, serves = false, terms = None
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
    fn propose(
        &self,
        py: Python,
        events: &Bound<PyTuple>,
        value: Option<&Bound<PyAny>>,
        timeout: Option<Number>,
        several: bool,
        policy: &str,
        after: Number,
        mapped: bool,
        with_actor: Option<String>,
        serves: bool,
        terms: Option<&Bound<PyDict>>,
    ) -> Awaitable {
        let terms = terms.map(|terms| from_python(terms)).transpose()?.unwrap_or_default();
        let common =
            Event { name: String::new(), after: after.0, is_mapped: mapped, with: with_actor, serves, terms };
        let mut list = Vec::new();
        for event in events {
            match as_branch(&event) {
                Some((_, Operation::Propose(inner))) => list.extend_from_slice(&inner.list),
                _ => list.push(Event {
                    name: event.extract().ok().context("an event's name must be a string")?,
                    ..common.clone()
                }),
            }
        }
        let value = value.map(from_python).transpose()?.unwrap_or_default();
        let events = Events {
            list,
            value,
            timeout: limit(timeout),
            is_several: several,
            policy: policy_named(policy)?,
        };
        Wait::make(py, self.id, Operation::Propose(Arc::new(events)))
    }

    fn available(&self, port: &str) -> Result<usize> {
        self.with_kernel(|kernel, pid| kernel.available(pid, port.into()))
    }

    fn width(&self, port: &str) -> Result<usize> {
        self.with_kernel(|kernel, pid| Ok(kernel.width(pid, port)))
    }

    fn delay(&self, py: Python, duration: Number) -> Awaitable {
        Wait::make(py, self.id, Operation::Delay(duration.0))
    }

    fn wait_for_deadlock(&self, py: Python) -> Awaitable {
        Wait::make(py, self.id, Operation::WaitForDeadlock)
    }

    fn stop(&self, py: Python) -> Awaitable {
        Wait::make(py, self.id, Operation::Stop)
    }

    fn idle(&self) -> Result<()> {
        running(self.id, |state| {
            state.kernel().idle(state.pid);
            Ok(())
        })
    }

    #[getter]
    fn now(&self) -> Result<f64> {
        self.with_kernel(|kernel, _| Ok(kernel.now()))
    }

    #[getter]
    fn remaining(&self) -> Result<f64> {
        self.with_kernel(|kernel, pid| Ok(kernel.remaining(pid)))
    }

    fn record(&self, name: &str, value: &Bound<PyAny>) -> Result<()> {
        let value = from_python(value)?;
        self.with_kernel(|kernel, pid| {
            kernel.take_spare_fuel(pid);
            kernel.record(pid, name, value)
        })
    }

    #[pyo3(signature = (*options))]
    fn either<'py>(&self, options: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyAny>> {
        // A text of Python's own could run the model's code while the kernel is borrowed.
        let describe = |picked: usize| format!("option {}", picked + 1);
        Ok(options.get_item(self.with_kernel(|kernel, pid| kernel.either(pid, options.len(), describe))?)?)
    }

    fn maybe(&self, chance: f64) -> Result<bool> {
        self.with_kernel(|kernel, pid| kernel.maybe(pid, chance))
    }

    fn between(&self, low: Number, high: Number) -> Result<f64> {
        self.with_kernel(|kernel, pid| kernel.between(pid, low.0, high.0))
    }

    fn publish(&self, name: &str, value: &Bound<PyAny>) -> Result<()> {
        let value = from_python(value)?;
        self.with_kernel(|kernel, pid| kernel.publish(pid, name, value))
    }

    fn progress(&self) -> Result<()> {
        self.with_kernel(|kernel, pid| {
            kernel.progress(pid);
            Ok(())
        })
    }

    fn observe(&self, name: &str, sample: f64) -> Result<()> {
        self.with_kernel(|kernel, pid| kernel.observe(pid, name, sample))
    }

    fn observe_open(&self, name: &str, age: f64) -> Result<()> {
        self.with_kernel(|kernel, pid| kernel.observe_open(pid, name, age))
    }

    fn level(&self, name: &str, value: f64) -> Result<()> {
        self.with_kernel(|kernel, pid| kernel.level(pid, name, value))
    }

    fn spend(&self, name: &str, amount: f64) -> Result<()> {
        self.with_kernel(|kernel, pid| kernel.spend(pid, name, amount))
    }

    #[getter]
    fn name(&self) -> Result<String> {
        self.with_kernel(|kernel, _| Ok(kernel.model().name(self.id)))
    }

    #[getter]
    fn index(&self) -> Result<u32> {
        self.with_kernel(|kernel, _| Ok(kernel.model().actor(self.id).index))
    }

    #[getter]
    fn params(&self, py: Python) -> Result<Py<PyAny>> {
        running(self.id, |state| {
            if let Some(params) = state.params.get() {
                return Ok(params.clone_ref(py));
            }
            let model = state.kernel().model().clone();
            let table = model.settings_of(self.id).params.over(&model.group_of(self.id).shared);
            let params = py.import("tryst._params")?.call_method1("Params", (to_dict(py, &table)?,))?;
            Ok(state.params.get_or_init(|| params.unbind()).clone_ref(py))
        })
    }

    fn spawn(&self, work: Bound<PyAny>) -> Result<Task> {
        Task::spawn(self.id, work)
    }

    fn signal(&self) -> Result<Signal> {
        Signal::new(self.id)
    }

    #[pyo3(signature = (name, **options))]
    fn resource(&self, py: Python, name: &str, options: Option<&Bound<PyDict>>) -> Result<Py<Resource>> {
        Resource::own(py, self.id, Sort::Resource, name, options)
    }

    #[pyo3(signature = (name, **options))]
    fn container(&self, py: Python, name: &str, options: Option<&Bound<PyDict>>) -> Result<Py<Resource>> {
        Resource::own(py, self.id, Sort::Container, name, options)
    }

    #[pyo3(signature = (name, **options))]
    fn store(&self, py: Python, name: &str, options: Option<&Bound<PyDict>>) -> Result<Py<Resource>> {
        Resource::own(py, self.id, Sort::Store, name, options)
    }

    fn shared(&self, name: &str) -> Result<Resource> {
        Resource::shared(self.id, name)
    }

    fn on_prefire<'py>(&self, function: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        self.set_handler(Handler::Prefire, function)
    }

    fn on_fire<'py>(&self, function: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        self.set_handler(Handler::Fire, function)
    }

    fn on_postfire<'py>(&self, function: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        self.set_handler(Handler::Postfire, function)
    }

    fn on_finish<'py>(&self, function: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        self.set_handler(Handler::Finish, function)
    }

    #[getter]
    fn partner(&self, py: Python) -> Result<Option<Py<PyAny>>> {
        running(self.id, |state| {
            Ok(state.partner.borrow().as_ref().map(|own| notified_to_python(py, own)).transpose()?)
        })
    }

    #[getter]
    fn timestamp(&self) -> Result<f64> {
        running(self.id, |state| {
            let of_inputs = state.exchange.borrow().as_ref().and_then(|exchange| exchange.timestamp());
            Ok(of_inputs.unwrap_or_else(|| state.kernel().now()))
        })
    }

    #[pyo3(signature = (name, /, **params))]
    fn create(&self, py: Python, name: String, params: Option<&Bound<PyDict>>) -> Result<()> {
        self.change(py, Change::Create { name, params: table_from_python(params)? })
    }

    fn remove(&self, py: Python, name: String) -> Result<()> {
        self.change(py, Change::Remove { name })
    }

    #[pyo3(signature = (sender, receiver, *, capacity = None, latency = None))]
    fn connect(
        &self,
        py: Python,
        sender: String,
        receiver: String,
        capacity: Option<f64>,
        latency: Option<Number>,
    ) -> Result<()> {
        let kind = match (capacity, latency) {
            (_, None) => ChannelKind::holding(capacity.unwrap_or(0.0))
                .ok_or_else(|| anyhow!("`capacity` must be a whole number or math.inf"))?,
            (None, Some(latency)) => {
                self.with_kernel(|kernel, _| kernel.channel_kind(Connection::Link(latency.0)))?
            }
            (Some(_), Some(_)) => {
                bail!("a channel with `latency` is never full, so it has no `capacity`; drop one")
            }
        };
        self.change(py, Change::Connect { from: sender, to: receiver, kind })
    }

    fn disconnect(&self, py: Python, sender: String, receiver: String) -> Result<()> {
        self.change(py, Change::Disconnect { from: sender, to: receiver })
    }

    /// Puts off the running task's interrupts, or lets them in. Gives what [`Self::_restore_shield`] needs to undo that.
    fn _shield(&self, is_raised: bool) -> Result<Option<Serial>> {
        self.with_kernel(|kernel, pid| Ok(kernel.shield(pid, is_raised)))
    }

    fn _restore_shield(&self, outer: Option<Serial>) -> Result<Option<Serial>> {
        self.with_kernel(|kernel, pid| Ok(kernel.restore_shield(pid, outer)))
    }

    fn _make_modal(&self) -> Result<bool> {
        running(self.id, |state| Ok(state.is_modal.replace(true)))
    }
}
