//! Guarded choice. A chooser offers its branches on their channels and waits for a round, which picks one.
//!
//! This file keeps the offers. [`round`] finds which are possible. [`selector`] and [`passive`] change no
//! result: they keep the cost of a round from growing with the width of a port.

mod candidates;
mod offers;
mod passive;
mod round;
mod selector;
mod ties;

use std::mem::take;

use anyhow::Result;
use tryst_common::choice::{Contender, Policy};
use tryst_common::hash;
use tryst_common::model::{ActorId, ChannelId, NodeId, Side};
use tryst_common::saved::{Reader, Writer};
use tryst_common::time::InstantKey;
use tryst_common::wire::Notice;
use tryst_semantics::choice::{Possible, Round};

use self::offers::{Entry, Offers, SelectorBranch};
pub use self::offers::{OpenBranch, Outcome, Reach, Taken};
use self::selector::Watchers;
use self::ties::TieKeys;
use super::channels::{Channel, Channels, Offer, Ports};
use super::ids::{ChannelIndex, Pid, PortIndex};
use super::support::SparseTable;

/// A chooser, and the position of one of its entries.
pub type EntryId = (Pid, u32);

/// The choices of a node's processes.
#[derive(Default)]
pub struct Choices {
    offers: SparseTable<Pid, Offers>,
    watchers: Watchers,
    tie_keys: TieKeys,
    /// The ladder decides every choice, as it does for the explorer.
    is_steered: bool,
    is_rewirable: bool,
    /// Some chooser has been passive before several selectors.
    has_shared: bool,

    // The round that has been prepared.
    /// The choices that have no chooser for a partner, and so depend on no other.
    decided: Vec<EntryId>,
    /// The other choices that this node decides by itself.
    rivals: Round<ActorId, EntryId>,
    contenders: Vec<Contender>,
    /// One chooser's possible branches. The list is kept for its room.
    possible: Vec<Possible<ActorId, EntryId>>,
}

impl Offers {
    #[inline(always)]
    fn next_tie(&mut self, actor_key: impl FnOnce() -> u64) -> u64 {
        let source = self.tie_source.get_or_insert_with(actor_key);
        *source = source.wrapping_add(1);
        hash::scramble(*source)
    }
}

impl Choices {
    pub fn new(is_steered: bool, is_rewirable: bool) -> Self {
        Self { is_steered, is_rewirable, ..Self::default() }
    }

    /// Whether the ladder decides every choice.
    #[inline(always)]
    pub fn is_steered(&self) -> bool {
        self.is_steered
    }

    /// The tie of a process's next proposal. Proposals and choices share one sequence of ties.
    #[inline]
    pub fn next_tie(&mut self, pid: Pid, actor_key: impl FnOnce() -> u64) -> u64 {
        self.offers.entry(pid).next_tie(actor_key)
    }

    /// The tie that [`Self::next_tie`] will give a process that has had one before.
    #[inline]
    pub fn tie_after_last(&self, pid: Pid) -> Option<u64> {
        Some(hash::scramble(self.offers.get(pid)?.tie_source?.wrapping_add(1)))
    }

    /// An empty list for the branches of a process's next choice, with the room of its last.
    #[inline(always)]
    pub fn spare_branches(&mut self, pid: Pid) -> Vec<OpenBranch> {
        let mut open = take(&mut self.offers.entry(pid).open);
        open.clear();
        open
    }

    /// Gives back a list from [`Self::spare_branches`] that was not needed.
    #[inline]
    pub fn return_spare_branches(&mut self, pid: Pid, open: Vec<OpenBranch>) {
        self.offers.entry(pid).open = open;
    }

    /// Begins a choice with these branches. Call [`Self::offer`] next.
    #[inline(always)]
    pub fn begin(
        &mut self,
        pid: Pid,
        policy: Policy,
        open: Vec<OpenBranch>,
        actor_key: impl FnOnce() -> u64,
    ) {
        let offers = self.offers.entry(pid);
        offers.tie = offers.next_tie(actor_key);
        offers.policy = policy;
        offers.taken = None;
        offers.open = open;
    }

    /// The branches of a process's present choice that send or receive.
    pub fn open_branches(&self, pid: Pid) -> &[OpenBranch] {
        self.offers.get(pid).map_or(&[], |offers| &offers.open)
    }

    /// Offers a chooser's branches on the channels that their ports have now. `tell` gets the notices for
    /// other nodes. Afterwards, give a key to each end that [`Self::tie_keys`] finds missing one.
    #[inline(always)]
    pub fn offer(
        &mut self,
        pid: Pid,
        ports: &Ports,
        channels: &mut Channels,
        now: InstantKey,
        mut tell: impl FnMut(NodeId, ChannelId, Notice),
    ) {
        let offers = &mut self.offers[pid];
        let is_joint = offers.open.iter().any(|branch| !matches!(branch.reach, Reach::One));
        for (branch, OpenBranch { request, reach, .. }) in (0..).zip(&offers.open) {
            let (port, side) = (request.port, ports.side(request.port));
            let is_whole_bundle = request.only.is_none() && ports.is_bundle(port);
            let has_port_to_itself =
                || offers.open.iter().filter(|other| other.request.port == port).count() == 1;
            let selector = if is_whole_bundle && !is_joint && !self.is_steered && has_port_to_itself() {
                self.watchers.selector_to_offer(port, ports, channels, &mut self.tie_keys)
            } else {
                None
            };
            let single = match selector {
                Some(selector) => {
                    offers.selectors.push(SelectorBranch { branch, port, side });
                    selector.offer(request.is_masked)
                }
                None => channels.requested(request, ports),
            };
            let mut alternative = offers.entries.len() as u32;
            for &channel in single {
                if request.is_masked && !channels[channel].is_wanted(side) {
                    continue;
                }
                if !matches!(reach, Reach::All { .. }) {
                    alternative = offers.entries.len() as u32;
                }
                let entry = Entry { alternative, branch, channel, side, is_announced: false };
                offers.entries.push(entry);
                if let Reach::Reserving(output) = *reach {
                    let reserved = ports.channels(output).iter();
                    offers.entries.extend(reserved.map(|&channel| Entry {
                        channel,
                        side: Side::Send,
                        ..entry
                    }));
                }
            }
        }
        offers.entries.retain_mut(|entry| {
            let (channel, side) = (&mut channels[entry.channel], entry.side);
            if channel.offer(side) != Offer::None {
                // Of two simple branches on one channel end, only the first can ever be taken.
                return is_joint;
            }
            self.tie_keys.require(entry.channel, side);
            self.watchers.offer_branch(channel, side, is_joint);
            // If a remote partner's own offer is firm, a simple choice ends in the next round, and this node
            // can decide it alone. So that partner need not hear of it.
            if let Some(peer) = channel.peer()
                && channel.is_rendezvous()
                && (is_joint || channel.offer(side.other()) != Offer::Firm)
            {
                tell(peer, channel.id(), Notice::Choosing { joint: is_joint });
                entry.is_announced = true;
            }
            true
        });
        offers.offered = offers.entries.len();
        offers.is_joint = is_joint;
        offers.is_passive = false;
        offers.since = now;
        offers.lacking = 0;
        self.watchers.candidates.add_new(pid);
    }

    /// Adds events to the choice just begun, each by the position of its branch. Gives the choice's policy and tie.
    pub fn add_events(&mut self, pid: Pid, positions: Vec<u32>) -> (Policy, u64) {
        let offers = &mut self.offers[pid];
        offers.events = positions;
        (offers.policy, offers.tie)
    }

    /// How many events a process's present choice has proposed.
    pub fn event_count(&self, pid: Pid) -> usize {
        self.offers.get(pid).map_or(0, |offers| offers.events.len())
    }

    /// The chooser takes the branch of the event with this position in its proposal.
    pub fn take_event(&mut self, pid: Pid, event: u32) {
        let offers = &mut self.offers[pid];
        let position = take(&mut offers.events)[event as usize];
        offers.taken = Some(Taken { position, is_gathered: false });
    }

    /// Forgets the events of a choice that has ended otherwise, and says whether it had any.
    #[inline(always)]
    pub fn drop_events(&mut self, pid: Pid) -> bool {
        let events = &mut self.offers[pid].events;
        let had_events = !events.is_empty();
        events.clear();
        had_events
    }

    /// The channel end of an entry, if its chooser still offers that.
    pub fn end_of(&self, (pid, number): EntryId) -> Option<(ChannelIndex, Side)> {
        let entry = self.offers.get(pid)?.entries.get(number as usize)?;
        Some((entry.channel, entry.side))
    }

    /// The position, among all the branches of its choice, of the branch that an entry stands for.
    pub fn position_of(&self, (pid, number): EntryId) -> u32 {
        let offers = &self.offers[pid];
        offers.open[offers.entries[number as usize].branch as usize].position
    }

    /// The policy of a process's present choice, and when that began.
    pub fn policy_and_since(&self, pid: Pid) -> (Policy, InstantKey) {
        (self.offers[pid].policy, self.offers[pid].since)
    }

    /// The positions of the events of a process's present choice.
    pub fn event_positions(&self, pid: Pid) -> &[u32] {
        self.offers.get(pid).map_or(&[], |offers| &offers.events)
    }

    /// The entry by which a process offers a channel, if it does.
    pub fn entry_for(&self, pid: Pid, channel: ChannelIndex) -> Option<EntryId> {
        let number = self.offers.get(pid)?.entries.iter().position(|entry| entry.channel == channel)?;
        Some((pid, number as u32))
    }

    /// The chooser takes the alternative that begins at this entry, if it has one. Gives the branch, and the
    /// entry's channel end. Call [`Self::withdraw`] next.
    #[inline(always)]
    pub fn take_alternative(&mut self, (pid, number): EntryId) -> Option<(OpenBranch, ChannelIndex, Side)> {
        let offers = self.offers.get_mut(pid)?;
        let &Entry { branch, channel, side, .. } = offers.entries.get(number as usize)?;
        let branch = offers.open.swap_remove(branch as usize);
        let is_gathered = branch.request.is_itemised && side == Side::Recv;
        offers.taken = Some(Taken { position: branch.position, is_gathered });
        Some((branch, channel, side))
    }

    /// Takes a chooser's offers off their channels. `tell` gets the notices for other nodes.
    #[inline(always)]
    pub fn withdraw(
        &mut self,
        pid: Pid,
        channels: &mut Channels,
        mut tell: impl FnMut(NodeId, ChannelId, Notice),
    ) {
        let offers = &mut self.offers[pid];
        while let Some(SelectorBranch { port, .. }) = offers.selectors.pop() {
            self.watchers.selectors[port].withdraw();
        }
        offers.entries.truncate(offers.offered);
        while let Some(entry) = offers.entries.pop() {
            let channel = &mut channels[entry.channel];
            channel.set_offer(entry.side, Offer::None);
            if entry.is_announced
                && let Some(peer) = channel.peer()
            {
                tell(peer, channel.id(), Notice::Withdrawn);
            }
        }
    }

    /// The branch that a process's last choice took, if it took one.
    #[inline(always)]
    pub fn taken(&self, pid: Pid) -> Option<Taken> {
        self.offers.get(pid)?.taken
    }

    /// Makes it seem that a process's last choice took the branch at this position, or none.
    #[inline]
    pub fn set_taken(&mut self, pid: Pid, position: Option<u32>) {
        self.offers.entry(pid).taken = position.map(|position| Taken { position, is_gathered: false });
    }

    /// The process at the remote end of a rendezvous has begun a choice.
    #[inline]
    pub fn mirror_branch(&mut self, channel: &mut Channel, is_joint: bool, now: InstantKey) {
        channel.set_since(now);
        self.watchers.offer_branch(channel, channel.remote_side(), is_joint);
    }

    /// What is possible for this end may have changed.
    #[inline(always)]
    pub fn note_change(&mut self, channel: &Channel, side: Side) {
        self.watchers.note_change(channel, side);
    }

    /// The partner of this end has withdrawn a firm offer.
    pub fn note_withdrawal(&mut self, channel: &Channel, side: Side) {
        if channel.is_in_selector(side) {
            self.watchers.relist(channel, side);
        }
    }

    /// An end has joined its port. Afterwards, give a key to each end that [`Self::tie_keys`] finds missing one.
    #[inline]
    pub fn note_connection(
        &mut self,
        index: ChannelIndex,
        side: Side,
        ports: &Ports,
        channels: &mut Channels,
    ) {
        self.watchers.extend_selector(index, side, ports, channels, &mut self.tie_keys);
    }

    /// Call this before a port loses a channel.
    pub fn note_disconnection(&mut self, port: PortIndex, side: Side, channels: &mut Channels) {
        self.watchers.empty_selector(port, side, channels);
    }

    #[inline(always)]
    pub fn tie_key(&self, index: ChannelIndex, side: Side) -> Option<u64> {
        self.tie_keys.key(index, side)
    }

    /// If a local end is a branch of a choice: whether that is multiway, and since when it is offered.
    pub fn branch_at(&self, channel: &Channel, side: Side) -> Option<(bool, InstantKey)> {
        let offer = self.watchers.offer_at(channel, side);
        offer.is_choosing().then(|| (offer == Offer::Joint, self.offers[channel.pid(side)].since))
    }

    /// Writes a process's present or last choice. What it offers on which channel follows from that.
    pub fn save(&self, pid: Pid, writer: &mut Writer) -> Result<()> {
        writer.put(&self.offers.get(pid).map(|offers| {
            let Offers { open, events, policy, since, tie, tie_source, taken, .. } = offers;
            (open, events, policy, since, tie, tie_source, taken)
        }))
    }

    /// Call [`Self::offer_again`] for a process that is choosing, once the channels are restored too.
    pub fn restore(&mut self, pid: Pid, reader: &mut Reader) -> Result<()> {
        if let Some((open, events, policy, since, tie, tie_source, taken)) = reader.get()? {
            *self.offers.entry(pid) =
                Offers { open, events, policy, since, tie, tie_source, taken, ..Offers::default() };
        }
        Ok(())
    }

    /// No other node needs telling, since each restores its mirrors itself.
    pub fn offer_again(&mut self, pid: Pid, ports: &Ports, channels: &mut Channels) {
        self.offer(pid, ports, channels, self.offers[pid].since, |_, _, _| {});
    }

    pub fn tie_keys(&mut self) -> &mut TieKeys {
        &mut self.tie_keys
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tryst_common::model::ChannelKind;
    use tryst_common::value::Value;

    use super::*;
    use crate::kernel::channels::Way;
    use crate::kernel::channels::{End, Request};
    use crate::kernel::processes::{Processes, State};

    const SERVER: Pid = 0;

    /// A server whose one port has a rendezvous from each client. The client of channel `n` is process `n + 1`.
    struct Star {
        choices: Choices,
        ports: Ports,
        channels: Channels,
        processes: Processes,
        notices: Vec<Notice>,
    }

    impl Star {
        fn new(clients: u32, are_remote: bool) -> Self {
            let mut ports = Ports::new(0, 0, true, false);
            ports.learn_names(&[Arc::from("port")]);
            let (mut channels, mut processes) = (Channels::new(0, 10, 0, true), Processes::new(0, 1));
            processes.add(SERVER, 0);
            for id in 0..clients {
                let mut local = |pid, side| {
                    let (port, number) =
                        ports.attach((pid, 0, side), ChannelIndex(id), Way::Queue, |_| false);
                    End::Local { pid, port, number }
                };
                let sender =
                    if are_remote { End::Remote(1) } else { local(processes.add(id + 1, 0), Side::Send) };
                let ends = [sender, local(SERVER, Side::Recv)];
                channels.add(id, ChannelKind::Rendezvous, ends, [id + 1, SERVER], InstantKey::default());
            }
            Self { choices: Choices::default(), ports, channels, processes, notices: Vec::new() }
        }

        fn send(&mut self, channel: u32, time: u64) {
            let channel = &mut self.channels[ChannelIndex(channel)];
            channel.offer_firmly(Side::Send, 0);
            channel.set_since(InstantKey::at(time));
            self.choices.note_change(channel, Side::Recv);
        }

        fn choose(&mut self, pid: Pid, policy: Policy) {
            let request = Request::new(self.ports.search(pid, "port").unwrap(), None, Value::Nil);
            self.choices.begin(pid, policy, vec![OpenBranch::simple(0, request)], || 0);
            let tell = |_, _, notice| self.notices.push(notice);
            self.choices.offer(pid, &self.ports, &mut self.channels, InstantKey::default(), tell);
            while let Some((index, side)) = self.choices.tie_keys().next_missing() {
                self.choices.tie_keys().set_key(index, side, 0);
            }
            self.processes[pid].set_state(State::Choosing);
        }

        /// The channel that the server takes in the next round, if this node can decide that by itself.
        fn decide(&mut self) -> Option<u32> {
            self.choices.prepare_round(&mut self.channels, &self.processes, 9);
            let entry = self.choices.next_decided()?;
            Some(self.choices.take_alternative(entry)?.1.0)
        }
    }

    #[test]
    fn the_policy_picks_among_the_senders_that_wait() {
        for (policy, taken) in [(Policy::Fair, 2), (Policy::Priority, 1)] {
            let mut star = Star::new(3, false);
            star.choose(SERVER, policy);
            assert_eq!(star.decide(), None);
            star.send(2, 4);
            star.send(1, 5);
            assert_eq!(star.decide(), Some(taken));
        }
    }

    #[test]
    fn a_client_that_chooses_only_the_server_stays_out_of_the_round() {
        let mut star = Star::new(3, false);
        star.choose(SERVER, Policy::Fair);
        star.choose(2, Policy::Fair);
        assert_eq!(star.decide(), Some(1));
        assert_eq!(star.channels[ChannelIndex(1)].passive_partner(Side::Recv), Some(2));
        assert!(!star.choices.has_rivals());
    }

    #[test]
    fn a_choice_that_meets_one_on_another_node_goes_to_the_ladder() {
        let mut star = Star::new(1, true);
        star.choose(SERVER, Policy::Fair);
        star.choices.mirror_branch(&mut star.channels[ChannelIndex(0)], false, InstantKey::default());
        assert_eq!(star.decide(), None);
        let contenders = star.choices.take_contenders().unwrap();
        assert_eq!(contenders[0].alternatives[0].partners[..], [(1, 0)]);
        star.choices.withdraw(SERVER, &mut star.channels, |_, _, notice| star.notices.push(notice));
        assert!(matches!(star.notices[..], [Notice::Choosing { joint: false }, Notice::Withdrawn]));
        assert!(star.choices.take_alternative((SERVER, 0)).is_none());
    }
}
