//! Compares two orders of a model by the tasks that each leaves waiting, other than in a circle.

use std::collections::BTreeMap;

use tryst_coordinator::{Blocked, Outcome};

use crate::findings::Place;

/// An actor's name, and `true` for its spawned tasks or `false` for its body. Another order may spawn the
/// tasks in another sequence, so their numbers cannot be compared between runs.
type Waiter<'a> = (&'a str, bool);

pub fn left_waiting(outcome: &Outcome) -> impl Iterator<Item = &Blocked> {
    outcome.blocked.iter().filter(|wait| wait.is_left_waiting())
}

pub fn place_of(wait: &Blocked) -> Place {
    (wait.actor.clone(), wait.task, wait.location.clone(), wait.waits.clone())
}

fn positions_by_waiter(places: &[Place]) -> BTreeMap<Waiter<'_>, Vec<usize>> {
    let mut positions = BTreeMap::<_, Vec<_>>::new();
    for (position, (actor, task, ..)) in places.iter().enumerate() {
        positions.entry((&**actor, *task > 0)).or_default().push(position);
    }
    positions
}

/// The positions of the waits that `one` has beyond those of `other`. A task that both leave waiting does not
/// count, even if it waits at different lines.
pub fn extra_places(one: &[Place], other: &[Place]) -> Vec<usize> {
    let others = positions_by_waiter(other);
    let mut extra = Vec::new();
    for (waiter, own) in positions_by_waiter(one) {
        let others = others.get(&waiter).map_or(&[][..], Vec::as_slice);
        let mut lines = BTreeMap::<_, usize>::new();
        for (.., line, operation) in others.iter().map(|&position| &other[position]) {
            *lines.entry((line, operation)).or_default() += 1;
        }
        // The counts decide how many waits are extra. The lines only decide which ones to name.
        let excess = own.len().saturating_sub(others.len());
        let is_unmatched = |&position: &usize| {
            let (.., line, operation) = &one[position];
            match lines.get_mut(&(line, operation)) {
                Some(count @ 1..) => {
                    *count -= 1;
                    false
                }
                _ => true,
            }
        };
        extra.extend(own.into_iter().filter(is_unmatched).take(excess));
    }
    extra
}

/// The waits that `one` leaves beyond those that `other` leaves.
pub fn extra_waits<'a>(one: &'a Outcome, other: &Outcome) -> Vec<&'a Blocked> {
    let places = |outcome| Vec::from_iter(left_waiting(outcome).map(place_of));
    let waits = Vec::from_iter(left_waiting(one));
    extra_places(&places(one), &places(other)).into_iter().map(|position| waits[position]).collect()
}
