//! Limits on the values that channels hold.
//!
//! How long a backlog gets between quiescences depends on who runs first. So a receiver's is judged in
//! a round, and a link's sender counts only what cannot have arrived. Their weight is a matter of
//! memory: it aborts a run, and is no part of a result.

use tryst_common::model::{Side, UNBOUNDED};
use tryst_common::results::Failure;

use super::channel::{Held, Queue};
use super::process::NOBODY;
use super::{Kernel, Parcel};

#[derive(Default)]
pub(super) struct Backlogs {
    /// The model's limit on one channel's.
    longest: usize,
    /// Every channel that may be over that.
    suspects: Vec<u32>,
    /// In bytes, roughly: all that this node's channels hold, and the most that they may.
    pub weight: usize,
    cap: usize,
}

impl Backlogs {
    pub fn new(longest: u32, cap: usize) -> Self {
        Self { longest: longest as usize, cap, ..Self::default() }
    }
}

impl Queue {
    /// Its slots, full or not, and what its values point to.
    pub fn weight(&self) -> usize {
        let outside = self.values.iter().filter_map(|held| held.value.outside_weight());
        self.values.capacity() * size_of::<Held>() + outside.sum::<usize>()
    }
}

impl Kernel {
    /// Call this before a queue gains the value.
    #[inline(always)]
    pub(super) fn make_room(&mut self, index: u32, number: usize, value: &Parcel) {
        let (queue, outside) = (&self.queues[number], value.outside_weight());
        if queue.values.len() >= queue.unremarkable || outside.is_some() {
            self.grow(index, number, outside.unwrap_or(0));
        }
    }

    #[inline(never)]
    fn grow(&mut self, index: u32, number: usize, outside: usize) {
        let (queue, backlogs) = (&mut self.queues[number], &mut self.backlogs);
        let slots = queue.values.capacity();
        queue.values.reserve(1);
        queue.unremarkable = queue.values.capacity().min(backlogs.longest);
        backlogs.weight += (queue.values.capacity() - slots) * size_of::<Held>() + outside;
        let is_suspect = queue.values.len() >= backlogs.longest && queue.capacity == UNBOUNDED;
        if is_suspect && !backlogs.suspects.contains(&index) {
            backlogs.suspects.push(index);
        }
        // The processes pause, so that the executor soon sees it.
        self.congested |= self.holds_too_much();
    }

    #[inline]
    pub fn holds_too_much(&self) -> bool {
        self.backlogs.weight > self.backlogs.cap
    }

    /// The channel whose values weigh most, for a message.
    pub fn heaviest_channel(&self) -> Option<String> {
        let weight = |&index: &u32| self.queue_of(index).map(Queue::weight);
        let index = (0..self.channels.len() as u32).max_by_key(weight)?;
        let [from, to] = [Side::Send, Side::Recv].map(|side| self.name_end(index, side));
        Some(format!("from `{from}` to `{to}`"))
    }

    fn queue_of(&self, index: u32) -> Option<&Queue> {
        self.channels[index as usize].queue().map(|number| &self.queues[number])
    }

    /// The port of an end on another node is not known here.
    fn name_end(&self, index: u32, side: Side) -> String {
        let channel = &self.channels[index as usize];
        let actor = self.model.name(self.actor_at(channel, side));
        match channel.pids[side] {
            NOBODY => actor,
            _ => format!("{actor}.{}", self.port_name(channel.ports[side])),
        }
    }

    fn is_overlong(&self, index: u32) -> bool {
        let first_too_many = self.queue_of(index).and_then(|queue| queue.values.get(self.backlogs.longest));
        first_too_many.is_some_and(|held| held.ready_since.time <= self.instant.time)
    }

    #[cold]
    fn overlong_channels(&self) -> Vec<u32> {
        self.backlogs.suspects.iter().copied().filter(|&index| self.is_overlong(index)).collect()
    }

    #[inline(always)]
    pub(super) fn has_overlong_backlog(&self) -> bool {
        !self.backlogs.suspects.is_empty() && !self.overlong_channels().is_empty()
    }

    #[inline(always)]
    pub(super) fn judge_backlogs(&mut self) {
        if !self.backlogs.suspects.is_empty() {
            self.judge_suspects();
        }
    }

    #[cold]
    fn judge_suspects(&mut self) {
        for index in self.overlong_channels() {
            let (longest, port) = (self.backlogs.longest, self.name_end(index, Side::Recv));
            let problem = format!(
                "more than {longest} of its values wait at `{port}`; send fewer, receive faster, or give the channel a `capacity`"
            );
            self.blame_sender(index, &problem);
        }
    }

    /// For a send that makes up the limit's number since the last that was judged.
    #[cold]
    pub(super) fn judge_flight(&mut self, index: u32, number: usize) {
        let (queue, now) = (&mut self.queues[number], self.instant.time);
        let elapsed = now - std::mem::replace(&mut queue.judged_at, now);
        queue.next_judged += self.backlogs.longest as u64;
        if elapsed < queue.latency {
            let (longest, port) = (self.backlogs.longest, self.name_end(index, Side::Send));
            let problem = format!(
                "it sent {longest} values on `{port}` before the first could arrive; does a loop lack a `delay`?"
            );
            self.blame_sender(index, &problem);
        }
    }

    /// It goes on until quiescence, since it may be on another node.
    fn blame_sender(&mut self, index: u32, problem: &str) {
        let actor = self.actor_at(&self.channels[index as usize], Side::Send);
        let message = format!("{}: {problem}", self.model.group_of(actor).declared);
        Failure { stamp: u64::MAX, actor, message }.keep_first(&mut self.ladder_input().failure);
    }
}
