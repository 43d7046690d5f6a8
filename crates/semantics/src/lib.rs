//! The rules that nodes and the coordinator both apply: choice, the ladder, the Metro II solvers and
//! schedulers, and termination detection.

pub mod choice;
pub mod ladder;
pub mod metro;
pub mod scheduling;
pub mod termination;
