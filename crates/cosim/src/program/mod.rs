//! The kind `program`: an actor whose code is another program, such as a SystemC model.
//!
//! The two take turns. tryst tells the program the time and which of its operations are done. The program runs until it
//! can do no more at that time, and says what it begins and when it next has work of its own.

mod connection;
mod protocol;
mod threads;

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::rc::Rc;

use anyhow::Result;
use tryst_common::value::Json;
use tryst_node::api::{Actor, Choice, Finish, Kind, Params, Value};

use self::connection::{Connection, files};
use self::protocol::{Line, VERSION};
use self::threads::Threads;
use crate::child::{Watch, unless_interrupted};

pub fn kind() -> Kind {
    let check = |params: &Params| Watch::read(params).map(drop);
    Kind::configured("program", check, |actor, ()| unless_interrupted(run(actor)))
        .reads_files(files)
        .needs_trust()
        .about("Runs the program in `command`, such as a SystemC model, in step with the model. It gets the other parameters.")
}

async fn run(mut actor: Actor) -> Result<()> {
    let connection = Rc::new(RefCell::new(Connection::open(&actor)?));
    let mut threads = Threads::default();
    let mut message = greeting(&mut actor)?;
    let now = Rc::new(Cell::new(0));
    let (at_the_end, end_time) = (connection.clone(), now.clone());
    let tick = actor.to_duration(1);
    actor.on_finish(move |finish| {
        let end = end_time.get().max((finish.now() / tick).round() as u64);
        end_program(&mut at_the_end.borrow_mut(), end, finish)
    });
    loop {
        now.set(actor.tick());
        threads.take_answers(&mut message);
        writeln!(message, "run {}", now.get())?;
        connection.borrow_mut().child.send(&message)?;
        message.clear();
        let wake_up = loop {
            let line = connection.borrow_mut().next_line()?;
            match line {
                Some(Line::Begin(thread, operation)) => threads.begin(&mut actor, thread, operation)?,
                Some(Line::Record(name, value)) => actor.record(&name, value).await?,
                Some(Line::Observe(name, sample)) => actor.observe(&name, sample)?,
                Some(Line::Level(name, value)) => actor.level(&name, value)?,
                Some(Line::Open(..)) => {
                    return Err(connection.borrow_mut().child.failure("sent `open` before the run's end"));
                }
                Some(Line::Wait(None)) if !threads.are_waiting() => return threads.end(&mut actor),
                Some(Line::Wait(tick)) => break tick,
                Some(Line::Exit) => return threads.end(&mut actor),
                None => return Err(connection.borrow_mut().child.death()),
            }
        };
        if let Some(past) = wake_up.filter(|&tick| tick < now.get()) {
            let problem = format!("waits for tick {past}, but it is tick {} already", now.get());
            return Err(connection.borrow_mut().child.failure(problem));
        }
        let answered = threads.answered(&mut actor);
        actor.idle();
        actor.choose(Choice::new().wait(&answered).until(wake_up)).await?;
    }
}

/// The lines before the first `run`.
fn greeting(actor: &mut Actor) -> Result<Vec<u8>> {
    let params = actor.params();
    let is_for_program = |name: &&str| *name != "command" && !Watch::PARAMS.contains(name);
    let own = params.names().filter(is_for_program).map(|name| Ok((name, params.require::<Value>(name)?)));
    let unit = actor.seconds_per_unit();
    let facts = Value::table([
        ("name", Value::from(&*actor.name())),
        ("index", Value::Int(actor.index() as i64)),
        ("seed", Value::Int(actor.stream("program").integer(0, i32::MAX.into()))),
        ("unit", unit.into()),
        ("tick", (actor.to_duration(1) * unit).into()),
        ("params", Value::table(own.collect::<Result<Vec<_>>>()?)),
    ]);
    Ok(format!("tryst {VERSION} {}\n", serde_json::to_string(&Json(&facts))?).into_bytes())
}

/// Tells the program that the run has ended at a tick, and takes its last figures.
fn end_program(connection: &mut Connection, tick: u64, finish: &mut Finish) -> Result<()> {
    if connection.child.is_killed() {
        return Ok(());
    }
    connection.child.send_last(format!("end {tick}\n").as_bytes());
    while let Some(line) = connection.next_line()? {
        match line {
            Line::Record(name, value) => finish.record(&name, value)?,
            Line::Observe(name, sample) => finish.observe(&name, sample)?,
            Line::Open(name, age) => finish.observe_open(&name, age)?,
            // Nothing can happen any more, though the program's threads may not know that.
            _ => {}
        }
    }
    match connection.child.exit_status() {
        Some(status) if !status.success() => Err(connection.child.death()),
        _ => Ok(()),
    }
}
