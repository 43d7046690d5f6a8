//! What the explorer learns of a kernel's actors: their habits, and who could end whose wait.

use std::cell::Cell;

use tryst_common::choice::Policy;
use tryst_common::habits::{GroupHabit, Habit, Habits};
use tryst_common::model::{ActorId, Side};
use tryst_common::time::Ticks;

use super::Kernel;
use crate::kernel::channels::Offer;
use crate::kernel::choices::Reach;
use crate::kernel::draws::DrawGuide;
use crate::kernel::ids::Pid;
use crate::kernel::processes::State;

impl Kernel {
    #[inline(always)]
    pub(crate) fn note_habit(&self, habit: Habit) {
        self.habits.update(|habits| habits.with(habit));
    }

    /// Notes a habit of the group of a process's actor.
    #[inline(always)]
    pub fn note_group_habit(&self, pid: Pid, habit: GroupHabit) {
        #[cold]
        fn note(habits: &Cell<Habits>, group: u32, habit: GroupHabit) {
            habits.update(|habits| habits.with_group(group, habit));
        }
        if self.is_steered() {
            note(&self.habits, self.model.actor(self.actor_of(pid)).group, habit);
        }
    }

    /// For a choice that has just begun.
    #[cold]
    pub(super) fn note_habits_of_choice(&self, pid: Pid, policy: Policy) {
        self.note_group_habit(pid, GroupHabit::Chooses);
        let branches = self.choices.open_branches(pid);
        for branch in branches {
            let channels = self.channels_of(&branch.request);
            let is_send = self.ports.side(branch.request.port) == Side::Send;
            let has_rival = branches.len() > 1 || channels.len() > 1;
            // Room in a buffer counts from the last send, so it can come late and still be the oldest.
            let sends_on_queue =
                is_send && channels.iter().any(|&index| !self.channels[index].is_rendezvous());
            if sends_on_queue && has_rival {
                self.note_habit(Habit::ChoosesSends);
            }
            if branch.reach != Reach::One || has_rival && (sends_on_queue || policy == Policy::Priority) {
                self.note_habit(Habit::HasPrecedence);
            }
        }
    }

    /// See [`Actor::absorb`](crate::Actor::absorb).
    pub(crate) fn note_absorbing(&mut self, pid: Pid) {
        if self.is_steered() {
            self.absorbing.entry(pid);
        }
    }

    pub(crate) fn is_absorbing(&self, pid: Pid) -> bool {
        self.absorbing.get(pid).is_some()
    }

    /// The habits that have been seen since the last call.
    pub(crate) fn take_habits(&self) -> Habits {
        self.habits.take()
    }

    /// Has the explorer decide the draws from now on.
    pub(crate) fn draw_guide(&mut self) -> &mut DrawGuide {
        self.draws.guide.get_or_insert_default()
    }

    /// Whether any process or value waits for a time after this one.
    pub(crate) fn has_timer_after(&self, time: Ticks) -> bool {
        let timeouts = (0..self.processes.count()).filter_map(|pid| self.timers.timeout(pid));
        self.timers
            .alarms()
            .map(|(due, _)| due)
            .chain(timeouts.map(|(expiry, _)| expiry.time))
            .any(|due| due > time)
    }

    /// By process: the hash of its operations so far.
    pub(crate) fn histories(&self) -> impl Iterator<Item = u64> {
        self.processes.iter().map(|process| process.history())
    }

    /// Calls `visit` with each actor that could, at the present time, change what a waiting process can do.
    pub(crate) fn each_partner(&self, pid: Pid, mut visit: impl FnMut(ActorId)) {
        for port in self.ports.listed(pid) {
            let side = self.ports.side(port);
            for channel in self.ports.channels(port).iter().map(|&index| &self.channels[index]) {
                let is_settled =
                    channel.link().is_some() || channel.ready_since(side, self.instant.time).is_some();
                if channel.offer(side) != Offer::None && !is_settled {
                    visit(self.actor_at(channel, side.other()));
                }
            }
        }
    }

    /// Whether others can tell that a process has run only through a round, or once time has passed. That is so if
    /// it has no buffer, and is not in a plain operation.
    pub(crate) fn is_sealed_off(&self, pid: Pid) -> bool {
        let channels = self.ports.listed(pid).flat_map(|port| self.ports.channels(port));
        let mut channels = channels.map(|&index| &self.channels[index]);
        let is_in_plain_operation =
            matches!(self.processes[pid].state(), State::Communicating | State::Gathering);
        self.processes[pid].state() != State::Paused
            && channels
                .all(|channel| channel.link().is_some() || channel.is_rendezvous() && !is_in_plain_operation)
    }
}
