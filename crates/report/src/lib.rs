//! A run's summaries, and what can be made of its folder: a report, exports and a comparison.

pub mod charts;
pub mod diff;
pub mod export;
pub mod folder;
pub mod graph;
pub mod guard;
pub mod report;
