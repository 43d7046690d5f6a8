//! A model's `[properties]`: conditions on what its actors publish.

use serde::{Deserialize, Serialize};

use crate::mistake::Location;
use crate::time::Ticks;

/// The most properties that a model may have.
pub const MOST_PROPERTIES: usize = 64;

/// An entry of `[properties]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Property {
    /// Its key.
    pub name: String,
    /// What it claims.
    pub claim: Claim,
    /// The names under which the values that it reads are published.
    pub reads: Vec<String>,
    /// Where it is written.
    pub declared: Location,
}

/// What a property claims. Each condition is a Lua expression.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Claim {
    /// The condition holds at every quiescence.
    Always(String),
    /// Whenever one condition holds, another does then or later.
    LeadsTo {
        /// The condition that makes a demand.
        when: String,
        /// The condition that meets it.
        then: String,
        /// The longest time between the two, if there is a limit.
        within: Option<Ticks>,
    },
}
