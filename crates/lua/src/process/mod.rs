//! A script as the body of a process: what the executor resumes, asks about and ends.
//!
//! The script's body and each of its tasks is a Lua thread. A thread runs until it returns, fails, or yields
//! because one of its calls must wait in the kernel.

mod failure;
mod firing;
pub mod interpreter;
#[allow(unsafe_code)]
mod saving;
mod shared_names;

use std::ffi::CStr;
use std::rc::Rc;
use std::task::Poll;

use anyhow::{Error, Result};
use tryst_node::Actor;
use tryst_node::binding::{Returned, ScriptBody, Serial, Turn};

use crate::calls::coroutines;
use crate::runtime::script::ScriptState;
use crate::vm::anchor::{Action, OwnedThread, Status};
use crate::vm::stack::Stack;

struct ScriptProcess {
    state: ScriptState,
    /// The thread of the script's body, and later of its firings.
    main: OwnedThread,
}

impl ScriptProcess {
    /// Gives `None` if an interrupt or the cap on memory cut the thread short. The executor then ends the run.
    #[inline(always)]
    fn run(&self, thread: &OwnedThread, action: Action) -> Option<Status> {
        let status = self.state.run(thread, action);
        if self.state.runtime.must_abort() { self.explain_abort(thread) } else { Some(status) }
    }

    /// Makes an overflow of the C stack the thread's error, whatever the script has raised since.
    #[cold]
    fn explain_abort(&self, thread: &OwnedThread) -> Option<Status> {
        if !self.state.runtime.nesting.has_overflowed.take() {
            return None;
        }
        thread.replace_error(
            "calls nest too deeply inside a function that Lua's library calls; does one call itself?",
        );
        Some(Status::Failed)
    }

    #[inline(always)]
    fn resume_thread(&self, thread: &OwnedThread) -> Poll<Result<()>> {
        match self.run(thread, Action::Resume) {
            None | Some(Status::Yielded) => Poll::Pending,
            Some(status) => Poll::Ready(self.conclude(thread, status)),
        }
    }

    /// The result of a thread that has returned or failed.
    #[inline(never)]
    fn conclude(&self, thread: &OwnedThread, status: Status) -> Result<()> {
        if let Status::Returned = status {
            return Ok(());
        }
        let error = self.failure(thread);
        // The first error is the one to report.
        self.run_to_end(thread, Action::Close).ok();
        Err(error)
    }

    /// Runs code of an actor that has ended, which therefore cannot wait.
    #[inline(never)]
    fn run_to_end(&self, thread: &OwnedThread, action: Action) -> Result<()> {
        let unyielding_callers = &self.state.runtime.unyielding_callers;
        unyielding_callers.set(1);
        let status = self.run(thread, action);
        unyielding_callers.set(0);
        match status {
            None | Some(Status::Returned) => Ok(()),
            Some(Status::Yielded | Status::Failed) => Err(self.failure(thread)),
        }
    }

    #[cold]
    fn failure(&self, thread: &OwnedThread) -> Error {
        let in_a_task = || self.task_threads().iter().find_map(|task| task.view().location());
        failure::explain(&self.state, thread, thread.view().location().or_else(in_a_task))
    }

    /// Runs tasks for as long as any can. `step` is how the body came back, if it has just begun to use tasks.
    #[inline(never)]
    fn run_tasks(&self, step: Option<Poll<Result<()>>>) -> Poll<Result<()>> {
        Turn::drive(&self.state.runtime.kernel, self.state.pid, step, |task| {
            let Some(thread) = self.task_thread(task) else { return self.resume_thread(&self.main) };
            let step = self.resume_thread(&thread);
            if step.is_ready() {
                self.state.use_tasks().threads.remove(&task);
            }
            step
        })
    }

    /// It is `None` for the body.
    #[inline]
    fn task_thread(&self, task: Serial) -> Option<Rc<OwnedThread>> {
        self.state.tasks.borrow().as_ref()?.threads.get(&task).cloned()
    }

    /// The threads of the unfinished tasks, in the order started.
    fn task_threads(&self) -> Vec<Rc<OwnedThread>> {
        let tasks = self.state.tasks.borrow();
        let mut threads: Vec<_> = tasks.iter().flat_map(|tasks| &tasks.threads).collect();
        threads.sort_unstable_by_key(|&(task, _)| task);
        threads.into_iter().map(|(_, thread)| thread.clone()).collect()
    }

    /// Pushes one of the actor's globals, and says whether it is set.
    fn push_global(&self, stack: Stack, name: &CStr) -> bool {
        self.state.globals.push(stack);
        let is_set = stack.raw_get_field(-1, name);
        stack.copy(-1, -2);
        stack.pop(1);
        is_set
    }

    fn defines(&self, function: &CStr) -> bool {
        self.state.runtime.vm.with_stack(|stack| {
            self.push_global(stack, function);
            let is_function = stack.is_function(-1);
            stack.pop(1);
            is_function
        })
    }
}

impl ScriptBody for ScriptProcess {
    fn resume(&mut self) -> Poll<Result<()>> {
        if self.state.tasks.get_mut().is_some() {
            return self.run_tasks(None);
        }
        let step = self.resume_thread(&self.main);
        if self.state.tasks.get_mut().is_some() { self.run_tasks(Some(step)) } else { step }
    }

    fn whereabouts(&self, task: Serial) -> (Option<String>, bool) {
        let catchers = self.state.runtime.vm.with_stack(|stack| {
            stack.push_shared_globals();
            stack.raw_get_field(-1, c"pcall");
            stack.raw_get_field(-2, c"xpcall");
            let [pcall, xpcall] = [-2, -1].map(|slot| stack.as_code(slot).expect("it is a C function"));
            stack.pop(3);
            [pcall, xpcall, coroutines::RESUME.code()]
        });
        let task_thread = self.task_thread(task);
        let thread = task_thread.as_deref().unwrap_or(&self.main).view();
        (thread.location(), thread.may_be_inside(&catchers))
    }

    fn has_finish(&self) -> bool {
        self.defines(c"finish")
    }

    fn finish(&mut self) -> Result<()> {
        if !self.has_finish() {
            return Ok(());
        }
        // The main thread may be in the middle of a wait, so `finish` gets one of its own.
        let vm = &self.state.runtime.vm;
        let thread = vm.with_stack(|stack| {
            self.push_global(stack, c"finish");
            self.state.numbering(|| OwnedThread::new(vm, stack, 1))
        });
        self.run_to_end(&thread.expect("a new thread has room for a function"), Action::Resume)
    }

    fn close_variables(&mut self) -> Result<()> {
        let tasks = self.task_threads();
        // Every thread is closed, even after one has failed.
        let mut first_failure = Ok(());
        for thread in tasks.iter().map(Rc::as_ref).chain([&self.main]) {
            first_failure = first_failure.and(self.run_to_end(thread, Action::Close));
        }
        first_failure
    }

    fn into_firing(self: Box<Self>, actor: Actor) -> Returned {
        firing::start(*self, actor)
    }

    fn into_returned(self: Box<Self>, actor: &dyn Fn() -> Actor) -> Returned {
        if self.defines(c"fire") {
            firing::start(*self, actor())
        } else {
            Returned { script: self, firings: None }
        }
    }
}
