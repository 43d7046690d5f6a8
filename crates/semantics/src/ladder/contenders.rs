//! Decides the choices that no node can decide alone: those that cross nodes, and multiway ones.
//!
//! The rule is that of [`Round`](crate::choice::Round). But here an alternative may need several partners,
//! and theirs in turn. So it is taken only if it can be grown into a *step*: an alternative for each chooser
//! involved, such that all of them fit together.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tryst_common::choice::{Alternative, Chooser, Contender, Policy};
use tryst_common::model::{ActorId, ChannelId};

/// How often the search for one step may go back on a guess. Only a contrived model comes near.
const MOST_BACKTRACKS: usize = 1_000_000;

/// The search for a step of this chooser was given up.
pub struct TooTangled(pub ActorId);

/// A chooser, and the number of the alternative that it takes.
type Commit = (ActorId, u32);

/// The choosers of a step, each with the alternative that it takes.
pub type Members<'a> = SmallVec<[(ActorId, &'a Alternative); 2]>;

/// What an alternative needs of a partner: this chooser must take an alternative with this channel.
type Demand = (ActorId, ChannelId);

/// Each chooser, with the alternatives that could be part of a step, in the order that it prefers.
type Choosers<'a> = Vec<(Chooser<ActorId>, Vec<&'a Alternative>)>;

/// Gives every chooser its turn, and commits the step of its first alternative that still has one.
pub fn decide<'a>(contenders: impl Iterator<Item = &'a Contender>) -> Result<Vec<Commit>, TooTangled> {
    let (mut search, mut choosers) = Search::new(contenders);
    choosers.sort_unstable_by_key(|(chooser, alternatives)| chooser.precedence(alternatives.len()));
    for (chooser, alternatives) in choosers {
        for alternative in alternatives {
            if search.taken.contains_key(&chooser.id)
                || search.grow_steps(chooser.id, alternative, |_| true)?
            {
                break;
            }
        }
    }
    Ok(search.taken.into_iter().map(|(actor, alternative)| (actor, alternative.number)).collect())
}

/// Every step in which choosers take branches, each as the alternatives of its members in the order of their actors.
pub fn all_steps<'a>(
    contenders: impl Iterator<Item = &'a Contender> + Clone,
) -> Result<Vec<Members<'a>>, TooTangled> {
    let alternatives =
        || contenders.clone().flat_map(|own| own.alternatives.iter().map(|one| (own.chooser.id, one)));
    if alternatives().all(|(_, alternative)| alternative.partners.is_empty()) {
        return Ok(alternatives().map(|member| smallvec![member]).collect());
    }
    let (mut search, choosers) = Search::new(contenders);
    let mut steps = Vec::new();
    for (chooser, alternatives) in &choosers {
        for alternative in alternatives {
            search.taken.clear();
            search.grow_steps(chooser.id, alternative, |taken| {
                // Each member of a step finds it again, and only the first keeps it.
                if taken.keys().all(|&actor| actor >= chooser.id) {
                    let mut members: Members = taken.iter().map(|(&actor, &taken)| (actor, taken)).collect();
                    members.sort_unstable_by_key(|&(actor, _)| actor);
                    steps.push(members);
                }
                false
            })?;
        }
    }
    Ok(steps)
}

struct Search<'a> {
    /// The alternatives that would meet each demand, in the order that their chooser prefers.
    offers: FxHashMap<Demand, Vec<&'a Alternative>>,
    /// What each chooser has taken, in an earlier step or tentatively in the one being grown.
    taken: FxHashMap<ActorId, &'a Alternative>,
}

/// A point to which the search for a step can go back.
struct Guess {
    /// The position of the demand that was met, and that of the offer with which it was.
    demand: usize,
    offer: usize,
    /// How many demands there were before that offer added its own.
    demands_before: usize,
}

impl<'a> Search<'a> {
    fn new(contenders: impl Iterator<Item = &'a Contender>) -> (Self, Choosers<'a>) {
        let mut choosers: Choosers =
            contenders.map(|one| (one.chooser, one.alternatives.iter().collect())).collect();
        let mut search = Self { offers: FxHashMap::default(), taken: FxHashMap::default() };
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

    fn offers(&self, demand: Demand) -> &[&'a Alternative] {
        self.offers.get(&demand).map_or(&[], |offers| offers)
    }

    /// Whether there is an offer for each of an alternative's demands.
    fn is_supported(&self, alternative: &Alternative) -> bool {
        alternative.partners.iter().all(|&demand| !self.offers(demand).is_empty())
    }

    /// Removes from the offers each alternative that is not supported, and then those that relied on it.
    fn prune(&mut self, all: impl Iterator<Item = (ActorId, &'a Alternative)>) {
        let mut unsupported: Vec<_> =
            all.filter(|(_, alternative)| !self.is_supported(alternative)).collect();
        while let Some((actor, alternative)) = unsupported.pop() {
            for &(partner, channel) in &alternative.partners {
                let Some(offers) = self.offers.get_mut(&(actor, channel)) else { continue };
                let had_any = !offers.is_empty();
                offers.retain(|offer| offer.number != alternative.number);
                if had_any && offers.is_empty() {
                    unsupported
                        .extend(self.offers((partner, channel)).iter().map(|&theirs| (partner, theirs)));
                }
            }
        }
    }

    /// Grows an alternative into one step after another, depth first, until one is accepted. Says whether one was.
    /// If so, its choosers stay in `taken`.
    fn grow_steps(
        &mut self,
        actor: ActorId,
        alternative: &'a Alternative,
        mut is_accepted: impl FnMut(&FxHashMap<ActorId, &'a Alternative>) -> bool,
    ) -> Result<bool, TooTangled> {
        self.taken.insert(actor, alternative);
        let mut demands = alternative.partners.to_vec();
        let mut guesses = Vec::<Guess>::new();
        // The demands before `next` are met, and the offers for that one before `offer` have failed.
        let mut next = 0;
        let mut offer = 0;
        let mut backtracks = 0;
        loop {
            let is_met = if let Some(&demand @ (partner, _)) = demands.get(next) {
                if let Some(taken) = self.taken.get(&partner) {
                    // A partner from an earlier step fails this: had it taken the channel, both ends would be bound.
                    self.offers(demand).iter().any(|offer| offer.number == taken.number)
                } else if let Some(&guessed) = self.offers(demand).get(offer) {
                    guesses.push(Guess { demand: next, offer, demands_before: demands.len() });
                    demands.extend(&guessed.partners);
                    self.taken.insert(partner, guessed);
                    true
                } else {
                    false
                }
            } else if self.has_no_ring(guesses.iter().map(|guess| demands[guess.demand].0))
                && is_accepted(&self.taken)
            {
                return Ok(true);
            } else {
                false
            };
            if is_met {
                next += 1;
                offer = 0;
                continue;
            }
            let Some(guess) = guesses.pop() else {
                self.taken.remove(&actor);
                return Ok(false);
            };
            backtracks += 1;
            if backtracks >= MOST_BACKTRACKS {
                return Err(TooTangled(actor));
            }
            self.taken.remove(&demands[guess.demand].0);
            demands.truncate(guess.demands_before);
            next = guess.demand;
            offer = guess.offer + 1;
        }
    }

    /// Whether the choosers that pass a value on form no ring. In a ring, nobody has a value to begin with.
    fn has_no_ring(&self, mut members: impl Iterator<Item = ActorId>) -> bool {
        // Each member walks upstream until it comes to a chooser that has been visited. If it was the
        // visitor itself, it has gone round a ring.
        let mut visited_by = FxHashMap::default();
        members.all(|member| {
            let mut upstream = std::iter::successors(Some(member), |actor| self.taken.get(actor)?.source);
            upstream.find_map(|actor| visited_by.insert(actor, member)) != Some(member)
        })
    }
}
