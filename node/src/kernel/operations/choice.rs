//! Guarded choice: beginning one, and turning the branch that a round picks into a plain operation.

use std::mem::take;

use anyhow::{Result, ensure};
use tryst_common::choice::Policy;
use tryst_common::habits::Habit;
use tryst_common::hash;
use tryst_common::model::Side;
use tryst_common::rounding::Carry;
use tryst_common::time::{END_OF_TIME, InstantKey, Ticks};
use tryst_common::value::Value;
use tryst_common::wire::ProposedEvent;
use tryst_semantics::choice::Possible;

use super::{Kernel, tell};
use crate::kernel::builders::{Action, Choice, Chosen};
use crate::kernel::channels::{PortName, Request};
use crate::kernel::choices::{EntryId, OpenBranch, Outcome, Reach, Taken};
use crate::kernel::ids::{ChannelIndex, Pid};
use crate::kernel::processes::{Operation, State};
use crate::kernel::resources::Ask;
use crate::kernel::tasks::{Timer, Want};
use crate::kernel::timers::{EndsOn, Expiry};

impl Kernel {
    /// Begins a choice, and takes the values out of it. [`Self::take_chosen`] says how it has ended.
    pub fn choose(&mut self, pid: Pid, choice: &mut Choice) -> Result<()> {
        let (timeout, ends_on) = match choice.until {
            Some(tick) => self.expiry_at(tick),
            None => (self.earlier_expiry(pid, choice.timeout, choice.deadline)?, EndsOn::Settle),
        };
        // The branches that send or receive, and the others, each with its position.
        let (mut open, mut others) = (self.choices.spare_branches(pid), Vec::new());
        for (position, branch) in (0..).zip(&mut choice.branches).filter(|(_, branch)| branch.guard) {
            let value = take(&mut branch.value);
            match &mut branch.action {
                &mut Action::Transfer(port, side, reach) => {
                    open.push(self.open_branch(pid, position, (port, side, reach), value)?);
                }
                Action::Propose(proposal) => {
                    let events = self.annotate_all(pid, proposal, timeout)?;
                    others.extend(events.into_iter().map(|event| (position, Want::Event(event))));
                }
                &mut Action::Signal(signal) => others.push((position, Want::Signal(signal))),
                &mut Action::Claim(claim, verb) => {
                    let ask = Ask { verb, value, priority: claim.priority, resumes: claim.resumes };
                    others.push((position, Want::Claim(claim.supply, ask)));
                }
            }
        }
        if self.is_steered()
            && timeout.is_some_and(|expiry| expiry.time == self.instant.time)
            && self.is_varied(pid)
        {
            self.note_habit(Habit::HasPrecedence);
        }
        let is_empty = open.is_empty() && others.is_empty() && timeout.is_none();
        // Only a task set can wait for a signal or a supply, even if it has just one task.
        let needs_task_set = || others.iter().any(|(_, want)| !matches!(want, Want::Event(_)));
        if !is_empty && (self.processes[pid].is_multiplexed || needs_task_set()) {
            if !open.is_empty() {
                others.extend(open.drain(..).map(|branch| (branch.position, Want::Port(branch))));
                others.sort_by_key(|&(position, _)| position);
            }
            self.choices.return_spare_branches(pid, open);
            let timer = if ends_on == EndsOn::Advance { Timer::Delay } else { Timer::Timeout };
            return self.wait_in_task(pid, others, timeout.map(|expiry| (expiry, timer)), choice.policy);
        }
        self.begin_choice(pid, choice.policy, open);
        if !others.is_empty() {
            let events = others.into_iter().filter_map(|(position, want)| match want {
                Want::Event(event) => Some((position, event)),
                _ => None,
            });
            self.offer_events(pid, events.collect(), self.instant.key());
        }
        match timeout {
            Some(expiry) => self.set_timeout(pid, expiry, ends_on),
            None if is_empty => self.resume(pid, 0),
            None => {}
        }
        Ok(())
    }

    /// When and how a choice ends that lasts until a tick.
    #[cold]
    fn expiry_at(&mut self, tick: Ticks) -> (Option<Expiry>, EndsOn) {
        self.note_habit(Habit::ReadsClock);
        let now = self.instant.time;
        let expiry = Expiry { time: tick.clamp(now, END_OF_TIME), carry: Carry::default() };
        (Some(expiry), if expiry.time > now { EndsOn::Advance } else { EndsOn::Settle })
    }

    /// The earlier of a timeout that starts now and a deadline.
    #[inline]
    fn earlier_expiry(
        &mut self,
        pid: Pid,
        timeout: Option<f64>,
        deadline: Option<f64>,
    ) -> Result<Option<Expiry>> {
        let after = self.expiry(pid, timeout)?;
        let Some(deadline) = deadline else { return Ok(after) };
        self.note_habit(Habit::ReadsClock);
        // Not `max`, which would hide a NaN.
        let time = self.model.resolution.ticks(if deadline < 0.0 { 0.0 } else { deadline }, 0)?;
        let at = Expiry { time: time.max(self.instant.time), carry: self.processes[pid].carry };
        Ok(after.filter(|after| after.time <= at.time).or(Some(at)))
    }

    #[inline]
    fn open_branch(
        &self,
        pid: Pid,
        position: u32,
        (port, side, reach): (PortName, Side, Reach<PortName>),
        value: Value,
    ) -> Result<OpenBranch> {
        let mut request = self.request(pid, port, side, value)?;
        let reach = match reach {
            Reach::One => Reach::One,
            Reach::All { is_itemised } => {
                request.is_itemised = is_itemised;
                let is_list = side == Side::Recv || request.value.as_table().is_some();
                ensure!(!is_itemised || is_list, "`values` must be a list with a value for each channel");
                Reach::All { is_itemised }
            }
            Reach::Reserving(output) => {
                let output = self.request(pid, output, Side::Send, Value::Nil)?;
                ensure!(output.only.is_none(), "a branch reserves a whole port, not one of its channels");
                Reach::Reserving(output.port)
            }
        };
        Ok(OpenBranch { position, request, reach })
    }

    /// A plain receive on a port of several channels is a choice among them.
    #[inline]
    pub(super) fn choose_among(&mut self, pid: Pid, request: Request) {
        let mut open = self.choices.spare_branches(pid);
        open.push(OpenBranch::simple(0, request));
        self.begin_choice(pid, Policy::Fair, open);
    }

    #[inline(always)]
    pub(super) fn begin_choice(&mut self, pid: Pid, policy: Policy, open: Vec<OpenBranch>) {
        let process = &mut self.processes[pid];
        process.begin_wait(Operation::Choose, State::Choosing);
        self.choices.begin(pid, policy, open, || self.model.actor_key(process.actor()));
        if self.is_steered() {
            self.note_habits_of_choice(pid, policy);
        }
        if self.is_traced() {
            self.trace_choice(pid);
        }
        self.offer_branches(pid);
    }

    /// Offers a chooser's branches on the channels that their ports have now.
    #[inline]
    pub(super) fn offer_branches(&mut self, pid: Pid) {
        let tell = |node, channel, notice| tell(&mut self.outbox, &mut self.solo, node, channel, notice);
        self.choices.offer(pid, &self.ports, &mut self.channels, self.instant.key(), tell);
        self.fix_missing_tie_keys();
    }

    #[inline(always)]
    pub(super) fn fix_missing_tie_keys(&mut self) {
        while let Some((index, side)) = self.choices.tie_keys().next_missing() {
            self.fix_tie_key(index, side);
        }
    }

    /// Gives an end the key of its ties, unless it has one. The key derives from its actor, port and number.
    #[cold]
    pub(super) fn fix_tie_key(&mut self, index: ChannelIndex, side: Side) {
        if self.choices.tie_keys().has_key(index, side) {
            return;
        }
        let channel = &self.channels[index];
        let actor_key = self.model.actor_key(self.actor_of(channel.pid(side)));
        let key = hash::named(
            hash::absorb(actor_key, channel.number(side).into()),
            &**self.ports.name(channel.port(side)),
        );
        self.choices.tie_keys().set_key(index, side, key);
        // A chooser must hear of each value as it arrives.
        if side == Side::Recv
            && let Some(queue) = self.channels[index].queue_mut()
        {
            for time in queue.end_lazy_alarms(self.instant.time) {
                self.expect_arrival(time, index);
            }
        }
    }

    /// Adds events, each with the position of its branch, to the choice just begun.
    pub(super) fn offer_events(&mut self, pid: Pid, events: Vec<(u32, ProposedEvent)>, since: InstantKey) {
        if !events.is_empty() {
            let (positions, events) = events.into_iter().unzip();
            let (policy, tie) = self.choices.add_events(pid, positions);
            self.submit(pid, events, false, policy, (since, tie));
        }
    }

    /// Takes a chooser's offers off their channels.
    #[inline(always)]
    pub(super) fn withdraw_branches(&mut self, pid: Pid) {
        let tell = |node, channel, notice| tell(&mut self.outbox, &mut self.solo, node, channel, notice);
        self.choices.withdraw(pid, &mut self.channels, tell);
    }

    /// Counts a choice that has ended, and withdraws all that it still offers and proposes.
    #[inline(always)]
    pub(super) fn end_choice(&mut self, pid: Pid) {
        self.tally.choices += 1;
        self.withdraw_branches(pid);
        if self.choices.drop_events(pid) {
            self.withdraw_proposal(pid);
        }
    }

    /// Finds the choices that the next round can end, and says whether this node decides any of them itself.
    #[inline(never)]
    pub(super) fn prepare_choices(&mut self) -> bool {
        let decides_any = self.choices.prepare_round(&mut self.channels, &self.processes, self.instant.time);
        self.outbox.replace_contenders(self.choices.take_contenders());
        decides_any
    }

    /// Commits the choices that [`Self::prepare_choices`] has left to this node.
    #[inline(always)]
    pub(super) fn commit_prepared(&mut self) {
        while let Some(entry) = self.choices.next_decided() {
            self.commit(entry);
        }
        if self.choices.has_rivals() {
            self.commit_rivals();
        }
    }

    #[inline(never)]
    fn commit_rivals(&mut self) {
        let mut round = self.choices.take_rivals();
        round.decide(|_, &Possible { tag: entry, partner, .. }| {
            let end = self.choices.end_of(entry);
            self.commit(entry);
            if let (Some(_), Some((index, side))) = (partner, end) {
                self.commit_partner(self.channels[index].pid(side.other()), index);
            }
        });
        self.choices.reuse_round(round);
    }

    /// A chooser takes the alternative that begins at this entry.
    pub(super) fn commit(&mut self, entry @ (pid, number): EntryId) {
        let Some((mut branch, index, side)) = self.choices.take_alternative(entry) else {
            return self.reject(format_args!(
                "process {pid} is to take alternative {number}, which it does not offer"
            ));
        };
        if branch.request.is_masked {
            branch.request = self.tasks[pid].unmask(branch.position, branch.request.port, index);
        } else if !matches!(branch.reach, Reach::All { .. }) {
            branch.request.only = Some(index);
        }
        let passive_partner = self.channels[index].passive_partner(side);
        self.end_choice(pid);
        self.cancel_timeout(pid);
        let request = &branch.request;
        if request.only.is_some() && !request.is_itemised && self.ports.is_direct(request.port) {
            self.use_channel(pid, index, side, branch.request.value.into());
        } else if self.needs_event(request) && self.is_waiting_for_tasks(pid) {
            self.tasks[pid].note_chosen_send(branch);
            self.resume(pid, 0);
        } else if let Err(error) = self.begin_request(pid, branch.request) {
            self.fail_without_line(pid, error);
        }
        if let Some(partner) = passive_partner {
            self.commit_partner(partner, index);
        }
    }

    /// A chooser takes the channel that its partner has taken.
    fn commit_partner(&mut self, pid: Pid, index: ChannelIndex) {
        match self.choices.entry_for(pid, index) {
            Some(entry) => self.commit(entry),
            None => self.reject(format_args!("process {pid} is to take a channel that it does not offer")),
        }
    }

    /// How the last choice ended; `None` if it took no branch.
    #[inline]
    pub fn take_chosen(&mut self, pid: Pid) -> Option<Chosen> {
        let Outcome { position, value, channel_number, notifications } = self.take_outcome(pid)?;
        let mut chosen =
            Chosen { branch: position as usize, value, channel: channel_number as usize, partner: None };
        if let Some(notification) = notifications.into_iter().next() {
            chosen.value = notification.value;
            chosen.partner = notification.partner.map(|actor| self.events.name_of(&self.model, actor));
        }
        Some(chosen)
    }

    #[inline]
    pub(super) fn take_outcome(&mut self, pid: Pid) -> Option<Outcome> {
        let Taken { position, is_gathered } = self.choices.taken(pid)?;
        let (mut value, channel_number) = self.processes[pid].take_received();
        if is_gathered {
            value = Value::table(
                self.take_gathered(pid).map(|(_, number, value)| (i64::from(number) + 1, value)),
            );
        }
        Some(Outcome { position, value, channel_number, notifications: self.events.take_notifications(pid) })
    }

    /// Puts the outcome of a task's wait where each operation looks for its own.
    pub(super) fn restore_outcome(&mut self, pid: Pid, outcome: Option<Outcome>) {
        self.choices.set_taken(pid, outcome.as_ref().map(|outcome| outcome.position));
        if let Some(Outcome { value, channel_number, notifications, .. }) = outcome {
            self.processes[pid].set_received(value, channel_number);
            self.events.set_notifications(pid, notifications);
        }
    }
}
