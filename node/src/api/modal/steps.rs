//! The rules of a modal model, for any language: the steps of a firing, and the names of its events.
//!
//! A language keeps the states and transitions, since they hold its functions. It does each step, and asks for
//! the next.

use anyhow::{Error, anyhow};
use tryst_common::mistake;

/// What a step of a modal model's firing does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModalPhase {
    /// Proposes the present state's name as an event.
    ProposeState,
    /// Runs the present state's refinement.
    Refine,
    /// Tests the transition's guard.
    Guard,
    /// Proposes the transition's event.
    ProposeTransition,
    /// Runs the transition's action.
    Act,
    /// Makes the transition's destination the present state.
    Enter,
}

/// One step of a modal model's firing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModalStep {
    /// What to do.
    pub phase: ModalPhase,
    /// From the first guard on: a position among the transitions that leave the present state, in the order declared.
    pub transition: usize,
}

impl ModalStep {
    /// How every firing begins.
    pub const FIRST: Self = Self { phase: ModalPhase::ProposeState, transition: 0 };

    /// The step after this one, or `None` if the firing is over. `leaving` is how many transitions leave the
    /// present state, and `has_held` is the result of this step if it was a guard.
    #[inline]
    pub fn next(self, leaving: usize, has_held: bool) -> Option<Self> {
        let guard =
            |transition| (transition < leaving).then_some(Self { phase: ModalPhase::Guard, transition });
        let phase = match self.phase {
            ModalPhase::ProposeState => ModalPhase::Refine,
            ModalPhase::Refine => return guard(0),
            ModalPhase::Guard if has_held => ModalPhase::ProposeTransition,
            ModalPhase::Guard => return guard(self.transition + 1),
            ModalPhase::ProposeTransition => ModalPhase::Act,
            ModalPhase::Act => ModalPhase::Enter,
            ModalPhase::Enter => return None,
        };
        Some(Self { phase, ..self })
    }
}

/// The event of a transition that names none of its own.
pub fn transition_event(from: &str, to: &str) -> String {
    format!("{from}_to_{to}")
}

/// The error for a name that is not among a modal model's states.
pub fn unknown_state(name: &str, states: &[&str]) -> Error {
    anyhow!("there is no state `{name}`; {}", mistake::hint(name, states.iter().copied()))
}
