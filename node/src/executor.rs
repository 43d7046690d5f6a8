//! Runs a node's processes, one at a time on one thread. None has a stack of its own.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use anyhow::{Result, anyhow};
use tryst_common::model::{Behaviour, NodeId};
use tryst_common::results::Closing;
use tryst_common::wire::Setup;

use crate::api::{Actor, Kinds, Task};
use crate::interrupt::Interrupt;
use crate::kernel::{Kernel, Pid};
use crate::lua::{ScriptProcess, Scripts};

pub type SharedKernel = Rc<RefCell<Kernel>>;

enum Body {
    Task(Task),
    Script(Box<ScriptProcess>),
    Gone,
}

pub struct Executor {
    pub kernel: SharedKernel,
    bodies: Vec<Body>,
    interrupt: Interrupt,
}

impl Executor {
    pub fn new(setup: &Setup, node: NodeId, kinds: &Kinds, interrupt: Interrupt) -> Result<Self> {
        let kernel = Rc::new(RefCell::new(Kernel::new(setup, node)));
        let mut scripts = None;
        let count = kernel.borrow().process_count();
        let bodies = (0..count).map(|pid| {
            let actor = kernel.borrow().actor_of(pid);
            Ok(match &setup.model.group_of(actor).behaviour {
                Behaviour::Kind(name) => Body::Task(kinds.get(name)?.start(Actor::new(kernel.clone(), pid))),
                Behaviour::Script(script) => {
                    let scripts =
                        scripts.get_or_insert_with(|| Scripts::new(kernel.clone(), interrupt.clone()));
                    Body::Script(Box::new(scripts.start(pid, script)?))
                }
            })
        });
        let bodies = bodies.collect::<Result<_>>()?;
        Ok(Self { kernel, bodies, interrupt })
    }

    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_raised()
    }

    /// Resumes at most `budget` processes.
    #[inline]
    pub fn run(&mut self, budget: usize) {
        for _ in 0..budget {
            if self.is_interrupted() {
                return;
            }
            let Some(pid) = self.kernel.borrow_mut().next_ready() else { return };
            let step = match &mut self.bodies[pid as usize] {
                Body::Task(task) => poll(task),
                Body::Script(script) => script.resume(),
                Body::Gone => continue,
            };
            let mut kernel = self.kernel.borrow_mut();
            kernel.suspended();
            if step.is_ready() || !kernel.is_waiting(pid) {
                drop(kernel);
                self.end(pid, step);
            }
        }
    }

    #[cold]
    fn end(&mut self, pid: Pid, step: Poll<Result<()>>) {
        let result = match step {
            Poll::Ready(result) => result,
            Poll::Pending if self.is_interrupted() => return,
            Poll::Pending => Err(anyhow!("it awaited something that is not one of tryst's operations")),
        };
        let is_task = matches!(std::mem::replace(&mut self.bodies[pid as usize], Body::Gone), Body::Task(_));
        let mut kernel = self.kernel.borrow_mut();
        match result {
            Ok(()) => kernel.finish(pid),
            Err(error) if is_task => {
                let declared = kernel.model().group_of(kernel.actor_of(pid)).declared.clone();
                kernel.fail(pid, format!("{declared}: {error:#}"));
            }
            Err(error) => kernel.fail(pid, error.to_string()),
        }
    }

    /// Unwinds every process. Scripts' `__close` handlers run only at an orderly end.
    pub fn close(&mut self, orderly: bool) -> Closing {
        let (mut waits, mut warnings) = (Vec::new(), Vec::new());
        for (pid, body) in (0..).zip(std::mem::take(&mut self.bodies)) {
            let mut wait = self.kernel.borrow().wait_of(pid);
            let unwound = match body {
                Body::Script(mut script) => {
                    wait.iter_mut().for_each(|wait| wait.location = script.location());
                    if orderly { script.unwind() } else { Ok(()) }
                }
                body => catch_unwind(AssertUnwindSafe(|| drop(body))).map_err(panicked),
            };
            waits.extend(wait);
            warnings
                .extend(unwound.err().map(|error| (self.kernel.borrow().actor_of(pid), error.to_string())));
        }
        Closing { waits, warnings, ..self.kernel.borrow_mut().close() }
    }
}

/// The kernel knows who is ready, so the waker is never used.
#[inline]
fn poll(task: &mut Task) -> Poll<Result<()>> {
    catch_unwind(AssertUnwindSafe(|| task.as_mut().poll(&mut Context::from_waker(Waker::noop()))))
        .unwrap_or_else(|payload| Poll::Ready(Err(panicked(payload))))
}

fn panicked(payload: Box<dyn Any + Send>) -> anyhow::Error {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    anyhow!("it panicked: {}", text.unwrap_or("no message"))
}
