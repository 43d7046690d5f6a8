//! Where notices and decisions enter the kernel.
//!
//! They come from other processes, which may be faulty. So each is checked here against the state of what it
//! names. One that makes no sense is skipped, and leaves an error with which the node ends the run.

use std::fmt::Arguments;

use tryst_common::model::{ActorId, ChannelId, Side};
use tryst_common::scheduling::Fact;
use tryst_common::wire::{Decision, Edit, Notice, Notification};

use super::Kernel;
use crate::kernel::channels::{InTransit, Offer, Transit};
use crate::kernel::ids::Pid;
use crate::kernel::processes::State;

/// No run comes near this stamp, so counting on from a lower one cannot overflow.
const STAMP_LIMIT: u64 = 1 << 62;

impl Kernel {
    /// Notes that a message makes no sense. The first reason is kept.
    #[cold]
    pub(super) fn reject(&mut self, what: Arguments) {
        self.protocol_error.get_or_insert_with(|| format!("a message breaks the protocol: {what}"));
    }

    /// Why a message from another process made no sense, if one did not. The run cannot go on then.
    #[inline]
    pub(crate) fn take_protocol_error(&mut self) -> Option<String> {
        self.protocol_error.take()
    }

    /// Applies what has happened at the far end of a channel.
    pub(crate) fn take_notice(&mut self, id: ChannelId, notice: Notice) {
        let Some(index) = self.channels.find_crossing(id) else {
            return self.reject(format_args!("channel {id} does not join this node to another"));
        };
        let channel = &mut self.channels[index];
        let has_wild_stamp = matches!(notice, Notice::Waiting { stamp, .. } | Notice::Sent { stamp, .. } if stamp >= STAMP_LIMIT);
        if has_wild_stamp || !channel.could_hear(&notice, self.instant.time) {
            return self.reject(format_args!("a notice does not fit the kind or the state of channel {id}"));
        }
        let side = channel.remote_side();
        match notice {
            Notice::Waiting { stamp, value } => self.meet(index, side, stamp, value.into()),
            Notice::Choosing { joint } => self.choices.mirror_branch(channel, joint, self.instant.key()),
            Notice::Withdrawn => channel.set_offer(side, Offer::None),
            Notice::Sent { time, stamp, value, departure } => {
                let transit = Transit { arrival: time, departure };
                self.hold(index, InTransit { transit, stamp, value: value.into() });
            }
            Notice::Freed => self.free_slot(index),
        }
    }

    /// Applies the decisions that come with the end of the run.
    pub(crate) fn apply(&mut self, decisions: Vec<Decision>) {
        for decision in decisions {
            self.apply_decision(decision, false);
        }
    }

    /// Only the rung of a topology change `allows_edits`, since only after that do new actors get bodies.
    #[inline]
    pub(super) fn apply_decision(&mut self, decision: Decision, allows_edits: bool) {
        match decision {
            Decision::Commit { actor, alternative } => match self.processes.find(actor) {
                Some(pid) if self.processes[pid].state() == State::Choosing => {
                    self.commit((pid, alternative))
                }
                _ => self.reject(format_args!("actor {actor} is not choosing on this node")),
            },
            Decision::TakeOwnStep { actor, step } => match self.processes.find(actor) {
                Some(pid) if self.could_take(pid, step) => self.take_own_step(pid, step),
                _ => self.reject(format_args!("actor {actor} has no such step of its own on this node")),
            },
            Decision::Notify { actor, stamp, events } => match self.processes.find(actor) {
                Some(pid) if stamp < STAMP_LIMIT && self.could_be_notified(pid, &events) => {
                    self.notify(pid, stamp, events);
                }
                _ => {
                    self.reject(format_args!("a notification fits no proposal of actor {actor} on this node"))
                }
            },
            Decision::JobBegan { actor, time, stamp, carry } => match self.proposer(actor) {
                Some(pid) if stamp < STAMP_LIMIT && time <= self.instant.time && carry.is_well_formed() => {
                    self.note_job_began(pid, time, stamp, carry)
                }
                _ => self.reject(format_args!("the start of a job does not fit actor {actor} on this node")),
            },
            Decision::JobEnded { actor, carry } => match self.proposer(actor) {
                Some(pid) if carry.is_well_formed() => self.note_job_ended(pid, carry),
                _ => self.reject(format_args!("the end of a job does not fit actor {actor} on this node")),
            },
            Decision::Report { resource, facts } => match self.processes.find(resource) {
                Some(pid) if facts.iter().all(|fact| self.could_be_fact(fact)) => {
                    self.hear_scheduler(pid, facts)
                }
                _ => self
                    .reject(format_args!("a scheduler's report does not fit actor {resource} on this node")),
            },
            Decision::Wake(actor) => match self.processes.find(actor) {
                Some(pid) => self.wake(pid),
                None => self.reject(format_args!("actor {actor} is not on this node")),
            },
            Decision::Edit(edit) if allows_edits && self.could_be_edit(&edit) => self.edit(*edit),
            Decision::Edit(_) => self.reject(format_args!("a topology change does not fit the model")),
        }
    }

    /// An actor's process, if that is on this node and waits in a proposal.
    #[inline]
    fn proposer(&self, actor: ActorId) -> Option<Pid> {
        self.processes.find(actor).filter(|&pid| self.processes[pid].state() == State::Proposing)
    }

    #[inline]
    fn could_be_notified(&self, pid: Pid, events: &[Notification]) -> bool {
        let Some(first) = events.first() else { return false };
        let is_proposed = match self.processes[pid].state() {
            State::Proposing => true,
            State::Choosing => (first.position as usize) < self.choices.event_count(pid),
            _ => false,
        };
        is_proposed
            && events.iter().all(|event| event.partner.is_none_or(|actor| self.topology.has_actor(actor)))
    }

    #[inline]
    fn could_be_fact(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Span(span) => {
                span.job.as_ref().is_none_or(|(owner, _)| self.topology.has_actor(owner.actor))
            }
            Fact::Ended { reported_for, .. } | Fact::Unfinished { reported_for, .. } => {
                reported_for.is_none_or(|actor| self.topology.has_actor(actor))
            }
            _ => true,
        }
    }

    fn could_be_edit(&self, edit: &Edit) -> bool {
        if !self.topology.is_rewirable() {
            return false;
        }
        match edit {
            &Edit::Create { group, home, .. } => {
                (group as usize) < self.model.groups.len() && self.topology.has_node(home)
            }
            &Edit::Remove(actor) => self.topology.has_actor(actor),
            Edit::Connect { ends: [from, to], kind } => {
                from != to
                    && !kind.is_impossible_link()
                    && self.could_connect(from.0, &from.1, Side::Send)
                    && self.could_connect(to.0, &to.1, Side::Recv)
            }
            &Edit::Disconnect(id) => {
                self.channels.find(id).is_none_or(|index| !self.channels[index].is_removed())
            }
        }
    }

    /// Whether the actor exists, and has no port of this name on the other side.
    fn could_connect(&self, actor: ActorId, port: &str, side: Side) -> bool {
        let known = self.processes.find(actor).and_then(|pid| self.ports.search(pid, port));
        self.topology.has_actor(actor) && known.is_none_or(|port| self.ports.side(port) == side)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tryst_common::model::{Behaviour, ChannelKind, ChannelSpec, Group, Model, PortRef};
    use tryst_common::rungs::{Instant, Rung};
    use tryst_common::setup::Setup;
    use tryst_common::value::Value;

    use super::*;

    /// Node 0, on which actor 0 waits for a rendezvous with actor 1, which is on node 1.
    fn receiving() -> Kernel {
        let mut model = Model::default();
        model.groups.push(Group::new("a", Behaviour::Kind("relay".into()), Default::default()));
        for index in 0..2 {
            model.add_actor(0, index, &Default::default(), None);
        }
        let [from, to] =
            [(1, "out"), (0, "in")].map(|(actor, name)| PortRef { actor, port: model.intern_port(name) });
        model.channels.push(ChannelSpec { from, to, kind: ChannelKind::Rendezvous });
        let setup = Setup {
            model: Arc::new(model),
            nodes: 2,
            placement: Arc::new(vec![0, 1]),
            workers: 2,
            islands: None,
            profiles: false,
            times_solvers: false,
            channel_ids: None,
            saved: None,
            pause_after: None,
        };
        let mut kernel =
            Kernel::new(&setup, 0, usize::MAX, |_| Err(anyhow::anyhow!("the model has no cost table")));
        kernel.enter(Instant::at(5));
        kernel.take_rung(Rung::Start, &mut Vec::new());
        kernel.resume_next();
        kernel.recv(0, "in".into()).unwrap();
        assert!(kernel.suspend(0) && kernel.take_protocol_error().is_none());
        kernel
    }

    #[test]
    fn a_senseless_message_leaves_an_error_and_changes_nothing() {
        fn decide(kernel: &mut Kernel, decision: Decision) {
            kernel.take_rung(Rung::Change, &mut vec![(0, decision)]);
        }
        let messages: [fn(&mut Kernel); 13] = [
            |kernel| kernel.take_notice(1, Notice::Withdrawn),
            |kernel| {
                kernel.take_notice(0, Notice::Sent { time: 5, stamp: 0, value: Value::Nil, departure: None })
            },
            |kernel| kernel.take_notice(0, Notice::Freed),
            |kernel| kernel.take_notice(0, Notice::Waiting { stamp: u64::MAX, value: Value::Nil }),
            |kernel| kernel.enter(Instant::at(4)),
            |kernel| kernel.take_rung(Rung::Start, &mut Vec::new()),
            |kernel| decide(kernel, Decision::Commit { actor: 0, alternative: 0 }),
            |kernel| decide(kernel, Decision::Commit { actor: ActorId::MAX, alternative: 0 }),
            |kernel| decide(kernel, Decision::Notify { actor: 0, stamp: 0, events: Vec::new() }),
            |kernel| decide(kernel, Decision::Report { resource: 1, facts: Vec::new() }),
            |kernel| decide(kernel, Decision::Wake(1)),
            |kernel| decide(kernel, Decision::Edit(Box::new(Edit::Disconnect(0)))),
            |kernel| decide(kernel, Decision::Edit(Box::new(Edit::Remove(0)))),
        ];
        for (position, message) in messages.into_iter().enumerate() {
            let mut kernel = receiving();
            message(&mut kernel);
            assert!(kernel.take_protocol_error().is_some() && !kernel.has_work(), "message {position}");
            kernel.take_notice(0, Notice::Waiting { stamp: 0, value: Value::Int(7) });
            assert_eq!(kernel.resume_next(), Some((0, 0)));
            assert_eq!(kernel.take_received(0), (Value::Int(7), 0));
        }
    }
}
