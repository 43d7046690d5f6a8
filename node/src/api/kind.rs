//! Registry: the actors that a model names with `kind = "..."`.

use std::any::Any;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::{Actor, Params};

pub type Coroutine = Pin<Box<dyn Future<Output = Result<()>>>>;
/// What was read of the parameters of the actor before, if those were the same.
pub type Settings = Option<Rc<dyn Any>>;
type Start = dyn Fn(Actor, &mut Settings) -> Coroutine + Send + Sync;
type Check = dyn Fn(&Params) -> Result<()> + Send + Sync;

/// A sort of actor written in Rust. Whatever it declares (ports, parameters, events) is checked
/// when a model is loaded; what it does not declare may be anything.
#[derive(Clone)]
#[must_use]
pub struct Kind {
    name: String,
    body: Arc<Start>,
    check: Arc<Check>,
    interface: Interface,
}

/// What a kind has declared.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    pub about: String,
    pub ports: Option<Vec<PortRule>>,
    pub params: Option<Vec<String>>,
    pub events: Option<Vec<String>>,
    /// Its actors are resources, whose jobs a scheduler picks.
    pub schedules: bool,
}

#[derive(Clone, Debug)]
pub struct PortRule {
    pub name: String,
    pub is_input: bool,
    pub required: bool,
}

impl Kind {
    /// A kind whose process is an `async fn(Actor) -> Result<()>`.
    pub fn new<F>(name: &str, body: impl Fn(Actor) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + 'static,
    {
        Self::configured(name, |_| Ok(()), move |actor, ()| body(actor))
    }

    /// A kind whose parameters `read` turns into settings for its process. `read` also runs when
    /// the model is loaded, so that a mistake is reported with its line.
    pub fn configured<S, F>(
        name: &str,
        read: impl Fn(&Params) -> Result<S> + Clone + Send + Sync + 'static,
        body: impl Fn(Actor, S) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + 'static,
    {
        let check = read.clone();
        Self {
            name: name.to_owned(),
            body: Arc::new(move |actor, _| match read(&actor.params()) {
                Ok(settings) => Box::pin(body(actor, settings)),
                Err(error) => Box::pin(std::future::ready(Err(error))),
            }),
            check: Arc::new(move |params| check(params).map(drop)),
            interface: Interface::default(),
        }
    }

    /// As [`Self::configured`], but actors that are alike share their settings.
    pub fn sharing<S: 'static, F>(
        name: &str,
        read: fn(&Params) -> Result<S>,
        body: impl Fn(Actor, Rc<S>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + 'static,
    {
        let start = move |actor: Actor, last: &mut Settings| -> Coroutine {
            let known = last.clone().and_then(|settings| settings.downcast().ok());
            match known.map_or_else(|| read(&actor.params()).map(Rc::new), Ok) {
                Ok(settings) => {
                    last.get_or_insert_with(|| settings.clone());
                    Box::pin(body(actor, settings))
                }
                Err(error) => Box::pin(std::future::ready(Err(error))),
            }
        };
        Self { body: Arc::new(start), ..Self::configured(name, read, async |_, _| Ok(())) }
    }

    fn ports(mut self, names: &[&str], is_input: bool) -> Self {
        let rules = names.iter().map(|name| PortRule {
            name: name.trim_end_matches('?').to_owned(),
            is_input,
            required: !name.ends_with('?'),
        });
        self.interface.ports.get_or_insert_default().extend(rules);
        self
    }

    /// Declares input ports. Each needs a channel, unless written with a final `?`.
    pub fn inputs(self, names: &[&str]) -> Self {
        self.ports(names, true)
    }

    /// Declares output ports. Each needs a channel, unless written with a final `?`.
    pub fn outputs(self, names: &[&str]) -> Self {
        self.ports(names, false)
    }

    /// Declares the parameters that an actor of this kind may be given.
    pub fn params(mut self, names: &[&str]) -> Self {
        self.interface.params.get_or_insert_default().extend(names.iter().map(ToString::to_string));
        self
    }

    /// Declares the events that a mapping may name.
    pub fn events(mut self, names: &[&str]) -> Self {
        self.interface.events.get_or_insert_default().extend(names.iter().map(ToString::to_string));
        self
    }

    pub fn scheduling(mut self) -> Self {
        self.interface.schedules = true;
        self
    }

    /// A sentence for `tryst kinds`.
    pub fn about(mut self, text: &str) -> Self {
        text.clone_into(&mut self.interface.about);
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[doc(hidden)]
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    #[doc(hidden)]
    pub fn check(&self, params: &Params) -> Result<()> {
        (self.check)(params)
    }

    pub fn start(&self, actor: Actor, settings: &mut Settings) -> Coroutine {
        (self.body)(actor, settings)
    }
}
