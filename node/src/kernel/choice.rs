//! Guarded choice. A chooser offers its branches and waits for a round, which turns the branch that
//! it takes into a plain operation.

use std::mem::take;

use anyhow::{Result, ensure};
use smallvec::SmallVec;
use tryst_common::choice::Policy;
use tryst_common::model::Side;
use tryst_common::time::Instant;
use tryst_common::value::Value;
use tryst_common::wire::Notice;

use super::channel::Offer;
use super::process::{Operation, State};
use super::request::Request;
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
    reach: Reach<PortName<'a>>,
}

/// How many channels a branch involves.
#[derive(Clone, Copy, Debug)]
enum Reach<Port> {
    One,
    All {
        itemised: bool,
    },
    /// One, and with it all those of this output.
    Reserving(Port),
}

impl<'a> Choice<'a> {
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    fn branch(mut self, port: PortName<'a>, side: Side, value: Value, reach: Reach<PortName<'a>>) -> Self {
        self.branches.push(Branch { port, side, value, guard: true, reach });
        self
    }

    /// Adds a branch that receives from any one of the port's channels.
    #[inline]
    pub fn recv(self, port: impl Into<PortName<'a>>) -> Self {
        self.branch(port.into(), Side::Recv, Value::Nil, Reach::One)
    }

    /// Adds a branch that sends to any one of the port's channels.
    #[inline]
    pub fn send(self, port: impl Into<PortName<'a>>, value: impl Into<Value>) -> Self {
        self.branch(port.into(), Side::Send, value.into(), Reach::One)
    }

    /// Adds a branch that receives from all the port's channels in one step, and gives a list.
    pub fn recv_all(self, port: impl Into<PortName<'a>>) -> Self {
        self.branch(port.into(), Side::Recv, Value::Nil, Reach::All { itemised: true })
    }

    /// Adds a branch that sends to all the port's channels in one step.
    pub fn send_all(self, port: impl Into<PortName<'a>>, value: impl Into<Value>) -> Self {
        self.branch(port.into(), Side::Send, value.into(), Reach::All { itemised: false })
    }

    /// As [`Self::send_all`], with a list that has a value for each channel.
    pub fn send_each(self, port: impl Into<PortName<'a>>, values: impl Into<Value>) -> Self {
        self.branch(port.into(), Side::Send, values.into(), Reach::All { itemised: true })
    }

    /// Adds a branch that receives from any one channel of `port`, in a step in which every
    /// receiver of `output` commits to take the next value that is sent there.
    pub fn recv_reserving(self, port: impl Into<PortName<'a>>, output: impl Into<PortName<'a>>) -> Self {
        self.branch(port.into(), Side::Recv, Value::Nil, Reach::Reserving(output.into()))
    }

    /// Guards the branch added last.
    #[inline]
    pub fn when(mut self, guard: bool) -> Self {
        if let Some(branch) = self.branches.last_mut() {
            branch.guard = guard;
        }
        self
    }

    #[inline]
    pub fn timeout(self, duration: impl Into<Option<f64>>) -> Self {
        Self { timeout: duration.into(), ..self }
    }

    #[inline]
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
    pub policy: Policy,
    pub since: Instant,
    pub tie: u64,
    pub is_candidate: bool,
    /// The entry that was last found to lack a partner, and most likely still does.
    pub lacking: usize,
    taken: Option<(u32, bool)>,
}

pub(super) struct OpenBranch {
    position: u32,
    pub request: Request,
    reach: Reach<u32>,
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
        let timeout = choice.timeout.map(|duration| self.ticks(duration)).transpose()?;
        let mut open = take(&mut self.offers(pid).open);
        open.clear();
        for (position, branch) in (0..).zip(&mut choice.branches).filter(|(_, branch)| branch.guard) {
            open.push(self.open_branch(pid, position, branch)?);
        }
        let has_branches = !open.is_empty();
        self.begin_choice(pid, choice.policy, open);
        match timeout {
            Some(ticks) => self.set_timeout(pid, ticks),
            None if !has_branches => self.resume(pid, 0),
            None => {}
        }
        Ok(())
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
    fn begin_choice(&mut self, pid: Pid, policy: Policy, open: Vec<OpenBranch>) {
        let (tie, offers) = (self.next_tie(pid), self.offers(pid));
        (offers.policy, offers.tie, offers.taken) = (policy, tie, None);
        self.process_mut(pid).note(Operation::Choose as u64);
        self.offer_branches(pid, open);
    }

    #[inline]
    fn open_branch(&self, pid: Pid, position: u32, branch: &mut Branch) -> Result<OpenBranch> {
        let mut request = self.request(pid, branch.port, branch.side, take(&mut branch.value))?;
        let reach = match branch.reach {
            Reach::One => Reach::One,
            Reach::All { itemised } => {
                request.itemised = itemised;
                let is_list = branch.side == Side::Recv || request.value.as_table().is_some();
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
                self.fans[fan as usize].is_offered = true;
                self.offers(pid).fans.push((branch, fan, side));
            }
            for &channel in
                fan.map_or_else(|| self.channels_of(request), |fan| &self.fans[fan as usize].exposed)
            {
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
        let (since, offers) = (self.moment.instant(), self.offers(pid));
        (offers.offered, offers.is_joint, offers.since, offers.lacking) = (entries.len(), is_joint, since, 0);
        (offers.open, offers.entries) = (open, entries);
        self.process_mut(pid).state = State::Choosing;
        self.reconsider(pid);
    }

    /// How the last choice ended; `None` if it took no branch.
    #[inline]
    pub fn take_chosen(&mut self, pid: Pid) -> Option<Chosen> {
        let (branch, gathered) = self.offers(pid).taken?;
        let (mut value, channel) = self.take_received(pid);
        if gathered {
            value =
                Value::table(self.take_gathered(pid).map(|(_, lane, value)| (i64::from(lane) + 1, value)));
        }
        Some(Chosen { branch: branch as usize, value, channel })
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
        if !matches!(reach, Reach::All { .. }) {
            request.only = Some(channel);
        }
        self.tally.choices += 1;
        self.withdraw_branches(pid);
        self.clear_timeout(pid);
        if request.only.is_some() && !request.itemised && self.is_direct(request.port) {
            self.use_channel(pid, channel, side, request.value.into());
        } else if let Err(error) = self.pursue(pid, request) {
            self.fail_without_line(pid, error);
        }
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
