//! Ports: an actor's names for its channels.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use smallvec::SmallVec;
use tryst_common::model::Side;
use tryst_common::{hash, mistake};

use super::channel::Channel;
use super::{Kernel, Pid};

/// A port, or one of its channels, found once so that a loop need not look up its name.
#[derive(Clone, Copy, Debug)]
pub struct Port {
    pub(super) index: u32,
    /// [`ALL_LANES`] for the whole port. Not an `Option`, so that a port fits one register.
    lane: u32,
}

const ALL_LANES: u32 = u32::MAX;

impl Port {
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

/// The channels that an operation may use: some lanes of one port.
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    pub port: u32,
    pub first: u32,
    pub count: u32,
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
            self.ports.push(PortState { name: name.clone(), side, tag, channels: SmallVec::new() });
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
        let PortState { side, tag, ref channels, .. } = self.ports[port as usize];
        let is_local_rendezvous = |channel: &Channel| channel.peer.is_none() && channel.queue.is_none();
        self.shortcuts.resize(self.ports.len(), None);
        self.shortcuts[port as usize] = match channels[..] {
            [channel] if is_local_rendezvous(&self.channels[channel as usize]) => {
                Some(Shortcut { tag, channel, side })
            }
            _ => None,
        };
    }

    #[inline(always)]
    pub(super) fn lanes(&self, pid: Pid, name: PortName, side: Side) -> Result<Lanes> {
        let port = self.find_port(pid, name)?;
        let state = &self.ports[port.index as usize];
        let width = state.channels.len() as u32;
        match port.lane {
            ALL_LANES if state.side == side => Ok(Lanes { port: port.index, first: 0, count: width }),
            lane if state.side == side && lane < width => {
                Ok(Lanes { port: port.index, first: lane, count: 1 })
            }
            _ => Err(self.misused(port, side)),
        }
    }

    #[inline]
    pub(super) fn channel_at(&self, port: u32, lane: u32) -> u32 {
        self.ports[port as usize].channels[lane as usize]
    }

    /// Stands for one channel of one port in a history.
    #[inline]
    pub(super) fn lane_tag(&self, port: u32, lane: u32) -> u64 {
        self.ports[port as usize].tag.wrapping_add(lane.into())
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
                "port `{name}` has no channel {}; its channels are numbered 0 to {}",
                port.lane,
                channels.len() - 1
            ),
        }
    }

    #[cold]
    fn no_such_port(&self, pid: Pid, name: &str) -> Error {
        let names = self.process(pid).ports.iter().map(|&port| &*self.ports[port as usize].name);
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
