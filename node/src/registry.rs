//! All the code that a program offers to run a model's actors with.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use tryst_common::mistake;
use tryst_common::model::{Behaviour, Group, Model};
use tryst_semantics::monitor::Evaluate;

use crate::api::process::Coroutine;
use crate::api::{Actor, Kind};
use crate::script::{Language, Python};

/// The kinds that a program knows, its script language, and the bodies of its composites.
#[derive(Clone)]
#[must_use]
pub struct Registry {
    kinds: Vec<Kind>,
    pub(crate) language: Language,
    pub(crate) start_composite: fn(&Behaviour, Actor) -> Coroutine,
    /// It is there if the program can run actors that are written in Python.
    pub python: Option<Python>,
    /// Whether the user lets a model run code that can touch the machine.
    pub is_trusted: bool,
}

impl Registry {
    /// Gathers a program's code. `start_composite` makes the body of an actor that is neither a kind nor a script.
    pub fn new(
        kinds: Vec<Kind>,
        language: Language,
        start_composite: fn(&Behaviour, Actor) -> Coroutine,
    ) -> Self {
        Self { kinds, language, start_composite, python: None, is_trusted: false }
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
        let listed = self.kinds.iter().filter(|kind| !kind.interface().is_unlisted).map(Kind::name);
        found.ok_or_else(|| anyhow!("unknown kind `{name}`; {}", mistake::hint(name, listed)))
    }

    /// A function that evaluates the conditions in a model's properties. It sets itself up at its first call.
    pub fn conditions(&self, model: &Arc<Model>) -> Box<Evaluate> {
        let (model, new, mut made) = (model.clone(), self.language.new_condition_evaluator, None);
        Box::new(move |condition, scope| match &mut made {
            None => made.insert(new(&model)?).evaluate(condition, scope),
            Some(evaluator) => evaluator.evaluate(condition, scope),
        })
    }

    /// Fails if the actors of a group may not run. The error names no line.
    pub fn check_trust(&self, group: &Group) -> Result<()> {
        let what = match &group.behaviour {
            Behaviour::Python(_) => "is written in Python",
            Behaviour::Kind(name) if self.get(name).is_ok_and(|kind| kind.interface().needs_trust) => {
                "runs outside code"
            }
            _ => return Ok(()),
        };
        ensure!(
            self.is_trusted,
            "`{}` {what}, which can do anything that you can; if you trust the model, add --trust, \
             and for a cluster also set `trust = true` under [cluster] in its members' config",
            group.name
        );
        Ok(())
    }

    /// Python, if a group that is written in it can run.
    pub(crate) fn python_for(&self, group: &Group) -> Result<Python> {
        self.check_trust(group)?;
        self.python.with_context(|| {
            format!(
                "`{}` is written in Python, which this build of tryst lacks; use the `tryst` command that `pip install` gives",
                group.name
            )
        })
    }

    /// Fails, with a line, if some of a model's actors may not or cannot run.
    pub fn check_runnable(&self, model: &Model) -> Result<()> {
        for group in &model.groups {
            let checked = match group.behaviour {
                Behaviour::Python(_) => self.python_for(group).map(drop),
                _ => self.check_trust(group),
            };
            checked.with_context(|| group.declared.to_string())?;
        }
        Ok(())
    }

    /// If the actors of a group cannot be saved in a checkpoint: what they are, as in "the kind `sum`".
    pub fn unsaved(&self, group: &Group) -> Option<String> {
        match &group.behaviour {
            Behaviour::Kind(_) if group.cannot_save => Some(format!("the actor `{}`", group.name)),
            Behaviour::Kind(name) => {
                let is_saved = self.get(name).is_ok_and(|kind| kind.interface().saves_state);
                (!is_saved).then(|| format!("the kind `{name}`"))
            }
            Behaviour::Python(_) => Some(format!("the Python actor `{}`", group.name)),
            Behaviour::Script(_)
            | Behaviour::Dataflow(_)
            | Behaviour::CspComposite(_)
            | Behaviour::Platform(_) => None,
        }
    }
}
