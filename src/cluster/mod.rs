//! A standing cluster. etcd holds all that must last: who is there, who leads, and each run with its
//! model and output. Coordinators and nodes act on what they see there, and clients talk to nothing else.

pub mod archive;
mod attempt;
pub mod client;
pub mod config;
pub mod coordinator;
mod daemon;
pub mod director;
mod front;
mod ledger;
pub mod node;
mod probes;
pub mod records;
mod store;
pub mod view;
