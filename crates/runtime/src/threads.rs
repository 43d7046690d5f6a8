//! A run on several threads of this process. Each thread is a node, and the first is the director as well.

use std::io;
use std::sync::Arc;

use tryst_common::wire::Address;
use tryst_node::{Interrupt, MemoryWatch};

use crate::crew::{Crew, either};
use crate::director_loop::{LoopError, Plan};
use crate::mailbox::{Bell, Mailbox, Route, slot};
use crate::meters::Meter;
use crate::model::Model;
use crate::replay::{AttemptEnd, Replay};
use crate::simulation::DIRECTOR_MEMORY;

/// Runs a model's plan to its end, with a thread for each of the plan's workers. The output goes to `replay`.
pub fn run(
    model: &Model,
    plan: &mut Plan,
    interrupt: &Interrupt,
    replay: &mut Replay,
) -> io::Result<AttemptEnd> {
    let Model { spec, kinds, script_memory, .. } = model;
    let crew = Crew::new(plan.workers(), kinds, *script_memory, interrupt.clone())?;
    let report = |why| eprintln!("error: {why}");
    let _memory =
        MemoryWatch::start(*script_memory, DIRECTOR_MEMORY, spec.clone(), crew.interrupts.clone(), report);
    let (mut mailbox, mut of_nodes) = connect(plan.workers());
    let first = crew.node(0, 0, of_nodes.remove(0));
    for (id, mailbox) in (1..).zip(of_nodes) {
        crew.start_node(id as usize, id, mailbox)?;
    }

    let bell = mailbox.bell();
    let mut director = plan.director(replay);
    let directing = plan.direct(&mut director, &mut mailbox, interrupt, replay);
    match bell.block_on(either(directing, async { first.await.map_err(LoopError::Network) })) {
        Ok(()) => replay.finish(director, Ok(())),
        Err(LoopError::Output(error)) => replay.finish(director, Err(error)),
        Err(LoopError::Network(error)) => Ok(AttemptEnd::Completed(director.abandon(format!("{error:#}")))),
    }
}

/// The mailboxes of the director and of the nodes. The director's rings the first node's bell.
fn connect(nodes: u32) -> (Mailbox, Vec<Mailbox>) {
    let bells: Vec<Arc<Bell>> = (0..nodes).map(|_| Arc::default()).collect();
    let (directors_slot, directors_inbox) = slot(bells[0].clone());
    let (slots, inboxes): (Vec<_>, Vec<_>) = bells.into_iter().map(slot).unzip();
    let route: Route = Arc::new(move |from, to, message| match to {
        Address::Coordinator => directors_slot.put(from, message),
        Address::Node(node) => slots[node as usize].put(from, message),
    });
    let mailbox = |own, inbox| Mailbox::new(own, inbox, &route, &Meter::default());
    let of_nodes = (0..).zip(inboxes).map(|(node, inbox)| mailbox(Address::Node(node), inbox)).collect();
    (mailbox(Address::Coordinator, directors_inbox), of_nodes)
}
