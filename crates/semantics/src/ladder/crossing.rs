//! Decides the choices that cross nodes or are multiway. It is the rule of `Round`, with each
//! branch grown into a step that binds every chooser whom it involves.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tryst_common::choice::{Alternative, Chooser, Contender, Policy};
use tryst_common::model::{ActorId, ChannelId};
use tryst_common::time::Ticks;

use super::steering::{Member, Steering, Step};

/// How often the search for one step may go back on a guess. Only a contrived tangle comes near.
const PATIENCE: usize = 1_000_000;

/// A chooser, and one of the channels that it must take.
type Demand = (ActorId, ChannelId);

struct Search<'a> {
    /// The alternatives that meet each demand, in the order that their chooser prefers.
    offers: FxHashMap<Demand, Vec<&'a Alternative>>,
    /// What each chooser has taken, in an earlier step or tentatively in this one.
    taken: FxHashMap<ActorId, &'a Alternative>,
}

type Choosers<'a> = Vec<(Chooser<ActorId>, Vec<&'a Alternative>)>;

fn prepare<'a>(contenders: impl Iterator<Item = &'a Contender>) -> (Search<'a>, Choosers<'a>) {
    let mut choosers: Vec<_> =
        contenders.map(|one| (one.chooser, one.alternatives.iter().collect::<Vec<_>>())).collect();
    let mut search = Search { offers: FxHashMap::default(), taken: FxHashMap::default() };
    for (chooser, alternatives) in &mut choosers {
        if chooser.policy == Policy::Fair {
            alternatives.sort_by_key(|alternative| (alternative.ready_since, alternative.tie));
        }
        for &alternative in &*alternatives {
            for &(_, channel) in &alternative.partners {
                search.offers.entry((chooser.id, channel)).or_default().push(alternative);
            }
        }
    }
    search.prune(choosers.iter().flat_map(|(chooser, all)| all.iter().map(|&one| (chooser.id, one))));
    for (_, alternatives) in &mut choosers {
        alternatives.retain(|alternative| search.is_supported(alternative));
    }
    (search, choosers)
}

/// As [`decide`], but it commits only the one step that the schedule picks.
pub fn steer<'a>(
    contenders: impl Iterator<Item = &'a Contender>,
    steering: &mut Steering,
    now: Ticks,
) -> Result<Vec<(ActorId, u32)>, ActorId> {
    let (mut search, choosers) = prepare(contenders);
    let (known, mut steps): (FxHashMap<_, _>, BTreeMap<_, _>) =
        (choosers.iter().map(|(chooser, _)| (chooser.id, chooser)).collect(), BTreeMap::new());
    for (chooser, alternative) in
        choosers.iter().flat_map(|(chooser, all)| all.iter().map(move |&one| (chooser, one)))
    {
        search.taken.clear();
        if search.complete(chooser.id, alternative).ok_or(chooser.id)? {
            let member = |(actor, taken): (&ActorId, &&Alternative)| Member {
                chooser: (*actor).into(),
                branch: taken.number.into(),
                preference: (
                    0,
                    if known[actor].policy == Policy::Fair {
                        taken.ready_since.time
                    } else {
                        taken.number.into()
                    },
                ),
            };
            let mut members: Vec<_> = search.taken.iter().map(member).collect();
            members.sort_unstable();
            steps.insert(
                members,
                search
                    .taken
                    .iter()
                    .map(|(actor, taken)| known[actor].since.max(taken.ready_since))
                    .max()
                    .unwrap_or_default(),
            );
        }
    }
    let steps: Vec<_> = steps.into_iter().map(|(members, since)| Step { members, since }).collect();
    let taken = steering.pick(&steps, now).into_iter().flat_map(|step| &steps[step].members);
    Ok(taken.map(|member| (member.chooser as ActorId, member.branch as u32)).collect())
}

/// Each chooser that commits, with its alternative's number. The error is a chooser whose step is too tangled.
pub fn decide<'a>(contenders: impl Iterator<Item = &'a Contender>) -> Result<Vec<(ActorId, u32)>, ActorId> {
    let (mut search, mut choosers) = prepare(contenders);
    choosers.sort_unstable_by_key(|(chooser, alternatives)| chooser.precedence(alternatives.len()));
    for (chooser, alternatives) in choosers {
        for alternative in alternatives {
            if search.taken.contains_key(&chooser.id)
                || search.complete(chooser.id, alternative).ok_or(chooser.id)?
            {
                break;
            }
        }
    }
    Ok(search.taken.into_iter().map(|(actor, alternative)| (actor, alternative.number)).collect())
}

impl<'a> Search<'a> {
    fn offers(&self, demand: Demand) -> &[&'a Alternative] {
        self.offers.get(&demand).map_or(&[], |offers| offers)
    }

    fn is_supported(&self, alternative: &Alternative) -> bool {
        alternative.partners.iter().all(|&demand| !self.offers(demand).is_empty())
    }

    /// Drops the alternatives that need what no partner offers, and those that then do.
    fn prune(&mut self, all: impl Iterator<Item = (ActorId, &'a Alternative)>) {
        let mut dead: Vec<_> = all.filter(|(_, alternative)| !self.is_supported(alternative)).collect();
        while let Some((actor, alternative)) = dead.pop() {
            for &(partner, channel) in &alternative.partners {
                let Some(offers) = self.offers.get_mut(&(actor, channel)).filter(|offers| !offers.is_empty())
                else {
                    continue;
                };
                offers.retain(|offer| offer.number != alternative.number);
                if offers.is_empty() {
                    dead.extend(self.offers((partner, channel)).iter().map(|&theirs| (partner, theirs)));
                }
            }
        }
    }

    /// Tries to grow an alternative into a whole step, depth first, and says whether it could.
    fn complete(&mut self, actor: ActorId, alternative: &'a Alternative) -> Option<bool> {
        /// The demand that a guess answered, the offer that it took, and how many demands there were before.
        type Guess = (usize, usize, usize);
        self.taken.insert(actor, alternative);
        let (mut demands, mut guesses) = (alternative.partners.to_vec(), Vec::<Guess>::new());
        let (mut cursor, mut offer, mut retreats) = (0, 0, 0);
        loop {
            let is_met = match demands.get(cursor).map(|&demand| (demand, self.taken.get(&demand.0))) {
                None if self.has_sources(guesses.iter().map(|guess| demands[guess.0].0)) => {
                    return Some(true);
                }
                None => false,
                // A chooser bound in an earlier step cannot have taken this channel: both its ends would be bound.
                Some((demand, Some(taken))) => {
                    self.offers(demand).iter().any(|offer| offer.number == taken.number)
                }
                Some((demand, None)) => self.offers(demand).get(offer).copied().is_some_and(|guessed| {
                    guesses.push((cursor, offer, demands.len()));
                    demands.extend(&guessed.partners);
                    self.taken.insert(demand.0, guessed);
                    true
                }),
            };
            if is_met {
                (cursor, offer) = (cursor + 1, 0);
            } else if let Some((answered, tried, before)) = guesses.pop() {
                retreats = Some(retreats + 1).filter(|&retreats| retreats < PATIENCE)?;
                self.taken.remove(&demands[answered].0);
                demands.truncate(before);
                (cursor, offer) = (answered, tried + 1);
            } else {
                self.taken.remove(&actor);
                return Some(false);
            }
        }
    }

    /// Choosers that pass a value on must not form a ring, in which nobody has one to begin with.
    fn has_sources(&self, members: impl Iterator<Item = ActorId>) -> bool {
        let mut walked_by = FxHashMap::default();
        members.into_iter().all(|member| {
            let mut upstream = std::iter::successors(Some(member), |actor| self.taken[actor].source);
            upstream.find_map(|actor| walked_by.insert(actor, member)).is_none_or(|walker| walker != member)
        })
    }
}
