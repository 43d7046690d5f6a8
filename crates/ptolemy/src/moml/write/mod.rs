//! The last stage: turns the graphs into the tables of a tryst model.

pub mod mapping;
pub mod settings;
pub mod tables;
