//! The steps among which a schedule picks in a round: choices, tasks' turns and timeouts.

use smallvec::{SmallVec, smallvec};
use tryst_common::choice::{Contender, OwnStep, Policy};
use tryst_common::hash;
use tryst_common::model::ActorId;
use tryst_common::time::InstantKey;
use tryst_common::wire::Decision;

use super::contenders::{self, TooTangled};
use crate::steering::{self, Member, Step};

/// A step that a round could take.
pub struct RoundStep {
    pub(crate) step: Step,
    pub(crate) action: Action,
}

pub(crate) enum Action {
    /// Each of these choosers takes the alternative with this number.
    Commit(SmallVec<[(ActorId, u32); 2]>),
    Own(ActorId, OwnStep),
    /// No step is taken, and the ladder goes on as it does in a usual run.
    Pass,
}

impl RoundStep {
    /// The actors whose waits it ends. There are none if it leaves the decision to the rest of the ladder.
    pub fn actors(&self) -> impl Iterator<Item = ActorId> {
        self.step.members.iter().filter_map(|member| member.chooser.try_into().ok())
    }

    /// Whether it is a timeout, which does not keep the ladder from its lower rungs.
    pub fn is_timeout(&self) -> bool {
        matches!(self.action, Action::Own(_, OwnStep::TimeOut(_)))
    }

    fn alone(chooser: u64, branch: u64, action: Action) -> Self {
        let members = smallvec![Member { chooser, branch, preference: (0, 0) }];
        Self { step: Step { members, since: InstantKey::default() }, action }
    }

    fn pass() -> Self {
        Self::alone(u64::MAX, 0, Action::Pass)
    }

    /// Calls `decide` with each decision that carries it out, and says whether there was any.
    pub(crate) fn carry_out(&self, mut decide: impl FnMut(ActorId, Decision)) -> bool {
        match self.action {
            Action::Commit(ref commits) => {
                for &(actor, alternative) in commits {
                    decide(actor, Decision::Commit { actor, alternative });
                }
            }
            Action::Own(actor, step) => decide(actor, Decision::TakeOwnStep { actor, step }),
            Action::Pass => return false,
        }
        true
    }
}

/// The work that the ladder has beside the contenders.
#[derive(Clone, Copy)]
pub struct OtherWork {
    /// A process has run out of fuel.
    pub in_round: bool,
    /// The solvers, the composites or the changes of topology may have something to do.
    pub in_lower_rungs: bool,
}

/// Lists the steps in the order in which a schedule counts them, which is that of a usual run: tasks that are ready,
/// then choices, then the lower rungs, and timeouts last. The contenders must be in the order of their actors.
pub fn list(contenders: &[&Contender], other: OtherWork) -> Result<Vec<RoundStep>, TooTangled> {
    let (mut steps, mut timeouts) = (Vec::new(), Vec::new());
    let mut has_lower_work = other.in_lower_rungs;
    for contender in contenders {
        let actor = contender.chooser.id;
        for &own in &contender.own_steps {
            let step = |sort, task| {
                RoundStep::alone(actor.into(), hash::absorb(sort, task), Action::Own(actor, own))
            };
            match own {
                OwnStep::Run(task) => steps.push(step(1, task)),
                OwnStep::TimeOut(task) => timeouts.push(step(2, task)),
                OwnStep::Settle => has_lower_work = true,
            }
        }
    }
    add_choices(contenders, &mut steps)?;
    let can_only_refuel = other.in_round && !(steps.is_empty() && timeouts.is_empty());
    let can_go_lower = has_lower_work && steps.is_empty() && !timeouts.is_empty();
    if can_only_refuel || can_go_lower {
        steps.push(RoundStep::pass());
    }
    steps.append(&mut timeouts);
    Ok(steps)
}

fn add_choices(contenders: &[&Contender], all: &mut Vec<RoundStep>) -> Result<(), TooTangled> {
    let chooser = |actor| &contenders[contenders.partition_point(|own| own.chooser.id < actor)].chooser;
    let found = contenders::all_steps(contenders.iter().copied())?;
    let mut steps = Vec::with_capacity(found.len());
    for members in &found {
        let mut step = Step { members: SmallVec::new(), since: InstantKey::default() };
        for &(actor, taken) in members {
            let chooser = chooser(actor);
            let rank = match chooser.policy {
                Policy::Fair => taken.ready_since.time,
                Policy::Priority => taken.number.into(),
            };
            step.members.push(Member { chooser: actor.into(), branch: taken.end, preference: (0, rank) });
            step.since = step.since.max(chooser.since).max(taken.ready_since);
        }
        steps.push(step);
    }
    for position in steering::allowed(&steps) {
        let step =
            Step { members: std::mem::take(&mut steps[position].members), since: steps[position].since };
        let commits = found[position].iter().map(|&(actor, taken)| (actor, taken.number)).collect();
        all.push(RoundStep { step, action: Action::Commit(commits) });
    }
    Ok(())
}
