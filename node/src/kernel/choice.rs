//! Guarded choice. A chooser offers its branches and waits for a round, which turns the branch that
//! it takes into a plain operation.

use std::mem::take;

use anyhow::{Result, ensure};
use tryst_common::choice::Policy;
use tryst_common::model::Side;
use tryst_common::time::InstantKey;
use tryst_common::value::Value;
use tryst_common::wire::{Notice, Notification, ProposedEvent};

use super::branches::{Action, Choice, Chosen, Reach};
use super::channel::Offer;
use super::process::{Operation, State};
use super::request::Request;
use super::team::{Timer, Want};
use super::timers::Expiry;
use super::{Kernel, Pid, PortName};
use crate::kernel::resources::Ask;

/// How a choice has ended, in a form that can wait for its task's turn.
pub(super) struct Outcome {
    pub position: u32,
    pub value: Value,
    lane: u32,
    pub notifications: Vec<Notification>,
}

impl Outcome {
    pub fn at(position: u32, value: Value) -> Self {
        Self { position, value, lane: 0, notifications: Vec::new() }
    }
}

/// A process's present or last choice.
#[derive(Default)]
pub(super) struct Offers {
    pub open: Vec<OpenBranch>,
    /// The channel ends of each alternative, one alternative after another.
    pub entries: Vec<Entry>,
    /// How many of them were offered one by one. The rest are those that a round has found in fans.
    pub offered: usize,
    /// Each branch that is offered through a fan, with that fan and its side.
    pub fans: Vec<(u32, u32, Side)>,
    /// Some alternative has several ends.
    pub is_joint: bool,
    /// When it was last examined as a multiway chooser, all the partners of some alternative were waiting.
    pub has_whole_step: bool,
    pub is_passive: bool,
    pub policy: Policy,
    pub since: InstantKey,
    pub tie: u64,
    pub is_candidate: bool,
    /// The entry that was last found to lack a partner, and most likely still does.
    pub lacking: usize,
    /// The branch of each event that it has proposed.
    pub events: Vec<u32>,
    pub taken: Option<(u32, bool)>,
    /// A task's send that has been chosen, and whose event must come before the value leaves.
    pub unpaid: Option<Box<OpenBranch>>,
}

#[derive(Clone)]
pub(super) struct OpenBranch {
    pub position: u32,
    pub request: Request,
    pub reach: Reach<u32>,
}

impl OpenBranch {
    pub fn involves(&self, port: u32) -> bool {
        self.request.port == port || matches!(self.reach, Reach::Reserving(output) if output == port)
    }

    pub fn passes_on(&self) -> bool {
        matches!(self.reach, Reach::Reserving(_))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// The position of its alternative's first entry.
    pub alternative: u32,
    /// A position in [`Offers::open`].
    pub branch: u32,
    pub channel: u32,
    pub side: Side,
    /// The node at the other end has been told of the offer.
    pub announced: bool,
}

impl Kernel {
    /// It takes the values out of the choice.
    pub fn choose(&mut self, pid: Pid, choice: &mut Choice) -> Result<()> {
        let deadline = self.deadline(pid, choice.timeout, choice.deadline)?;
        let (mut open, mut others) = (take(&mut self.offers(pid).open), Vec::new());
        open.clear();
        for (position, branch) in (0..).zip(&mut choice.branches).filter(|(_, branch)| branch.guard) {
            let value = take(&mut branch.value);
            match &mut branch.action {
                &mut Action::Transfer(port, side, reach) => {
                    open.push(self.open_branch(pid, position, (port, side, reach), value)?)
                }
                Action::Propose(proposal) => {
                    let events = self.annotate_all(pid, proposal, deadline)?;
                    others.extend(events.into_iter().map(|event| (position, Want::Event(event))));
                }
                &mut Action::Signal(signal) => others.push((position, Want::Signal(signal))),
                &mut Action::Claim(claim, verb) => {
                    let ask = Ask { verb, value, priority: claim.priority, resumes: claim.resumes };
                    others.push((position, Want::Claim(claim.supply, ask)));
                }
            }
        }
        let is_empty = open.is_empty() && others.is_empty() && deadline.is_none();
        let needs_team = || others.iter().any(|(_, want)| !matches!(want, Want::Event(_)));
        if !is_empty && (self.process(pid).is_multiplexed || needs_team()) {
            if !open.is_empty() {
                others.extend(open.drain(..).map(|branch| (branch.position, Want::Port(branch))));
                others.sort_by_key(|&(position, _)| position);
            }
            self.offers(pid).open = open;
            return self.wait_in_team(
                pid,
                others,
                deadline.map(|time| (time, Timer::Timeout)),
                choice.policy,
            );
        }
        self.begin_choice(pid, choice.policy, open);
        if !others.is_empty() {
            let event =
                |(position, want)| if let Want::Event(event) = want { Some((position, event)) } else { None };
            self.offer_events(pid, others.into_iter().filter_map(event).collect(), self.instant.key());
        }
        match deadline {
            Some(time) => self.set_deadline(pid, time, true),
            None if is_empty => self.resume(pid, 0),
            None => {}
        }
        Ok(())
    }

    #[inline]
    fn deadline(&mut self, pid: Pid, timeout: Option<f64>, deadline: Option<f64>) -> Result<Option<Expiry>> {
        let after = self.expiry(pid, timeout)?;
        let Some(deadline) = deadline else { return Ok(after) };
        let time = self.model.resolution.ticks(if deadline < 0.0 { 0.0 } else { deadline }, 0)?;
        let at = Expiry { time: time.max(self.instant.time), carry: self.process(pid).carry };
        Ok(after.filter(|after| after.time <= at.time).or(Some(at)))
    }

    /// Adds events, each with its branch, to the choice just begun.
    pub(super) fn offer_events(&mut self, pid: Pid, events: Vec<(u32, ProposedEvent)>, since: InstantKey) {
        if !events.is_empty() {
            let (offers, (branches, events)) = (self.offers(pid), events.into_iter().unzip());
            let (policy, tie) = (offers.policy, offers.tie);
            offers.events = branches;
            self.submit(pid, events, false, policy, (since, tie));
        }
    }

    #[inline]
    pub(super) fn withdraw_events(&mut self, pid: Pid) {
        if !self.offers(pid).events.is_empty() {
            self.offers(pid).events.clear();
            self.withdraw_proposal(pid);
        }
    }

    /// A receive on a port of several channels.
    #[inline]
    pub(super) fn choose_among(&mut self, pid: Pid, request: Request) {
        let mut open = take(&mut self.offers(pid).open);
        open.clear();
        open.push(OpenBranch { position: 0, request, reach: Reach::One });
        self.begin_choice(pid, Policy::Fair, open);
    }

    #[inline(always)]
    pub(super) fn begin_choice(&mut self, pid: Pid, policy: Policy, open: Vec<OpenBranch>) {
        let (tie, offers) = (self.next_tie(pid), self.offers(pid));
        (offers.policy, offers.tie, offers.taken) = (policy, tie, None);
        self.process_mut(pid).note(Operation::Choose as u64);
        if self.is_traced() {
            let branches = open
                .iter()
                .take(4)
                .map(|branch| self.describe_request(branch.request.port, branch.request.only));
            self.trace_operation(
                pid,
                format!("choose {}", branches.collect::<Vec<_>>().join(" or ")).trim_end().into(),
            );
        }
        self.offer_branches(pid, open);
    }

    #[inline]
    fn open_branch(
        &self,
        pid: Pid,
        position: u32,
        (port, side, reach): (PortName, Side, Reach<PortName>),
        value: Value,
    ) -> Result<OpenBranch> {
        let mut request = self.request(pid, port, side, value)?;
        let reach = match reach {
            Reach::One => Reach::One,
            Reach::All { itemised } => {
                request.itemised = itemised;
                let is_list = side == Side::Recv || request.value.as_table().is_some();
                ensure!(!itemised || is_list, "`values` must be a list with a value for each channel");
                Reach::All { itemised }
            }
            Reach::Reserving(output) => {
                let output = self.request(pid, output, Side::Send, Value::Nil)?;
                ensure!(output.only.is_none(), "a branch reserves a whole port, not one of its channels");
                Reach::Reserving(output.port)
            }
        };
        Ok(OpenBranch { position, request, reach })
    }

    /// Lists the alternatives of the open branches, on the channels that their ports now have, and waits.
    #[inline]
    pub(super) fn offer_branches(&mut self, pid: Pid, open: Vec<OpenBranch>) {
        let is_joint = open.iter().any(|branch| !matches!(branch.reach, Reach::One));
        let mut entries = take(&mut self.offers(pid).entries);
        for (branch, OpenBranch { request, reach, .. }) in (0..).zip(&open) {
            let (side, mut alternative) = (self.ports[request.port as usize].side, entries.len() as u32);
            let has_port_to_itself =
                || open.iter().filter(|other| other.request.port == request.port).count() == 1;
            let is_whole = request.only.is_none() && self.bundle(request.port).is_some() && !is_joint;
            let fan = (is_whole && has_port_to_itself()).then(|| self.fan_of(request.port)).flatten();
            if let Some(fan) = fan {
                self.offer_fan(fan, request.is_masked);
                self.offers(pid).fans.push((branch, fan, side));
            }
            for &channel in
                fan.map_or_else(|| self.channels_of(request), |fan| &self.fans[fan as usize].exposed)
            {
                if request.is_masked && !self.channels[channel as usize].is_wanted(side) {
                    continue;
                }
                if !matches!(reach, Reach::All { .. }) {
                    alternative = entries.len() as u32;
                }
                let entry = Entry { alternative, branch, channel, side, announced: false };
                entries.push(entry);
                if let Reach::Reserving(output) = *reach {
                    entries.extend(self.channels_at(output).iter().map(|&channel| Entry {
                        channel,
                        side: Side::Send,
                        ..entry
                    }));
                }
            }
        }
        entries.retain_mut(|entry| {
            let is_new = self.channels[entry.channel as usize].offers[entry.side] == Offer::None;
            if is_new {
                self.fix_tie_key(entry.channel, entry.side);
                self.offer_branch(entry.channel, entry.side, is_joint);
                entry.announced = self.announce(entry.channel, entry.side, is_joint);
            }
            // Of two simple branches on one channel end, only the first can ever be taken.
            is_new || is_joint
        });
        let (since, offers) = (self.instant.key(), self.offers(pid));
        (offers.offered, offers.is_joint, offers.since, offers.lacking) = (entries.len(), is_joint, since, 0);
        (offers.open, offers.entries, offers.is_passive) = (open, entries, false);
        self.process_mut(pid).state = State::Choosing;
        self.reconsider(pid);
    }

    /// How the last choice ended; `None` if it took no branch.
    #[inline]
    pub fn take_chosen(&mut self, pid: Pid) -> Option<Chosen> {
        let Outcome { position, mut value, lane, notifications } = self.take_outcome(pid)?;
        let mut partner = None;
        if let Some(notification) = notifications.into_iter().next() {
            (value, partner) =
                (notification.value, notification.partner.map(|actor| self.model.name(actor).into()));
        }
        Some(Chosen { branch: position as usize, value, channel: lane as usize, partner })
    }

    #[inline]
    pub(super) fn take_outcome(&mut self, pid: Pid) -> Option<Outcome> {
        let (position, gathered) = self.offers(pid).taken?;
        let (mut value, lane) = self.take_received(pid);
        if gathered {
            value =
                Value::table(self.take_gathered(pid).map(|(_, lane, value)| (i64::from(lane) + 1, value)));
        }
        let notifications = take(&mut self.process_mut(pid).extra().sequel.notifications);
        Some(Outcome { position, value, lane: lane as u32, notifications })
    }

    /// Puts an outcome where each operation looks for its own.
    pub(super) fn restore_outcome(&mut self, pid: Pid, outcome: Option<Outcome>) {
        let process = self.process_mut(pid);
        process.extra().offers.taken = outcome.as_ref().map(|outcome| (outcome.position, false));
        if let Some(Outcome { value, lane, notifications, .. }) = outcome {
            (process.received, process.lane) = (value.into(), lane);
            process.extra().sequel.notifications = notifications;
        }
    }

    #[inline]
    pub(super) fn offers(&mut self, pid: Pid) -> &mut Offers {
        &mut self.process_mut(pid).extra().offers
    }

    #[inline]
    pub(super) fn offer_branch(&mut self, index: u32, side: Side, joint: bool) {
        let channel = &mut self.channels[index as usize];
        channel.offers[side] = if joint { Offer::Joint } else { Offer::Branch };
        if channel.queue().is_none() {
            self.stir(index, side.other());
        }
    }

    /// Tells a remote partner of an offered rendezvous. If the partner's own offer is firm, a simple
    /// choice ends in the next round, and this node can decide it alone.
    fn announce(&mut self, index: u32, side: Side, joint: bool) -> bool {
        let channel = &self.channels[index as usize];
        let needed = channel.queue().is_none() && (joint || channel.offers[side.other()] != Offer::Firm);
        let Some(peer) = channel.peer().filter(|_| needed) else { return false };
        self.tell(peer, channel.id, Notice::Choosing { joint });
        true
    }

    /// The chooser takes the alternative that begins at this entry.
    pub(super) fn commit(&mut self, pid: Pid, entry: u32) {
        let offers = self.offers(pid);
        let Entry { branch, channel, side, .. } = offers.entries[entry as usize];
        let OpenBranch { position, mut request, reach } = offers.open.swap_remove(branch as usize);
        offers.taken = Some((position, request.itemised && side == Side::Recv));
        if request.is_masked {
            request = self.claim_lane(pid, position, request.port, channel);
        } else if !matches!(reach, Reach::All { .. }) {
            request.only = Some(channel);
        }
        let suitor = self.passive_partner(channel, side);
        self.tally.choices += 1;
        self.withdraw_branches(pid);
        self.withdraw_events(pid);
        self.clear_timeout(pid);
        if request.only.is_some() && !request.itemised && self.is_direct(request.port) {
            self.use_channel(pid, channel, side, request.value.into());
        } else if self.needs_event(&request) && self.is_waiting_for_tasks(pid) {
            self.offers(pid).unpaid = Some(Box::new(OpenBranch { position, request, reach }));
            self.resume(pid, 0);
        } else if let Err(error) = self.pursue(pid, request) {
            self.fail_without_line(pid, error);
        }
        if let Some(suitor) = suitor {
            self.commit_partner(suitor, channel);
        }
    }

    /// The chooser takes the channel that its partner has taken.
    pub(super) fn commit_partner(&mut self, pid: Pid, channel: u32) {
        let entry = self.offers_of(pid).entries.iter().position(|entry| entry.channel == channel);
        self.commit(pid, entry.expect("a round commits only what was offered") as u32);
    }

    #[inline]
    pub(super) fn withdraw_branches(&mut self, pid: Pid) {
        let offers = &mut self.processes[pid as usize].extra().offers;
        while let Some((_, fan, _)) = offers.fans.pop() {
            self.fans[fan as usize].is_offered = false;
        }
        offers.entries.truncate(offers.offered);
        while let Some(entry) = self.offers(pid).entries.pop() {
            self.withdraw(entry.channel, entry.side, entry.announced);
        }
    }

    #[inline]
    pub(super) fn withdraw(&mut self, index: u32, side: Side, announced: bool) {
        let channel = &mut self.channels[index as usize];
        channel.offers[side] = Offer::None;
        if let (true, Some(peer), id) = (announced, channel.peer(), channel.id) {
            self.tell(peer, id, Notice::Withdrawn);
        }
    }
}
