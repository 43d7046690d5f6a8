//! Runs a Python actor's code.
//!
//! The actor's function and each of its tasks is a coroutine. One runs until it returns, raises, or yields because it
//! waits in the kernel.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::Poll;

use anyhow::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyBool;
use tryst_common::model::PythonFunction;
use tryst_node::binding::{ScriptError, Serial, Turn};

use crate::actor::Actor;
use crate::random::Stream;
use crate::state::{Handler, MAIN, State, support};
use crate::tasks::is_coroutine;
use crate::wait::resume;

/// The model's files as one node has imported them, once its first actor has run.
pub type Modules = Rc<OnceCell<Py<PyAny>>>;

/// What the actor's main task is at: first its function, and then perhaps one handler after another.
enum Main {
    Unstarted(PythonFunction, Modules),
    /// A function, and whether it takes the actor.
    ToCall(Py<PyAny>, bool),
    Running(Py<PyAny>),
    Returned {
        is_false: bool,
    },
}

pub struct Process {
    pub state: Rc<State>,
    main: RefCell<Main>,
}

impl Process {
    pub fn new(state: Rc<State>, function: PythonFunction, modules: Modules) -> Self {
        Self { state, main: RefCell::new(Main::Unstarted(function, modules)) }
    }

    /// Makes a handler the next thing that the main task runs. Says whether the actor has one.
    pub fn prepare_call(&self, which: Handler) -> bool {
        Python::attach(|py| {
            self.state
                .handler(py, which)
                .map(|handler| self.main.replace(Main::ToCall(handler, false)))
                .is_some()
        })
    }

    pub fn has_returned_false(&self) -> bool {
        matches!(*self.main.borrow(), Main::Returned { is_false: true })
    }

    /// Runs the actor's tasks for as long as any can.
    pub fn resume(&self) -> Poll<Result<()>> {
        Python::attach(|py| {
            // The files are imported by no actor, or their effects would depend on which comes first on a node.
            if let Err(error) = self.import_function(py) {
                return Poll::Ready(Err(self.explain(py, error)));
            }
            let state = &self.state;
            state.run(|| {
                let step = (!state.has_tasks.get()).then(|| self.resume_task(py, MAIN));
                match step {
                    Some(step) if !state.has_tasks.get() => step,
                    _ => {
                        Turn::drive(state.shared_kernel(), state.pid, step, |task| self.resume_task(py, task))
                    }
                }
            })
        })
    }

    #[inline]
    fn import_function(&self, py: Python) -> PyResult<()> {
        let main = &mut *self.main.borrow_mut();
        let Main::Unstarted(function, modules) = main else { return Ok(()) };
        if modules.get().is_none() {
            let model = self.state.kernel().model().clone();
            let files = model
                .python_modules
                .iter()
                .map(|(name, script)| (name, (&*script.start.file, &*script.source)));
            let imported = support(py)?.call_method1("Modules", (BTreeMap::from_iter(files), model.seed))?;
            modules.get_or_init(|| imported.unbind());
        }
        let found = modules.get().expect("they are set").call_method1(
            py,
            "function",
            (&function.module, &function.name),
        )?;
        let actor = Actor { id: self.state.actor, random: Py::new(py, Stream::own(&self.state))? };
        self.state.handle.set(Py::new(py, actor)?.into_any()).ok();
        *main = Main::ToCall(found, true);
        Ok(())
    }

    #[inline]
    fn resume_task(&self, py: Python, task: Serial) -> Poll<Result<()>> {
        let state = &*self.state;
        state.running_task.set(task);
        let coroutine = state.tasks.borrow().get(&task).map(|(coroutine, _)| coroutine.bind(py).clone());
        let step = match coroutine {
            None => self.resume_main(py),
            Some(coroutine) => resume(&coroutine).map_ok(|result| {
                let ended = state.tasks.borrow_mut().remove(&task);
                ended.map(|(_, ending)| ending.set(result.unbind()));
            }),
        };
        match (step, state.failure.take()) {
            (Poll::Ready(Err(error)), _) => Poll::Ready(Err(self.explain(py, error))),
            (_, Some(failure)) => Poll::Ready(Err(ScriptError(failure).into())),
            (Poll::Ready(Ok(())), None) => Poll::Ready(Ok(())),
            (Poll::Pending, None) if state.is_suspending.take() => Poll::Pending,
            (Poll::Pending, None) => {
                let line = self.whereabouts(task).0.unwrap_or_else(|| self.declared());
                let problem = "it awaited something that is not tryst's; an actor cannot use asyncio";
                Poll::Ready(Err(ScriptError(format!("{line}: {problem}")).into()))
            }
        }
    }

    #[inline]
    fn resume_main(&self, py: Python) -> Poll<PyResult<()>> {
        let coroutine = match self.main.replace(Main::Returned { is_false: false }) {
            Main::Running(coroutine) => coroutine.into_bound(py),
            Main::ToCall(function, takes_actor) => {
                let result = match self.state.handle.get().filter(|_| takes_actor) {
                    Some(actor) => function.bind(py).call1((actor,))?,
                    None => function.bind(py).call0()?,
                };
                if !is_coroutine(&result)? {
                    return self.end_main(&result);
                }
                result
            }
            Main::Unstarted(..) | Main::Returned { .. } => return Poll::Ready(Ok(())),
        };
        match resume(&coroutine)? {
            Poll::Ready(result) => self.end_main(&result),
            Poll::Pending => {
                self.main.replace(Main::Running(coroutine.unbind()));
                Poll::Pending
            }
        }
    }

    fn end_main(&self, result: &Bound<PyAny>) -> Poll<PyResult<()>> {
        self.main.replace(Main::Returned { is_false: result.is(PyBool::new(result.py(), false)) });
        if !result.is_none() {
            support(result.py())?.call_method1("refuse_generator", (result,))?;
        }
        Poll::Ready(Ok(()))
    }

    fn declared(&self) -> String {
        self.state.kernel().model().group_of(self.state.actor).declared.to_string()
    }

    #[cold]
    pub fn explain(&self, py: Python, error: PyErr) -> Error {
        let error = error.into_value(py);
        let explained = support(py)
            .and_then(|support| support.call_method1("explain", (&error, self.declared()))?.extract());
        ScriptError(explained.unwrap_or_else(|_| format!("{}: {error}", self.declared()))).into()
    }

    fn coroutine(&self, py: Python, task: Serial) -> Option<Py<PyAny>> {
        match (self.state.tasks.borrow().get(&task), &*self.main.borrow()) {
            (Some((coroutine, _)), _) | (None, Main::Running(coroutine)) => Some(coroutine.clone_ref(py)),
            _ => None,
        }
    }

    pub fn whereabouts(&self, task: Serial) -> (Option<String>, bool) {
        let find =
            |py: Python| support(py)?.call_method1("whereabouts", (self.coroutine(py, task),))?.extract();
        Python::attach(|py| find(py).unwrap_or((None, true)))
    }

    /// Runs the `finally` and `with` blocks that are still open, the tasks' in the order started and then the main one's.
    pub fn close(&self, py: Python) -> PyResult<()> {
        self.state.can_wait.set(false);
        let tasks =
            BTreeMap::from_iter(self.state.tasks.take()).into_values().map(|(coroutine, _)| coroutine);
        let main = match self.main.replace(Main::Returned { is_false: false }) {
            Main::Running(coroutine) => Some(coroutine),
            _ => None,
        };
        let mut first_failure = Ok(());
        for coroutine in tasks.chain(main).map(|coroutine| coroutine.into_bound(py)) {
            if is_coroutine(&coroutine)? {
                first_failure = first_failure.and(coroutine.call_method0("close").map(drop));
            }
        }
        first_failure
    }
}

/// After an error, an actor's open blocks run as no actor, so that they leave no trace in the result.
impl Drop for Process {
    fn drop(&mut self) {
        Python::attach(|py| {
            self.close(py).ok();
            self.state.handlers.take();
        });
    }
}
