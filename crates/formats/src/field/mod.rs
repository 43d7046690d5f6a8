//! Importers for the files of real-time and dataflow engineers. Each gives the tables of an ordinary model.
//!
//! | module | job |
//! |---|---|
//! | `amalthea`, `dbc`, `sdf3` | one format each |
//! | `draft` | gathers the tables, the names, the parameters, and the list of what is left out |
//! | `duration` | picks how long a model of periodic work runs |
//! | `platform` | adds the file of `--platform` |

mod amalthea;
mod dbc;
mod draft;
mod duration;
mod platform;
mod sdf3;

pub use self::amalthea::AMALTHEA;
pub use self::dbc::DBC;
pub use self::sdf3::SDF3;
