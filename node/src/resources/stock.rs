//! What a resource, a container or a store holds, and whose turn it is.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashMap;
use tryst_common::mapping::priority_rank;
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::{Ask, Sort, Spec, Verb};

/// A client, and that one's number for an ask.
pub type Ticket = (u32, u64);
/// The highest priority sorts first.
type Rank = Reverse<i128>;
type Turn = (Rank, Ticks, u64);

/// The queues, in the order served.
const TAKERS: usize = 0;
const GIVERS: usize = 1;
const ENQUIRERS: usize = 2;
/// Those that have seen every item. They are enquirers again when the next comes.
const LOOKERS: usize = 3;

pub struct Stock {
    pub spec: Spec,
    /// The slots in use, the level, or the number of items.
    pub count: f64,
    queues: [BTreeMap<Turn, Ticket>; 4],
    asks: FxHashMap<Ticket, Waiting>,
    /// The last is the first to be preempted.
    holders: BTreeMap<(Rank, u64), Ticket>,
    holds: FxHashMap<Ticket, (Rank, u64)>,
    /// By number, and their numbers in the order that they leave.
    items: BTreeMap<u64, (Rank, Value)>,
    order: std::collections::BTreeSet<(Rank, u64)>,
    serial: u64,
}

struct Waiting {
    ask: Ask,
    turn: Turn,
    began: Ticks,
}

/// An ask that has left its queue.
pub struct Departure {
    pub verb: Verb,
    pub began: Ticks,
}

fn number(ask: &Ask) -> u64 {
    ask.value.as_int().unwrap_or(0) as u64
}

impl Stock {
    pub fn new(spec: Spec) -> Self {
        Self {
            spec,
            count: spec.initial,
            queues: Default::default(),
            asks: FxHashMap::default(),
            holders: BTreeMap::new(),
            holds: FxHashMap::default(),
            items: BTreeMap::new(),
            order: Default::default(),
            serial: 0,
        }
    }

    pub fn queued(&self) -> usize {
        self.asks.len() - self.queues[ENQUIRERS].len()
    }

    /// Refuses what could never be granted.
    pub fn check(&self, name: &str, Ask { verb, value, .. }: &Ask) -> Result<()> {
        let Spec { sort, capacity, .. } = self.spec;
        match (sort, verb) {
            (Sort::Container, Verb::Put | Verb::Get) => {
                let amount = value.as_float().filter(|amount| amount.is_finite() && *amount >= 0.0);
                let Some(amount) = amount else {
                    bail!("`{name}` is a container, so give an amount of 0 or more, not {value}")
                };
                ensure!(
                    amount <= capacity,
                    "{value} is more than `{name}` can ever hold, which is {capacity}"
                );
            }
            (Sort::Store, Verb::Put) => ensure!(!value.is_nil(), "an item for `{name}` must not be nil"),
            (Sort::Store, Verb::Get) => {
                ensure!(value.is_nil(), "`{name}` is a store, which gives one item and no amount")
            }
            (_, Verb::Count | Verb::Queued)
            | (Sort::Resource, Verb::Acquire)
            | (Sort::Store, Verb::Look | Verb::Take) => {}
            (Sort::Resource, _) => bail!("`{name}` is a resource; `acquire` and `release` it"),
            (_, Verb::Acquire) => bail!("`{name}` is a {}; use `put` and `get`", sort.name()),
            _ => bail!("`{name}` is a container, which has no items to filter"),
        }
        Ok(())
    }

    pub fn enqueue(&mut self, ticket: Ticket, ask: Ask, now: Ticks) {
        self.serial += 1;
        let turn = (Reverse(priority_rank(ask.priority)), ask.since, self.serial);
        let (queue, began) = match ask.verb {
            Verb::Acquire | Verb::Get => (TAKERS, now),
            Verb::Put => (GIVERS, now),
            _ => (ENQUIRERS, ask.since),
        };
        self.queues[queue].insert(turn, ticket);
        self.asks.insert(ticket, Waiting { ask, turn, began });
    }

    fn dequeue(&mut self, ticket: Ticket) -> Option<Waiting> {
        let waiting = self.asks.remove(&ticket)?;
        self.queues.iter_mut().find_map(|queue| queue.remove(&waiting.turn));
        Some(waiting)
    }

    /// Ends a wait, or else a hold.
    pub fn withdraw(&mut self, ticket: Ticket) -> Option<Departure> {
        if let Some(place) = self.holds.remove(&ticket) {
            self.holders.remove(&place);
            self.count -= 1.0;
        }
        self.dequeue(ticket).map(|Waiting { ask, began, .. }| Departure { verb: ask.verb, began })
    }

    /// The next ask that can be granted, and what it would get. Nobody overtakes within a queue.
    pub fn offer(&mut self) -> Option<(Ticket, Value)> {
        for queue in [TAKERS, GIVERS, ENQUIRERS] {
            while let Some((&turn, &ticket)) = self.queues[queue].first_key_value() {
                match self.answer(ticket) {
                    Some(value) => return Some((ticket, value)),
                    None if queue != ENQUIRERS => break,
                    None => {
                        self.queues[queue].pop_first();
                        self.queues[LOOKERS].insert(turn, ticket);
                    }
                }
            }
        }
        None
    }

    fn answer(&self, ticket: Ticket) -> Option<Value> {
        let (Waiting { ask, turn: (rank, ..), .. }, spec) = (&self.asks[&ticket], self.spec);
        let amount = self.amount(ask);
        match ask.verb {
            Verb::Acquire => {
                let can_preempt =
                    || self.holders.last_key_value().is_some_and(|((lowest, _), _)| rank < lowest);
                (self.count < spec.capacity || spec.is_preemptive && can_preempt()).then_some(Value::Nil)
            }
            Verb::Put => (self.count + amount <= spec.capacity).then_some(Value::Nil),
            Verb::Get if spec.sort == Sort::Container => (amount <= self.count).then(|| ask.value.clone()),
            Verb::Get => self.order.first().map(|(_, first)| self.items[first].1.clone()),
            Verb::Look => {
                let (&next, (_, item)) = self.items.range(number(ask).saturating_add(1)..).next()?;
                Some(Value::list([Value::Int(next as i64), item.clone()]))
            }
            Verb::Take => Some(self.items.get(&number(ask)).map_or(Value::Nil, |(_, item)| item.clone())),
            Verb::Count => Some(self.count_as_value()),
            Verb::Queued => Some(Value::Int(self.queued() as i64)),
        }
    }

    pub fn count_as_value(&self) -> Value {
        if self.spec.sort == Sort::Container { self.count.into() } else { Value::Int(self.count as i64) }
    }

    fn amount(&self, ask: &Ask) -> f64 {
        ask.value.as_float().filter(|_| self.spec.sort == Sort::Container).unwrap_or(1.0)
    }

    /// Carries out an offer. Also names the holder that it preempts, if any.
    pub fn grant(&mut self, ticket: Ticket) -> (Option<Departure>, Option<Ticket>) {
        let Some(Waiting { ask, turn: (rank, ..), began }) = self.dequeue(ticket) else {
            return (None, None);
        };
        let (amount, mut victim, verb) = (self.amount(&ask), None, ask.verb);
        self.serial += 1;
        match verb {
            Verb::Acquire => {
                victim =
                    self.holders.values().next_back().copied().filter(|_| self.count >= self.spec.capacity);
                victim.and_then(|victim| self.withdraw(victim));
                self.holders.insert((rank, self.serial), ticket);
                self.holds.insert(ticket, (rank, self.serial));
                self.count += 1.0;
            }
            Verb::Put => {
                self.count += amount;
                if self.spec.sort == Sort::Store {
                    self.items.insert(self.serial, (rank, ask.value));
                    self.order.insert((rank, self.serial));
                    let [.., enquirers, lookers] = &mut self.queues;
                    enquirers.append(lookers);
                }
            }
            Verb::Get if self.spec.sort == Sort::Container => self.count -= amount,
            Verb::Get | Verb::Take => {
                let wanted = if verb == Verb::Get {
                    self.order.first().map_or(0, |first| first.1)
                } else {
                    number(&ask)
                };
                let Some((rank, _)) = self.items.remove(&wanted) else { return (None, None) };
                self.order.remove(&(rank, wanted));
                self.count -= 1.0;
            }
            Verb::Look | Verb::Count | Verb::Queued => return (None, None),
        }
        (Some(Departure { verb, began }), victim)
    }
}
