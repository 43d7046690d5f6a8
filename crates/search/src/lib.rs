//! Decides which designs of a model to run, and which of them are best. It runs none itself.
//!
//! Start with [`Search`]. It asks for a round of runs, takes their [`Trial`]s, and so on until it has an [`Answer`]. Each round
//! follows from the seed and the earlier trials alone, so it does not matter who makes the runs, or in what order.
//!
//! | module | job |
//! |---|---|
//! | `goal`, `trial` | what is wanted, and how one run has done |
//! | `layout` | the tasks, processors and channels that are free, for one setting of the parameters |
//! | `genome`, `catalogue` | a design as a few lists of numbers, and the layouts that those refer to |
//! | `enumeration` | lists all the designs of a small space |
//! | `starts`, `packing` | designs that heuristics suggest |
//! | `moves`, `forest`, `breeding` | change good designs, and guess which changes are worth a run |
//! | `bounds` | tells without a run that a design is of no use |
//! | `record`, `ranking` | the designs that have been run, and how they compare |
//! | `search`, `answer` | the rounds, and what they have found |

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod answer;
mod bounds;
mod breeding;
mod catalogue;
mod enumeration;
mod forest;
mod genome;
mod goal;
mod layout;
mod moves;
mod packing;
mod ranking;
mod record;
mod search;
mod starts;
mod trial;

pub use self::answer::{Answer, Coverage, Finalist, Tried};
pub use self::catalogue::Catalogue;
pub use self::goal::Goal;
pub use self::search::{Order, Search, Settings};
pub use self::trial::{Trial, early_looks};
