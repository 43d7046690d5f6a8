//! How long less urgent tasks can keep a job from its core.
//!
//! They can while a lock or their threshold raises them to the job's priority or above. Each can do so for one such
//! *stretch* only, since it does not run again until the more urgent work is done. Without inheritance, only one of
//! them can be in such a stretch at all.

use std::collections::BTreeSet;

use crate::arrivals::Time;
use crate::system::{Core, Known, Lock, Piece, Protocol, System, Task, work_of};

/// For each lock: the highest priority to which it can raise its holder, or why waits for it have no bound.
pub struct Reaches(Vec<Known<f64>>);

impl Reaches {
    pub fn of(system: &System) -> Self {
        let mut reaches: Vec<_> = (0..system.locks.len()).map(|lock| own_reach(system, lock)).collect();
        let inside = nesting(system);
        for outer in 0..reaches.len() {
            let nested = all_inside(&inside, outer);
            let inherits = |lock: &usize| system.locks[*lock].protocol == Protocol::Inheritance;
            if nested.contains(&outer) && nested.iter().any(inherits) {
                reaches[outer] = Err(format!(
                    "the lock at {} and another are taken in both orders, which can deadlock",
                    system.locks[outer].place
                ));
            }
            // Whoever holds the inner lock inherits from a waiter that holds the outer one.
            let Ok(raised) = own_reach(system, outer) else { continue };
            for inner in nested.into_iter().filter(inherits) {
                if let Ok(reach) = &mut reaches[inner] {
                    *reach = reach.max(raised);
                }
            }
        }
        Self(reaches)
    }

    /// Says so if one of the task's locks can keep it waiting for an unknown time.
    pub fn obstacle_of(&self, task: &Task) -> Option<String> {
        task.parts().iter().find_map(|part| {
            if let Piece::Lock(lock) = part.piece { self.0[lock].clone().err() } else { None }
        })
    }

    /// The longest that a less urgent task can run at this priority or above without a break.
    pub fn longest_stretch(&self, task: &Task, core: &Core, priority: f64) -> Known<Time> {
        let unknown = || format!("`{}` can hold it up for an unknown time", task.name);
        let Some(parts) = &task.parts else {
            let is_harmless =
                core.is_preemptive && task.threshold.is_none_or(|own| own < priority) && !self.has_any();
            return if is_harmless { Ok(0) } else { Err(unknown()) };
        };
        if !core.is_preemptive {
            return if task.has(|piece| piece == Piece::Wait { spins: true }) {
                Err(unknown())
            } else {
                Ok(task.demand(core))
            };
        }
        let is_at_threshold = task.threshold.is_some_and(|own| own >= priority);
        let raises = |lock: &usize| self.0[*lock].as_ref().is_ok_and(|&reach| reach >= priority);
        let mut held = Vec::new();
        let (mut stretch, mut longest) = (0, 0);
        for part in parts {
            let is_by_lock = held.iter().any(raises);
            if !is_by_lock && !is_at_threshold {
                stretch = 0;
            }
            match part.piece {
                Piece::Work { .. } if is_by_lock || is_at_threshold => {
                    stretch += work_of(&[*part])[1];
                    // Preemptions in the stretch are paid for by those that preempt, but not the first switch to it.
                    longest = longest.max(stretch + 2 * core.switch_cost);
                }
                Piece::Lock(lock) if is_by_lock && self.0[lock].is_err() => return Err(unknown()),
                Piece::Lock(lock) => held.push(lock),
                Piece::Unlock(lock) => held.retain(|&own| own != lock),
                Piece::Wait { spins } if is_by_lock || spins && is_at_threshold => return Err(unknown()),
                Piece::Yield if !is_by_lock && !part.is_optional => stretch = 0,
                _ => {}
            }
        }
        Ok(longest)
    }

    fn has_any(&self) -> bool {
        !self.0.is_empty()
    }

    /// The blocking of a job of this priority by the `less_urgent` tasks on its core.
    pub fn blocking<'a>(
        &self,
        system: &System,
        core: &Core,
        priority: f64,
        less_urgent: impl Iterator<Item = &'a Task>,
    ) -> Known<Time> {
        let inherits = |piece| {
            matches!(piece, Piece::Lock(lock) if system.locks[lock].protocol == Protocol::Inheritance
                && self.0[lock].as_ref().is_ok_and(|&reach| reach >= priority))
        };
        let (mut sum, mut longest, mut has_inheritance) = (0, 0, false);
        for task in less_urgent {
            let stretch = self.longest_stretch(task, core, priority)?;
            sum += stretch;
            longest = longest.max(stretch);
            has_inheritance |= core.is_preemptive && task.has(inherits);
        }
        Ok(if has_inheritance { sum } else { longest })
    }
}

/// How far a lock raises its holder, leaving nesting aside.
fn own_reach(system: &System, lock: usize) -> Known<f64> {
    let Lock { place, protocol, users } = &system.locks[lock];
    let users: Vec<_> =
        users.iter().filter_map(|&user| system.position_of(user)).map(|user| &system.tasks[user]).collect();
    let Some(core) = users.first().map(|user| user.core) else { return Ok(f64::MIN) };
    if users.iter().any(|user| user.core != core) {
        return Err(format!("the lock at {place} is shared between cores"));
    }
    let is_by_priority = !system.cores[core].is_by_deadline;
    let highest = users.iter().map(|user| user.priority.unwrap_or(f64::MAX)).fold(f64::MIN, f64::max);
    match *protocol {
        Protocol::Ceiling(_) if !is_by_priority => Ok(f64::MAX),
        Protocol::Ceiling(ceiling) if ceiling >= highest || users.len() == 1 => Ok(ceiling),
        _ if users.len() == 1 => Ok(f64::MIN),
        Protocol::Inheritance if is_by_priority => Ok(highest),
        Protocol::Inheritance => Err(format!(
            "the lock at {place} has inheritance, which under EDF is not analysed; give it a ceiling"
        )),
        Protocol::Ceiling(_) => {
            Err(format!("the lock at {place} has a ceiling below the priority of one of its users"))
        }
        Protocol::None => Err(format!(
            "the lock at {place} has neither inheritance nor a ceiling, so priority inversion has no limit"
        )),
    }
}

/// For each lock: those that some task takes while it holds that one.
fn nesting(system: &System) -> Vec<BTreeSet<usize>> {
    let mut inside = vec![BTreeSet::new(); system.locks.len()];
    for task in &system.tasks {
        let mut held = Vec::<usize>::new();
        for part in task.parts() {
            match part.piece {
                Piece::Lock(lock) => {
                    for &outer in &held {
                        inside[outer].insert(lock);
                    }
                    held.push(lock);
                }
                Piece::Unlock(lock) => held.retain(|&own| own != lock),
                _ => {}
            }
        }
    }
    inside
}

/// The locks that the holder of `outer` may wait for, by itself or through other holders.
fn all_inside(inside: &[BTreeSet<usize>], outer: usize) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    let mut unvisited = vec![outer];
    while let Some(lock) = unvisited.pop() {
        unvisited.extend(inside[lock].iter().filter(|&&inner| found.insert(inner)));
    }
    found
}
