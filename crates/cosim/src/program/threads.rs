//! Gives each of a program's threads a task, which carries out that thread's operations.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tryst_common::value::Json;
use tryst_node::api::{Actor, Interrupted, Proposal, Signal, Task, Value};

use super::protocol::Operation;

const MOST_THREADS: usize = 100_000;

#[derive(Default)]
pub struct Threads {
    tasks: BTreeMap<u32, (Task, Rc<RefCell<Inbox>>)>,
    answers: Rc<RefCell<Answers>>,
}

/// How the actor's main body hands an operation to a task.
#[derive(Default)]
struct Inbox {
    operation: Option<Operation>,
    /// What the task waits for, while it has nothing to do.
    waiting: Option<Signal>,
    is_busy: bool,
}

/// How the tasks hand back their results.
#[derive(Default)]
struct Answers {
    /// The lines for the program.
    lines: Vec<u8>,
    /// What the main body waits for, until there is a line.
    waiting: Option<Signal>,
    /// The number of operations that have not ended.
    open: usize,
}

impl Threads {
    pub fn begin(&mut self, actor: &mut Actor, thread: u32, operation: Operation) -> Result<()> {
        if !self.tasks.contains_key(&thread) {
            ensure!(self.tasks.len() < MOST_THREADS, "a program may have at most {MOST_THREADS} threads");
            let inbox = Rc::<RefCell<Inbox>>::default();
            let (own, answers) = (inbox.clone(), self.answers.clone());
            let task = actor.spawn(async move |actor| match serve(actor, thread, &own, &answers).await {
                Err(error) if error.is::<Interrupted>() => Ok(()),
                ended => ended,
            })?;
            self.tasks.insert(thread, (task, inbox));
        }
        let mut inbox = self.tasks[&thread].1.borrow_mut();
        ensure!(!inbox.is_busy, "thread {thread} has begun an operation before its last one was done");
        inbox.is_busy = true;
        inbox.operation = Some(operation);
        self.answers.borrow_mut().open += 1;
        if let Some(signal) = inbox.waiting.take() {
            actor.set(&signal);
        }
        Ok(())
    }

    /// Whether an answer is still to come, or to be passed on.
    pub fn are_waiting(&self) -> bool {
        let answers = self.answers.borrow();
        answers.open > 0 || !answers.lines.is_empty()
    }

    /// A signal that is set once there is an answer.
    pub fn answered(&self, actor: &mut Actor) -> Signal {
        let mut answers = self.answers.borrow_mut();
        let signal = answers.waiting.get_or_insert_with(|| actor.signal()).clone();
        if !answers.lines.is_empty() {
            answers.waiting = None;
            actor.set(&signal);
        }
        signal
    }

    /// Moves the answers that have come to the end of `message`.
    pub fn take_answers(&self, message: &mut Vec<u8>) {
        message.append(&mut self.answers.borrow_mut().lines);
    }

    /// Ends every task, and withdraws what it waits for.
    pub fn end(&self, actor: &mut Actor) -> Result<()> {
        self.tasks.values().try_for_each(|(task, _)| actor.interrupt(task, ()))
    }
}

async fn serve(
    mut actor: Actor,
    thread: u32,
    inbox: &RefCell<Inbox>,
    answers: &RefCell<Answers>,
) -> Result<()> {
    loop {
        let operation = inbox.borrow_mut().operation.take();
        let Some(operation) = operation else {
            let signal = actor.signal();
            inbox.borrow_mut().waiting = Some(signal.clone());
            actor.idle();
            actor.wait(&signal).await?;
            continue;
        };
        let result = perform(&mut actor, operation).await?;
        inbox.borrow_mut().is_busy = false;
        let mut answers = answers.borrow_mut();
        answers.open -= 1;
        write!(answers.lines, "done {thread} ")?;
        serde_json::to_writer(&mut answers.lines, &Json(&result))?;
        answers.lines.push(b'\n');
        if let Some(signal) = answers.waiting.take() {
            actor.set(&signal);
        }
    }
}

async fn perform(actor: &mut Actor, operation: Operation) -> Result<Value> {
    match operation {
        Operation::Send(port, value) => actor.send(&*port, value).await.map(Value::from),
        Operation::Recv(port) => actor.recv(&*port).await,
        Operation::Settle => actor.wait_for_deadlock().await.map(Value::from),
        Operation::Propose(event, options) => {
            let partner = options.get::<String>("with")?;
            let serves = options.get("serves")?.unwrap_or(false);
            let proposal = Proposal::from(&*event)
                .terms(options.get("terms")?.unwrap_or_default())
                .with(partner.as_deref())
                .mapped(options.get("mapped")?.unwrap_or(false))
                .serves(serves)
                .value(options.get::<Value>("value")?.unwrap_or_default())
                .timeout(options.get::<f64>("timeout")?);
            // A processor that waits for its next job is not stuck.
            if serves {
                actor.idle();
            }
            let Some(notified) = actor.propose(proposal).await?.pop() else { return Ok(Value::Nil) };
            let partner = notified.partner.map_or(Value::Nil, |name| Value::from(&*name));
            let event = Value::from(&*event);
            Ok(Value::table([
                ("event", event),
                ("partner", partner),
                ("terms", notified.terms),
                ("value", notified.value),
            ]))
        }
    }
}
