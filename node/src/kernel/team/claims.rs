//! Tasks' dealings with resources: the actor's own, and those that it shares with others.

use anyhow::{Context, Result, anyhow, bail};
use tryst_common::mapping::Name;
use tryst_common::mistake;
use tryst_common::model::{Side, USED_ANSWERS, USED_ASKS};
use tryst_common::results::Cutoff;
use tryst_common::value::Value;

use super::waits::Place;
use super::{Interrupted, Scheduler, Serial, Team, Trouble, Waiter};
use crate::kernel::choice::Outcome;
use crate::kernel::resources::message::Message;
use crate::kernel::resources::{Ask, Meters, Spec, Stock, Verb};
use crate::kernel::{Kernel, Pid};

pub(super) struct Supply {
    pub name: Name,
    keeper: Keeper,
}

enum Keeper {
    Own(Box<(Stock, Meters)>),
    Other { asks: u32, answers: u32, waiting: usize, held: usize, is_preemptive: bool },
}

impl Scheduler<'_> {
    /// Adds the waits that are open at the actor's own resources to their statistics.
    pub(super) fn close_resources(&mut self, cutoff: Cutoff) {
        for supply in &mut self.team.supplies {
            if let Keeper::Own(own) = &mut supply.keeper {
                own.1.close(self.kernel, self.pid, &mut own.0, cutoff.time);
                let users = vec![self.kernel.actor_of(self.pid)];
                self.kernel.left_waiting.supplies.extend(own.0.describe(&supply.name, users));
            }
        }
    }
}

impl Team {
    /// The shared resources that may have something to say, each with its port.
    pub(super) fn listening(&self) -> impl Iterator<Item = (u32, u32)> {
        self.shared.iter().filter_map(|&supply| match self.supplies[supply as usize].keeper {
            Keeper::Other { answers, waiting, held, is_preemptive, .. }
                if waiting > 0 || is_preemptive && held > 0 =>
            {
                Some((supply, answers))
            }
            _ => None,
        })
    }

    fn supply(&self, supply: u32) -> Result<&Supply> {
        self.supplies.get(supply as usize).context("this is not one of the actor's resources")
    }

    fn add_supply(&mut self, name: &str, keeper: Keeper) -> u32 {
        self.supplies.push(Supply { name: name.into(), keeper });
        self.supplies.len() as u32 - 1
    }
}

impl Kernel {
    pub fn new_resource(&mut self, pid: Pid, name: &str, spec: Spec) -> Result<u32> {
        if self.has_level(pid, &format!("{name}.queue")) {
            bail!(
                "this actor has a resource named `{name}` already; give each its own name, for its statistics"
            );
        }
        let mut stock = Stock::new(spec);
        let meters = Meters::new(self, pid, name, &mut stock);
        Ok(self.with_team(pid, |scheduler| {
            scheduler.team.add_supply(name, Keeper::Own(Box::new((stock, meters))))
        }))
    }

    pub fn shared_resource(&mut self, pid: Pid, name: &str) -> Result<u32> {
        let [Some(asks), Some(answers)] =
            [USED_ASKS, USED_ANSWERS].map(|way| self.search_ports(pid, &format!("{way}{name}")))
        else {
            let used = self
                .ports_of(pid)
                .into_iter()
                .filter_map(|port| self.port_name(port).strip_prefix(USED_ASKS));
            let guess = mistake::nearest(name, used)
                .map(|near| format!(", or did you mean `{near}`?"))
                .unwrap_or_default();
            bail!("this actor does not use `{name}`; declare it with `uses = [\"{name}\"]`{guess}");
        };
        Ok(self.with_team(pid, |Scheduler { team, .. }| {
            let known =
                team.shared.iter().copied().find(|&supply| team.supplies[supply as usize].name == name);
            known.unwrap_or_else(|| {
                team.shared.push(team.supplies.len() as u32);
                team.add_supply(
                    name,
                    Keeper::Other { asks, answers, waiting: 0, held: 0, is_preemptive: false },
                )
            })
        }))
    }

    /// The answer to a `Count`, a `Queued` or a `Capacity`, if the resource is the actor's own.
    pub fn peek(&self, pid: Pid, supply: u32, verb: Verb) -> Option<Value> {
        let Keeper::Own(own) = &self.team(pid)?.supplies.get(supply as usize)?.keeper else { return None };
        Some(own.0.enquire(verb))
    }

    /// Gives up what the running task last acquired of a resource; or with a ticket that, if it is still held.
    pub fn release(&mut self, pid: Pid, supply: u32, ticket: Option<Serial>) -> Result<()> {
        if self.running != pid {
            return Ok(());
        }
        self.with_team(pid, |scheduler| {
            let (task, name) = (scheduler.team.current()?, scheduler.team.supply(supply)?.name.clone());
            let member = scheduler.team.member(task);
            let is_meant = |held: Serial| ticket.is_none_or(|meant| meant == held);
            let is_unheard = |interrupt: &Interrupted| {
                interrupt.ticket.is_some_and(is_meant) && interrupt.cause.get("preempted").and_then(Value::as_str) == Some(&name)
            };
            if let Some(position) = member.holds.iter().rposition(|&(of, held)| of == supply && is_meant(held)) {
                let (_, held) = member.holds.remove(position);
                scheduler.withdraw(supply, held, true);
                scheduler.grant();
            } else if let Some(position) = member.interrupts.iter().position(is_unheard) {
                // It was preempted just as it was done.
                member.interrupts.remove(position);
            } else if ticket.is_none() {
                bail!("cannot release `{name}`, which this task does not hold; did its `acquire` time out, or was it preempted?");
            }
            Ok(())
        })
    }
}

impl Scheduler<'_> {
    pub(super) fn check(&self, supply: u32, ask: &Ask) -> Result<()> {
        ask.value.check_limits()?;
        match self.team.supply(supply)? {
            _ if ask.priority.is_nan() => bail!("a `priority` is NaN; look for 0/0 in what computes it"),
            Supply { name, keeper: Keeper::Own(own) } => own.0.check(name, ask),
            _ => Ok(()),
        }
    }

    fn tell(&mut self, port: u32, ticket: Serial, message: Message) {
        if let Some(&channel) = self.kernel.channels_at(port).first() {
            self.kernel.use_channel(self.pid, channel, Side::Send, message.write(ticket).into());
        }
    }

    pub(super) fn ask(&mut self, supply: u32, ticket: Serial, ask: Ask) {
        if let Some(earlier) = ask.resumes {
            self.pass_on_hold(supply, earlier);
        }
        match &mut self.team.supplies[supply as usize].keeper {
            Keeper::Own(own) => {
                own.0.enqueue((0, ticket), ask, self.kernel.instant.time);
                self.team.stirred.push(supply);
            }
            &mut Keeper::Other { asks, ref mut waiting, .. } => {
                *waiting += 1;
                self.tell(asks, ticket, Message::Ask(ask));
            }
        }
    }

    /// An ask that resumes another ends that one's hold, without a word to the resource.
    fn pass_on_hold(&mut self, supply: u32, ticket: Serial) {
        let Some(Waiter { task, .. }) = self.team.tickets.remove(&ticket) else { return };
        self.team.member(task).holds.retain(|hold| hold.1 != ticket);
        if let Keeper::Other { held, .. } = &mut self.team.supplies[supply as usize].keeper {
            *held -= 1;
        }
    }

    pub(super) fn withdraw(&mut self, supply: u32, ticket: Serial, is_held: bool) {
        self.team.tickets.remove(&ticket);
        match &mut self.team.supplies[supply as usize].keeper {
            Keeper::Own(own) => {
                own.0.withdraw((0, ticket), self.kernel.instant.time);
                self.team.stirred.push(supply);
            }
            &mut Keeper::Other { asks, ref mut waiting, ref mut held, .. } => {
                *if is_held { held } else { waiting } -= 1;
                let carry = is_held.then_some(self.kernel.process(self.pid).carry);
                self.tell(asks, ticket, Message::Withdraw(carry));
            }
        }
    }

    /// Grants all that the actor's own resources can.
    pub(super) fn grant(&mut self) {
        while let Some(&supply) = self.team.stirred.last() {
            let Keeper::Own(own) = &mut self.team.supplies[supply as usize].keeper else { return };
            let (stock, meters) = &mut **own;
            let Some((ticket, value)) = stock.offer() else {
                meters.read(self.kernel, self.pid, stock);
                self.team.stirred.pop();
                continue;
            };
            let victims = stock.grant(ticket, self.kernel.instant.time);
            self.accept(supply, ticket.1, value);
            victims.into_iter().for_each(|(_, victim)| self.preempt(supply, victim));
        }
    }

    /// Says whether the task now holds something. For slots it gets its ticket, and for an item that it
    /// is shown a list of the ticket and the item.
    fn accept(&mut self, supply: u32, ticket: Serial, value: Value) -> bool {
        let Waiter { task, position } = self.team.tickets[&ticket];
        let Some(Place::Claim(_, verb)) = self.take_arm(task, ticket) else { return false };
        if verb.is_held() {
            self.team.member(task).holds.push((supply, ticket));
        } else {
            self.team.tickets.remove(&ticket);
        }
        let value = match verb {
            Verb::Acquire | Verb::Occupy => Value::Int(ticket as i64),
            Verb::Look => Value::list([Value::Int(ticket as i64), value]),
            _ => value,
        };
        self.complete(task, Ok(Some(Outcome::at(position, value))));
        verb.is_held()
    }

    fn preempt(&mut self, supply: u32, ticket: Serial) {
        let Some(Waiter { task, .. }) = self.team.tickets.remove(&ticket) else { return };
        self.team.member(task).holds.retain(|hold| hold.1 != ticket);
        let cause = Value::table([("preempted", &*self.team.supplies[supply as usize].name)]);
        self.interrupt(task, Interrupted { cause, ticket: Some(ticket) });
    }

    /// Acts on a shared resource's message, unless that crossed a withdrawal.
    pub(super) fn hear(&mut self, supply: u32, message: &Value) {
        let (ticket, message) = Message::read(message);
        let keeper = &self.team.supplies[supply as usize].keeper;
        let (Some(&Waiter { task, .. }), &Keeper::Other { asks, .. }) =
            (self.team.tickets.get(&ticket), keeper)
        else {
            return;
        };
        let (preempts, is_held) = match message {
            Message::Offer(value, carry) => {
                self.tell(asks, ticket, Message::Accept);
                let preempts = self.team.member(task).wants_slots(ticket) && value.as_bool() == Some(true);
                let is_held = self.accept(supply, ticket, value);
                if let Some(carry) = carry {
                    self.team.member(task).carry = carry;
                }
                (preempts, is_held)
            }
            Message::Refuse(why) => return self.complete(task, Err(Trouble::Refused(anyhow!(why)))),
            _ => {
                self.preempt(supply, ticket);
                if let Keeper::Other { held, .. } = &mut self.team.supplies[supply as usize].keeper {
                    *held -= 1;
                }
                return;
            }
        };
        if let Keeper::Other { waiting, held, is_preemptive, .. } =
            &mut self.team.supplies[supply as usize].keeper
        {
            (*waiting, *held) = (*waiting - 1, *held + usize::from(is_held));
            *is_preemptive |= preempts;
        }
    }
}
