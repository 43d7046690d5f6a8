//! Actors that are resources, containers or stores for other actors. This is the server's side of the
//! messages in `kernel::resources`, whose client is the kernel.

use anyhow::{Result, ensure};
use tryst_common::model::{ANSWERS, ASKS};
use tryst_common::rounding::Carry;
use tryst_common::value::Value;
use tryst_common::waits::Supply;

use super::actor::Actor;
use super::params::{ParamError, Params};
use super::timetable::Timetable;
use crate::kernel::resources::message::Message;
use crate::kernel::resources::{Meters, Sort, Spec, Stock, Ticket};
use crate::kernel::{Choice, Port};

impl Spec {
    /// Reads and checks an actor's own `capacity`, `initial` and `preemptive`. By default a resource has one
    /// slot, and a container or a store has no limit.
    pub fn read(sort: Sort, params: &Params) -> Result<Self> {
        let params = params.own();
        let default_capacity = if sort == Sort::Resource { 1.0 } else { f64::INFINITY };
        let spec = Self {
            sort,
            capacity: params.get("capacity")?.unwrap_or(default_capacity),
            initial: params.get("initial")?.unwrap_or(0.0),
            is_preemptive: params.get("preemptive")?.unwrap_or(false),
        };
        spec.checked()
    }

    /// Reads a resource's timetable of `capacities`, if it has one.
    pub fn read_shifts(params: &Params) -> Result<Option<Timetable>> {
        let check = |capacity| Sort::Resource.check_capacity(capacity);
        let shifts = Timetable::read(params, "capacities", "capacity", check)?;
        let has_both = shifts.is_some() && params.own().get::<f64>("capacity")?.is_some();
        ensure!(!has_both, ParamError::new("capacity", "give `capacity` or `capacities`, not both"));
        Ok(shifts)
    }

    pub(crate) fn checked(self) -> Result<Self> {
        self.check().map_err(|(param, problem)| ParamError::new(param, problem))?;
        Ok(self)
    }
}

impl Actor {
    /// Goes on as a resource, a container or a store for the actors that name this one in `uses`. If there are
    /// none it finishes, and otherwise it returns only with an error.
    ///
    /// The actor's kind must declare this with [`Kind::serves_users`](crate::api::Kind::serves_users).
    pub async fn serve_users(self, spec: Spec) -> Result<()> {
        self.serve_users_in_shifts(spec, None).await
    }

    /// As [`Self::serve_users`], with a capacity that follows a timetable if one is given.
    pub async fn serve_users_in_shifts(self, spec: Spec, capacities: Option<Timetable>) -> Result<()> {
        let steps = capacities.map(|capacities| self.steps_of(&capacities)).transpose()?;
        let mut stock = self.with_kernel(|kernel, _| kernel.new_stock(spec.checked()?, steps))?;
        let name = self.name();
        let meters = self.with_kernel(|kernel, pid| kernel.new_meters(pid, &name, &mut stock));
        let (Ok(asks), Ok(answers)) = (self.port(ASKS), self.port(ANSWERS)) else { return Ok(()) };
        let mut server =
            Server { actor: self, stock, meters, asks, answers, releaser_carry: None, offered: None };
        if let Some(saved) = server.actor.restored()? {
            (server.stock, server.meters, server.releaser_carry, server.offered) = saved;
        }
        while let Err(error) = server.serve(spec).await {
            server
                .actor
                .save(error, &(&server.stock, &server.meters, server.releaser_carry, server.offered))?;
        }
        Ok(())
    }
}

struct Server {
    actor: Actor,
    stock: Stock,
    meters: Meters,
    /// These two ports have a channel for each client, in the same order.
    asks: Port,
    answers: Port,
    /// The rounding carry of the task that has just released slots. Whoever gets them goes on from it.
    releaser_carry: Option<Carry>,
    /// The ask that has been made an offer. Nothing else is granted until its client has accepted or declined.
    offered: Option<Ticket>,
}

impl Server {
    async fn serve(&mut self, spec: Spec) -> Result<()> {
        loop {
            if let Some(ticket) = self.offered {
                let client = self.asks.channel(ticket.0 as usize);
                while self.handle_message(client).await? != Some(ticket) {}
                self.offered = None;
            } else if let Some((ticket, mut value)) = self.stock.offer() {
                // A client that is offered a slot learns whether it can be preempted.
                if spec.sort == Sort::Resource && value.is_nil() {
                    value = spec.is_preemptive.into();
                }
                self.send(ticket, Message::Offer(value, self.releaser_carry)).await?;
                self.offered = Some(ticket);
            } else {
                self.releaser_carry = None;
                self.actor
                    .with_kernel(|kernel, pid| kernel.update_meters(pid, &mut self.meters, &mut self.stock));
                self.await_message_or_shift().await?;
            }
        }
    }

    async fn await_message_or_shift(&mut self) -> Result<()> {
        let Some(next) = self.stock.next_shift() else {
            return self.handle_message(self.asks).await.map(drop);
        };
        let wait = self.actor.to_duration(next.saturating_sub(self.actor.tick()));
        self.actor.idle();
        match self.actor.choose(Choice::new().recv(self.asks).timeout(wait)).await? {
            Some(chosen) => _ = self.act_on(&chosen.value, chosen.channel).await?,
            None => self.stock.change_shift(self.actor.tick()),
        }
        Ok(())
    }

    async fn send(&mut self, (client, number): Ticket, message: Message) -> Result<()> {
        // The buffer is unbounded, so this waits only if the client has been removed.
        let _unsaved = self.actor.unsaved();
        self.actor.send(self.answers.channel(client as usize), message.write(number)).await
    }

    /// Receives one message. If that accepts an offer or withdraws a request, gives its ticket.
    async fn handle_message(&mut self, port: Port) -> Result<Option<Ticket>> {
        self.actor.idle();
        let (value, client) = self.actor.recv_numbered(port).await?;
        self.act_on(&value, client).await
    }

    async fn act_on(&mut self, value: &Value, client: usize) -> Result<Option<Ticket>> {
        let (number, message) = Message::read(value);
        let ticket = (client as u32, number);
        let now = self.actor.tick();
        match message {
            Message::Ask(ask) => {
                match self.stock.check(&self.actor.name(), &ask) {
                    Ok(()) => self.stock.enqueue(ticket, ask, now),
                    Err(error) => self.send(ticket, Message::Refuse(error.to_string())).await?,
                }
                return Ok(None);
            }
            Message::Withdraw(carry) => {
                self.releaser_carry = carry.or(self.releaser_carry);
                self.stock.withdraw(ticket, now);
            }
            // The only other message of a client is `Accept`.
            _ => {
                for preempted in self.stock.grant(ticket, now) {
                    self.send(preempted, Message::Preempt).await?;
                }
            }
        }
        Ok(Some(ticket))
    }
}

/// As the run ends, counts the waits that are still open and describes them for the verdict on deadlock.
impl Drop for Server {
    fn drop(&mut self) {
        let Some(end) = self.actor.run_end() else { return };
        let name = self.actor.name();
        self.actor.with_kernel(|kernel, pid| {
            kernel.close_meters(pid, &mut self.meters, &mut self.stock, end.tick());
            if let Some(supply) = self.stock.describe(&name, kernel.partners_at(self.answers)) {
                let server = Some(kernel.actor_of(pid));
                let is_unsettled = supply.is_unsettled || kernel.backlog(self.asks) > 0;
                kernel.report_supply(Supply { server, is_unsettled, ..supply });
            }
        });
    }
}
