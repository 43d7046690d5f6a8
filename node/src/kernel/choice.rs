//! Guarded choice. A chooser offers its branches and waits for a round, which turns the branch that
//! it takes into a plain operation.

use std::mem::take;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tryst_common::choice::{Chooser, Policy, Possible, Round};
use tryst_common::hash;
use tryst_common::model::{ActorId, Side};
use tryst_common::time::Instant;
use tryst_common::value::Value;
use tryst_common::wire::{ChannelEnd, Notice};

use super::channel::Offer;
use super::port::Lanes;
use super::process::{NOBODY, Operation, State};
use super::{Kernel, Pid, PortName};

/// The branches of a choice, and how to pick among them.
#[derive(Debug, Default)]
#[must_use]
pub struct Choice<'a> {
    branches: SmallVec<[Branch<'a>; 2]>,
    timeout: Option<f64>,
    policy: Policy,
}

#[derive(Debug)]
struct Branch<'a> {
    port: PortName<'a>,
    side: Side,
    value: Value,
    guard: bool,
}

impl<'a> Choice<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a branch that receives from any one of the port's channels.
    pub fn recv(mut self, port: impl Into<PortName<'a>>) -> Self {
        self.branches.push(Branch { port: port.into(), side: Side::Recv, value: Value::Nil, guard: true });
        self
    }

    /// Adds a branch that sends to any one of the port's channels.
    pub fn send(mut self, port: impl Into<PortName<'a>>, value: impl Into<Value>) -> Self {
        self.branches.push(Branch { port: port.into(), side: Side::Send, value: value.into(), guard: true });
        self
    }

    /// Guards the branch added last.
    pub fn when(mut self, guard: bool) -> Self {
        if let Some(branch) = self.branches.last_mut() {
            branch.guard = guard;
        }
        self
    }

    pub fn timeout(self, duration: impl Into<Option<f64>>) -> Self {
        Self { timeout: duration.into(), ..self }
    }

    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }
}

/// The branch that a choice took.
#[derive(Debug)]
#[non_exhaustive]
pub struct Chosen {
    /// Its position among the branches, from 0.
    pub branch: usize,
    /// The value received; nil for a send.
    pub value: Value,
    /// The channel's number within its port.
    pub channel: usize,
}

/// A process's present or last choice, with one entry for each channel end.
#[derive(Default)]
pub(super) struct Offers {
    pub entries: Vec<Entry>,
    policy: Policy,
    since: Instant,
    tie: u64,
    is_candidate: bool,
    taken: Option<u32>,
}

pub(super) struct Entry {
    branch: u32,
    port: u32,
    lane: u32,
    channel: u32,
    side: Side,
    /// The node at the other end has been told of the offer.
    announced: bool,
    value: Value,
}

#[derive(Default)]
pub(super) struct Choosers {
    /// Every chooser that may have a possible branch.
    candidates: Vec<Pid>,
    /// The choices that this node decides alone. A tag is a process and one of its entries.
    local: Round<ActorId, (Pid, u32)>,
}

impl Kernel {
    pub fn choose(&mut self, pid: Pid, mut choice: Choice) -> Result<()> {
        let timeout = choice.timeout.map(|duration| self.ticks(duration)).transpose()?;
        let mut open = SmallVec::<[(u32, Lanes); 4]>::new();
        for (position, branch) in (0..).zip(&choice.branches).filter(|(_, branch)| branch.guard) {
            let lanes = self.lanes(pid, branch.port, branch.side)?;
            if branch.side == Side::Send {
                self.check_send(lanes, &branch.value)?;
            }
            open.push((position, lanes));
        }
        let mut entries = take(&mut self.offers(pid).entries);
        for (position, Lanes { port, first, count }) in open {
            let branch = &mut choice.branches[position as usize];
            for lane in first..first + count {
                let (channel, side) = (self.channel_at(port, lane), branch.side);
                // Of two branches on one channel end, only the first can ever be taken.
                if self.channels[channel as usize].end(side).offer == Offer::None {
                    self.offer_branch(channel, side);
                    let (announced, value) = (self.announce(channel, side), branch.value.clone());
                    entries.push(Entry { branch: position, port, lane, channel, side, announced, value });
                }
            }
        }
        let (since, tie, has_branches) = (self.instant, self.next_tie(pid), !entries.is_empty());
        let offers = self.offers(pid);
        *offers = Offers { entries, policy: choice.policy, since, tie, taken: None, ..*offers };
        let process = self.process_mut(pid);
        process.note(Operation::Choose as u64);
        process.state = State::Choosing;
        self.reconsider(pid);
        match timeout {
            Some(ticks) => self.set_timeout(pid, ticks),
            None if !has_branches => self.resume(pid, 0),
            None => {}
        }
        Ok(())
    }

    /// How the last choice ended; `None` if it took no branch.
    pub fn take_chosen(&mut self, pid: Pid) -> Option<Chosen> {
        let branch = self.offers(pid).taken? as usize;
        let (value, channel) = self.take_received(pid);
        Some(Chosen { branch, value, channel })
    }

    fn offers(&mut self, pid: Pid) -> &mut Offers {
        &mut self.process_mut(pid).extra().offers
    }

    pub(super) fn offer_branch(&mut self, index: u32, side: Side) {
        let channel = &mut self.channels[index as usize];
        let end = channel.end_mut(side);
        (end.offer, end.since) = (Offer::Branch, self.instant);
        let partner = channel.end(side.other());
        if channel.queue.is_none() && partner.offer == Offer::Branch {
            let partner = partner.pid;
            self.reconsider(partner);
        }
    }

    /// Tells a remote partner of an offered rendezvous, unless its own offer is firm: then this
    /// node can decide alone.
    fn announce(&mut self, index: u32, side: Side) -> bool {
        let channel = &self.channels[index as usize];
        let needed = channel.queue.is_none() && channel.end(side.other()).offer != Offer::Firm;
        let Some(peer) = channel.peer.filter(|_| needed) else { return false };
        self.tell(peer, channel.id, Notice::Choosing);
        true
    }

    /// One of a chooser's branches may have become possible.
    pub(super) fn reconsider(&mut self, pid: Pid) {
        if pid != NOBODY && !std::mem::replace(&mut self.offers(pid).is_candidate, true) {
            self.choosers.candidates.push(pid);
        }
    }

    fn possible(&self, entry: &Entry, tag: (Pid, u32)) -> Option<Possible<ActorId, (Pid, u32)>> {
        let channel = &self.channels[entry.channel as usize];
        let (own, other) = (channel.end(entry.side), channel.end(entry.side.other()));
        let (ready_since, partner) = match (&channel.queue, entry.side, other.offer) {
            (Some(queue), Side::Send, _) => (queue.has_room().then_some(queue.last_send)?, None),
            (Some(queue), Side::Recv, _) => (queue.head_ready(self.instant)?, None),
            (None, _, Offer::Firm) => (other.since, None),
            (None, _, Offer::Branch) if other.actor != own.actor => (other.since, Some(other.actor)),
            (None, ..) => return None,
        };
        Some(Possible { tag, ready_since, tie: hash::scramble(own.ties), partner })
    }

    /// Prepares the next round, and says whether this node has a choice in it.
    #[inline]
    pub(super) fn find_possible_choices(&mut self) -> bool {
        !self.choosers.candidates.is_empty() && self.examine_candidates()
    }

    fn examine_candidates(&mut self) -> bool {
        let Choosers { mut candidates, mut local } = take(&mut self.choosers);
        local.clear();
        candidates.retain(|&pid| {
            let process = self.process(pid);
            let choosing = process.extra.as_ref().filter(|_| process.state == State::Choosing);
            let entered = choosing.is_some_and(|extra| {
                let Offers { ref entries, since, tie, policy, .. } = extra.offers;
                let possible =
                    (0..).zip(entries).filter_map(|(number, entry)| self.possible(entry, (pid, number)));
                local.enter(Chooser { id: process.actor, since, tie, policy }, possible)
            });
            self.offers(pid).is_candidate = entered;
            entered
        });
        let local = self.hand_over_crossing(local);
        self.choosers = Choosers { candidates, local };
        !self.choosers.candidates.is_empty()
    }

    fn entry(&self, (pid, number): (Pid, u32)) -> &Entry {
        let extra = self.process(pid).extra.as_ref().expect("a chooser has offers");
        &extra.offers.entries[number as usize]
    }

    /// Reports the components that have a chooser on another node, and returns the rest.
    fn hand_over_crossing(&mut self, round: Round<ActorId, (Pid, u32)>) -> Round<ActorId, (Pid, u32)> {
        let crosses = |branch: &Possible<_, _>| {
            branch.partner.is_some() && self.channels[self.entry(branch.tag).channel as usize].peer.is_some()
        };
        let mut reached: Vec<_> = round
            .iter()
            .filter(|(_, branches)| branches.iter().any(crosses))
            .map(|(chooser, _)| chooser.id)
            .collect();
        if reached.is_empty() {
            return round;
        }
        let branches_of: FxHashMap<_, _> =
            round.iter().map(|(chooser, branches)| (chooser.id, branches)).collect();
        let mut crossing = FxHashSet::default();
        while let Some(actor) = reached.pop() {
            if crossing.insert(actor) {
                reached.extend(
                    branches_of.get(&actor).into_iter().flat_map(|all| all.iter().filter_map(|b| b.partner)),
                );
            }
        }
        let (mut local, mut reported) = (Round::default(), Round::default());
        for (chooser, branches) in round.iter() {
            if crossing.contains(&chooser.id) {
                let by_channel = branches.iter().map(|&Possible { tag, ready_since, tie, partner }| {
                    let entry = self.entry(tag);
                    let tag =
                        ChannelEnd { channel: self.channels[entry.channel as usize].id, side: entry.side };
                    Possible { tag, ready_since, tie, partner }
                });
                reported.enter(chooser, by_channel);
            } else {
                local.enter(chooser, branches.iter().copied());
            }
        }
        self.news().crossing = reported;
        local
    }

    pub(super) fn commit_local_choices(&mut self) {
        while let Some(pid) = self.choosers.candidates.pop() {
            self.offers(pid).is_candidate = false;
        }
        let mut round = take(&mut self.choosers.local);
        round.decide(|_, branch| {
            let &Entry { channel, side, .. } = self.entry(branch.tag);
            self.commit(channel, side);
            if branch.partner.is_some() {
                self.commit(channel, side.other());
            }
        });
        self.choosers.local = round;
    }

    pub(super) fn commit_crossing(&mut self, end: ChannelEnd) {
        self.commit(self.channel_index(end.channel), end.side);
    }

    fn commit(&mut self, channel: u32, side: Side) {
        let pid = self.channels[channel as usize].end(side).pid;
        let offers = self.offers(pid);
        let position = offers.entries.iter().position(|entry| entry.channel == channel && entry.side == side);
        let entry = offers.entries.swap_remove(position.expect("a round commits only what was offered"));
        offers.taken = Some(entry.branch);
        self.withdraw_branches(pid);
        self.clear_timeout(pid);
        let stamp = self.await_transfers(pid, Lanes { port: entry.port, first: entry.lane, count: 1 });
        self.offer_firmly(channel, side, stamp, entry.value);
    }

    /// Ends a choice, by a commit or a timeout.
    pub(super) fn withdraw_branches(&mut self, pid: Pid) {
        self.tally.choices += 1;
        let mut entries = take(&mut self.offers(pid).entries);
        for entry in entries.drain(..) {
            let channel = &mut self.channels[entry.channel as usize];
            channel.end_mut(entry.side).offer = Offer::None;
            if let (true, Some(peer), id) = (entry.announced, channel.peer, channel.id) {
                self.tell(peer, id, Notice::Withdrawn);
            }
        }
        self.offers(pid).entries = entries;
    }
}
