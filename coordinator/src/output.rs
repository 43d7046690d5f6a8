//! Puts output in order, on disk if there is much of it, and hands it over.

use std::collections::VecDeque;
use std::io;
use std::mem::take;

use itertools::Itertools;
use tryst_common::hash;
use tryst_common::mapping::RETRY;
use tryst_common::model::{ActorId, Model};
use tryst_common::results::{OutputItem, PRINT};
use tryst_common::rungs::Instant;
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_semantics::metro::{Status, Transition};

use crate::observer::{Observer, Record, TracedEvent};
use crate::spill::{Spill, is_before, merge};

/// The weight of lines that are sorted in memory.
const IN_MEMORY: usize = 32 << 20;
/// How many sorted files of one size are merged into one, which bounds the files open at once.
const FAN_IN: usize = 32;

pub struct Output {
    lines: VecDeque<OutputItem>,
    is_sorted: bool,
    /// No line that it holds is earlier.
    earliest: Instant,
    weight: usize,
    in_memory: usize,
    spills: Vec<Spill>,
    hash: u64,
    /// Kept for its room.
    name: String,
    /// How many have been delivered.
    pub events: u64,
    /// An iteration's number is the rank of its instant among those of all islands.
    pub island_iterations: u64,
    last_iteration: Option<Instant>,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            lines: VecDeque::new(),
            is_sorted: true,
            earliest: Instant::NEVER,
            weight: 0,
            in_memory: IN_MEMORY,
            spills: Vec::new(),
            hash: 0,
            name: String::new(),
            events: 0,
            island_iterations: 0,
            last_iteration: None,
        }
    }
}

impl Output {
    /// A hash of all that has been delivered.
    pub fn hash(&self) -> u64 {
        self.hash
    }

    pub fn is_backlogged(&self) -> bool {
        !self.spills.is_empty()
    }

    #[inline]
    pub fn add(&mut self, lines: Vec<OutputItem>) -> io::Result<()> {
        for line in lines {
            (self.weight, self.earliest, self.is_sorted) =
                (self.weight + line.weight(), self.earliest.min(line.instant), false);
            self.lines.push_back(line);
        }
        if self.weight > self.in_memory { self.spill() } else { Ok(()) }
    }

    /// It is stable, which keeps one actor's events of an iteration as they were listed.
    fn sort(&mut self) {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.lines.make_contiguous().sort_by_key(OutputItem::order);
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        self.weight = 0;
        self.sort();
        self.spills.push(Spill::write(self.lines.drain(..).map(Ok), 0)?);
        while let Some(first) = self.spills.len().checked_sub(FAN_IN)
            && self.spills[first..].iter().map(|spill| spill.merges).all_equal()
        {
            let mut last = self.spills.split_off(first);
            let merges = last[0].merges + 1;
            self.spills.push(Spill::write(merge(&mut last, Instant::NEVER), merges)?);
        }
        Ok(())
    }

    #[inline]
    pub fn has_any_before(&self, instant: Instant) -> bool {
        self.earliest < instant
    }

    /// Hands over the lines before an instant.
    #[inline]
    pub fn deliver(
        &mut self,
        model: &Model,
        instant: Instant,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        if self.has_any_before(instant) { self.deliver_some(model, instant, observer) } else { Ok(()) }
    }

    #[inline(never)]
    fn deliver_some(
        &mut self,
        model: &Model,
        instant: Instant,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        self.sort();
        let (mut lines, mut spills) = (take(&mut self.lines), take(&mut self.spills));
        let due = lines.partition_point(|line| line.instant < instant);
        self.weight -= lines.range(..due).map(OutputItem::weight).sum::<usize>();
        if spills.is_empty() {
            lines.drain(..due).try_for_each(|line| self.hand_over(model, &line, observer))?;
        } else {
            let mut all = lines.drain(..due).map(Ok).merge_by(merge(&mut spills, instant), is_before);
            all.try_for_each(|line| self.hand_over(model, &line?, observer))?;
        }
        spills.retain_mut(|spill| spill.lines.peek().is_some());
        self.earliest = if spills.is_empty() {
            lines.front().map_or(Instant::NEVER, |line| line.instant)
        } else {
            instant
        };
        (self.lines, self.spills) = (lines, spills);
        Ok(())
    }

    fn hand_over(&mut self, model: &Model, line: &OutputItem, observer: &mut dyn Observer) -> io::Result<()> {
        let OutputItem { instant, stamp, actor, rank, name, value } = line;
        if *rank > 0 {
            let (time, actor) = (model.resolution.time(instant.time), model.name_in(*actor, &mut self.name));
            return observer.activity(Record { time, actor, name, value });
        } else if *stamp > 0 {
            return self.record(model, instant.time, *actor, name, value, observer);
        }
        self.island_iterations += u64::from(self.last_iteration.replace(*instant) != Some(*instant));
        self.event(model, instant.time, (self.island_iterations, *actor, name, Status::Notified), observer)
    }

    /// Hands over the events that the coordinator has notified.
    pub fn trace(
        &mut self,
        model: &Model,
        time: Ticks,
        transitions: &mut Vec<Transition>,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        transitions.drain(..).try_for_each(|(iteration, actor, event, status)| {
            self.event(model, time, (iteration, actor, &event, status), observer)
        })
    }

    /// It also prints what `print_trace` and `print_debug` ask for.
    #[inline]
    fn event(
        &mut self,
        model: &Model,
        time: Ticks,
        (iteration, actor, event, status): (u64, ActorId, &str, Status),
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        if event == RETRY {
            return Ok(());
        } else if model.print_trace || model.print_debug {
            let word = ["PROPOSED", "WAITING", "NOTIFIED"][status as usize];
            self.record(
                model,
                time,
                actor,
                PRINT,
                &format!("iteration {iteration}: {event} {word}").into(),
                observer,
            )?;
        }
        self.events += u64::from(status == Status::Notified);
        if status != Status::Notified || !observer.wants_events() {
            return Ok(());
        }
        let actor = model.name_in(actor, &mut self.name);
        if model
            .trace
            .as_ref()
            .is_some_and(|scope| !((scope.from..=scope.until).contains(&time) && scope.shows(actor)))
        {
            return Ok(());
        }
        observer.event(TracedEvent { iteration, time: model.resolution.time(time), actor, event })
    }

    fn record(
        &mut self,
        model: &Model,
        time: Ticks,
        actor: ActorId,
        name: &str,
        value: &Value,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        let actor = model.name_in(actor, &mut self.name);
        self.hash = value.absorb_into(hash::named(hash::named(hash::absorb(self.hash, time), actor), name));
        observer.record(Record { time: model.resolution.time(time), actor, name, value })
    }
}

#[cfg(test)]
mod tests {
    use tryst_common::model::{Behaviour, Group};
    use tryst_common::rungs::Instant;

    use super::*;

    impl Observer for Vec<i64> {
        fn record(&mut self, record: Record) -> io::Result<()> {
            self.extend(record.value.as_int());
            Ok(())
        }
    }

    #[test]
    fn lines_sorted_on_disk_come_out_as_those_sorted_in_memory() {
        let group = Group::new("a", Behaviour::Kind(String::new()), Default::default());
        let mut model = Model { groups: vec![group], ..Model::default() };
        model.add_actor(0, 0, &Default::default(), None);
        let hashes = [IN_MEMORY, 200].map(|in_memory| {
            let (mut output, mut seen) = (Output { in_memory, ..Output::default() }, Vec::new());
            for number in (0..4000).map(|n| n * 1777 % 4000) {
                let (instant, value) = (Instant::at(number / 100), (number as i64).into());
                output
                    .add(vec![OutputItem {
                        instant,
                        stamp: number + 1,
                        actor: 0,
                        rank: 0,
                        name: "n".into(),
                        value,
                    }])
                    .unwrap();
                assert!(output.spills.len() < 3 * FAN_IN);
            }
            assert_eq!(output.is_backlogged(), in_memory != IN_MEMORY);
            for time in [0, 7, 8, 40] {
                output.deliver(&model, Instant::at(time), &mut seen).unwrap();
                assert!(seen.iter().copied().eq(0..100 * time as i64));
            }
            assert!(!output.is_backlogged());
            output.hash()
        });
        assert_eq!(hashes[0], hashes[1]);
    }
}
