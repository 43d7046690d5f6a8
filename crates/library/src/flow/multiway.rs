//! Registry that bring several actors together.

use std::collections::VecDeque;

use anyhow::Result;
use tryst_common::value::Value;
use tryst_node::{Actor, Choice, Kind, Params};

use super::optional_port;

pub fn barrier() -> Kind {
    async fn run(mut actor: Actor) -> Result<()> {
        let (input, out) = (actor.port("in")?, optional_port(&actor, "out")?);
        loop {
            actor.idle();
            let (values, last) = (actor.recv_all(input).await?, actor.width("in") as i64);
            let Some((out, values)) = out.zip(values.as_table()) else { continue };
            let copies = (1..=actor.width("out") as i64)
                .map(|lane| values.at(lane.min(last)).cloned().unwrap_or_default());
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
        let (level, takes_back) = (format!("{}.free", actor.group()), actor.width("release") > 0);
        loop {
            actor.level(&level, free.len() as f64)?;
            actor.idle();
            let choice = Choice::new().recv("release").when(takes_back);
            let oldest = free.front().cloned();
            match actor
                .choose(choice.send("grant", oldest.unwrap_or_default()).when(!free.is_empty()))
                .await?
            {
                Some(released) if released.branch == 0 => free.push_back(released.value),
                Some(_) => drop(free.pop_front()),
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
