//! The Metro II forms of composites and directors, which propose events in the middle of a firing.
//!
//! Such a firing is *resumed* once for each iteration of the Metro II solver. Each time it goes as far as the notified
//! events allow, adds the events that it now waits for to the proposal, and says whether it has ended.

use anyhow::Result;
use tryst_common::model::PROCESS;
use tryst_node::api::{FIRE_BEGIN, FIRE_END};

use super::de::MOST_FIRINGS;
use super::lifecycle::Recursion;
use super::state::{Event, EventKind, Patience, Phase, Run};
use crate::classes::{Domain, event_name};
use crate::domains::description::PartId;
use crate::domains::plan::Plan;

/// The steps of a firing of the DE form. Around the step in which it fires its actors, it lets the firings of its
/// composites go as far as they can. Each of the three waits ends with an event of the director's own.
#[derive(Clone, Copy)]
enum DeStep {
    LetOthersGo,
    Announce(EventKind),
    FireActors,
    AwaitNextEvent,
}

const DE_STEPS: [DeStep; 7] = [
    DeStep::LetOthersGo,
    DeStep::Announce(EventKind::BeforeFunction),
    DeStep::FireActors,
    DeStep::LetOthersGo,
    DeStep::Announce(EventKind::AfterFunction),
    DeStep::AwaitNextEvent,
    DeStep::Announce(EventKind::Idle),
];

/// An event's name within the actor that runs the root.
pub fn name_of(plan: &Plan, (id, kind): Event) -> String {
    let part = &plan.parts[id];
    // A platform's own events are named after its shell, and not after the contents that have the director.
    let is_contents = plan.domain(id) == Some(Domain::Ptides);
    let named = &plan.parts[part.parent.filter(|_| is_contents).unwrap_or(id)];
    let path = named.path.strip_prefix(&plan.parts[plan.root].path).unwrap_or_default();
    let of_director = |suffix: &str| format!("{}.{suffix}", plan.inside(id).director_name);
    let suffix = match kind {
        EventKind::FireBegin => FIRE_BEGIN,
        EventKind::Process => PROCESS,
        EventKind::FireEnd => FIRE_END,
        EventKind::Itself => "",
        EventKind::PutBegin => "put.begin",
        EventKind::GetEnd => "get.end",
        EventKind::BeforeFunction => &of_director("beforeFunctionEvent"),
        EventKind::AfterFunction => &of_director("afterFunctionEvent"),
        EventKind::Idle => &of_director("Idle"),
    };
    event_name(format!("{path}.{suffix}").trim_matches('.'))
}

/// Every event that a composite under a Metro II director may propose.
pub fn events_of(plan: &Plan) -> Vec<Event> {
    let mut events = Vec::new();
    let mut wrapped = vec![plan.root];
    while let Some(id) = wrapped.pop() {
        let part = &plan.parts[id];
        events.extend([(id, EventKind::FireBegin), (id, EventKind::FireEnd)]);
        events.extend(part.is_resumable.then_some((id, EventKind::Process)));
        let Some(inside) = part.inside.as_ref().filter(|inside| part.is_resumable && inside.is_metro_form)
        else {
            continue;
        };
        let members = inside.members.iter().copied();
        match inside.domain {
            Domain::De => {
                events.extend(
                    [EventKind::BeforeFunction, EventKind::AfterFunction, EventKind::Idle]
                        .map(|kind| (id, kind)),
                );
                wrapped.extend(members.filter(|&member| plan.parts[member].is_resumable));
            }
            Domain::Sr => events.extend(members.map(|member| (member, EventKind::Itself))),
            Domain::Pn => {
                events.extend(members.flat_map(|own| [(own, EventKind::PutBegin), (own, EventKind::GetEnd)]))
            }
            Domain::Modal => {
                let states =
                    inside.controller.iter().flat_map(|&controller| &plan.machine(controller).states);
                events.extend(states.map(|state| (state.part, EventKind::Itself)));
            }
            _ => wrapped.extend(members),
        }
    }
    events
}

impl Run {
    /// Whether an event has been notified. If not, it is proposed.
    pub fn await_event(&mut self, event: Event) -> bool {
        let is_notified = self.state.notified.remove(&event);
        if !is_notified {
            self.state.proposed.push(event);
        }
        is_notified
    }

    /// Resumes a firing that is wrapped in `FIRE_BEGIN` and `FIRE_END`. Says whether it is time for `postfire`.
    pub fn resume_firing(&mut self, part: PartId) -> Recursion<'_, bool> {
        Box::pin(async move {
            let is_resumable = self.plan.parts[part].is_resumable;
            let proposed_before = self.state.proposed.len();
            if matches!(self.state.parts[part].phase, Phase::Idle | Phase::Beginning) {
                self.state.parts[part].phase = Phase::Beginning;
                if !self.await_event((part, EventKind::FireBegin)) {
                    return Ok(false);
                }
                self.state.parts[part].phase = if is_resumable { Phase::Processing } else { Phase::Ending };
                if is_resumable {
                    self.take_inputs(part)?;
                    self.director_mut(part).step = 0;
                    self.state.proposed.push((part, EventKind::Process));
                    return Ok(false);
                }
            }
            if self.state.parts[part].phase == Phase::Processing {
                if !self.resume_director(part).await? {
                    // `PROCESS` stands in for an empty proposal, so that the firing is resumed again.
                    if self.state.proposed.len() == proposed_before
                        && self.state.patience == Patience::UntilNotified
                    {
                        self.state.proposed.push((part, EventKind::Process));
                    }
                    return Ok(false);
                }
                self.give_outputs(part)?;
                self.state.parts[part].phase = Phase::Ending;
            }
            if !self.await_event((part, EventKind::FireEnd)) {
                return Ok(false);
            }
            self.state.parts[part].phase = Phase::Idle;
            // An ordinary actor's firing takes effect when it has ended.
            if !is_resumable {
                self.fire(part).await?;
            }
            Ok(true)
        })
    }

    async fn resume_director(&mut self, composite: PartId) -> Result<bool> {
        let inside = self.plan.inside(composite);
        match inside.domain {
            _ if !inside.is_metro_form => {}
            Domain::De => return self.resume_events(composite).await,
            Domain::Ptides => return self.resume_platform(composite).await,
            Domain::Sdf => return self.resume_dataflow(composite).await,
            Domain::Sr => return self.resume_tick(composite).await,
            Domain::Pn => {
                return self
                    .fire_network(composite, true)
                    .await
                    .map(|()| self.director(composite).is_finishing);
            }
            _ => {
                let controller = self.controller(composite);
                let state = self.plan.machine(controller).states[self.machine(controller).current].part;
                if !self.await_event((state, EventKind::Itself)) {
                    return Ok(false);
                }
            }
        }
        self.fire_director(composite).await.map(|()| true)
    }

    async fn resume_dataflow(&mut self, composite: PartId) -> Result<bool> {
        let director = self.director(composite);
        let Some(&(part, firings)) = director.schedule.get(director.step) else { return Ok(true) };
        if self.state.parts[part].phase == Phase::Idle && !self.prefire(part)? {
            return Err(self.not_ready(part));
        }
        if self.resume_firing(part).await? {
            let goes_on = self.postfire(part).await?;
            let director = self.director_mut(composite);
            director.is_finishing |= !goes_on;
            director.repetition = (director.repetition + 1) % firings;
            director.step += usize::from(director.repetition == 0);
        }
        Ok(false)
    }

    /// In each pass, all the actors that are ready propose their names, and each fires when that is notified.
    async fn resume_tick(&mut self, composite: PartId) -> Result<bool> {
        let plan = self.plan.clone();
        loop {
            for member in std::mem::take(&mut self.director_mut(composite).busy) {
                if self.await_event((member, EventKind::Itself)) {
                    self.fire_in_tick(member).await?;
                } else {
                    self.director_mut(composite).busy.push(member);
                }
            }
            let director = self.director_mut(composite);
            if !director.busy.is_empty() {
                return Ok(false);
            }
            // `repetition` is the number of signals that were known before the pass.
            if director.step >= 2 && director.repetition == director.known_count {
                return Ok(true);
            }
            director.step += 1;
            director.repetition = director.known_count;
            for &member in &plan.inside(composite).members {
                if self.is_ready_in_tick(member)? {
                    self.director_mut(composite).busy.push(member);
                }
            }
        }
    }

    async fn resume_events(&mut self, composite: PartId) -> Result<bool> {
        let mut has_timed_out = std::mem::take(&mut self.state.has_timed_out);
        while let Some(&step) = DE_STEPS.get(self.director(composite).step) {
            match step {
                DeStep::Announce(kind) if !self.await_event((composite, kind)) => return Ok(false),
                DeStep::Announce(_) => {}
                DeStep::FireActors => self.fire_or_begin(composite).await?,
                DeStep::LetOthersGo if std::mem::take(&mut has_timed_out) => {}
                DeStep::LetOthersGo => {
                    self.resume_busy(composite).await?;
                    if !self.director(composite).busy.is_empty() {
                        self.state.patience = Patience::UntilSettled;
                        return Ok(false);
                    }
                }
                DeStep::AwaitNextEvent => {
                    if !has_timed_out {
                        // The busy composites propose again what they are waiting for, so that they can end the wait.
                        self.resume_busy(composite).await?;
                    }
                    let next_time = self.director(composite).events.next_time();
                    let is_over =
                        self.time(composite) >= self.stop_time(composite) && next_time > self.time(composite);
                    if next_time > self.host_time() && !is_over && !has_timed_out {
                        self.state.patience = Patience::Until(next_time);
                        return Ok(false);
                    }
                    let now = self.host_time();
                    let director = self.director_mut(composite);
                    director.events.is_past_stop_time |= is_over;
                    if now > director.clock.now {
                        director.clock.now = now;
                        director.microstep = 0;
                    }
                }
            }
            self.director_mut(composite).step += 1;
        }
        Ok(true)
    }

    /// Processes all the events of the present time. For a composite of a Metro II form, that only begins its firing.
    async fn fire_or_begin(&mut self, composite: PartId) -> Result<()> {
        for _ in 0..MOST_FIRINGS {
            let Some(part) = self.take_next_event(composite) else { return Ok(()) };
            if part == composite {
                continue;
            }
            if !self.plan.parts[part].is_resumable {
                self.fire_for_all_tokens(part).await?;
            } else if !self.director(composite).busy.contains(&part) && self.prefire(part)? {
                self.director_mut(composite).busy.push(part);
            }
        }
        Err(self.fault(composite, "its actors fire again and again, and time does not pass"))
    }

    async fn resume_busy(&mut self, composite: PartId) -> Result<()> {
        for part in std::mem::take(&mut self.director_mut(composite).busy) {
            if !self.resume_firing(part).await? {
                self.director_mut(composite).busy.push(part);
                continue;
            }
            self.state.parts[part].is_finished = !self.postfire(part).await?;
            // Tokens may have come while it was busy.
            if self.has_waiting_input(part) {
                self.ask_to_fire(part, self.time(composite), 1)?;
            }
        }
        Ok(())
    }

    /// All safe events begin their firings at once. Only a mapping makes them wait for one another.
    async fn resume_platform(&mut self, platform: PartId) -> Result<bool> {
        // As in Ptolemy II, the firing ends one iteration after the platform has found nothing to do.
        if self.director(platform).step > 0 {
            return Ok(true);
        }
        // Time may have passed in the firings under way. The devices work meanwhile, or a sensor would stamp too late.
        self.follow_outer_time(platform)?;
        self.take_inputs(platform)?;
        self.admit_inputs(platform)?;
        while let Some(event) = self.take_safe_event(platform)? {
            self.state.parts[event.part].phase = Phase::Beginning;
            self.director_mut(platform).platform.running.push(event);
        }
        let running = std::mem::take(&mut self.director_mut(platform).platform.running);
        let has_ended = running.is_empty();
        for event in running {
            self.set_tag(platform, Some(&event));
            let is_running = self.resume_on_platform(event.part).await;
            self.set_tag(platform, None);
            if is_running? {
                self.director_mut(platform).platform.running.push(event);
            }
        }
        self.emit_outputs(platform)?;
        self.director_mut(platform).step = usize::from(has_ended);
        self.ask_to_wake_platform(platform).map(|()| false)
    }

    /// Resumes an actor's firing, and begins another if it has tokens left. Says whether one is still under way.
    async fn resume_on_platform(&mut self, part: PartId) -> Result<bool> {
        while self.resume_firing(part).await? {
            self.state.parts[part].is_finished = !self.postfire(part).await?;
            if !self.has_waiting_input(part) || !self.prefire(part)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
