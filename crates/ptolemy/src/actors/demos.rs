//! The actors of two demonstrations in Ptolemy II's CSP domain: dining philosophers, and processors that
//! contend for a memory.

use anyhow::{Context, Result};
use tryst_node::api::{Actor, Choice, FromValue, Kind, Params, Value};

use super::csp::await_work;

pub fn kinds() -> Vec<Kind> {
    let with_two_sides =
        |kind: Kind| kind.inputs(&["left_in", "right_in"]).outputs(&["left_out", "right_out"]);
    let kinds = [
        with_two_sides(Kind::new("chopstick", chopstick))
            .params(&[])
            .about("Offers itself left or right, and waits to be handed back."),
        with_two_sides(Kind::configured("philosopher", longest_times, philosopher))
            .params(&["thinking", "eating"])
            .about("Thinks, takes two chopsticks in random order, eats and hands them back."),
        Kind::configured("csp_processor", |params| Ok(params.own().get("priority")?.unwrap_or(0)), processor)
            .inputs(&["verdict", "read"])
            .outputs(&["request", "write"])
            .params(&["priority"])
            .about("Asks for a memory after a random time, until it is granted, and then reads or writes."),
        Kind::new("csp_controller", controller)
            .inputs(&["request", "alarm"])
            .outputs(&["verdict", "start"])
            .params(&[])
            .about("Gathers requests until its alarm answers, and grants the highest."),
        Kind::new("contention_alarm", alarm)
            .inputs(&["in"])
            .outputs(&["out"])
            .params(&[])
            .about("Passes a value on once nothing else can happen at the present time."),
        Kind::new("csp_memory", memory)
            .inputs(&["in"])
            .outputs(&["out"])
            .params(&[])
            .about("Holds one value, which any channel may write or read."),
    ];
    kinds.map(|kind| kind.events(&[]).saves_state()).into()
}

async fn chopstick(mut actor: Actor) -> Result<()> {
    actor
        .repeat((), async |actor, log, ()| {
            let lend = async {
                actor.idle();
                actor.choose(Choice::new().send("left_out", 0).send("right_out", 0)).await
            };
            let is_left = log.step(lend).await?.is_some_and(|lent| lent.branch == 0);
            actor.recv(if is_left { "left_in" } else { "right_in" }).await?;
            Ok(true)
        })
        .await
}

/// The longest times that a philosopher thinks and eats.
fn longest_times(params: &Params) -> Result<[f64; 2]> {
    Ok([params.own().get("thinking")?.unwrap_or(1.0), params.own().get("eating")?.unwrap_or(2.0)])
}

async fn philosopher(mut actor: Actor, [thinking, eating]: [f64; 2]) -> Result<()> {
    let meals = format!("{}.meal", actor.group());
    actor
        .repeat((), async |actor, log, ()| {
            let draw =
                async { Ok([thinking, eating, 1.0].map(|most| most * actor.random().uniform(0.0, 1.0))) };
            let [thought, meal, toss] = log.step(draw).await?;
            log.step(actor.delay(thought)).await?;
            for hand in if toss < 0.5 { ["left_in", "right_in"] } else { ["right_in", "left_in"] } {
                log.step(actor.recv(hand)).await?;
            }
            log.step(actor.delay(meal)).await?;
            log.step(async { actor.observe(&meals, meal) }).await?;
            log.step(actor.send("left_out", 0)).await?;
            log.step(actor.send("right_out", 0)).await?;
            Ok(true)
        })
        .await
}

async fn processor(mut actor: Actor, priority: i64) -> Result<()> {
    let granted = format!("{}.granted", actor.group());
    actor
        .repeat((), async |actor, log, ()| {
            let pause = 2.5 * log.step(async { Ok(actor.random().integer(1, 4)) }).await? as f64;
            log.step(actor.delay(pause)).await?;
            log.step(actor.send("request", priority)).await?;
            let is_granted = bool::from_value(&log.step(actor.recv("verdict")).await?)?;
            log.step(async { actor.observe(&granted, u8::from(is_granted).into()) }).await?;
            match (is_granted, log.step(async { Ok(actor.random().integer(0, 1)) }).await?) {
                (false, _) => {}
                (true, 0) => actor.recv("read").await.map(drop)?,
                (true, _) => actor.send("write", &*actor.name()).await?,
            }
            Ok(true)
        })
        .await
}

async fn controller(mut actor: Actor) -> Result<()> {
    let verdict = actor.port("verdict")?;
    actor
        .repeat((), async |actor, log, ()| {
            let (priority, mut winner) = log.step(await_work(actor, "request")).await?;
            let mut highest = i64::from_value(&priority)?;
            let mut losers = Vec::new();
            // The alarm answers once every request of this instant has come in.
            log.step(actor.send("start", 0)).await?;
            loop {
                let chosen = log
                    .step(async { actor.choose(Choice::new().recv("request").recv("alarm")).await })
                    .await?;
                let Some(request) = chosen.filter(|chosen| chosen.branch == 0) else { break };
                let priority = i64::from_value(&request.value).context("a request is a priority")?;
                if priority > highest {
                    losers.push(winner);
                    winner = request.channel;
                    highest = priority;
                } else {
                    losers.push(request.channel);
                }
            }
            log.step(actor.send(verdict.channel(winner), true)).await?;
            for loser in losers.into_iter().rev() {
                log.step(actor.send(verdict.channel(loser), false)).await?;
            }
            Ok(true)
        })
        .await
}

async fn alarm(mut actor: Actor) -> Result<()> {
    actor
        .repeat((), async |actor, log, ()| {
            let (value, _) = log.step(await_work(actor, "in")).await?;
            log.step(actor.wait_for_deadlock()).await?;
            actor.send("out", value).await?;
            Ok(true)
        })
        .await
}

async fn memory(mut actor: Actor) -> Result<()> {
    actor
        .repeat(Value::from("initialValue"), async |actor, _, content| {
            actor.idle();
            let access = actor.choose(Choice::new().recv("in").send("out", content.clone())).await?;
            if let Some(write) = access.filter(|access| access.branch == 0) {
                *content = write.value;
            }
            Ok(true)
        })
        .await
}
