//! Tasks and signals.

use anyhow::{Result, bail};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use tryst_common::model::ActorId;
use tryst_node::binding::Serial;

use crate::operation::Operation;
use crate::state::{Ending, running};
use crate::values::from_python;
use crate::wait::Wait;

/// Something that happens once. Awaiting it gives the value that it was set with.
#[pyclass(frozen, module = "tryst")]
pub struct Signal {
    owner: ActorId,
    serial: Serial,
    ending: Ending,
}

/// A light process inside an actor. Awaiting it gives what it returns.
#[pyclass(frozen, generic, module = "tryst")]
pub struct Task(Signal);

impl Signal {
    pub fn new(owner: ActorId) -> Result<Self> {
        let serial = running(owner, |state| Ok(state.with_tasks(|kernel, pid| kernel.new_signal(pid))))?;
        Ok(Self { owner, serial, ending: Ending::default() })
    }

    fn operation(&self) -> Operation {
        Operation::Join(self.serial, self.ending.clone())
    }
}

#[pymethods]
impl Signal {
    /// Whether it has been set.
    #[getter]
    fn done(&self) -> bool {
        self.ending.get().is_some()
    }

    /// Wakes the tasks that wait for it. Only the first value counts.
    #[pyo3(signature = (value = None))]
    fn set(&self, py: Python, value: Option<Py<PyAny>>) -> Result<()> {
        running(self.owner, |state| {
            self.ending.get_or_init(|| value.unwrap_or_else(|| py.None()));
            state.kernel().set_signal(state.pid, self.serial);
            Ok(())
        })
    }

    fn __await__(&self, py: Python) -> Result<Py<PyAny>> {
        Wait::make(py, self.owner, self.operation())
    }
}

impl Task {
    pub fn spawn(owner: ActorId, work: Bound<PyAny>) -> Result<Self> {
        if let Some(wait) = Wait::of(&work) {
            wait.is_used.set(true);
        } else if !is_coroutine(&work)? {
            bail!(
                "`spawn` takes a call of an `async def`, as in spawn(customer(1)), not a `{}`",
                work.get_type().name()?
            );
        }
        running(owner, |state| {
            let (serial, ending) = (state.with_tasks(|kernel, pid| kernel.spawn(pid))?, Ending::default());
            state.tasks.borrow_mut().insert(serial, (work.unbind(), ending.clone()));
            Ok(Self(Signal { owner, serial, ending }))
        })
    }
}

#[pymethods]
impl Task {
    /// Whether it has returned.
    #[getter]
    fn done(&self) -> bool {
        self.0.done()
    }

    /// Raises `Interrupted` in the task's wait, or in its next wait if it is not waiting.
    #[pyo3(signature = (cause = None))]
    fn interrupt(&self, cause: Option<&Bound<PyAny>>) -> Result<()> {
        let cause = cause.map(from_python).transpose()?.unwrap_or_default();
        running(self.0.owner, |state| state.kernel().interrupt_task(state.pid, self.0.serial, cause))
    }

    fn __await__(&self, py: Python) -> Result<Py<PyAny>> {
        self.0.__await__(py)
    }
}

#[inline]
pub fn is_coroutine(object: &Bound<PyAny>) -> PyResult<bool> {
    static COROUTINE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    Ok(object.is_exact_instance(COROUTINE.import(object.py(), "types", "CoroutineType")?))
}

/// What an argument of `choose` waits for, with the actor that it belongs to. It is `None` for anything else.
pub fn as_branch(object: &Bound<PyAny>) -> Option<(ActorId, Operation)> {
    if let Some(wait) = Wait::of(object) {
        wait.is_used.set(true);
        return Some((wait.owner, wait.operation.clone()));
    }
    let signal =
        object.cast::<Signal>().map(Bound::get).or_else(|_| object.cast::<Task>().map(|task| &task.get().0));
    signal.ok().map(|signal| (signal.owner, signal.operation()))
}
