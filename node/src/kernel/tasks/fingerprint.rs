//! An actor's tasks, as part of a state that the explorer can recognise.

use anyhow::Result;
use tryst_common::fingerprint::Fingerprint;
use tryst_common::time::Ticks;

use super::interrupts::{Interrupted, WaitError};
use super::waits::{Place, Want};
use super::{Ending, Task, TaskSet};
use crate::kernel::choices::OpenBranch;
use crate::kernel::ids::STEERED_SERIALS;
use tryst_common::value::Value;

/// Adds a value that may be a ticket.
fn add_outcome(print: &mut Fingerprint, value: &Value) {
    match value {
        &Value::Int(int) if STEERED_SERIALS.contains(&(int as u64)) => {
            print.number(u8::MAX);
            print.ranked(int as u64);
        }
        _ => print.value(value),
    }
}

fn add_interrupt(print: &mut Fingerprint, Interrupted { cause, ticket }: &Interrupted) {
    print.value(cause);
    print.number(ticket.is_some());
    print.ranked(ticket.unwrap_or(0));
}

fn add_ending(print: &mut Fingerprint, ending: Option<&Ending>) {
    match ending {
        None => print.number(0u8),
        Some(Ok(None)) => print.number(1u8),
        Some(Ok(Some(outcome))) => {
            print.number(2u8);
            print.number(outcome.position);
            print.number(outcome.channel_number);
            add_outcome(print, &outcome.value);
        }
        Some(Err(WaitError::Interrupted(interrupt))) => {
            print.number(3u8);
            add_interrupt(print, interrupt);
        }
        Some(Err(WaitError::Refused(error))) => {
            print.number(4u8);
            print.text(error.to_string().as_bytes());
        }
    }
}

impl TaskSet {
    /// Whether [`Self::fingerprint`] covers all that it holds, given that no task has proposed an event.
    pub fn has_plain_state(&self) -> bool {
        let is_plain = |supply| self.own_stock(supply).is_some_and(|stock| stock.has_plain_state());
        (0..self.supplies.len() as u32).all(is_plain)
    }

    pub fn has_supplies(&self) -> bool {
        !self.supplies.is_empty()
    }

    /// Adds the tasks, their waits and their supplies. The order in which tasks became ready is left out, since a
    /// schedule may run any of them next, unless the actor `keeps_order`.
    pub fn fingerprint(
        &self,
        print: &mut Fingerprint,
        (now, reads_remaining, keeps_order): (Ticks, bool, bool),
        add_branch: impl Fn(&mut Fingerprint, &OpenBranch),
    ) -> Result<()> {
        let mut tasks: Vec<_> = self.tasks.iter().collect();
        tasks.sort_unstable_by_key(|&(serial, _)| serial);
        print.size(tasks.len());
        for (&serial, task) in tasks {
            print.ranked(serial);
            let place = self.ready.iter().position(|&ready| ready == serial);
            print.optional(place.map(|place| if keeps_order { place as u64 } else { 0 }));
            print.number(self.current == Some(serial));
            print.number(if reads_remaining { task.remaining } else { 0 });
            self.add_task(print, task, now, &add_branch);
        }
        print.size(self.supplies.len());
        for (position, supply) in (0..).zip(&self.supplies) {
            print.text(supply.name.as_bytes());
            self.own_stock(position).map_or(Ok(()), |stock| stock.fingerprint(print))?;
        }
        Ok(())
    }

    fn add_task(
        &self,
        print: &mut Fingerprint,
        task: &Task,
        now: Ticks,
        add_branch: &impl Fn(&mut Fingerprint, &OpenBranch),
    ) {
        add_ending(print, task.ending.as_ref());
        print.number(task.carry.0 as u64);
        print.number(task.shield.is_some());
        print.ranked(task.shield.unwrap_or(0));
        print.number(task.handle.as_ref().is_some_and(|handle| handle.strong_count() > 0));
        print.size(task.interrupts.len());
        task.interrupts.iter().for_each(|interrupt| add_interrupt(print, interrupt));
        print.size(task.holds.len());
        for &(supply, ticket) in &task.holds {
            print.number(supply);
            print.ranked(ticket);
        }
        print.optional(task.wait.as_ref().map(|wait| wait.branches.len() as u64));
        let Some(wait) = &task.wait else { return };
        wait.fingerprint(print, now);
        for (serial, place) in &wait.branches {
            match place {
                Place::Taken => print.number(0u8),
                &Place::Signal(signal) => {
                    print.number(1u8);
                    print.number(self.listeners[&(signal, *serial)].position);
                    print.ranked(signal);
                }
                &Place::Claim(supply, _) => {
                    print.number(2u8);
                    print.number(supply);
                    print.optional(self.tickets.get(serial).map(|waiter| waiter.position.into()));
                    print.ranked(*serial);
                }
                Place::Queue(key, rank) => {
                    print.number(3u8);
                    if let Some((_, Want::Port(branch))) =
                        self.queues.get(key).and_then(|queue| queue.get(&(*rank, *serial)))
                    {
                        add_branch(print, branch);
                    }
                    print.ranked(*serial);
                }
            }
        }
    }
}
