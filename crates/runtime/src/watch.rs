//! Looking on while a run goes.

use tryst_common::model::ActorId;
use tryst_common::progress::Progress;

/// Nothing that it does reaches the run.
pub trait Watcher {
    /// Called a few times a second, or oftener. On `true` it is soon told who is busy.
    fn see(&mut self, progress: &Progress) -> bool;

    /// Some of the actors that have run last. Each node tells of its own.
    fn hear_of(&mut self, busy: Vec<ActorId>);
}
