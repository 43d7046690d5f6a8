//! From each wait's conditions to the graph of who waits for whom.

use petgraph::graph::NodeIndex;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use tryst_common::model::{ActorId, ChannelId, Model, Side};
use tryst_common::results::End;
use tryst_common::waits::{Cause, Condition, Supply, Wait, Waits};

use super::graph::{Node, WaitGraph};

/// An actor, and its number for a claim.
pub type Ticket = (ActorId, u64);

/// A wait at one end of a rendezvous.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    end: (ChannelId, bool),
    /// If it is part of a multiway step: a number for that alternative.
    joint: Option<u32>,
}

struct Builder<'a> {
    model: &'a Model,
    all: &'a Waits,
    end: End,
    graph: WaitGraph,
    /// For the actors that have several waiting tasks, or none.
    actors: FxHashMap<ActorId, Node>,
    offers: Vec<Offer>,
    /// Multiway alternatives that meet each other are one step, which needs all that any of them lacks.
    joined: UnionFind<u32>,
    steps: FxHashMap<u32, NodeIndex>,
    /// For each ticket in a queue: what it needs to be granted; and its wait, unless that has a timeout.
    tickets: FxHashMap<Ticket, Node>,
    claimants: FxHashMap<Ticket, NodeIndex>,
    /// For each ticket that is held at a preemptive resource: those who could preempt it.
    rivals: FxHashMap<Ticket, Node>,
    /// By composite: the waits that keep its firing from ending.
    insides: FxHashMap<ActorId, Vec<Node>>,
}

fn alternatives(wait: &Wait) -> impl Iterator<Item = &[Condition]> {
    wait.conditions.chunk_by(|a, b| a.alternative == b.alternative)
}

fn is_joint(alternative: &[Condition]) -> bool {
    alternative.iter().any(|condition| matches!(condition.cause, Cause::Rendezvous { is_joint: true, .. }))
}

/// The waits must be in the order of their actors and tasks, and `running` sorted. `holders` has the wait of each held ticket.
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
    all.supplies.iter().for_each(|supply| builder.add_supply(supply, holders));
    let mut joints = 0;
    for (position, wait) in all.waits.iter().enumerate() {
        builder.add_wait(NodeIndex::new(position), wait, &mut joints);
    }
    builder.graph
}

impl Builder<'_> {
    /// In a real deadlock nobody goes on, whatever a solver or a composite seems to promise.
    fn unless_over(&mut self, node: Node) -> Node {
        node.or_else(|| (self.end == End::Deadlock).then(|| self.graph.add(1)))
    }

    /// Any of its tasks. One that has finished has none, and so never goes on.
    fn actor(&mut self, actor: ActorId) -> Node {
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

    fn add_supply(&mut self, supply: &Supply, holders: &FxHashMap<Ticket, usize>) {
        if supply.is_unsettled {
            return;
        }
        let users: Vec<_> = supply.users.iter().map(|&user| self.actor(user)).collect();
        let users = self.graph.any(&users);
        let users = self.graph.without_blame(users);
        let Some(capacity) = supply.slots else {
            return self
                .tickets
                .extend(supply.queue.iter().map(|claim| ((claim.actor, claim.ticket), users)));
        };
        if supply.is_preemptive {
            self.rivals.extend(supply.holders.iter().map(|claim| ((claim.actor, claim.ticket), users)));
        }
        let in_use: f64 = supply.holders.iter().map(|claim| claim.slots).sum();
        let mut by_size = FxHashMap::default();
        // Nobody overtakes, so a task also waits for the largest claim before its own.
        let mut largest: (f64, Node) = (0.0, None);
        for claim in &supply.queue {
            let enough = *by_size.entry(claim.slots as u64).or_insert_with(|| {
                let lacking = (in_use + claim.slots - capacity) as u64;
                let node = (lacking > 0).then(|| self.graph.add(lacking))?;
                for held in &supply.holders {
                    let holder = holders.get(&(held.actor, held.ticket)).map(|&wait| NodeIndex::new(wait));
                    self.graph.count_on(node, holder, held.slots as u64);
                }
                if supply.is_resized || capacity == 0.0 {
                    self.graph.any(&[Some(node), users])
                } else {
                    Some(node)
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

    fn add_wait(&mut self, node: NodeIndex, wait: &Wait, joints: &mut u32) {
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
            self.graph.count_on(node, way, 1);
        }
    }

    fn add_to_step(&mut self, wait: &Wait, alternative: &[Condition], joint: u32, ways: &mut Vec<Node>) {
        let step = *self.steps.entry(self.joined.find_mut(joint)).or_insert_with(|| self.graph.add(0));
        ways.push(Some(step));
        for condition in alternative {
            let Cause::Rendezvous { channel, side, partner, .. } = condition.cause else {
                let part = self.cause(wait, condition.cause);
                self.graph.require(step, part);
                continue;
            };
            let (mine, theirs) = (self.offers_at(channel, side), self.offers_at(channel, side.other()));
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

    fn cause(&mut self, wait: &Wait, cause: Cause) -> Node {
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
