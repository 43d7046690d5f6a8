//! What an actor can ask about its ports without waiting.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use tryst_common::habits::Habit;
use tryst_common::model::{ActorId, Behaviour, Side};
use tryst_common::value::Value;

use super::Kernel;
use crate::kernel::channels::{FirstPorts, Port, PortName};
use crate::kernel::ids::{ChannelIndex, Pid, PortIndex};

impl Kernel {
    /// Looks up a name such as `in` or `in[2]`.
    #[inline]
    pub fn port(&self, pid: Pid, text: &str) -> Result<Port> {
        self.ports.parse(pid, text)
    }

    /// As [`Self::port`], for a port that must be an output.
    pub(crate) fn output(&self, pid: Pid, text: &str) -> Result<Port> {
        let port = self.port(pid, text)?;
        self.ports.named_channel(port, Side::Send)?;
        Ok(port)
    }

    /// The inputs that have a channel and that users can name, with their widths, in the order of their names.
    pub(crate) fn inputs(&self, pid: Pid) -> impl Iterator<Item = (&Arc<str>, Port, usize)> {
        self.ports.inputs(pid)
    }

    /// The process's input, if it has just one and can never get another.
    #[inline]
    pub(crate) fn only_input(&self, pid: Pid) -> Option<(Arc<str>, Port)> {
        self.ports.only_input(pid).filter(|_| !self.topology.is_rewirable())
    }

    pub(crate) fn has_ports(&self, pid: Pid) -> bool {
        self.shown_first_ports(pid).map_or_else(|| self.ports.has_any(pid), |first| !first.is_empty())
    }

    /// The number of channels that a name stands for.
    pub fn width(&self, pid: Pid, text: &str) -> usize {
        self.shown_first_ports(pid).map_or_else(|| self.ports.width(pid, text), |first| first.width(text))
    }

    /// The names of the inputs that have a channel, sorted.
    pub fn input_names(&self, pid: Pid) -> Vec<String> {
        let present = || self.inputs(pid).map(|(name, ..)| name.to_string()).collect();
        self.shown_first_ports(pid).map_or_else(present, FirstPorts::input_names)
    }

    #[inline]
    fn shown_first_ports(&self, pid: Pid) -> Option<&FirstPorts> {
        if self.topology.shows_first_ports { self.topology.first_ports.get(&pid) } else { None }
    }

    /// Says whether questions about ports come from a restored actor that is setting itself up.
    pub(crate) fn show_first_ports(&mut self, is_setting_up: bool) {
        self.topology.shows_first_ports = is_setting_up;
    }

    /// Call this before a change to a process's ports. A script needs no copy, as it is saved with all that it has read.
    pub(super) fn keep_first_ports(&mut self, pid: Pid) {
        let has_started = self.is_under_way(pid) && self.is_waiting(pid);
        if has_started && !matches!(self.model.group_of(self.actor_of(pid)).behaviour, Behaviour::Script(_)) {
            self.topology.first_ports.entry(pid).or_insert_with(|| FirstPorts::copy(&self.ports, pid));
        }
    }

    /// The actor at the far end of each of a port's channels.
    pub(crate) fn partners_at(&self, port: Port) -> Vec<ActorId> {
        let far = self.ports.side(port.index()).other();
        self.ports
            .channels(port.index())
            .iter()
            .map(|&index| self.actor_at(&self.channels[index], far))
            .collect()
    }

    /// How many values have arrived on a port's links, and not been received.
    pub fn available(&mut self, pid: Pid, name: PortName) -> Result<usize> {
        let request = self.request(pid, name, Side::Recv, Value::Nil)?;
        self.channels.available(&request, &self.ports, self.instant.time).ok_or_else(|| {
            let port = self.ports.name(request.port);
            anyhow!("`available` needs links, as only their values cannot still come at this time; give the channel to `{port}` a `latency`, or use `choose` with `timeout = 0`")
        })
    }

    /// How many values an input's buffers hold. Only at quiescence is that the same on every placement.
    pub(crate) fn backlog(&self, port: Port) -> usize {
        self.note_habit(Habit::HasPrecedence);
        if self.ports.side(port.index()) == Side::Send {
            return 0;
        }
        let queues =
            self.ports.channels(port.index()).iter().filter_map(|&index| self.channels[index].queue());
        queues.map(|queue| queue.values().len()).sum()
    }

    /// As in `send out` or `recv in[2]`.
    pub(super) fn describe_request(&self, port: PortIndex, only: Option<ChannelIndex>) -> String {
        let side = self.ports.side(port);
        let verb = if side == Side::Send { "send" } else { "recv" };
        format!("{verb} {}", self.ports.describe(port, only.map(|index| self.channels[index].number(side))))
    }
}
