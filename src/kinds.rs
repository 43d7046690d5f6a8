//! The list of the kinds that a program knows.

use anyhow::Result;
use tryst_node::binding::Python;
use tryst_node::{Kind, Registry};

/// The kinds that a model may name with `kind = "..."`.
///
/// ```
/// use tryst::{Actor, Kind, Kinds};
///
/// let kinds = Kinds::builtin().with(Kind::new("pause", async |mut actor: Actor| actor.delay(1.0).await));
/// assert!(kinds.get("pause").is_ok() && kinds.get("queue").is_ok());
/// ```
#[derive(Clone)]
#[must_use]
pub struct Kinds(Registry);

impl Kinds {
    /// The kinds that come with tryst, which `tryst kinds` lists.
    pub fn builtin() -> Self {
        let mut kinds = tryst_library::kinds();
        kinds.extend(tryst_ptolemy::kinds());
        kinds.extend(tryst_cosim::kinds());
        let declare = |kind: Kind| if kind.interface().needs_trust { kind } else { kind.self_contained() };
        let kinds = kinds.into_iter().map(|kind| declare(kind).keeps_order()).collect();
        Self(Registry::new(kinds, tryst_lua::LUA, tryst_library::start_composite))
    }

    /// Adds a kind. It replaces one of the same name, so a new built-in kind never changes a user's model.
    pub fn with(self, kind: Kind) -> Self {
        Self(self.0.with(kind))
    }

    /// Every kind, in the order added.
    pub fn iter(&self) -> impl Iterator<Item = &Kind> {
        self.0.iter()
    }

    /// The kind of this name, or an error that suggests a similar one.
    pub fn get(&self, name: &str) -> Result<&Kind> {
        self.0.get(name)
    }

    /// Lets models run code that can touch the machine, as `--trust` does.
    pub fn trusting(mut self, is_trusted: bool) -> Self {
        self.0.is_trusted = is_trusted;
        self
    }

    /// For the Python package alone.
    #[doc(hidden)]
    pub fn with_python(mut self, python: Python) -> Self {
        self.0.python = Some(python);
        self
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.0
    }
}
