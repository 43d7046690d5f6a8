//! Compares two orders of a model by the tasks that each leaves waiting, other than in a circle.

use std::collections::BTreeMap;

use tryst_coordinator::{Blocked, Outcome};

/// An actor's name, and `true` for its spawned tasks or `false` for its body. Another order may spawn the
/// tasks in another sequence, so their numbers cannot be compared between runs.
type Waiter<'a> = (&'a str, bool);

fn waits_by_waiter(outcome: &Outcome) -> BTreeMap<Waiter<'_>, Vec<&Blocked>> {
    let mut waits = BTreeMap::<_, Vec<_>>::new();
    for wait in outcome.blocked.iter().filter(|wait| wait.is_left_waiting()) {
        waits.entry((&*wait.actor, wait.task > 0)).or_default().push(wait);
    }
    waits
}

/// The waits that `one` leaves beyond those that `other` leaves. A task that both leave waiting does not
/// count, even if it waits at different lines.
pub fn extra_waits<'a>(one: &'a Outcome, other: &Outcome) -> Vec<&'a Blocked> {
    let others = waits_by_waiter(other);
    let mut extra = Vec::new();
    for (waiter, own) in waits_by_waiter(one) {
        let others = others.get(&waiter).map_or(&[][..], Vec::as_slice);
        let mut places = BTreeMap::<_, usize>::new();
        for wait in others {
            *places.entry((&wait.location, &wait.waits)).or_default() += 1;
        }
        // The counts decide how many waits are extra. The places only decide which ones to name.
        let excess = own.len().saturating_sub(others.len());
        let is_unmatched = |wait: &&'a Blocked| match places.get_mut(&(&wait.location, &wait.waits)) {
            Some(count @ 1..) => {
                *count -= 1;
                false
            }
            _ => true,
        };
        extra.extend(own.into_iter().filter(is_unmatched).take(excess));
    }
    extra
}
