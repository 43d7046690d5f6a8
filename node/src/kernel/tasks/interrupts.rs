//! The errors with which a task's wait can end.

use std::fmt;

use anyhow::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tryst_common::value::Value;

use crate::kernel::ids::Serial;

/// The error with which a wait ends when its task is interrupted or preempted.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interrupted {
    /// What the interrupter gave. After a preemption, a table whose `preempted` is the resource's name.
    pub cause: Value,
    /// After a preemption, the ticket of the slots that were lost.
    pub(crate) ticket: Option<Serial>,
}

/// An interrupt that is not a preemption.
pub fn plain_interrupt(cause: Value) -> Interrupted {
    Interrupted { cause, ticket: None }
}

/// After a preemption, the ticket of the slots that were lost.
pub fn lost_ticket(interrupt: &Interrupted) -> Option<Serial> {
    interrupt.ticket
}

impl fmt::Display for Interrupted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "a task was interrupted, with the cause {:.200}, and did not catch that",
            self.cause.to_string()
        )
    }
}

impl std::error::Error for Interrupted {}

/// Why a task's wait has failed.
#[derive(Serialize, Deserialize)]
pub enum WaitError {
    /// It is not yet an [`Error`], since making one may take a backtrace.
    Interrupted(Interrupted),
    /// What the task asked for cannot be done.
    Refused(#[serde(serialize_with = "save_error", deserialize_with = "restore_error")] Error),
}

fn save_error<S: Serializer>(error: &Error, serializer: S) -> Result<S::Ok, S::Error> {
    format!("{error:#}").serialize(serializer)
}

fn restore_error<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Error, D::Error> {
    String::deserialize(deserializer).map(Error::msg)
}

impl From<WaitError> for Error {
    fn from(failure: WaitError) -> Self {
        match failure {
            WaitError::Interrupted(interrupt) => interrupt.into(),
            WaitError::Refused(error) => error,
        }
    }
}
