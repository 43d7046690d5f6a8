//! The rules of `occupy`, for any language.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::value::Value;

use crate::kernel::resources::Verb;
use crate::kernel::{Choice, Claim, Interrupted, Kernel, Pid, Serial};

/// A task's use of a resource for a duration in all: it waits for slots, holds them, and waits again after each
/// preemption.
///
/// Call [`Self::begin_wait`] as an operation, and when that is over, [`Self::end_wait`] or [`Self::fail_wait`].
/// Repeat until one of those says that the occupation is over.
#[derive(Serialize, Deserialize)]
pub struct Occupation {
    claim: Claim,
    /// The ticket of the slots, while the task holds them.
    held: Option<Serial>,
    /// What remained of the duration at the last preemption.
    remaining: Option<f64>,
}

impl Occupation {
    /// The claim's timeout and deadline apply only to the first wait for slots.
    #[inline]
    pub fn new(claim: Claim) -> Self {
        Self { claim, held: None, remaining: None }
    }

    /// Begins to wait for slots, or for the time to pass. Each argument is read only when that wait needs it.
    #[inline]
    pub fn begin_wait(
        &self,
        kernel: &mut Kernel,
        pid: Pid,
        slots: impl FnOnce() -> Result<Value>,
        duration: impl FnOnce() -> Result<f64>,
    ) -> Result<()> {
        match (self.held, self.remaining) {
            (None, _) => kernel.choose(pid, &mut Choice::only(self.claim, Verb::Occupy, slots()?)),
            (Some(_), None) => kernel.delay(pid, duration()?),
            (Some(_), Some(remaining)) => kernel.delay(pid, remaining),
        }
    }

    /// Gives `None` if another wait follows. Otherwise it says whether the task got its time, or timed out.
    #[inline]
    pub fn end_wait(&mut self, kernel: &mut Kernel, pid: Pid) -> Result<Option<bool>> {
        if let Some(ticket) = self.held.take() {
            kernel.release(pid, self.claim.supply, Some(ticket))?;
            return Ok(Some(true));
        }
        let Some(granted) = kernel.take_chosen(pid) else { return Ok(Some(false)) };
        self.held = granted.value.as_int().map(|ticket| ticket as Serial);
        Ok(None)
    }

    /// For a wait that was refused or interrupted. It returns true if the interrupt was the preemption of these slots,
    /// so that another wait follows. Otherwise it releases them, and the caller must pass on the error.
    pub fn fail_wait(
        &mut self,
        kernel: &mut Kernel,
        pid: Pid,
        interrupt: Option<&Interrupted>,
    ) -> Result<bool> {
        let Some(ticket) = self.held.take() else { return Ok(false) };
        if interrupt.is_none_or(|interrupt| interrupt.ticket != Some(ticket)) {
            kernel.release(pid, self.claim.supply, Some(ticket))?;
            return Ok(false);
        }
        self.remaining = Some(kernel.remaining(pid));
        self.claim = Claim { resumes: Some(ticket), timeout: None, deadline: None, ..self.claim };
        Ok(true)
    }
}
