//! An error in the model, which an error transition may catch.

use std::fmt;

use anyhow::Error;

use super::state::Run;
use crate::domains::description::PartId;
use crate::domains::plan::ReceiverId;

#[derive(Debug)]
pub struct Fault {
    pub part: PartId,
    /// What tryst reports.
    report: String,
    /// The message in the form that Ptolemy II gives it, which a model can read or expect.
    pub original: String,
}

/// A PN process needs so many tokens from a receiver before its firing can go on.
#[derive(Debug)]
pub struct Blocked(pub ReceiverId, pub usize);

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.report)
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a process waits for a token")
    }
}

impl std::error::Error for Fault {}

impl std::error::Error for Blocked {}

impl Run {
    pub fn fault(&self, part: PartId, problem: impl fmt::Display) -> Error {
        let problem = problem.to_string();
        self.expectable_fault(part, &problem, &problem, &[self.plan.full_name(part)])
    }

    /// A fault that a self-checking model may expect by Ptolemy II's `message`. `objects` are the full names of all that
    /// the message points at.
    pub fn expectable_fault(&self, part: PartId, problem: &str, message: &str, objects: &[String]) -> Error {
        let report = format!("{}: {problem}", self.place(part));
        Fault { part, report, original: format!("{message}\n  in {}", objects.join(" and ")) }.into()
    }

    /// A part's name and its line in the MoML file.
    fn place(&self, part: PartId) -> String {
        let part = &self.plan.parts[part];
        format!("`{}` (line {})", if part.path.is_empty() { &part.name } else { &part.path }, part.line)
    }

    /// Lays an error at a part's door, unless it has a place already.
    pub fn blame(&self, part: PartId, error: Error) -> Error {
        if error.is::<Fault>() || error.is::<Blocked>() {
            error
        } else {
            self.fault(part, format!("{error:#}"))
        }
    }
}
