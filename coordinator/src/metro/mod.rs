//! Metro II's phase 2: which of the proposed events are notified.
//!
//! An iteration leaves no two events that could meet. So each meeting in the next one involves a
//! proposal that is new or has fallen due, and the search starts from those alone.

mod mapping;

use std::collections::BTreeSet;
use std::io;
use std::mem::take;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tryst_common::choice::{Chooser, Possible, Round};
use tryst_common::hash;
use tryst_common::model::{ActorId, Model};
use tryst_common::time::{Instant, Ticks};
use tryst_common::value::Value;
use tryst_common::wire::{Decision, Notification, Proposed};

use self::mapping::{EventId, Mapping};
use crate::outcome::Need;
use crate::output::{Observer, TracedEvent};

const FIRE_BEGIN: &str = "FIRE_BEGIN";
const FIRE_END: &str = "FIRE_END";

/// An actor, and the position of an event in its proposal.
type Place = (ActorId, u32);

struct Open {
    proposed: Proposed,
    /// For each event, its place in the mapping.
    ids: SmallVec<[Option<EventId>; 2]>,
    is_fresh: bool,
}

impl Open {
    /// Who chooses for an event: the whole proposal, or with `several` the event itself.
    fn chooser(&self, (actor, position): Place) -> Chooser<Place> {
        let Proposed { since, tie, policy, several, .. } = self.proposed;
        Chooser { id: (actor, if several { position } else { 0 }), since, tie, policy }
    }

    fn ready_since(&self, position: u32) -> Instant {
        self.proposed.since.max(Instant::at(self.proposed.events[position as usize].not_before))
    }

    fn accepts(&self, position: u32, partner: ActorId, now: Ticks) -> bool {
        let event = &self.proposed.events[position as usize];
        event.not_before <= now && event.with.is_none_or(|wanted| wanted == partner)
    }
}

/// An event that could be notified now, alone or with a partner.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Meeting {
    own: Place,
    constraint: u32,
    partner: Option<Place>,
}

pub struct Solver {
    model: Arc<Model>,
    mapping: Mapping,
    open: FxHashMap<ActorId, Open>,
    fresh: Vec<ActorId>,
    timed: BTreeSet<(Ticks, ActorId)>,
    /// The actor that each actor's last `FIRE_BEGIN` met.
    began_with: FxHashMap<ActorId, ActorId>,
    round: Round<Place, Meeting>,
    untraced: Vec<(ActorId, Arc<str>)>,
    iterations: u64,
    events: u64,
}

impl Solver {
    pub fn new(model: Arc<Model>) -> Self {
        Self {
            mapping: Mapping::new(&model),
            model,
            open: FxHashMap::default(),
            fresh: Vec::new(),
            timed: BTreeSet::new(),
            began_with: FxHashMap::default(),
            round: Round::default(),
            untraced: Vec::new(),
            iterations: 0,
            events: 0,
        }
    }

    #[inline]
    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    /// How many events have been notified.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// Opens an actor's proposal, or with `None` withdraws it.
    pub fn set_proposal(&mut self, actor: ActorId, proposal: Option<Proposed>) {
        for event in self.open.remove(&actor).iter().flat_map(|open| &open.proposed.events) {
            self.timed.remove(&(event.not_before, actor));
        }
        let Some(mut proposed) = proposal else { return };
        let mut ids = SmallVec::new();
        for event in &mut proposed.events {
            let id = self.mapping.propose(actor, &event.name);
            if &*event.name == FIRE_END && event.with.is_none() {
                let began_with = self.began_with.get(&actor).copied();
                event.with =
                    began_with.filter(|&partner| id.is_some_and(|id| self.mapping.reaches(id, partner)));
            }
            if event.not_before > proposed.since.time {
                self.timed.insert((event.not_before, actor));
            }
            ids.push(id);
        }
        self.open.insert(actor, Open { proposed, ids, is_fresh: false });
        self.fresh.push(actor);
    }

    /// When the next timed event falls due.
    #[inline]
    pub fn wake_after(&mut self, now: Ticks) -> Option<Ticks> {
        while let Some(&(time, actor)) = self.timed.first() {
            if time > now {
                return Some(time);
            }
            self.timed.pop_first();
            self.fresh.push(actor);
        }
        None
    }

    /// Runs an iteration if any event can be notified, and says whether one was.
    #[inline]
    pub fn solve(&mut self, now: Ticks, decide: impl FnMut(ActorId, Decision)) -> bool {
        !self.fresh.is_empty() && self.iterate(now, decide)
    }

    #[inline(never)]
    fn iterate(&mut self, now: Ticks, mut decide: impl FnMut(ActorId, Decision)) -> bool {
        let notified = self.match_up(now);
        let mut decisions = Vec::new();
        for events in notified.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
            let (actor, mut stamp) = (events[0].0.0, 0);
            let notifications = events.iter().map(|&((_, position), partner)| {
                let event = self.open[&actor].proposed.events[position as usize].name.clone();
                let theirs = partner.map(|partner| &self.open[&partner].proposed);
                stamp = stamp.max(theirs.map_or(0, |theirs| theirs.stamp));
                if &*event == FIRE_BEGIN {
                    self.began_with.remove(&actor);
                    self.began_with.extend(partner.map(|partner| (actor, partner)));
                }
                self.untraced.push((actor, event.clone()));
                Notification {
                    position,
                    event,
                    partner,
                    value: theirs.map_or(Value::Nil, |theirs| theirs.value.clone()),
                }
            });
            let events = notifications.collect();
            decisions.push((actor, Decision::Notify { actor, stamp, events }));
        }
        for (actor, decision) in decisions {
            self.set_proposal(actor, None);
            decide(actor, decision);
        }
        self.events += notified.len() as u64;
        self.iterations += u64::from(!notified.is_empty());
        !notified.is_empty()
    }

    /// The events to notify, in actor order, each with its partner.
    fn match_up(&mut self, now: Ticks) -> Vec<(Place, Option<ActorId>)> {
        let meetings = self.find_meetings(now);
        let chooser = |place: Place| self.open[&place.0].chooser(place);
        for branches in meetings.chunk_by(|a, b| chooser(a.own).id == chooser(b.own).id) {
            let possible = branches.iter().map(|&meeting| {
                let (actor, position) = meeting.partner.unwrap_or(meeting.own);
                let ready = &self.open[&actor];
                let tie = hash::scramble(ready.proposed.tie.wrapping_add(position.into()));
                let partner = meeting.partner.map(|place| ready.chooser(place).id);
                Possible { tag: meeting, ready_since: ready.ready_since(position), tie, partner }
            });
            self.round.enter(chooser(branches[0].own), possible);
        }
        let mut notified = Vec::new();
        self.round.decide(|_, &Possible { tag: Meeting { own, partner, .. }, .. }| {
            notified.push((own, partner.map(|(actor, _)| actor)));
            notified.extend(partner.map(|partner| (partner, Some(own.0))));
        });
        notified.sort_unstable();
        notified
    }

    /// Every possible meeting, from both sides, in the order of actors, events and constraints.
    fn find_meetings(&mut self, now: Ticks) -> Vec<Meeting> {
        let (mut fresh, mut meetings) = (take(&mut self.fresh), Vec::new());
        fresh.retain(|actor| {
            self.open.get_mut(actor).is_some_and(|open| !std::mem::replace(&mut open.is_fresh, true))
        });
        for &actor in &fresh {
            let open = &self.open[&actor];
            for ((position, event), id) in (0..).zip(&open.proposed.events).zip(&open.ids) {
                let own = (actor, position);
                match id {
                    _ if event.not_before > now => {}
                    Some(id) => self.find_partners(open, own, *id, now, &mut meetings),
                    None if event.mapped || event.with.is_some() => {}
                    None => meetings.push(Meeting { own, constraint: 0, partner: None }),
                }
            }
        }
        for actor in fresh.drain(..) {
            self.open.entry(actor).and_modify(|open| open.is_fresh = false);
        }
        self.fresh = fresh;
        meetings.sort_unstable();
        meetings
    }

    fn find_partners(&self, open: &Open, own: Place, id: EventId, now: Ticks, meetings: &mut Vec<Meeting>) {
        for &(wanted, constraint) in &self.mapping.event(id).partners {
            let actor = self.mapping.event(wanted).name.actor;
            let Some(other) = self.open.get(&actor).filter(|_| open.accepts(own.1, actor, now)) else {
                continue;
            };
            for (position, _) in (0..).zip(&other.ids).filter(|(_, id)| **id == Some(wanted)) {
                if other.accepts(position, own.0, now) {
                    meetings.push(Meeting { own, constraint, partner: Some((actor, position)) });
                    // A fresh partner finds this meeting by itself.
                    meetings.extend((!other.is_fresh).then_some(Meeting {
                        own: (actor, position),
                        constraint,
                        partner: Some(own),
                    }));
                }
            }
        }
    }

    /// Hands over the events notified since the last call.
    #[inline]
    pub fn trace(&mut self, time: Ticks, observer: &mut dyn Observer) -> io::Result<()> {
        if self.untraced.is_empty() {
            return Ok(());
        }
        let (iteration, time) = (self.iterations, self.model.resolution.time(time));
        self.untraced.drain(..).try_for_each(|(actor, event)| {
            observer.event(TracedEvent {
                iteration,
                time,
                actor: &self.model.actor(actor).name,
                event: &event,
            })
        })
    }

    /// An open proposal in words, the actors that could end it, and the partners that it lacks.
    pub fn describe(&self, actor: ActorId) -> Option<(String, Vec<ActorId>, Vec<Need>)> {
        let (open, mut on, mut needs) = (self.open.get(&actor)?, Vec::new(), Vec::new());
        let full_name = |actor, event| format!("{}.{event}", self.model.actor(actor).name);
        for (event, id) in open.proposed.events.iter().zip(&open.ids) {
            for &(partner, constraint) in id.iter().flat_map(|&id| &self.mapping.event(id).partners) {
                let partner = &self.mapping.event(partner).name;
                if event.with.is_none_or(|wanted| wanted == partner.actor) {
                    on.push(partner.actor);
                    needs.push(Need {
                        event: full_name(actor, &event.name),
                        partner: full_name(partner.actor, &partner.event),
                        line: self.model.mapping[constraint as usize].declared.to_string(),
                    });
                }
            }
        }
        let names: Vec<_> = open.proposed.events.iter().map(|event| &*event.name).collect();
        Some((format!("propose {}", names.join(" or ")), on, needs))
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.mapping.never_proposed(&self.model)
    }
}
