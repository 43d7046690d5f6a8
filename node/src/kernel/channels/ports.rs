//! Ports: each process's names for its channels.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tryst_common::model::{HIDDEN, PortId, Side};
use tryst_common::{hash, mistake};

use crate::kernel::ids::{ChannelIndex, Pid, PortIndex};
use crate::kernel::support::item;

/// In a [`Port`], stands for all its channels.
const WHOLE: u32 = u32::MAX;
/// Ends a process's list of ports.
const NO_PORT: PortIndex = PortIndex(u32::MAX);
/// How many of a process's ports are searched one by one. The rest are in a hash table.
const SEARCHED: usize = 8;

/// A port, or one of its channels, found once so that a loop need not look up its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    index: PortIndex,
    /// A channel's number, or [`WHOLE`]. Not an `Option`, so that a port fits one register.
    number: u32,
}

impl Port {
    /// The port's channel with this number, counted from 0.
    pub fn channel(self, number: usize) -> Self {
        Self { number: number.min(WHOLE as usize - 1) as u32, ..self }
    }

    pub(in crate::kernel) fn whole(index: PortIndex) -> Self {
        Self { index, number: WHOLE }
    }

    #[inline(always)]
    pub(in crate::kernel) fn index(self) -> PortIndex {
        self.index
    }
}

/// How an operation names a port: `"in"`, `"in[2]"`, or a [`Port`].
#[derive(Clone, Copy, Debug)]
pub enum PortName<'a> {
    /// A name that has yet to be looked up.
    Text(&'a str),
    /// A port that has been looked up already.
    Found(Port),
}

impl<'a> From<&'a str> for PortName<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for PortName<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

impl From<Port> for PortName<'_> {
    fn from(port: Port) -> Self {
        Self::Found(port)
    }
}

struct PortState {
    /// The hash of its name, which stands for it in histories.
    tag: u64,
    name: PortId,
    /// The next port of the same process.
    next: PortIndex,
    /// Its only channel, or if it `is_bundle` a position in [`Ports::bundles`].
    channel: ChannelIndex,
    side: Side,
    /// It has, or has had, other than one channel.
    is_bundle: bool,
    /// The mapping or the cost table names it, so each send is an event.
    is_event: bool,
    /// The fast ways that its operations may take: bits from [`shortcut_bit`] and [`direct_bit`].
    fast_ways: u8,
}

/// Set for the commonest port: one rendezvous with an actor on the same node.
const fn shortcut_bit(side: Side) -> u8 {
    1 << side as u8
}

/// Set for a port whose operations need no request.
const fn direct_bit(side: Side) -> u8 {
    4 << side as u8
}

/// How a channel carries values, as far as that decides the fast ways of its ports.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    LocalRendezvous,
    RemoteRendezvous,
    /// A buffer or a link.
    Queue,
}

/// The one channel that an operation can go straight to.
pub struct DirectChannel {
    pub index: ChannelIndex,
    /// Its number within its port, and the tag of that port.
    pub number: u32,
    pub tag: u64,
}

/// The ports of a node's processes.
pub struct Ports {
    list: Vec<PortState>,
    /// For each process that has a port, the head of the list of its ports.
    first: Vec<PortIndex>,
    /// The channels of each port that is a bundle.
    bundles: Vec<Vec<ChannelIndex>>,
    /// The ports that are too far down their process's list to be searched for there.
    further: FxHashMap<Pid, FxHashMap<Arc<str>, PortIndex>>,
    /// By `PortId`: each name, and its hash.
    names: Vec<(Arc<str>, u64)>,
    /// False if every operation needs a request, because the run is traced or has a schedule.
    allows_direct: bool,
    /// The topology can change. A wait that such a change withdraws must then have a request, unless its
    /// channel shows all of it: that it is on a whole port of one channel, and the value that it sends.
    is_rewirable: bool,
}

/// Splits `in[2]` into `in` and 2.
#[inline]
fn split_number(text: &str) -> (&str, Option<u32>) {
    let numbered = || {
        let (name, number) = text.strip_suffix(']')?.split_once('[')?;
        Some((name, Some(number.parse().ok()?)))
    };
    numbered().unwrap_or((text, None))
}

/// The number of channels that a name such as `in` or `in[2]` stands for, given the width of each whole port.
pub(super) fn width_of_name(text: &str, width_of_port: impl FnOnce(&str) -> usize) -> usize {
    let (name, number) = split_number(text);
    let width = width_of_port(name);
    number.map_or(width, |number| usize::from((number as usize) < width))
}

impl Ports {
    pub fn new(processes: usize, capacity: usize, allows_direct: bool, is_rewirable: bool) -> Self {
        Self {
            list: Vec::with_capacity(capacity),
            first: vec![NO_PORT; processes],
            bundles: Vec::new(),
            further: FxHashMap::default(),
            names: Vec::new(),
            allows_direct,
            is_rewirable,
        }
    }

    /// Takes all of the model's port names, in the order of their ids, and learns those that are new.
    pub fn learn_names<'a>(&mut self, names: impl IntoIterator<Item = &'a Arc<str>>) {
        for name in names.into_iter().skip(self.names.len()) {
            self.names.push((name.clone(), hash::named(0, &**name)));
        }
    }

    /// Gives a port its next channel, and returns the port and that channel's number. `is_event` is asked
    /// only of a new output.
    #[inline]
    pub fn attach(
        &mut self,
        (pid, name, side): (Pid, PortId, Side),
        channel: ChannelIndex,
        way: Way,
        is_event: impl FnOnce(&str) -> bool,
    ) -> (PortIndex, u32) {
        let (mut known, mut last, mut count) = (None, None, 0);
        for port in self.listed(pid).take(SEARCHED) {
            if self.state(port).name == name {
                known = Some(port);
                break;
            }
            last = Some(port);
            count += 1;
        }
        let (text, tag) = &self.names[name as usize];
        if count == SEARCHED {
            known = self.search_further(pid, text);
        }
        if let Some(port) = known {
            let channels = self.make_bundle(port);
            channels.push(channel);
            return (port, channels.len() as u32 - 1);
        }

        let port = PortIndex(self.list.len() as u32);
        if count == SEARCHED {
            self.further.entry(pid).or_default().insert(text.clone(), port);
        }
        if self.first.len() <= pid as usize {
            self.first.resize(pid as usize + 1, NO_PORT);
        }
        let link = match last {
            Some(last) => &mut self.list[last.0 as usize].next,
            None => &mut self.first[pid as usize],
        };
        let next = std::mem::replace(link, port);
        let is_event = side == Side::Send && is_event(text);
        let mut fast_ways = 0;
        if self.allows_direct && !is_event && !(self.is_rewirable && way == Way::RemoteRendezvous) {
            fast_ways = direct_bit(side) | if way == Way::LocalRendezvous { shortcut_bit(side) } else { 0 };
        }
        self.list.push(PortState {
            tag: *tag,
            name,
            next,
            channel,
            side,
            is_bundle: false,
            is_event,
            fast_ways,
        });
        (port, 0)
    }

    /// Takes a channel from a port. Those after it move down by one.
    pub fn detach(&mut self, port: PortIndex, number: u32) {
        self.make_bundle(port).remove(number as usize);
    }

    fn make_bundle(&mut self, port: PortIndex) -> &mut Vec<ChannelIndex> {
        let state = &mut self.list[port.0 as usize];
        if !state.is_bundle {
            self.bundles.push(vec![state.channel]);
            state.channel = ChannelIndex(self.bundles.len() as u32 - 1);
            state.is_bundle = true;
            state.fast_ways &= !shortcut_bit(state.side);
        }
        &mut self.bundles[state.channel.0 as usize]
    }

    /// For a process that starts to have tasks. The shortcut would block all its tasks, not only the running one.
    pub fn close_shortcuts(&mut self, pid: Pid) {
        for port in self.of_process(pid) {
            self.close_shortcut(port);
        }
    }

    /// The same for one port, which such a process has gained.
    pub fn close_shortcut(&mut self, port: PortIndex) {
        let state = &mut self.list[port.0 as usize];
        state.fast_ways &= !shortcut_bit(state.side);
    }

    #[inline(always)]
    fn state(&self, port: PortIndex) -> &PortState {
        item(&self.list, port.0)
    }

    #[inline]
    pub fn name(&self, port: PortIndex) -> &Arc<str> {
        &self.names[self.state(port).name as usize].0
    }

    /// The hash of its name, which stands for it in histories.
    #[inline(always)]
    pub fn tag(&self, port: PortIndex) -> u64 {
        self.state(port).tag
    }

    #[inline(always)]
    pub fn side(&self, port: PortIndex) -> Side {
        self.state(port).side
    }

    /// Whether each send on it is an event, because the mapping or the cost table names it.
    #[inline(always)]
    pub fn is_event(&self, port: PortIndex) -> bool {
        self.state(port).is_event
    }

    /// Whether it has, or has had, other than one channel.
    #[inline(always)]
    pub fn is_bundle(&self, port: PortIndex) -> bool {
        self.state(port).is_bundle
    }

    /// Whether an operation on one channel of this port can do without a request.
    #[inline(always)]
    pub fn is_direct(&self, port: PortIndex) -> bool {
        self.state(port).fast_ways != 0 && !self.is_rewirable
    }

    /// In the order of their numbers.
    #[inline(always)]
    pub fn channels(&self, port: PortIndex) -> &[ChannelIndex] {
        let state = self.state(port);
        if state.is_bundle {
            item(&self.bundles, state.channel.0).as_slice()
        } else {
            std::slice::from_ref(&state.channel)
        }
    }

    /// A process's ports, in the order in which they got their first channels.
    #[inline]
    pub fn listed(&self, pid: Pid) -> impl Iterator<Item = PortIndex> {
        let mut next = self.first.get(pid as usize).copied().unwrap_or(NO_PORT);
        std::iter::from_fn(move || {
            let state = self.list.get(next.0 as usize)?;
            Some(std::mem::replace(&mut next, state.next))
        })
    }

    pub fn has_any(&self, pid: Pid) -> bool {
        self.listed(pid).next().is_some()
    }

    /// A process's ports, in the order of their names.
    pub fn of_process(&self, pid: Pid) -> Vec<PortIndex> {
        let mut ports: Vec<_> = self.listed(pid).collect();
        ports.sort_unstable_by_key(|&port| self.name(port));
        ports
    }

    /// The inputs that have a channel and that users can name, with their widths, in the order of their names.
    pub fn inputs(&self, pid: Pid) -> impl Iterator<Item = (&Arc<str>, Port, usize)> {
        let inputs = self.of_process(pid).into_iter().filter(|&port| self.is_input(port));
        inputs.map(|port| (self.name(port), Port::whole(port), self.channels(port).len()))
    }

    /// If [`Self::inputs`] has just one: that.
    #[inline]
    pub fn only_input(&self, pid: Pid) -> Option<(Arc<str>, Port)> {
        let mut inputs = self.listed(pid).filter(|&port| self.is_input(port));
        let only = inputs.next().filter(|_| inputs.next().is_none())?;
        Some((self.name(only).clone(), Port::whole(only)))
    }

    #[inline]
    fn is_input(&self, port: PortIndex) -> bool {
        self.side(port) == Side::Recv
            && !self.channels(port).is_empty()
            && !self.name(port).starts_with(HIDDEN)
    }

    /// A process's port with exactly this name.
    #[inline(always)]
    pub fn search(&self, pid: Pid, name: &str) -> Option<PortIndex> {
        let mut port = *self.first.get(pid as usize)?;
        for _ in 0..SEARCHED {
            let state = self.list.get(port.0 as usize)?;
            let own = item(&self.names, state.name).0.as_bytes();
            // For names so short, a call of `memcmp` would cost more.
            if own.len() == name.len() && own.iter().zip(name.bytes()).all(|(a, b)| *a == b) {
                return Some(port);
            }
            port = state.next;
        }
        self.search_further(pid, name)
    }

    #[inline(never)]
    fn search_further(&self, pid: Pid, name: &str) -> Option<PortIndex> {
        self.further.get(&pid)?.get(name).copied()
    }

    /// Looks up a name such as `in` or `in[2]`.
    #[inline]
    pub fn parse(&self, pid: Pid, text: &str) -> Result<Port> {
        if !text.ends_with(']')
            && let Some(index) = self.search(pid, text)
        {
            return Ok(Port::whole(index));
        }
        self.parse_numbered(pid, text)
    }

    #[inline(never)]
    fn parse_numbered(&self, pid: Pid, text: &str) -> Result<Port> {
        let (name, number) = split_number(text);
        let index = self.search(pid, name).ok_or_else(|| self.no_such_port(pid, name))?;
        Ok(Port { index, number: number.map_or(WHOLE, |number| number.min(WHOLE - 1)) })
    }

    #[inline(always)]
    pub fn find(&self, pid: Pid, name: PortName) -> Result<Port> {
        match name {
            PortName::Text(text) => self.parse(pid, text),
            PortName::Found(port) => Ok(port),
        }
    }

    /// The number of channels that a name such as `in` or `in[2]` stands for.
    pub fn width(&self, pid: Pid, text: &str) -> usize {
        width_of_name(text, |name| self.search(pid, name).map_or(0, |port| self.channels(port).len()))
    }

    /// The channel and the tag of the commonest port: one rendezvous with an actor on the same node.
    #[inline(always)]
    pub fn shortcut(&self, port: Port, side: Side) -> Option<(ChannelIndex, u64)> {
        let state = self.state(port.index);
        (state.fast_ways & shortcut_bit(side) != 0 && port.number == WHOLE)
            .then_some((state.channel, state.tag))
    }

    /// The one channel that a port stands for, if an operation can go straight to it.
    #[inline(always)]
    pub fn direct_channel(&self, port: Port, side: Side) -> Option<DirectChannel> {
        let state = self.state(port.index);
        if state.fast_ways & direct_bit(side) == 0 {
            return None;
        }
        let (index, number) = match (state.is_bundle, port.number) {
            (false, WHOLE) => (state.channel, 0),
            _ if self.is_rewirable => return None,
            (_, number) => (*self.channels(port.index).get(number as usize)?, number),
        };
        Some(DirectChannel { index, number, tag: state.tag })
    }

    /// The channel that a port names by its number, or `None` for a whole port. It is an error if the port
    /// is on the other side, or has no such channel.
    #[inline]
    pub fn named_channel(&self, port: Port, side: Side) -> Result<Option<ChannelIndex>> {
        if self.side(port.index) != side {
            return Err(self.misused(port, side));
        }
        if port.number == WHOLE {
            return Ok(None);
        }
        match self.channels(port.index).get(port.number as usize) {
            Some(&channel) => Ok(Some(channel)),
            None => Err(self.misused(port, side)),
        }
    }

    /// As in `in`, or `in[2]` if a number is given and the port has several channels.
    pub fn describe(&self, port: PortIndex, number: Option<u32>) -> String {
        match number.filter(|_| self.channels(port).len() > 1) {
            Some(number) => format!("{}[{number}]", self.name(port)),
            None => self.name(port).to_string(),
        }
    }

    #[cold]
    fn misused(&self, port: Port, side: Side) -> Error {
        let name = self.name(port.index);
        match (side, self.side(port.index)) {
            (Side::Send, Side::Recv) => {
                anyhow!("cannot send on `{name}`, which is an input (a channel's `to`)")
            }
            (Side::Recv, Side::Send) => {
                anyhow!("cannot receive on `{name}`, which is an output (a channel's `from`)")
            }
            _ => {
                let width = self.channels(port.index).len();
                anyhow!("port `{name}` has no channel {}; it has {width}, numbered from 0", port.number)
            }
        }
    }

    #[cold]
    fn no_such_port(&self, pid: Pid, name: &str) -> Error {
        let names = self.of_process(pid).into_iter().map(|port| &**self.name(port));
        let names = names.filter(|name| !name.starts_with(HIDDEN));
        let guess = mistake::nearest(name, names.clone()).map(|near| format!("did you mean `{near}`? "));
        let ports = match mistake::list(names) {
            none if none.is_empty() => "This actor has no ports; connect it in [[channels]]".to_owned(),
            some => format!("This actor's ports are {some}"),
        };
        match guess {
            Some(guess) => anyhow!("port `{name}` has no channel; {guess}{ports}"),
            None => anyhow!("port `{name}` has no channel. {ports}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Process 0 has the inputs `p0`, `p1` and so on, each with the channel of the same number.
    fn with_inputs(count: u32) -> Ports {
        let names: Vec<Arc<str>> = (0..count).map(|id| format!("p{id}").into()).collect();
        let mut ports = Ports::new(1, 0, true, false);
        ports.learn_names(&names);
        for id in 0..count {
            ports.attach((0, id, Side::Recv), ChannelIndex(id), Way::LocalRendezvous, |_| false);
        }
        ports
    }

    #[test]
    fn every_port_is_found_however_many_a_process_has() {
        let mut ports = with_inputs(20);
        for id in 0..20 {
            let port = ports.search(0, &format!("p{id}")).unwrap();
            assert_eq!(
                ports.attach((0, id, Side::Recv), ChannelIndex(50), Way::LocalRendezvous, |_| false),
                (port, 1)
            );
            assert_eq!(ports.channels(port), [id, 50].map(ChannelIndex));
        }
        assert_eq!(ports.search(1, "p0"), None);
    }

    #[test]
    fn a_second_channel_closes_the_shortcut() {
        let mut ports = with_inputs(1);
        let port = ports.parse(0, "p0").unwrap();
        assert!(ports.shortcut(port, Side::Recv).is_some() && ports.shortcut(port, Side::Send).is_none());
        ports.attach((0, 0, Side::Recv), ChannelIndex(7), Way::LocalRendezvous, |_| false);
        assert!(ports.shortcut(port, Side::Recv).is_none());
        assert_eq!(
            ports.direct_channel(port.channel(1), Side::Recv).map(|direct| direct.index),
            Some(ChannelIndex(7))
        );
        assert!(ports.named_channel(port.channel(2), Side::Recv).is_err());
    }
}
