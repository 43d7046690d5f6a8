//! Builds the graph of who waits for whom from the conditions of each wait.

use petgraph::graph::NodeIndex;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use tryst_common::model::{ActorId, ChannelId, Model, Side};
use tryst_common::results::End;
use tryst_common::waits::{Cause, Condition, Supply, Wait, Waits};

use super::graph::{Vertex, WaitGraph};

/// Names a claim at a resource, a container or a store: its actor, and that actor's number for it.
pub type Ticket = (ActorId, u64);

/// A wait at one end of a rendezvous.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    /// The channel, and whether this is the end that sends.
    end: (ChannelId, bool),
    /// If the offer is part of a multiway alternative: the number of that alternative among all such.
    joint: Option<u32>,
}

struct Builder<'a> {
    model: &'a Model,
    all: &'a Waits,
    end: End,
    graph: WaitGraph,
    /// The vertices of the actors that have several waiting tasks, or none.
    actors: FxHashMap<ActorId, Vertex>,
    /// All offers, sorted.
    offers: Vec<Offer>,
    /// Multiway alternatives that meet each other form one step, which needs all that any of them lacks.
    joined: UnionFind<u32>,
    /// The vertex of each such step, by the number that stands for it in `joined`.
    steps: FxHashMap<u32, NodeIndex>,
    /// For each ticket in a queue: what must happen for it to be granted.
    tickets: FxHashMap<Ticket, Vertex>,
    /// For each ticket in a queue: the wait of its task, unless that has a timeout.
    claimants: FxHashMap<Ticket, NodeIndex>,
    /// For each ticket that is held at a preemptive resource: those who could preempt it.
    rivals: FxHashMap<Ticket, Vertex>,
    /// By composite: the waits that keep its firing from ending.
    insides: FxHashMap<ActorId, Vec<Vertex>>,
}

fn alternatives(wait: &Wait) -> impl Iterator<Item = &[Condition]> {
    wait.conditions.chunk_by(|a, b| a.alternative == b.alternative)
}

fn is_joint(alternative: &[Condition]) -> bool {
    alternative.iter().any(|condition| matches!(condition.cause, Cause::Rendezvous { is_joint: true, .. }))
}

/// Builds the graph. The waits must be sorted by actor and task, and `running` must be sorted too. `holders`
/// gives the position of the wait that holds each ticket.
pub fn graph_of(model: &Model, all: &Waits, holders: &FxHashMap<Ticket, usize>, end: End) -> WaitGraph {
    let mut builder = Builder {
        model,
        all,
        end,
        graph: WaitGraph::new(all.waits.len()),
        actors: FxHashMap::default(),
        offers: Vec::new(),
        joined: UnionFind::new(0),
        steps: FxHashMap::default(),
        tickets: FxHashMap::default(),
        claimants: FxHashMap::default(),
        rivals: FxHashMap::default(),
        insides: FxHashMap::default(),
    };
    builder.list_offers();
    builder.list_insides();
    builder.list_claimants();
    for supply in &all.supplies {
        builder.add_supply(supply, holders);
    }
    let mut joints = 0;
    for (position, wait) in all.waits.iter().enumerate() {
        builder.add_wait(NodeIndex::new(position), wait, &mut joints);
    }
    builder.graph
}

impl Builder<'_> {
    /// In a real deadlock nobody goes on, whatever a solver or a composite seems to promise. So there, what
    /// is known to go on becomes a vertex that never does.
    fn unless_over(&mut self, vertex: Vertex) -> Vertex {
        vertex.or_else(|| (self.end == End::Deadlock).then(|| self.graph.add(1)))
    }

    /// The vertex that goes on if any task of an actor does. An actor that has finished has no task, and so
    /// never goes on.
    fn actor(&mut self, actor: ActorId) -> Vertex {
        let first = self.all.waits.partition_point(|wait| wait.actor < actor);
        let count = self.all.waits[first..].partition_point(|wait| wait.actor == actor);
        // After an interrupt, the last value that a finished actor sent may still be on its way.
        let may_have_sent = count == 0 && self.end == End::Interrupted;
        if may_have_sent || self.all.running.binary_search(&actor).is_ok() {
            return None;
        } else if count == 1 {
            return Some(NodeIndex::new(first));
        }
        let tasks = || (first..first + count).map(|wait| Some(NodeIndex::new(wait))).collect::<Vec<_>>();
        *self.actors.entry(actor).or_insert_with(|| self.graph.any(&tasks()))
    }

    fn list_offers(&mut self) {
        let mut joints = 0;
        for alternative in self.all.waits.iter().flat_map(alternatives) {
            for condition in alternative {
                if let Cause::Rendezvous { channel, side, is_joint, .. } = condition.cause {
                    self.offers.push(Offer {
                        end: (channel, side == Side::Send),
                        joint: is_joint.then_some(joints),
                    });
                }
            }
            joints += u32::from(is_joint(alternative));
        }
        self.offers.sort_unstable();
        self.joined = UnionFind::new(joints as usize);
        for both_ends in self.offers.chunk_by(|a, b| a.end.0 == b.end.0) {
            if let [Offer { end, joint: Some(one) }, Offer { end: other_end, joint: Some(other) }] =
                *both_ends
                && end != other_end
            {
                self.joined.union(one, other);
            }
        }
    }

    fn offers_at(&self, channel: ChannelId, side: Side) -> &[Offer] {
        let end = (channel, side == Side::Send);
        let rest = &self.offers[self.offers.partition_point(|offer| offer.end < end)..];
        &rest[..rest.partition_point(|offer| offer.end == end)]
    }

    /// Fills in `insides`. A wait keeps a firing from ending if it is for an inner composite's firing, or for
    /// an event from outside.
    fn list_insides(&mut self) {
        for (position, wait) in self.all.waits.iter().enumerate().filter(|(_, wait)| !wait.idle) {
            let Some(composite) = self.model.group_of(wait.actor).csp_composite else { continue };
            let proposes = wait.details.as_ref().is_some_and(|details| !details.needs.is_empty());
            let holds = |condition: &Condition| match condition.cause {
                Cause::Actor(partner) => {
                    proposes && self.model.group_of(partner).csp_composite != Some(composite)
                }
                cause => cause == Cause::Inside,
            };
            if wait.conditions.iter().any(holds) {
                self.insides.entry(composite).or_default().push(Some(NodeIndex::new(position)));
            }
        }
    }

    /// Fills in `tickets` and `rivals` for the claims at one supply.
    fn add_supply(&mut self, supply: &Supply, holders: &FxHashMap<Ticket, usize>) {
        if supply.is_unsettled {
            return;
        }
        let users: Vec<_> = supply.users.iter().map(|&user| self.actor(user)).collect();
        let users = self.graph.any(&users);
        let users = self.graph.without_blame(users);
        let Some(capacity) = supply.slots else {
            // At a container or a store, any user might put or get what a claim waits for.
            self.tickets.extend(supply.queue.iter().map(|claim| ((claim.actor, claim.ticket), users)));
            return;
        };
        if supply.is_preemptive {
            self.rivals.extend(supply.holders.iter().map(|claim| ((claim.actor, claim.ticket), users)));
        }
        let in_use: f64 = supply.holders.iter().map(|claim| claim.slots).sum();
        // By the size of a claim: the vertex for enough slots being released.
        let mut by_size = FxHashMap::default();
        // Nobody overtakes, so a task also waits for the largest claim before its own.
        let mut largest: (f64, Vertex) = (0.0, None);
        for claim in &supply.queue {
            let enough = *by_size.entry(claim.slots as u64).or_insert_with(|| {
                let lacking = (in_use + claim.slots - capacity) as u64;
                let vertex = (lacking > 0).then(|| self.graph.add(lacking))?;
                for held in &supply.holders {
                    let holder = holders.get(&(held.actor, held.ticket)).map(|&wait| NodeIndex::new(wait));
                    self.graph.count_on(vertex, holder, held.slots as u64);
                }
                // A user might also raise the capacity.
                if supply.is_resized || capacity == 0.0 {
                    self.graph.any(&[Some(vertex), users])
                } else {
                    Some(vertex)
                }
            });
            let turn = self.graph.all(&[enough, largest.1.filter(|_| largest.0 > claim.slots)]);
            self.tickets.insert((claim.actor, claim.ticket), turn);
            if claim.slots > largest.0
                && let Some(&wait) = self.claimants.get(&(claim.actor, claim.ticket))
            {
                largest = (claim.slots, Some(wait));
            }
        }
    }

    fn list_claimants(&mut self) {
        for (position, wait) in self.all.waits.iter().enumerate().filter(|(_, wait)| !wait.goes_on) {
            for condition in &wait.conditions {
                if let Cause::Ticket(ticket) = condition.cause {
                    self.claimants.insert((wait.actor, ticket), NodeIndex::new(position));
                }
            }
        }
    }

    /// Has a wait's vertex count on each way in which it could end. `joints` counts the multiway alternatives
    /// so far.
    fn add_wait(&mut self, vertex: NodeIndex, wait: &Wait, joints: &mut u32) {
        let mut ways = Vec::new();
        for alternative in alternatives(wait) {
            if is_joint(alternative) {
                self.add_to_step(wait, alternative, *joints, &mut ways);
                *joints += 1;
            } else {
                let parts: Vec<_> =
                    alternative.iter().map(|condition| self.cause(wait, condition.cause)).collect();
                ways.push(self.graph.all(&parts));
            }
        }
        if let Some(details) = &wait.details {
            if details.catches_interrupt {
                ways.push(self.cause(wait, Cause::Signal));
            }
            let tickets = details.tickets.iter().filter(|_| details.catches_preemption);
            ways.extend(tickets.filter_map(|&ticket| self.rivals.get(&(wait.actor, ticket))));
        }
        for way in ways.into_iter().chain(wait.goes_on.then_some(None)) {
            let way = self.unless_over(way);
            self.graph.count_on(vertex, way, 1);
        }
    }

    /// Adds the conditions of a multiway alternative to its step, and that step to the `ways` in which the
    /// wait could end.
    fn add_to_step(&mut self, wait: &Wait, alternative: &[Condition], joint: u32, ways: &mut Vec<Vertex>) {
        let step = *self.steps.entry(self.joined.find_mut(joint)).or_insert_with(|| self.graph.add(0));
        ways.push(Some(step));
        for condition in alternative {
            let Cause::Rendezvous { channel, side, partner, .. } = condition.cause else {
                let part = self.cause(wait, condition.cause);
                self.graph.require(step, part);
                continue;
            };
            let mine = self.offers_at(channel, side);
            let theirs = self.offers_at(channel, side.other());
            // A partner that is in the same step may leave it, and come back in another.
            if matches!(theirs, [Offer { joint: Some(_), .. }, ..]) && (theirs.len() == 1 || mine.len() > 1) {
                let partner = self.actor(partner);
                ways.push(self.graph.without_blame(partner));
            } else {
                let part = self.cause(wait, condition.cause);
                self.graph.require(step, part);
            }
        }
    }

    /// The vertex that goes on if this cause of a wait can act.
    fn cause(&mut self, wait: &Wait, cause: Cause) -> Vertex {
        match cause {
            Cause::Ready(_) => None,
            Cause::Actor(actor) => self.actor(actor),
            Cause::Rendezvous { channel, side, partner, .. } => {
                let is_met = matches!(self.offers_at(channel, side.other()), [Offer { joint: None, .. }, ..]);
                if is_met && partner != wait.actor { None } else { self.actor(partner) }
            }
            Cause::Task(task) => {
                let found = self
                    .all
                    .waits
                    .binary_search_by_key(&(wait.actor, task), |other| (other.actor, other.task));
                found.ok().map(NodeIndex::new)
            }
            Cause::Signal => {
                let tasks = self.actor(wait.actor);
                self.graph.without_blame(tasks)
            }
            Cause::Ticket(ticket) => self.tickets.get(&(wait.actor, ticket)).copied().flatten(),
            Cause::Inside => {
                let holding = self.insides.remove(&wait.actor).unwrap_or_default();
                self.graph.all(&holding)
            }
        }
    }
}
