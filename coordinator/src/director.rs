//! The coordinator's side of the protocol. Messages go in and come out; it does no network I/O.

use std::collections::VecDeque;
use std::io;
use std::mem::take;

use tryst_common::choice::Round;
use tryst_common::ladder::{Pending, Rung, earliest};
use tryst_common::model::{ActorId, NodeId};
use tryst_common::results::{Closing, Failure};
use tryst_common::time::Instant;
use tryst_common::wire::{
    Address, Census, ChannelEnd, Command, Decision, Message, News, NodeSet, Report, Setup,
};

use crate::metro::Solver;
use crate::outcome::{End, Ending, Outcome};
use crate::output::{Observer, Output};

/// A node's latest report.
#[derive(Default)]
struct Standing {
    census: Census,
    pending: Pending,
    crossing: Option<Round<ActorId, ChannelEnd>>,
    /// Its part in the coming rung.
    decisions: Vec<Decision>,
}

pub struct Director {
    setup: Setup,
    instant: Instant,
    standings: Vec<Standing>,
    /// Commands not yet acknowledged. At zero, every node is idle and no message is travelling.
    deficit: usize,
    reports: Vec<Report>,
    solver: Solver,
    output: Output,
    failure: Option<Failure>,
    stopped: bool,
    end: Option<End>,
    closings: Vec<Closing>,
    outbox: VecDeque<(NodeId, Message)>,
}

impl Director {
    /// The nodes must have been given the same setup.
    pub fn new(setup: Setup) -> Self {
        let mut director = Self {
            instant: Instant::default(),
            standings: (0..setup.nodes).map(|_| Standing::default()).collect(),
            deficit: 0,
            reports: Vec::new(),
            solver: Solver::new(setup.model.clone()),
            output: Output::new(setup.model.clone()),
            failure: None,
            stopped: false,
            end: None,
            closings: Vec::new(),
            outbox: VecDeque::new(),
            setup,
        };
        director.command(Rung::Start);
        director
    }

    #[inline]
    pub fn poll_message(&mut self) -> Option<(NodeId, Message)> {
        self.outbox.pop_front()
    }

    pub fn instant(&self) -> Instant {
        self.instant
    }

    /// The errors are the observer's, and those of sorting output on disk.
    #[inline(always)]
    pub fn handle(&mut self, from: Address, message: Message, observer: &mut dyn Observer) -> io::Result<()> {
        match (message, from) {
            (Message::Ack(mut reports), _) => {
                for report in &mut reports {
                    if let Some(news) = &mut report.news {
                        self.output.add(take(&mut news.lines))?;
                    }
                }
                self.deficit -= 1;
                if self.deficit == 0 && self.end.is_none() {
                    self.at_quiescence(reports, observer)?;
                } else {
                    self.reports.append(&mut reports);
                }
            }
            (Message::Output(lines), Address::Node(node)) => {
                self.output.add(lines)?;
                self.outbox.push_back((node, Message::Ack(Vec::new())));
            }
            (Message::Closed(mut closing), _) => {
                self.output.add(take(&mut closing.lines))?;
                self.closings.push(*closing);
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends the run without waiting for quiescence.
    pub fn interrupt(&mut self) {
        if self.end.is_none() {
            self.close(End::Interrupted);
        }
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.closings.len() == self.standings.len()
    }

    /// Call this once the run [`Self::is_over`].
    pub fn finish(mut self, observer: &mut dyn Observer) -> io::Result<Outcome> {
        self.output.deliver(self.instant.time, observer)?;
        Ok(self.outcome())
    }

    /// Ends a run whose nodes can no longer finish it. The unfinished instant's output is dropped.
    pub fn abandon(mut self, error: String) -> Outcome {
        (self.end, self.failure) = (Some(End::Error), None);
        Outcome { error: Some(error), ..self.outcome() }
    }

    fn outcome(self) -> Outcome {
        Outcome::from(Ending {
            model: &self.setup.model,
            end: self.end.unwrap_or(End::Interrupted),
            time: self.instant.time,
            census: self.census(),
            failure: self.failure,
            output_hash: self.output.hash(),
            solver: &self.solver,
            closings: self.closings,
        })
    }

    fn census(&self) -> Census {
        self.standings.iter().map(|standing| standing.census).sum()
    }

    #[inline(always)]
    fn at_quiescence(&mut self, mut reports: Vec<Report>, observer: &mut dyn Observer) -> io::Result<()> {
        reports.append(&mut self.reports);
        reports.sort_unstable_by_key(|report| (report.node, report.number));
        for Report { node, census, pending, news, .. } in reports {
            let crossing = news.and_then(|news| self.hear(*news));
            let standing = &mut self.standings[node as usize];
            (standing.census, standing.pending, standing.crossing) = (census, pending, crossing);
        }
        self.output.deliver(self.instant.time, observer)?;
        // When only a timed event falls due no node has a part, and all are still quiescent.
        while self.deficit == 0 && self.end.is_none() {
            match self.climb() {
                Ok(rung) => self.command(rung),
                Err(end) => self.close(end),
            }
            self.solver.trace(self.instant.time, observer)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn hear(&mut self, news: News) -> Option<Round<ActorId, ChannelEnd>> {
        for (actor, proposal) in news.proposals {
            self.solver.set_proposal(actor, proposal);
        }
        news.failure.into_iter().for_each(|failure| failure.keep_first(&mut self.failure));
        self.stopped |= news.stopped;
        (!news.crossing.is_empty()).then_some(news.crossing)
    }

    /// Takes the first rung that has work, or says why the run ends.
    #[inline(always)]
    fn climb(&mut self) -> Result<Rung, End> {
        let Setup { model, placement, .. } = &self.setup;
        if self.failure.is_some() {
            return Err(End::Error);
        } else if self.stopped {
            return Err(End::Stopped);
        } else if model.iterations.is_some_and(|limit| self.solver.iterations() >= limit) {
            return Err(End::Iterations);
        }
        let mut pending = self.standings.iter().fold(Pending::default(), |all, one| all.join(one.pending));
        pending.wake = earliest(pending.wake, self.solver.wake_after(self.instant.time));
        let notify = || {
            self.solver.solve(self.instant.time, |actor, decision| {
                self.standings[placement[actor as usize] as usize].decisions.push(decision);
            })
        };
        let Some((rung, instant)) = pending.climb(self.instant, notify) else {
            return Err(if self.census().active == 0 { End::Finished } else { End::Deadlock });
        };
        if let Some(stop_time) = model.stop_time.filter(|&stop_time| instant.time > stop_time) {
            self.instant = Instant::at(stop_time);
            return Err(End::StopTime);
        }
        self.instant = instant;
        if rung == Rung::Round {
            self.decide_crossing_choices();
        }
        Ok(rung)
    }

    #[inline(never)]
    fn decide_crossing_choices(&mut self) {
        let mut round = Round::default();
        for crossing in self.standings.iter_mut().filter_map(|standing| standing.crossing.take()) {
            for (chooser, branches) in crossing.iter() {
                round.enter(chooser, branches.iter().copied());
            }
        }
        round.decide(|chooser, branch| {
            let far_end = ChannelEnd { side: branch.tag.side.other(), ..branch.tag };
            for (actor, end) in
                [(chooser, branch.tag)].into_iter().chain(branch.partner.map(|actor| (actor, far_end)))
            {
                self.standings[self.setup.placement[actor as usize] as usize]
                    .decisions
                    .push(Decision::Commit(end));
            }
        });
    }

    /// A node with no part in the rung hears nothing of it.
    #[inline(always)]
    fn command(&mut self, rung: Rung) {
        let (instant, mut commanded) = (self.instant, NodeSet::default());
        for (node, standing) in (0..).zip(&self.standings) {
            if standing.pending.takes_part(rung, instant) || !standing.decisions.is_empty() {
                commanded = commanded.with(node);
            }
        }
        for (node, standing) in (0..).zip(&mut self.standings).filter(|(node, _)| commanded.contains(*node)) {
            let command = Command { rung, instant, commanded, decisions: take(&mut standing.decisions) };
            self.outbox.push_back((node, Message::Command(command)));
            self.deficit += 1;
        }
    }

    #[cold]
    fn close(&mut self, end: End) {
        self.end = Some(end);
        let (time, orderly) = (self.instant.time, !matches!(end, End::Error | End::Interrupted));
        self.outbox.extend((0..self.setup.nodes).map(|node| (node, Message::Close { time, orderly })));
    }
}
