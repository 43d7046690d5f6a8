//! The four steps by which a director runs a part of any sort: initialize, prefire, fire and postfire.
//!
//! They are `async` only because a bound part is another actor, whose answer takes a wait.

use std::pin::Pin;

use anyhow::Result;

use super::state::{Phase, Process, Run};
use crate::classes::Domain;
use crate::domains::description::{PartId, Role};

/// A step that may come back to itself, through a composite.
pub type Recursion<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;

impl Run {
    pub fn initialize(&mut self, part: PartId) -> Recursion<'_, ()> {
        Box::pin(async move {
            self.reset_port_parameters(part)?;
            match self.plan.parts[part].role {
                Role::Composite => self.initialize_composite(part).await,
                Role::Machine => self.initialize_machine(part).await,
                _ => self.call(part, (), |atom, io| atom.initialize(io)),
            }
        })
    }

    async fn initialize_composite(&mut self, composite: PartId) -> Result<()> {
        let plan = self.plan.clone();
        let inside = plan.inside(composite);
        for &receiver in &inside.receivers {
            self.reset(receiver);
        }
        for &member in &inside.members {
            let member = &mut self.state.parts[member];
            member.is_finished = false;
            member.phase = Phase::Idle;
            member.process = Process::default();
        }
        let director = self.director_mut(composite);
        director.is_finishing = false;
        director.iterations = 0;
        director.microstep = 0;
        self.start_clock(composite)?;
        if inside.domain.has_events() {
            self.empty_event_queue(composite);
        }
        // Under SR the members are in the order of their depths, and they are initialized in that of the file.
        let mut members = inside.members.clone();
        members.sort_unstable();
        for member in members {
            self.initialize(member).await?;
        }
        match inside.domain {
            Domain::De | Domain::Ptides => self.start_events(composite),
            Domain::Sdf => self.start_dataflow(composite),
            Domain::Sr => self.start_ticks(composite),
            Domain::Modal => self.start_modal(composite),
            Domain::Pn => {
                self.start_network(composite);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Whether a part can fire.
    pub fn prefire(&mut self, part: PartId) -> Result<bool> {
        match self.plan.parts[part].role {
            Role::Composite => self.follow_outer_time(part)?,
            Role::Bound | Role::BoundPlant => return self.prefire_bound(part),
            _ => return self.call(part, true, |atom, io| atom.prefire(io)),
        }
        match self.plan.inside(part).domain {
            Domain::De => self.prefire_events(part),
            Domain::Ptides => self.prefire_platform(part),
            Domain::Sdf => return self.prefire_dataflow(part),
            Domain::Sr => return self.prefire_tick(part),
            _ => {}
        }
        Ok(true)
    }

    pub async fn fire(&mut self, part: PartId) -> Result<()> {
        // A firing can be long, and waits nowhere. So Ctrl-C is noticed here.
        if self.interrupt.is_raised() {
            std::future::pending::<()>().await;
        }
        match self.plan.parts[part].role {
            Role::Atom => self.call(part, (), |atom, io| atom.fire(io)),
            _ => self.fire_compound(part).await,
        }
    }

    fn fire_compound(&mut self, part: PartId) -> Recursion<'_, ()> {
        Box::pin(async move {
            match self.plan.parts[part].role {
                Role::Composite => self.take_inputs(part)?,
                Role::Machine => return self.fire_machine(part).await,
                _ => return self.fire_bound(part).await,
            }
            self.fire_director(part).await?;
            self.give_outputs(part)
        })
    }

    pub async fn fire_director(&mut self, composite: PartId) -> Result<()> {
        match self.plan.inside(composite).domain {
            Domain::De => self.fire_events(composite).await,
            Domain::Ptides => self.fire_platform(composite).await,
            Domain::Sdf => self.fire_dataflow(composite).await,
            Domain::Sr => self.fire_tick(composite).await,
            Domain::Pn => self.fire_network(composite, false).await,
            Domain::Modal => self.fire(self.controller(composite)).await,
            _ => self.fire_in_order(composite).await,
        }
    }

    /// Ptolemy II's plain director fires each member once, up to the first that finishes.
    async fn fire_in_order(&mut self, composite: PartId) -> Result<()> {
        for &member in &self.plan.clone().inside(composite).members {
            if self.iterate(member).await? == Some(false) {
                break;
            }
        }
        Ok(())
    }

    /// Whether a part may fire again.
    pub async fn postfire(&mut self, part: PartId) -> Result<bool> {
        match self.plan.parts[part].role {
            Role::Composite | Role::Machine => self.postfire_compound(part).await,
            _ => self.call(part, true, |atom, io| atom.postfire(io)),
        }
    }

    fn postfire_compound(&mut self, part: PartId) -> Recursion<'_, bool> {
        Box::pin(async move {
            let goes_on = match self.plan.domain(part) {
                None => return self.postfire_machine(part).await,
                Some(Domain::De) => self.postfire_events(part)?,
                Some(Domain::Ptides) => self.postfire_platform(part)?,
                Some(Domain::Sdf) => self.postfire_dataflow(part)?,
                Some(Domain::Sr) => self.postfire_tick(part).await?,
                Some(Domain::Modal) => self.postfire_modal(part).await?,
                Some(_) => true,
            };
            Ok(goes_on && !self.director(part).is_finishing)
        })
    }

    /// Takes a part through one iteration. Gives what its `postfire` says, or `None` if it cannot fire.
    pub async fn iterate(&mut self, part: PartId) -> Result<Option<bool>> {
        if !self.prefire(part)? {
            return Ok(None);
        }
        self.fire(part).await?;
        self.postfire(part).await.map(Some)
    }

    /// Moves the tokens of one firing into a composite. Those that set parameters go first.
    pub fn take_inputs(&mut self, composite: PartId) -> Result<()> {
        let plan = self.plan.clone();
        let inputs = &plan.parts[composite].inputs;
        for &input in inputs {
            self.update_from(input)?;
        }
        for &input in inputs.iter().filter(|&&input| plan.ports[input].variable.is_none()) {
            match plan.inside(composite).domain {
                Domain::Sdf => self.pass_through(input, plan.ports[input].rate)?,
                Domain::Sr => self.take_signal(input)?,
                Domain::Modal => self.take_modal_input(input)?,
                Domain::Ptides => self.sense(input)?,
                _ => self.pass_through(input, 1)?,
            }
        }
        Ok(())
    }

    pub fn give_outputs(&mut self, composite: PartId) -> Result<()> {
        let plan = self.plan.clone();
        for &output in &plan.parts[composite].outputs {
            match plan.inside(composite).domain {
                Domain::Sdf => self.give_dataflow_output(output)?,
                Domain::Sr => self.give_signal(output)?,
                Domain::Modal => self.give_modal_output(output)?,
                _ => self.pass_through(output, 1)?,
            }
        }
        Ok(())
    }
}
