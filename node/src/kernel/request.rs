//! What a process wants of one port, in a form that outlasts a wait for an event or a topology change.

use anyhow::{Result, ensure};
use smallvec::SmallVec;
use tryst_common::model::Side;
use tryst_common::time::END_OF_TIME;
use tryst_common::value::Value;

use super::process::State;
use super::{Kernel, Pid, Port, PortName};

#[derive(Clone)]
pub(super) struct Request {
    pub port: u32,
    /// One of the port's channels, or `None` for whichever it has.
    pub only: Option<u32>,
    pub value: Value,
    /// The value, sent or received, is a list with an item for each channel.
    pub itemised: bool,
    /// If it is a send on a mapped port: its event has been notified.
    pub is_paid: bool,
    /// It stands for the tasks that each wait for one of the port's channels.
    pub is_masked: bool,
}

impl Request {
    pub fn new(port: u32, only: Option<u32>, value: Value) -> Self {
        Self { port, only, value, itemised: false, is_paid: false, is_masked: false }
    }
}

impl Kernel {
    #[inline]
    pub(super) fn request(&self, pid: Pid, name: PortName, side: Side, value: Value) -> Result<Request> {
        let port = self.find_port(pid, name)?;
        let request = Request::new(port.index, self.only_channel(port, side)?, value);
        request.value.check_limits()?;
        let time_left = END_OF_TIME - self.instant.time;
        if side == Side::Send && self.longest_latency > time_left {
            let mut queues =
                self.channels_of(&request).iter().filter_map(|&c| self.channels[c as usize].queue());
            ensure!(
                queues.all(|queue| self.queues[queue].latency <= time_left),
                "a value would arrive after the last model time; set a coarser `resolution` in [model]"
            );
        }
        Ok(request)
    }

    #[inline]
    pub(super) fn channels_of<'a>(&'a self, request: &'a Request) -> &'a [u32] {
        match &request.only {
            Some(only) if self.channels[*only as usize].is_removed => &[],
            Some(only) => std::slice::from_ref(only),
            None => self.channels_at(request.port),
        }
    }

    #[inline]
    pub(super) fn needs_event(&self, request: &Request) -> bool {
        self.ports[request.port as usize].is_event && !request.is_paid
    }

    /// Begins a plain operation. A send on a port that the mapping names is an event first.
    #[inline]
    pub(super) fn pursue(&mut self, pid: Pid, request: Request) -> Result<()> {
        if self.needs_event(&request) {
            return self.propose_send(pid, request);
        }
        self.carry_out(pid, request, &[]);
        Ok(())
    }

    /// Blocks a process until each of the request's channels, but for those `served`, has had a transfer.
    #[inline]
    pub(super) fn carry_out(&mut self, pid: Pid, request: Request, served: &[u32]) {
        let mut channels = SmallVec::<[u32; 4]>::from_slice(self.channels_of(&request));
        channels.retain(|channel| served.binary_search(channel).is_err());
        if self.is_traced() {
            self.trace_operation(pid, self.describe_request(request.port, request.only).into());
        }
        let tag = self.tag(request.port);
        let (side, process) = (self.ports[request.port as usize].side, &mut self.processes[pid as usize]);
        process.lane = channels.first().map_or(0, |&first| self.channels[first as usize].lanes[side]);
        process.note(tag.wrapping_add(process.lane.into()));
        process.state =
            if request.itemised && side == Side::Recv { State::Gathering } else { State::Communicating };
        process.outstanding = channels.len() as u32;
        let stamp = process.stamp;
        if self.is_rewirable {
            process.extra().request = Some(request.clone());
        }
        for channel in channels {
            let value = match request.value.as_table().filter(|_| request.itemised) {
                Some(items) => items
                    .at(self.channels[channel as usize].lanes[side] as i64 + 1)
                    .cloned()
                    .unwrap_or_default(),
                None => request.value.clone(),
            };
            self.offer_firmly(channel, side, stamp, value.into());
        }
    }

    /// Receives on several ports, each of one channel, in whatever order their values come. A
    /// topology change ends the wait early.
    pub fn gather(&mut self, pid: Pid, ports: &[Port]) {
        self.trace_operation(pid, "take inputs".into());
        let process = self.process_mut(pid);
        (process.state, process.outstanding) = (State::Gathering, ports.len() as u32);
        process.extra().request = None;
        let stamp = process.stamp;
        for port in ports {
            let tag = self.tag(port.index);
            self.processes[pid as usize].note(tag);
            self.offer_firmly(self.channels_at(port.index)[0], Side::Recv, stamp, Value::Nil.into());
        }
    }

    /// What was gathered: each value with its port and its channel's number.
    pub fn take_gathered(&mut self, pid: Pid) -> impl Iterator<Item = (Port, u32, Value)> {
        std::mem::take(&mut self.process_mut(pid).extra().gathered).into_iter().map(|(channel, value)| {
            let channel = &self.channels[channel as usize];
            (Port::whole(channel.ports[Side::Recv]), channel.lanes[Side::Recv], value)
        })
    }
}
