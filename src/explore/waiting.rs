//! Compares who is left waiting, other than in a circle, after different orders.

use std::collections::BTreeMap;

use tryst_coordinator::{Blocked, Outcome};

/// An actor, and whether its spawned tasks are meant or its body. Another order may spawn tasks in
/// another order, so they are told apart by number only within a run.
type Party<'a> = (&'a str, bool);

fn by_party(outcome: &Outcome) -> BTreeMap<Party<'_>, Vec<&Blocked>> {
    let mut parties = BTreeMap::<_, Vec<_>>::new();
    for wait in outcome.blocked.iter().filter(|wait| wait.is_left_waiting()) {
        parties.entry((&*wait.actor, wait.task > 0)).or_default().push(wait);
    }
    parties
}

/// The waits that `one` leaves beyond those that `other` leaves. A task that both leave waiting, though
/// at different lines, is not among them.
pub fn stranded<'a>(one: &'a Outcome, other: &Outcome) -> Vec<&'a Blocked> {
    let (others, mut stranded) = (by_party(other), Vec::new());
    for (party, own) in by_party(one) {
        let others = others.get(&party).map_or(&[][..], Vec::as_slice);
        let mut places = BTreeMap::<_, usize>::new();
        others.iter().for_each(|wait| *places.entry((&wait.location, &wait.waits)).or_default() += 1);
        let excess = own.len().saturating_sub(others.len());
        let is_unmatched = |wait: &&'a Blocked| match places.get_mut(&(&wait.location, &wait.waits)) {
            Some(count @ 1..) => {
                *count -= 1;
                false
            }
            _ => true,
        };
        stranded.extend(own.into_iter().filter(is_unmatched).take(excess));
    }
    stranded
}
