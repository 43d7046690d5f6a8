//! Lookahead windows. Nothing that an island does reaches another sooner than the lookahead, so all
//! may climb alone that far beyond the earliest work.

use tryst_common::ladder::{Moment, Stage};
use tryst_common::model::{Model, NodeId};
use tryst_common::results::{End, Failure};
use tryst_common::time::Ticks;
use tryst_common::wire::{Census, Survey};

pub struct Windows {
    lookahead: Ticks,
    islands: Vec<Position>,
    /// The earliest end that an island has come to.
    ending: Option<(Stage, Option<Failure>, End)>,
}

#[derive(Clone, Copy, Default)]
struct Position {
    time: Ticks,
    /// Its output is complete before this stage, at which it next has work.
    next: Stage,
    census: Census,
}

impl Windows {
    pub fn new(nodes: u32, lookahead: Ticks) -> Self {
        Self { lookahead, islands: vec![Position::default(); nodes as usize], ending: None }
    }

    pub fn hear(&mut self, node: NodeId, Survey { moment, census, pending, news }: Survey) {
        let next = if pending.round {
            moment.stage
        } else {
            pending.wake.map_or(Stage::NEVER, |time| Moment::at(time).stage)
        };
        self.islands[node as usize] = Position { time: moment.time(), next, census };
        if let Some((end, failure)) = news.and_then(|news| Some((news.end?, news.failure)))
            && self.ending.as_ref().is_none_or(|(stage, first, _)| (moment.stage, &failure) < (*stage, first))
        {
            self.ending = Some((moment.stage, failure, end));
        }
    }

    pub fn census(&self) -> Census {
        self.islands.iter().map(|island| island.census).sum()
    }

    fn earliest(&self) -> Stage {
        self.islands.iter().map(|island| island.next).min().unwrap_or(Stage::NEVER)
    }

    /// Output before this stage is complete, and counts.
    pub fn watermark(&self) -> Stage {
        self.ending.as_ref().map_or(Stage::NEVER, |(stage, ..)| stage.next()).min(self.earliest())
    }

    /// The watermark of a run that is interrupted. It keeps what the slowest island was in the middle of.
    pub fn last_watermark(&self) -> Stage {
        let last = self.ending.as_ref().map_or(Stage::NEVER, |(stage, ..)| *stage).min(self.earliest());
        if last == Stage::NEVER { last } else { last.next() }
    }

    /// The latest time that every island has come to, or has no work before.
    pub fn time(&self) -> Ticks {
        self.islands.iter().map(|island| island.time).max().unwrap_or(0).min(self.watermark().time)
    }

    /// It counts only once every island has passed it, since another may fail sooner.
    pub fn take_failure(&mut self) -> Option<Failure> {
        let earliest = self.earliest();
        self.ending.as_mut().filter(|(stage, ..)| *stage < earliest)?.1.take()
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
            Some((stage, _, end)) if earliest > stage => return Err((end, stage.time)),
            Some((stage, ..)) => limit = stage.time + 1,
            None if earliest == Stage::NEVER => {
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
