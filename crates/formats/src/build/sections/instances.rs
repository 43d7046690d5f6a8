//! The keys of `[actors.NAME]` that apply to actors and composites alike: `count`, `params` and `node`.

use tryst_common::mistake;

use crate::build::hierarchy::Context;
use crate::build::scope::{Scope, Variables};
use crate::document::Item;
use crate::source::Loaded;

/// How many instances a table makes, and how they differ.
#[derive(Clone, Copy)]
pub struct Instances<'a> {
    /// The whole `[actors.NAME]` table.
    pub table: &'a Item,
    pub count: Option<u32>,
    pub params: &'a [Item],
    pub node: Option<&'a Item>,
}

impl Instances<'_> {
    /// The full name of one instance, such as `board[1].cpu[0]`.
    pub fn name(&self, context: &Context, index: u32) -> String {
        let (prefix, name) = (&context.prefix, &self.table.key);
        if self.count.is_some() { format!("{prefix}{name}[{index}]") } else { format!("{prefix}{name}") }
    }

    /// The node that an instance is pinned to: by its own `node`, or else by that of a composite around it.
    pub fn pin(&self, scope: &mut Scope, context: &Context, variables: Variables) -> Loaded<Option<u32>> {
        let Some(node) = self.node else { return Ok(context.pin) };
        scope.setting(node, variables, "a node's number", |pin| pin.as_int()?.try_into().ok()).map(Some)
    }

    /// Refuses a parameter whose name is not among the `known` ones.
    pub fn check_param_names<'k>(&self, known: impl Iterator<Item = &'k str> + Clone) -> Loaded<()> {
        for param in self.params {
            if known.clone().all(|name| name != param.key) {
                let hint = mistake::hint(&param.key, known);
                return Err(
                    param.mistake(format!("`{}` has no parameter `{}`; {hint}", self.table.key, param.key))
                );
            }
        }
        Ok(())
    }
}
