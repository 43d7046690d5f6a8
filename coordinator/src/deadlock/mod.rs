//! Judges the waits that are left when a run ends: which tasks are stuck for good, and which of those wait in
//! a circle.
//!
//! `causes.rs` turns the waits into a graph, and `graph.rs` finds what in it can never go on.

mod causes;
mod graph;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;
use tryst_common::model::{Model, task_name};
use tryst_common::results::End;
use tryst_common::time::Ticks;
use tryst_common::waits::{Cause, Condition, Need, Supply, Wait, Waits};

use self::causes::Ticket;

/// The most holders of a resource that one wait names.
const NAMED_HOLDERS: usize = 8;

/// A task that was waiting for others when the run ended.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Blocked {
    /// The full name of its actor.
    pub actor: String,
    /// Its number. The actor's body is 0, and the tasks that it spawns count from 1.
    #[serde(skip_serializing_if = "is_body")]
    pub task: u64,
    /// The operation in which it waits, in words.
    pub waits: String,
    /// The names of the actors and tasks that it waits for.
    pub on: Vec<String>,
    /// Whether all of those have finished.
    pub on_finished: bool,
    /// The line of its script at which it waits, as `file:line`.
    #[serde(rename = "where")]
    pub location: Option<String>,
    /// Whether it has marked this wait as a proper place to end, as a server does between requests.
    pub idle: bool,
    /// The model time at which the wait began.
    pub since: f64,
    /// Whether nothing could end the wait, however long the run went on.
    pub stuck: bool,
    /// Whether it is one of several tasks that are stuck waiting for each other.
    pub in_circle: bool,
    /// The resources and locks that it holds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<String>,
    /// If it proposes events: the partners that they lack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
}

fn is_body(task: &u64) -> bool {
    *task == 0
}

impl Blocked {
    /// The task's name, as `on` and the outcome's `cycle` give it: `shop`, or `shop task 2`.
    pub fn name(&self) -> String {
        task_name(&self.actor, self.task)
    }

    /// Whether it is stuck in a wait that is not marked as a proper place to end.
    pub fn is_left_waiting(&self) -> bool {
        self.stuck && !self.idle
    }
}

#[derive(Default)]
pub struct Judgement {
    /// The tasks of one circle, each waiting for the next.
    pub cycle: Vec<String>,
    pub blocked: Vec<Blocked>,
}

/// The claims at all supplies, by ticket.
struct Claims<'a> {
    /// Each claim's supply, and its number of slots.
    all: FxHashMap<Ticket, (&'a Supply, f64)>,
    /// For each claim that is held: the position of its task's wait.
    holders: FxHashMap<Ticket, usize>,
}

impl<'a> Claims<'a> {
    fn new(supplies: &'a [Supply], waits: &[Wait]) -> Self {
        let mut all = FxHashMap::default();
        let mut holders = FxHashMap::default();
        for supply in supplies {
            let claims = supply.holders.iter().chain(&supply.queue);
            all.extend(claims.map(|claim| ((claim.actor, claim.ticket), (supply, claim.slots))));
        }
        for (position, wait) in waits.iter().enumerate() {
            holders.extend(tickets_held(wait).map(|ticket| (ticket, position)));
        }
        Self { all, holders }
    }

    fn held_by(&self, wait: &Wait) -> impl Iterator<Item = (&'a Supply, f64)> {
        tickets_held(wait).filter_map(|ticket| self.all.get(&ticket).copied())
    }

    fn wanted(&self, wait: &Wait, cause: Cause) -> Option<(&'a Supply, f64)> {
        let Cause::Ticket(ticket) = cause else { return None };
        self.all.get(&(wait.actor, ticket)).copied()
    }

    /// Whether a task that holds slots and wants more could get them from others. If so, it does not wait for
    /// itself.
    fn could_do_without_its_own(&self, wait: &Wait) -> bool {
        let mut wanted = wait.conditions.iter().filter_map(|condition| self.wanted(wait, condition.cause));
        wanted.any(|(supply, slots)| {
            let own: f64 =
                self.held_by(wait).filter(|held| std::ptr::eq(held.0, supply)).map(|held| held.1).sum();
            own > 0.0 && supply.slots.is_some_and(|capacity| own + slots <= capacity)
        })
    }
}

fn tickets_held(wait: &Wait) -> impl Iterator<Item = Ticket> {
    wait.details.iter().flat_map(|details| &details.tickets).map(|&ticket| (wait.actor, ticket))
}

/// Marks the tasks as idle that wait only to join other tasks, one of which is idle.
fn spread_idleness(waits: &mut [Wait]) {
    let mut joiners = FxHashMap::<_, Vec<_>>::default();
    for (position, wait) in waits.iter().enumerate() {
        let joined = wait
            .conditions
            .iter()
            .map(|condition| if let Cause::Task(task) = condition.cause { Some(task) } else { None });
        for task in joined.collect::<Option<Vec<_>>>().unwrap_or_default() {
            joiners.entry((wait.actor, task)).or_default().push(position);
        }
    }
    let mut idle: Vec<_> =
        (0..waits.len()).filter(|&position| !joiners.is_empty() && waits[position].idle).collect();
    while let Some(position) = idle.pop() {
        for joiner in joiners.remove(&(waits[position].actor, waits[position].task)).unwrap_or_default() {
            waits[joiner].idle = true;
            idle.push(joiner);
        }
    }
}

/// Judges all the waits of a run that has come to this `end`. `show_time` turns ticks into the time that is
/// shown.
pub fn judge(model: &Model, mut all: Waits, end: End, show_time: impl Fn(Ticks) -> f64) -> Judgement {
    all.waits.sort_unstable_by_key(|wait| (wait.actor, wait.task));
    all.running.sort_unstable();
    all.supplies
        .sort_by(|a, b| (a.server, a.users.first(), &a.name).cmp(&(b.server, b.users.first(), &b.name)));
    spread_idleness(&mut all.waits);
    let claims = Claims::new(&all.supplies, &all.waits);
    let mut graph = causes::graph_of(model, &all, &claims.holders, end);
    graph.free_those_that_can_go_on();

    let mut in_circle = vec![false; all.waits.len()];
    for group in graph.circular_groups() {
        let is_spurious = matches!(group[..], [only] if claims.could_do_without_its_own(&all.waits[only]));
        if !is_spurious && group.iter().any(|&wait| !all.waits[wait].idle) {
            for wait in group {
                in_circle[wait] = true;
            }
        }
    }
    let first = (0..all.waits.len()).find(|&wait| in_circle[wait] && !all.waits[wait].idle);
    let circle = first.map(|first| graph.circle_through(first)).unwrap_or_default();
    let stuck: Vec<_> = (0..all.waits.len()).map(|wait| graph.is_stuck(wait)).collect();
    drop(graph);

    let names: Vec<_> = all.waits.iter().map(|wait| (wait.actor, wait.task)).collect();
    let name = |wait: usize| model.task_name(names[wait].0, names[wait].1);
    let next_in_circle: FxHashMap<_, _> = circle.iter().copied().circular_tuple_windows().collect();
    let mut blocked = Vec::with_capacity(all.waits.len());
    for (position, mut wait) in all.waits.into_iter().enumerate() {
        let is_firing =
            wait.conditions.iter().any(|condition| condition.cause == Cause::Inside) && !stuck[position];
        if wait.operation.is_empty() || is_firing {
            continue;
        }
        let next = next_in_circle.get(&position).map(|&next| name(next));
        let has_finished = |actor| {
            all.running.binary_search(&actor).is_err()
                && names.binary_search_by_key(&actor, |own| own.0).is_err()
        };
        let is_in_vain = |condition: &Condition| match condition.cause {
            Cause::Actor(actor) | Cause::Rendezvous { partner: actor, .. } => has_finished(actor),
            _ => false,
        };
        let on_finished = !wait.conditions.is_empty() && wait.conditions.iter().all(is_in_vain);
        let on = partners(model, &wait, &claims, next, name);
        let slots = |(supply, slots): (&Supply, f64)| {
            if slots > 1.0 { format!("{slots} of {}", supply.name) } else { supply.name.to_string() }
        };
        let mut holds: Vec<_> = claims.held_by(&wait).map(slots).collect();
        let details = wait.details.take().unwrap_or_default();
        holds.extend(details.locks);
        blocked.push(Blocked {
            actor: model.name(wait.actor),
            task: wait.task,
            waits: wait.operation,
            on,
            on_finished,
            location: wait.location,
            idle: wait.idle,
            since: show_time(wait.since),
            stuck: stuck[position],
            in_circle: in_circle[position],
            holds,
            needs: details.needs,
        });
    }
    Judgement { cycle: circle.into_iter().map(name).collect(), blocked }
}

/// The names of those that a task waits for. `next` follows the task in the circle, and is named even if a
/// resource has too many holders to name all.
fn partners(
    model: &Model,
    wait: &Wait,
    claims: &Claims,
    next: Option<String>,
    name: impl Fn(usize) -> String,
) -> Vec<String> {
    let mut on = Vec::new();
    // Whether `on` may leave out some of those that the task waits for.
    let mut is_partial = false;
    for condition in &wait.conditions {
        match (condition.cause, claims.wanted(wait, condition.cause)) {
            (Cause::Ready(actor) | Cause::Actor(actor) | Cause::Rendezvous { partner: actor, .. }, _) => {
                on.push(model.name(actor))
            }
            (Cause::Task(task), _) => on.push(model.task_name(wait.actor, task)),
            (_, Some((supply, _))) if supply.slots.is_some() => {
                let holders = supply.holders.iter().take(NAMED_HOLDERS);
                on.extend(
                    holders
                        .filter_map(|held| claims.holders.get(&(held.actor, held.ticket)))
                        .map(|&holder| name(holder)),
                );
                is_partial = true;
            }
            (_, Some((supply, _))) => on.extend(supply.server.map(|server| model.name(server))),
            (cause, None) => is_partial |= cause == Cause::Inside,
        }
    }
    if is_partial && let Some(next) = next {
        on.insert(0, next);
    }
    if on.len() < 2 { on } else { on.into_iter().unique().collect() }
}
