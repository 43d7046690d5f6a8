//! The command's exit status, and how each type of error maps to one.

use std::io::{self, ErrorKind, Write};

use super::terminal::print;

/// The exit status, as docs/running.md lists them.
#[derive(Clone, Copy)]
pub enum Status {
    Orderly = 0,
    Failed = 1,
    BadInput = 2,
    /// The design is at fault: it does not meet a requirement, or its tasks wait for each other in a circle.
    FaultyDesign = 3,
    ClusterFailed = 4,
    Interrupted = 130,
}

impl Status {
    /// Prints the error that led to this status.
    pub fn because(self, error: impl std::fmt::Display) -> Self {
        writeln!(io::stderr(), "error: {error:#}").ok();
        self
    }

    /// The status after an error in writing output.
    pub fn of_output(error: anyhow::Error) -> Self {
        match error.downcast_ref::<io::Error>() {
            // Whoever reads the output, such as `head`, has had enough.
            Some(error) if error.kind() == ErrorKind::BrokenPipe => Self::Orderly,
            _ => Self::Failed.because(error),
        }
    }

    pub fn of_printed(printed: io::Result<()>) -> Self {
        printed.map_or_else(|error| Self::of_output(error.into()), |()| Self::Orderly)
    }

    /// Prints a command's text, or the error in its input.
    pub fn of_text(text: anyhow::Result<String>) -> Self {
        text.map_or_else(|error| Self::BadInput.because(error), |text| Self::of_printed(print(&text)))
    }

    /// The status of a worker's or a director's process.
    pub fn of_child(served: anyhow::Result<()>) -> Self {
        served.map_or_else(|error| Self::ClusterFailed.because(error), |()| Self::Orderly)
    }
}
