//! Gives `modal.lua` the rules of modal models, which actors in Rust follow too.

use std::ffi::c_int;

use anyhow::{Context, Result};
use tryst_node::binding::{ModalPhase, ModalStep, transition_event, unknown_state};

use crate::runtime::script::running;
use crate::vm::stack::Stack;

/// Each phase under the name that `modal.lua` asks for. Its position here is its number in Lua.
const PHASES: [(&str, ModalPhase); 6] = [
    ("propose state", ModalPhase::ProposeState),
    ("refine", ModalPhase::Refine),
    ("guard", ModalPhase::Guard),
    ("propose transition", ModalPhase::ProposeTransition),
    ("act", ModalPhase::Act),
    ("enter", ModalPhase::Enter),
];

/// Lets the running script wait inside its firings, as a modal model does for its events.
pub fn make_modal(stack: Stack) -> Result<c_int> {
    running(stack).is_modal.set(true);
    Ok(0)
}

/// Takes the name of a phase, and returns its number.
pub fn phase_named(stack: Stack) -> Result<c_int> {
    let name = stack.text(1, "a phase")?;
    let number = PHASES.iter().position(|&(known, _)| known == name).context("there is no such phase")?;
    stack.push_integer(number as i64);
    Ok(1)
}

/// Takes the phase and the transition of a step that is done, how many transitions leave the state, and whether a
/// guard held. Returns the next step's phase and transition, or nothing at the end. Transitions count from 1.
/// Without arguments it returns the first step.
pub fn next_step(stack: Stack) -> Result<c_int> {
    let next = match stack.as_integer(1) {
        None => Some(ModalStep::FIRST),
        Some(number) => {
            let transition = stack.integer(2, "a transition")? as usize - 1;
            let done = ModalStep { phase: PHASES[number as usize].1, transition };
            done.next(stack.integer(3, "a count")? as usize, stack.is_true(4))
        }
    };
    let Some(next) = next else { return Ok(0) };
    let number = PHASES.iter().position(|&(_, phase)| phase == next.phase).expect("every phase has a name");
    stack.push_integer(number as i64);
    stack.push_integer(next.transition as i64 + 1);
    Ok(2)
}

/// Takes the names of two states, and returns the default event of a transition between them.
pub fn event_of_transition(stack: Stack) -> Result<c_int> {
    stack.push_bytes(transition_event(stack.text(1, "a state's name")?, stack.text(2, "a state's name")?));
    Ok(1)
}

/// Takes a name and a table whose keys are the states, and returns the message that there is no such state.
pub fn describe_unknown_state(stack: Stack) -> Result<c_int> {
    stack.push_bytes(unknown_state(stack.text(1, "a name")?, &stack.names(2)).to_string());
    Ok(1)
}
