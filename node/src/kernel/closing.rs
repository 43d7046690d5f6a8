//! What is left when a run ends: who waits for whom, and each actor's figures.

use tryst_common::model::Side;
use tryst_common::results::{Closing, Wait};
use tryst_common::stats::Statistic;

use super::channel::Offer;
use super::process::State;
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
        let (mut operations, mut on) = (Vec::new(), Vec::new());
        // A port that has lost its channels is known only from what was asked of it.
        let requested: Vec<_> = match (process.state, &process.extra) {
            (State::Choosing, Some(extra)) => {
                extra.offers.open.iter().map(|branch| branch.request.port).collect()
            }
            (State::Communicating, Some(extra)) => extra.request.iter().map(|request| request.port).collect(),
            _ => Vec::new(),
        };
        for (id, port) in process.ports.iter().map(|&id| (id, &self.ports[id as usize])) {
            let channels = port.channels.iter().map(|&index| &self.channels[index as usize]);
            let offered: Vec<_> =
                channels.enumerate().filter(|(_, c)| c.end(port.side).offer != Offer::None).collect();
            on.extend(offered.iter().map(|(_, channel)| channel.end(port.side.other()).actor));
            let verb = if port.side == Side::Send { "send" } else { "recv" };
            if offered.len() == port.channels.len() && (!offered.is_empty() || requested.contains(&id)) {
                operations.push(format!("{verb} {}", port.name));
            } else {
                operations.extend(offered.iter().map(|(lane, _)| format!("{verb} {}[{lane}]", port.name)));
            }
        }
        let only_timeout = process.state == State::Choosing && requested.is_empty();
        let operation = operations.join(joint);
        (!only_timeout).then_some(Wait {
            actor: process.actor,
            operation,
            on,
            idle: process.idle,
            location: None,
        })
    }

    pub fn close(&mut self) -> Closing {
        let lines = self.news.take().map(|news| news.lines).unwrap_or_default();
        let mut closing = Closing { lines, tally: self.tally, ..Closing::default() };
        for process in &mut self.processes {
            let actor = process.actor;
            closing.histories.push((actor, process.history));
            let Some(extra) = process.extra.take() else { continue };
            closing
                .stats
                .extend(extra.samples.into_iter().map(|(name, all)| (actor, name, Statistic::Samples(all))));
            closing
                .stats
                .extend(extra.levels.into_iter().map(|(name, level)| (actor, name, Statistic::Level(level))));
        }
        closing
    }
}
