//! Who is to blame when a channel's backlog grows too long, or the node passes its cap on memory.
//! All weights are rough, and in bytes.

use std::collections::BTreeMap;

use tryst_common::model::Side;
use tryst_common::results::Failure;

use super::Kernel;
use crate::kernel::ids::{ChannelIndex, Pid};

/// What an actor can hold memory for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Script,
    Stores,
    Statistics,
}

/// What the actors of one group hold for one use.
#[derive(Default)]
struct Share {
    weight: usize,
    actors: usize,
    /// The most that one of them holds, and which that is.
    heaviest: (usize, Pid),
}

impl Kernel {
    #[inline(always)]
    pub(super) fn has_overlong_backlog(&self) -> bool {
        self.channels.has_suspects() && !self.channels.overlong(self.instant.time).is_empty()
    }

    /// In a round: fails the run if too many values wait in a channel.
    #[inline(always)]
    pub(super) fn judge_backlogs(&mut self) {
        if self.channels.has_suspects() {
            self.blame_for_backlogs();
        }
    }

    #[cold]
    fn blame_for_backlogs(&mut self) {
        for index in self.channels.overlong(self.instant.time) {
            let (longest, port) = (self.channels.longest_backlog(), self.name_end(index, Side::Recv));
            let problem = format!(
                "more than {longest} of its values wait at `{port}`; send fewer, receive faster, or give the channel a `capacity`"
            );
            self.blame_sender(index, &problem);
        }
    }

    /// Fails the run if a link's sender has sent the limit's number of values before the first could arrive.
    #[cold]
    pub(super) fn check_for_flood(&mut self, index: ChannelIndex) {
        let (now, longest) = (self.instant.time, self.channels.longest_backlog());
        if self.channels[index].queue_mut().is_some_and(|queue| queue.check_for_flood(now, longest)) {
            let port = self.name_end(index, Side::Send);
            let problem = format!(
                "it sent {longest} values on `{port}` before the first could arrive; does a loop lack a `delay`?"
            );
            self.blame_sender(index, &problem);
        }
    }

    /// The sender may be on another node, so it is not stopped: it goes on until quiescence.
    fn blame_sender(&mut self, index: ChannelIndex, problem: &str) {
        let actor = self.actor_at(&self.channels[index], Side::Send);
        let message = format!("{}: {problem}", self.model.group_of(actor).declared);
        Failure { stamp: u64::MAX, actor, message }.keep_first(&mut self.outbox.ladder_input().failure);
    }

    /// As in `sink.in`. Of an end on another node, only the actor is known.
    fn name_end(&self, index: ChannelIndex, side: Side) -> String {
        let channel = &self.channels[index];
        let actor = self.model.name(self.actor_at(channel, side));
        if channel.is_local(side) {
            format!("{actor}.{}", self.ports.name(channel.port(side)))
        } else {
            actor
        }
    }

    /// Whether the values in this node's channels have passed the cap on memory.
    #[inline]
    pub(crate) fn holds_too_much(&self) -> bool {
        self.channels.holds_too_much()
    }

    /// Names what holds most memory, if that weighs at least `least`. If it is statistics, they are dropped.
    /// `scripts` has the weight of each process's script.
    pub(crate) fn blame_for_memory(&mut self, scripts: Vec<(Pid, usize)>, least: usize) -> Option<String> {
        let in_channels = self.channels.weight();
        let largest = self.largest_share(scripts).filter(|(_, share)| share.weight >= least.max(in_channels));
        let Some((purpose, share)) = largest else {
            let index = self.channels.heaviest().filter(|_| in_channels >= least)?;
            let [from, to] = [Side::Send, Side::Recv].map(|side| self.name_end(index, side));
            return Some(format!("the values on their way from `{from}` to `{to}`"));
        };
        let (most, heaviest) = share.heaviest;
        let mut owners = format!("`{}`", self.model.name(self.actor_of(heaviest)));
        if most < share.weight / 2 {
            owners += &format!(" and {} like it", share.actors - 1);
        }
        self.statistics.set_dropped(purpose == Use::Statistics);
        Some(match purpose {
            Use::Script => format!("the script of {owners}"),
            Use::Stores => format!("the items in the stores of {owners}"),
            Use::Statistics => format!("the many statistics of {owners}, which are dropped"),
        })
    }

    fn largest_share(&self, scripts: Vec<(Pid, usize)>) -> Option<(Use, Share)> {
        let scripts = scripts.into_iter().map(|(pid, weight)| (pid, Use::Script, weight));
        let others = (0..self.processes.count()).flat_map(|pid| {
            let in_stores = self.store_weights.get(pid).copied().unwrap_or(0);
            [(pid, Use::Stores, in_stores), (pid, Use::Statistics, self.statistics.weight(pid, &self.model))]
        });
        let mut shares = BTreeMap::<_, Share>::new();
        for (pid, purpose, weight) in scripts.chain(others).filter(|&(.., weight)| weight > 0) {
            let share = shares.entry((self.model.actor(self.actor_of(pid)).group, purpose)).or_default();
            share.weight += weight;
            share.actors += 1;
            share.heaviest = share.heaviest.max((weight, pid));
        }
        shares.into_iter().max_by_key(|(_, share)| share.weight).map(|((_, purpose), share)| (purpose, share))
    }
}
