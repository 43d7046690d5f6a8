//! A router of a square network-on-chip, simulated cycle by cycle, with XY routing and credit-based flow control.
//!
//! In each cycle a router sends every neighbour one word, which holds a flit, a credit, both or neither, and then
//! waits for their words. So the latency of the links is the length of a cycle.
//!
//! A packet is one flit. Packets come from a core on the port `in` and leave to one on `out`. With a `load`, the
//! router also makes flits for random routers, as background traffic that carries nothing.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_node::api::{Actor, Choice, Kind, ParamError, Params, Port, Random, SamplesHandle, Value};

/// A router's sides are numbered as in these lists.
const OUTPUTS: [&str; 4] = ["to_east", "to_west", "to_south", "to_north"];
const INPUTS: [&str; 4] = ["from_east", "from_west", "from_south", "from_north"];
/// The router's own traffic enters and leaves on a fifth side.
const LOCAL: usize = 4;
const SIDES: usize = 5;
const LONGEST_SIDE: u64 = 256;

/// A word is an integer. These are its flags.
const CREDIT: i64 = 1;
const FLIT: i64 = 2;
/// The flit carries a core's packet. On a link such a word goes as the list `[word, packet]`.
const PACKET: i64 = 1 << 62;
/// The lowest bits of its fields: 8 bits each for the flit's destination, and then the cycle in which it was made.
const COLUMN: u32 = 2;
const ROW: u32 = 10;
const BIRTH: u32 = 18;

pub fn mesh_router() -> Kind {
    Kind::configured("mesh_router", Mesh::read, run)
        .inputs(&["from_east?", "from_west?", "from_south?", "from_north?", "in?"])
        .outputs(&["to_east?", "to_west?", "to_south?", "to_north?", "out?"])
        .params(&["side", "load", "depth"])
        .events(&[])
        .saves_state()
.about("A router of a network-on-chip, with XY routing and credits, for a core's packets or random traffic.")
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Mesh {
    /// The number of routers in a row, and in a column.
    side: i64,
    /// The flits that each of a router's buffers holds.
    depth: usize,
    /// The chance that a router makes a flit of background traffic in a cycle.
    load: f64,
}

impl Mesh {
    fn read(params: &Params) -> Result<Self> {
        let params = params.own();
        let side: u64 = params.require("side")?;
        let load: f64 = params.get("load")?.unwrap_or(0.0);
        let depth: u64 = params.get("depth")?.unwrap_or(4);
        ensure!((2..=LONGEST_SIDE).contains(&side), ParamError::new("side", "it must be from 2 to 256"));
        ensure!((0.0..=1.0).contains(&load), ParamError::new("load", "it is a chance, from 0 to 1"));
        ensure!(depth > 0, ParamError::new("depth", "an input must hold at least 1 flit"));
        Ok(Self { side: side as i64, depth: depth as usize, load })
    }
}

#[derive(Serialize, Deserialize)]
struct Router {
    mesh: Mesh,
    column: i64,
    row: i64,
    /// The flits that have come in on each side.
    buffers: [VecDeque<i64>; SIDES],
    /// The packets of those among them that carry one, in the same order.
    packets: [VecDeque<Value>; SIDES],
    /// The free places in the buffer beyond each side.
    credits: [usize; SIDES],
    /// The packets that have been switched to each side and have not left yet.
    departing: [VecDeque<Value>; SIDES],
    cycle: i64,
    /// The words of the present cycle that have not been sent.
    words: [i64; SIDES],
    /// Once the cycle's flits are switched: how many of its sends, and then of its receives, are done.
    transfers: Option<usize>,
}

/// A router's ports and its statistic.
struct Wiring {
    /// Each side that has a neighbour, with the ports to it and from it.
    neighbours: Vec<(usize, Port, Port)>,
    from_core: Option<Port>,
    to_core: Option<Port>,
    latency: SamplesHandle,
}

fn flit(column: i64, row: i64, cycle: i64) -> i64 {
    FLIT | column << COLUMN | row << ROW | cycle << BIRTH
}

impl Router {
    fn has_local_room(&self) -> bool {
        self.buffers[LOCAL].len() < self.mesh.depth
    }

    fn make_background_traffic(&mut self, random: &mut Random, cycle: i64) {
        if random.uniform(0.0, 1.0) < self.mesh.load && self.has_local_room() {
            let column = random.integer(0, self.mesh.side - 1);
            let row = random.integer(0, self.mesh.side - 1);
            self.buffers[LOCAL].push_back(flit(column, row, cycle));
        }
    }

    fn inject(&mut self, packet: Value, cycle: i64) -> Result<()> {
        let side = self.mesh.side;
        let routers = side * side;
        let to = packet.get("to").and_then(Value::as_int).filter(|to| (0..routers).contains(to));
        let to = to.with_context(|| {
            format!(
                "a packet must be a table whose `to` is a router's index, from 0 to {}, not {packet}",
                routers - 1
            )
        })?;
        self.buffers[LOCAL].push_back(flit(to % side, to / side, cycle) | PACKET);
        self.packets[LOCAL].push_back(packet);
        Ok(())
    }

    /// Gives the core the packets that have arrived, and takes at most one from it. The choices time out within
    /// the present time, so a core that is not ready holds up only its own packets.
    async fn serve_core(
        &mut self,
        actor: &mut Actor,
        mut input: Option<Port>,
        output: Option<Port>,
        cycle: i64,
    ) -> Result<()> {
        loop {
            let arrived = output.zip(self.departing[LOCAL].front());
            let open_input = input.filter(|_| self.has_local_room());
            let is_offering = arrived.is_some();
            if !is_offering && open_input.is_none() {
                return Ok(());
            }
            let mut choice = Choice::new().timeout(0.0);
            if let Some((output, packet)) = arrived {
                choice = choice.send(output, packet.clone());
            }
            if let Some(input) = open_input {
                choice = choice.recv(input);
            }
            let Some(chosen) = actor.choose(choice).await? else { return Ok(()) };
            if is_offering && chosen.branch == 0 {
                self.departing[LOCAL].pop_front();
            } else {
                self.inject(chosen.value, cycle)?;
                input = None;
            }
        }
    }

    /// The side by which a flit leaves. It goes along the row first, and then along the column.
    fn route(&self, flit: i64) -> usize {
        let column = flit >> COLUMN & 0xff;
        let row = flit >> ROW & 0xff;
        if column != self.column {
            usize::from(column < self.column)
        } else if row != self.row {
            2 + usize::from(row < self.row)
        } else {
            LOCAL
        }
    }

    /// Moves at most one flit out of each buffer, and at most one to each side. Gives the word for each side.
    fn switch(&mut self, cycle: i64) -> [i64; SIDES] {
        let mut words = [0; SIDES];
        // The buffers take turns at being served first.
        let mut from = (cycle % SIDES as i64) as usize;
        for _ in 0..SIDES {
            if let Some(&flit) = self.buffers[from].front()
                && let to = self.route(flit)
                && words[to] & FLIT == 0
                && self.credits[to] > 0
                && (flit & PACKET == 0 || self.switch_packet(from, to))
            {
                self.buffers[from].pop_front();
                self.credits[to] -= 1;
                words[to] |= flit;
                words[from] |= CREDIT;
            }
            from = if from == LOCAL { 0 } else { from + 1 };
        }
        words
    }

    /// Moves a flit's packet along with it, unless the core has left its buffer full. Says whether it has.
    #[inline(never)]
    fn switch_packet(&mut self, from: usize, to: usize) -> bool {
        let has_room = self.departing[to].len() < self.mesh.depth;
        if has_room {
            self.departing[to].extend(self.packets[from].pop_front());
        }
        has_room
    }

    #[inline(always)]
    fn write(&mut self, side: usize, word: i64) -> Value {
        if word & PACKET == 0 { word.into() } else { self.write_with_packet(side, word) }
    }

    #[inline(never)]
    fn write_with_packet(&mut self, side: usize, word: i64) -> Value {
        Value::list([word.into(), self.departing[side].pop_front().unwrap_or_default()])
    }

    #[inline(always)]
    fn read(&mut self, side: usize, message: Value) -> Result<()> {
        let word = match message {
            Value::Int(word) => word,
            other => self.read_with_packet(side, other)?,
        };
        self.credits[side] += (word & CREDIT) as usize;
        if word & FLIT != 0 {
            self.buffers[side].push_back(word & !CREDIT);
        }
        Ok(())
    }

    #[inline(never)]
    fn read_with_packet(&mut self, side: usize, message: Value) -> Result<i64> {
        if let Some([Value::Int(word), packet]) = message.as_table().map(|pair| pair.list()) {
            self.packets[side].push_back(packet.clone());
            return Ok(*word);
        }
        message.as_int().context("its neighbours must be mesh routers")
    }
}

async fn run(mut actor: Actor, mesh: Mesh) -> Result<()> {
    let Mesh { side, depth, .. } = mesh;
    let index = actor.index() as i64;
    let (column, row) = (index % side, index / side);
    ensure!(row < side, "a mesh with a `side` of {side} has only {} routers", side * side);
    let mut neighbours = Vec::new();
    for (way, exists) in [column + 1 < side, column > 0, row + 1 < side, row > 0].into_iter().enumerate() {
        if exists {
            neighbours.push((way, actor.port(OUTPUTS[way])?, actor.port(INPUTS[way])?));
        }
    }
    let wiring = Wiring {
        neighbours,
        from_core: actor.optional_port("in"),
        to_core: actor.optional_port("out"),
        latency: actor.samples_handle(&format!("{}.latency", actor.group())),
    };
    let mut router = actor.restored()?.unwrap_or_else(|| Router {
        mesh,
        column,
        row,
        buffers: Default::default(),
        packets: Default::default(),
        credits: [depth, depth, depth, depth, usize::MAX],
        departing: Default::default(),
        cycle: 0,
        words: [0; SIDES],
        transfers: None,
    });
    while let Err(error) = take_cycles(&mut actor, &mut router, &wiring).await {
        actor.save(error, &router)?;
    }
    Ok(())
}

async fn take_cycles(actor: &mut Actor, router: &mut Router, wiring: &Wiring) -> Result<()> {
    let &Wiring { ref neighbours, from_core, to_core, ref latency } = wiring;
    loop {
        let cycle = router.cycle;
        if router.transfers.is_none() {
            if from_core.is_some() || to_core.is_some() {
                router.serve_core(actor, from_core, to_core, cycle).await?;
            }
            router.make_background_traffic(actor.random(), cycle);
            router.words = router.switch(cycle);
            let arrived = router.words[LOCAL];
            if arrived & FLIT != 0 {
                ensure!(
                    arrived & PACKET == 0 || to_core.is_some(),
                    "a packet has come for it, but its `out` has no channel"
                );
                actor.add_sample(latency, (cycle - ((arrived & !PACKET) >> BIRTH)) as f64)?;
            }
        }
        let mut done = router.transfers.unwrap_or(0);
        while let Some(&(way, output, _)) = neighbours.get(done) {
            router.transfers = Some(done);
            let word = std::mem::take(&mut router.words[way]);
            actor.send(output, router.write(way, word)).await?;
            done += 1;
        }
        while let Some(&(way, _, input)) = neighbours.get(done - neighbours.len()) {
            router.transfers = Some(done);
            let message = actor.recv(input).await?;
            router.read(way, message)?;
            done += 1;
        }
        router.transfers = None;
        router.cycle += 1;
    }
}
