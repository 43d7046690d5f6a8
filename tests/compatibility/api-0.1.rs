//! A program written against tryst 0.1. Later versions must build it unchanged, and it must pass.
#![allow(clippy::all, deprecated)]

use std::io;
use std::process::ExitCode;

use tryst::{
    Actor, Choice, Connection, Deadlock, Distribution, End, Figures, Fire, Firing, Interrupted, Iteration,
    Kind, Kinds, Loader, Meeting, Mistake, Modal, Observer, ParamError, Params, Policy, Progress, Proposal,
    Record, Result, Simulation, Solver, TracedEvent, Value, ensure,
};

const MODEL: &str = r#"
params.jobs = 1
actors.feed = { kind = "feed", params = { gap = 2 } }
actors.double.kind = "double"
actors.lamp.kind = "lamp"
actors.shop = { kind = "shop", rewires = true }
actors.late = { count = 0, code = 'record("born", recv("in"))' }
channels = [
  { from = "feed.out", to = "double.in", capacity = 2 },
  { from = "double.out", to = "lamp.in", latency = 0.5 },
]
"#;

fn read_feed(params: &Params) -> Result<(i64, Distribution)> {
    let jobs: i64 = params.require("jobs")?;
    ensure!(jobs > 0, ParamError::new("jobs", "it must be above 0"));
    Ok((jobs, params.require("gap")?))
}

async fn feed(mut actor: Actor, (jobs, gap): (i64, Distribution)) -> Result<()> {
    let out = actor.port("out")?;
    for job in 1..=jobs {
        let pause = gap.draw(actor.random());
        actor.delay(pause).await?;
        actor.propose(Proposal::new().event("ready").value(job)).await?;
        let offer = Choice::new().send(out, Value::table([("size", job)])).timeout(9.0);
        let chosen = actor.choose(offer.policy(Policy::Priority)).await?;
        actor.observe("branch", chosen.map_or(-1.0, |chosen| chosen.branch as f64))?;
    }
    actor.on_finish(|finish| finish.record("over", finish.now()));
    Ok(())
}

struct Double;

impl Fire for Double {
    async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
        let size = firing.input("in")?.get("size").and_then(Value::as_int).unwrap_or(0);
        firing.output("out", 2 * size)
    }
}

async fn lamp(actor: Actor) -> Result<()> {
    let machine = Modal::new("off", 0)
        .state("off", async |total: &mut i64, firing: &mut Firing| {
            *total += firing.input("in")?.as_int().unwrap_or(0);
            Ok(())
        })
        .state("on", async |total: &mut i64, firing: &mut Firing| firing.record("lit", *total).await)
        .transition("off", "on", |total, _| Ok(*total >= 6))
        .action(|_, firing| firing.level("light", 1.0));
    actor.fire_repeatedly(machine).await
}

async fn shop(mut actor: Actor) -> Result<()> {
    let (till, shelf) = (actor.resource("till", 1)?, actor.store("shelf", Some(2))?);
    let buyer = actor.spawn(async move |mut task| {
        task.occupy(till.priority(1.0), 1.0).await?;
        task.get(shelf).await
    })?;
    let sleeper = actor.spawn(async move |mut task| {
        let woken = task.delay(99.0).await.unwrap_err();
        Ok(woken.downcast_ref::<Interrupted>().map(|interrupt| interrupt.cause.clone()))
    })?;
    actor.put(shelf, "bread").await?;
    let bought = actor.join(&buyer).await?.unwrap_or_default();
    actor.interrupt(&sleeper, "bell")?;
    let cause = actor.join(&sleeper).await?.unwrap_or_default();
    ensure!(buyer.is_done());
    actor.create("late[0]", ()).await?;
    actor.connect("shop.out", "late[0].in", Connection::Buffer(1)).await?;
    actor.wait_for_deadlock().await?;
    actor.send("out", Value::list([bought, cause])).await
}

fn kinds() -> Kinds {
    Kinds::builtin()
        .with(Kind::configured("feed", read_feed, feed).outputs(&["out"]).params(&["gap"]).events(&["ready"]))
        .with(Kind::new("double", |actor: Actor| actor.fire_repeatedly(Double)).about("Doubles a size."))
        .with(Kind::new("lamp", lamp).inputs(&["in"]))
        .with(Kind::new("shop", shop))
}

struct Opening(f64);

impl Solver for Opening {
    fn resolve(&mut self, iteration: &mut Iteration) {
        let is_free = |meeting: Meeting| meeting.events().all(|event| event.name != "ready");
        iteration.retain(|meeting| meeting.time() >= self.0 || is_free(meeting));
        iteration.wake_at(self.0);
    }
}

#[derive(Default)]
struct Log {
    records: Vec<String>,
    events: Vec<String>,
}

impl Observer for Log {
    fn record(&mut self, Record { time, actor, name, value, .. }: Record) -> io::Result<()> {
        Ok(self.records.push(format!("{time} {actor} {name} {value}")))
    }

    fn event(&mut self, event: TracedEvent) -> io::Result<()> {
        Ok(self.events.push(format!("{} {} {}.{}", event.iteration, event.time, event.actor, event.event)))
    }
}

/// As a command. It reads the process's arguments, so it is only built.
#[allow(dead_code)]
fn commands() -> [fn() -> ExitCode; 2] {
    [|| tryst::main(kinds()), || tryst::main_with(kinds(), |model| model.with_solver(|| Opening(3.0)))]
}

pub fn main() -> Result<()> {
    let loader = Loader::text(MODEL).kinds(kinds()).seed(7);
    let Err(Mistake { line, message, .. }) = loader.clone().set("jobs", 0).load() else {
        tryst::bail!("it took no jobs")
    };
    assert_eq!((line, message.contains("above 0")), (Some(3), true));

    let model = loader.set("jobs", 3).load()?.with_solver(|| Opening(3.0)).with_script_memory(64);
    let (mut simulation, mut log) = (Simulation::new(&model)?, Log::default());
    assert_eq!(simulation.step(&mut ())?, Progress::Paused);
    assert_eq!((simulation.iterations(), simulation.time()), (1, 3.0));
    simulation.restart()?;
    simulation.pause().request();
    assert_eq!(simulation.resume(&mut log)?, Progress::Paused);
    assert!(!simulation.interrupt().is_raised());

    let outcome = simulation.run(&mut log)?;
    assert_eq!(log.records, [r#"1 late[0] born ["bread","bell"]"#, "7.5 lamp lit 6", "7.5 feed over 7.5"]);
    assert_eq!(log.events[0], "1 3 feed.ready");
    assert_eq!((outcome.end, outcome.deadlock), (End::Deadlock, Some(Deadlock::Drained)));
    assert_eq!((outcome.time, outcome.counts.actors, outcome.processes.active), (7.5, 5, 2));
    assert_eq!((&*outcome.blocked[0].actor, outcome.stats["light"].sum()), ("double", 2.0));
    assert!(matches!(outcome.stats["branch"], Figures::Samples { count: 3, max: 0.0, .. }));
    assert_eq!(outcome.digest, "6edff0b4f800d480");
    Ok(())
}
