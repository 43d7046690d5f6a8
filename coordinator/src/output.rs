//! Sorts the output of all nodes into output order, hashes it for the digest, and hands it to the observer.

use std::collections::VecDeque;
use std::io;
use std::mem::take;

use itertools::Itertools;
use tryst_common::hash;
use tryst_common::mapping::RETRY;
use tryst_common::model::{ActorId, Model};
use tryst_common::results::{OutputItem, PRINT, PUBLISHED};
use tryst_common::rungs::Instant;
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_semantics::metro::{Status, Transition};

use crate::observer::{Observer, Record, TracedEvent};
use crate::properties::Checker;
use crate::spill::{Spill, SpillStore, is_before, merge};

/// Items that weigh more than this together are spilled.
const MOST_IN_MEMORY: usize = 32 << 20;
/// How many spills of one size are merged into one, which bounds the files that are open at once.
const FAN_IN: usize = 32;

pub struct Output {
    /// The items in memory that have not been delivered.
    items: VecDeque<OutputItem>,
    is_sorted: bool,
    /// No undelivered item, in memory or spilled, is earlier than this.
    earliest: Instant,
    /// What `items` weigh, and the weight above which they are spilled.
    weight: usize,
    most_in_memory: usize,
    pub spill_store: Option<SpillStore>,
    spills: Vec<Spill>,
    /// Takes what actors publish, if the model has properties.
    pub checker: Option<Box<Checker>>,
    hash: u64,
    /// A buffer for the names of actors.
    name: String,
    /// How many iterations of islands have been delivered. Those of several islands at one instant count as
    /// one, so that iterations have the same numbers as on one node.
    island_iterations: u64,
    /// The instant of the last of those iterations.
    last_iteration: Option<Instant>,
}

/// A Metro II event's change of state.
struct EventChange<'a> {
    iteration: u64,
    time: Ticks,
    actor: ActorId,
    event: &'a str,
    status: Status,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            items: VecDeque::new(),
            is_sorted: true,
            earliest: Instant::NEVER,
            weight: 0,
            most_in_memory: MOST_IN_MEMORY,
            spill_store: None,
            spills: Vec::new(),
            checker: None,
            hash: 0,
            name: String::new(),
            island_iterations: 0,
            last_iteration: None,
        }
    }
}

impl Output {
    /// Takes it that records with this hash, and so many iterations, have been delivered before.
    pub fn go_on_from(&mut self, hash: u64, iterations: u64) {
        self.hash = hash;
        self.island_iterations = iterations;
    }

    /// A hash of all the records that have been delivered.
    pub fn hash(&self) -> u64 {
        self.hash
    }

    /// Whether more output waits than should be in memory.
    pub fn is_backlogged(&self) -> bool {
        !self.spills.is_empty() || self.weight > self.most_in_memory
    }

    #[inline]
    pub fn add(&mut self, items: Vec<OutputItem>) -> io::Result<()> {
        for item in items {
            self.weight = self.weight.saturating_add(item.weight());
            self.earliest = self.earliest.min(item.instant);
            self.is_sorted = false;
            self.items.push_back(item);
        }
        if self.weight > self.most_in_memory { self.spill() } else { Ok(()) }
    }

    fn sort(&mut self) {
        if !self.is_sorted {
            // A stable sort keeps one actor's events of an iteration in the order proposed.
            self.items.make_contiguous().sort_by_key(OutputItem::order);
            self.is_sorted = true;
        }
    }

    /// Moves the items from memory to a file, if there is a store.
    fn spill(&mut self) -> io::Result<()> {
        let Some(store) = self.spill_store else { return Ok(()) };
        self.weight = 0;
        self.sort();
        self.spills.push(Spill::write(store, self.items.drain(..).map(Ok), 0)?);
        while let Some(first) = self.spills.len().checked_sub(FAN_IN)
            && self.spills[first..].iter().map(|spill| spill.merges).all_equal()
        {
            let mut last = self.spills.split_off(first);
            let merges = last[0].merges + 1;
            self.spills.push(Spill::write(store, merge(&mut last, Instant::NEVER), merges)?);
        }
        Ok(())
    }

    #[inline]
    pub fn has_any_before(&self, watermark: Instant) -> bool {
        self.earliest < watermark
    }

    /// Hands over the items before the watermark.
    #[inline]
    pub fn deliver(
        &mut self,
        model: &Model,
        watermark: Instant,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        if self.has_any_before(watermark) { self.deliver_some(model, watermark, observer) } else { Ok(()) }
    }

    #[inline(never)]
    fn deliver_some(
        &mut self,
        model: &Model,
        watermark: Instant,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        self.sort();
        let mut items = take(&mut self.items);
        let mut spills = take(&mut self.spills);
        let due = items.partition_point(|item| item.instant < watermark);
        self.weight = items.range(..due).map(OutputItem::weight).fold(self.weight, usize::saturating_sub);
        if spills.is_empty() {
            items.drain(..due).try_for_each(|item| self.hand_over(model, &item, observer))?;
        } else {
            let mut all = items.drain(..due).map(Ok).merge_by(merge(&mut spills, watermark), is_before);
            all.try_for_each(|item| self.hand_over(model, &item?, observer))?;
        }
        if let Some(checker) = &mut self.checker {
            checker.check(model);
        }
        spills.retain_mut(|spill| spill.items.peek().is_some());
        self.earliest = if spills.is_empty() {
            items.front().map_or(Instant::NEVER, |item| item.instant)
        } else {
            watermark
        };
        self.items = items;
        self.spills = spills;
        Ok(())
    }

    fn hand_over(&mut self, model: &Model, item: &OutputItem, observer: &mut dyn Observer) -> io::Result<()> {
        let &OutputItem { instant, stamp, actor, rank, ref name, ref value } = item;
        if rank == PUBLISHED {
            self.checker.iter_mut().for_each(|checker| checker.take(model, item));
            return Ok(());
        }
        let is_timeline = rank > 0;
        let is_event = stamp == 0;
        if is_timeline {
            let actor = model.name_in(actor, &mut self.name);
            return observer.activity(Record {
                time: model.resolution.time(instant.time),
                actor,
                name,
                value,
            });
        }
        if !is_event {
            return self.record(model, instant.time, actor, name, value, observer);
        }
        if self.last_iteration.replace(instant) != Some(instant) {
            self.island_iterations += 1;
        }
        let iteration = self.island_iterations;
        let change =
            EventChange { iteration, time: instant.time, actor, event: name, status: Status::Notified };
        self.event(model, change, observer)
    }

    /// Hands over what the coordinator's own solvers have done to events.
    pub fn trace(
        &mut self,
        model: &Model,
        time: Ticks,
        transitions: &mut Vec<Transition>,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        transitions.drain(..).try_for_each(|(iteration, actor, event, status)| {
            self.event(model, EventChange { iteration, time, actor, event: &event, status }, observer)
        })
    }

    /// Hands an event over, if it is notified. It also prints what `print_trace` and
    /// `print_debug` ask for.
    #[inline]
    fn event(&mut self, model: &Model, change: EventChange, observer: &mut dyn Observer) -> io::Result<()> {
        let EventChange { iteration, time, actor, event, status } = change;
        if event == RETRY {
            return Ok(());
        }
        if model.print_trace || model.print_debug {
            let word = match status {
                Status::Proposed => "PROPOSED",
                Status::Waiting => "WAITING",
                Status::Notified => "NOTIFIED",
            };
            let text = format!("iteration {iteration}: {event} {word}");
            self.record(model, time, actor, PRINT, &text.into(), observer)?;
        }
        if status != Status::Notified || !observer.wants_events() {
            return Ok(());
        }
        let actor = model.name_in(actor, &mut self.name);
        if let Some(scope) = &model.trace
            && !((scope.from..=scope.until).contains(&time) && scope.shows(actor))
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

    use super::*;

    impl Observer for Vec<i64> {
        fn record(&mut self, record: Record) -> io::Result<()> {
            self.extend(record.value.as_int());
            Ok(())
        }
    }

    #[test]
    fn spilled_items_come_out_as_those_sorted_in_memory() {
        let group = Group::new("a", Behaviour::Kind(String::new()), Default::default());
        let mut model = Model { groups: vec![group], ..Model::default() };
        model.add_actor(0, 0, &Default::default(), None);
        let store: SpillStore = || Ok(Box::new(io::Cursor::new(Vec::new())));
        let hashes = [None, Some(store)].map(|spill_store| {
            let mut output = Output { most_in_memory: 200, spill_store, ..Output::default() };
            for number in (0..4000).map(|n| n * 1777 % 4000) {
                let instant = Instant::at(number / 100);
                let value = (number as i64).into();
                let item =
                    OutputItem { instant, stamp: number + 1, actor: 0, rank: 0, name: "n".into(), value };
                output.add(vec![item]).unwrap();
                assert!(output.spills.len() < 3 * FAN_IN);
            }
            assert_eq!(output.spills.is_empty(), spill_store.is_none());
            assert!(output.is_backlogged());
            let mut seen = Vec::new();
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
