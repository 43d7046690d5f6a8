//! One reader for each section of a model's tables. Each adds methods to the builder.

mod actors;
mod capacities;
mod carriers;
mod chains;
mod channel_notes;
mod channels;
mod composites;
mod costs;
mod dataflow;
mod design;
mod flaws;
mod instances;
mod links;
mod mapping;
mod properties;
mod ptides;
mod python;
mod rates;
mod requirements;
mod scripts;
mod settings;
mod statistics;
mod uses;

pub use self::composites::Contents;
pub use self::settings::NamedFiles;
