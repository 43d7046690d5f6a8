//! A worker that runs several nodes, each on a thread. Its first thread carries their messages to and from the
//! other processes.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::mpsc::unbounded_channel;
use tryst_common::model::NodeId;
use tryst_common::wire::{Address, Message};

use crate::crew::Crew;
use crate::mailbox::{Mailbox, Route, Slot, slot};
use crate::transport::{Relay, Transport};
use crate::worker_loop::Worker;

/// Serves the nodes `id`, `id + workers` and so on, one for each of the crew. It returns only with an error.
pub async fn serve(worker: Worker<impl Transport>, id: NodeId, crew: &Crew) -> Result<()> {
    let Worker { mut transport, setup, early } = worker;
    let workers = setup.workers;
    let (slots, inboxes): (Vec<_>, Vec<_>) = crew.interrupts.iter().map(|_| slot(Arc::default())).unzip();
    let (to_others, mut outgoing) = unbounded_channel();
    let route: Route = Arc::new(move |from, to, message| match own_slot(&slots, id, workers, to) {
        Some(slot) => slot.put(from, message),
        // The worker has said hello for all its nodes.
        None if matches!(message, Message::Hello(_)) => {}
        None => _ = to_others.send((from, to, message)),
    });
    for (position, inbox) in inboxes.into_iter().enumerate() {
        let node = id + position as NodeId * workers;
        crew.start_node(position, node, Mailbox::new(Address::Node(node), inbox, &route, transport.meter()))?;
    }

    let (own, mut relay) = (Address::Node(id), Relay::new(workers));
    let take_in = |relay: &mut Relay, received| {
        if let Some((from, to, message)) = relay.open(own, received)
            && relay.process_of(to) == own
        {
            route(from, to, message);
        }
    };
    for received in early.into_iter().chain([(Address::Coordinator, Message::Setup(setup))]) {
        take_in(&mut relay, received);
    }
    loop {
        tokio::select! {
            received = transport.receive() => take_in(&mut relay, received?),
            first = outgoing.recv() => {
                let first = first.context("the nodes' threads have ended")?;
                for (from, to, message) in [first].into_iter().chain(std::iter::from_fn(|| outgoing.try_recv().ok())) {
                    relay.post(&mut transport, from, to, message)?;
                }
                transport.flush().await?;
            }
        }
    }
}

/// The slot of a party that is one of this worker's nodes.
fn own_slot(slots: &[Slot], id: NodeId, workers: u32, party: Address) -> Option<&Slot> {
    match party {
        Address::Node(node) if node % workers == id => slots.get((node / workers) as usize),
        _ => None,
    }
}
