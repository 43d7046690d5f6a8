//! Modal models in Rust. `lua/modal.lua` is the same for scripts.

use std::pin::Pin;

use anyhow::{Result, ensure};
use tryst_common::mistake;

use super::{Fire, Firing};

type Refinement<Data> =
    Box<dyn for<'a> FnMut(&'a mut Data, &'a mut Firing) -> Pin<Box<dyn Future<Output = Result<()>> + 'a>>>;
type Step<Data, T> = Box<dyn FnMut(&mut Data, &mut Firing) -> Result<T>>;

struct Transition<Data> {
    from: String,
    to: String,
    event: String,
    guard: Step<Data, bool>,
    action: Step<Data, ()>,
}

/// A state machine over some `Data`. Each firing proposes the present state's event, runs that
/// state's refinement, and takes the first of its transitions whose guard holds: it proposes the
/// transition's event and runs its action.
#[must_use]
pub struct Modal<Data> {
    data: Data,
    state: String,
    states: Vec<(String, Refinement<Data>)>,
    transitions: Vec<Transition<Data>>,
}

impl<Data: 'static> Modal<Data> {
    pub fn new(initial: &str, data: Data) -> Self {
        Self { data, state: initial.to_owned(), states: Vec::new(), transitions: Vec::new() }
    }

    /// Adds a state. Its refinement may wait, through [`Firing::actor`].
    pub fn state(
        mut self,
        name: &str,
        refinement: impl AsyncFn(&mut Data, &mut Firing) -> Result<()> + Clone + 'static,
    ) -> Self {
        let boxed: Refinement<Data> = Box::new(move |data, firing| {
            let refinement = refinement.clone();
            Box::pin(async move { refinement(data, firing).await })
        });
        self.states.push((name.to_owned(), boxed));
        self
    }

    /// Adds a transition, whose event is `FROM_to_TO`.
    pub fn transition(
        mut self,
        from: &str,
        to: &str,
        guard: impl FnMut(&mut Data, &mut Firing) -> Result<bool> + 'static,
    ) -> Self {
        let (event, action) = (format!("{from}_to_{to}"), Box::new(|_: &mut Data, _: &mut Firing| Ok(())));
        self.transitions.push(Transition {
            from: from.to_owned(),
            to: to.to_owned(),
            event,
            guard: Box::new(guard),
            action,
        });
        self
    }

    /// Gives the transition added last an action.
    pub fn action(mut self, action: impl FnMut(&mut Data, &mut Firing) -> Result<()> + 'static) -> Self {
        if let Some(last) = self.transitions.last_mut() {
            last.action = Box::new(action);
        }
        self
    }

    /// Renames the event of the transition added last.
    pub fn event(mut self, name: &str) -> Self {
        if let Some(last) = self.transitions.last_mut() {
            last.event = name.to_owned();
        }
        self
    }
}

impl<Data> Fire for Modal<Data> {
    fn is_resumable(&self) -> bool {
        true
    }

    async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
        let names = self.states.iter().map(|(name, _)| name.as_str());
        for named in self
            .transitions
            .iter()
            .flat_map(|transition| [&transition.from, &transition.to])
            .chain([&self.state])
        {
            ensure!(
                names.clone().any(|name| name == named),
                "there is no state `{named}`; {}",
                mistake::hint(named, names)
            );
        }
        firing.actor.propose(&*self.state).await?;
        for (_, refinement) in self.states.iter_mut().filter(|(name, _)| *name == self.state) {
            refinement(&mut self.data, firing).await?;
        }
        for transition in self.transitions.iter_mut().filter(|transition| transition.from == self.state) {
            if (transition.guard)(&mut self.data, firing)? {
                firing.actor.propose(&*transition.event).await?;
                (transition.action)(&mut self.data, firing)?;
                self.state = transition.to.clone();
                break;
            }
        }
        Ok(())
    }
}
