//! What an actor can wait for, and how one such wait goes: it takes fuel, begins in the kernel, yields, and finishes once
//! it is resumed.

mod choice;
mod hold;
mod proposal;

use std::cell::RefMut;
use std::mem::take;
use std::sync::Arc;
use std::task::Poll;

use anyhow::{Result, ensure};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use tryst_common::mapping::Name;
use tryst_common::value::Value;
use tryst_node::binding::resources::Verb;
use tryst_node::binding::{Found, Kernel, Occupation, Pid, Search, Serial, WaitError, only_claim};
use tryst_node::{Choice, Claim};

pub use self::choice::Choosing;
use self::choice::received;
pub use self::hold::Hold;
pub use self::proposal::{Event, Events, notified_to_python};
use crate::state::{Ending, State};
use crate::values::to_python;

#[derive(Clone)]
pub enum Operation {
    Delay(f64),
    WaitForDeadlock,
    Stop,
    Send(Name, Value),
    Recv {
        port: Name,
        is_numbered: bool,
    },
    SendAll(Name, Value),
    SendEach(Name, Value),
    RecvAll(Name),
    /// The input, and the output that it reserves.
    RecvReserving(Name, Name),
    Propose(Arc<Events>),
    Choose(Arc<Choosing>),
    Join(Serial, Ending),
    /// A supply's position among the actor's, and what is asked of it.
    Ask {
        supply: u32,
        claim: Claim,
        verb: Verb,
        value: Value,
    },
    Occupy {
        claim: Claim,
        slots: Value,
        duration: f64,
    },
    /// With the test that an item must pass.
    Search(Claim, Arc<Py<PyAny>>),
    /// Asks a resource for its capacity, even if that is known.
    ChangeShift(Claim),
    /// It is over at once.
    Nothing,
}

impl Operation {
    /// The call that makes it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Delay(_) => "delay",
            Self::WaitForDeadlock => "wait_for_deadlock",
            Self::Stop => "stop",
            Self::Send(..) => "send",
            Self::Recv { .. } | Self::RecvReserving(..) => "recv",
            Self::SendAll(..) => "send_all",
            Self::SendEach(..) => "send_each",
            Self::RecvAll(_) => "recv_all",
            Self::Propose(_) => "propose",
            Self::Choose(_) => "choose",
            Self::Join(..) | Self::Nothing => "wait",
            Self::Ask { verb, .. } => verb.name(),
            Self::Occupy { .. } => "occupy",
            Self::Search(..) => "get",
            Self::ChangeShift(_) => "capacity",
        }
    }

    /// The result, if it needs no operation of the kernel.
    #[inline]
    fn answer_at_once(&self, py: Python, state: &State) -> Result<Option<Py<PyAny>>> {
        let known = match self {
            Self::Nothing => Some(Value::Nil),
            Self::Join(_, ending) => match ending.get() {
                Some(result) => return Ok(Some(result.clone_ref(py))),
                None => None,
            },
            &Self::Ask { supply, verb: verb @ (Verb::Count | Verb::Queued | Verb::Capacity), .. } => {
                state.kernel().peek(state.pid, supply, verb)
            }
            _ => None,
        };
        match known {
            Some(value) => Ok(Some(to_python(py, &value)?)),
            None if state.exchange.borrow().is_some() => self.in_firing(py, state),
            None => Ok(None),
        }
    }

    /// In a firing, `recv` gives a value that was taken before it began, and `send` queues one until it has ended.
    fn in_firing(&self, py: Python, state: &State) -> Result<Option<Py<PyAny>>> {
        let mut exchange = RefMut::map(state.exchange.borrow_mut(), |lent| lent.get_or_insert_default());
        match self {
            Self::Send(port, value) => {
                exchange.output(&state.kernel(), state.pid, port, value.clone())?;
                Ok(Some(py.None()))
            }
            Self::Recv { port, is_numbered } => {
                let (value, channel) =
                    exchange.input(port).map(|(value, channel)| (value.clone(), channel))?;
                drop(exchange);
                Ok(Some(received(py, &value, is_numbered.then_some(channel))?))
            }
            Self::Stop => Ok(None),
            _ => exchange.check_resumable().map(|()| None),
        }
    }
}

/// How far the awaiting of an operation has come.
#[derive(Default)]
pub struct Attempt {
    /// The task that is suspended in it.
    task: Option<Serial>,
    /// It waits in the kernel for the operation, and not only for fuel.
    has_begun: bool,
    several: Several,
}

/// The state of an operation that takes several waits. It is boxed so that all other waits stay small.
#[derive(Default)]
enum Several {
    #[default]
    None,
    Occupation(Box<Occupation>),
    Search(Box<Search>),
}

impl Attempt {
    /// Takes the operation as far as it can go without waiting.
    #[inline]
    pub fn advance(&mut self, py: Python, state: &State, operation: &Operation) -> PyResult<Poll<Py<PyAny>>> {
        let task = state.running_task.get();
        if self.task != Some(task)
            && let Some(answer) = self.enter(py, state, operation)?
        {
            return Ok(Poll::Ready(answer));
        }
        let result = loop {
            match self.step(py, state, operation) {
                Ok(Poll::Pending) => {
                    self.task = Some(task);
                    state.is_suspending.set(true);
                    return Ok(Poll::Pending);
                }
                Ok(Poll::Ready(Some(result))) => break Ok(Poll::Ready(result)),
                Ok(Poll::Ready(None)) => {}
                Err(error) => match self.survives(state, &error) {
                    Ok(true) => {}
                    Ok(false) => break Err(to_exception(py, error)),
                    Err(error) => break Err(error.into()),
                },
            }
        };
        self.task = None;
        // The store waits for the verdict on each item, so a search must be closed however it ends.
        if let Several::Search(search) = take(&mut self.several) {
            search.close(&mut state.kernel(), state.pid)?;
        }
        result
    }

    /// A task begins to await the operation. This gives the result, if that needs no wait.
    #[inline]
    fn enter(&self, py: Python, state: &State, operation: &Operation) -> Result<Option<Py<PyAny>>> {
        ensure!(self.task.is_none(), "two tasks await one `{}`; call it in each", operation.name());
        let answer = operation.answer_at_once(py, state)?;
        ensure!(
            answer.is_some() || state.can_wait.get(),
            "`{}` cannot wait once the actor has ended",
            operation.name()
        );
        Ok(answer)
    }

    /// One wait in the kernel. It is ready without a result if another must follow.
    #[inline]
    fn step(
        &mut self,
        py: Python,
        state: &State,
        operation: &Operation,
    ) -> Result<Poll<Option<Py<PyAny>>>, WaitError> {
        let (mut kernel, pid) = (state.kernel(), state.pid);
        if !take(&mut self.has_begun) {
            if !kernel.take_fuel(pid) {
                kernel.wait_for_fuel(pid);
                return Ok(Poll::Pending);
            }
            self.begin(&mut kernel, pid, operation).map_err(WaitError::Refused)?;
            if kernel.is_waiting(pid) {
                self.has_begun = true;
                return Ok(Poll::Pending);
            }
        } else if kernel.has_wait_failed(pid) {
            return Err(kernel.take_wait_error(pid));
        }
        drop(kernel);
        self.finish(py, state, operation).map(Poll::Ready).map_err(WaitError::Refused)
    }

    #[inline]
    fn begin(&mut self, kernel: &mut Kernel, pid: Pid, operation: &Operation) -> Result<()> {
        match (operation, &self.several) {
            (Operation::Delay(duration), _) => kernel.delay(pid, *duration),
            (Operation::WaitForDeadlock, _) => kernel.wait_for_deadlock(pid),
            (Operation::Stop, _) => kernel.stop(pid),
            (Operation::Send(port, value), _) => kernel.send(pid, (&**port).into(), value.clone().into()),
            (Operation::Recv { port, .. }, _) => kernel.recv(pid, (&**port).into()),
            (Operation::Propose(events), _) => kernel.propose(pid, events.proposal()),
            (Operation::Choose(choosing), _) => kernel.choose(pid, &mut choosing.choice()),
            (Operation::Ask { claim, verb, value, .. }, _) => {
                kernel.choose(pid, &mut only_claim(*claim, *verb, value.clone()))
            }
            (Operation::Occupy { slots, duration, .. }, Several::Occupation(occupation)) => {
                occupation.begin_wait(kernel, pid, || Ok(slots.clone()), || Ok(*duration))
            }
            (Operation::Search(..), Several::Search(search)) => search.begin_wait(kernel, pid),
            (Operation::Occupy { claim, .. }, _) => {
                self.several = Several::Occupation(Box::new(Occupation::new(*claim)));
                self.begin(kernel, pid, operation)
            }
            (Operation::Search(claim, _), _) => {
                let mut search = Search::new(*claim);
                search.count_timeout_from(kernel.now());
                self.several = Several::Search(Box::new(search));
                self.begin(kernel, pid, operation)
            }
            (branch, _) => kernel.choose(pid, &mut choice::add_branch(Choice::new(), branch)),
        }
    }

    #[inline]
    fn finish(&mut self, py: Python, state: &State, operation: &Operation) -> Result<Option<Py<PyAny>>> {
        let pid = state.pid;
        Ok(Some(match (operation, &mut self.several) {
            (Operation::Delay(_) | Operation::WaitForDeadlock | Operation::Stop | Operation::Send(..), _) => {
                py.None()
            }
            (Operation::Recv { is_numbered, .. }, _) => {
                let (value, channel) = state.kernel().take_received(pid);
                received(py, &value, is_numbered.then_some(channel))?
            }
            (Operation::Propose(events), _) => {
                let notified = Vec::from_iter(state.kernel().take_notified(pid));
                events.result(py, &notified)?
            }
            (_, Several::Occupation(occupation)) => {
                let Some(was_served) = occupation.end_wait(&mut state.kernel(), pid)? else {
                    return Ok(None);
                };
                was_served.into_py_any(py)?
            }
            (Operation::Search(_, test), Several::Search(search)) => {
                let found = search.end_wait(&mut state.kernel(), pid);
                match found {
                    Found::Taken(item) => to_python(py, &item)?,
                    Found::Nothing => py.None(),
                    Found::Candidate(item) => {
                        if test.bind(py).call1((to_python(py, &item)?,))?.is_truthy()? {
                            search.accept();
                        }
                        return Ok(None);
                    }
                }
            }
            (operation, _) => {
                let chosen = state.kernel().take_chosen(pid);
                choice::result(py, state.actor, operation, chosen)?
            }
        }))
    }

    /// Says whether another wait follows one that has failed, as it does when an occupation is preempted.
    #[cold]
    fn survives(&mut self, state: &State, error: &WaitError) -> Result<bool> {
        let Several::Occupation(occupation) = &mut self.several else { return Ok(false) };
        let interrupt = if let WaitError::Interrupted(interrupt) = error { Some(interrupt) } else { None };
        occupation.fail_wait(&mut state.kernel(), state.pid, interrupt)
    }
}

#[cold]
fn to_exception(py: Python, error: WaitError) -> PyErr {
    static INTERRUPTED: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    match error {
        WaitError::Refused(error) => error.into(),
        WaitError::Interrupted(interrupt) => {
            let make = || {
                INTERRUPTED
                    .import(py, "tryst._errors", "Interrupted")?
                    .call1((to_python(py, &interrupt.cause)?,))
            };
            make().map_or_else(|error| error, PyErr::from_value)
        }
    }
}
