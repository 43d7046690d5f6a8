//! Tells the tracer what happens, in a run that has a timeline.

use tryst_common::mapping::Name;
use tryst_common::model::Side;
use tryst_common::time::Ticks;

use super::Kernel;
use crate::kernel::ids::{ChannelIndex, Pid};
use crate::kernel::output::{Figure, Tracing, Transfer};

/// How many of a choice's branches the timeline names.
const NAMED_BRANCHES: usize = 4;

impl Kernel {
    /// Whether the run has a timeline.
    #[inline(always)]
    pub(crate) fn is_traced(&self) -> bool {
        self.tracer.is_some()
    }

    #[inline(always)]
    pub(super) fn tracing(&mut self) -> Option<Tracing<'_>> {
        Some(Tracing {
            tracer: self.tracer.as_mut()?,
            model: &self.model,
            instant: &self.instant,
            processes: &self.processes,
            events: &self.events,
            outbox: &mut self.outbox,
        })
    }

    /// A process may have begun to wait. `is_cost` says that a delay is the cost of an event.
    #[inline]
    pub(crate) fn begin_span(&mut self, pid: Pid, is_cost: bool) {
        if let Some(mut tracing) = self.tracing() {
            tracing.begin_span(pid, is_cost);
        }
    }

    /// A process's wait is over, or takes another form.
    #[inline]
    pub(crate) fn end_span(&mut self, pid: Pid) {
        if let Some(mut tracing) = self.tracing() {
            tracing.end_span(pid);
        }
    }

    #[cold]
    pub(super) fn trace_operation(&mut self, pid: Pid, what: Name) {
        if let Some(mut tracing) = self.tracing() {
            tracing.operation(pid, what);
        }
    }

    #[cold]
    pub(super) fn trace_choice(&mut self, pid: Pid) {
        let branches = self.choices.open_branches(pid).iter().take(NAMED_BRANCHES);
        let words: Vec<_> =
            branches.map(|branch| self.describe_request(branch.request.port, branch.request.only)).collect();
        self.trace_operation(pid, format!("choose {}", words.join(" or ")).trim_end().into());
    }

    #[cold]
    pub(super) fn trace_figure(&mut self, pid: Pid, figure: Figure, value: f64) {
        if let Some(mut tracing) = self.tracing() {
            tracing.figure(pid, figure, value);
        }
    }

    /// The receiver of a buffer or a link is about to take the next value.
    #[cold]
    pub(super) fn trace_next_value(&mut self, index: ChannelIndex) {
        if let Some(queue) = self.channels[index].queue()
            && let Some(held) = queue.values().first()
        {
            let (sent, stamp, value) = (queue.sent_at(0), held.stamp, held.value.to_value());
            self.trace_transfer(index, sent, stamp, true);
            self.tell_receipt(index, stamp.saturating_sub(1), &value);
        }
    }

    /// The channel's receiver must be on this node.
    #[cold]
    pub(super) fn trace_transfer(&mut self, index: ChannelIndex, sent: Ticks, stamp: u64, is_received: bool) {
        let receiver = self.channels[index].pid(Side::Recv);
        if !self.tracing().is_some_and(|mut tracing| tracing.shows_transfer(receiver, sent)) {
            return;
        }
        let channel = &self.channels[index];
        let transfer = Transfer {
            is_received,
            channel: channel.id(),
            sender: self.actor_at(channel, Side::Send),
            receiver,
            port: self.ports.describe(channel.port(Side::Recv), Some(channel.number(Side::Recv))),
            sent,
            stamp,
        };
        if let Some(mut tracing) = self.tracing() {
            tracing.transfer(transfer);
        }
    }

    /// As the run ends: writes the waits under way, and the values that buffers and links still hold.
    pub(super) fn close_timeline(&mut self) {
        let Some(mut tracing) = self.tracing() else { return };
        tracing.close();
        let mut unreceived = Vec::new();
        for (index, channel) in self.channels.iter() {
            let Some(queue) = channel.queue() else { continue };
            for (position, held) in queue.values().iter().enumerate() {
                unreceived.push((index, queue.sent_at(position), held.stamp));
            }
        }
        for (index, sent, stamp) in unreceived {
            self.trace_transfer(index, sent, stamp, false);
        }
    }
}
