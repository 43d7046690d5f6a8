//! An actor's tasks. They run one at a time, in the order that they became ready. When none is ready, the
//! actor makes one choice among all that they wait for, so it stays one sequential process.
//!
//! A task calls the kernel's usual operations. Among other tasks, its operation is filed as a *wait* instead
//! of blocking the process. Just before the task runs again, the wait's outcome is put where the usual
//! operation's would be.
//!
//! [`waits`] files and ends waits, and [`turns`] picks the next task or plans the actor's choice. The rest
//! of the kernel is reached only through a [`Host`].

mod claims;
mod fingerprint;
mod host;
mod interrupts;
mod masks;
mod report;
mod steps;
#[cfg(test)]
mod tests;
mod turns;
mod varied;
mod waits;

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::mem::replace;
use std::rc::Weak;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::choice::OwnStep;
use tryst_common::ordered::Ordered;
use tryst_common::rounding::Carry;
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use self::claims::Supply;
pub use self::host::Host;
pub use self::interrupts::{Interrupted, WaitError, lost_ticket, plain_interrupt};
pub use self::report::Whereabouts;
use self::steps::Step;
use self::turns::Offered;
pub use self::turns::{ActorChoice, ActorWait, Resumption, Turn};
pub use self::waits::{Caller, Timer, Want};
use self::waits::{QueueKey, Wait, WaitQueue, Waiter};
use super::choices::{OpenBranch, Outcome};
use super::ids::{MAIN, PortIndex, Serial};
use super::processes::unawaited;
use super::timers::EndsOn;

/// How a wait has ended. `Ok(None)` is the end of its timer.
type Ending = Result<Option<Outcome>, WaitError>;

#[derive(Default, Serialize, Deserialize)]
struct Task {
    /// Tasks count from 1, in the order spawned. The actor's body is 0.
    number: u64,
    wait: Option<Wait>,
    /// What it must still wait for, after its present wait, before its operation is over.
    steps: VecDeque<Step>,
    /// For a task in Rust, which nobody can interrupt once its handles are dropped.
    #[serde(skip)]
    handle: Option<Weak<Cell<bool>>>,
    /// How its wait has ended, until it runs.
    ending: Option<Ending>,
    /// The interrupts that came while it could not take them.
    interrupts: VecDeque<Interrupted>,
    /// The supply and the ticket of each thing that it holds.
    holds: SmallVec<[(u32, Serial); 1]>,
    /// What was left of its last timeout.
    remaining: Ticks,
    carry: Carry,
    /// While this is set, interrupts are put off, except the preemption of slots asked for after this serial.
    shield: Option<Serial>,
}

impl Task {
    fn can_take(&self, interrupt: &Interrupted) -> bool {
        let is_certain = self.wait.as_ref().is_some_and(|wait| wait.mode.is_certain);
        !is_certain && self.shield.is_none_or(|raised| interrupt.ticket.is_some_and(|ticket| ticket > raised))
    }

    fn take_interrupt(&mut self) -> Option<Interrupted> {
        let position = self.interrupts.iter().position(|interrupt| self.can_take(interrupt))?;
        self.interrupts.remove(position)
    }
}

/// The tasks of one actor.
#[derive(Default, Serialize, Deserialize)]
pub struct TaskSet {
    /// The tasks that have not ended.
    tasks: FxHashMap<Serial, Task>,
    last_serial: Serial,
    /// How many tasks have been spawned.
    spawned: u64,
    /// The running task; `None` between two.
    current: Option<Serial>,
    ready: VecDeque<Serial>,
    /// Why the running task's wait has failed, until it has been told.
    #[serde(skip)]
    failure: Option<WaitError>,
    /// Something already switches between these tasks.
    is_driven: bool,

    // What the tasks wait for.
    /// Each timer with its task. A timer's serial keeps those of one time in the order that they were set.
    timers: Ordered<((Ticks, Timer, Serial), Serial)>,
    /// The branches that wait at ports and for events.
    queues: BTreeMap<QueueKey, WaitQueue>,
    /// By port: how many of its channels have a queue of their own.
    wanted_channels: BTreeMap<PortIndex, usize>,
    /// The branches that wait for a signal: by signal, and then by their own serials.
    listeners: BTreeMap<(Serial, Serial), Waiter>,
    /// The tasks that wait for the end of a job, by their numbers.
    awaiting_ends: FxHashMap<u64, Serial>,
    /// How many waits are not idle, and how many have the policy `priority`.
    busy: usize,
    prioritised: usize,

    // Resources, containers and stores.
    supplies: Vec<Supply>,
    /// The positions in `supplies` of those that are other actors.
    shared: Vec<u32>,
    /// The positions in `supplies` of the actor's own that may have something to grant.
    changed: Vec<u32>,
    /// By ticket: the asks that wait, and the slots that are held.
    tickets: FxHashMap<Serial, Waiter>,

    // The actor's one choice.
    /// What each of its branches stands for.
    offered: Vec<Offered>,
    /// While the actor waits: the rung in which its timer, if it has one, would end that.
    waiting: Option<EndsOn>,
    /// Under a schedule: the step with which the ladder has just ended that wait.
    picked: Option<OwnStep>,
    /// How many times a task has been switched to since the actor last waited.
    switches: u32,
    /// A send that the choice has taken, and whose event must be notified before its value leaves.
    chosen_send: Option<Box<OpenBranch>>,
    /// For the task that has just received from a link of fractional latency.
    carry_at_arrival: Option<Carry>,
}

impl TaskSet {
    /// A set of only the actor's body, which is running. Its serials come after `last_serial`.
    pub fn new(last_serial: Serial) -> Self {
        let mut set = Self { last_serial, ..Self::default() };
        set.begin_alone();
        set
    }

    fn begin_alone(&mut self) {
        self.tasks.insert(MAIN, Task::default());
        self.current = Some(MAIN);
    }

    fn next_serial(&mut self) -> Serial {
        self.last_serial += 1;
        self.last_serial
    }

    fn task(&mut self, task: Serial) -> &mut Task {
        self.tasks.get_mut(&task).expect("only tasks that have not ended wait")
    }

    /// The running task; `None` between two.
    #[inline]
    pub fn current(&self) -> Option<Serial> {
        self.current
    }

    /// An operation with no running task comes from one that has not awaited its last.
    fn require_current(&self) -> Result<Serial> {
        self.current.ok_or_else(unawaited)
    }

    /// The number of the running task, or 0.
    pub fn current_number(&self) -> u64 {
        self.current.and_then(|task| self.tasks.get(&task)).map_or(0, |task| task.number)
    }

    /// Whether operations must be filed as waits. A lone task can block its process in the usual way, as
    /// long as nothing else could end its wait.
    pub fn is_multiplexed(&self) -> bool {
        self.tasks.len() > 1
            || self.listening().next().is_some()
            || self
                .current
                .and_then(|task| self.tasks.get(&task))
                .is_some_and(|own| !own.interrupts.is_empty())
    }

    /// Says whether nothing switches between the tasks yet, and takes it that the caller now will.
    pub fn take_over(&mut self) -> bool {
        !replace(&mut self.is_driven, true)
    }

    /// The new task first runs once those that are ready have.
    pub fn spawn(&mut self, carry: Carry) -> Serial {
        let task = self.next_serial();
        self.spawned += 1;
        self.tasks.insert(task, Task { number: self.spawned, carry, ..Task::default() });
        self.ready.push_back(task);
        task
    }

    pub fn set_handle(&mut self, task: Serial, handle: Weak<Cell<bool>>) {
        self.task(task).handle = Some(handle);
    }

    /// Whether every task but the running one waits, so that none has an outcome to collect.
    pub fn is_at_rest(&self) -> bool {
        self.ready.is_empty() && self.failure.is_none()
    }

    /// The tasks that have not ended, if something switches between them.
    pub fn driven(&self) -> Option<impl Iterator<Item = Serial>> {
        self.is_driven.then(|| self.tasks.keys().copied())
    }

    /// For a set from a checkpoint: takes the handles of the same tasks, which have been spawned anew.
    pub fn take_handles(&mut self, spawned: Self) {
        for (serial, task) in spawned.tasks {
            if let Some(own) = self.tasks.get_mut(&serial) {
                own.handle = task.handle;
            }
        }
    }

    /// The running task has returned. It gives up what it holds.
    pub fn end_current(&mut self, host: &mut impl Host) {
        let Some(task) = self.current else { return };
        self.wake_listeners(host, task);
        if let Some(ended) = self.tasks.remove(&task) {
            for (supply, ticket) in ended.holds {
                self.withdraw_claim(host, supply, ticket, true);
            }
        }
        self.grant(host);
        self.current = None;
    }

    pub fn new_signal(&mut self) -> Serial {
        self.next_serial()
    }

    /// Wakes the tasks that wait for a signal. Whoever keeps the signal must remember that it is set.
    pub fn set_signal(&mut self, host: &mut impl Host, signal: Serial) {
        self.wake_listeners(host, signal);
        self.grant(host);
    }

    fn wake_listeners(&mut self, host: &mut impl Host, signal: Serial) {
        while let Some((_, &Waiter { task, position })) =
            self.listeners.range((signal, 0)..=(signal, Serial::MAX)).next()
        {
            self.complete(host, task, Ok(Some(Outcome::at(position, Value::Nil))));
        }
    }

    /// The running task interrupts another.
    pub fn interrupt(&mut self, host: &mut impl Host, task: Serial, cause: Value) -> Result<()> {
        ensure!(self.current != Some(task), "a task cannot interrupt itself");
        ensure!(
            self.tasks.contains_key(&task),
            "cannot interrupt a task that has finished; first ask whether it is `done`"
        );
        self.deliver_interrupt(host, task, plain_interrupt(cause));
        self.grant(host);
        Ok(())
    }

    /// An outcome that a task has already is never taken from it, so then the interrupt ends its next wait.
    fn deliver_interrupt(&mut self, host: &mut impl Host, task: Serial, interrupt: Interrupted) {
        let own = self.task(task);
        if own.wait.is_some() && own.can_take(&interrupt) {
            self.complete(host, task, Err(WaitError::Interrupted(interrupt)));
        } else {
            own.interrupts.push_back(interrupt);
        }
    }

    /// A shield that puts off interrupts from now on.
    pub fn new_shield(&self) -> Serial {
        self.last_serial
    }

    /// Sets or lowers the running task's shield, and gives the one that it had.
    pub fn replace_shield(&mut self, shield: Option<Serial>) -> Option<Serial> {
        replace(&mut self.tasks.get_mut(&self.current?)?.shield, shield)
    }

    /// Why the running task's wait has failed.
    pub fn take_failure(&mut self) -> Option<WaitError> {
        self.failure.take()
    }
}
