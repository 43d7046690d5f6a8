//! The kinds `resource`, `container` and `store`, which actors share by naming them in `uses`.

use anyhow::Result;
use tryst_common::model::{ANSWERS, ASKS};
use tryst_common::rounding::Carry;
use tryst_common::waits::Supply;
use tryst_node::kernel::resources::message::Message;
use tryst_node::kernel::resources::{Meters, Sort, Spec, Stock, Ticket};
use tryst_node::{Actor, Kind, Port};

struct Server {
    actor: Actor,
    stock: Stock,
    meters: Meters,
    answers: Port,
    /// The carry of the task whose release is being passed on.
    handed_over: Option<Carry>,
}

impl Server {
    async fn tell(&mut self, (client, number): Ticket, message: Message) -> Result<()> {
        self.actor.send(self.answers.channel(client as usize), message.write(number)).await
    }

    /// Takes one message. If it accepts or withdraws, returns its ticket.
    async fn hear(&mut self, port: Port) -> Result<Option<Ticket>> {
        self.actor.idle();
        let (value, client) = self.actor.recv_numbered(port).await?;
        let (number, message) = Message::read(&value);
        let (ticket, now) = ((client as u32, number), self.actor.ticks_now());
        match message {
            Message::Ask(ask) => {
                match self.stock.check(&self.actor.name(), &ask) {
                    Ok(()) => self.stock.enqueue(ticket, ask, now),
                    Err(error) => self.tell(ticket, Message::Refuse(error.to_string())).await?,
                }
                return Ok(None);
            }
            Message::Withdraw(carry) => {
                self.handed_over = carry.or(self.handed_over);
                self.stock.withdraw(ticket, now);
            }
            _ => {
                for victim in self.stock.grant(ticket, now) {
                    self.tell(victim, Message::Preempt).await?;
                }
            }
        }
        Ok(Some(ticket))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let Some(cutoff) = self.actor.cutoff() else { return };
        let (name, is_unsettled) = (self.actor.name(), self.actor.backlog(ASKS) > 0);
        let (mut kernel, pid) = self.actor.kernel_and_pid();
        self.meters.close(&mut kernel, pid, &mut self.stock, cutoff.time);
        if let Some(supply) = self.stock.describe(&name, kernel.partners_at(self.answers)) {
            let server = Some(kernel.actor_of(pid));
            kernel.left_waiting.supplies.push(Supply { server, is_unsettled, ..supply });
        }
    }
}

async fn serve(actor: Actor, spec: Spec) -> Result<()> {
    let (mut stock, name) = (Stock::new(spec), actor.name());
    let meters = actor.with_kernel(|kernel, pid| Meters::new(kernel, pid, &name, &mut stock));
    let (Ok(asks), Ok(answers)) = (actor.port(ASKS), actor.port(ANSWERS)) else { return Ok(()) };
    let mut server = Server { actor, stock, meters, answers, handed_over: None };
    loop {
        while let Some((ticket, value)) = server.stock.offer() {
            let value =
                if spec.sort == Sort::Resource && value.is_nil() { spec.is_preemptive.into() } else { value };
            server.tell(ticket, Message::Offer(value, server.handed_over)).await?;
            while server.hear(asks.channel(ticket.0 as usize)).await? != Some(ticket) {}
        }
        server.handed_over = None;
        server.actor.with_kernel(|kernel, pid| server.meters.read(kernel, pid, &mut server.stock));
        server.hear(asks).await?;
    }
}

pub fn kinds() -> [Kind; 3] {
    [(Sort::Resource, "Slots"), (Sort::Container, "A continuous amount"), (Sort::Store, "Items")].map(
        |(sort, what)| {
            Kind::configured(sort.name(), move |params| Spec::read(sort, params), serve)
                .inputs(&[])
                .params(sort.params())
                .events(&[])
                .about(&format!("{what} for the actors that name it in `uses`."))
        },
    )
}
