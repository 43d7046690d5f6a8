//! A kernel that runs a whole model, as part of a state that the explorer can recognise.
//!
//! It leaves out what cannot bear on the future, such as stamps and counts. Times to come count from the present.
//! Times that have passed count only by their order, since that is all that a fair choice asks of them.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::choice::Policy;
use tryst_common::fingerprint::Fingerprint;
use tryst_common::habits::{GroupHabit, Habit, Habits};
use tryst_common::model::Side;
use tryst_common::saved::Writer;
use tryst_common::time::Ticks;

use super::Kernel;
use super::saving::Sleep;
use crate::kernel::channels::{Channel, Offer};
use crate::kernel::choices::{OpenBranch, Reach};
use crate::kernel::ids::{ChannelIndex, Pid};
use crate::kernel::processes::State;
use crate::kernel::timers::EndsOn;

/// What counts as part of a state.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// The habits to allow for.
    pub habits: Habits,
    /// The figures that are part of it.
    pub figures: Vec<Figures>,
    /// Ranges of actors that are interchangeable. None of them has a channel to another such actor.
    pub symmetries: Vec<std::ops::Range<Pid>>,
}

/// Some figures of the statistics whose names end in a certain way.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    /// The end of their names.
    pub suffix: String,
    /// The name of the figure, such as `max`.
    pub key: String,
}

/// The times at which a chooser's branches became ready, and the present, each once and in order.
type Times = SmallVec<[Ticks; 4]>;

impl Kernel {
    /// Adds the whole state. `add_body` adds the body of a process.
    pub(crate) fn fingerprint(
        &self,
        view: &View,
        print: &mut Fingerprint,
        add_body: impl Fn(Pid, &mut Fingerprint),
    ) -> Result<()> {
        let count = self.processes.count();
        let sleeps = self.sleeps();
        let times: SmallVec<[_; 8]> = (0..count).map(|pid| self.ready_times(pid, view.habits)).collect();
        let add_process = |pid: Pid, print: &mut Fingerprint| {
            self.add_process(pid, sleeps[pid as usize], view, print)?;
            add_body(pid, print);
            print.close_ranks();
            anyhow::Ok(())
        };
        let is_interchangeable = |pid: &Pid| view.symmetries.iter().any(|range| range.contains(pid));
        for pid in (0..count).filter(|pid| !is_interchangeable(pid)) {
            add_process(pid, print)?;
        }
        for (_, channel) in self.channels.iter() {
            if ![Side::Send, Side::Recv].iter().any(|&side| is_interchangeable(&channel.pid(side))) {
                self.add_channel_state(channel, &times, view.habits, print);
            }
        }
        let mut own = Fingerprint::default();
        for range in &view.symmetries {
            let mut members = Vec::with_capacity(range.len());
            for pid in range.clone() {
                add_process(pid, &mut own)?;
                for port in self.ports.of_process(pid) {
                    for &index in self.ports.channels(port) {
                        self.add_channel_state(&self.channels[index], &times, view.habits, &mut own);
                    }
                }
                members.push(own.finish());
            }
            members.sort_unstable();
            members.into_iter().for_each(|member| print.part(member));
        }
        if view.habits.has(Habit::ReadsClock) {
            print.number(self.instant.time);
        }
        if !view.figures.is_empty() {
            let mut totals = self.statistics.totals();
            totals.retain(|(name, _)| view.figures.iter().any(|figures| name.ends_with(&figures.suffix)));
            totals.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            print.whole(&totals)?;
        }
        Ok(())
    }

    /// Since when a rendezvous has waited for this end, if it does.
    fn partners_since(&self, channel: &Channel, side: Side) -> Option<Ticks> {
        match channel.offer(side.other()) {
            Offer::None => None,
            Offer::Firm => Some(channel.since().time),
            _ => Some(self.choices.policy_and_since(channel.pid(side.other())).1.time),
        }
    }

    /// It is empty for a process that never chooses.
    fn ready_times(&self, pid: Pid, habits: Habits) -> Times {
        if !habits.group_has(self.model.actor(self.actor_of(pid)).group, GroupHabit::Chooses) {
            return Times::new();
        }
        let now = self.instant.time;
        let mut times = Times::from_slice(&[now]);
        for port in self.ports.listed(pid) {
            let side = self.ports.side(port);
            for channel in self.ports.channels(port).iter().map(|&index| &self.channels[index]) {
                match (channel.queue(), side) {
                    (None, _) => times.extend(self.partners_since(channel, side)),
                    (Some(queue), Side::Send) => {
                        times.extend(habits.has(Habit::ChoosesSends).then(|| queue.last_send()))
                    }
                    (Some(queue), Side::Recv) => times.extend(
                        queue.values().iter().map(|held| held.ready_since.time).filter(|&time| time < now),
                    ),
                }
            }
        }
        times.sort_unstable();
        times.dedup();
        times
    }

    fn add_channel_state(&self, channel: &Channel, times: &[Times], habits: Habits, print: &mut Fingerprint) {
        print.number(channel.is_removed());
        if channel.is_removed() {
            return;
        }
        // The present has rank 0, and each earlier time one more.
        let rank =
            |side, time| times[channel.pid(side) as usize].iter().filter(|&&other| other > time).count();
        for side in [Side::Send, Side::Recv] {
            print.number(channel.offer(side) == Offer::Firm);
            if channel.is_rendezvous() {
                print.size(self.partners_since(channel, side).map_or(0, |since| rank(side, since)));
            }
        }
        if channel.offer(Side::Send) == Offer::Firm {
            print.value(&channel.offered().to_value());
        }
        if let Some(queue) = channel.queue() {
            queue.fingerprint(print, self.instant.time, |time| rank(Side::Recv, time));
            print.size(if habits.has(Habit::ChoosesSends) { rank(Side::Send, queue.last_send()) } else { 0 });
        }
    }

    fn add_branch(&self, print: &mut Fingerprint, OpenBranch { position, request, reach }: &OpenBranch) {
        let number = |index: ChannelIndex| self.channels[index].number(self.ports.side(request.port)).into();
        print.number(*position);
        print.number(self.ports.tag(request.port));
        print.optional(request.only.map(number));
        print.value(&request.value);
        print.number(request.is_notified);
        print.number(match *reach {
            Reach::One => 0,
            Reach::All { is_itemised } => 1 + u64::from(is_itemised),
            Reach::Reserving(output) => self.ports.tag(output),
        });
    }

    fn add_process(&self, pid: Pid, sleep: Sleep, view: &View, print: &mut Fingerprint) -> Result<()> {
        let (process, now) = (&self.processes[pid], self.instant.time);
        print.number(process.state() as u8);
        self.add_figures(pid, &view.figures, print)?;
        if process.state() == State::Finished {
            return Ok(());
        }
        print.number(process.is_idle);
        print.number(process.carry.0 as u64);
        print.optional(sleep.map(|(time, _)| time - now));
        print.number(sleep.is_some_and(|(_, is_cost)| is_cost));
        print.optional(self.timers.timeout(pid).map(|(expiry, _)| expiry.time - now));
        if let Some((expiry, ends_on)) = self.timers.timeout(pid) {
            print.number(expiry.carry.0 as u64);
            print.number(ends_on == EndsOn::Settle);
            print.number(expiry.time == now && process.since == now && !self.is_waiting_for_tasks(pid));
        }
        let reads_remaining = view.habits.has(Habit::ReadsRemaining);
        print.number(if reads_remaining { self.timers.remaining(pid) } else { 0 });
        if process.state() == State::Choosing {
            print.number(self.choices.policy_and_since(pid).0 == Policy::Priority);
            let branches = self.choices.open_branches(pid);
            print.size(branches.len());
            branches.iter().for_each(|branch| self.add_branch(print, branch));
        }
        let mut gathered: Vec<_> = self.processes.gathered(pid).iter().collect();
        gathered.sort_unstable_by_key(|&(index, _)| index);
        print.size(gathered.len());
        for (index, value) in gathered {
            print.number(self.ports.tag(self.channels[*index].port(Side::Recv)));
            print.number(self.channels[*index].number(Side::Recv));
            print.value(value);
        }
        print.number(self.tasks.get(pid).is_some());
        if let Some(tasks) = self.tasks.get(pid) {
            if !tasks.has_plain_state() || !view.figures.is_empty() && tasks.has_supplies() {
                self.note_habit(Habit::KeepsHistory);
            }
            let terms = (now, reads_remaining, !self.is_varied(pid));
            tasks.fingerprint(print, terms, |print, branch| self.add_branch(print, branch))?;
        }
        if view.habits.has(Habit::KeepsHistory) { self.add_history(pid, print) } else { Ok(()) }
    }

    /// Adds what a process keeps for events, jobs and shared supplies, just as a checkpoint has it.
    fn add_history(&self, pid: Pid, print: &mut Fingerprint) -> Result<()> {
        let numbering = self.begin_numbering(None);
        self.number_process(pid, &numbering);
        let mut bytes = Vec::new();
        let writer = &mut Writer(&mut bytes);
        self.events.save(pid, writer)?;
        writer.put(&(self.choices.event_positions(pid), self.choices.taken(pid)))?;
        writer.put(&(self.tasks.get(pid), self.processors.get(pid)))?;
        writer.put(&self.topology.request(pid, self.processes[pid].history()))?;
        print.text(&bytes);
        Ok(())
    }

    fn add_figures(&self, pid: Pid, wanted: &[Figures], print: &mut Fingerprint) -> Result<()> {
        for Figures { suffix, key } in wanted {
            let mut samples: Vec<_> =
                self.statistics.samples_of(pid).filter(|own| own.0.ends_with(suffix)).collect();
            let mut levels: Vec<_> =
                self.statistics.levels_of(pid).filter(|own| own.0.ends_with(suffix)).collect();
            samples.sort_unstable_by_key(|&(name, ..)| name);
            levels.sort_unstable_by_key(|&(name, ..)| name);
            print.whole(&(samples.len(), levels.len()))?;
            for (name, _, samples) in samples {
                print.whole(&(name, samples.count > 0, samples.open))?;
                match key.as_str() {
                    "max" => print.whole(&samples.extremes.max),
                    "min" => print.whole(&samples.extremes.min),
                    "sum" => print.whole(&samples.sum),
                    "count" | "mean" => print.whole(&(samples.count, samples.sum)),
                    _ => print.whole(samples),
                }?;
            }
            levels.into_iter().try_for_each(|(name, _, level)| print.whole(&(name, level)))?;
        }
        Ok(())
    }
}
