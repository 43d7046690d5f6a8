//! Resources, containers and stores.

use std::sync::Arc;

use anyhow::{Result, ensure};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tryst_common::model::ActorId;
use tryst_common::value::Value;
use tryst_node::Claim;
use tryst_node::binding::resources::{Sort, Verb};
use tryst_node::binding::{claim_on, new_resource};

use crate::operation::Operation;
use crate::state::{running, support};
use crate::tasks::Task;
use crate::values::{Number, from_python, limit, table_from_python};
use crate::wait::Wait;

/// A resource, which has slots; a container, which has an amount; or a store, which has items.
#[pyclass(frozen, module = "tryst")]
pub struct Resource {
    owner: ActorId,
    /// Its position among the actor's supplies.
    supply: u32,
}

impl Resource {
    pub fn own(
        py: Python,
        owner: ActorId,
        sort: Sort,
        name: &str,
        options: Option<&Bound<PyDict>>,
    ) -> Result<Py<Self>> {
        let options = table_from_python(options)?;
        let supply = running(owner, |state| {
            state.with_tasks(|kernel, pid| new_resource(kernel, pid, sort, name, options))
        })?;
        let made = Py::new(py, Self { owner, supply })?;
        if made.get()._until_next_shift()?.is_some() {
            Task::spawn(owner, support(py)?.call_method1("change_shifts", (&made,))?)?;
        }
        Ok(made)
    }

    pub fn shared(owner: ActorId, name: &str) -> Result<Self> {
        let supply =
            running(owner, |state| state.with_tasks(|kernel, pid| kernel.shared_resource(pid, name)))?;
        Ok(Self { owner, supply })
    }

    fn claim(&self, priority: f64, timeout: Option<Number>, deadline: Option<Number>) -> Claim {
        claim_on(self.supply, None).priority(priority).timeout(limit(timeout)).deadline(limit(deadline))
    }

    fn ask(&self, py: Python, claim: Claim, verb: Verb, value: Value) -> Result<Py<PyAny>> {
        Wait::make(py, self.owner, Operation::Ask { supply: self.supply, claim, verb, value })
    }

    fn ask_plainly(&self, py: Python, verb: Verb, value: Value) -> Result<Py<PyAny>> {
        self.ask(py, claim_on(self.supply, None), verb, value)
    }
}

fn optional(value: Option<&Bound<PyAny>>) -> Result<Value> {
    value.map_or(Ok(Value::Nil), from_python)
}

#[pymethods]
impl Resource {
    /// Waits for slots. Gives a `Hold`, or None on a timeout.
    #[pyo3(signature = (slots = None, *, priority = 0.0, timeout = None, deadline = None))]
    fn acquire(
        &self,
        py: Python,
        slots: Option<&Bound<PyAny>>,
        priority: f64,
        timeout: Option<Number>,
        deadline: Option<Number>,
    ) -> Result<Py<PyAny>> {
        self.ask(py, self.claim(priority, timeout, deadline), Verb::Acquire, optional(slots)?)
    }

    /// Gives back all that this task's last `acquire` took.
    fn release(&self) -> Result<()> {
        running(self.owner, |state| state.kernel().release(state.pid, self.supply, None))
    }

    /// Holds slots for a duration in all, even through preemptions. Gives False if the first wait for them times out.
    #[pyo3(signature = (duration, *, slots = None, priority = 0.0, timeout = None, deadline = None))]
    fn occupy(
        &self,
        py: Python,
        duration: Number,
        slots: Option<&Bound<PyAny>>,
        priority: f64,
        timeout: Option<Number>,
        deadline: Option<Number>,
    ) -> Result<Py<PyAny>> {
        let claim = self.claim(priority, timeout, deadline);
        Wait::make(py, self.owner, Operation::Occupy { claim, slots: optional(slots)?, duration: duration.0 })
    }

    /// Waits for room for an amount or an item. Gives False on a timeout.
    #[pyo3(signature = (value, *, priority = 0.0, timeout = None, deadline = None))]
    fn put(
        &self,
        py: Python,
        value: &Bound<PyAny>,
        priority: f64,
        timeout: Option<Number>,
        deadline: Option<Number>,
    ) -> Result<Py<PyAny>> {
        self.ask(py, self.claim(priority, timeout, deadline), Verb::Put, from_python(value)?)
    }

    /// Waits for an amount, or for an item, which `where` may test. Gives None on a timeout.
    #[pyo3(signature = (amount = None, *, r#where = None, priority = 0.0, timeout = None, deadline = None))]
    fn get(
        &self,
        py: Python,
        amount: Option<&Bound<PyAny>>,
        r#where: Option<Py<PyAny>>,
        priority: f64,
        timeout: Option<Number>,
        deadline: Option<Number>,
    ) -> Result<Py<PyAny>> {
        let claim = self.claim(priority, timeout, deadline);
        let Some(test) = r#where else { return self.ask(py, claim, Verb::Get, optional(amount)?) };
        ensure!(
            amount.is_none() && test.bind(py).is_callable(),
            "`where` is a function that tests an item of a store"
        );
        ensure!(limit(timeout).is_none_or(|timeout| timeout >= 0.0), "a `timeout` must be 0 or more");
        Wait::make(py, self.owner, Operation::Search(claim, Arc::new(test)))
    }

    /// The slots in use, the amount, or the number of items.
    fn count(&self, py: Python) -> Result<Py<PyAny>> {
        self.ask_plainly(py, Verb::Count, Value::Nil)
    }

    /// How many tasks wait.
    fn queued(&self, py: Python) -> Result<Py<PyAny>> {
        self.ask_plainly(py, Verb::Queued, Value::Nil)
    }

    fn capacity(&self, py: Python) -> Result<Py<PyAny>> {
        self.ask_plainly(py, Verb::Capacity, Value::Nil)
    }

    /// Changes the capacity. Nothing is taken from those that hold it.
    fn set_capacity(&self, py: Python, capacity: &Bound<PyAny>) -> Result<Py<PyAny>> {
        self.ask_plainly(py, Verb::SetCapacity, from_python(capacity)?)
    }

    fn __aenter__(&self, py: Python) -> Result<Py<PyAny>> {
        self.ask_plainly(py, Verb::Acquire, Value::Nil)
    }

    fn __aexit__(
        &self,
        py: Python,
        _kind: &Bound<PyAny>,
        _error: &Bound<PyAny>,
        _trace: &Bound<PyAny>,
    ) -> Result<Py<PyAny>> {
        // The block's slot has gone already if it was preempted.
        self.release().ok();
        Wait::make(py, self.owner, Operation::Nothing)
    }

    fn _until_next_shift(&self) -> Result<Option<f64>> {
        running(self.owner, |state| Ok(state.kernel().until_next_shift(state.pid, self.supply)))
    }

    /// A question that goes through the queue, and so makes the resource begin the shift that is due.
    fn _change_shift(&self, py: Python) -> Result<Py<PyAny>> {
        Wait::make(py, self.owner, Operation::ChangeShift(claim_on(self.supply, None)))
    }
}
