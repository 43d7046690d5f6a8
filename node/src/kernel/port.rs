//! Ports: an actor's names for its channels.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use tryst_common::model::{HIDDEN, PortId, Side};
use tryst_common::{hash, mistake};

use super::arrivals::Arrivals;
use super::{Kernel, Pid};

/// A port, or one of its channels, found once so that a loop need not look up its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub(super) index: u32,
    /// [`ALL_LANES`] for the whole port. Not an `Option`, so that a port fits one register.
    lane: u32,
}

const ALL_LANES: u32 = u32::MAX;

impl Port {
    pub(super) fn whole(index: u32) -> Self {
        Self { index, lane: ALL_LANES }
    }

    /// The port's channel with this number, counted from 0.
    pub fn channel(self, number: usize) -> Self {
        Self { lane: number.min(ALL_LANES as usize - 1) as u32, ..self }
    }
}

/// How an operation names a port: `"in"`, `"in[2]"`, or a [`Port`].
#[derive(Clone, Copy, Debug)]
pub enum PortName<'a> {
    Text(&'a str),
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

pub(super) const NO_PORT: u32 = u32::MAX;
/// How many of a process's ports are searched one by one.
const SEARCHED: usize = 8;

pub(super) struct PortState {
    name: PortId,
    /// Its process's next.
    next: u32,
    /// A position in the kernel's channels, or in its bundles.
    pub channel: u32,
    pub side: Side,
    is_bundle: bool,
    /// The mapping or the cost table names it, so each send is an event.
    pub is_event: bool,
    /// Its side, if it is the commonest port: one rendezvous with an actor on the same node.
    shortcut: Option<Side>,
}

/// The channels of a port that has other than one.
pub(super) struct Bundle {
    channels: Vec<u32>,
    pub fan: Option<u32>,
    /// Kept from the first time that its process asks how many values have arrived.
    pub arrivals: Option<Box<Arrivals>>,
}

#[inline]
fn split_lane(text: &str) -> (&str, Option<u32>) {
    let indexed = || {
        let (name, number) = text.strip_suffix(']')?.split_once('[')?;
        Some((name, Some(number.parse().ok()?)))
    };
    indexed().unwrap_or((text, None))
}

impl Kernel {
    /// Takes note of the model's names that are new.
    pub(super) fn note_port_names(&mut self) {
        let new = self.model.port_names.iter().skip(self.port_names.len());
        new.for_each(|name| self.port_names.push((name.clone(), hash::named(0, &**name))));
    }

    #[inline]
    pub(super) fn port_name(&self, port: u32) -> &Arc<str> {
        &self.port_names[self.ports[port as usize].name as usize].0
    }

    #[inline]
    pub(super) fn tag(&self, port: u32) -> u64 {
        self.port_names[self.ports[port as usize].name as usize].1
    }

    #[inline]
    fn listed_ports(&self, pid: Pid) -> impl Iterator<Item = u32> {
        let some = |port| Some(port).filter(|&port| port != NO_PORT);
        std::iter::successors(some(self.process(pid).first_port), move |&port| {
            some(self.ports[port as usize].next)
        })
    }

    pub fn has_ports(&self, pid: Pid) -> bool {
        self.process(pid).first_port != NO_PORT
    }

    /// In the order of their names.
    pub(super) fn ports_of(&self, pid: Pid) -> Vec<u32> {
        let mut ports: Vec<_> = self.listed_ports(pid).collect();
        ports.sort_unstable_by_key(|&port| self.port_name(port));
        ports
    }

    #[inline]
    pub(super) fn search_ports(&self, pid: Pid, name: &str) -> Option<u32> {
        let is_named = |port: &u32| {
            let own = self.port_name(*port).as_bytes();
            // For names so short, a call of `memcmp` would cost more.
            own.len() == name.len() && own.iter().zip(name.bytes()).all(|(a, b)| *a == b)
        };
        let further =
            || self.further_ports.get(&(pid, self.model.port_names.get_index_of(name)? as PortId)).copied();
        self.listed_ports(pid).take(SEARCHED).find(is_named).or_else(further)
    }

    #[inline]
    pub(super) fn bundle(&self, port: u32) -> Option<&Bundle> {
        let state = &self.ports[port as usize];
        state.is_bundle.then(|| &self.bundles[state.channel as usize])
    }

    pub(super) fn bundle_mut(&mut self, port: u32) -> Option<&mut Bundle> {
        let state = &self.ports[port as usize];
        state.is_bundle.then(|| &mut self.bundles[state.channel as usize])
    }

    /// Positions in the kernel's channels.
    #[inline]
    pub(super) fn channels_at(&self, port: u32) -> &[u32] {
        self.bundle(port)
            .map_or(std::slice::from_ref(&self.ports[port as usize].channel), |bundle| &bundle.channels)
    }

    pub(super) fn channels_at_mut(&mut self, port: u32) -> &mut Vec<u32> {
        let state = &mut self.ports[port as usize];
        if !std::mem::replace(&mut state.is_bundle, true) {
            let only = std::mem::replace(&mut state.channel, self.bundles.len() as u32);
            self.bundles.push(Bundle { channels: vec![only], fan: None, arrivals: None });
        }
        &mut self.bundles[state.channel as usize].channels
    }

    /// Gives a port its next channel, and returns the port and that channel's number.
    pub(super) fn attach(&mut self, pid: Pid, name: PortId, side: Side, channel: u32) -> (u32, u32) {
        let (mut last, mut count) = (None, 0);
        let known = self.listed_ports(pid).take(SEARCHED).find(|&port| {
            (last, count) = (Some(port), count + 1);
            self.ports[port as usize].name == name
        });
        if let Some(port) = known.or_else(|| self.further_ports.get(&(pid, name)).copied()) {
            let channels = self.channels_at_mut(port);
            channels.push(channel);
            return (port, channels.len() as u32 - 1);
        }
        let is_event = side == Side::Send && self.is_mapped(self.actor_of(pid), self.model.port_name(name));
        let port = self.ports.len() as u32;
        let link = last
            .map_or(&mut self.processes[pid as usize].first_port, |last| &mut self.ports[last as usize].next);
        let next = std::mem::replace(link, port);
        self.ports.push(PortState { name, next, channel, side, is_bundle: false, is_event, shortcut: None });
        if count == SEARCHED {
            self.further_ports.insert((pid, name), port);
        }
        (port, 0)
    }

    #[inline]
    pub fn port(&self, pid: Pid, text: &str) -> Result<Port> {
        let (name, lane) = split_lane(text);
        let index = self.search_ports(pid, name).ok_or_else(|| self.no_such_port(pid, name))?;
        Ok(Port { index, lane: lane.map_or(ALL_LANES, |lane| lane.min(ALL_LANES - 1)) })
    }

    /// The number of channels that a name stands for.
    pub fn width(&self, pid: Pid, text: &str) -> usize {
        let (name, lane) = split_lane(text);
        let width = self.search_ports(pid, name).map_or(0, |port| self.channels_at(port).len());
        lane.map_or(width, |lane| usize::from((lane as usize) < width))
    }

    #[inline(always)]
    pub(super) fn find_port(&self, pid: Pid, name: PortName) -> Result<Port> {
        match name {
            PortName::Text(text) => self.port(pid, text),
            PortName::Found(port) => Ok(port),
        }
    }

    /// The channel and the tag of the commonest port.
    #[inline(always)]
    pub(super) fn shortcut(&self, port: Port, side: Side) -> Option<(u32, u64)> {
        let state = &self.ports[port.index as usize];
        (state.shortcut == Some(side) && port.lane == ALL_LANES)
            .then(|| (state.channel, self.port_names[state.name as usize].1))
    }

    /// Call this whenever a port gains a channel.
    pub(super) fn review_form(&mut self, port: u32) {
        let state = &mut self.ports[port as usize];
        let is_local_rendezvous =
            |channel: &super::Channel| channel.peer().is_none() && channel.queue().is_none();
        let is_plain = !(state.is_event || state.is_bundle || self.is_rewirable_or_traced);
        state.shortcut =
            (is_plain && is_local_rendezvous(&self.channels[state.channel as usize])).then_some(state.side);
    }

    /// Tasks must not take them.
    pub(super) fn close_shortcuts(&mut self, pid: Pid) {
        self.ports_of(pid).into_iter().for_each(|port| self.ports[port as usize].shortcut = None);
    }

    /// Whether an operation on this port needs no [`super::request::Request`] kept for it.
    #[inline]
    pub(super) fn is_direct(&self, port: u32) -> bool {
        !self.ports[port as usize].is_event && !self.is_rewirable_or_traced
    }

    /// The one channel that a port stands for, if an operation can go straight to it.
    #[inline(always)]
    pub(super) fn sole_channel(&self, port: Port, side: Side) -> Option<u32> {
        let state = &self.ports[port.index as usize];
        match (state.is_bundle, port.lane) {
            _ if state.side != side || !self.is_direct(port.index) => None,
            (false, 0 | ALL_LANES) => Some(state.channel),
            _ => self.channels_at(port.index).get(port.lane as usize).copied(),
        }
    }

    /// The channel that a port stands for, if it names one.
    #[inline]
    pub(super) fn only_channel(&self, port: Port, side: Side) -> Result<Option<u32>> {
        match port.lane {
            _ if self.ports[port.index as usize].side != side => Err(self.misused(port, side)),
            ALL_LANES => Ok(None),
            lane => self
                .channels_at(port.index)
                .get(lane as usize)
                .map(|&only| Some(only))
                .ok_or_else(|| self.misused(port, side)),
        }
    }

    pub fn output(&self, pid: Pid, text: &str) -> Result<Port> {
        let port = self.port(pid, text)?;
        self.only_channel(port, Side::Send).map(|_| port)
    }

    /// The inputs that have a channel and that users can name, with their widths, in the order of their names.
    pub fn inputs(&self, pid: Pid) -> impl Iterator<Item = (&Arc<str>, Port, usize)> {
        self.ports_of(pid).into_iter().filter_map(|index| {
            let (name, width) = (self.port_name(index), self.channels_at(index).len());
            let counts =
                self.ports[index as usize].side == Side::Recv && width > 0 && !name.starts_with(HIDDEN);
            counts.then_some((name, Port::whole(index), width))
        })
    }

    #[cold]
    fn misused(&self, port: Port, side: Side) -> Error {
        let (name, actual, channels) =
            (self.port_name(port.index), self.ports[port.index as usize].side, self.channels_at(port.index));
        match (side, actual) {
            (Side::Send, Side::Recv) => {
                anyhow!("cannot send on `{name}`, which is an input (a channel's `to`)")
            }
            (Side::Recv, Side::Send) => {
                anyhow!("cannot receive on `{name}`, which is an output (a channel's `from`)")
            }
            _ => anyhow!(
                "port `{name}` has no channel {}; it has {}, numbered from 0",
                port.lane,
                channels.len()
            ),
        }
    }

    #[cold]
    fn no_such_port(&self, pid: Pid, name: &str) -> Error {
        let names = self.ports_of(pid).into_iter().map(|port| &**self.port_name(port));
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
