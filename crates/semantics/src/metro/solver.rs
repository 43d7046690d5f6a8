//! The trait of constraint solvers, and the view of an iteration that they are given.

use tryst_common::mapping::Rule;
use tryst_common::model::{ActorId, Model};
use tryst_common::rungs::earliest;
use tryst_common::terms::Layers;
use tryst_common::value::Value;

use super::mapping::ConstraintId;
use super::pool::{Candidate, Pool};

/// A constraint of your own on when Metro II events are notified.
///
/// In each iteration the solvers run in a chain: first the mapping, which says which events could meet;
/// then time, exclusion and priority; and then yours, in the order added. Each can only hold meetings back.
/// A meeting that is held back comes up again after the next iteration, and whenever time advances.
///
/// Use [`resolve`](Self::resolve) for a rule that looks at time or at all the meetings together. Use
/// [`admit`](Self::admit) and [`notified`](Self::notified) for one that depends on what has happened, even
/// earlier in the same iteration. This solver lets only so many jobs be under way at once:
///
/// ```
/// # use tryst_semantics::metro::{Meeting, Solver};
/// struct Licences {
///     free: usize,
/// }
///
/// fn count(meeting: Meeting, name: &str) -> usize {
///     meeting.events().filter(|event| event.name == name).count()
/// }
///
/// impl Solver for Licences {
///     fn admit(&mut self, meeting: Meeting) -> bool {
///         count(meeting, "begin") <= self.free
///     }
///
///     fn notified(&mut self, meeting: Meeting) {
///         self.free = self.free + count(meeting, "done") - count(meeting, "begin");
///     }
/// }
/// ```
///
/// Add it to a model with `Model::with_solver`. A solver runs on the coordinator, and must depend only on
/// what it is shown; otherwise one seed no longer gives one result.
pub trait Solver {
    /// Holds back the meetings that must not take place now, with [`Iteration::retain`].
    fn resolve(&mut self, _iteration: &mut Iteration) {}

    /// Says whether a meeting that has been picked may take place. Unlike [`Self::resolve`], this is
    /// called after [`Self::notified`] for the meetings picked before it in the same iteration.
    fn admit(&mut self, _meeting: Meeting) -> bool {
        true
    }

    /// Tells the solver that a meeting takes place.
    fn notified(&mut self, _meeting: Meeting) {}
}

/// The meetings that could take place in this iteration, as [`Solver::resolve`] sees them. Several may
/// compete for one event; tryst picks among those that all solvers leave.
pub struct Iteration<'a> {
    pub(super) model: &'a Model,
    pub(super) pool: &'a mut Pool,
    pub(super) candidates: Vec<Candidate>,
}

impl Iteration<'_> {
    /// The model time.
    pub fn time(&self) -> f64 {
        self.model.resolution.time(self.pool.now)
    }

    /// The meetings: first the events that need no partner, and then in the order of the mapping's lines.
    pub fn meetings(&self) -> impl Iterator<Item = Meeting<'_>> {
        self.candidates.iter().map(|candidate| Meeting { model: self.model, pool: self.pool, candidate })
    }

    /// Holds back the meetings for which `allow` is false.
    pub fn retain(&mut self, mut allow: impl FnMut(Meeting) -> bool) {
        self.candidates.retain(|candidate| {
            let is_allowed = allow(Meeting { model: self.model, pool: self.pool, candidate });
            if !is_allowed {
                self.pool.held_back.push(candidate.first_actor());
            }
            is_allowed
        });
    }

    /// Has the meetings that are held back come up again at `time`, even if nothing else is due then.
    ///
    /// The request lapses after the next iteration or advance of time, so make it in each call of
    /// [`Solver::resolve`]. A time that is not in the future is ignored.
    pub fn wake_at(&mut self, time: f64) {
        let ticks = self.model.resolution.ticks(time, 0).ok().filter(|&ticks| ticks > self.pool.now);
        self.pool.alarm = earliest(self.pool.alarm, ticks);
    }
}

/// Events that are notified together or not at all: those of one line of the mapping, or a single event that
/// needs no partner.
#[derive(Clone, Copy)]
pub struct Meeting<'a> {
    pub(super) model: &'a Model,
    pub(super) pool: &'a Pool,
    pub(super) candidate: &'a Candidate,
}

/// One of the events of a [`Meeting`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Event<'a> {
    /// The full name of the actor that proposes it, such as `task[2]`.
    pub actor: &'a str,
    /// Its name without the actor's, such as `FIRE_BEGIN`.
    pub name: &'a str,
    /// The value that was proposed with it, or nil.
    pub value: &'a Value,
    /// Its terms, such as `time` and `priority`, as a table; nil if it has none.
    pub terms: Value,
    /// The model time at which it was proposed.
    pub since: f64,
}

/// An event of a meeting, as an `exclusive:` or `priority:` line names it.
#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub line: ConstraintId,
    /// The event's position on the line.
    pub position: u32,
    pub actor: ActorId,
}

impl<'a> Meeting<'a> {
    /// The model time.
    pub fn time(self) -> f64 {
        self.model.resolution.time(self.pool.now)
    }

    /// The events, in the order in which their line names them.
    pub fn events(self) -> impl Iterator<Item = Event<'a>> {
        self.candidate.members.iter().enumerate().map(move |(member, &place)| {
            let event = self.pool.event(place);
            Event {
                actor: &self.pool.names[place.actor as usize],
                name: &event.name,
                value: &event.value,
                terms: self.terms(member).merged().map_or(Value::Nil, |terms| terms.to_value()),
                since: self.model.resolution.time(self.pool.open[place.actor].proposed.since.time),
            }
        })
    }

    /// The terms of the event at this position in the meeting. A line's attributes are laid over those of
    /// its client, which is its first event that does not serve.
    #[inline(always)]
    pub(super) fn terms(self, member: usize) -> Layers<'a> {
        let Candidate { line, members, .. } = self.candidate;
        let is_client = || members.iter().position(|&place| !self.pool.event(place).serves) == Some(member);
        Layers {
            line: self.pool.mapping.attributes(*line).filter(|_| is_client()),
            own: self.pool.event(members[member]).terms.as_deref(),
        }
    }

    /// Every place at which a line with this rule names one of the meeting's events.
    pub(super) fn mentions(self, rule: Rule) -> impl Iterator<Item = Mention> {
        let mentions = self.candidate.members.iter().flat_map(move |&place| {
            let rules = self.pool.mapped(place).into_iter().flat_map(|event| &event.rules);
            rules.map(move |&(line, position)| Mention { line, position, actor: place.actor })
        });
        mentions.filter(move |mention| self.model.mapping[mention.line as usize].rule == rule)
    }
}
