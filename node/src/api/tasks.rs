//! Tasks and signals in Rust.

use std::cell::{Cell, OnceCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use anyhow::{Context as _, Result};
use rustc_hash::FxHashMap;
use tryst_common::value::Value;

use super::{Actor, Coroutine, unawaited};
use crate::kernel::{Choice, Interrupted, MAIN, Pid, Serial, SharedKernel, Turn};

/// Something that happens once, for which an actor's tasks can wait.
#[derive(Clone, Debug)]
pub struct Signal {
    serial: Serial,
    is_set: Rc<Cell<bool>>,
}

/// A task that [`Actor::spawn`] has started. It runs on if this is dropped.
#[derive(Clone, Debug)]
pub struct Task<T = ()> {
    end: Signal,
    result: Rc<OnceCell<T>>,
}

impl Signal {
    pub fn is_set(&self) -> bool {
        self.is_set.get()
    }
}

impl<T> Task<T> {
    pub fn is_done(&self) -> bool {
        self.end.is_set()
    }

    /// It is set when the task ends.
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
        let (is_set, result, own) =
            (Rc::<Cell<_>>::default(), Rc::<OnceCell<T>>::default(), self.for_task(serial));
        let task = Task { end: Signal { serial, is_set: is_set.clone() }, result: result.clone() };
        let whole = Box::pin(async move {
            result.set(body(own).await?).ok();
            is_set.set(true);
            Ok(())
        });
        self.with_kernel(|kernel, pid| {
            kernel.add_newborn(pid, serial, whole, Rc::downgrade(&task.end.is_set))
        });
        Ok(task)
    }

    /// Waits for a task's end, and gives what it returned.
    pub async fn join<T: Clone>(&mut self, task: &Task<T>) -> Result<T> {
        self.wait(&task.end).await?;
        task.result.get().cloned().context("the task has no result")
    }

    pub async fn join_all<T: Clone>(&mut self, tasks: &[Task<T>]) -> Result<Vec<T>> {
        let mut results = Vec::with_capacity(tasks.len());
        for task in tasks {
            results.push(self.join(task).await?);
        }
        Ok(results)
    }

    /// Waits for the first to end, and gives its position and what it returned. The others run on.
    pub async fn join_any<T: Clone>(&mut self, tasks: &[Task<T>]) -> Result<(usize, T)> {
        let first =
            self.choose(tasks.iter().fold(Choice::new(), |choice, task| choice.wait(&task.end))).await?;
        let position = first.context("`join_any` needs at least one task")?.branch;
        Ok((position, self.join(&tasks[position]).await?))
    }

    /// Ends the task's wait, or else its next, with an [`Interrupted`] error.
    pub fn interrupt<T>(&mut self, task: &Task<T>, cause: impl Into<Value>) -> Result<()> {
        let cause = cause.into();
        self.with_kernel(|kernel, pid| kernel.interrupt_task(pid, task.end.serial, cause))
    }

    /// Waits for a duration in all. At each interrupt it runs `handler` on the cause, and then goes on.
    /// An interrupt that comes while the handler runs is handled after it.
    pub async fn delay_through(
        &mut self,
        duration: f64,
        mut handler: impl AsyncFnMut(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let outer = self.with_kernel(|kernel, pid| kernel.shield(pid, false));
        let through = async {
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
        let result = through.await;
        self.with_kernel(|kernel, pid| kernel.restore_shield(pid, outer));
        result
    }

    pub fn signal(&mut self) -> Signal {
        Signal { serial: self.with_kernel(|kernel, pid| kernel.new_signal(pid)), is_set: Rc::default() }
    }

    pub fn set(&mut self, signal: &Signal) {
        signal.is_set.set(true);
        self.with_kernel(|kernel, pid| kernel.set_signal(pid, signal.serial));
    }

    pub async fn wait(&mut self, signal: &Signal) -> Result<()> {
        if signal.is_set() { Ok(()) } else { self.choose(Choice::new().wait(signal)).await.map(drop) }
    }
}

/// The body of a Rust actor that has tasks.
pub struct Crew {
    kernel: SharedKernel,
    pid: Pid,
    bodies: FxHashMap<Serial, Coroutine>,
}

impl Crew {
    pub fn new(kernel: SharedKernel, pid: Pid, main: Coroutine) -> Self {
        Self { kernel, pid, bodies: [(MAIN, main)].into_iter().collect() }
    }
}

impl Future for Crew {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        let &mut Self { ref kernel, pid, ref mut bodies } = self.get_mut();
        Turn::drive(kernel, pid, None, |task| {
            bodies.extend(std::iter::from_fn(|| kernel.borrow_mut().take_newborn(pid)));
            let step =
                bodies.get_mut(&task).context("a task of another actor was run")?.as_mut().poll(context);
            if step.is_ready() {
                bodies.remove(&task);
            }
            match step {
                Poll::Ready(Ok(())) if *kernel.borrow_mut().is_unawaited(pid) => {
                    Poll::Ready(Err(unawaited()))
                }
                _ => step,
            }
        })
    }
}
