//! Turns the files of a model into a [`Model`](tryst_common::model::Model) that can run.
//!
//! Loading has two steps, and [`ModelSource::build`] takes both. Start reading there.
//!
//! 1. **Read.** The main file becomes a tree of [`Item`](document::Item)s, each of which knows its line. TOML
//!    is read here. A file of another tool is read by an [`Importer`], which gives the tree that the same
//!    model would have in TOML.
//! 2. **Build.** The `build` module walks the tree. It evaluates parameters, makes actors and channels,
//!    flattens composites, and reads the other files that the model names.
//!
//! A search takes the first step once and the second for each [`Design`], through a [`Blueprint`].
//!
//! Each format has one module, which knows its syntax and nothing of the model:
//!
//! | module | reads |
//! |---|---|
//! | [`document`] | TOML |
//! | [`sheet`] | CSV, as spreadsheets save it |
//! | [`xml`] | XML, as a tree of tags |
//! | `field` | Amalthea, DBC and SDF3, each through an [`Importer`] |
//! | `mapping` | the lines of a Metro II mapping file |
//! | `costs` | a cost table, in TOML or CSV |
//! | `table` | a CSV file as the value of a parameter |
//! | `playback` | the timed rows that a `player` sends |
//!
//! All of them get their text from [`source`], and report what is wrong as a [`Mistake`] with a file and a
//! line.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod blueprint;
mod build;
mod cells;
mod costs;
mod design;
pub mod document;
mod field;
mod importer;
mod mapping;
mod model_source;
mod playback;
mod run_options;
pub mod sheet;
pub mod source;
mod space;
mod table;
mod values;
pub mod xml;

pub use self::blueprint::Blueprint;
pub use self::design::{Buffer, Design};
pub use self::field::{AMALTHEA, DBC, SDF3};
pub use self::importer::{ImportOptions, Importer};
pub use self::model_source::ModelSource;
pub use self::run_options::{GivenTime, RunOptions, TraceOptions};
pub use self::source::Mistake;
pub use self::space::{Names, Space, Varied};
pub use self::table::convert;
pub use self::values::Values;
