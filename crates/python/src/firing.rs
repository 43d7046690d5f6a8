//! A Python actor that has called `on_fire`, as a firing actor; and the rules of modal models, for `_calls.py`.

use std::future::poll_fn;
use std::mem::take;
use std::rc::Rc;

use anyhow::{Context, Result};
use pyo3::prelude::*;
use tryst_node::binding::{self, Coroutine, ModalPhase, ModalStep, exchange};
use tryst_node::{Actor, Fire, Firing};

use crate::process::Process;
use crate::state::Handler;

struct Handlers(Rc<Process>);

pub fn start(process: Rc<Process>, actor: Actor) -> Coroutine {
    Box::pin(actor.fire_repeatedly(Handlers(process)))
}

impl Handlers {
    /// The result is false only if the actor has this handler and it returns `False`.
    async fn call(&self, which: Handler, firing: &mut Firing) -> Result<bool> {
        if !self.0.prepare_call(which) {
            return Ok(true);
        }
        let state = &self.0.state;
        state.exchange.replace(Some(Box::new(take(exchange(firing)))));
        poll_fn(|_| self.0.resume()).await?;
        *exchange(firing) = *state.exchange.take().unwrap_or_default();
        Ok(!self.0.has_returned_false())
    }
}

impl Fire for Handlers {
    fn is_resumable(&self) -> bool {
        self.0.state.is_modal.get()
    }

    async fn prefire(&mut self, firing: &mut Firing) -> Result<bool> {
        self.0.state.partner.take();
        self.call(Handler::Prefire, firing).await
    }

    async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
        let partner = firing.partner().filter(|notified| notified.partner.is_some());
        self.0.state.partner.replace(partner.cloned().map(Box::new));
        self.call(Handler::Fire, firing).await.map(drop)
    }

    async fn postfire(&mut self, firing: &mut Firing) -> Result<bool> {
        self.call(Handler::Postfire, firing).await
    }
}

const PHASES: [(&str, ModalPhase); 6] = [
    ("propose state", ModalPhase::ProposeState),
    ("refine", ModalPhase::Refine),
    ("guard", ModalPhase::Guard),
    ("propose transition", ModalPhase::ProposeTransition),
    ("act", ModalPhase::Act),
    ("enter", ModalPhase::Enter),
];

/// Takes the phase and the transition of a step that is done, or `None` for the first. It gives the next, or `None` at the end.
#[pyfunction]
pub fn next_modal_step(
    done: Option<(String, usize)>,
    leaving: usize,
    has_held: bool,
) -> Result<Option<(&'static str, usize)>> {
    let next = match done {
        None => Some(ModalStep::FIRST),
        Some((name, transition)) => {
            let (_, phase) =
                *PHASES.iter().find(|phase| phase.0 == name).context("there is no such phase")?;
            ModalStep { phase, transition }.next(leaving, has_held)
        }
    };
    Ok(next.and_then(|next| Some((PHASES.iter().find(|phase| phase.1 == next.phase)?.0, next.transition))))
}

#[pyfunction]
pub fn transition_event(source: &str, target: &str) -> String {
    binding::transition_event(source, target)
}

#[pyfunction]
pub fn unknown_state(name: &str, states: Vec<String>) -> String {
    binding::unknown_state(name, &Vec::from_iter(states.iter().map(String::as_str))).to_string()
}
