//! What an actor's tasks wait for and hold as the run ends.

use tryst_common::waits::{Cause, Wait};

use super::waits::{Place, Wait as Filed};
use super::{MAIN, Member, Serial, Team, Want};
use crate::kernel::waiting::Whereabouts;
use crate::kernel::{Kernel, Pid, Port};

impl Kernel {
    /// The tasks, other than a running one, that wait for others or hold slots; and whether any task can go on by itself.
    pub(in crate::kernel) fn waits_of_tasks(
        &self,
        pid: Pid,
        ask_body: &mut impl FnMut(Serial) -> Whereabouts,
    ) -> (Vec<Wait>, bool) {
        let Some(team) = self.team(pid) else { return Default::default() };
        let has_unread_answers = team.listening().any(|(_, port)| self.backlog(Port::whole(port)) > 0);
        let (mut waits, mut is_running) = (Vec::new(), false);
        for (&task, member) in team.members.iter().filter(|&(&task, _)| team.current != Some(task)) {
            let mut wait = Wait { actor: self.actor_of(pid), goes_on: true, ..Wait::default() };
            if let Some(filed) = &member.wait {
                wait.since = filed.since.time;
                wait.idle = filed.manner.is_idle;
                wait.goes_on = filed.has_timer() || has_unread_answers;
                self.describe_arms(team, filed, &mut wait);
            }
            is_running |= wait.goes_on;
            if !wait.operation.is_empty() || wait.details.is_some() || !member.holds.is_empty() {
                describe_member(task, member, &mut wait, ask_body);
                waits.push(wait);
            }
        }
        (waits, is_running)
    }

    /// Adds to a process's own wait what is known of the task that it is for.
    pub(in crate::kernel) fn describe_running_task(
        &self,
        pid: Pid,
        wait: &mut Wait,
        ask_body: &mut impl FnMut(Serial) -> Whereabouts,
    ) {
        match self.team(pid).and_then(|team| team.members.get_key_value(&team.current?)) {
            Some((&task, member)) => describe_member(task, member, wait, ask_body),
            None if wait.operation.is_empty() && wait.details.is_none() => {}
            None => wait.location = ask_body(MAIN).location,
        }
    }

    fn describe_arms(&self, team: &Team, filed: &Filed, wait: &mut Wait) {
        let wants = filed.arms.iter().filter_map(|(serial, place)| match place {
            Place::Line(key, due) => Some(&team.lines.get(key)?.get(&(*due, *serial))?.1),
            _ => None,
        });
        let branches =
            wants.clone().filter_map(|want| if let Want::Port(branch) = want { Some(branch) } else { None });
        self.describe_branches(branches, filed.manner.needs_all, wait);
        for want in wants {
            if let Want::Event(event) = want {
                wait.details().events.get_or_insert_default().push(event.name.clone());
            }
        }
        for (serial, place) in &filed.arms {
            let (words, cause) = match *place {
                Place::Line(..) | Place::Taken => continue,
                Place::Signal(signal) => match team.members.get(&signal) {
                    Some(joined) => (format!("join task {}", joined.number), Cause::Task(joined.number)),
                    None => ("wait for a signal".to_owned(), Cause::Signal),
                },
                Place::Claim(supply, verb) => (
                    format!("{} {}", verb.name(), team.supplies[supply as usize].name),
                    Cause::Ticket(*serial),
                ),
            };
            wait.operation += if wait.operation.is_empty() { "" } else { " or " };
            wait.operation += &words;
            wait.add_alternative([cause]);
        }
    }
}

fn describe_member(
    task: Serial,
    member: &Member,
    wait: &mut Wait,
    ask_body: &mut impl FnMut(Serial) -> Whereabouts,
) {
    let Whereabouts { location, catches, can_be_interrupted } = ask_body(task);
    wait.task = member.number;
    wait.location = location;
    // The task itself has one reference to its handle.
    let has_handle = member.handle.as_ref().is_none_or(|handle| handle.strong_count() > 1);
    if catches && can_be_interrupted && has_handle && task != MAIN && member.shield.is_none() {
        wait.details().catches_interrupt = true;
    }
    if !member.holds.is_empty() {
        wait.details().tickets = member.holds.iter().map(|&(_, ticket)| ticket).collect();
        wait.details().catches_preemption = catches;
    }
}
