//! Runs small models on a real director and real nodes, while a fuzzer's bytes tamper with the messages
//! between them. Every message that is delivered is well formed, so this tests what comes after decoding.
//!
//! Whatever the messages are, the director must not panic, and nobody may loop without end. A node that
//! panics is a worker that dies, which a real run reports as a fault. `fuzz/` uses this file too.

use std::collections::VecDeque;
use std::mem::{discriminant, take};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use tryst::{Loader, Model};
use tryst_common::encoding::decode;
use tryst_common::wire::{Address, Message};
use tryst_coordinator::summary::{Facts, Summary};
use tryst_coordinator::{Placement, plain};

use super::parties::{Envelope, Parties, frame};

/// Choices across nodes, a multiway rendezvous, buffers, a shared resource, statistics, and a deadlock at the end.
const CHANNELS: &str = r#"
model = { resolution = 1, stop_time = 40 }
statistics."*" = { histogram = [1, 2, 4], per_actor = true }
actors.client = { count = 2, uses = ["desk"], code = '''
  choose{ {send = "ask", value = {index, "hi"}}, timeout = 2 }
  level("busy", 1); shared("desk"):occupy(2); level("busy", 0)
  observe("got", (recv("all"))); shared("desk"):acquire(); recv("all")''' }
actors.server.code = '''
  for _ = 1, 2 do send("log", (select(2, choose{ {recv = "ask"}, timeout = 3 }))) end
  send_all("all", 3); recv("ask")'''
actors.log.code = 'while true do record("seen", (recv("in"))); wait_for_deadlock() end'
actors.desk.kind = "resource"
channels = [
  { each = 2, from = "client[i].ask", to = "server.ask" },
  { each = 2, from = "server.all", to = "client[i].all" },
  { from = "server.log", to = "log.in", capacity = 1 },
]
"#;

/// Firings on processors, accesses to a bus, a lock, a priority, and a composite with a director.
const MAPPED: &str = r#"
model.resolution = 1
model.stop_time = 40
model.mapping = [
  "stage cpu time=3",
  "stage.load bus size=2 slot=1",
  "task[*].run cpu time=3 deadline=8",
  "all: box.inner.both cpu bus time=1 slot=0",
  "exclusive: task[*].lock..unlock",
  "priority: task[1].rest task[0].rest",
]
actors.feed = { kind = "source", params = { count = 2, period = 3 } }
actors.stage = { resumable = true, code = 'function fire() recv("in"); propose("load") end' }
actors.task = { count = 2, code = 'propose("lock"); propose{"run", timeout = 9}; propose("unlock"); propose("rest")' }
actors.cpu = { kind = "processor", params = { policy = "round-robin", quantum = 2, switch_cost = 1 } }
actors.bus = { kind = "bus", params = { arbitration = "tdma", slots = [2, 3], bandwidth = 1 } }
actors.box.composite = "box"
composites.box = { director = "csp", actors.inner.code = 'delay(1); propose("both")' }
channels = [{ from = "feed.out", to = "stage.in" }]
"#;

/// Every sort of topology change. The bus is removed while a job that needs it waits at the processor.
const REWIRED: &str = r#"
model.resolution = 1
model.stop_time = 40
model.mapping = ["early.run cpu time=5", "all: late.run cpu bus time=1"]
actors.early.code = 'propose("run")'
actors.late.code = 'delay(1); propose("run")'
actors.cpu.kind = "processor"
actors.bus.kind = "bus"
actors.part = { count = 1, code = 'delay(1); while true do record("got", (recv("in"))) end' }
actors.boss = { rewires = true, code = '''
  create("part[1]", {size = 2}); connect("boss.a", "part[0].in", {latency = 1})
  connect("boss.b", "part[1].in", {capacity = 1}); wait_for_deadlock()
  send("a", 1); send("b", 2); delay(2)
  disconnect("boss.a", "part[0].in"); remove("part[1]"); remove("bus"); wait_for_deadlock()''' }
"#;

/// Islands in a ring, which are enough for commands to be relayed. One of them fails in the end.
const ISLANDS: &str = r#"
model = { resolution = 1, stop_time = 40 }
actors.hop = { count = 6, code = '''
  for i = 1, 2 do send("out", i); propose("tick"); level("last", (recv("in"))); record("at", now()) end
  assert(index ~= 4, "on purpose")''' }
channels = [{ each = 6, from = "hop[i].out", to = "hop[(i + 1) % 6].in", latency = 2.5 }]
"#;

/// Each model, with its number of nodes.
const MODELS: [(&str, u32); 4] = [(CHANNELS, 3), (MAPPED, 3), (REWIRED, 2), (ISLANDS, 6)];

/// An input is a byte that picks the model, and then this many bytes for each fault.
pub const FAULT_BYTES: usize = 6;
/// The largest allocation that a run may make. A resource with all the cores that it may have takes less.
pub const LARGEST_BLOCK: usize = 4 << 20;
const MOST_FAULTS: usize = 8;
/// Far more than any of the models needs, even if its messages are tampered with.
const MOST_DELIVERIES: usize = 20_000;

/// How a run has come to its end.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It had an outcome. If an actor failed in it, this is the error.
    Completed(Option<String>),
    /// The director or a node found that a message made no sense, and gave this reason.
    Aborted(String),
    /// A node panicked with this message.
    NodePanicked(String),
    /// Everyone waited for a message that nobody would send. The protocol relies on the transport to lose
    /// nothing, so only an interrupt or a clock can end such a run.
    Stalled { after_loss: bool },
}

/// A message on its way, as bytes, so that it can be copied and altered.
#[derive(Clone)]
struct Packet {
    to: Address,
    frame: Vec<u8>,
}

impl Packet {
    fn new(Envelope { from, to, message }: Envelope) -> Self {
        Self { to, frame: frame(from, &message) }
    }

    /// `None` unless the bytes are exactly one message.
    fn try_open(&self) -> Option<Envelope> {
        let mut rest = &self.frame[..];
        let (_, from, message) = decode(&mut rest).ok()?;
        rest.is_empty().then_some(Envelope { from, to: self.to, message })
    }

    fn open(&self) -> Envelope {
        self.try_open().expect("only well-formed messages travel")
    }
}

/// A model, and its run without faults.
struct Scenario {
    model: Model,
    nodes: u32,
    /// The messages of that run, in the order delivered.
    traffic: Vec<Packet>,
}

thread_local!(static SCENARIOS: [Scenario; 4] = MODELS.map(Scenario::new));

/// Something that is done to the message which is about to be delivered.
#[derive(Clone, Copy)]
enum Fault {
    /// Changes the number at this byte of it, in the way that `how` picks.
    Alter {
        offset: usize,
        how: u8,
    },
    /// Gives it the contents of another message of its sort, which `donor` picks.
    Graft {
        donor: usize,
    },
    Repeat,
    Drop,
    /// Delivers first a message from anywhere in the faultless run, to this receiver or else to its own.
    Forge {
        original: usize,
        to: Option<Address>,
    },
}

/// Runs the model that the input picks, with the faults that it lists.
pub fn run(input: &[u8]) -> Verdict {
    let Some((&model, faults)) = input.split_first() else { return run(&[0]) };
    SCENARIOS.with(|scenarios| {
        let scenario = &scenarios[usize::from(model) % scenarios.len()];
        let faults = faults.as_chunks().0.iter().take(MOST_FAULTS).map(|&bytes| scenario.read_fault(bytes));
        scenario.run(&faults.collect::<Vec<_>>(), |_| {})
    })
}

/// Each model with each sort of fault.
pub fn seeds() -> Vec<Vec<u8>> {
    let with_each_fault = |model| (0..16).map(move |sort| vec![model, sort, 40, 1, 3, 0, 0]);
    (0..MODELS.len() as u8).flat_map(with_each_fault).collect()
}

/// Every message that the models send without faults, as frames.
pub fn faultless_frames() -> Vec<Vec<u8>> {
    SCENARIOS.with(|all| {
        all.iter().flat_map(|scenario| &scenario.traffic).map(|packet| packet.frame.clone()).collect()
    })
}

impl Scenario {
    fn new((toml, nodes): (&str, u32)) -> Self {
        let model = Loader::text(toml).load().unwrap();
        let scenario = Self { model, nodes, traffic: Vec::new() };
        let mut traffic = Vec::new();
        let verdict = scenario.run(&[], |packet| traffic.push(packet.clone()));
        assert!(matches!(verdict, Verdict::Completed(_)), "without a fault the run came to {verdict:?}");
        Self { traffic, ..scenario }
    }

    /// A fault, and the number of the delivery that it strikes.
    fn read_fault(
        &self,
        [sort, where_low, where_high, what_low, what_high, party]: [u8; FAULT_BYTES],
    ) -> (usize, Fault) {
        let position = usize::from(u16::from_le_bytes([where_low, where_high]));
        let other = usize::from(u16::from_le_bytes([what_low, what_high]));
        let fault = match sort % 16 {
            0 => Fault::Repeat,
            1 => Fault::Drop,
            2 => Fault::Forge { original: other, to: None },
            3 => {
                let node = u32::from(party) % (self.nodes + 1);
                let to = if node == self.nodes { Address::Coordinator } else { Address::Node(node) };
                Fault::Forge { original: other, to: Some(to) }
            }
            4..8 => Fault::Graft { donor: other },
            _ => {
                // The position counts bytes, so that each field is as likely to be hit as any other.
                let (delivery, offset) = self.find_byte(position);
                return (delivery, Fault::Alter { offset, how: what_low });
            }
        };
        (position % self.traffic.len(), fault)
    }

    /// The message of the faultless run that has this byte of all its traffic, and the byte's offset there.
    fn find_byte(&self, position: usize) -> (usize, usize) {
        let mut offset = position % self.traffic.iter().map(|packet| packet.frame.len()).sum::<usize>();
        let mut delivery = 0;
        while offset >= self.traffic[delivery].frame.len() {
            offset -= self.traffic[delivery].frame.len();
            delivery += 1;
        }
        (delivery, offset)
    }

    /// Delivers messages in the order sent, and shows each to `watch`.
    fn run(&self, faults: &[(usize, Fault)], mut watch: impl FnMut(&Packet)) -> Verdict {
        let mut parties = Parties::start(&self.model, Placement::RoundRobin, self.nodes);
        let mut in_flight: VecDeque<_> =
            parties.take_sent(Address::Coordinator).into_iter().map(Packet::new).collect();
        let stalled =
            Verdict::Stalled { after_loss: faults.iter().any(|(_, fault)| matches!(fault, Fault::Drop)) };
        let mut has_stalled = false;
        for delivery in 0..MOST_DELIVERIES {
            if parties.director.is_over() {
                let verdict = conclude(parties);
                return if has_stalled { stalled } else { verdict };
            }
            for &(_, fault) in faults.iter().filter(|&&(strikes, _)| strikes == delivery) {
                self.strike(fault, &mut in_flight);
            }
            let Some(packet) = in_flight.pop_front() else {
                // An interrupt must still end the run, unless it is the closing itself that has stalled.
                if parties.director.is_closing() {
                    return stalled;
                }
                has_stalled = true;
                parties.director.interrupt();
                in_flight.extend(parties.take_sent(Address::Coordinator).into_iter().map(Packet::new));
                continue;
            };
            watch(&packet);
            if matches!(packet.to, Address::Node(node) if node >= self.nodes) {
                // A transport has no route to such a node.
                continue;
            }
            match catch_unwind(AssertUnwindSafe(|| parties.respond_to(packet.open(), &mut ()))) {
                Ok(sent) => in_flight.extend(sent.into_iter().map(Packet::new)),
                Err(panic) => {
                    let text =
                        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                    let text = text.unwrap_or_default().to_owned();
                    if packet.to == Address::Coordinator || text.ends_with("works without end") {
                        resume_unwind(panic);
                    }
                    return Verdict::NodePanicked(text);
                }
            }
            parties.director.progress();
        }
        let next: Vec<_> = in_flight.iter().map(|packet| packet.open().message).collect();
        panic!("the messages never stop; the next are {next:?}");
    }

    fn strike(&self, fault: Fault, in_flight: &mut VecDeque<Packet>) {
        let Some(packet) = in_flight.front_mut() else { return };
        match fault {
            Fault::Alter { offset, how } => alter(packet, offset, how),
            Fault::Graft { donor } => self.graft(packet, donor),
            Fault::Repeat => {
                let copy = packet.clone();
                in_flight.push_front(copy);
            }
            Fault::Drop => drop(in_flight.pop_front()),
            Fault::Forge { original, to } => {
                let original = &self.traffic[original % self.traffic.len()];
                in_flight.push_front(Packet { to: to.unwrap_or(original.to), frame: original.frame.clone() });
            }
        }
    }

    /// Adds what another message of the same sort has for the ladder or the kernel. The message keeps its place
    /// in the protocol, so it passes the checks that a forged one fails.
    fn graft(&self, packet: &mut Packet, donor: usize) {
        let mut envelope = packet.open();
        let has_contents = |message: &Message| match message {
            Message::Ack(reports) => reports.iter().any(|report| report.status.ladder_input.is_some()),
            Message::Command(command) => !command.decisions.is_empty(),
            _ => true,
        };
        let (before, after) = self.traffic.split_at(donor % self.traffic.len());
        let mut messages = after.iter().chain(before).map(|packet| packet.open().message);
        let fits = |message: &Message| {
            discriminant(message) == discriminant(&envelope.message) && has_contents(message)
        };
        let Some(donor) = messages.find(fits) else { return };
        match (&mut envelope.message, donor) {
            (Message::Ack(reports), Message::Ack(theirs)) => {
                let input = theirs.into_iter().find_map(|report| report.status.ladder_input);
                if let Some((report, mut input)) = reports.last_mut().zip(input) {
                    let own = report.status.ladder_input.get_or_insert_default();
                    own.contenders.append(&mut input.contenders);
                    own.proposals.append(&mut input.proposals);
                    own.changes.append(&mut input.changes);
                    own.firing.append(&mut input.firing);
                    own.holds.append(&mut input.holds);
                }
            }
            (Message::Command(own), Message::Command(theirs)) => own.decisions.extend(theirs.decisions),
            (Message::Batch(own), Message::Batch(theirs)) => own.notices.extend(theirs.notices),
            (Message::Closed(own), Message::Closed(theirs)) => **own = take(&mut **own).join(*theirs),
            _ => {}
        }
        *packet = Packet::new(envelope);
    }
}

/// Changes the first number from `offset` on whose change leaves the message well formed.
fn alter(packet: &mut Packet, offset: usize, how: u8) {
    for start in offset..packet.frame.len() {
        // bincode writes a number below 251 as one byte, and a greater one after a byte that gives its width.
        let old = packet.frame[start];
        let width = [(251, 3), (252, 5), (253, 9)]
            .iter()
            .find(|(mark, _)| *mark == old)
            .map_or(1, |&(_, width)| width);
        let wide = |number: u64| [&[253][..], &number.to_le_bytes()].concat();
        let new = match how % 16 {
            small @ 0..6 => vec![small],
            6 | 7 => vec![old.wrapping_add(1)],
            8 => vec![old.wrapping_sub(1)],
            9 => vec![100],
            // As the last byte of a float, these make it huge, or negative.
            10 => vec![0x7f],
            11 => vec![0xc0],
            12 => vec![252, 0xff, 0xff, 0xff, 0xff],
            13 => wide(1 << 62),
            14 => wide(u64::MAX - 1),
            _ => wide(u64::MAX),
        };
        let mut altered = packet.clone();
        altered.frame.splice(start..packet.frame.len().min(start + width), new);
        if altered.frame != packet.frame && altered.try_open().is_some() {
            *packet = altered;
            return;
        }
    }
}

/// Works out the outcome of a run that is over, and writes it as a user would get it.
fn conclude(parties: Parties) -> Verdict {
    let is_aborted = parties.director.is_aborted();
    let outcome = parties.director.finish(&mut ()).unwrap();
    plain::write(&mut Vec::new(), &outcome).unwrap();
    let facts = Facts {
        threads: None,
        id: None,
        model: String::new(),
        seed: 1,
        nodes: 1,
        placement: None,
        parallel: None,
        wall_seconds: 0.0,
        recoveries: 0,
    };
    Summary::new(&outcome, facts).json();
    if is_aborted {
        Verdict::Aborted(outcome.error.expect("an abort has a reason"))
    } else {
        Verdict::Completed(outcome.error)
    }
}
