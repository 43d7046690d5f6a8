//! The kind `ptolemy_systemc`, which stands for a composite under Ptolemy II's `MetroIISystemCDirector`.
//!
//! The program writes the events that it proposes to one named pipe, as a Protocol Buffers message. Once some are
//! notified, it reads them all back from another. A message has no length: it is one open, write and close.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::{Context, Result, ensure};
use prost::Message;
use rustix::fs::{Mode, OFlags};
use tryst_common::model::PROCESS;
use tryst_cosim::child::{Child, Folder, SLICE, Watch, unless_interrupted};
use tryst_node::api::{Actor, FIRE_BEGIN, Kind, Params, Proposal};

use crate::classes::event_name;

pub const KIND: &str = "ptolemy_systemc";
const FROM_PROGRAM: &str = "m2event_metro_buffer";
const TO_PROGRAM: &str = "m2event_ptolemy_buffer";
const LONGEST_MESSAGE: u64 = 16 << 20;
/// The seconds in a unit of an event's time, unless the event says otherwise.
const PICOSECOND: f64 = 1e-12;
/// The values of an event's `status`.
const WAITING: i32 = 2;
const NOTIFIED: i32 = 3;

#[derive(Clone, PartialEq, Message)]
struct EventVector {
    #[prost(message, repeated, tag = "1")]
    events: Vec<Event>,
}

#[derive(Clone, PartialEq, Message)]
struct Event {
    #[prost(string, required, tag = "1")]
    name: String,
    /// The program needs this back as it has sent it.
    #[prost(int32, required, tag = "4")]
    kind: i32,
    #[prost(int32, required, tag = "5")]
    status: i32,
    #[prost(message, optional, tag = "6")]
    time: Option<EventTime>,
}

#[derive(Clone, PartialEq, Message)]
struct EventTime {
    #[prost(int64, required, tag = "1")]
    value: i64,
    #[prost(double, optional, tag = "2")]
    resolution: Option<f64>,
}

pub fn kind() -> Kind {
    Kind::configured(KIND, Watch::read, |actor, watch| unless_interrupted(run(actor, watch)))
        .params(&["program", "configuration"])
        .params(&Watch::PARAMS)
        .reads_files(|params| Ok(paths(params)?.into_iter().filter(|path| travels(path)).collect()))
        .needs_trust()
        .unlisted()
        .about("Runs a program that speaks the protocol of Ptolemy II's Metro II director for SystemC.")
}

/// The program, and then its configuration if it has one.
fn paths(params: &Params) -> Result<Vec<String>> {
    let params = params.own();
    Ok([Some(params.require("program")?), params.get("configuration")?].into_iter().flatten().collect())
}

/// A relative path is a file of the model. Any other is looked for on the machine that runs the actor.
fn travels(path: &str) -> bool {
    !path.starts_with(['/', '$'])
}

/// Replaces a `$NAME` at the start of a path by that variable of the environment.
fn expand(path: &str) -> Result<PathBuf> {
    let Some(rest) = path.strip_prefix('$') else { return Ok(path.into()) };
    let (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
    let name = name.trim_matches(['{', '}']);
    let start = std::env::var_os(name)
        .with_context(|| format!("`{path}` needs the environment variable `{name}`"))?;
    Ok(PathBuf::from(start).join(rest))
}

struct Program {
    child: Child,
    pipes: [PathBuf; 2],
    /// Opening a pipe blocks until the program opens it too, so a thread does that. It writes each message that it is
    /// given, and then reads the next.
    outgoing: Sender<Vec<u8>>,
    incoming: Receiver<std::io::Result<Vec<u8>>>,
}

impl Program {
    fn start(actor: &Actor, watch: Watch) -> Result<Self> {
        let params = actor.params();
        let folder = Folder::new()?;
        let given = paths(&params)?;
        let locate =
            |path: &String| if travels(path) { folder.add(path, &params.file(path)?) } else { expand(path) };
        let words = given.iter().map(locate).collect::<Result<Vec<_>>>()?;
        let pipes = [FROM_PROGRAM, TO_PROGRAM].map(|name| folder.path().join(name));
        for pipe in &pipes {
            rustix::fs::mkfifoat(rustix::fs::CWD, pipe, Mode::RUSR | Mode::WUSR)
                .context("cannot make a named pipe")?;
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env("METRO_TEMP", folder.path()).current_dir(folder.path());
        let child = Child::start(format!("the program `{}`", given[0]), command, folder, watch, actor)?;

        let (outgoing, to_write) = mpsc::channel::<Vec<u8>>();
        let (read, incoming) = mpsc::channel();
        let [from_program, to_program] = pipes.clone();
        std::thread::spawn(move || {
            let receive = || {
                let mut bytes = Vec::new();
                File::open(&from_program)?.take(LONGEST_MESSAGE + 1).read_to_end(&mut bytes).map(|_| bytes)
            };
            let mut message = receive();
            while let (Ok(()), Ok(answer)) = (read.send(message), to_write.recv()) {
                message = fs::write(&to_program, answer).and_then(|()| receive());
            }
        });
        Ok(Self { child, pipes, outgoing, incoming })
    }

    fn receive(&mut self) -> Result<Vec<Event>> {
        let incoming = &self.incoming;
        let bytes = self.child.wait_for(|_| Ok(incoming.recv_timeout(SLICE).ok()))?;
        let bytes = bytes.map_err(|_| self.child.death())?;
        let vector = match EventVector::decode(&*bytes) {
            _ if bytes.len() as u64 > LONGEST_MESSAGE => Err("it is longer than 16 MiB".to_owned()),
            decoded => decoded.map_err(|error| error.to_string()),
        };
        vector
            .map(|vector| vector.events)
            .map_err(|why| self.child.failure(format!("has sent a bad message: {why}")))
    }

    fn send(&self, events: Vec<Event>) {
        // If the thread has ended, the next `receive` says why.
        self.outgoing.send(EventVector { events }.encode_to_vec()).ok();
    }
}

impl Drop for Program {
    /// Opening both ends of each pipe frees the thread, if it still waits for a program that has gone.
    fn drop(&mut self) {
        for pipe in &self.pipes {
            rustix::fs::open(pipe, OFlags::RDWR | OFlags::NONBLOCK, Mode::empty()).ok();
        }
    }
}

async fn run(mut actor: Actor, watch: Watch) -> Result<()> {
    actor.wait_for_event(FIRE_BEGIN).await?;
    actor.wait_for_event(PROCESS).await?;
    let program = Rc::new(RefCell::new(Program::start(&actor, watch)?));
    let unanswered = Rc::<RefCell<Option<Vec<Event>>>>::default();
    let (at_the_end, last_events) = (program.clone(), unanswered.clone());
    actor.on_finish(move |_| {
        if let Some(mut events) = last_events.take() {
            events.iter_mut().for_each(|event| event.status = WAITING);
            events.push(Event { name: "stop".to_owned(), status: NOTIFIED, ..Event::default() });
            let mut program = at_the_end.borrow_mut();
            program.send(events);
            program.child.exit_status();
        }
        Ok(())
    });

    // The events that were notified here, but that the program has not been told of.
    let mut notified = Vec::new();
    let mut told_tick = 0;
    loop {
        let mut events = program.borrow_mut().receive()?;
        unanswered.replace(Some(events.clone()));
        let is_known = |event: &Event| event.time.is_none() && notified.contains(&event_name(&event.name));
        if !events.iter().any(is_known) {
            notified = await_events(&mut actor, &events).await?;
        }
        // The program learns the time from its timed events. It must know it before it hears of any other.
        let has_timed = events.iter().any(|event| event.time.is_some());
        let tells_time = has_timed && (notified.is_empty() || actor.tick() > told_tick);
        let seconds = actor.now() * actor.seconds_per_unit();
        for event in &mut events {
            let is_notified = match event.time {
                Some(_) => tells_time,
                None => !tells_time && notified.contains(&event_name(&event.name)),
            };
            event.status = if is_notified { NOTIFIED } else { WAITING };
            if is_notified {
                let resolution = event.time.as_ref().and_then(|time| time.resolution).unwrap_or(PICOSECOND);
                let value = (seconds / resolution).round() as i64;
                // Rounding to tryst's ticks must not leave an event that was due just short of its time.
                let due = event.time.as_ref().filter(|time| due_tick(&actor, time) == Some(actor.tick()));
                event.time = Some(EventTime {
                    value: due.map_or(value, |time| time.value),
                    resolution: Some(resolution),
                });
            }
        }
        if !tells_time {
            notified.clear();
        }
        told_tick = actor.tick();
        unanswered.take();
        program.borrow().send(events);
    }
}

/// `None` stands for a time that never comes, by which a program says that it is idle.
fn due_tick(actor: &Actor, time: &EventTime) -> Option<u64> {
    let seconds = time.value.max(0) as f64 * time.resolution.unwrap_or(PICOSECOND);
    actor.to_ticks(seconds / actor.seconds_per_unit()).ok().filter(|_| time.value != i64::MAX)
}

/// Proposes the events that have no time, until some are notified or the first of the others is due. Gives the names of
/// those without a time that were notified.
async fn await_events(actor: &mut Actor, events: &[Event]) -> Result<Vec<String>> {
    ensure!(!events.is_empty(), "the program has proposed no events");
    let untimed = events.iter().filter(|event| event.time.is_none()).map(|event| event_name(&event.name));
    let untimed: Vec<_> = untimed.collect();
    let timed = events
        .iter()
        .filter_map(|event| Some((due_tick(actor, event.time.as_ref()?)?, event_name(&event.name))));
    let first = timed.min();
    let wait = first.as_ref().map(|(tick, _)| actor.to_duration(tick.saturating_sub(actor.tick())));

    // An architecture that waits for work is not stuck.
    actor.idle();
    let proposal = untimed.iter().fold(Proposal::new(), |proposal, name| proposal.event(name)).several(true);
    let notified = match wait {
        None if untimed.is_empty() => {
            let never = actor.signal();
            return actor.wait(&never).await.map(|_| Vec::new());
        }
        Some(wait) if untimed.is_empty() => actor.delay(wait).await.map(|()| Vec::new())?,
        _ => actor.propose(proposal.timeout(wait)).await?,
    };
    if let Some((_, name)) = first.filter(|_| notified.is_empty()) {
        actor.wait_for_event(&*name).await?;
    }
    Ok(notified.into_iter().map(|notified| notified.event.to_string()).collect())
}
