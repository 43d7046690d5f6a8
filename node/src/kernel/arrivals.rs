//! `available`: how many values have arrived on a port's links. A port of several keeps count, so that
//! asking does not cost more as they grow many.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::{Result, anyhow};
use smallvec::SmallVec;
use tryst_common::model::Side;
use tryst_common::time::Ticks;

use super::{Kernel, Pid, PortName};

#[derive(Default)]
pub(super) struct Arrivals {
    /// The values that its links hold, whether they have arrived or not.
    held: usize,
    /// When values arrive. A time stays for a while after it has come.
    coming: BinaryHeap<Reverse<Ticks>>,
}

impl Arrivals {
    fn arrived(&mut self, now: Ticks) -> usize {
        self.forget_up_to(now);
        self.held - self.coming.len()
    }

    fn add(&mut self, arrival: Ticks, now: Ticks) {
        self.held += 1;
        self.coming.push(Reverse(arrival));
        self.forget_up_to(now);
    }

    fn forget_up_to(&mut self, now: Ticks) {
        while self.coming.peek().is_some_and(|&Reverse(time)| time <= now) {
            self.coming.pop();
        }
    }
}

impl Kernel {
    /// How many values have arrived on a port's links, and not been received.
    pub fn available(&mut self, pid: Pid, name: PortName) -> Result<usize> {
        let (request, now) = (self.request(pid, name, Side::Recv, Default::default())?, self.instant.time);
        let is_counted = request.only.is_none() && self.bundle(request.port).is_some();
        if is_counted && let Some(arrivals) = self.arrivals_at(request.port) {
            return Ok(arrivals.arrived(now));
        }
        let links: Option<SmallVec<[_; 1]>> =
            self.channels_of(&request).iter().map(|&index| self.link(index)).collect();
        let links = links.ok_or_else(|| {
            let port = self.port_name(request.port);
            anyhow!("`available` needs links, as only their values cannot still come at this time; give the channel to `{port}` a `latency`, or use `choose` with `timeout = 0`")
        })?;
        if is_counted {
            self.start_counting(request.port, &links);
        }
        let arrived =
            |link: usize| self.queues[link].values.partition_point(|held| held.ready_since.time <= now);
        Ok(links.into_iter().map(arrived).sum())
    }

    /// If a channel is a link, its position in the kernel's `queues`.
    fn link(&self, index: u32) -> Option<usize> {
        self.channels[index as usize].queue().filter(|&queue| self.queues[queue].latency > 0)
    }

    fn arrivals_at(&mut self, port: u32) -> Option<&mut Arrivals> {
        self.bundle_mut(port)?.arrivals.as_deref_mut()
    }

    fn start_counting(&mut self, port: u32, links: &[usize]) {
        let mut arrivals = Box::<Arrivals>::default();
        for &link in links {
            let queue = &mut self.queues[link];
            queue.is_counted = true;
            queue.values.iter().for_each(|held| arrivals.add(held.ready_since.time, self.instant.time));
        }
        if let Some(bundle) = self.bundle_mut(port) {
            bundle.arrivals = Some(arrivals);
        }
    }

    /// The next `available` counts anew.
    pub(super) fn stop_counting(&mut self, port: u32) {
        if let Some(bundle) = self.bundle_mut(port) {
            bundle.arrivals = None;
        }
    }

    /// An input has gained a channel.
    pub(super) fn count_new_link(&mut self, port: u32, index: u32) {
        match self.link(index) {
            Some(link) => self.queues[link].is_counted = self.arrivals_at(port).is_some(),
            None => self.stop_counting(port),
        }
    }

    /// For a link that is counted.
    #[inline(never)]
    pub(super) fn count_sent(&mut self, index: u32, arrival: Ticks) {
        let now = self.instant.time;
        if let Some(arrivals) = self.arrivals_at(self.channels[index as usize].ports[Side::Recv]) {
            arrivals.add(arrival, now);
        }
    }

    /// For a link that is counted.
    #[inline(never)]
    pub(super) fn count_received(&mut self, index: u32) {
        if let Some(arrivals) = self.arrivals_at(self.channels[index as usize].ports[Side::Recv]) {
            arrivals.held -= 1;
        }
    }
}
