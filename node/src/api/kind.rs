//! Kinds: the sorts of actor that a model names with `kind = "..."`.

use std::any::Any;
use std::future::ready;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::actor::Actor;
use super::links::ListLinks;
use super::params::Params;
use super::process::Coroutine;

/// The settings last read for a kind. The executor keeps them while it starts actors with the same parameters.
pub(crate) type SettingsCache = Option<Rc<dyn Any>>;
type Start = dyn Fn(Actor, &mut SettingsCache) -> Coroutine + Send + Sync;
type Check = dyn Fn(&Params) -> Result<()> + Send + Sync;

/// A sort of actor, written in Rust, that a model can name with `kind = "..."`.
///
/// A model is checked against the ports, parameters and events that the kind declares, and a mistake is
/// reported with its line. A kind that declares no ports may have any, and likewise for the other two.
///
/// ```
/// # use tryst_node::api::*;
/// # use anyhow::Result;
/// async fn amplify(mut actor: Actor, gain: f64) -> Result<()> {
///     loop {
///         actor.idle();
///         let sample = f64::from_value(&actor.recv("in").await?)?;
///         actor.send("out", gain * sample).await?;
///     }
/// }
///
/// let kind = Kind::configured("amplifier", |params| params.require("gain"), amplify)
///     .inputs(&["in"])
///     .outputs(&["out"])
///     .params(&["gain"])
///     .about("Multiplies each sample by a gain.");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Kind {
    name: String,
    body: Arc<Start>,
    check: Arc<Check>,
    interface: Interface,
}

/// What a kind has declared. A list is `None` if the kind has left it open.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Interface {
    /// A sentence that says what its actors do.
    pub about: String,
    /// The ports that its actors may have.
    pub ports: Option<Vec<PortRule>>,
    /// The parameters that they may be given.
    pub params: Option<Vec<String>>,
    /// The events that a mapping may name.
    pub events: Option<Vec<String>>,
    /// Whether a scheduler picks jobs for its actors. See [`Kind::serves_jobs`].
    pub schedules: bool,
    /// Whether other actors may name its actors in `uses`. See [`Kind::serves_users`].
    pub serves_users: bool,
    /// Whether the loader reads a `file` for its actors. See [`Kind::reads_rows`].
    pub reads_rows: bool,
    /// What the loader asks for the files that an actor needs. See [`Kind::reads_files`].
    pub files: Option<ListFiles>,
    /// What the loader asks for the ports that an actor has. See [`Kind::outlines`].
    pub outline: Option<GiveOutline>,
    /// What the loader asks for each actor's links. See [`Kind::links`].
    pub links: Option<ListLinks>,
    /// Whether its actors can be stages of a chain. See [`Kind::joins_chains`].
    pub joins_chains: bool,
    /// Whether its actors' channels have token rates. See [`Kind::has_rates`].
    pub has_rates: bool,
    /// Whether its actors act on nothing but their run. See [`Kind::self_contained`].
    pub is_self_contained: bool,
    /// Whether its actors take part in checkpoints. See [`Kind::saves_state`].
    pub saves_state: bool,
    /// See [`Kind::keeps_order`].
    pub keeps_order: bool,
    /// Whether its actors run code that comes with the model. See [`Kind::needs_trust`].
    pub needs_trust: bool,
    /// Whether lists of kinds leave it out. See [`Kind::unlisted`].
    pub is_unlisted: bool,
}

/// Gives the paths of the files that an actor needs, from its parameters.
pub type ListFiles = fn(&Params) -> Result<Vec<String>>;

/// Gives an actor's outline from its parameters.
pub type GiveOutline = fn(&Params) -> Result<Outline>;

/// What a kind can declare only once it has an actor's parameters. See [`Kind::outlines`].
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// The ports on which the actor may receive.
    pub inputs: Vec<String>,
    /// The ports on which it may send.
    pub outputs: Vec<String>,
    /// Whether it is an exception to [`Kind::saves_state`].
    pub cannot_save: bool,
}

/// A port that a kind has declared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PortRule {
    /// The port's name, without a final `?`.
    pub name: String,
    /// Whether the actor receives on it. If not, it sends.
    pub is_input: bool,
    /// Whether a model must give it a channel.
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
                Err(error) => Box::pin(ready(Err(error))),
            }),
            check: Arc::new(move |params| check(params).map(drop)),
            interface: Interface::default(),
        }
    }

    /// As [`Self::configured`], but actors with the same parameters share one copy of the settings. This saves
    /// time and memory in a model with very many of them.
    ///
    /// Which actors share a copy depends on their placement, so the settings must never change. The bound
    /// `Sync` keeps a `Cell` or a `RefCell` out of them.
    pub fn configured_shared<S: Sync + 'static, F>(
        name: &str,
        read: impl Fn(&Params) -> Result<S> + Clone + Send + Sync + 'static,
        body: impl Fn(Actor, Rc<S>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + 'static,
    {
        let check = read.clone();
        let start = move |actor: Actor, cache: &mut SettingsCache| -> Coroutine {
            if let Some(Ok(settings)) = cache.clone().map(Rc::downcast) {
                return Box::pin(body(actor, settings));
            }
            match read(&actor.params()).map(Rc::new) {
                Ok(settings) => {
                    *cache = Some(settings.clone());
                    Box::pin(body(actor, settings))
                }
                Err(error) => Box::pin(ready(Err(error))),
            }
        };
        Self {
            name: name.to_owned(),
            body: Arc::new(start),
            check: Arc::new(move |params| check(params).map(drop)),
            interface: Interface::default(),
        }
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

    /// Declares that its actors call [`Actor::serve_jobs`], so that the events mapped to them become jobs.
    pub fn serves_jobs(mut self) -> Self {
        self.interface.schedules = true;
        self
    }

    /// Declares that its actors call [`Actor::serve_users`], so that other actors may name them in `uses`.
    pub fn serves_users(mut self) -> Self {
        self.interface.serves_users = true;
        self
    }

    /// Has the loader read the CSV file that an actor's parameter `file` names, as it does for a `player`. The
    /// actor gets the parameter `rows`, a list of `[time, value]`, since it may read no file itself.
    pub fn reads_rows(mut self) -> Self {
        self.interface.reads_rows = true;
        self
    }

    /// Has the loader read the files that `list` gives for an actor's parameters, so that they travel with the model.
    /// The paths start from the model file that declares the actor. [`Params::file`] gives each file's bytes.
    pub fn reads_files(mut self, list: ListFiles) -> Self {
        self.interface.files = Some(list);
        self
    }

    /// Declares ports that depend on the parameters. For actors with a `count`, the first one's outline holds for all.
    pub fn outlines(mut self, give: GiveOutline) -> Self {
        self.interface.outline = Some(give);
        self
    }

    /// Declares that its actors run code which comes with the model and can touch the machine. They then run only
    /// under `--trust`.
    pub fn needs_trust(mut self) -> Self {
        self.interface.needs_trust = true;
        self
    }

    /// Keeps the kind out of `tryst kinds` and out of hints, because only an importer writes it.
    pub fn unlisted(mut self) -> Self {
        self.interface.is_unlisted = true;
        self
    }

    /// Has the loader add the channels and mapping lines that `list` gives for each actor's parameters, so that a
    /// model need not write them. Actors that are created during a run get none.
    pub fn links(mut self, list: ListLinks) -> Self {
        self.interface.links = Some(list);
        self
    }

    /// Lets `[chains]` name its actors as stages. Such an actor gets the parameter `chains`: a list of tables with
    /// the chain's `name`, the `stage` counted from 0, `is_last`, and the label that the data comes `through` if the
    /// model names one.
    pub fn joins_chains(mut self) -> Self {
        self.interface.joins_chains = true;
        self
    }

    /// Makes its actors part of a dataflow graph. Each gets the parameter `dataflow`, in which the loader describes
    /// the rates of its channels and its share of an iteration.
    pub fn has_rates(mut self) -> Self {
        self.interface.has_rates = true;
        self
    }

    /// Promises that its actors act only through their [`Actor`]: they write no file, and share no state.
    /// `tryst run` may then start a long run afresh on several threads.
    pub fn self_contained(mut self) -> Self {
        self.interface.is_self_contained = true;
        self
    }

    /// Promises that each task of its actors passes its errors to [`Actor::save`], and goes on from
    /// [`Actor::restored`]. A run with an actor of any other kind resumes by replay from time 0.
    pub fn saves_state(mut self) -> Self {
        self.interface.saves_state = true;
        self
    }

    /// Declares that its actors rely on the usual order of their tasks, and on a message beating a timeout of the same
    /// time. `tryst explore` then varies neither for them, and says so.
    pub fn keeps_order(mut self) -> Self {
        self.interface.keeps_order = true;
        self
    }

    /// Gives the kind a sentence that `tryst kinds` shows.
    pub fn about(mut self, text: &str) -> Self {
        text.clone_into(&mut self.interface.about);
        self
    }

    /// The name by which a model asks for it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it has declared.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// Reads parameters as one of its actors would, and gives the error if there is one.
    pub fn check(&self, params: &Params) -> Result<()> {
        (self.check)(params)
    }

    pub(crate) fn start(&self, actor: Actor, cache: &mut SettingsCache) -> Coroutine {
        (self.body)(actor, cache)
    }
}
