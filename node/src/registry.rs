//! All the code that a program offers to run a model's actors with.

use anyhow::{Result, anyhow};
use tryst_common::mistake;
use tryst_common::model::Behaviour;
use tryst_common::model::Group;

use crate::api::process::Coroutine;
use crate::api::{Actor, Kind};
use crate::script::Language;

/// The kinds that a program knows, its script language, and the bodies of its composites.
#[derive(Clone)]
#[must_use]
pub struct Registry {
    kinds: Vec<Kind>,
    pub(crate) language: Language,
    pub(crate) start_composite: fn(&Behaviour, Actor) -> Coroutine,
}

impl Registry {
    /// Gathers a program's code. `start_composite` makes the body of an actor that is neither a kind nor a script.
    pub fn new(
        kinds: Vec<Kind>,
        language: Language,
        start_composite: fn(&Behaviour, Actor) -> Coroutine,
    ) -> Self {
        Self { kinds, language, start_composite }
    }

    /// Adds a kind, in place of any of the same name.
    pub fn with(mut self, kind: Kind) -> Self {
        self.kinds.retain(|known| known.name() != kind.name());
        self.kinds.push(kind);
        self
    }

    /// Every kind, in the order added.
    pub fn iter(&self) -> impl Iterator<Item = &Kind> {
        self.kinds.iter()
    }

    /// The kind of this name, or an error that suggests a similar one.
    pub fn get(&self, name: &str) -> Result<&Kind> {
        Ok(self.at(self.position(name)?))
    }

    pub(crate) fn at(&self, position: usize) -> &Kind {
        &self.kinds[position]
    }

    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        let found = self.iter().position(|kind| kind.name() == name);
        found.ok_or_else(|| {
            anyhow!("unknown kind `{name}`; {}", mistake::hint(name, self.kinds.iter().map(Kind::name)))
        })
    }

    /// If the actors of a group cannot be saved in a checkpoint: what they are, as in "the kind `sum`".
    pub fn unsaved(&self, group: &Group) -> Option<String> {
        match &group.behaviour {
            Behaviour::Kind(name) => {
                let is_saved = self.get(name).is_ok_and(|kind| kind.interface().saves_state);
                (!is_saved).then(|| format!("the kind `{name}`"))
            }
            Behaviour::Script(_)
            | Behaviour::Dataflow(_)
            | Behaviour::CspComposite(_)
            | Behaviour::Platform(_) => None,
        }
    }
}
