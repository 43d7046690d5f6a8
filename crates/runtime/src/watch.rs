//! Following a run's progress without changing the run.

use tryst_common::model::ActorId;
use tryst_common::progress::Progress;

/// Is shown a run's progress, as for a progress line. Nothing that it does changes the result.
pub trait Watcher {
    /// Called at least a few times a second. Return `true` to ask which actors are busy.
    fn on_progress(&mut self, progress: &Progress) -> bool;

    /// Takes one node's answer to that question: a few of the actors that it ran last.
    fn on_busy_actors(&mut self, busy: Vec<ActorId>);

    /// Is told, once, that the run would be many times faster on one node, and why.
    fn on_slow_placement(&mut self, note: &str);
}
