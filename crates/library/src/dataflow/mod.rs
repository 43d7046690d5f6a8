//! Synchronous and cyclo-static dataflow.
//!
//! The loader solves the graph's balance equations, and adds a channel back for the free room of each bounded
//! buffer. It also adds one meter, which hears from every actor at the end of each of its iterations.

pub mod firings;
pub mod meter;
