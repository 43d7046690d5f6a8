//! Picks the windows of time in which islands run.
//!
//! Nothing that an island does reaches another sooner than the lookahead. So from the earliest work that
//! any island has, all may climb their own ladders for that long without hearing from each other.

use tryst_common::model::{Model, NodeId};
use tryst_common::results::{End, Failure};
use tryst_common::rungs::Instant;
use tryst_common::time::Ticks;
use tryst_common::wire::{Census, NodeStatus};

pub struct Windows {
    lookahead: Ticks,
    islands: Vec<Island>,
    /// The earliest end that any island has come to. Another that lags may still come to an earlier one.
    first_end: Option<IslandEnd>,
}

#[derive(Clone, Copy, Default)]
struct Island {
    /// The model time that it is at.
    time: Ticks,
    /// The instant at which it next has work. Its output before that is complete.
    next: Instant,
    census: Census,
}

struct IslandEnd {
    instant: Instant,
    end: End,
    failure: Option<Failure>,
}

pub enum NextWindow {
    /// The islands may run at times before this one.
    Until(Ticks),
    /// There is no next window, since the run ends in this way at this time.
    RunEnds(End, Ticks),
}

impl Windows {
    pub fn new(nodes: u32, lookahead: Ticks) -> Self {
        Self { lookahead, islands: vec![Island::default(); nodes as usize], first_end: None }
    }

    /// Takes in an island's status at the end of a window.
    pub fn take_status(
        &mut self,
        node: NodeId,
        NodeStatus { instant, census, pending, ladder_input }: NodeStatus,
    ) {
        let next = if pending.round { instant } else { pending.wake.map_or(Instant::NEVER, Instant::at) };
        self.islands[node as usize] = Island { time: instant.time, next, census };
        let Some(input) = ladder_input else { return };
        if let Some(end) = input.end
            && self
                .first_end
                .as_ref()
                .is_none_or(|first| (instant, &input.failure) < (first.instant, &first.failure))
        {
            self.first_end = Some(IslandEnd { instant, end, failure: input.failure });
        }
    }

    pub fn census(&self) -> Census {
        self.islands.iter().map(|island| island.census).sum()
    }

    /// The earliest instant at which any island has work.
    fn earliest_work(&self) -> Instant {
        self.islands.iter().map(|island| island.next).min().unwrap_or(Instant::NEVER)
    }

    /// The output before this instant is complete, and is not beyond the run's end.
    pub fn watermark(&self) -> Instant {
        self.first_end.as_ref().map_or(Instant::NEVER, |first| first.instant.next()).min(self.earliest_work())
    }

    /// The watermark of a run that is interrupted. It keeps the instant that the slowest island was in.
    pub fn last_watermark(&self) -> Instant {
        let last =
            self.first_end.as_ref().map_or(Instant::NEVER, |first| first.instant).min(self.earliest_work());
        if last == Instant::NEVER { last } else { last.next() }
    }

    /// The run's time: the latest that an island has come to, but none at which another still has work before.
    pub fn time(&self) -> Ticks {
        self.islands.iter().map(|island| island.time).max().unwrap_or(0).min(self.watermark().time)
    }

    /// Takes the run's failure. A failure counts only once every island has passed its instant, since
    /// another may fail sooner.
    pub fn take_failure(&mut self) -> Option<Failure> {
        let earliest_work = self.earliest_work();
        self.first_end.as_mut().filter(|first| first.instant < earliest_work)?.failure.take()
    }

    /// Works out the next window, and calls `take_part` for each island that has work in it. If the director
    /// `is_backlogged`, only the slowest islands run, so that the output of the others does not pile up.
    pub fn open(&self, model: &Model, is_backlogged: bool, mut take_part: impl FnMut(NodeId)) -> NextWindow {
        let earliest = self.earliest_work();
        let limit = match &self.first_end {
            Some(first) if earliest > first.instant => {
                return NextWindow::RunEnds(first.end, first.instant.time);
            }
            // The others must catch up with the island that has ended, and need go no further.
            Some(first) => first.instant.time + 1,
            None if earliest == Instant::NEVER => {
                let end = if self.census().active == 0 { End::Finished } else { End::Deadlock };
                return NextWindow::RunEnds(end, self.time());
            }
            None if earliest.time >= model.horizon() => {
                return NextWindow::RunEnds(End::StopTime, model.horizon() - 1);
            }
            None => model.horizon(),
        };
        let lookahead_after = |time: Ticks| time.saturating_add(self.lookahead).min(limit);
        let mut taking_part = 0;
        let mut others_earliest = Ticks::MAX;
        for (node, Island { next, .. }) in (0..).zip(&self.islands) {
            if next.time < lookahead_after(earliest.time) && (!is_backlogged || *next == earliest) {
                take_part(node);
                taking_part += 1;
            } else {
                others_earliest = others_earliest.min(next.time);
            }
        }
        // An island that runs alone can be reached only from the others' own work, or by an answer to what it
        // sends. It shortens its window itself when it sends something.
        NextWindow::Until(lookahead_after(if taking_part == 1 { others_earliest } else { earliest.time }))
    }
}
