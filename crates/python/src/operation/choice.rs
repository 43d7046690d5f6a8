//! Choices, whose branches are operations that have not been awaited.

use anyhow::{Result, bail, ensure};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use tryst_common::model::ActorId;
use tryst_common::value::Value;
use tryst_node::binding::resources::Verb;
use tryst_node::binding::{Serial, add_claim, add_signal};
use tryst_node::{Choice, Chosen, Policy};

use super::{Hold, Operation};
use crate::values::to_python;

pub struct Choosing {
    /// `None` for a branch that is closed.
    branches: Vec<Option<Operation>>,
    timeout: Option<f64>,
    deadline: Option<f64>,
    policy: Policy,
}

impl Choosing {
    pub fn new(
        branches: Vec<Option<Operation>>,
        timeout: Option<f64>,
        deadline: Option<f64>,
        policy: Policy,
    ) -> Result<Self> {
        branches.iter().flatten().try_for_each(check_branch)?;
        Ok(Self { branches, timeout, deadline, policy })
    }

    pub(super) fn choice(&self) -> Choice<'_> {
        let choice = Choice::new().timeout(self.timeout).deadline(self.deadline).policy(self.policy);
        self.branches
            .iter()
            .fold(choice, |choice, branch| add_branch(choice, branch.as_ref().unwrap_or(&Operation::Nothing)))
    }
}

fn check_branch(branch: &Operation) -> Result<()> {
    let has_limit = match branch {
        Operation::Ask { claim, verb: Verb::Acquire | Verb::Put | Verb::Get, .. } => claim.has_time_limit(),
        Operation::Propose(events) => !events.can_be_a_branch(),
        Operation::Delay(_) => true,
        Operation::Search(..) => {
            bail!("a `get` with `where` cannot be a branch; spawn it as a task, and choose that")
        }
        Operation::WaitForDeadlock
        | Operation::Stop
        | Operation::Choose(_)
        | Operation::Ask { .. }
        | Operation::Occupy { .. } => {
            bail!("`{}` cannot be a branch; spawn it as a task, and choose that", branch.name())
        }
        _ => false,
    };
    ensure!(!has_limit, "a branch is one step with no time limit of its own; give `choose` a `timeout`");
    Ok(())
}

/// Adds a closed branch for an operation that cannot be one.
pub(super) fn add_branch<'a>(choice: Choice<'a>, branch: &'a Operation) -> Choice<'a> {
    match branch {
        Operation::Send(port, value) => choice.send(&**port, value.clone()),
        Operation::Recv { port, .. } => choice.recv(&**port),
        Operation::SendAll(port, value) => choice.send_all(&**port, value.clone()),
        Operation::SendEach(port, values) => choice.send_each(&**port, values.clone()),
        Operation::RecvAll(port) => choice.recv_all(&**port),
        Operation::RecvReserving(port, output) => choice.recv_reserving(&**port, &**output),
        Operation::Propose(events) => choice.event(events.proposal()),
        Operation::Join(signal, ending) => add_signal(choice, *signal, ending.get().is_some()),
        Operation::Ask { claim, verb, value, .. } => add_claim(choice, *claim, *verb, value.clone()),
        Operation::ChangeShift(claim) => add_claim(choice, *claim, Verb::Capacity, Value::Nil),
        _ => choice.recv("").when(false),
    }
}

/// What an operation gives that has been carried out as a choice, or as a branch of one.
pub(super) fn result(
    py: Python,
    owner: ActorId,
    operation: &Operation,
    chosen: Option<Chosen>,
) -> PyResult<Py<PyAny>> {
    match (operation, chosen) {
        (Operation::Choose(choosing), Some(chosen)) => {
            let position = chosen.branch;
            let branch = choosing.branches[position].as_ref().unwrap_or(&Operation::Nothing);
            (position, result(py, owner, branch, Some(chosen))?).into_py_any(py)
        }
        (Operation::Choose(_), None) => (py.None(), py.None()).into_py_any(py),
        (Operation::Ask { verb: Verb::Put, .. }, chosen) => chosen.is_some().into_py_any(py),
        (_, None) | (Operation::SendAll(..) | Operation::SendEach(..), _) => Ok(py.None()),
        (&Operation::Ask { supply, verb: Verb::Acquire, .. }, Some(granted)) => {
            Hold { owner, supply, ticket: granted.value.as_int().map(|ticket| ticket as Serial) }
                .into_py_any(py)
        }
        (Operation::Join(_, ending), _) => {
            Ok(ending.get().map_or_else(|| py.None(), |result| result.clone_ref(py)))
        }
        (Operation::Send(..), Some(chosen)) => chosen.channel.into_py_any(py),
        (Operation::Recv { is_numbered, .. }, Some(chosen)) => {
            received(py, &chosen.value, is_numbered.then_some(chosen.channel))
        }
        (Operation::Propose(events), Some(chosen)) => events.result_of_branch(py, chosen),
        (_, Some(chosen)) => to_python(py, &chosen.value),
    }
}

/// A value, with its channel's number if that was asked for.
#[inline]
pub(super) fn received(py: Python, value: &Value, channel: Option<usize>) -> PyResult<Py<PyAny>> {
    let value = to_python(py, value)?;
    match channel {
        Some(channel) => (value, channel).into_py_any(py),
        None => Ok(value),
    }
}
