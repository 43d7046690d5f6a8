//! What a resource, a container or a store holds, and whose turn it is.

mod fingerprint;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, bail, ensure};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::mapping::priority_rank;
use tryst_common::model::ActorId;
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::waits::{Claim, Supply};

use super::amounts;
use super::ask::{Ask, Verb};
use super::spec::{Sort, Spec};
use super::steps::Steps;

/// Names an ask: its client, and that client's number for it.
pub type Ticket = (u32, u64);
/// The highest priority sorts first.
type Rank = Reverse<i128>;
/// A place in a queue: a priority, and a serial number among equals.
type Turn = (Rank, u64);

// The positions in `Stock::queues`, in the order that the queues are served.
/// Asks to acquire or to get.
const TAKERS: usize = 0;
/// Asks to put.
const GIVERS: usize = 1;
/// Asks that can always be answered at once.
const ENQUIRERS: usize = 2;
/// Takers with a filter that have seen every item. They go back to their places when the next item comes.
const UNSATISFIED: usize = 3;
/// The bytes of an item's entries in a store, beside its value.
const ITEM_WEIGHT: usize = 128;

/// The contents and the queues of one resource, container or store. A grant takes two steps, [`Self::offer`]
/// and [`Self::grant`], so that a client in another actor can decline.
#[derive(Serialize, Deserialize)]
pub struct Stock {
    spec: Spec,
    /// The slots in use, the level, or the number of items.
    count: f64,
    /// Its capacity has been set since it was made.
    is_resized: bool,
    /// The capacities that it follows, and when the next begins. Once the last has begun there are none.
    shifts: Option<Box<(Steps, Ticks)>>,
    queues: [BTreeMap<Turn, Ticket>; 4],
    asks: FxHashMap<Ticket, Waiting>,
    /// The asks that hold slots. The last is the first to be preempted.
    holders: BTreeMap<Turn, Ticket>,
    holds: FxHashMap<Ticket, Hold>,
    /// The jobs that lost their slots at the time `preempted_at`, and have yet to ask again.
    preempted: BTreeMap<Ticket, Progress>,
    preempted_at: Ticks,
    /// The ask whose task is testing an item.
    examiner: Option<Ticket>,
    /// A store's items, by their serial numbers.
    items: BTreeMap<u64, (Rank, Value)>,
    /// The items' ranks and numbers, in the order that they leave.
    order: BTreeSet<Turn>,
    /// The bytes that its items take, roughly.
    weight: usize,
    /// The last serial number given to an ask, a hold or an item.
    serial: u64,
    /// The waits that have ended, until the meters take them.
    waits: Vec<(Outcome, Ticks)>,
}

/// What stays with an ask that is made again.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Progress {
    turn: Turn,
    /// The sum of its earlier waits.
    waited: Ticks,
    /// The number of the last item that it was shown.
    seen: u64,
}

#[derive(Serialize, Deserialize)]
struct Waiting {
    ask: Ask,
    progress: Progress,
    began: Ticks,
}

#[derive(Serialize, Deserialize)]
struct Hold {
    place: Turn,
    slots: f64,
    /// Set for a job that may be preempted and wait again, so that its whole wait is not yet known.
    job: Option<Progress>,
}

/// How a wait has ended, and so which statistic it is a sample of.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Outcome {
    Got,
    Put,
    GaveUp,
}

impl Waiting {
    fn waited(&self, now: Ticks) -> Ticks {
        self.progress.waited + (now - self.began)
    }

    /// `None` for an enquiry.
    fn outcome_if_granted(&self) -> Option<Outcome> {
        match self.ask.verb {
            Verb::Count | Verb::Queued | Verb::Capacity | Verb::SetCapacity => None,
            Verb::Put => Some(Outcome::Put),
            _ => Some(Outcome::Got),
        }
    }
}

impl Stock {
    /// The settings must have been checked.
    pub fn new(spec: Spec) -> Self {
        Self {
            spec,
            count: spec.initial,
            is_resized: false,
            shifts: None,
            queues: Default::default(),
            asks: FxHashMap::default(),
            holders: BTreeMap::new(),
            holds: FxHashMap::default(),
            preempted: BTreeMap::new(),
            preempted_at: 0,
            examiner: None,
            items: BTreeMap::new(),
            weight: 0,
            order: BTreeSet::new(),
            serial: 0,
            waits: Vec::new(),
        }
    }

    /// From `now` on, its capacity follows a timetable.
    pub fn follow(&mut self, steps: Steps, now: Ticks) {
        self.is_resized = true;
        self.shifts = Some(Box::new((steps, now)));
        self.change_shift(now);
    }

    /// When its timetable next changes its capacity. It must then be given an ask, or [`Self::change_shift`] be called.
    pub fn next_shift(&self) -> Option<Ticks> {
        self.shifts.as_ref().map(|shifts| shifts.1)
    }

    /// Begins any shift that is due. Each ask does so first, so that one which comes as the shift changes meets the new capacity.
    #[inline]
    pub fn change_shift(&mut self, now: Ticks) {
        let Some(mut shifts) = self.shifts.take_if(|shifts| shifts.1 <= now) else { return };
        let next;
        (self.spec.capacity, next) = shifts.0.at(now);
        self.shifts = next.map(|next| {
            shifts.1 = next;
            shifts
        });
    }

    pub(super) fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The slots in use, the level, or the number of items.
    pub(super) fn count(&self) -> f64 {
        self.count
    }

    /// The bytes that its items take, roughly.
    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    /// The waits that have ended since the last call, each with its length.
    pub(super) fn take_ended_waits(&mut self) -> impl Iterator<Item = (Outcome, Ticks)> {
        self.waits.drain(..)
    }

    /// How many asks wait.
    pub(super) fn queued(&self) -> usize {
        self.asks.len() - self.queues[ENQUIRERS].len()
    }

    /// Refuses what could never be granted.
    pub fn check(&self, name: &str, Ask { verb, value, .. }: &Ask) -> Result<()> {
        let Spec { sort, capacity, .. } = self.spec;
        // A stock that has been resized, or that starts with no capacity, may well grow.
        let could_hold = |amount: f64| {
            let fits = amounts::add(capacity, -amount) >= 0.0 || self.is_resized || capacity == 0.0;
            ensure!(
                fits,
                "{value} is more than `{name}` can ever hold, which is {capacity}; if it is to grow, make it large and lower it with `set_capacity`"
            );
            Ok(())
        };
        match (sort, verb) {
            (_, Verb::SetCapacity) => sort
                .check_capacity(value.as_float().unwrap_or(f64::NAN))
                .map_err(|problem| anyhow!("the capacity of `{name}` cannot be {value}; {problem}"))?,
            (Sort::Container, Verb::Put | Verb::Get) => {
                let amount = value.as_float().filter(|amount| amount.is_finite() && *amount >= 0.0);
                let Some(amount) = amount else {
                    bail!("`{name}` is a container, so give an amount of 0 or more, not {value}")
                };
                could_hold(amount)?;
            }
            (Sort::Resource, Verb::Acquire | Verb::Occupy) if !value.is_nil() => {
                let slots = value.as_float().filter(|slots| *slots >= 1.0 && slots.fract() == 0.0);
                let Some(slots) = slots else {
                    bail!("`slots` must be a whole number, 1 or more, not {value}")
                };
                could_hold(slots)?;
            }
            (Sort::Store, Verb::Put) => ensure!(!value.is_nil(), "an item for `{name}` must not be nil"),
            (Sort::Store, Verb::Get) => {
                ensure!(value.is_nil(), "`{name}` is a store, which gives one item and no amount")
            }
            (_, Verb::Count | Verb::Queued | Verb::Capacity)
            | (Sort::Resource, Verb::Acquire | Verb::Occupy)
            | (Sort::Store, Verb::Look | Verb::Take) => {}
            (Sort::Resource, _) => bail!("`{name}` is a resource; `acquire` and `release` it"),
            (_, Verb::Acquire | Verb::Occupy) => bail!("`{name}` is a {}; use `put` and `get`", sort.name()),
            _ => bail!("`{name}` is a container, which has no items to filter"),
        }
        Ok(())
    }

    /// Adds an ask to its queue. It must have passed [`Self::check`].
    pub fn enqueue(&mut self, ticket: Ticket, ask: Ask, now: Ticks) {
        self.change_shift(now);
        let progress =
            ask.resumes.and_then(|earlier| self.resume((ticket.0, earlier), now)).unwrap_or_else(|| {
                self.serial += 1;
                Progress { turn: (Reverse(priority_rank(ask.priority)), self.serial), waited: 0, seen: 0 }
            });
        let queue = match ask.verb {
            Verb::Acquire | Verb::Occupy | Verb::Get | Verb::Look => TAKERS,
            Verb::Put => GIVERS,
            _ => ENQUIRERS,
        };
        if ask.verb == Verb::Take {
            self.examiner = Some(ticket);
        }
        // Only a faulty client uses a ticket twice. Its earlier ask must not stay in a queue then.
        if let Some(earlier) = self.asks.insert(ticket, Waiting { ask, progress, began: now }) {
            self.leave_queue(earlier.progress.turn);
        }
        self.queues[queue].insert(progress.turn, ticket);
    }

    /// Ends an earlier ask that was preempted or was shown an item, and gives how far it had come.
    fn resume(&mut self, earlier: Ticket, now: Ticks) -> Option<Progress> {
        self.preempted.remove(&earlier).or_else(|| {
            let shown = self.dequeue(earlier)?;
            Some(Progress { waited: shown.waited(now), ..shown.progress })
        })
    }

    fn dequeue(&mut self, ticket: Ticket) -> Option<Waiting> {
        let waiting = self.asks.remove(&ticket)?;
        self.leave_queue(waiting.progress.turn);
        self.examiner.take_if(|examiner| *examiner == ticket);
        Some(waiting)
    }

    fn leave_queue(&mut self, turn: Turn) {
        for queue in &mut self.queues {
            if queue.remove(&turn).is_some() {
                return;
            }
        }
    }

    /// Ends a wait, or else a hold.
    pub fn withdraw(&mut self, ticket: Ticket, now: Ticks) {
        self.change_shift(now);
        if let Some(job) = self.end_hold(ticket) {
            self.waits.push((Outcome::Got, job.waited));
        } else if let Some(waiting) =
            self.dequeue(ticket).filter(|waiting| waiting.outcome_if_granted().is_some())
        {
            self.waits.push((Outcome::GaveUp, waiting.waited(now)));
        }
    }

    /// Frees the slots of a hold, and gives its progress if it was a job.
    fn end_hold(&mut self, ticket: Ticket) -> Option<Progress> {
        let hold = self.holds.remove(&ticket)?;
        self.holders.remove(&hold.place);
        self.count -= hold.slots;
        hold.job
    }

    /// The next ask that can be granted, and what it would get. Nobody overtakes within a queue.
    pub fn offer(&mut self) -> Option<(Ticket, Value)> {
        while let Some((&turn, &ticket)) = self.queues[TAKERS].first_key_value()
            && self.examiner.is_none()
        {
            match self.answer(ticket) {
                Some(value) => return Some((ticket, value)),
                None if self.asks[&ticket].ask.verb != Verb::Look => break,
                None => {
                    self.queues[TAKERS].pop_first();
                    self.queues[UNSATISFIED].insert(turn, ticket);
                }
            }
        }
        let firsts = [GIVERS, ENQUIRERS].into_iter().filter_map(|queue| self.queues[queue].values().next());
        firsts.filter_map(|&ticket| Some((ticket, self.answer(ticket)?))).next()
    }

    /// What an ask would get, if it can be granted now.
    fn answer(&self, ticket: Ticket) -> Option<Value> {
        let Waiting { ask, progress, .. } = &self.asks[&ticket];
        let amount = self.amount(ask);
        match ask.verb {
            Verb::Acquire | Verb::Occupy => self.victims(progress.turn.0, amount).map(|_| Value::Nil),
            Verb::Put => (amounts::add(self.spec.capacity, -amounts::add(self.count, amount)) >= 0.0)
                .then_some(Value::Nil),
            Verb::Get if self.spec.sort == Sort::Container => {
                (amounts::add(self.count, -amount) >= 0.0).then(|| ask.value.clone())
            }
            Verb::Get => self.order.first().map(|(_, first)| self.items[first].1.clone()),
            Verb::Look => self.items.range(progress.seen + 1..).next().map(|(_, (_, item))| item.clone()),
            Verb::Take => Some(self.items.get(&progress.seen).map_or(Value::Nil, |(_, item)| item.clone())),
            Verb::Count | Verb::Queued | Verb::Capacity => Some(self.enquire(ask.verb)),
            Verb::SetCapacity => Some(Value::Nil),
        }
    }

    /// The holders that must be preempted for so many slots to be free; `None` if that cannot be done.
    fn victims(&self, rank: Rank, slots: f64) -> Option<SmallVec<[Ticket; 1]>> {
        let mut lacking = self.count + slots - self.spec.capacity;
        let mut victims = SmallVec::new();
        let mut lowest_first = self.holders.iter().rev();
        while lacking > 0.0 {
            let (_, ticket) =
                lowest_first.next().filter(|(place, _)| self.spec.is_preemptive && rank < place.0)?;
            lacking -= self.holds[ticket].slots;
            victims.push(*ticket);
        }
        Some(victims)
    }

    /// The answer to a `Count`, a `Queued` or a `Capacity`.
    pub fn enquire(&self, verb: Verb) -> Value {
        let figure = match verb {
            Verb::Queued => return Value::Int(self.queued() as i64),
            Verb::Capacity => self.spec.capacity,
            _ => self.count,
        };
        if self.spec.sort == Sort::Container || figure.is_infinite() {
            figure.into()
        } else {
            Value::Int(figure as i64)
        }
    }

    /// How much of the capacity an ask concerns.
    fn amount(&self, ask: &Ask) -> f64 {
        ask.value.as_float().filter(|_| self.spec.sort != Sort::Store).unwrap_or(1.0)
    }

    /// Carries out an offer, and names the holders that it preempts.
    pub fn grant(&mut self, ticket: Ticket, now: Ticks) -> SmallVec<[Ticket; 1]> {
        let Some(mut waiting) = self.dequeue(ticket) else { return SmallVec::new() };
        let amount = self.amount(&waiting.ask);
        let waited = waiting.waited(now);
        let outcome = waiting.outcome_if_granted();
        let rank = waiting.progress.turn.0;
        self.serial += 1;
        match waiting.ask.verb {
            Verb::Acquire | Verb::Occupy => {
                let may_wait_again = waiting.ask.verb == Verb::Occupy && self.spec.is_preemptive;
                let job = may_wait_again.then_some(Progress { waited, ..waiting.progress });
                if !may_wait_again {
                    self.waits.push((Outcome::Got, waited));
                }
                return self.hold(ticket, Hold { place: (rank, self.serial), slots: amount, job }, now);
            }
            Verb::Look => {
                let shown = self.items.range(waiting.progress.seen + 1..).next();
                waiting.progress.seen = shown.map_or(0, |(&number, _)| number);
                self.asks.insert(ticket, waiting);
                self.examiner = Some(ticket);
                return SmallVec::new();
            }
            Verb::Put => {
                self.count = amounts::add(self.count, amount);
                if self.spec.sort == Sort::Store {
                    self.weight += ITEM_WEIGHT + waiting.ask.value.weight();
                    self.items.insert(self.serial, (rank, waiting.ask.value));
                    self.order.insert((rank, self.serial));
                    let unsatisfied = std::mem::take(&mut self.queues[UNSATISFIED]);
                    self.queues[TAKERS].extend(unsatisfied);
                }
            }
            Verb::Get if self.spec.sort == Sort::Container => self.count = amounts::add(self.count, -amount),
            Verb::Get => self.remove_item(self.order.first().map_or(0, |first| first.1)),
            Verb::Take => self.remove_item(waiting.progress.seen),
            Verb::SetCapacity => {
                self.spec.capacity = waiting.ask.value.as_float().unwrap_or(self.spec.capacity);
                self.is_resized = true;
            }
            Verb::Count | Verb::Queued | Verb::Capacity => {}
        }
        if let Some(outcome) = outcome {
            self.waits.push((outcome, waited));
        }
        SmallVec::new()
    }

    /// Gives slots to an ask, and names the holders that lose theirs.
    fn hold(&mut self, ticket: Ticket, hold: Hold, now: Ticks) -> SmallVec<[Ticket; 1]> {
        let victims = self.victims(hold.place.0, hold.slots).unwrap_or_default();
        if now > self.preempted_at {
            self.forget_preempted();
            self.preempted_at = now;
        }
        for &victim in &victims {
            if let Some(job) = self.end_hold(victim) {
                self.preempted.insert(victim, job);
            }
        }
        self.count += hold.slots;
        self.holders.insert(hold.place, ticket);
        if let Some(earlier) = self.holds.insert(ticket, hold) {
            // As in `enqueue`, the client is faulty.
            self.holders.remove(&earlier.place);
        }
        victims
    }

    /// A job that does not ask again at once was done, or was interrupted, and so its wait is complete.
    fn forget_preempted(&mut self) {
        while let Some((_, job)) = self.preempted.pop_first() {
            self.waits.push((Outcome::Got, job.waited));
        }
    }

    fn remove_item(&mut self, number: u64) {
        if let Some((rank, item)) = self.items.remove(&number) {
            self.weight -= ITEM_WEIGHT + item.weight();
            self.order.remove(&(rank, number));
            self.count -= 1.0;
        }
    }

    /// Describes it for the judgement on deadlock, unless nobody waits or holds. `users` has the actor of each client.
    pub fn describe(&self, name: &str, users: Vec<ActorId>) -> Option<Supply> {
        let claim =
            |&(client, ticket): &Ticket, slots| Claim { actor: users[client as usize], ticket, slots };
        let waiting = [TAKERS, UNSATISFIED, GIVERS].into_iter().flat_map(|queue| self.queues[queue].values());
        let queue: Vec<_> =
            waiting.map(|ticket| claim(ticket, self.amount(&self.asks[ticket].ask))).collect();
        let holders: Vec<_> =
            self.holders.values().map(|ticket| claim(ticket, self.holds[ticket].slots)).collect();
        (!queue.is_empty() || !holders.is_empty()).then(|| Supply {
            name: name.into(),
            server: None,
            users,
            slots: (self.spec.sort == Sort::Resource).then_some(self.spec.capacity),
            is_preemptive: self.spec.is_preemptive,
            is_resized: self.is_resized,
            // A later shift may end any wait.
            is_unsettled: self.shifts.is_some(),
            holders,
            queue,
        })
    }

    /// As the run ends: counts the waits of the jobs under way as they stand, and gives those that are open.
    pub(super) fn close(&mut self, end: Ticks) -> impl Iterator<Item = (Outcome, Ticks)> {
        self.forget_preempted();
        let jobs = self.holders.values().filter_map(|ticket| self.holds[ticket].job);
        self.waits.extend(jobs.map(|job| (Outcome::Got, job.waited)));
        let asks = &self.asks;
        let waiting = self.queues.iter().flat_map(BTreeMap::values).map(move |ticket| &asks[ticket]);
        waiting.filter_map(move |waiting| Some((waiting.outcome_if_granted()?, waiting.waited(end))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_higher_priority_preempts() {
        let mut stock =
            Stock::new(Spec { sort: Sort::Resource, capacity: 1.0, initial: 0.0, is_preemptive: true });
        let mut acquire = |number, priority| {
            stock.enqueue(
                (0, number),
                Ask { verb: Verb::Acquire, value: Value::Nil, priority, resumes: None },
                0,
            );
            let (ticket, _) = stock.offer()?;
            Some(stock.grant(ticket, 0).to_vec())
        };
        assert_eq!(acquire(1, 5.0), Some(vec![]));
        assert_eq!(acquire(2, 5.0), None);
        assert_eq!(acquire(3, 6.0), Some(vec![(0, 1)]));
    }
}
