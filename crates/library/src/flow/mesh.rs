//! A router of a network-on-chip, cycle by cycle. In each it sends every neighbour one word: a flit,
//! a credit, both or neither.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use tryst_node::{Actor, Kind, ParamError, Params};

const OUTPUTS: [&str; 4] = ["to_east", "to_west", "to_south", "to_north"];
const INPUTS: [&str; 4] = ["from_east", "from_west", "from_south", "from_north"];
/// The router's own traffic enters and leaves on a fifth side.
const LOCAL: usize = 4;
const LONGEST_SIDE: u64 = 256;

/// A word's bits, from the lowest: a credit, a flit, 8 each for its column and row, and its cycle of birth.
const CREDIT: i64 = 1;
const FLIT: i64 = 2;
const COLUMN: u32 = 2;
const ROW: u32 = 10;
const BIRTH: u32 = 18;

struct Mesh {
    side: i64,
    depth: usize,
    load: f64,
}

fn read(params: &Params) -> Result<Mesh> {
    let params = params.own();
    let (side, load): (u64, f64) = (params.require("side")?, params.require("load")?);
    let depth: u64 = params.get("depth")?.unwrap_or(4);
    ensure!((2..=LONGEST_SIDE).contains(&side), ParamError::new("side", "it must be from 2 to 256"));
    ensure!((0.0..=1.0).contains(&load), ParamError::new("load", "it is a chance, from 0 to 1"));
    ensure!(depth > 0, ParamError::new("depth", "an input must hold at least 1 flit"));
    Ok(Mesh { side: side as i64, depth: depth as usize, load })
}

/// Along the row first, then along the column.
fn route(flit: i64, x: i64, y: i64) -> usize {
    let (column, row) = (flit >> COLUMN & 0xff, flit >> ROW & 0xff);
    match (column == x, row == y) {
        (false, _) => usize::from(column < x),
        (true, false) => 2 + usize::from(row < y),
        (true, true) => LOCAL,
    }
}

async fn run(mut actor: Actor, Mesh { side, depth, load }: Mesh) -> Result<()> {
    let (x, y) = (actor.index() as i64 % side, actor.index() as i64 / side);
    ensure!(y < side, "a mesh with a `side` of {side} has only {} routers", side * side);
    let mut neighbours = Vec::new();
    for (way, exists) in [x + 1 < side, x > 0, y + 1 < side, y > 0].into_iter().enumerate() {
        if exists {
            neighbours.push((way, actor.port(OUTPUTS[way])?, actor.port(INPUTS[way])?));
        }
    }
    let latency = actor.samples_id(&format!("{}.latency", actor.group()));
    let mut held: [VecDeque<i64>; 5] = Default::default();
    let mut credits = [depth, depth, depth, depth, usize::MAX];
    for cycle in 0i64.. {
        let random = actor.random();
        if random.uniform(0.0, 1.0) < load && held[LOCAL].len() < depth {
            let (column, row) = (random.integer(0, side - 1), random.integer(0, side - 1));
            held[LOCAL].push_back(FLIT | column << COLUMN | row << ROW | cycle << BIRTH);
        }
        let (mut words, mut from) = ([0; 5], (cycle % 5) as usize);
        for _ in 0..5 {
            if let Some(&flit) = held[from].front()
                && let to = route(flit, x, y)
                && words[to] & FLIT == 0
                && credits[to] > 0
            {
                held[from].pop_front();
                credits[to] -= 1;
                words[to] |= flit;
                words[from] |= CREDIT;
            }
            from = if from == LOCAL { 0 } else { from + 1 };
        }
        if words[LOCAL] & FLIT != 0 {
            actor.add_sample(latency, (cycle - (words[LOCAL] >> BIRTH)) as f64);
        }
        for &(way, output, _) in &neighbours {
            actor.send(output, words[way]).await?;
        }
        for &(way, _, input) in &neighbours {
            let word = actor.recv(input).await?.as_int().context("its neighbours must be mesh routers")?;
            credits[way] += (word & CREDIT) as usize;
            if word & FLIT != 0 {
                held[way].push_back(word & !CREDIT);
            }
        }
    }
    Ok(())
}

pub fn mesh_router() -> Kind {
    Kind::configured("mesh_router", read, run)
        .inputs(&["from_east?", "from_west?", "from_south?", "from_north?"])
        .outputs(&["to_east?", "to_west?", "to_south?", "to_north?"])
        .params(&["side", "load", "depth"])
        .events(&[])
        .about("A router of a network-on-chip, with XY routing, credits and random traffic.")
}
