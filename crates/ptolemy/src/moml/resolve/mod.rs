//! The second stage: finds what the tree's entities are, what its parameters come to, and which of its ports
//! are joined.

pub mod connections;
pub mod entities;
pub mod evaluated;
mod lua;
pub mod parameters;
