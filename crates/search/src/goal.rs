//! What a search makes as low or as high as it can: a figure of a run, a quantity of the design, or a sum of such.

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tryst_common::mistake;
use tryst_common::model::Model;
use tryst_common::text::to_digits;
use tryst_coordinator::figures::{extreme_of, figure, figure_with_open, never_ending, split_name};
use tryst_formats::{Design, Space};

/// Further digits are noise from the order of additions, and must not put a design on the front.
const DIGITS: usize = 12;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Term {
    /// The sum of the capacities that the design sets.
    TotalCapacity,
    /// How many processors the design places tasks on.
    ProcessorsUsed,
    /// A parameter that is varied.
    Param(String),
    Figure(String),
}

/// One objective.
#[derive(Clone, Serialize, Deserialize)]
pub struct Goal {
    /// As the user wrote it.
    pub name: String,
    /// Whether lower is better.
    pub minimises: bool,
    /// Each with its factor.
    pub(crate) terms: Vec<(f64, Term)>,
}

impl Goal {
    /// Reads a name such as `wait.p99`, or a sum such as `3 * nurses + 5 * doctors`.
    pub fn parse(text: &str, minimises: bool, space: &Space, model: &Model) -> Result<Self> {
        let mut terms = Vec::new();
        for part in text.split('+') {
            let (factor, name) = part.split_once('*').unwrap_or(("1", part));
            let (factor, name) = (factor.trim().parse().unwrap_or(f64::NAN), name.trim());
            ensure!(
                factor > 0.0 && factor.is_finite() && !name.is_empty() && !name.contains([' ', '*']),
                "`{text}` is no objective; write a figure such as `wait.p99`, or a sum such as `3*nurses+5*doctors`"
            );
            let term = match (name, space.vary.iter().find(|varied| varied.name == name)) {
                (_, Some(varied)) => {
                    let is_number =
                        |position| varied.values.number(position, model.unit()).is_some_and(f64::is_finite);
                    ensure!(
                        (0..varied.values.count()).take(1000).all(is_number),
                        "`{name}` cannot be an objective, since not all its values are finite numbers"
                    );
                    Term::Param(name.to_owned())
                }
                ("total_capacity", _) => {
                    ensure!(
                        !space.capacities.is_empty(),
                        "`{name}` adds up the free `capacities`, and there are none"
                    );
                    Term::TotalCapacity
                }
                ("processors_used", _) => {
                    ensure!(
                        !space.place.is_empty(),
                        "`{name}` counts the processors under `place`, and there are none"
                    );
                    Term::ProcessorsUsed
                }
                _ => {
                    let own = space
                        .vary
                        .iter()
                        .map(|varied| &*varied.name)
                        .chain(["total_capacity", "processors_used"]);
                    let near = own.filter(|own| own.len() > 8).find(|own| mistake::is_slip(name, own));
                    ensure!(
                        near.is_none(),
                        "unknown objective `{name}`; did you mean `{}`?",
                        near.unwrap_or_default()
                    );
                    Term::Figure(name.to_owned())
                }
            };
            terms.push((factor, term));
        }
        Ok(Self { name: text.trim().to_owned(), minimises, terms })
    }

    /// The names of the figures of a run that it adds up.
    pub fn figures(&self) -> impl Iterator<Item = &str> {
        self.terms
            .iter()
            .filter_map(|(_, term)| if let Term::Figure(name) = term { Some(&**name) } else { None })
    }

    /// Its value in one run, or why that has none to be trusted.
    pub(crate) fn value(&self, design: &Design, model: &Model, summary: &Json) -> Result<f64, String> {
        let mut sum = 0.0;
        for (factor, term) in &self.terms {
            let value = match term {
                Term::TotalCapacity => design.capacities.iter().map(|(_, capacity)| capacity).sum(),
                Term::ProcessorsUsed => {
                    design.place.iter().map(|(_, home)| home).collect::<FxHashSet<_>>().len() as f64
                }
                Term::Param(name) => {
                    let value = model.params.get(name).and_then(|value| value.as_float());
                    let given = || design.params.iter().find(|(own, _)| own == name)?.1.parse().ok();
                    value.or_else(given).ok_or_else(|| format!("`{name}` is no number"))?
                }
                Term::Figure(name) => self.figure(name, summary)?,
            };
            sum += factor * value;
        }
        Some(rounded(sum))
            .filter(|sum| sum.is_finite())
            .ok_or_else(|| format!("`{}` is not finite", self.name))
    }

    /// Work that is left undone counts against a figure that is better low, as it does in a requirement.
    fn figure(&self, name: &str, summary: &Json) -> Result<f64, String> {
        let (statistic, key) = split_name(summary, name);
        if let Some(why) = never_ending(summary, statistic).filter(|_| self.minimises && key != "count") {
            return Err(format!("`{name}` says too little: {why}"));
        }
        let look_up = if self.minimises { figure_with_open } else { figure };
        look_up(summary, name).ok_or_else(|| format!("the run has no `{name}`"))
    }

    /// Its value over several seeds, as a sweep has it: the mean, or the extreme of a figure such as `wait.max`.
    pub(crate) fn over_seeds(&self, values: &[f64]) -> f64 {
        match (values, self.extreme()) {
            (&[only], _) => only,
            (_, Some(pick)) => values.iter().copied().reduce(pick).unwrap_or(f64::NAN),
            (_, None) => rounded(values.iter().sum::<f64>() / values.len() as f64),
        }
    }

    /// A value, turned so that lower is better.
    pub fn cost(&self, value: f64) -> f64 {
        if self.minimises { value } else { -value }
    }

    fn extreme(&self) -> Option<fn(f64, f64) -> f64> {
        let [(_, Term::Figure(name))] = &self.terms[..] else { return None };
        extreme_of(name.rsplit_once('.')?.1)
    }

    /// Whether its value over several seeds is their greatest or least, and not their mean.
    pub fn is_extreme(&self) -> bool {
        self.extreme().is_some()
    }
}

pub(crate) fn rounded(figure: f64) -> f64 {
    to_digits(figure, DIGITS)
}
