//! The TCP traffic between members: the port that each one listens on, and the probes that test each path.

pub mod listener;
pub mod probes;
