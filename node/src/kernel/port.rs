//! Ports: an actor's names for its channels.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use smallvec::SmallVec;
use tryst_common::model::Side;
use tryst_common::{hash, mistake};

use super::{Kernel, Pid};

/// A port, or one of its channels, found once so that a loop need not look up its name.
#[derive(Clone, Copy, Debug)]
pub struct Port {
    pub(super) index: u32,
    pub(super) lane: Option<u32>,
}

impl Port {
    /// The port's channel with this number, counted from 0.
    pub fn channel(self, number: usize) -> Self {
        Self { lane: Some(number.try_into().unwrap_or(u32::MAX)), ..self }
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

    /// Gives a port its next channel, and returns that channel's number.
    pub(super) fn attach(&mut self, pid: Pid, name: &Arc<str>, side: Side, channel: u32) -> u32 {
        let position = self.search_ports(pid, name).unwrap_or_else(|position| {
            self.processes[pid as usize].ports.insert(position, self.ports.len() as u32);
            let tag = hash::named(0, &**name);
            self.ports.push(PortState { name: name.clone(), side, tag, channels: SmallVec::new() });
            position
        });
        let channels = &mut self.ports[self.processes[pid as usize].ports[position] as usize].channels;
        channels.push(channel);
        channels.len() as u32 - 1
    }

    pub fn port(&self, pid: Pid, text: &str) -> Result<Port> {
        let (name, lane) = split_lane(text);
        let position = self.search_ports(pid, name).map_err(|_| self.no_such_port(pid, name))?;
        Ok(Port { index: self.process(pid).ports[position], lane })
    }

    /// The number of channels that a name stands for.
    pub fn width(&self, pid: Pid, text: &str) -> usize {
        let (name, lane) = split_lane(text);
        let Ok(position) = self.search_ports(pid, name) else { return 0 };
        let width = self.ports[self.process(pid).ports[position] as usize].channels.len();
        lane.map_or(width, |lane| usize::from((lane as usize) < width))
    }

    #[inline(always)]
    pub(super) fn lanes(&self, pid: Pid, name: PortName, side: Side) -> Result<Lanes> {
        let port = match name {
            PortName::Text(text) => self.port(pid, text)?,
            PortName::Found(port) => port,
        };
        let state = &self.ports[port.index as usize];
        let width = state.channels.len() as u32;
        match port.lane {
            None if state.side == side => Ok(Lanes { port: port.index, first: 0, count: width }),
            Some(lane) if state.side == side && lane < width => {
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
                port.lane.unwrap_or(0),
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
