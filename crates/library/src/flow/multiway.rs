//! Kinds that bring several actors together.

use std::collections::VecDeque;

use anyhow::Result;
use tryst_node::api::{Actor, Choice, Kind, Params, Value};

pub fn barrier() -> Kind {
    async fn run(mut actor: Actor) -> Result<()> {
        let input = actor.port("in")?;
        let out = actor.optional_port("out");
        loop {
            actor.idle();
            let values = actor.recv_all(input).await?;
            let Some((out, values)) = out.zip(values.as_table()) else { continue };
            // Each channel of `out` gets the value from its own number, and any further ones get the last value.
            let last = actor.width("in") as i64;
            let copies = (1..=actor.width("out") as i64)
                .map(|position| values.at(position.min(last)).cloned().unwrap_or_default());
            actor.choose(Choice::new().send_each(out, Value::list(copies))).await?;
        }
    }

    Kind::new("barrier", run)
        .inputs(&["in"])
        .outputs(&["out?"])
        .params(&[])
        .events(&[])
        .about("Takes from all its inputs in one step, and sends on all its outputs in another.")
}

pub fn pool() -> Kind {
    async fn run(mut actor: Actor, mut free: VecDeque<Value>) -> Result<()> {
        let free_count = actor.level_handle(&format!("{}.free", actor.group()));
        let takes_back = actor.width("release") > 0;
        loop {
            actor.set_level(&free_count, free.len() as f64)?;
            actor.idle();
            let oldest = free.front().cloned().unwrap_or_default();
            let choice =
                Choice::new().recv("release").when(takes_back).send("grant", oldest).when(!free.is_empty());
            match actor.choose(choice).await? {
                Some(released) if released.branch == 0 => free.push_back(released.value),
                Some(_) => drop(free.pop_front()),
                // It has nothing to lend, and nothing can come back.
                None => return Ok(()),
            }
        }
    }

    let read = |params: &Params| {
        Ok(params.own().get::<Vec<Value>>("initial")?.unwrap_or_else(|| vec![1.into()]).into())
    };
    Kind::configured("pool", read, run)
        .inputs(&["release?"])
        .outputs(&["grant"])
        .params(&["initial"])
        .events(&[])
        .about("Lends out values, and takes them back.")
}
