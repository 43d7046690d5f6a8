//! A binary with a kind of its own and all of tryst's commands:
//! `cargo run --example own_kinds -- run examples/own_kinds.toml --nodes 2`

use tryst::{Actor, Choice, Kind, Kinds, Result, Value};

/// Gathers values, and sends them on as a list once none has come for `patience`.
async fn batcher(mut actor: Actor, patience: f64) -> Result<()> {
    loop {
        actor.idle();
        let mut batch = vec![actor.recv("in").await?];
        while let Some(next) = actor.choose(Choice::new().recv("in").timeout(patience)).await? {
            batch.push(next.value);
        }
        actor.send("out", Value::list(batch)).await?;
    }
}

fn main() -> std::process::ExitCode {
    let batcher = Kind::configured("batcher", |params| params.require("patience"), batcher);
    tryst::main(Kinds::builtin().with(batcher.inputs(&["in"]).outputs(&["out"]).params(&["patience"])))
}
