//! The coordinator's side of the protocol. Messages go in and come out; it does no network I/O.

use std::collections::VecDeque;
use std::io;
use std::mem::take;

use tryst_common::ladder::Rung;
use tryst_common::meters::Progress;
use tryst_common::model::NodeId;
use tryst_common::results::Closing;
use tryst_common::wire::{Address, Command, Message, NodeSet, Report, Setup};

use crate::ladder::Ladder;
use crate::metro::Solver;
use crate::outcome::{End, Outcome};
use crate::output::{Observer, Output};

pub struct Director {
    ladder: Ladder,
    /// Commands not yet acknowledged. At zero, every node is idle and no message is travelling.
    deficit: usize,
    reports: Vec<Report>,
    output: Output,
    /// It pauses at the first quiescence with at least this many iterations.
    pause_at: u64,
    end: Option<End>,
    closings: Vec<Closing>,
    /// Why a node cannot go on. The run is then over at once.
    abort: Option<String>,
    outbox: VecDeque<(NodeId, Message)>,
}

impl Director {
    /// The nodes must have been given the same setup.
    pub fn new(setup: Setup, solvers: Vec<Box<dyn Solver>>) -> Self {
        let mut director = Self {
            ladder: Ladder::new(setup, solvers),
            deficit: 0,
            reports: Vec::new(),
            output: Output::default(),
            pause_at: u64::MAX,
            end: None,
            closings: Vec::new(),
            abort: None,
            outbox: VecDeque::new(),
        };
        director.command(Rung::Start);
        director
    }

    #[inline]
    pub fn poll_message(&mut self) -> Option<(NodeId, Message)> {
        self.outbox.pop_front()
    }

    pub fn time(&self) -> f64 {
        self.ladder.model.resolution.time(self.ladder.instant.time)
    }

    pub fn iterations(&self) -> u64 {
        self.ladder.metro.iterations
    }

    /// As of the last quiescence.
    pub fn progress(&self) -> Progress {
        self.ladder.progress()
    }

    /// Has [`Self::progress`] measure the time spent solving.
    pub fn time_solvers(&mut self) {
        self.ladder.metro.solving.get_or_insert_default();
    }

    /// The errors are the observer's, and those of sorting output on disk.
    #[inline(always)]
    pub fn handle(&mut self, from: Address, message: Message, observer: &mut dyn Observer) -> io::Result<()> {
        match (message, from) {
            (Message::Ack(mut reports), _) => {
                for news in reports.iter_mut().filter_map(|report| report.news.as_mut()) {
                    self.output.add(take(&mut news.lines))?;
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
            (Message::Abort(why), _) => self.abort = Some(why),
            _ => {}
        }
        Ok(())
    }

    /// Has it pause at the first quiescence after this many iterations: with 0 the next, with `u64::MAX` never.
    pub fn pause_at(&mut self, iterations: u64) {
        self.pause_at = iterations;
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        self.deficit == 0 && self.end.is_none()
    }

    /// Takes the next rung, if it is paused.
    #[inline(always)]
    pub fn resume(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        // When only a timed event falls due no node has a part, and all are still quiescent.
        while self.is_paused() {
            let (time, rung) = (self.ladder.instant.time, self.ladder.climb());
            self.output.trace(&self.ladder.model, time, &mut self.ladder.metro.transitions, observer)?;
            match rung {
                Ok(rung) => self.command(rung),
                Err(end) => self.close(end),
            }
        }
        Ok(())
    }

    /// Ends the run: in order if it is paused, and otherwise without waiting for quiescence.
    pub fn stop(&mut self) {
        if self.is_paused() { self.close(End::Stopped) } else { self.interrupt() }
    }

    pub fn interrupt(&mut self) {
        if self.end.is_none() {
            self.close(End::Interrupted);
        }
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.closings.len() == self.ladder.standings.len() || self.abort.is_some()
    }

    /// Whether it was ended from outside the model, at a point that no other attempt would share.
    pub fn is_cut_short(&self) -> bool {
        self.end == Some(End::Interrupted) || self.abort.is_some()
    }

    /// The part of [`Self::finish`] that hands over the last instant's output.
    pub fn deliver_rest(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        match self.abort {
            Some(_) => Ok(()),
            None => self.output.deliver(&self.ladder.model, self.ladder.instant.time, observer),
        }
    }

    /// Call this once the run [`Self::is_over`].
    pub fn finish(mut self, observer: &mut dyn Observer) -> io::Result<Outcome> {
        if let Some(why) = self.abort.take() {
            return Ok(self.abandon(why));
        }
        self.deliver_rest(observer)?;
        Ok(Outcome::new(self.end.unwrap_or(End::Interrupted), self.ladder, self.output.hash(), self.closings))
    }

    /// Ends a run whose nodes can no longer finish it. The unfinished instant's output is dropped.
    pub fn abandon(self, error: String) -> Outcome {
        Outcome {
            error: Some(error),
            ..Outcome::new(End::Error, self.ladder, self.output.hash(), self.closings)
        }
    }

    #[inline(always)]
    fn at_quiescence(&mut self, mut reports: Vec<Report>, observer: &mut dyn Observer) -> io::Result<()> {
        reports.append(&mut self.reports);
        reports.sort_unstable_by_key(|report| (report.node, report.number));
        for report in reports {
            self.ladder.hear(report);
        }
        self.output.deliver(&self.ladder.model, self.ladder.instant.time, observer)?;
        if self.iterations() < self.pause_at { self.resume(observer) } else { Ok(()) }
    }

    /// A node with no part in the rung hears nothing of it.
    #[inline(always)]
    fn command(&mut self, rung: Rung) {
        let (instant, mut commanded) = (self.ladder.instant, NodeSet::default());
        for (node, standing) in (0..).zip(&self.ladder.standings) {
            if standing.pending.takes_part(rung, instant) || !standing.decisions.is_empty() {
                commanded = commanded.with(node);
            }
        }
        for (node, standing) in
            (0..).zip(&mut self.ladder.standings).filter(|(node, _)| commanded.contains(*node))
        {
            let command = Command { rung, instant, commanded, decisions: take(&mut standing.decisions) };
            self.outbox.push_back((node, Message::Command(command)));
            self.deficit += 1;
        }
    }

    #[cold]
    fn close(&mut self, end: End) {
        self.end = Some(end);
        let (time, orderly) = (self.ladder.instant.time, !matches!(end, End::Error | End::Interrupted));
        self.outbox.extend(
            (0..self.ladder.standings.len() as NodeId).map(|node| (node, Message::Close { time, orderly })),
        );
    }
}
