//! The body of the actor: it fires the root again and again, and does all the waiting in between.
//!
//! Each wait is a [`Stage`] of its own, so that the actor can come straight back to it after a checkpoint.

use std::cell::RefCell;
use std::mem::take;
use std::rc::Rc;

use anyhow::{Context, Error, Result, anyhow};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use tryst_node::api::{Actor, Chosen, Finish, Proposal};

use super::bound::feeds;
use super::fault::Fault;
use super::metro::name_of;
use super::proposals::Proposals;
use super::state::{PartState, Patience, Run, State, Tokens};
use crate::classes::Domain;
use crate::domains::atoms::{Atom, Progress};
use crate::domains::description::{Host, PartId, Role};
use crate::domains::plan::Plan;
use crate::domains::time::{NEVER, Resolution, Time};
use crate::expression::{Token, Type};

/// After so many iterations in which no time has passed, the actor lets the rest of the run have a turn.
const ITERATIONS_IN_A_ROW: u32 = 1024;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Stage {
    Start,
    /// The root has fired, or has just been initialized. It holds whether the root goes on.
    SendOutputs(bool),
    AwaitInputs,
    AwaitTime,
    Pause,
    Iterate,
    Resume,
    AwaitEvents,
    End,
}

/// What would be wrong if the run ended now.
#[derive(Default)]
struct Verdict {
    unfinished_test: Option<(PartId, Progress)>,
    has_met_expected_error: bool,
    /// Each platform that has unfinished work, with the first time by which some of that is due.
    deadlines: Vec<(PartId, Time)>,
}

struct Body {
    run: Run,
    proposals: Option<Proposals>,
    stage: Stage,
    iterations: u32,
    tests: Vec<PartId>,
    platforms: Vec<PartId>,
    verdict: Rc<RefCell<Verdict>>,
}

pub async fn run(mut actor: Actor, plan: Rc<Plan>) -> Result<()> {
    let verdict = Rc::<RefCell<Verdict>>::default();
    let (final_verdict, final_plan) = (verdict.clone(), plan.clone());
    let resolution = Resolution(actor.to_duration(1));
    actor.on_finish(move |finish| final_verdict.borrow().deliver(&final_plan, resolution, finish));
    let (state, proposals, stage, iterations, has_met_expected_error) = match actor.restored()? {
        Some(saved) => saved,
        None => {
            let has_tasks = plan.host == Host::Metro && Proposals::are_needed(&actor, &plan);
            (new_state(&plan)?, has_tasks.then(Proposals::default), Stage::Start, 0, false)
        }
    };
    if let Some(proposals) = &proposals {
        proposals.start_tasks(&mut actor, &plan)?;
    }
    verdict.borrow_mut().has_met_expected_error = has_met_expected_error;
    let tests = (0..plan.parts.len()).filter(|&part| state.parts[part].atom.progress().is_some()).collect();
    let platforms = (0..plan.parts.len()).filter(|&part| plan.domain(part) == Some(Domain::Ptides)).collect();
    let interrupt = actor.run_interrupt();
    let run = Run { feeds: feeds(&plan), plan, state, actor, resolution, interrupt, attempt: None };
    let mut body = Body { run, proposals, stage, iterations, tests, platforms, verdict };
    loop {
        match body.take_step().await {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) if error.is::<Fault>() => body.handle_fault(error).await?,
            Err(error) => {
                let has_met_expected_error = body.verdict.borrow().has_met_expected_error;
                body.run.actor.save(
                    error,
                    &(&body.run.state, &body.proposals, body.stage, body.iterations, has_met_expected_error),
                )?;
            }
        }
    }
}

fn new_state(plan: &Plan) -> Result<State> {
    let mut parts = Vec::new();
    for part in &plan.parts {
        let atom = part.class.map_or(Some(Atom::None), |class| Atom::named(class.behaviour()));
        parts.push(PartState {
            atom: atom.with_context(|| {
                format!("`{}` can run only under a CSP or rendezvous director", part.path)
            })?,
            director: part.inside.as_ref().map(|_| Box::default()),
            machine: part.machine.as_ref().map(|_| Box::default()),
            ..PartState::default()
        });
    }
    let values = plan.variables.iter().map(|variable| variable.initial.clone()).collect();
    Ok(State { parts, values, receivers: vec![Tokens::default(); plan.receivers.len()], ..State::default() })
}

impl Verdict {
    fn deliver(&self, plan: &Plan, resolution: Resolution, finish: &mut Finish) -> Result<()> {
        for &(platform, deadline) in &self.deadlines {
            let lateness = resolution.ticks(finish.now()).saturating_sub(deadline);
            if lateness > 0 {
                finish.record(
                    &format!("{}.overdue", plan.parts[platform].path),
                    lateness as f64 / resolution.0.recip(),
                )?;
            }
        }
        self.problem(plan).map_or(Ok(()), |problem| finish.fail(problem))
    }

    fn problem(&self, plan: &Plan) -> Option<String> {
        if let Some(expected) = &plan.expected_error {
            return (!self.has_met_expected_error)
                .then(|| format!("it should have failed with {:?}", expected.message));
        }
        let (part, progress) = self.unfinished_test?;
        Some(format!(
            "`{}` (line {}): {}",
            plan.parts[part].path,
            plan.parts[part].line,
            progress.shortfall()?
        ))
    }
}

impl Run {
    pub async fn write_records(&mut self) -> Result<()> {
        while let Some((name, value)) = self.state.records.front() {
            self.actor.record(name, value.clone()).await?;
            self.state.records.pop_front();
        }
        Ok(())
    }
}

impl Body {
    /// Ends the run with the model's error, unless that is the one that the model expects.
    async fn handle_fault(&mut self, error: Error) -> Result<()> {
        let _unsaved = self.run.actor.unsaved();
        self.run.write_records().await?;
        let (Some(expected), Some(fault)) = (&self.run.plan.expected_error, error.downcast_ref::<Fault>())
        else {
            return Err(error);
        };
        if fault.original != expected.message
            && !(expected.is_prefix && fault.original.starts_with(&expected.message))
        {
            return Err(anyhow!(
                "it has failed with {:?}, but should have with {:?}",
                fault.original,
                expected.message
            ));
        }
        self.verdict.borrow_mut().has_met_expected_error = true;
        self.stage = Stage::End;
        Ok(())
    }

    /// Says whether there are more steps to take.
    async fn take_step(&mut self) -> Result<bool> {
        let mut tests =
            self.tests.iter().filter_map(|&part| Some((part, self.run.state.parts[part].atom.progress()?)));
        self.verdict.borrow_mut().unfinished_test = tests.find(|(_, progress)| !progress.is_complete());
        let deadlines = self
            .platforms
            .iter()
            .filter_map(|&platform| Some((platform, self.run.first_deadline(platform)?)));
        self.verdict.borrow_mut().deadlines = deadlines.collect();
        self.run.write_records().await?;
        let (root, host) = (self.run.plan.root, self.run.plan.host);
        self.stage = match self.stage {
            Stage::Start => self.start().await?,
            Stage::SendOutputs(goes_on) => {
                self.send_outputs().await?;
                for (variable, token) in take(&mut self.run.state.deferred) {
                    self.run.assign(variable, token)?;
                }
                match host {
                    _ if !goes_on => Stage::End,
                    Host::None => Stage::AwaitTime,
                    Host::Process if self.has_nothing_left() => Stage::End,
                    _ => Stage::AwaitInputs,
                }
            }
            Stage::AwaitInputs => {
                self.await_inputs().await?;
                if host == Host::Metro && self.run.prefire(root)? { Stage::Resume } else { Stage::Iterate }
            }
            Stage::AwaitTime => self.await_time().await?,
            Stage::Iterate if self.iterations == ITERATIONS_IN_A_ROW => Stage::Pause,
            Stage::Iterate => {
                self.iterations += 1;
                Stage::SendOutputs(self.run.iterate(root).await?.unwrap_or(true))
            }
            Stage::Pause => {
                self.run.actor.wait_for_deadlock().await?;
                self.iterations = 0;
                Stage::Iterate
            }
            Stage::Resume => {
                self.run.state.proposed.clear();
                self.run.state.patience = Patience::UntilNotified;
                let has_ended = self.run.resume_firing(root).await?;
                if let Some(proposals) = &self.proposals {
                    proposals.propose(&mut self.run.actor, &take(&mut self.run.state.proposed));
                }
                if has_ended {
                    Stage::SendOutputs(self.run.postfire(root).await?)
                } else {
                    Stage::AwaitEvents
                }
            }
            Stage::AwaitEvents => {
                let patience = self.run.state.patience;
                let has_run_out = self.await_change(patience).await?;
                self.run.state.has_timed_out = has_run_out || matches!(patience, Patience::Until(_));
                Stage::Resume
            }
            // What stands in for a part, such as a plant, would go on for ever.
            Stage::End if host == Host::None && self.run.plan.parts.iter().any(|part| part.is_bound()) => {
                return self.run.actor.stop().await.map(|()| false);
            }
            Stage::End => return Ok(false),
        };
        Ok(true)
    }

    async fn start(&mut self) -> Result<Stage> {
        let plan = self.run.plan.clone();
        self.run.state.is_starting = true;
        for part in (0..plan.parts.len()).filter(|&part| plan.parts[part].role == Role::Machine) {
            self.run.prepare_machine(part).await?;
        }
        self.run.initialize(plan.root).await?;
        self.run.state.is_starting = false;
        // What a bound part sends as it starts is there for the first iteration.
        self.run.await_bound_parts().await?;
        Ok(Stage::SendOutputs(true))
    }

    /// A DE composite without inputs and without events would fire for ever, to no effect.
    fn has_nothing_left(&self) -> bool {
        let Run { plan, feeds, .. } = &self.run;
        let has_inputs = plan.parts[plan.root].inputs.iter().any(|&input| plan.is_fed(input));
        let is_waiting =
            self.run.director(plan.root).events.first().is_some() || has_inputs || !feeds.is_empty();

        plan.domain(plan.root) == Some(Domain::De) && !is_waiting && !self.run.has_waiting_output(plan.root)
    }

    async fn send_outputs(&mut self) -> Result<()> {
        let Run { plan, state, actor, .. } = &mut self.run;
        for output in plan.parts[plan.root].outputs.iter().map(|&output| &plan.ports[output]) {
            for (link, &receiver) in output.links.iter().zip(output.gives.iter().flatten()) {
                while let Some(token) = state.receivers[receiver].queue.front() {
                    if let Some(port) = actor.optional_port(link) {
                        actor.send(port, token.value.clone()).await?;
                    }
                    state.receivers[receiver].queue.pop_front();
                }
            }
        }
        Ok(())
    }

    /// As any other process, the root waits for the tokens of a firing on each of its channels in turn.
    async fn await_inputs(&mut self) -> Result<()> {
        let plan = self.run.plan.clone();
        let mut is_between_firings = true;
        for input in plan.parts[plan.root].inputs.iter().map(|&input| &plan.ports[input]) {
            for (link, &receiver) in input.links.iter().zip(&input.takes) {
                while (self.run.state.receivers[receiver].queue.len() as u64) < input.rate {
                    if is_between_firings && self.run.state.receivers[receiver].queue.is_empty() {
                        self.run.actor.idle();
                    }
                    let value = self.run.actor.recv(&**link).await?;
                    self.run.put(
                        receiver,
                        Some(Token::new(value, input.declared_type.as_ref().unwrap_or(&Type::Any))),
                    )?;
                    self.iterations = 0;
                }
                is_between_firings = false;
            }
        }
        Ok(())
    }

    /// Waits for the time of a whole model's next iteration.
    async fn await_time(&mut self) -> Result<Stage> {
        let run = &mut self.run;
        let root = run.plan.root;
        let next_time = match run.plan.inside(root).domain {
            Domain::De => run.director(root).events.next_time(),
            _ => run.time(root),
        };
        let is_over = run.plan.domain(root) == Some(Domain::De) && next_time > run.stop_time(root);
        if is_over || next_time == NEVER && run.feeds.is_empty() {
            return Ok(Stage::End);
        }
        if next_time <= run.host_time() {
            return Ok(Stage::Iterate);
        }
        self.iterations = 0;
        self.await_change(Patience::Until(next_time)).await?;
        Ok(Stage::AwaitTime)
    }

    /// Waits until an event is notified, or for as long as `patience` says. Says whether that ran out.
    async fn await_change(&mut self, patience: Patience) -> Result<bool> {
        let run = &mut self.run;
        let is_timed = matches!(patience, Patience::Until(_));
        if self.proposals.is_none() && !is_timed {
            return self.propose_together(patience).await;
        }
        let feeds = if is_timed { &run.feeds[..] } else { &[] };
        let names: Vec<_> = run.state.proposed.iter().map(|&event| name_of(&run.plan, event)).collect();
        let choice = names.iter().fold(Run::choice_of_answers(feeds), |choice, name| choice.event(&**name));
        let choice = match &self.proposals {
            Some(proposals) => choice.wait(&proposals.notification(&mut run.actor)),
            // Nothing can wake it, but it has not finished as far as Metro II is concerned.
            None if patience == Patience::Until(NEVER) && feeds.len() + names.len() == 0 => {
                choice.wait(&run.actor.signal())
            }
            None => choice,
        };
        let choice = match patience {
            Patience::UntilNotified | Patience::Until(NEVER) => choice,
            Patience::UntilSettled => choice.timeout(0.0),
            Patience::Until(time) => choice.until(time as u64),
        };
        // If the composite is stuck, that shows in the task that proposes the event.
        if names.is_empty() {
            run.actor.idle();
        }
        let feed_count = feeds.len();
        let chosen = run.actor.choose(choice).await?;
        let has_run_out = chosen.is_none();
        match chosen {
            Some(Chosen { branch, value, .. }) if branch < feed_count => {
                run.accept_answer(branch, value, None)?;
            }
            Some(Chosen { branch, .. }) => {
                run.state.notified.extend(run.state.proposed.get(branch - feed_count))
            }
            None => {}
        }
        if is_timed {
            run.await_bound_parts().await?;
        }
        run.state.notified.extend(self.proposals.iter().flat_map(Proposals::take_notified));
        Ok(has_run_out)
    }

    /// Has as many of the proposed events notified as one iteration allows. Says whether `patience` ran out instead.
    async fn propose_together(&mut self, patience: Patience) -> Result<bool> {
        let Run { plan, state, actor, .. } = &mut self.run;
        let names: Vec<_> = state.proposed.iter().map(|&event| name_of(plan, event)).collect();
        let proposal =
            names.iter().fold(Proposal::new(), |proposal, name| proposal.event(name)).several(true);
        let notified =
            actor.propose(proposal.timeout((patience == Patience::UntilSettled).then_some(0.0))).await?;
        let notified: FxHashSet<_> = notified.iter().map(|notified| &*notified.event).collect();
        let events = state.proposed.iter().zip(&names).filter(|(_, name)| notified.contains(name.as_str()));
        state.notified.extend(events.map(|(&event, _)| event));
        Ok(notified.is_empty())
    }
}
