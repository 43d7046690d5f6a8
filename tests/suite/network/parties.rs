//! The real director and nodes of a run, whose messages a test carries by hand. `fuzz/` uses this file too.

use tryst::{Interrupt, Model, Observer};
use tryst_common::encoding::encode;
use tryst_common::setup::Setup;
use tryst_common::wire::{Address, Message};
use tryst_coordinator::{Director, Placement};
use tryst_node::Node;
use tryst_runtime::model::ModelInternals;

/// A message on its way.
pub struct Envelope {
    pub from: Address,
    pub to: Address,
    pub message: Message,
}

/// A message as the bytes that would cross a socket.
pub fn frame(from: Address, message: &Message) -> Vec<u8> {
    let mut frame = Vec::new();
    encode(Default::default(), from, message, &mut frame).unwrap();
    frame
}

pub struct Parties {
    pub director: Director,
    pub nodes: Vec<Node>,
}

impl Parties {
    pub fn start(model: &Model, placement: Placement, nodes: u32) -> Self {
        Self::of_setup(model, &model.place(placement, nodes))
    }

    pub fn of_setup(model: &Model, setup: &Setup) -> Self {
        let node = |id| {
            Node::new(id, &setup.share(id), model.kinds(), Interrupt::default(), model.script_memory())
                .unwrap()
        };
        Self { director: model.director(setup), nodes: (0..setup.nodes).map(node).collect() }
    }

    /// Takes the messages that one party has to send.
    pub fn take_sent(&mut self, from: Address) -> Vec<Envelope> {
        let mut poll = || match from {
            Address::Coordinator => {
                self.director.poll_message().map(|(to, message)| (Address::Node(to), message))
            }
            Address::Node(id) => self.nodes[id as usize].poll_message(),
        };
        std::iter::from_fn(&mut poll).map(|(to, message)| Envelope { from, to, message }).collect()
    }

    /// Hands a message to its receiver. A node runs no process until it is told to work.
    pub fn receive(&mut self, Envelope { from, to, message }: Envelope, observer: &mut dyn Observer) {
        match to {
            Address::Coordinator => {
                self.director.handle(from, message, observer).unwrap();
                self.director.deliver(observer).unwrap();
            }
            Address::Node(id) => self.nodes[id as usize].handle(from, message),
        }
    }

    /// Hands a message to its receiver, lets that do all the work that it can, and gives what it sends.
    pub fn respond_to(&mut self, envelope: Envelope, observer: &mut dyn Observer) -> Vec<Envelope> {
        const MOST_TURNS: usize = 10_000;
        let receiver = envelope.to;
        self.receive(envelope, observer);
        if let Address::Node(id) = receiver {
            let node = &mut self.nodes[id as usize];
            let mut turns = 0;
            while node.has_work() {
                node.work(64);
                turns += 1;
                assert!(turns < MOST_TURNS, "{receiver} works without end");
            }
        }
        self.take_sent(receiver)
    }
}
