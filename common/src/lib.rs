//! What tryst's nodes and its coordinator share: values, time, the model, the messages between
//! them, and the rules that both apply.

pub mod choice;
pub mod encoding;
pub mod hash;
pub mod ladder;
pub mod level;
pub mod mapping;
pub mod meters;
pub mod metro;
pub mod mistake;
pub mod model;
pub mod ptides;
pub mod results;
pub mod rounding;
pub mod scheduling;
pub mod seal;
pub mod setup;
pub mod stats;
pub mod termination;
pub mod time;
pub mod totals;
pub mod transport;
pub mod value;
pub mod waits;
pub mod wire;
