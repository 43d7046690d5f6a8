//! The search behind `tryst explore`: it tries all that a model leaves open, for a fault or for the proof that there is none.
//!
//! It has no rules of its own. It takes the engine from one quiescence to the next, through a
//! [`Stepper`](tryst_node::stepper::Stepper), and goes back to saved states to try the other steps and draws.
//!
//! | module | job |
//! |---|---|
//! | `search` | the order of all the work, and its budget. **Start reading here** |
//! | `plan` | what counts as a state, and which reductions are sound, given the actors' habits |
//! | `expansion` | finds all that can follow one state |
//! | `reduction`, `symmetry` | leave out orders and states that stand for nothing new |
//! | `graph`, `loops` | the states and the passages between them, and the faults that are loops |
//! | `walk`, `sampling`, `spans` | whole runs: replays, random samples, and the durations at which an order changes |
//! | `ending`, `judge`, `shortening` | judge the ends of runs, and shorten the way to a fault |
//! | `crew` | shares the work among threads, or among the workers of a cluster |
//! | `findings`, `story`, `verdict` | what was found, as data and as text |
//!
//! Work is handed out in batches whose size does not depend on the crew, and taken back in order. So the verdict is the
//! same on any number of threads or machines.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod crew;
mod ending;
mod expansion;
mod findings;
mod graph;
mod judge;
mod loops;
mod plan;
mod reduction;
mod sampling;
mod search;
mod shortening;
mod spans;
mod story;
mod symmetry;
mod trail;
mod verdict;
mod waiting;
mod walk;

pub use self::crew::{Crew, Hand, Known, Order, Reply, with_threads};
pub use self::findings::{Counterexample, Fault, Findings};
pub use self::plan::{Limits, Reductions};
pub use self::search::{Progress, explore};
pub use self::verdict::{Judgement, Verdict};
