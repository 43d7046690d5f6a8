//! Kinds that bring several actors together.

use std::collections::VecDeque;

use anyhow::Result;
use tryst_node::api::{Actor, Choice, Kind, LevelHandle, Params, Port, Value};

pub fn barrier() -> Kind {
    async fn pass_on(actor: &mut Actor, is_sending: &mut bool, input: Port, out: Option<Port>) -> Result<()> {
        loop {
            let mut copies = Vec::new();
            if !*is_sending {
                actor.idle();
                let values = actor.recv_all(input).await?;
                let Some(values) = values.as_table() else { continue };
                // Each channel of `out` gets the value from its own number, and any further ones get the last value.
                let last = actor.width("in") as i64;
                let copy = |position: i64| values.at(position.min(last)).cloned().unwrap_or_default();
                copies.extend((1..=actor.width("out") as i64).map(copy));
            }
            if let Some(out) = out {
                *is_sending = true;
                actor.choose(Choice::new().send_each(out, Value::list(copies))).await?;
                *is_sending = false;
            }
        }
    }

    async fn run(mut actor: Actor) -> Result<()> {
        let input = actor.port("in")?;
        let out = actor.optional_port("out");
        let mut is_sending = actor.restored()?.unwrap_or(false);
        while let Err(error) = pass_on(&mut actor, &mut is_sending, input, out).await {
            actor.save(error, &is_sending)?;
        }
        Ok(())
    }

    Kind::new("barrier", run)
        .inputs(&["in"])
        .outputs(&["out?"])
        .params(&[])
        .events(&[])
        .saves_state()
        .about("Takes from all its inputs in one step, and sends on all its outputs in another.")
}

pub fn pool() -> Kind {
    async fn lend(
        actor: &mut Actor,
        free: &mut VecDeque<Value>,
        free_count: &LevelHandle,
        takes_back: bool,
    ) -> Result<()> {
        loop {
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
            actor.set_level(free_count, free.len() as f64)?;
        }
    }

    async fn run(mut actor: Actor, initial: VecDeque<Value>) -> Result<()> {
        let free_count = actor.level_handle(&format!("{}.free", actor.group()));
        let (mut free, takes_back) = actor.restored()?.unwrap_or((initial, actor.width("release") > 0));
        actor.set_level(&free_count, free.len() as f64)?;
        while let Err(error) = lend(&mut actor, &mut free, &free_count, takes_back).await {
            actor.save(error, &(&free, takes_back))?;
        }
        Ok(())
    }

    let read = |params: &Params| {
        Ok(params.own().get::<Vec<Value>>("initial")?.unwrap_or_else(|| vec![1.into()]).into())
    };
    Kind::configured("pool", read, run)
        .inputs(&["release?"])
        .outputs(&["grant"])
        .params(&["initial"])
        .events(&[])
        .saves_state()
        .about("Lends out values, and takes them back.")
}
