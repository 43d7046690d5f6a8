//! Tasks and signals: the calls that an actor makes, and the link between its task set and its process.

use std::cell::{Cell, RefCell};
use std::rc::Weak;
use std::task::Poll;

use anyhow::{Result, ensure};
use tryst_common::choice::Policy;
use tryst_common::habits::{GroupHabit, Habit};
use tryst_common::mapping::Name;
use tryst_common::model::Side;
use tryst_common::rounding::{Carry, Exact};
use tryst_common::time::{InstantKey, Resolution};
use tryst_common::value::Value;
use tryst_common::wire::ProposedEvent;

use super::Kernel;
use crate::kernel::channels::Request;
use crate::kernel::ids::{ChannelIndex, Pid, PortIndex, STEERED_SERIALS, Serial};
use crate::kernel::processes::{Operation, State};
use crate::kernel::resources::{Meters, Stock};
use crate::kernel::tasks::{
    ActorChoice, ActorWait, Caller, Host, Resumption, TaskSet, Timer, Turn, WaitError, Want,
};
use crate::kernel::timers::{Due, Expiry};

/// One process, as its task set sees it.
pub(super) struct ProcessHost<'a> {
    pub kernel: &'a mut Kernel,
    pid: Pid,
}

impl Host for ProcessHost<'_> {
    #[inline]
    fn now(&self) -> InstantKey {
        self.kernel.instant.key()
    }

    fn resolution(&self) -> Resolution {
        self.kernel.model.resolution
    }

    #[inline]
    fn carry(&self) -> Carry {
        self.kernel.processes[self.pid].carry
    }

    fn exact(&mut self, duration: f64) -> Result<Exact> {
        self.kernel.exact(duration)
    }

    fn port_name(&self, port: PortIndex) -> Name {
        Name::new(self.kernel.ports.name(port))
    }

    fn channels_to_send_on<'a>(&'a self, request: &'a Request) -> &'a [ChannelIndex] {
        match self.kernel.channels_of(request) {
            several @ [_, _, ..] if self.kernel.ports.side(request.port) == Side::Send => several,
            _ => &[],
        }
    }

    fn set_wanted(&mut self, port: PortIndex, index: ChannelIndex, is_wanted: bool) -> bool {
        let (side, channel) = (self.kernel.ports.side(port), &mut self.kernel.channels[index]);
        if channel.is_wanted(side) == is_wanted {
            return false;
        }
        channel.set_wanted(side, is_wanted);
        if is_wanted {
            self.kernel.choices.note_change(channel, side);
        }
        true
    }

    fn post(&mut self, port: PortIndex, value: Value) {
        if let Some(&index) = self.kernel.ports.channels(port).first() {
            self.kernel.use_channel(self.pid, index, Side::Send, value.into());
        }
    }

    fn annotate(&mut self, event: &str, value: Value) -> Result<ProposedEvent> {
        self.kernel.annotate_plain(self.pid, event, value)
    }

    fn end_of(&self, event: &Name) -> Option<Name> {
        self.kernel.events.end_of(self.kernel.actor_of(self.pid), event).cloned()
    }

    fn is_scheduled(&self, event: &Name) -> bool {
        self.kernel.resource_of(self.kernel.actor_of(self.pid), event).is_some()
    }

    #[inline]
    fn update_meters(&mut self, meters: &mut Meters, stock: &mut Stock) {
        self.kernel.update_meters(self.pid, meters, stock);
    }
}

impl Turn {
    /// Runs an actor's tasks for as long as any can.
    ///
    /// `run` resumes one task. `step` is how the task that has just run came back, if one has. The result is
    /// `Pending` when the actor waits, and `Ready` when every task has ended or one has failed.
    pub fn drive(
        kernel: &RefCell<Kernel>,
        pid: Pid,
        mut step: Option<Poll<Result<()>>>,
        mut run: impl FnMut(Serial) -> Poll<Result<()>>,
    ) -> Poll<Result<()>> {
        loop {
            let mut kernel = kernel.borrow_mut();
            match step {
                Some(Poll::Ready(Ok(()))) => kernel.end_task(pid),
                Some(Poll::Pending) if kernel.is_switching(pid) => {}
                Some(other) => return other,
                None => {}
            }
            let next = kernel.next_task(pid);
            drop(kernel);
            step = match next {
                Turn::Run(task) => Some(run(task)),
                Turn::Wait => return Poll::Pending,
                Turn::Over => return Poll::Ready(Ok(())),
            };
        }
    }
}

impl Kernel {
    /// Acts on a process's task set, which is made if there is none. The set is out of the kernel meanwhile,
    /// so that it can call back through its host.
    #[inline(always)]
    pub(super) fn with_tasks<T>(
        &mut self,
        pid: Pid,
        act: impl FnOnce(&mut TaskSet, &mut ProcessHost) -> T,
    ) -> T {
        let mut tasks = self.tasks.take(pid).unwrap_or_else(|| self.new_task_set(pid));
        let result = act(&mut tasks, &mut ProcessHost { kernel: self, pid });
        self.processes[pid].is_multiplexed = tasks.is_multiplexed();
        self.tasks.insert(pid, tasks);
        result
    }

    #[cold]
    fn new_task_set(&mut self, pid: Pid) -> Box<TaskSet> {
        self.ports.close_shortcuts(pid);
        self.note_group_habit(pid, GroupHabit::TellsChannelsApart);
        Box::new(TaskSet::new(if self.is_steered() { STEERED_SERIALS.start } else { 0 }))
    }

    /// Whether the process's operations are those of one task among several.
    #[inline]
    pub(crate) fn has_tasks(&self, pid: Pid) -> bool {
        self.processes[pid].is_multiplexed
    }

    /// Whether the running task has begun to wait, so that another may run.
    #[inline]
    pub fn is_switching(&self, pid: Pid) -> bool {
        self.processes[pid].state() == State::Switching
    }

    /// Whether the process's present wait is the one that it makes for its tasks.
    #[inline]
    pub(super) fn is_waiting_for_tasks(&self, pid: Pid) -> bool {
        self.tasks.get(pid).is_some_and(TaskSet::is_actor_waiting)
    }

    /// Says whether the process has tasks that nothing switches between, and takes it that the caller now will.
    pub fn take_over_tasks(&mut self, pid: Pid) -> bool {
        self.tasks.get_mut(pid).is_some_and(TaskSet::take_over)
    }

    /// Adds a task, which first runs once those that are ready have.
    pub fn spawn(&mut self, pid: Pid) -> Result<Serial> {
        ensure!(self.processes.is_running(pid), "no task can start once the actor has ended");
        Ok(self.with_tasks(pid, |tasks, host| tasks.spawn(host.carry())))
    }

    /// For a task in Rust: tells the kernel how to see whether anybody could still interrupt it.
    pub(crate) fn set_task_handle(&mut self, pid: Pid, task: Serial, handle: Weak<Cell<bool>>) {
        self.tasks[pid].set_handle(task, handle);
    }

    /// The running task has returned.
    fn end_task(&mut self, pid: Pid) {
        self.with_tasks(pid, |tasks, host| tasks.end_current(host));
    }

    /// Makes a signal, for which the actor's tasks can wait.
    pub fn new_signal(&mut self, pid: Pid) -> Serial {
        self.with_tasks(pid, |tasks, _| tasks.new_signal())
    }

    /// Wakes the tasks that wait for a signal. Whoever keeps the signal must remember that it is set.
    pub fn set_signal(&mut self, pid: Pid, signal: Serial) {
        if self.processes.is_running(pid) {
            self.tell(pid, || "sets a signal".to_owned());
            self.with_tasks(pid, |tasks, host| tasks.set_signal(host, signal));
        }
    }

    /// Ends a task's wait, or else its next, with an interrupt.
    pub fn interrupt_task(&mut self, pid: Pid, task: Serial, cause: Value) -> Result<()> {
        ensure!(self.processes.is_running(pid), "no task can be interrupted once the actor has ended");
        self.with_tasks(pid, |tasks, host| tasks.interrupt(host, task, cause))
    }

    /// Puts off the running task's interrupts from now on, or lets them in. Returns what
    /// [`Self::restore_shield`] needs to undo that.
    pub fn shield(&mut self, pid: Pid, is_raised: bool) -> Option<Serial> {
        let tasks = self.tasks.get_mut(pid)?;
        tasks.replace_shield(is_raised.then_some(tasks.new_shield()))
    }

    /// Gives the running task the shield that it had before, and returns the one that it has now.
    pub fn restore_shield(&mut self, pid: Pid, shield: Option<Serial>) -> Option<Serial> {
        self.tasks.get_mut(pid)?.replace_shield(shield)
    }

    /// Whether the running task's wait has ended in an error.
    #[inline(always)]
    pub fn has_wait_failed(&self, pid: Pid) -> bool {
        self.processes[pid].state() == State::WaitFailed
    }

    /// Why the running task's wait has failed, which it must have.
    #[cold]
    pub fn take_wait_error(&mut self, pid: Pid) -> WaitError {
        let process = &mut self.processes[pid];
        process.set_state(State::Runnable);
        process.is_unawaited = false;
        self.tasks[pid].take_failure().expect("a wait that has failed has its reason")
    }

    /// Files a wait of the running task, so that another task can run.
    #[inline(always)]
    fn file_wait(
        &mut self,
        pid: Pid,
        file: impl FnOnce(&mut TaskSet, &mut ProcessHost, Caller) -> Result<()>,
    ) -> Result<()> {
        let process = &self.processes[pid];
        let caller =
            Caller { carry: process.carry, remaining: self.timers.remaining(pid), is_idle: process.is_idle };
        self.with_tasks(pid, |tasks, host| file(tasks, host, caller))?;
        let process = &mut self.processes[pid];
        process.is_idle = false;
        process.set_state(State::Switching);
        Ok(())
    }

    /// The running task waits for the first of these branches, each with its position, or for the timer.
    pub(super) fn wait_in_task(
        &mut self,
        pid: Pid,
        wants: impl AsRef<[(u32, Want)]> + IntoIterator<Item = (u32, Want)>,
        timer: Option<(Expiry, Timer)>,
        policy: Policy,
    ) -> Result<()> {
        if self.tells_steps() {
            self.tell_wait(pid, wants.as_ref(), timer);
        }
        self.file_wait(pid, |tasks, host, caller| tasks.wait_for_any(host, caller, wants, timer, policy))
    }

    #[cold]
    fn tell_wait(&mut self, pid: Pid, wants: &[(u32, Want)], timer: Option<(Expiry, Timer)>) {
        let describe = |(_, want): &(u32, Want)| match want {
            Want::Port(branch) => self.describe_request(branch.request.port, branch.request.only),
            Want::Event(event) => format!("propose {}", event.name),
            Want::Signal(_) => "wait for a signal or a task".to_owned(),
            Want::Claim(supply, ask) => format!("{} {}", ask.verb.name(), self.supply_name(pid, *supply)),
        };
        let until =
            timer.map(|(expiry, _)| format!("wait until {}", self.model.resolution.time(expiry.time)));
        let words: Vec<_> = wants.iter().map(describe).chain(until).collect();
        self.tell(pid, || format!("begins to {}", words.join(" or ")));
    }

    /// A plain send or receive of the running task.
    #[inline(never)]
    pub(super) fn transfer_in_task(&mut self, pid: Pid, request: Request) -> Result<()> {
        if self.ports.is_event(request.port) {
            let name = self.ports.name(request.port).clone();
            let event = self.annotate_plain(pid, &name, request.value.clone())?;
            return self.file_wait(pid, |tasks, host, caller| {
                tasks.wait_for_mapped_send(host, caller, event, request)
            });
        }
        let channels = self.channels_of(&request);
        let never_waits =
            |&index: &ChannelIndex| self.channels[index].queue().is_some_and(|queue| !queue.is_bounded());
        if self.ports.side(request.port) == Side::Send
            && !channels.is_empty()
            && channels.iter().all(never_waits)
        {
            return self.begin_request(pid, request);
        }
        self.file_wait(pid, |tasks, host, caller| tasks.wait_for_transfer(host, caller, &request))
    }

    /// Makes a task the running one, or else makes the actor wait for its tasks.
    fn next_task(&mut self, pid: Pid) -> Turn {
        self.with_tasks(pid, |tasks, host| {
            if let Some(task) = tasks.current() {
                return Turn::Run(task);
            }
            if tasks.is_actor_waiting() {
                let outcome = host.kernel.take_outcome(pid);
                tasks.end_actor_wait(host, outcome);
            }
            let fuel = host.kernel.model.fuel;
            let next = if host.kernel.is_steered() {
                host.kernel.next_steered(pid, tasks)
            } else {
                tasks.next(host, fuel)
            };
            match next {
                Turn::Run(task) => host.kernel.switch_to(pid, tasks.resumption(task)),
                Turn::Wait => host.kernel.wait_for_tasks(pid, tasks),
                Turn::Over => {}
            }
            next
        })
    }

    #[cold]
    fn next_steered(&mut self, pid: Pid, tasks: &mut TaskSet) -> Turn {
        let (fuel, is_varied) = (self.model.fuel, self.is_varied(pid));
        if !is_varied && tasks.is_multiplexed() {
            self.note_habit(Habit::KeepsOrder);
        }
        let host = &mut ProcessHost { kernel: self, pid };
        if is_varied { tasks.next_varied(host, fuel) } else { tasks.next(host, fuel) }
    }

    /// Gives a process the state of the task that is about to run.
    #[inline]
    fn switch_to(&mut self, pid: Pid, Resumption { carry, remaining, ending }: Resumption) {
        self.timers.set_remaining(pid, remaining);
        let process = &mut self.processes[pid];
        process.set_state(State::Runnable);
        process.is_idle = false;
        process.is_unawaited = false;
        process.carry = carry;
        match ending {
            Some(Ok(outcome)) => self.restore_outcome(pid, outcome),
            Some(Err(())) => process.set_state(State::WaitFailed),
            None => {}
        }
    }

    #[inline]
    fn wait_for_tasks(&mut self, pid: Pid, tasks: &mut TaskSet) {
        let (is_steered, is_varied) = (self.is_steered(), self.is_varied(pid));
        match tasks.plan_wait(self.instant.key(), is_steered, is_varied, || self.choices.spare_branches(pid))
        {
            ActorWait::SleepUntil(time) => {
                self.choices.set_taken(pid, None);
                self.processes[pid].begin_wait(Operation::Delay, State::Delayed);
                self.sleep(pid, time, Due::Delay(pid));
            }
            ActorWait::Choose(choice) => self.choose_for_tasks(pid, choice),
        }
    }

    #[inline(never)]
    fn choose_for_tasks(&mut self, pid: Pid, choice: ActorChoice) {
        self.begin_choice(pid, choice.policy, choice.open);
        // The proposal is idle if the tasks that wait for events are, whatever the others wait for.
        self.processes[pid].is_idle = choice.are_events_idle;
        self.offer_events(pid, choice.events, choice.events_since);
        let process = &mut self.processes[pid];
        process.is_idle = choice.is_idle;
        if let Some((time, ends_on)) = choice.timeout {
            let expiry = Expiry { time, carry: process.carry };
            self.set_timeout(pid, expiry, ends_on);
        }
    }
}
