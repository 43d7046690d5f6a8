//! Runs a model in one process, or on the real director and nodes over a network that a seed delays and
//! interleaves.

pub mod checkpoints;
pub mod parties;
mod transcripts;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use fastrand::Rng;
use tryst::{End, Interrupt, Model, Observer, Outcome, Record, Simulation, TracedEvent, Value};
use tryst_common::encoding::decode;
use tryst_common::setup::Setup;
use tryst_common::wire::{Address, Message};
use tryst_coordinator::Placement;
use tryst_node::{Node, Watchdog};
use tryst_runtime::director_loop::Plan;
use tryst_runtime::model::ModelInternals;
use tryst_runtime::replay::{AttemptEnd, Mark, Replay};

use self::parties::{Envelope, Parties, frame};

/// All the output of a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    /// Each record's time, actor, name and value.
    pub records: Vec<(f64, String, String, Value)>,
    /// Each notified event's iteration, time and full name.
    pub events: Vec<(u64, f64, String)>,
    pub timeline: Vec<String>,
    /// It wants no events, so that the run only counts them.
    pub skips_events: bool,
}

impl Observer for Transcript {
    fn wants_events(&self) -> bool {
        !self.skips_events
    }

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
    in_one_process_with(model, Transcript::default())
}

fn in_one_process_with(model: &Model, mut transcript: Transcript) -> Run {
    Run { outcome: Simulation::new(model).unwrap().run(&mut transcript).unwrap(), transcript }
}

/// Runs a model on real threads.
pub fn on_threads(model: &Model, threads: u32, placement: Placement) -> Run {
    let mut transcript = Transcript::default();
    let mut plan = Plan::new(model, placement, threads);
    let (AttemptEnd::Completed(mut outcome) | AttemptEnd::Abandoned(mut outcome)) =
        tryst_runtime::threads::run(
            model,
            &mut plan,
            &Interrupt::default(),
            &mut Replay::new(&mut transcript, Mark::default()),
        )
        .unwrap();
    outcome.remote_transfers = 0;
    Run { outcome, transcript }
}

/// A run whose events nobody wants takes other ways, in one process and on islands. This insists that it gives
/// all else that `listed` has.
pub fn check_without_events(model: &Model, listed: &Run, nodes: u32, seed: u64) {
    let empty = Transcript { skips_events: true, ..Transcript::default() };
    let expected = Transcript { events: Vec::new(), skips_events: true, ..listed.transcript.clone() };
    let mut setup = model.place(Placement::Auto, nodes);
    setup.list_events(false);
    for run in
        [in_one_process_with(model, empty.clone()), on_network(model, setup, seed, empty, &mut || false)]
    {
        assert_eq!(
            (&run.outcome, &run.transcript),
            (&listed.outcome, &expected),
            "seed {seed}, without events"
        );
    }
}

/// Runs a model in one process, with a timer that sets scripts aside far more often than a worker's does.
pub fn with_nudges(model: &Model) -> Run {
    let simulation = Simulation::new(model).unwrap();
    let watchdog = Watchdog::new(&simulation.interrupt());
    let (running, over) = channel::<()>();
    let timer = std::thread::spawn(move || {
        while over.recv_timeout(Duration::from_micros(20)) == Err(RecvTimeoutError::Timeout) {
            watchdog.nudge();
        }
    });
    let mut transcript = Transcript::default();
    let outcome = simulation.run(&mut transcript).unwrap();
    drop(running);
    timer.join().unwrap();
    Run { outcome, transcript }
}

/// The messages from one party to another. They keep their order, as on a ZeroMQ connection.
struct Link {
    frames: VecDeque<Vec<u8>>,
    /// How likely the link is to deliver, against other moves.
    speed: u32,
}

struct Network {
    links: BTreeMap<(Address, Address), Link>,
    parties: Parties,
    random: Rng,
}

#[derive(Clone, Copy)]
enum Move {
    Deliver(Address, Address),
    Work(u32),
}

impl Network {
    fn post(&mut self, envelopes: Vec<Envelope>) {
        for Envelope { from, to, message } in envelopes {
            let new = || Link { frames: VecDeque::new(), speed: [1, 8, 64][self.random.usize(..3)] };
            self.links.entry((from, to)).or_insert_with(new).frames.push_back(frame(from, &message));
        }
    }

    /// Picks what happens next, or gives `None` if the run is quiescent.
    fn pick_move(&mut self) -> Option<Move> {
        let busy_links = self.links.iter().filter(|(_, link)| !link.frames.is_empty());
        let deliveries = busy_links.map(|(&(from, to), link)| (Move::Deliver(from, to), link.speed));
        let busy_nodes = (0..).zip(&self.parties.nodes).filter(|(_, node)| node.has_work());
        let moves = deliveries.chain(busy_nodes.map(|(id, _)| (Move::Work(id), 8)));
        moves.max_by_key(|&(_, speed)| self.random.u32(..speed * 1000)).map(|(picked, _)| picked)
    }

    /// Makes a move, and gives the party that has acted.
    fn make(&mut self, picked: Move, observer: &mut dyn Observer) -> Address {
        match picked {
            Move::Work(id) => {
                work_a_little(&mut self.parties.nodes[id as usize], &mut self.random);
                Address::Node(id)
            }
            Move::Deliver(from, to) => {
                let frame = self.links.get_mut(&(from, to)).unwrap().frames.pop_front().unwrap();
                let (_, from, message) = decode(&mut &*frame).unwrap();
                self.parties.receive(Envelope { from, to, message }, observer);
                to
            }
        }
    }
}

/// Has a node resume a few processes. Now and then it also does to the node what a worker's clock would.
fn work_a_little(node: &mut Node, random: &mut Rng) {
    node.work(random.usize(1..4));
    if random.u8(..64) == 0 {
        node.report_next_output();
    }
    if random.u8(..16) == 0 {
        node.recall();
    }
}

pub fn across_nodes(model: &Model, nodes: u32, placement: Placement, seed: u64) -> Run {
    interrupted_across_nodes(model, nodes, placement, seed, || false)
}

/// Runs a model on the network. Before each move, `is_due` says whether to interrupt the run.
pub fn interrupted_across_nodes(
    model: &Model,
    nodes: u32,
    placement: Placement,
    seed: u64,
    mut is_due: impl FnMut() -> bool,
) -> Run {
    on_network(model, model.place(placement, nodes), seed, Transcript::default(), &mut is_due)
}

fn on_network(
    model: &Model,
    mut setup: Setup,
    seed: u64,
    empty: Transcript,
    is_due: &mut dyn FnMut() -> bool,
) -> Run {
    let parties = Parties::of_setup(model, &setup);
    let mut network = Network { links: BTreeMap::new(), parties, random: Rng::with_seed(seed) };
    let mut transcript = empty.clone();
    while !network.parties.director.is_over() {
        let sent = network.parties.take_sent(Address::Coordinator);
        if sent.iter().any(|sent| matches!(sent.message, Message::Command(_) | Message::Close { .. })) {
            assert!(network.pick_move().is_none(), "quiescence was declared early");
        }
        network.post(sent);
        if is_due() {
            network.parties.director.interrupt();
            let sent = network.parties.take_sent(Address::Coordinator);
            network.post(sent);
        }
        let picked = network.pick_move().expect("quiescence was never declared");
        let party = network.make(picked, &mut transcript);
        if party != Address::Coordinator {
            let sent = network.parties.take_sent(party);
            network.post(sent);
        }
    }
    if let Some((end, islands)) = network.parties.director.overshot_end().zip(setup.islands.as_mut()) {
        islands.known_end = Some(end);
        let second = on_network(model, setup, seed, empty, is_due);
        let is_cut_short = second.outcome.end == End::Interrupted;
        assert!(is_cut_short || second.transcript.records.starts_with(&transcript.records));
        return second;
    }
    let mut outcome = network.parties.director.finish(&mut transcript).unwrap();
    // It is the one figure that depends on the placement.
    outcome.remote_transfers = 0;
    Run { outcome, transcript }
}
