//! Random models. Which of its operations an actor does next depends on all that it has seen, so
//! any difference spreads.

use fastrand::Rng;
use tryst_common::model::{ChannelKind, Side, UNBOUNDED};
use tryst_common::rounding::{Exact, Latency};

pub const EVENTS: [&str; 5] = ["a", "b", "free", "FIRE_BEGIN", "FIRE_END"];
pub const MODULUS: i64 = 1_000_003;

pub fn mix(seen: i64, news: i64) -> i64 {
    (seen * 31 + news + 7) % MODULUS
}

pub fn actor_name(actor: usize) -> String {
    format!("p{actor}")
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub fuel: u32,
    pub stop_time: Option<u64>,
    pub iterations: Option<u64>,
    pub actors: Vec<Program>,
    pub channels: Vec<Channel>,
    /// Pairs of an actor and a position in [`EVENTS`].
    pub mapping: Vec<[(usize, usize); 2]>,
    /// Each actor's island, if only links join those.
    pub islands: Option<Vec<usize>>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub in_lua: bool,
    pub steps: i64,
    /// Each operation, and whether a record follows it.
    pub ops: Vec<(Op, bool)>,
    pub last: Last,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Last {
    Return,
    Stop,
    Fail,
}

#[derive(Clone, Debug)]
pub struct Channel {
    /// The sender's actor and port, then the receiver's.
    pub ends: [(usize, &'static str); 2],
    pub kind: ChannelKind,
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub side: Side,
    pub port: &'static str,
    pub lane: Option<usize>,
}

impl Target {
    pub fn name(&self) -> String {
        self.lane.map_or(self.port.to_owned(), |lane| format!("{}[{lane}]", self.port))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub name: usize,
    pub after: u64,
    pub mapped: bool,
    pub with: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum Op {
    Plain(Target),
    /// A branch's guard holds unless its number divides what the actor has seen.
    Choose {
        branches: Vec<(Target, i64)>,
        timeout: Option<u64>,
        priority: bool,
    },
    Propose {
        events: Vec<Event>,
        timeout: Option<u64>,
        priority: bool,
        several: bool,
    },
    Delay(u64),
    WaitForDeadlock,
    Observe,
}

fn one_of<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let count = random.usize(2..=9);
        let mut plan = Self {
            seed,
            fuel: one_of(random, &[2, 5, 1000]),
            stop_time: one_of(random, &[None, None, None, Some(12)]),
            iterations: one_of(random, &[None, None, None, None, Some(9)]),
            actors: Vec::new(),
            channels: Vec::new(),
            mapping: Vec::new(),
            islands: None,
        };
        for _ in 0..random.usize(count..=3 * count) {
            let from = random.usize(..count);
            let to = (from + if random.u8(..20) == 0 { 0 } else { random.usize(1..count) }) % count;
            let kind = match random.u8(..8) {
                0..4 => ChannelKind::Rendezvous,
                4..7 => ChannelKind::Buffer { capacity: one_of(random, &[1, 2, 3, UNBOUNDED]) },
                _ => ChannelKind::link(Latency::new(Exact::whole(random.u64(1..4)))),
            };
            let ends = [(from, one_of(random, &["out", "put"])), (to, one_of(random, &["in", "get"]))];
            plan.channels.push(Channel { ends, kind });
            if from != to {
                let pairs: &[_] = one_of(random, &[&[(0, 0)][..], &[(0, 1)], &[(1, 1)], &[(3, 3), (4, 4)]]);
                plan.mapping.extend(pairs.iter().map(|&(own, other)| [(from, own), (to, other)]));
            }
        }
        let patient = random.u8(..4) == 0;
        for actor in 0..count {
            let ops = (0..random.usize(4..14))
                .map(|_| (plan.draw_op(random, actor, count, patient), random.u8(..3) > 0))
                .collect();
            let last = match random.u8(..40) {
                0 => Last::Stop,
                1 => Last::Fail,
                _ => Last::Return,
            };
            plan.actors.push(Program { in_lua: random.bool(), steps: random.i64(15..60), ops, last });
        }
        plan
    }

    /// A plan in which nothing but links joins a few groups, and failures are common.
    pub fn with_islands(seed: u64) -> Self {
        let (mut plan, random) = (Self::new(seed), &mut Rng::with_seed(!seed));
        let (count, least) = (random.usize(2..=4), one_of(random, &[1, 1, 3, 20]));
        let (uphill, stopper_odds) = (one_of(random, &[0, 0, 9]), one_of(random, &[2, 6, 200]));
        let island: Vec<_> = (0..plan.actors.len()).map(|actor| actor % count).collect();
        for Channel { ends: [(from, _), (to, _)], kind } in &mut plan.channels {
            if island[*from] != island[*to] {
                // Links that are longer one way than the other give the islands lags.
                let latency = least + random.u64(..3) + if island[*from] < island[*to] { uphill } else { 0 };
                *kind = ChannelKind::link(Latency::new(Exact::whole(latency)));
            }
        }
        plan.mapping.retain(|[(first, _), (second, _)]| island[*first] == island[*second]);
        for program in &mut plan.actors {
            program.last = match (random.u8(..8), random.u8(..stopper_odds)) {
                (0, _) => Last::Fail,
                (_, 0) => Last::Stop,
                _ => Last::Return,
            };
            program.steps -= random.i64(0..15);
        }
        Self { islands: Some(island), ..plan }
    }

    /// The channels that a target stands for, each with its number in the port.
    pub fn lanes(&self, actor: usize, target: Target) -> Vec<(usize, usize)> {
        let all = (0..self.channels.len())
            .filter(|&id| self.channels[id].ends[target.side as usize] == (actor, target.port));
        all.zip(0..).filter(|&(_, lane)| target.lane.is_none_or(|wanted| wanted == lane)).collect()
    }

    /// `patient` actors often wait without a timeout, and so tend to deadlock.
    fn draw_op(&self, random: &mut Rng, actor: usize, count: usize, patient: bool) -> Op {
        let ports = [(Side::Send, "out"), (Side::Send, "put"), (Side::Recv, "in"), (Side::Recv, "get")];
        let mut targets = Vec::new();
        for (side, port) in ports {
            let width = self.lanes(actor, Target { side, port, lane: None }).len();
            targets.extend((width > 0).then(|| Target {
                side,
                port,
                lane: (random.u8(..3) == 0).then(|| random.usize(..width)),
            }));
        }
        random.shuffle(&mut targets);
        let timeout = (random.u8(..if patient { 3 } else { 25 }) > 0).then(|| random.u64(..4));
        let priority = random.u8(..3) == 0;
        match random.u8(..100) {
            0..8 => Op::Delay(random.u64(..3)),
            8..12 => Op::WaitForDeadlock,
            12..15 => Op::Observe,
            15..40 => {
                let event = |random: &mut Rng| Event {
                    name: random.usize(..EVENTS.len()),
                    after: one_of(random, &[0, 0, 0, 1, 2]),
                    mapped: random.u8(..3) == 0,
                    with: (random.u8(..8) == 0).then(|| random.usize(..count)),
                };
                let events = (0..random.u8(1..4)).map(|_| event(random)).collect();
                Op::Propose { events, timeout, priority, several: random.u8(..4) == 0 }
            }
            40..55 if !targets.is_empty() => Op::Plain(targets[0]),
            _ => {
                targets.extend(targets.first().copied().filter(|_| random.u8(..6) == 0));
                let branches =
                    targets.into_iter().map(|target| (target, one_of(random, &[2, 5, MODULUS]))).collect();
                Op::Choose { branches, timeout, priority }
            }
        }
    }
}
