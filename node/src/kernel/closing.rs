//! What is left when a run ends: who waits for whom, and each actor's figures.

use std::mem::take;

use tryst_common::model::{ChannelId, Side, USED_ANSWERS};
use tryst_common::results::{Closing, Cutoff, Wait};
use tryst_common::stats::Statistic;

use super::channel::Offer;
use super::process::{NOBODY, State};
use super::{Kernel, Pid};

impl Kernel {
    /// What a process waits for, if that is another actor.
    pub fn wait_of(&self, pid: Pid) -> Option<Wait> {
        let process = self.process(pid);
        let joint = match process.state {
            State::Communicating | State::Gathering => " and ",
            State::Choosing | State::Proposing => " or ",
            _ => return None,
        };
        let (mut operations, mut on) = self.describe_tasks(pid);
        let has_events = process.extra.as_ref().is_some_and(|extra| !extra.offers.events.is_empty());
        let has_others = has_events || !operations.is_empty();
        // A port that has lost its channels is known only from what was asked of it.
        let requested: Vec<_> = match (process.state, &process.extra) {
            (State::Choosing, Some(extra)) => {
                extra.offers.open.iter().map(|branch| branch.request.port).collect()
            }
            (State::Communicating, Some(extra)) => extra.request.iter().map(|request| request.port).collect(),
            _ => Vec::new(),
        };
        for port in
            self.ports_of(pid).into_iter().filter(|&port| !self.port_name(port).starts_with(USED_ANSWERS))
        {
            let (side, name, channels) =
                (self.ports[port as usize].side, self.port_name(port), self.channels_at(port));
            let offered: Vec<_> = channels
                .iter()
                .enumerate()
                .filter(|&(_, &index)| self.offer_at(index, side) != Offer::None)
                .collect();
            on.extend(
                offered
                    .iter()
                    .map(|&(_, &index)| self.actor_at(&self.channels[index as usize], side.other())),
            );
            let verb = if side == Side::Send { "send" } else { "recv" };
            if offered.len() == channels.len() && (!offered.is_empty() || requested.contains(&port)) {
                operations.push(format!("{verb} {name}"));
            } else {
                operations.extend(offered.iter().map(|(lane, _)| format!("{verb} {name}[{lane}]")));
            }
        }
        let only_timeout = process.state == State::Choosing && requested.is_empty() && !has_others;
        let operation = operations.join(joint);
        (!only_timeout).then_some(Wait {
            actor: process.actor,
            operation,
            on,
            idle: process.idle,
            location: None,
            needs: Vec::new(),
        })
    }

    /// Adds a process's unfinished work to its statistics.
    pub fn reckon(&mut self, pid: Pid, cutoff: Cutoff) {
        if let Some(reckoning) = self.process_mut(pid).extra.as_mut().and_then(|extra| extra.reckoning.take())
        {
            reckoning(self, pid, cutoff);
        }
        self.reckon_resources(pid, cutoff);
    }

    /// How many values each channel has brought to this node.
    pub fn traffic(&self) -> Vec<(ChannelId, u64)> {
        let own = self.channels.iter().filter(|channel| channel.pids[Side::Recv] != NOBODY);
        own.map(|channel| (channel.id, channel.transfers)).collect()
    }

    pub fn close(&mut self) -> Closing {
        self.close_timeline();
        let mut closing = Closing { lines: self.take_lines(), tally: self.tally, ..Closing::default() };
        closing.totals = self.level_totals.whole();
        closing.total_changes = self.take_total_changes();
        closing.histories = self.processes.iter().map(|process| (process.actor, process.history)).collect();
        for process in self.processes.iter_mut() {
            let Some(extra) = process.extra.take() else { continue };
            for (name, position) in extra.samples {
                let all = take(&mut self.samples[position as usize]);
                closing.stats.extend(all.is_shown().then_some((
                    process.actor,
                    name,
                    Statistic::Samples(all),
                )));
            }
            for (name, position) in extra.levels {
                let level = take(&mut self.levels[position as usize]);
                closing.stats.extend((level.is_set).then_some((
                    process.actor,
                    name,
                    Statistic::Level(level),
                )));
            }
        }
        closing
    }
}
