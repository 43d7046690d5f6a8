//! A script that has defined `fire`, as a firing actor.

use std::cell::RefCell;
use std::ffi::CStr;
use std::future::poll_fn;
use std::mem::take;
use std::rc::Rc;
use std::task::Poll;

use anyhow::{Context, Result};
use tryst_node::binding::{Pass, Returned, ScriptBody, Serial, exchange};
use tryst_node::{Actor, Fire, Firing, Notified};

use super::ScriptProcess;

/// Shared between the firing loop, which calls the script's functions, and the executor, which asks where it
/// waits and ends it.
#[derive(Clone)]
pub(super) struct FiringScript {
    pub process: Rc<RefCell<ScriptProcess>>,
    /// The interpreter saves the script, so the firing loop has nothing of it to save.
    state: (),
}

pub(super) fn start(process: ScriptProcess, actor: Actor) -> Returned {
    let script = FiringScript { process: Rc::new(RefCell::new(process)), state: () };
    let firings = actor.fire_and_save(script.clone(), |script| &mut script.state);
    Returned { script: Box::new(script), firings: Some(Box::pin(firings)) }
}

impl FiringScript {
    /// Calls a global function. The result is false only if there is such a function and it returns `false`.
    async fn call(&self, function: &CStr, firing: &mut Firing) -> Result<bool> {
        // After a checkpoint the call is under way already, and the script has the exchange.
        if self.process.borrow().state.exchange.borrow().is_none() {
            if !self.prepare_call(function, firing)? {
                return Ok(true);
            }
            self.process.borrow().state.exchange.replace(Some(Box::new(take(exchange(firing)))));
        }
        poll_fn(|_| self.poll_call()).await?;
        let process = self.process.borrow();
        *exchange(firing) = process.state.exchange.take().map(|lent| *lent).unwrap_or_default();
        let returned_false = process.main.with_stack(|results| results.flag(1) == Some(false));
        Ok(returned_false != Some(true))
    }

    /// Resumes the script, unless the firing loop is only being polled for a checkpoint.
    fn poll_call(&self) -> Poll<Result<()>> {
        let mut process = self.process.borrow_mut();
        let (mut kernel, _) = process.state.kernel();
        if kernel.pass() != Pass::Running {
            return kernel.poll_unfinished().map(|unwinding| Err(unwinding.into()));
        }
        drop(kernel);
        process.resume()
    }

    /// Puts a global function on the main thread, for the next resume to call, and says whether there is one. If
    /// `fire` takes arguments, they are the value, the name and the terms of the firing's partner.
    fn prepare_call(&self, function: &CStr, firing: &Firing) -> Result<bool> {
        let process = self.process.borrow();
        let prepared = process.main.with_stack(|stack| {
            stack.set_top(0);
            let is_defined = process.push_global(stack, function);
            if is_defined
                && function == c"fire"
                && stack.takes_arguments(1)
                && let Some(Notified { value, partner: Some(name), terms, .. }) = firing.partner()
            {
                process.state.numbering(|| {
                    stack.push(value)?;
                    stack.push_bytes(name.as_bytes());
                    stack.push(terms)
                })?;
            }
            Ok(is_defined)
        });
        prepared.context("a task has resumed the script's main thread, so it cannot fire")?
    }
}

impl Fire for FiringScript {
    fn is_resumable(&self) -> bool {
        self.process.borrow().state.is_modal.get()
    }

    async fn prefire(&mut self, firing: &mut Firing) -> Result<bool> {
        self.call(c"prefire", firing).await
    }

    async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
        self.call(c"fire", firing).await.map(drop)
    }

    async fn postfire(&mut self, firing: &mut Firing) -> Result<bool> {
        self.call(c"postfire", firing).await
    }
}

impl ScriptBody for FiringScript {
    fn resume(&mut self) -> Poll<Result<()>> {
        self.process.borrow_mut().resume()
    }

    fn whereabouts(&self, task: Serial) -> (Option<String>, bool) {
        self.process.borrow().whereabouts(task)
    }

    fn has_finish(&self) -> bool {
        self.process.borrow().has_finish()
    }

    fn finish(&mut self) -> Result<()> {
        self.process.borrow_mut().finish()
    }

    fn close_variables(&mut self) -> Result<()> {
        self.process.borrow_mut().close_variables()
    }

    fn into_firing(self: Box<Self>, _: Actor) -> Returned {
        Returned { script: self, firings: None }
    }

    fn into_returned(self: Box<Self>, _: &dyn Fn() -> Actor) -> Returned {
        Returned { script: self, firings: None }
    }
}
