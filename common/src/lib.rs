//! What tryst's nodes and its coordinator share: values, time, the model, and the messages between
//! them.

pub mod choice;
pub mod encoding;
pub mod hash;
pub mod inputs;
pub mod level;
pub mod mapping;
pub mod mistake;
pub mod model;
pub mod progress;
pub mod ptides;
pub mod results;
pub mod rounding;
pub mod rungs;
pub mod schedule;
pub mod scheduling;
pub mod setup;
pub mod spans;
pub mod stats;
pub mod text;
pub mod time;
pub mod totals;
pub mod value;
pub mod waits;
pub mod wire;
