//! Tasks and signals in Rust. The kernel decides which task runs, and this file holds their code.

use std::cell::{Cell, OnceCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use anyhow::{Context as _, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tryst_common::value::Value;

use super::actor::Actor;
use super::process::{Coroutine, ProcessHandle, SharedKernel};
use crate::kernel::Pass;
use crate::kernel::{Choice, Interrupted, MAIN, Pid, Serial, Turn, unawaited};

/// Something that happens once, for which an actor's tasks can wait.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signal {
    serial: Serial,
    is_set: Rc<Cell<bool>>,
}

/// A task that [`Actor::spawn`] has started. The task runs on if this handle is dropped.
#[derive(Clone, Debug)]
pub struct Task<T = ()> {
    end: Signal,
    result: Rc<OnceCell<T>>,
}

impl Signal {
    /// Whether it has happened.
    pub fn is_set(&self) -> bool {
        self.is_set.get()
    }
}

impl<T> Task<T> {
    /// Whether the task has returned.
    pub fn is_done(&self) -> bool {
        self.end.is_set()
    }

    /// The signal that is set when the task returns.
    pub fn end(&self) -> &Signal {
        &self.end
    }
}

impl Choice<'_> {
    /// Adds a branch that is taken once the signal is set.
    pub fn wait(self, signal: &Signal) -> Self {
        self.signal(signal.serial, signal.is_set())
    }
}

impl Actor {
    /// Starts a task, with a handle of its own on this actor. The actor finishes when all its tasks have.
    pub fn spawn<T: 'static, F>(&mut self, body: impl FnOnce(Actor) -> F + 'static) -> Result<Task<T>>
    where
        F: Future<Output = Result<T>> + 'static,
    {
        let serial = self.with_kernel(|kernel, pid| kernel.spawn(pid))?;
        let task = Task { end: Signal { serial, is_set: Rc::default() }, result: Rc::new(OnceCell::new()) };
        let own_handle = Self::new(ProcessHandle { task: serial as u32, ..self.process.clone() });
        let is_set = task.end.is_set.clone();
        let result = task.result.clone();
        // An actor that is restored starts its tasks again as it sets itself up, and would not start a later one.
        let unsaved = (!self.with_kernel(|kernel, pid| kernel.is_setting_up(pid))).then(|| self.unsaved());
        let coroutine = Box::pin(async move {
            let _unsaved = unsaved;
            let returned = body(own_handle).await?;
            result.get_or_init(|| returned);
            is_set.set(true);
            Ok(())
        });
        self.with_kernel(|kernel, pid| kernel.set_task_handle(pid, serial, Rc::downgrade(&task.end.is_set)));
        let mut new_tasks = self.process.kernel.new_tasks.borrow_mut();
        new_tasks.entry(self.process.pid).or_default().push((serial, coroutine));
        Ok(task)
    }

    /// Waits for a task's end, and gives what it returned.
    pub async fn join<T: Clone>(&mut self, task: &Task<T>) -> Result<T> {
        let _unsaved = self.unsaved();
        self.wait(&task.end).await?;
        task.result.get().cloned().context("the task has no result")
    }

    /// Waits for the end of every task, and gives what they returned, in their order.
    pub async fn join_all<T: Clone>(&mut self, tasks: &[Task<T>]) -> Result<Vec<T>> {
        let _unsaved = self.unsaved();
        let mut results = Vec::with_capacity(tasks.len());
        for task in tasks {
            results.push(self.join(task).await?);
        }
        Ok(results)
    }

    /// Waits for the first of the tasks to end, and gives its position and what it returned. The others run on.
    pub async fn join_any<T: Clone>(&mut self, tasks: &[Task<T>]) -> Result<(usize, T)> {
        let _unsaved = self.unsaved();
        let any_end = tasks.iter().fold(Choice::new(), |choice, task| choice.wait(&task.end));
        let first = self.choose(any_end).await?;
        let position = first.context("`join_any` needs at least one task")?.branch;
        Ok((position, self.join(&tasks[position]).await?))
    }

    /// Ends a task's wait with an [`Interrupted`] error. If the task is not waiting, its next wait ends so.
    pub fn interrupt<T>(&mut self, task: &Task<T>, cause: impl Into<Value>) -> Result<()> {
        let cause = cause.into();
        self.with_kernel(|kernel, pid| kernel.interrupt_task(pid, task.end.serial, cause))
    }

    /// Waits for a whole duration despite interrupts. At each it runs `handler` on the cause, and then waits for the rest.
    /// An interrupt that comes while the handler runs is handled after it.
    pub async fn delay_through(
        &mut self,
        duration: f64,
        mut handler: impl AsyncFnMut(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let _unsaved = self.unsaved();
        let outer_shield = self.with_kernel(|kernel, pid| kernel.shield(pid, false));
        let delay = async {
            let mut left = duration;
            while let Err(error) = self.delay(left).await {
                left = self.remaining();
                let cause = error.downcast::<Interrupted>()?.cause;
                self.with_kernel(|kernel, pid| kernel.shield(pid, true));
                handler(self, cause).await?;
                self.with_kernel(|kernel, pid| kernel.shield(pid, false));
            }
            Ok(())
        };
        let result = delay.await;
        self.with_kernel(|kernel, pid| kernel.restore_shield(pid, outer_shield));
        result
    }

    /// Makes a signal that is not yet set.
    pub fn signal(&mut self) -> Signal {
        Signal { serial: self.with_kernel(|kernel, pid| kernel.new_signal(pid)), is_set: Rc::default() }
    }

    /// Sets a signal for good, and wakes the tasks that wait for it.
    pub fn set(&mut self, signal: &Signal) {
        signal.is_set.set(true);
        self.with_kernel(|kernel, pid| kernel.set_signal(pid, signal.serial));
    }

    /// Waits until a signal is set.
    pub async fn wait(&mut self, signal: &Signal) -> Result<()> {
        if !signal.is_set() {
            self.choose(Choice::new().wait(signal)).await?;
        }
        Ok(())
    }
}

/// The body of a Rust actor that has tasks. It polls whichever task the kernel picks.
pub(crate) struct TaskSet {
    kernel: SharedKernel,
    pid: Pid,
    bodies: FxHashMap<Serial, Coroutine>,
}

impl TaskSet {
    pub fn new(kernel: SharedKernel, pid: Pid, main: Coroutine) -> Self {
        Self::of_bodies(kernel, pid, [(MAIN, main)].into_iter().collect())
    }

    pub fn of_bodies(kernel: SharedKernel, pid: Pid, bodies: FxHashMap<Serial, Coroutine>) -> Self {
        Self { kernel, pid, bodies }
    }

    /// Has every task save its state. It is ready only if one has ended instead.
    fn unwind(&mut self, context: &mut Context) -> Poll<Result<()>> {
        for body in self.bodies.values_mut() {
            self.kernel.borrow_mut().set_pass(Pass::Unwinding);
            if let ended @ Poll::Ready(_) = body.as_mut().poll(context) {
                return ended;
            }
        }
        Poll::Pending
    }
}

impl Future for TaskSet {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        if self.kernel.borrow().pass() == Pass::Unwinding {
            return self.get_mut().unwind(context);
        }
        let &mut Self { ref kernel, pid, ref mut bodies } = self.get_mut();
        Turn::drive(kernel, pid, None, |task| {
            if let Some(new_tasks) = kernel.new_tasks.borrow_mut().remove(&pid) {
                bodies.extend(new_tasks);
            }
            let body = bodies.get_mut(&task).context("a task of another actor was run")?;
            let result = ready!(body.as_mut().poll(context));
            bodies.remove(&task);
            if result.is_ok() && *kernel.borrow_mut().is_unawaited(pid) {
                return Poll::Ready(Err(unawaited()));
            }
            Poll::Ready(result)
        })
    }
}
