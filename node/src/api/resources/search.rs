//! The rules of a `get` that takes only an item that passes a test, for any language.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::value::Value;

use crate::kernel::resources::Verb;
use crate::kernel::{Choice, Claim, Kernel, Pid, Serial};

/// A task's search of a store. The store shows it one item at a time, and serves nobody else until it has the verdict.
///
/// Call [`Self::begin_wait`] as an operation, and when that is over, [`Self::end_wait`]. Test each candidate, call
/// [`Self::accept`] if it passes, and wait again. However the search ends, call [`Self::close`].
#[derive(Serialize, Deserialize)]
pub struct Search {
    /// It resumes the ask to which the last candidate was shown.
    claim: Claim,
    is_accepted: bool,
}

/// What one wait of a [`Search`] has brought.
pub enum Found {
    /// A copy of an item, to be tested.
    Candidate(Value),
    /// The item that was accepted. The search is over.
    Taken(Value),
    /// The search has timed out.
    Nothing,
}

impl Search {
    /// Starts a search of the claim's store, with the claim's priority and deadline.
    pub fn new(claim: Claim) -> Self {
        Self { claim, is_accepted: false }
    }

    /// Makes the claim's timeout a deadline for the whole search. Without this it applies to each wait.
    pub fn count_timeout_from(&mut self, now: f64) {
        if let Some(timeout) = self.claim.timeout.take() {
            let end = now + timeout;
            self.claim.deadline = Some(self.claim.deadline.map_or(end, |deadline| deadline.min(end)));
        }
    }

    /// Begins to wait for the next candidate, or for the accepted one to be handed over.
    #[inline]
    pub fn begin_wait(&self, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        let verb = if self.is_accepted { Verb::Take } else { Verb::Look };
        kernel.choose(pid, &mut Choice::only(self.claim, verb, Value::Nil))
    }

    /// Collects the outcome of a wait that has ended without an error.
    pub fn end_wait(&mut self, kernel: &mut Kernel, pid: Pid) -> Found {
        let Some(granted) = kernel.take_chosen(pid) else { return Found::Nothing };
        if self.is_accepted {
            return Found::Taken(granted.value);
        }
        // The kernel gives a list of the ask's ticket and the item.
        let part = |position| granted.value.as_table().and_then(|pair| pair.at(position));
        self.claim.resumes = part(1).and_then(Value::as_int).map(|ticket| ticket as Serial);
        Found::Candidate(part(2).cloned().unwrap_or_default())
    }

    /// The last candidate has passed the test. It is the task's now, so no deadline applies any more.
    pub fn accept(&mut self) {
        self.is_accepted = true;
        self.claim = Claim { timeout: None, deadline: None, ..self.claim };
    }

    /// After an error or an interrupt the store may still be waiting for a verdict. This lets it go on.
    pub fn close(self, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        match self.claim.resumes {
            Some(ticket) => kernel.release(pid, self.claim.supply, Some(ticket)),
            None => Ok(()),
        }
    }
}
