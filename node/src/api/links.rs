//! How a kind has the loader connect its actors to others that their parameters name.

use anyhow::Result;
use tryst_common::value::Value;

use super::params::Params;

/// Something that the loader adds to the model for one actor. See [`Kind::links`](super::Kind::links).
///
/// Actors are named as the model would name them beside this one: `logger`, `worker[2]` or `board.logger`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Link {
    /// A channel from one of this actor's ports.
    Send {
        /// This actor's port.
        port: String,
        /// The actor that receives.
        to: String,
        /// That actor's port.
        input: &'static str,
        /// Whether the channel is an unbounded buffer. If not, it is a rendezvous.
        is_buffered: bool,
    },
    /// A rendezvous into one of this actor's ports.
    Receive {
        /// This actor's port.
        port: String,
        /// The actor that sends.
        from: String,
        /// That actor's port.
        output: &'static str,
    },
    /// A line of the mapping that makes one of this actor's events a job.
    Job {
        /// This actor's event.
        event: String,
        /// The processor, bus or memory that serves it.
        resource: String,
        /// The line's terms, as a table, or nil.
        terms: Value,
    },
    /// A section on an `exclusive:` line. All sections that name the same `lock` are on one line.
    Section {
        /// The actor that stands for the lock.
        lock: String,
        /// The event that takes the lock.
        take: String,
        /// The event that releases it.
        release: String,
        /// The line's attributes, as a table, or nil.
        protocol: Value,
    },
    /// Nothing is added, but the loader checks that the model has a processor of this type.
    ProcessorType(String),
    /// A row in the summary's table of tasks. The actor must report `NAME.response`.
    TaskRow {
        /// How long after its release each job should have ended.
        deadline: Option<f64>,
    },
}

/// Another actor of the model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Neighbour {
    /// Its kind, or `None` for a script or a composite.
    pub kind: Option<String>,
    /// Its own parameters.
    pub params: Params,
}

impl Neighbour {
    /// An actor of this kind with these parameters.
    pub fn new(kind: Option<String>, params: Params) -> Self {
        Self { kind, params }
    }
}

/// Finds an actor by its name, or says why there is none.
pub type FindNeighbour<'a> = &'a dyn Fn(&str) -> Result<Neighbour>;

/// Gives an actor's links from its parameters.
pub type ListLinks = fn(&Params, FindNeighbour) -> Result<Vec<Link>>;
