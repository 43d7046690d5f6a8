//! What can be made of a result folder: a report, exports, and a comparison.

pub mod charts;
pub mod diff;
pub mod export;
pub mod folder;
pub mod graph;
pub mod report;
