//! Tells without a run that a design is of no use: a processor is overloaded, or a known design is sure to be as good.

use crate::catalogue::Catalogue;
use crate::genome::Genome;
use crate::goal::{Goal, Term, rounded};
use crate::ranking::covers;

/// What the designs that have been run let a search rule out.
pub struct Bounds {
    /// The least overload of any of them. A design is tried while it has less, so that the nearest can be shown.
    pub least_overload: f64,
    /// The costs of the designs on the front, if the seed cannot change those.
    pub front: Vec<Vec<f64>>,
}

fn highest_load(genome: &Genome) -> f64 {
    genome.layout.loads(&genome.homes, |unit| &unit.least_loads).into_iter().fold(0.0, f64::max)
}

/// By what share the fullest processor has more work than the requirements allow, or 0.
pub fn overload(genome: &Genome) -> f64 {
    genome
        .layout
        .load_limit
        .map(|limit| highest_load(genome) / limit - 1.0)
        .filter(|&excess| excess > 1e-9)
        .unwrap_or(0.0)
}

impl Bounds {
    pub fn rule_out(&self, genome: &Genome, goals: &[Goal], catalogue: &Catalogue) -> bool {
        let overload = overload(genome);
        if overload > 0.0 && overload >= self.least_overload {
            return true;
        }
        let least_costs: Option<Vec<_>> =
            goals.iter().map(|goal| least_cost(goal, genome, catalogue)).collect();
        least_costs.is_some_and(|least| self.front.iter().any(|known| covers(known, &least)))
    }
}

/// The least that a goal can cost with this design, if that is known.
fn least_cost(goal: &Goal, genome: &Genome, catalogue: &Catalogue) -> Option<f64> {
    let mut sum = 0.0;
    for (factor, term) in &goal.terms {
        let value = match term {
            Term::TotalCapacity => genome.total_capacity(),
            Term::ProcessorsUsed => genome.processors_used() as f64,
            Term::Param(name) => {
                let (varied, &position) =
                    catalogue.space.vary.iter().zip(&genome.params).find(|(own, _)| own.name == *name)?;
                varied.values.number(position, catalogue.model.unit())?
            }
            Term::Figure(name) if name == "period" && goal.minimises && genome.layout.bounds_period => {
                highest_load(genome)
            }
            Term::Figure(_) => return None,
        };
        sum += factor * value;
    }
    Some(goal.cost(rounded(sum)))
}
