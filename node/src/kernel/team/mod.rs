//! An actor's tasks. They run one at a time, in the order that they became ready. When none is, the
//! actor makes one choice among all that they wait for, so it stays one sequential process.
//!
//! A task's operation is the kernel's usual one. In a team it is filed as a wait instead, and its
//! outcome is put where the usual one's would be just before the task runs again.

mod claims;
mod lanes;
mod left;
mod sequels;
mod turns;
mod waits;

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::rc::Weak;

use anyhow::{Context, Error, Result, ensure};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tryst_common::results::Cutoff;
use tryst_common::rounding::Carry;
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use self::claims::Supply;
use self::sequels::Sequel;
pub use self::turns::Turn;
use self::waits::{Line, LineKey, Place, Wait};
pub(super) use self::waits::{Timer, Want};
use super::choice::Outcome;
use super::process::State;
use super::{Kernel, Pid};
use crate::api::Coroutine;

/// Tasks, signals and asks share one numbering. A task's number is also that of the signal of its end.
pub type Serial = u64;
/// The actor's own body.
pub const MAIN: Serial = 0;

/// The error with which a wait ends when its task is interrupted or preempted.
#[derive(Debug)]
#[non_exhaustive]
pub struct Interrupted {
    /// After a preemption, a table whose `preempted` is the resource's name.
    pub cause: Value,
    /// The hold that was lost.
    pub ticket: Option<Serial>,
}

impl Interrupted {
    /// An interrupt that is not a preemption.
    pub fn new(cause: Value) -> Self {
        Self { cause, ticket: None }
    }
}

/// An interrupt that is not a preemption.
pub fn plain_interrupt(cause: Value) -> Interrupted {
    Interrupted { cause, ticket: None }
}

/// After a preemption, the ticket of the slots that were lost.
pub fn lost_ticket(interrupt: &Interrupted) -> Option<Serial> {
    interrupt.ticket
}

impl fmt::Display for Interrupted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "a task was interrupted, with the cause {:.200}, and did not catch that",
            self.cause.to_string()
        )
    }
}

impl std::error::Error for Interrupted {}

/// Why a wait has failed. An interrupt is not yet an [`Error`], since making one may take a backtrace.
pub enum Trouble {
    Interrupted(Interrupted),
    Refused(Error),
}

impl From<Trouble> for Error {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Interrupted(interrupt) => interrupt.into(),
            Trouble::Refused(error) => error,
        }
    }
}

type Ending = Result<Option<Outcome>, Trouble>;

#[derive(Default)]
struct Member {
    /// Tasks count from 1, in the order spawned. The body is 0.
    number: u64,
    wait: Option<Wait>,
    sequel: Sequel,
    /// Of a task in Rust, which nobody can interrupt once its handles are dropped.
    handle: Option<Weak<Cell<bool>>>,
    /// How its wait has ended, until it runs.
    ending: Option<Ending>,
    /// Those that came while it was not waiting.
    interrupts: VecDeque<Interrupted>,
    /// Each slot's resource and ticket.
    holds: SmallVec<[(u32, Serial); 1]>,
    remaining: Ticks,
    carry: Carry,
    /// While it is set, interrupts are put off, but for the preemption of a slot asked for after this serial.
    shield: Option<Serial>,
}

impl Member {
    fn is_open_to(&self, interrupt: &Interrupted) -> bool {
        let is_certain = self.wait.as_ref().is_some_and(|wait| wait.manner.is_certain);
        !is_certain && self.shield.is_none_or(|raised| interrupt.ticket.is_some_and(|ticket| ticket > raised))
    }

    fn wants_slots(&self, ticket: Serial) -> bool {
        let mut arms = self.wait.iter().flat_map(|wait| &wait.arms);
        arms.any(|(own, place)| {
            *own == ticket && matches!(place, Place::Claim(_, verb) if verb.wants_slots())
        })
    }

    fn take_interrupt(&mut self) -> Option<Interrupted> {
        let position = self.interrupts.iter().position(|interrupt| self.is_open_to(interrupt))?;
        self.interrupts.remove(position)
    }
}

/// A task, and the position of one of its wait's branches.
#[derive(Clone, Copy)]
struct Waiter {
    task: Serial,
    position: u32,
}

#[derive(Default)]
pub(super) struct Team {
    members: FxHashMap<Serial, Member>,
    serial: Serial,
    /// How many tasks have been spawned.
    spawned: u64,
    /// The tasks that wait for the end of a job, by their numbers.
    awaiting_ends: FxHashMap<u64, Serial>,
    /// `None` between two tasks.
    current: Option<Serial>,
    ready: VecDeque<Serial>,
    timers: BTreeMap<(Ticks, Timer, Serial), Serial>,
    lines: BTreeMap<LineKey, Line>,
    /// By port: how many of its channels have a line of their own.
    wanted_lanes: BTreeMap<u32, usize>,
    /// By signal, and then in order.
    listeners: BTreeMap<(Serial, Serial), Waiter>,
    supplies: Vec<Supply>,
    /// Positions of the supplies that are other actors, and of those that may have something to grant.
    shared: Vec<u32>,
    stirred: Vec<u32>,
    /// Asks that wait, and slots that are held.
    tickets: FxHashMap<Serial, Waiter>,
    /// How many waits are not idle, and how many want the first listed branch.
    busy: usize,
    prioritised: usize,
    turns: turns::Turns,
    trouble: Option<Trouble>,
    /// Rust tasks that have yet to run.
    newborn: Vec<(Serial, Coroutine)>,
    /// Something already switches between its tasks.
    is_driven: bool,
}

/// A team at work, out of its process for the while.
struct Scheduler<'a> {
    kernel: &'a mut Kernel,
    pid: Pid,
    team: &'a mut Team,
}

impl Team {
    fn next_serial(&mut self) -> Serial {
        self.serial += 1;
        self.serial
    }

    fn begin_alone(&mut self) {
        self.members.insert(MAIN, Member::default());
        self.current = Some(MAIN);
    }

    fn member(&mut self, task: Serial) -> &mut Member {
        self.members.get_mut(&task).expect("only living tasks wait")
    }

    fn current(&self) -> Result<Serial> {
        self.current.ok_or_else(super::unawaited)
    }

    /// With nothing else that could end its wait, a lone task's operations are the usual ones.
    fn is_multiplexed(&self) -> bool {
        self.members.len() > 1
            || self.listening().next().is_some()
            || self
                .current
                .and_then(|task| self.members.get(&task))
                .is_some_and(|own| !own.interrupts.is_empty())
    }
}

impl Kernel {
    fn with_team<T>(&mut self, pid: Pid, act: impl FnOnce(&mut Scheduler) -> T) -> T {
        let mut team = self.process_mut(pid).extra().team.take().unwrap_or_else(|| {
            self.close_shortcuts(pid);
            let mut team = Box::<Team>::default();
            team.begin_alone();
            team
        });
        let result = act(&mut Scheduler { kernel: self, pid, team: &mut team });
        let process = self.process_mut(pid);
        process.is_multiplexed = team.is_multiplexed();
        process.extra().team = Some(team);
        result
    }

    pub(super) fn team(&self, pid: Pid) -> Option<&Team> {
        self.process(pid).extra.as_ref()?.team.as_deref()
    }

    fn team_mut(&mut self, pid: Pid) -> Option<&mut Team> {
        self.process_mut(pid).extra.as_mut()?.team.as_deref_mut()
    }

    /// The number of the task that is running.
    #[inline]
    pub(super) fn running_task(&self, pid: Pid) -> u64 {
        self.team(pid).and_then(|team| team.members.get(&team.current?)).map_or(0, |member| member.number)
    }

    /// As the run ends: adds the tasks' unfinished work to the statistics, and describes their resources.
    pub fn reckon_tasks(&mut self, pid: Pid, cutoff: Cutoff) {
        let Some(team) = self.team(pid) else { return };
        let mut behind = BTreeMap::new();
        for (&(_, serial), (_, want)) in team.lines.values().flatten() {
            if let Want::Event(event) = want {
                behind.insert(serial, event);
            }
        }
        for (_, serial) in team.lines.values().filter_map(|line| line.keys().next()) {
            behind.remove(serial);
        }
        self.reckon_hidden_jobs(pid, behind.into_values().cloned().collect());
        self.with_team(pid, |scheduler| scheduler.close_resources(cutoff));
    }

    /// Says whether the process has tasks that nothing switches between, and takes it that the caller now will.
    pub fn take_over_tasks(&mut self, pid: Pid) -> bool {
        self.team_mut(pid).is_some_and(|team| !std::mem::replace(&mut team.is_driven, true))
    }

    /// The new task first runs once those that are ready have.
    pub fn spawn(&mut self, pid: Pid) -> Result<Serial> {
        ensure!(self.running == pid, "no task can start once the actor has ended");
        let carry = self.process(pid).carry;
        self.with_team(pid, |Scheduler { team, .. }| {
            let task = team.next_serial();
            team.spawned += 1;
            team.members.insert(task, Member { number: team.spawned, carry, ..Member::default() });
            team.ready.push_back(task);
            Ok(task)
        })
    }

    pub fn add_newborn(&mut self, pid: Pid, task: Serial, body: Coroutine, handle: Weak<Cell<bool>>) {
        if let Some(team) = self.team_mut(pid) {
            team.newborn.push((task, body));
            team.member(task).handle = Some(handle);
        }
    }

    pub fn set_task_handle(&mut self, pid: Pid, task: Serial, handle: Weak<Cell<bool>>) {
        if let Some(team) = self.team_mut(pid) {
            team.member(task).handle = Some(handle);
        }
    }

    pub fn take_newborn(&mut self, pid: Pid) -> Option<(Serial, Coroutine)> {
        self.team_mut(pid)?.newborn.pop()
    }

    /// The running task has returned. It gives up what it holds.
    pub fn end_task(&mut self, pid: Pid) {
        self.with_team(pid, |scheduler| {
            let Some(task) = scheduler.team.current else { return };
            scheduler.wake_listeners(task);
            for (supply, ticket) in scheduler.team.members.remove(&task).into_iter().flat_map(|own| own.holds)
            {
                scheduler.withdraw(supply, ticket, true);
            }
            scheduler.grant();
            scheduler.team.current = None;
        });
    }

    pub fn new_signal(&mut self, pid: Pid) -> Serial {
        self.with_team(pid, |scheduler| scheduler.team.next_serial())
    }

    /// Whoever keeps the signal must remember that it is set.
    pub fn set_signal(&mut self, pid: Pid, signal: Serial) {
        if self.running == pid {
            self.with_team(pid, |scheduler| {
                scheduler.wake_listeners(signal);
                scheduler.grant();
            });
        }
    }

    pub fn interrupt_task(&mut self, pid: Pid, task: Serial, cause: Value) -> Result<()> {
        ensure!(self.running == pid, "no task can be interrupted once the actor has ended");
        self.with_team(pid, |scheduler| {
            ensure!(scheduler.team.current != Some(task), "a task cannot interrupt itself");
            scheduler
                .team
                .members
                .get(&task)
                .context("cannot interrupt a task that has finished; first ask whether it is `done`")?;
            scheduler.interrupt(task, Interrupted { cause, ticket: None });
            scheduler.grant();
            Ok(())
        })
    }

    /// Puts off the running task's interrupts from now on, or lets them in. Returns what
    /// [`Self::restore_shield`] needs to undo that.
    pub fn shield(&mut self, pid: Pid, is_raised: bool) -> Option<Serial> {
        let shield = self.team(pid).map(|team| team.serial).filter(|_| is_raised);
        self.restore_shield(pid, shield)
    }

    pub fn restore_shield(&mut self, pid: Pid, shield: Option<Serial>) -> Option<Serial> {
        let team = self.team_mut(pid)?;
        std::mem::replace(&mut team.members.get_mut(&team.current?)?.shield, shield)
    }

    /// Whether the running task's wait has ended in an error.
    #[inline(always)]
    pub fn is_troubled(&self, pid: Pid) -> bool {
        self.process(pid).state == State::Troubled
    }

    #[cold]
    pub fn take_trouble(&mut self, pid: Pid) -> Trouble {
        self.process_mut(pid).state = State::Runnable;
        *self.is_unawaited(pid) = false;
        self.team_mut(pid).and_then(|team| team.trouble.take()).expect("a troubled task has its error")
    }
}

impl Scheduler<'_> {
    /// An outcome that a task has already is never taken from it, so then this waits for its next wait.
    fn interrupt(&mut self, task: Serial, interrupt: Interrupted) {
        let member = self.team.member(task);
        if member.wait.is_some() && member.is_open_to(&interrupt) {
            self.complete(task, Err(Trouble::Interrupted(interrupt)))
        } else {
            member.interrupts.push_back(interrupt)
        }
    }

    fn wake_listeners(&mut self, signal: Serial) {
        while let Some((_, &Waiter { task, position })) =
            self.team.listeners.range((signal, 0)..=(signal, Serial::MAX)).next()
        {
            self.complete(task, Ok(Some(Outcome::at(position, Value::Nil))));
        }
    }
}
