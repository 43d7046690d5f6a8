//! The real director and nodes, on a network that a seed delays and interleaves.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use fastrand::Rng;
use tryst::{Interrupt, Model, Observer, Outcome, Record, Simulation, TracedEvent, Value};
use tryst_common::encoding::{decode, encode};
use tryst_common::wire::{Address, Message};
use tryst_coordinator::Placement;
use tryst_node::Node;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    /// Time, actor, name and value.
    pub records: Vec<(f64, String, String, Value)>,
    /// Iteration, time and event.
    pub events: Vec<(u64, f64, String)>,
    pub timeline: Vec<String>,
}

impl Observer for Transcript {
    fn record(&mut self, record: Record) -> io::Result<()> {
        self.records.push((record.time, record.actor.into(), record.name.into(), record.value.clone()));
        Ok(())
    }

    fn activity(&mut self, Record { time, actor, name, value, .. }: Record) -> io::Result<()> {
        self.timeline.push(format!("{time} {actor} {name} {value}"));
        Ok(())
    }

    fn event(&mut self, event: TracedEvent) -> io::Result<()> {
        self.events.push((event.iteration, event.time, format!("{}.{}", event.actor, event.event)));
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
pub struct Run {
    pub outcome: Outcome,
    pub transcript: Transcript,
}

pub fn in_one_process(model: &Model) -> Run {
    let mut transcript = Transcript::default();
    Run { outcome: Simulation::new(model).unwrap().run(&mut transcript).unwrap(), transcript }
}

/// In one process, with a timer that sets scripts aside far more often than a worker's does.
pub fn with_nudges(model: &Model) -> Run {
    let (simulation, mut transcript) = (Simulation::new(model).unwrap(), Transcript::default());
    let (interrupt, (running, over)) = (simulation.interrupt(), channel::<()>());
    let timer = std::thread::spawn(move || {
        while over.recv_timeout(Duration::from_micros(20)) == Err(RecvTimeoutError::Timeout) {
            interrupt.nudge();
        }
    });
    let outcome = simulation.run(&mut transcript).unwrap();
    drop(running);
    timer.join().unwrap();
    Run { outcome, transcript }
}

/// Keeps order, as a ZeroMQ connection does.
struct Link {
    frames: VecDeque<Vec<u8>>,
    speed: u32,
}

struct Network {
    links: BTreeMap<(Address, Address), Link>,
    nodes: Vec<Node>,
    random: Rng,
}

#[derive(Clone, Copy)]
enum Move {
    Deliver(Address, Address),
    Work(usize),
}

impl Network {
    fn post(&mut self, from: Address, to: Address, message: &Message) {
        let new = || Link { frames: VecDeque::new(), speed: [1, 8, 64][self.random.usize(..3)] };
        let mut frame = Vec::new();
        encode(Default::default(), from, message, &mut frame).unwrap();
        self.links.entry((from, to)).or_insert_with(new).frames.push_back(frame);
    }

    /// `None` exactly when the run is quiescent.
    fn pick_move(&mut self) -> Option<Move> {
        let busy = self.links.iter().filter(|(_, link)| !link.frames.is_empty());
        let deliveries = busy.map(|(&(from, to), link)| (Move::Deliver(from, to), link.speed));
        let work = (0..self.nodes.len())
            .filter(|&node| self.nodes[node].has_work())
            .map(|node| (Move::Work(node), 8));
        let moves: Vec<_> = deliveries.chain(work).collect();
        moves.into_iter().max_by_key(|&(_, speed)| self.random.u32(..speed * 1000)).map(|(picked, _)| picked)
    }
}

/// Now and then it also does what a worker's clock would.
pub fn work_a_little(node: &mut Node, random: &mut Rng) {
    node.work(random.usize(1..4));
    node.is_prompt |= random.u8(..64) == 0;
    if random.u8(..16) == 0 {
        node.recall();
    }
}

pub fn across_nodes(model: &Model, nodes: u32, placement: Placement, seed: u64) -> Run {
    interrupted_across_nodes(model, nodes, placement, seed, || false)
}

/// `is_due` says before each move whether to interrupt the run.
pub fn interrupted_across_nodes(
    model: &Model,
    nodes: u32,
    placement: Placement,
    seed: u64,
    mut is_due: impl FnMut() -> bool,
) -> Run {
    let setup = model.place(placement, nodes);
    let nodes = (0..nodes)
        .map(|id| {
            Node::new(id, &setup.share(id), &model.kinds, Interrupt::default(), model.script_memory).unwrap()
        })
        .collect();
    let mut network = Network { links: BTreeMap::new(), nodes, random: Rng::with_seed(seed) };
    let (mut director, mut transcript) = (model.director(&setup), Transcript::default());
    while !director.is_over() {
        director.deliver(&mut transcript).unwrap();
        let orders: Vec<_> = std::iter::from_fn(|| director.poll_message()).collect();
        if orders.iter().any(|(_, order)| matches!(order, Message::Command(_) | Message::Close { .. })) {
            assert!(network.pick_move().is_none(), "quiescence was declared early");
        }
        if is_due() {
            director.interrupt();
        }
        for (node, order) in orders.into_iter().chain(std::iter::from_fn(|| director.poll_message())) {
            network.post(Address::Coordinator, Address::Node(node), &order);
        }
        let node = match network.pick_move().expect("quiescence was never declared") {
            Move::Work(node) => {
                work_a_little(&mut network.nodes[node], &mut network.random);
                node
            }
            Move::Deliver(from, to) => {
                let frame = network.links.get_mut(&(from, to)).unwrap().frames.pop_front().unwrap();
                let (_, from, message) = decode(&mut &*frame).unwrap();
                let Address::Node(node) = to else {
                    director.handle(from, message, &mut transcript).unwrap();
                    continue;
                };
                network.nodes[node as usize].handle(from, message);
                node as usize
            }
        };
        while let Some((to, message)) = network.nodes[node].poll_message() {
            network.post(Address::Node(node as u32), to, &message);
        }
    }
    let mut outcome = director.finish(&mut transcript).unwrap();
    outcome.remote_transfers = 0;
    Run { outcome, transcript }
}
