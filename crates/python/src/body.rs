//! A Python actor as the body of a process: what the executor resumes, asks about and ends.

use std::rc::Rc;
use std::task::Poll;

use anyhow::Result;
use pyo3::prelude::*;
use tryst_node::binding::{PythonStarter, Returned, ScriptBody, Serial, SharedKernel};

use crate::firing;
use crate::process::{Modules, Process};
use crate::state::{Handler, State, support};

pub fn new_starter(kernel: SharedKernel) -> PythonStarter {
    let modules = Modules::default();
    Box::new(move |pid, function| {
        let process = Process::new(State::new(kernel.clone(), pid), function.clone(), modules.clone());
        Box::new(Body(Rc::new(process)))
    })
}

struct Body(Rc<Process>);

impl ScriptBody for Body {
    fn resume(&mut self) -> Poll<Result<()>> {
        self.0.resume()
    }

    fn whereabouts(&self, task: Serial) -> (Option<String>, bool) {
        self.0.whereabouts(task)
    }

    fn has_finish(&self) -> bool {
        self.0.state.handlers.borrow()[Handler::Finish as usize].is_some()
    }

    fn finish(&mut self) -> Result<()> {
        let state = &self.0.state;
        Python::attach(|py| {
            let Some(handler) = state.handler(py, Handler::Finish) else { return Ok(()) };
            state.can_wait.set(false);
            let finished = state.run(|| support(py)?.call_method1("finish", (handler,)).map(drop));
            finished.map_err(|error| self.0.explain(py, error))
        })
    }

    fn close_variables(&mut self) -> Result<()> {
        Python::attach(|py| self.0.state.run(|| self.0.close(py)).map_err(|error| self.0.explain(py, error)))
    }

    /// No checkpoint holds a Python actor, so none is restored.
    fn into_firing(self: Box<Self>, _: tryst_node::Actor) -> Returned {
        Returned { script: self, firings: None }
    }

    fn into_returned(self: Box<Self>, actor: &dyn Fn() -> tryst_node::Actor) -> Returned {
        let fires = self.0.state.handlers.borrow()[Handler::Fire as usize].is_some();
        Returned { firings: fires.then(|| firing::start(self.0.clone(), actor())), script: self }
    }
}
