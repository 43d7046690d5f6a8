//! Tasks' claims on *supplies*: the resources, containers and stores that are the actor's own, and those that
//! it shares with other actors. Each ask has a *ticket*, which also names the slots that it gets.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use tryst_common::mapping::Name;
use tryst_common::value::Value;

use super::TaskSet;
use super::host::Host;
use super::interrupts::{Interrupted, WaitError};
use super::waits::{Place, Waiter};
use crate::kernel::choices::Outcome;
use crate::kernel::ids::{PortIndex, Serial};
use crate::kernel::resources::message::Message;
use crate::kernel::resources::{Ask, Meters, Stock, Verb};

/// The actor is the only client of its own stocks.
const ONLY_CLIENT: u32 = 0;

#[derive(Serialize, Deserialize)]
pub(super) struct Supply {
    pub name: Name,
    keeper: Keeper,
}

#[derive(Serialize, Deserialize)]
enum Keeper {
    Own(Box<Own>),
    Shared(Shared),
}

#[derive(Serialize, Deserialize)]
struct Own {
    stock: Stock,
    meters: Meters,
}

/// A supply that is another actor.
#[derive(Serialize, Deserialize)]
struct Shared {
    /// The hidden ports that lead to it, and from it.
    asks: PortIndex,
    answers: PortIndex,
    /// How many of this actor's asks wait there, and how many hold something.
    waiting: usize,
    held: usize,
    /// It has said that it may take slots back.
    is_preemptive: bool,
}

impl TaskSet {
    /// Adds a supply of the actor's own, and gives its position.
    pub fn add_own_supply(&mut self, name: &str, stock: Stock, meters: Meters) -> u32 {
        self.add_supply(name, Keeper::Own(Box::new(Own { stock, meters })))
    }

    /// The position of the shared supply behind these ports, which is added if it is new.
    pub fn shared_supply(&mut self, name: &str, asks: PortIndex, answers: PortIndex) -> u32 {
        if let Some(&known) = self.shared.iter().find(|&&supply| self.supplies[supply as usize].name == name)
        {
            return known;
        }
        let shared = Shared { asks, answers, waiting: 0, held: 0, is_preemptive: false };
        let supply = self.add_supply(name, Keeper::Shared(shared));
        self.shared.push(supply);
        supply
    }

    /// The name of the supply at a position, or nothing if a script has made that up.
    pub fn supply_name(&self, supply: u32) -> &str {
        self.supplies.get(supply as usize).map_or("", |supply| &supply.name)
    }

    fn add_supply(&mut self, name: &str, keeper: Keeper) -> u32 {
        self.supplies.push(Supply { name: name.into(), keeper });
        self.supplies.len() as u32 - 1
    }

    fn supply(&self, supply: u32) -> Result<&Supply> {
        self.supplies.get(supply as usize).context("this is not one of the actor's resources")
    }

    fn as_shared(&mut self, supply: u32) -> Option<&mut Shared> {
        match &mut self.supplies[supply as usize].keeper {
            Keeper::Shared(shared) => Some(shared),
            Keeper::Own(_) => None,
        }
    }

    /// The stock of a supply, if that is the actor's own.
    pub fn own_stock(&self, supply: u32) -> Option<&Stock> {
        match &self.supplies.get(supply as usize)?.keeper {
            Keeper::Own(own) => Some(&own.stock),
            Keeper::Shared(_) => None,
        }
    }

    pub fn own_supplies(&mut self) -> impl Iterator<Item = (&Name, &mut Stock, &mut Meters)> {
        self.supplies.iter_mut().filter_map(|Supply { name, keeper }| match keeper {
            Keeper::Own(own) => Some((&*name, &mut own.stock, &mut own.meters)),
            Keeper::Shared(_) => None,
        })
    }

    /// The shared supplies that may have something to say, each with the port of its answers.
    pub fn listening(&self) -> impl Iterator<Item = (u32, PortIndex)> {
        self.shared.iter().filter_map(|&supply| match &self.supplies[supply as usize].keeper {
            Keeper::Shared(shared) if shared.waiting > 0 || (shared.is_preemptive && shared.held > 0) => {
                Some((supply, shared.answers))
            }
            _ => None,
        })
    }

    /// Gives up what the running task last acquired of a supply. With a ticket, it gives up those slots, if
    /// it still holds them.
    pub fn release(&mut self, host: &mut impl Host, supply: u32, ticket: Option<Serial>) -> Result<()> {
        let task = self.require_current()?;
        let name = self.supply(supply)?.name.clone();
        let own = self.task(task);
        let is_meant = |held: Serial| ticket.is_none_or(|meant| meant == held);
        let is_preemption = |interrupt: &Interrupted| {
            interrupt.ticket.is_some_and(is_meant)
                && interrupt.cause.get("preempted").and_then(Value::as_str) == Some(&name)
        };
        if let Some(position) = own.holds.iter().rposition(|&(of, held)| of == supply && is_meant(held)) {
            let (_, held) = own.holds.remove(position);
            self.withdraw_claim(host, supply, held, true);
            self.grant(host);
        } else if let Some(position) = own.interrupts.iter().position(is_preemption) {
            // It was preempted just as it was done, and need never hear of that.
            own.interrupts.remove(position);
        } else if ticket.is_none() {
            bail!(
                "cannot release `{name}`, which this task does not hold; did its `acquire` time out, or was it preempted?"
            );
        }
        Ok(())
    }

    /// Refuses an ask that could never be granted, as far as this actor can tell.
    pub(super) fn check_claim(&self, supply: u32, ask: &Ask) -> Result<()> {
        ask.value.check_limits()?;
        let Supply { name, keeper } = self.supply(supply)?;
        ensure!(!ask.priority.is_nan(), "a `priority` is NaN; look for 0/0 in what computes it");
        match keeper {
            Keeper::Own(own) => own.stock.check(name, ask),
            Keeper::Shared(_) => Ok(()),
        }
    }

    pub(super) fn ask(&mut self, host: &mut impl Host, supply: u32, ticket: Serial, ask: Ask) {
        // An ask that resumes another ends that one's hold, without a word to the supply.
        if let Some(earlier) = ask.resumes
            && self.end_hold(earlier).is_some()
            && let Some(shared) = self.as_shared(supply)
        {
            shared.held = shared.held.saturating_sub(1);
        }
        match &mut self.supplies[supply as usize].keeper {
            Keeper::Own(own) => {
                own.stock.enqueue((ONLY_CLIENT, ticket), ask, host.now().time);
                self.changed.push(supply);
            }
            Keeper::Shared(shared) => {
                shared.waiting += 1;
                host.post(shared.asks, Message::Ask(ask).write(ticket));
            }
        }
    }

    /// Forgets what is held with a ticket, and gives the task that held it.
    fn end_hold(&mut self, ticket: Serial) -> Option<Serial> {
        let Waiter { task, .. } = self.tickets.remove(&ticket)?;
        self.task(task).holds.retain(|&mut (_, held)| held != ticket);
        Some(task)
    }

    /// Tells a supply that an ask no longer waits, or with `is_held` that what it got is released.
    pub(super) fn withdraw_claim(
        &mut self,
        host: &mut impl Host,
        supply: u32,
        ticket: Serial,
        is_held: bool,
    ) {
        self.tickets.remove(&ticket);
        match &mut self.supplies[supply as usize].keeper {
            Keeper::Own(own) => {
                own.stock.withdraw((ONLY_CLIENT, ticket), host.now().time);
                self.changed.push(supply);
            }
            Keeper::Shared(shared) => {
                let count = if is_held { &mut shared.held } else { &mut shared.waiting };
                *count = count.saturating_sub(1);
                let carry = is_held.then(|| host.carry());
                host.post(shared.asks, Message::Withdraw(carry).write(ticket));
            }
        }
    }

    /// Grants all that the actor's own supplies can.
    #[inline]
    pub(super) fn grant(&mut self, host: &mut impl Host) {
        while let Some(&supply) = self.changed.last() {
            self.grant_next(host, supply);
        }
    }

    /// Grants one ask of the supply that changed last, or else finds that supply settled.
    fn grant_next(&mut self, host: &mut impl Host, supply: u32) {
        let Keeper::Own(own) = &mut self.supplies[supply as usize].keeper else {
            unreachable!("only the actor's own supplies are listed as changed");
        };
        let Some((ticket, value)) = own.stock.offer() else {
            host.update_meters(&mut own.meters, &mut own.stock);
            self.changed.pop();
            return;
        };
        let victims = own.stock.grant(ticket, host.now().time);
        self.accept(host, supply, ticket.1, value);
        for (_, victim) in victims {
            self.preempt(host, supply, victim);
        }
    }

    /// Ends the wait of a task whose ask is granted, and says whether the task now holds something. For slots
    /// it gets its ticket, and for an item that it is only shown, a list of the ticket and the item.
    fn accept(&mut self, host: &mut impl Host, supply: u32, ticket: Serial, value: Value) -> bool {
        let Waiter { task, position } = self.tickets[&ticket];
        let Some(Place::Claim(_, verb)) = self.take_branch(task, ticket) else { return false };
        if verb.is_held() {
            self.task(task).holds.push((supply, ticket));
        } else {
            self.tickets.remove(&ticket);
        }
        let value = match verb {
            Verb::Acquire | Verb::Occupy => Value::Int(ticket as i64),
            Verb::Look => Value::list([Value::Int(ticket as i64), value]),
            _ => value,
        };
        self.complete(host, task, Ok(Some(Outcome::at(position, value))));
        verb.is_held()
    }

    fn preempt(&mut self, host: &mut impl Host, supply: u32, ticket: Serial) {
        let Some(task) = self.end_hold(ticket) else { return };
        let cause = Value::table([("preempted", &*self.supplies[supply as usize].name)]);
        self.deliver_interrupt(host, task, Interrupted { cause, ticket: Some(ticket) });
    }

    /// Whether a task waits for slots with this ticket.
    fn waits_for_slots(&self, task: Serial, ticket: Serial) -> bool {
        let mut branches = self.tasks[&task].wait.iter().flat_map(|wait| &wait.branches);
        branches.any(|(own, place)| {
            *own == ticket && matches!(place, Place::Claim(_, verb) if verb.wants_slots())
        })
    }

    /// Acts on a shared supply's message, unless that crossed a withdrawal.
    pub(super) fn hear_answer(&mut self, host: &mut impl Host, supply: u32, message: &Value) {
        let (ticket, message) = Message::read(message);
        let Some(&Waiter { task, .. }) = self.tickets.get(&ticket) else { return };
        let Some(&mut Shared { asks, .. }) = self.as_shared(supply) else { return };
        match message {
            Message::Offer(value, carry) => {
                host.post(asks, Message::Accept.write(ticket));
                let is_preemptive = self.waits_for_slots(task, ticket) && value.as_bool() == Some(true);
                let is_held = self.accept(host, supply, ticket, value);
                if let Some(carry) = carry {
                    self.task(task).carry = carry;
                }
                if let Some(shared) = self.as_shared(supply) {
                    shared.waiting = shared.waiting.saturating_sub(1);
                    shared.held += usize::from(is_held);
                    shared.is_preemptive |= is_preemptive;
                }
            }
            Message::Refuse(why) => self.complete(host, task, Err(WaitError::Refused(anyhow!(why)))),
            Message::Preempt => {
                self.preempt(host, supply, ticket);
                if let Some(shared) = self.as_shared(supply) {
                    shared.held = shared.held.saturating_sub(1);
                }
            }
            // Only clients send these.
            Message::Ask(_) | Message::Withdraw(_) | Message::Accept => {}
        }
    }
}
