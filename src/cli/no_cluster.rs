//! Stands in for `cluster/` in a program that was built without the `cluster` feature.

use std::path::Path;

use super::args::RunArgs;
use super::command::ClusterCommand;
use super::explore::ExploreArgs;
use super::search::SearchArgs;
use super::status::Status;
use super::sweep::SweepArgs;
use crate::search::Brief;
use crate::sweep::Sweep;
use crate::{Kinds, Model};

const REASON: &str = "this program cannot work with a cluster; build it with tryst's `cluster` feature";

pub fn execute(_: ClusterCommand, _: Kinds, _: impl FnOnce(Model) -> Model) -> Status {
    Status::BadInput.because(REASON)
}

pub fn submit(_: &Path, _: &RunArgs, _: Kinds) -> Status {
    Status::BadInput.because(REASON)
}

pub fn submit_sweep(_: &Path, _: &SweepArgs, _: Sweep, _: &Kinds) -> Status {
    Status::BadInput.because(REASON)
}

pub fn submit_search(_: &Path, _: &SearchArgs, _: Brief, _: &Kinds) -> Status {
    Status::BadInput.because(REASON)
}

pub fn submit_exploration(_: &Path, _: &ExploreArgs, _: Kinds) -> Status {
    Status::BadInput.because(REASON)
}
