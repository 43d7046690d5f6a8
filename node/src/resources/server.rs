//! The kinds `resource`, `container` and `store`, which actors share by naming them in `uses`.

use anyhow::Result;
use tryst_common::model::{ANSWERS, ASKS};

use super::message::Message;
use super::{Meters, Sort, Spec, Stock, Ticket};
use crate::{Actor, Kind, Port};

struct Server {
    actor: Actor,
    stock: Stock,
    meters: Meters,
    answers: Port,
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
        let ticket = (client as u32, number);
        let (departure, victim) = match message {
            Message::Ask(ask) => {
                match self.stock.check(&self.actor.name(), &ask) {
                    Ok(()) => self.stock.enqueue(ticket, ask, self.actor.ticks_now()),
                    Err(error) => self.tell(ticket, Message::Refuse(error.to_string())).await?,
                }
                return Ok(None);
            }
            Message::Accept => self.stock.grant(ticket),
            _ => (self.stock.withdraw(ticket), None),
        };
        let is_granted = matches!(message, Message::Accept);
        self.actor.with_kernel(|kernel, pid| self.meters.count(kernel, pid, departure, is_granted));
        if let Some(victim) = victim {
            self.tell(victim, Message::Preempt).await?;
        }
        Ok(Some(ticket))
    }
}

async fn serve(actor: Actor, spec: Spec) -> Result<()> {
    let (stock, name) = (Stock::new(spec), actor.name());
    let meters = actor.with_kernel(|kernel, pid| Meters::new(kernel, pid, &name, &stock));
    let (Ok(asks), Ok(answers)) = (actor.port(ASKS), actor.port(ANSWERS)) else { return Ok(()) };
    let mut server = Server { actor, stock, meters, answers };
    loop {
        while let Some((ticket, value)) = server.stock.offer() {
            let value =
                if spec.sort == Sort::Resource && value.is_nil() { spec.is_preemptive.into() } else { value };
            server.tell(ticket, Message::Offer(value)).await?;
            while server.hear(asks.channel(ticket.0 as usize)).await? != Some(ticket) {}
        }
        server.actor.with_kernel(|kernel, pid| server.meters.read(kernel, pid, &server.stock));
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
