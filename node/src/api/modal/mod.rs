//! Modal models for actors in Rust. Their rules are in [`steps`], which scripts follow too.

pub mod steps;

use std::pin::Pin;

use anyhow::Result;
use smallvec::SmallVec;

use self::steps::{ModalPhase, ModalStep, transition_event, unknown_state};
use super::firing::{Fire, Firing};

type Refinement<Data> =
    Box<dyn for<'a> FnMut(&'a mut Data, &'a mut Firing) -> Pin<Box<dyn Future<Output = Result<()>> + 'a>>>;
type Callback<Data, T> = Box<dyn FnMut(&mut Data, &mut Firing) -> Result<T>>;

struct Transition<Data> {
    from: String,
    to: String,
    event: String,
    guard: Callback<Data, bool>,
    action: Callback<Data, ()>,
}

/// A state machine over some `Data`. Each firing proposes the present state's event, runs that
/// state's refinement, and takes the first of its transitions whose guard holds: it proposes the
/// transition's event and runs its action.
///
/// ```
/// use tryst_node::{Actor, Firing, Kind, Modal};
///
/// let thermostat = Kind::new("thermostat", |actor: Actor| {
///     let change_by = |step: i64| {
///         async move |degrees: &mut i64, _: &mut Firing| {
///             *degrees += step;
///             Ok(())
///         }
///     };
///     let machine = Modal::new("heating", 18)
///         .state("heating", change_by(1))
///         .state("cooling", change_by(-1))
///         .transition("heating", "cooling", |degrees, _| Ok(*degrees >= 22))
///         .transition("cooling", "heating", |degrees, _| Ok(*degrees <= 18));
///     actor.fire_repeatedly(machine)
/// });
/// ```
#[must_use]
pub struct Modal<Data> {
    data: Data,
    state: String,
    states: Vec<(String, Refinement<Data>)>,
    transitions: Vec<Transition<Data>>,
}

impl<Data: 'static> Modal<Data> {
    /// Starts a machine that has no states yet. `initial` must be among those that are added.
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
        self.transitions.push(Transition {
            from: from.to_owned(),
            to: to.to_owned(),
            event: transition_event(from, to),
            guard: Box::new(guard),
            action: Box::new(|_, _| Ok(())),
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

impl<Data> Modal<Data> {
    fn check_states(&self) -> Result<()> {
        let states = || self.states.iter().map(|(name, _)| name.as_str());
        let ends = self.transitions.iter().flat_map(|transition| [&transition.from, &transition.to]);
        match ends.chain([&self.state]).find(|&name| states().all(|state| state != name)) {
            Some(unknown) => Err(unknown_state(unknown, &states().collect::<Vec<_>>())),
            None => Ok(()),
        }
    }
}

impl<Data> Fire for Modal<Data> {
    fn is_resumable(&self) -> bool {
        true
    }

    async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
        self.check_states()?;
        let _unsaved = firing.actor()?.unsaved();
        let Self { data, state, states, transitions } = self;
        let mut leaving: SmallVec<[_; 4]> =
            transitions.iter_mut().filter(|transition| transition.from == *state).collect();
        let mut next = Some(ModalStep::FIRST);
        while let Some(step) = next {
            let mut has_held = false;
            match step.phase {
                ModalPhase::ProposeState => {
                    firing.actor()?.propose(&**state).await?;
                }
                ModalPhase::Refine => {
                    for (_, refinement) in states.iter_mut().filter(|(name, _)| name == state) {
                        refinement(data, firing).await?;
                    }
                }
                ModalPhase::Guard => has_held = (leaving[step.transition].guard)(data, firing)?,
                ModalPhase::ProposeTransition => {
                    firing.actor()?.propose(&*leaving[step.transition].event).await?;
                }
                ModalPhase::Act => (leaving[step.transition].action)(data, firing)?,
                ModalPhase::Enter => state.clone_from(&leaving[step.transition].to),
            }
            next = step.next(leaving.len(), has_held);
        }
        Ok(())
    }
}
