//! What the passes share while they translate a model.

use rustc_hash::FxHashSet;
use tryst_node::Registry;

use super::problems::Problems;
use super::read::tree::{ElementId, Tree};
use super::resolve::connections::Connections;
use super::resolve::entities::Entities;
use super::resolve::parameters::Parameters;
use super::stand_in::StandIn;

/// Each pass adds its methods to this.
pub struct Translation<'a> {
    pub tree: &'a Tree<'a>,
    pub entities: &'a Entities,
    /// One for each binding.
    pub stand_ins: &'a [StandIn],
    pub kinds: &'a Registry,
    pub parameters: Parameters<'a>,
    pub connections: Connections<'a>,
    pub problems: Problems,
    /// The names of the parameters that the inner directors read. They evaluate those themselves.
    pub names_read: FxHashSet<String>,
}

impl Translation<'_> {
    /// Evaluates a class's rule for a rate or a limit over an entity's parameters. Returns `None` unless it
    /// is above 0.
    pub fn positive_count(&mut self, entity: ElementId, expression: &str) -> Option<u64> {
        let value = self.parameters.constant(entity, expression);
        self.problems.ok_or_note(value)?.as_int()?.try_into().ok().filter(|&count| count > 0)
    }
}
