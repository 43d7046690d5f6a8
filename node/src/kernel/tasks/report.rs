//! What an actor's tasks wait for and hold as the run ends.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use tryst_common::model::ActorId;
use tryst_common::waits::{Cause, Wait as Report};
use tryst_common::wire::ProposedEvent;

use super::waits::{Place, Wait, Want};
use super::{Task, TaskSet};
use crate::kernel::choices::OpenBranch;
use crate::kernel::ids::{MAIN, Serial};

/// What only a task's body knows of its wait.
#[derive(Default)]
pub struct Whereabouts {
    /// The line of its script.
    pub location: Option<String>,
    /// It would catch an interrupt, and go on.
    pub catches: bool,
    /// Its actor's code has a way to interrupt it.
    pub can_be_interrupted: bool,
}

impl TaskSet {
    /// Describes the tasks, other than a running one, that wait for others or hold slots. Also says whether
    /// any task can go on by itself.
    ///
    /// `describe_ports` adds the branches that wait at ports, and is told whether the wait needs all of them.
    pub fn describe_waiting(
        &self,
        actor: ActorId,
        has_unread_answers: bool,
        describe_ports: impl Fn(&[&OpenBranch], bool, &mut Report),
        ask_body: &mut impl FnMut(Serial) -> Whereabouts,
    ) -> (Vec<Report>, bool) {
        let (mut reports, mut goes_on) = (Vec::new(), false);
        for (&serial, task) in self.tasks.iter().filter(|&(&serial, _)| self.current != Some(serial)) {
            let mut report = Report { actor, goes_on: true, ..Report::default() };
            if let Some(wait) = &task.wait {
                report.since = wait.since.time;
                report.idle = wait.mode.is_idle;
                report.goes_on = wait.has_timer() || has_unread_answers;
                self.describe_queued(wait, &describe_ports, &mut report);
                self.describe_signals_and_claims(wait, &mut report);
            }
            goes_on |= report.goes_on;
            if !report.operation.is_empty() || report.details.is_some() || !task.holds.is_empty() {
                describe_task(serial, task, ask_body(serial), &mut report);
                reports.push(report);
            }
        }
        (reports, goes_on)
    }

    /// Adds what is known of the running task to the report of its process's own wait. Says whether a task is running.
    pub fn describe_current(
        &self,
        report: &mut Report,
        ask_body: &mut impl FnMut(Serial) -> Whereabouts,
    ) -> bool {
        let Some((&serial, task)) = self.current.and_then(|serial| self.tasks.get_key_value(&serial)) else {
            return false;
        };
        describe_task(serial, task, ask_body(serial), report);
        true
    }

    fn describe_queued(
        &self,
        wait: &Wait,
        describe_ports: impl Fn(&[&OpenBranch], bool, &mut Report),
        report: &mut Report,
    ) {
        let mut at_ports = SmallVec::<[_; 4]>::new();
        for (serial, place) in &wait.branches {
            let Place::Queue(key, rank) = place else { continue };
            match self.queues.get(key).and_then(|queue| queue.get(&(*rank, *serial))) {
                Some((_, Want::Port(branch))) => at_ports.push(branch),
                Some((_, Want::Event(event))) => {
                    report.details().events.get_or_insert_default().push(event.name.clone())
                }
                _ => {}
            }
        }
        describe_ports(&at_ports, wait.mode.needs_all, report);
    }

    fn describe_signals_and_claims(&self, wait: &Wait, report: &mut Report) {
        for (serial, place) in &wait.branches {
            let (words, cause) = match *place {
                Place::Queue(..) | Place::Taken => continue,
                Place::Signal(signal) => match self.tasks.get(&signal) {
                    Some(joined) => (format!("join task {}", joined.number), Cause::Task(joined.number)),
                    None => ("wait for a signal".to_owned(), Cause::Signal),
                },
                Place::Claim(supply, verb) => (
                    format!("{} {}", verb.name(), self.supplies[supply as usize].name),
                    Cause::Ticket(*serial),
                ),
            };
            if !report.operation.is_empty() {
                report.operation += " or ";
            }
            report.operation += &words;
            report.add_alternative([cause]);
        }
    }

    /// The events that wait behind those of other tasks, and so have never been proposed, in the order that they came.
    pub fn unproposed_events(&self) -> Vec<ProposedEvent> {
        let mut behind = BTreeMap::new();
        for (&(_, serial), (_, want)) in self.queues.values().flatten() {
            if let Want::Event(event) = want {
                behind.insert(serial, event);
            }
        }
        for (_, serial) in self.queues.values().filter_map(|queue| queue.keys().next()) {
            behind.remove(serial);
        }
        behind.into_values().cloned().collect()
    }
}

fn describe_task(serial: Serial, task: &Task, whereabouts: Whereabouts, report: &mut Report) {
    let Whereabouts { location, catches, can_be_interrupted } = whereabouts;
    report.task = task.number;
    report.location = location;
    // The task itself has one reference to its handle.
    let has_handle = task.handle.as_ref().is_none_or(|handle| handle.strong_count() > 1);
    if catches && can_be_interrupted && has_handle && serial != MAIN && task.shield.is_none() {
        report.details().catches_interrupt = true;
    }
    if !task.holds.is_empty() {
        report.details().tickets = task.holds.iter().map(|&(_, ticket)| ticket).collect();
        report.details().catches_preemption = catches;
    }
}
