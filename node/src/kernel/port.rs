//! Ports: an actor's names for its channels.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use smallvec::SmallVec;
use tryst_common::model::{HIDDEN, Side};
use tryst_common::{hash, mistake};

use super::channel::Channel;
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

pub(super) struct PortState {
    pub name: Arc<str>,
    pub side: Side,
    /// Stands for the name in histories.
    pub tag: u64,
    /// The mapping or the cost table names it, so each send is an event.
    pub is_event: bool,
    /// Positions in the kernel's channels.
    pub channels: SmallVec<[u32; 4]>,
}

/// The commonest port, which has one rendezvous with an actor on the same node, in few bytes.
#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    pub tag: u64,
    pub channel: u32,
    pub side: Side,
}

fn split_lane(text: &str) -> (&str, Option<u32>) {
    let indexed = || {
        let (name, number) = text.strip_suffix(']')?.split_once('[')?;
        Some((name, Some(number.parse().ok()?)))
    };
    indexed().unwrap_or((text, None))
}

impl Kernel {
    fn search_ports(&self, pid: Pid, name: &str) -> Result<usize, usize> {
        self.process(pid).ports.binary_search_by(|&port| (*self.ports[port as usize].name).cmp(name))
    }

    /// Gives a port its next channel, and returns the port and that channel's number.
    pub(super) fn attach(&mut self, pid: Pid, name: &Arc<str>, side: Side, channel: u32) -> (u32, u32) {
        let position = self.search_ports(pid, name).unwrap_or_else(|position| {
            self.processes[pid as usize].ports.insert(position, self.ports.len() as u32);
            let tag = hash::named(0, &**name);
            let is_event = side == Side::Send && self.is_mapped(self.actor_of(pid), name);
            self.ports.push(PortState { name: name.clone(), side, tag, is_event, channels: SmallVec::new() });
            position
        });
        let port = self.processes[pid as usize].ports[position];
        let channels = &mut self.ports[port as usize].channels;
        channels.push(channel);
        (port, channels.len() as u32 - 1)
    }

    pub fn port(&self, pid: Pid, text: &str) -> Result<Port> {
        let (name, lane) = split_lane(text);
        let position = self.search_ports(pid, name).map_err(|_| self.no_such_port(pid, name))?;
        Ok(Port {
            index: self.process(pid).ports[position],
            lane: lane.map_or(ALL_LANES, |lane| lane.min(ALL_LANES - 1)),
        })
    }

    /// The number of channels that a name stands for.
    pub fn width(&self, pid: Pid, text: &str) -> usize {
        let (name, lane) = split_lane(text);
        let Ok(position) = self.search_ports(pid, name) else { return 0 };
        let width = self.ports[self.process(pid).ports[position] as usize].channels.len();
        lane.map_or(width, |lane| usize::from((lane as usize) < width))
    }

    #[inline(always)]
    pub(super) fn find_port(&self, pid: Pid, name: PortName) -> Result<Port> {
        match name {
            PortName::Text(text) => self.port(pid, text),
            PortName::Found(port) => Ok(port),
        }
    }

    #[inline(always)]
    pub(super) fn shortcut(&self, port: Port, side: Side) -> Option<Shortcut> {
        self.shortcuts[port.index as usize].filter(|shortcut| shortcut.side == side && port.lane == ALL_LANES)
    }

    /// Call this whenever a port's channels change.
    pub(super) fn update_shortcut(&mut self, port: u32) {
        let PortState { side, tag, is_event, ref channels, .. } = self.ports[port as usize];
        let is_local_rendezvous = |channel: &Channel| channel.peer.is_none() && channel.queue.is_none();
        self.shortcuts.resize(self.ports.len(), None);
        self.shortcuts[port as usize] = match channels[..] {
            _ if is_event || self.is_rewirable => None,
            [channel] if is_local_rendezvous(&self.channels[channel as usize]) => {
                Some(Shortcut { tag, channel, side })
            }
            _ => None,
        };
    }

    /// The channel that a port stands for, if it names one.
    #[inline]
    pub(super) fn only_channel(&self, port: Port, side: Side) -> Result<Option<u32>> {
        let state = &self.ports[port.index as usize];
        match state.channels.get(port.lane as usize) {
            only if state.side == side && (only.is_some() || port.lane == ALL_LANES) => Ok(only.copied()),
            _ => Err(self.misused(port, side)),
        }
    }

    pub fn check_output(&self, pid: Pid, text: &str) -> Result<()> {
        self.only_channel(self.port(pid, text)?, Side::Send).map(drop)
    }

    /// The inputs that have a channel and that users can name, with their widths, in the order of their names.
    pub fn inputs(&self, pid: Pid) -> impl Iterator<Item = (&Arc<str>, Port, usize)> {
        self.process(pid).ports.iter().filter_map(|&index| {
            let PortState { name, side, channels, .. } = &self.ports[index as usize];
            let counts = *side == Side::Recv && !channels.is_empty() && !name.starts_with(HIDDEN);
            counts.then_some((name, Port::whole(index), channels.len()))
        })
    }

    #[cold]
    fn misused(&self, port: Port, side: Side) -> Error {
        let PortState { name, side: actual, channels, .. } = &self.ports[port.index as usize];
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
        let names = self.process(pid).ports.iter().map(|&port| &*self.ports[port as usize].name);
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
