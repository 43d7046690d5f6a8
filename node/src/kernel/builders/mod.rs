//! What an actor builds to describe a choice, a proposal or a claim, and what it gets back.

mod choice;
mod claim;
mod proposal;

pub(super) use self::choice::Action;
pub use self::choice::{Choice, Chosen, add_claim, add_signal, only_claim};
pub use self::claim::{Claim, claim_on};
pub(super) use self::proposal::Event;
pub use self::proposal::{Notified, Proposal};
