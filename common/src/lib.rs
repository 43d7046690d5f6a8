//! The plain data that every part of tryst shares. Nothing here runs a model or opens a socket.
//!
//! Start with [`model::Model`], which is what the loader makes and a run takes. Then read
//! [`rungs`], which says how a run moves from one instant to the next, and [`wire::Message`], which is
//! all that nodes and the coordinator say to each other.
//!
//! | subject | modules |
//! |---|---|
//! | the model | [`model`], [`mapping`], [`terms`], [`ptides`], [`schedule`], [`setup`] |
//! | values | [`value`], [`hash`], [`ordered`], [`sparse`] |
//! | time | [`time`], [`time_unit`], [`rounding`], [`rungs`] |
//! | messages | [`wire`], [`encoding`], and their parts: [`choice`], [`node_set`], [`scheduling`], [`spans`] |
//! | results | [`results`], [`timing`], [`stats`], [`slices`], [`level`], [`totals`], [`waits`], [`progress`] |
//! | help for the user | [`mistake`], [`text`], [`inputs`] |

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod can;
pub mod choice;
mod distribution;
mod edit;
pub mod encoding;
pub mod fingerprint;
pub mod habits;
pub mod hash;
mod ids;
pub mod inputs;
pub mod level;
pub mod mapping;
pub mod mistake;
pub mod model;
pub mod node_set;
pub mod ordered;
pub mod progress;
pub mod property;
pub mod ptides;
pub mod results;
pub mod rounding;
pub mod rungs;
pub mod saved;
pub mod schedule;
pub mod scheduling;
pub mod setup;
pub mod slices;
mod small_vec;
pub mod spans;
pub mod sparse;
pub mod stats;
pub mod steps;
pub mod terms;
pub mod text;
pub mod time;
pub mod time_unit;
pub mod timing;
pub mod totals;
pub mod value;
pub mod waits;
pub mod wire;
