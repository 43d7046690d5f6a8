//! The kinds `resource`, `container` and `store`, which actors share by naming them in `uses`.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use tryst_common::model::{ANSWERS, ASKS};
use tryst_common::rounding::Carry;

use super::message::Message;
use super::{Meters, Sort, Spec, Stock, Ticket};
use crate::{Actor, Kind, Port};

struct Server {
    actor: Actor,
    /// It is read once more as the run ends.
    stock: Rc<RefCell<Stock>>,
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
                let checked = self.stock.borrow().check(&self.actor.name(), &ask);
                match checked {
                    Ok(()) => self.stock.borrow_mut().enqueue(ticket, ask, now),
                    Err(error) => self.tell(ticket, Message::Refuse(error.to_string())).await?,
                }
                return Ok(None);
            }
            Message::Withdraw(carry) => {
                self.handed_over = carry.or(self.handed_over);
                self.stock.borrow_mut().withdraw(ticket, now);
            }
            _ => {
                let victims = self.stock.borrow_mut().grant(ticket, now);
                for victim in victims {
                    self.tell(victim, Message::Preempt).await?;
                }
            }
        }
        Ok(Some(ticket))
    }
}

async fn serve(actor: Actor, spec: Spec) -> Result<()> {
    let (stock, name) = (Rc::new(RefCell::new(Stock::new(spec))), actor.name());
    let meters = actor.with_kernel(|kernel, pid| Meters::new(kernel, pid, &name, &mut stock.borrow_mut()));
    let meters = Rc::new(RefCell::new(meters));
    let (Ok(asks), Ok(answers)) = (actor.port(ASKS), actor.port(ANSWERS)) else { return Ok(()) };
    let (last_stock, last_meters) = (stock.clone(), meters.clone());
    actor.reckon_at_end(move |kernel, pid, cutoff| {
        last_meters.borrow_mut().close(kernel, pid, &mut last_stock.borrow_mut(), cutoff.time);
    });
    let next_offer = || stock.borrow_mut().offer();
    let mut server = Server { actor, stock: stock.clone(), answers, handed_over: None };
    loop {
        while let Some((ticket, value)) = next_offer() {
            let value =
                if spec.sort == Sort::Resource && value.is_nil() { spec.is_preemptive.into() } else { value };
            server.tell(ticket, Message::Offer(value, server.handed_over)).await?;
            while server.hear(asks.channel(ticket.0 as usize)).await? != Some(ticket) {}
        }
        server.handed_over = None;
        server
            .actor
            .with_kernel(|kernel, pid| meters.borrow_mut().read(kernel, pid, &mut stock.borrow_mut()));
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
