//! Picks the windows of time in which islands run.
//!
//! On the scale of time that they share, nothing that an island does reaches another sooner than the lookahead.
//! So from the earliest work that any island has, all may climb their own ladders for that long without hearing
//! from each other.

use tryst_common::node_set::NodeSet;
use tryst_common::results::{End, Failure};
use tryst_common::rungs::Instant;
use tryst_common::setup::{Islands, Setup, SharedTime};
use tryst_common::time::Ticks;
use tryst_common::wire::NodeStatus;

use crate::node_tree::{NodeTree, Summary};

pub struct Windows {
    spacing: Islands,
    /// Whether the actors are on more than one island.
    is_spread: bool,
    /// The first time that the run does not reach.
    horizon: Ticks,
    /// The first time that must wait for a checkpoint.
    pause: Ticks,
    islands: NodeTree<NextWork>,
    /// The latest time that any island has come to.
    latest_time: Ticks,
    /// The earliest end that any island has come to. Another that lags may still come to an earlier one.
    first_end: Option<IslandEnd>,
}

/// When an island next has work, or the first of several does.
#[derive(Clone, Copy)]
struct NextWork {
    /// The output before this instant is complete.
    instant: Instant,
    /// That work's shared time. It is kept only for islands that have reported together.
    shared: SharedTime,
    /// That work's shared time and its instant, unless the run ends or pauses before it.
    due: (SharedTime, Instant),
}

const NEVER_DUE: (SharedTime, Instant) = (SharedTime::MAX, Instant::NEVER);

impl NextWork {
    fn new(instant: Instant, shared: SharedTime, horizon: Ticks, last: Option<Instant>) -> Self {
        let is_due = instant.time < horizon && last.is_none_or(|last| instant <= last);
        Self { instant, shared, due: if is_due { (shared, instant) } else { NEVER_DUE } }
    }
}

impl Summary for NextWork {
    fn none() -> Self {
        Self { instant: Instant::NEVER, shared: SharedTime::MAX, due: NEVER_DUE }
    }

    fn join(self, other: Self) -> Self {
        Self {
            instant: self.instant.min(other.instant),
            shared: self.shared.min(other.shared),
            due: self.due.min(other.due),
        }
    }
}

struct IslandEnd {
    instant: Instant,
    end: End,
    failure: Option<Failure>,
}

impl IslandEnd {
    /// Sorts ends as a ladder finds them: at one instant a failure comes first, and then a `stop()`.
    fn order(&self) -> (Instant, bool, &Option<Failure>, bool) {
        (self.instant, self.failure.is_none(), &self.failure, self.end != End::Stopped)
    }
}

pub enum NextWindow {
    /// These islands may run at times before this one, and no further than the run's last instant if that is known.
    Until(NodeSet, SharedTime, Option<Instant>),
    /// All work before the pause is done, and there is more after it.
    Paused,
    /// There is no next window, since the run ends in this way at this time.
    RunEnds(End, Ticks),
    /// The run ends in this way at this instant, but an island may have gone beyond it.
    Overshot(End, Instant),
}

impl Windows {
    pub fn new(setup: &Setup, spacing: Islands) -> Self {
        let start = Instant::at(setup.saved.as_ref().map_or(0, |saved| saved.time));
        let at_start = |lag| {
            let shared = SharedTime::from(start.time) + lag;
            NextWork { instant: start, shared, due: (shared, start) }
        };
        let mut islands = NodeTree::new(setup.nodes, at_start(0));
        for node in 0..spacing.lags.len() as u32 {
            islands.set(&NodeSet::of(node), at_start(spacing.lag(node)));
        }
        Self {
            is_spread: setup.is_spread(),
            horizon: setup.model.horizon(),
            islands,
            latest_time: start.time,
            pause: Ticks::MAX,
            first_end: spacing.known_end.map(|(end, instant)| IslandEnd { instant, end, failure: None }),
            spacing,
        }
    }

    /// Notes that the run ends at this instant, unless it ends sooner. The other islands must catch up with that,
    /// and need go no further.
    pub fn note_end(&mut self, instant: Instant, end: End, failure: Option<Failure>) {
        let new = IslandEnd { instant, end, failure };
        if self.first_end.as_ref().is_none_or(|first| new.order() < first.order()) {
            self.first_end = Some(new);
            self.islands.update(&|next| {
                if next.instant > instant { NextWork { due: NEVER_DUE, ..next } } else { next }
            });
        }
    }

    /// Keeps the islands at times before this one, which none may have reached. `Ticks::MAX` lets them go on.
    pub fn pause_before(&mut self, time: Ticks) {
        if std::mem::replace(&mut self.pause, time) != time {
            let (horizon, last) = (self.horizon, self.last_instant());
            self.islands.update(&|next| NextWork::new(next.instant, next.shared, horizon, last));
        }
    }

    /// The latest time that any island has come to.
    pub fn latest_time(&self) -> Ticks {
        self.latest_time
    }

    /// Whether an island has come to the run's end, or an earlier pass has found that.
    pub fn knows_end(&self) -> bool {
        self.first_end.is_some()
    }

    /// The last instant before the run's end or its pause.
    fn last_instant(&self) -> Option<Instant> {
        let before_pause = (self.pause != Ticks::MAX).then(|| Instant::after_all_at(self.pause - 1));
        self.first_end.iter().map(|first| first.instant).chain(before_pause).min()
    }

    /// Takes in the status of some islands at the end of a window. They must all have the same lag.
    pub fn take_status(
        &mut self,
        nodes: &NodeSet,
        NodeStatus { instant, pending, ladder_input }: NodeStatus,
    ) {
        let next = if pending.round { instant } else { pending.wake.map_or(Instant::NEVER, Instant::at) };
        let shared = self.spacing.shared_time(nodes.first().unwrap_or(0), next.time);
        self.islands.set(nodes, NextWork::new(next, shared, self.horizon, self.last_instant()));
        self.latest_time = self.latest_time.max(instant.time);
        if let Some(input) = ladder_input
            && let Some(end) = input.end
        {
            self.note_end(instant, end, input.failure);
        }
    }

    /// The earliest instant at which any island has work.
    fn earliest_work(&self) -> Instant {
        self.islands.all().instant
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
        self.latest_time.min(self.watermark().time)
    }

    /// Takes the run's failure. A failure counts only once every island has passed its instant, since
    /// another may fail sooner.
    pub fn take_failure(&mut self) -> Option<Failure> {
        let earliest_work = self.earliest_work();
        self.first_end.as_mut().filter(|first| first.instant < earliest_work)?.failure.take()
    }

    /// Whether the statistics may hold what an island did after the run had come to this end.
    fn may_have_overshot(&self, end: End) -> bool {
        let was_unforeseen = match end {
            End::Stopped => !self.spacing.follows_stops,
            End::Iterations => true,
            // A run that has failed has no statistics.
            _ => false,
        };
        was_unforeseen && self.is_spread && self.spacing.known_end.is_none()
    }

    /// Works out the next window. If the director `is_backlogged`, only the slowest islands run, so that the output
    /// of the others does not pile up. `without_work` is the run's end if no island has any work left.
    pub fn open(&self, is_backlogged: bool, without_work: End) -> NextWindow {
        let earliest = self.islands.all().due;
        if earliest == NEVER_DUE {
            return self.end(without_work);
        }
        let lookahead_after = |time: SharedTime| time.saturating_add(self.spacing.lookahead.into());
        let taking_part = self.islands.select(|next| {
            next.due.0 < lookahead_after(earliest.0) && (!is_backlogged || next.due == earliest)
        });
        // An island that runs alone can be reached only from the others' own work, or by an answer to what it
        // sends. It shortens its window itself when it sends something.
        let from = taking_part.only().map_or(earliest.0, |node| self.islands.all_but(node).due.0);
        NextWindow::Until(taking_part, lookahead_after(from), self.last_instant())
    }

    /// How the run ends, now that no island has work before that.
    fn end(&self, without_work: End) -> NextWindow {
        let goes_on = self.earliest_work().time < self.horizon
            && self.first_end.as_ref().is_none_or(|first| self.earliest_work() <= first.instant);
        match &self.first_end {
            _ if goes_on => NextWindow::Paused,
            Some(first) if self.may_have_overshot(first.end) => {
                NextWindow::Overshot(first.end, first.instant)
            }
            Some(first) => NextWindow::RunEnds(first.end, first.instant.time),
            None if self.earliest_work() != Instant::NEVER => {
                NextWindow::RunEnds(End::StopTime, self.horizon - 1)
            }
            None => NextWindow::RunEnds(without_work, self.time()),
        }
    }
}
