//! Lookahead windows. Nothing that an island does reaches another sooner than the lookahead, so all
//! may climb alone that far beyond the earliest work.

use tryst_common::model::{Model, NodeId};
use tryst_common::results::{End, Failure};
use tryst_common::rungs::Instant;
use tryst_common::time::Ticks;
use tryst_common::wire::{Census, NodeStatus};

pub struct Windows {
    lookahead: Ticks,
    islands: Vec<Position>,
    /// The earliest end that an island has come to.
    ending: Option<(Instant, Option<Failure>, End)>,
}

#[derive(Clone, Copy, Default)]
struct Position {
    time: Ticks,
    /// Its output is complete before this ended, at which it next has work.
    next: Instant,
    census: Census,
}

impl Windows {
    pub fn new(nodes: u32, lookahead: Ticks) -> Self {
        Self { lookahead, islands: vec![Position::default(); nodes as usize], ending: None }
    }

    pub fn hear(&mut self, node: NodeId, NodeStatus { instant, census, pending, ladder_input }: NodeStatus) {
        let next = if pending.round { instant } else { pending.wake.map_or(Instant::NEVER, Instant::at) };
        self.islands[node as usize] = Position { time: instant.time, next, census };
        if let Some((end, failure)) =
            ladder_input.and_then(|ladder_input| Some((ladder_input.end?, ladder_input.failure)))
            && self.ending.as_ref().is_none_or(|(ended, first, _)| (instant, &failure) < (*ended, first))
        {
            self.ending = Some((instant, failure, end));
        }
    }

    pub fn census(&self) -> Census {
        self.islands.iter().map(|island| island.census).sum()
    }

    fn earliest(&self) -> Instant {
        self.islands.iter().map(|island| island.next).min().unwrap_or(Instant::NEVER)
    }

    /// Output before this ended is complete, and counts.
    pub fn watermark(&self) -> Instant {
        self.ending.as_ref().map_or(Instant::NEVER, |(ended, ..)| ended.next()).min(self.earliest())
    }

    /// The watermark of a run that is interrupted. It keeps what the slowest island was in the middle of.
    pub fn last_watermark(&self) -> Instant {
        let last = self.ending.as_ref().map_or(Instant::NEVER, |(ended, ..)| *ended).min(self.earliest());
        if last == Instant::NEVER { last } else { last.next() }
    }

    /// The latest time that every island has come to, or has no work before.
    pub fn time(&self) -> Ticks {
        self.islands.iter().map(|island| island.time).max().unwrap_or(0).min(self.watermark().time)
    }

    /// It counts only once every island has passed it, since another may fail sooner.
    pub fn take_failure(&mut self) -> Option<Failure> {
        let earliest = self.earliest();
        self.ending.as_mut().filter(|(ended, ..)| *ended < earliest)?.1.take()
    }

    /// Names the nodes that have work in the next window, and returns its end; or else how and when
    /// the run ends. With `is_backlogged`, those that are ahead wait, so that their output does not pile up.
    pub fn open(
        &self,
        model: &Model,
        is_backlogged: bool,
        mut take_part: impl FnMut(NodeId),
    ) -> Result<Ticks, (End, Ticks)> {
        let (earliest, mut limit) = (self.earliest(), model.horizon());
        match self.ending {
            Some((ended, _, end)) if earliest > ended => return Err((end, ended.time)),
            Some((ended, ..)) => limit = ended.time + 1,
            None if earliest == Instant::NEVER => {
                return Err((
                    if self.census().active == 0 { End::Finished } else { End::Deadlock },
                    self.time(),
                ));
            }
            None if earliest.time >= limit => return Err((End::StopTime, limit - 1)),
            None => {}
        }
        let after = |time: Ticks| time.saturating_add(self.lookahead).min(limit);
        let (mut taking_part, mut others) = (0, Ticks::MAX);
        for (node, Position { next, .. }) in (0..).zip(&self.islands) {
            if next.time < after(earliest.time) && (!is_backlogged || *next == earliest) {
                take_part(node);
                taking_part += 1;
            } else {
                others = others.min(next.time);
            }
        }
        // One that is alone need only fear the others' work, and the echo of its own, which it watches for.
        Ok(after(if taking_part == 1 { others } else { earliest.time }))
    }
}
