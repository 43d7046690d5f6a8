//! From a model's files to a model that can run.

mod actors;
mod builder;
mod channels;
mod composites;
mod costs;
mod dataflow;
pub mod document;
mod frozen;
mod importer;
mod manner;
mod mapping;
mod modules;
mod names;
mod platforms;
mod player;
mod scope;
mod settings;
pub mod sheet;
pub mod source;
mod statistics;
mod unmapped;
mod uses;
mod wiring;

pub use self::frozen::Frozen;
pub use self::importer::{Importer, Options};
pub use self::manner::{Manner, Trace};
pub use self::source::Mistake;
