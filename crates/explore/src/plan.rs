//! How one pass of the search goes about its work. It follows from the model, and from the habits seen so far.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tryst_common::habits::{Habit, Habits};
use tryst_common::model::{ActorId, Model};
use tryst_common::property::Claim;
use tryst_common::schedule::Outcomes;
use tryst_common::timing::MISSED_DEADLINES;
use tryst_node::stepper::{Figures, View};

use crate::symmetry;

/// A range of durations with no more ticks than this between its ends is tried at every tick.
pub const NARROW_SPAN: u64 = 16;
/// The figures that count all of a run's operations. No state shows them but by its history.
const COUNTS: [&str; 6] = ["actors", "transfers", "choices", "delays", "iterations", "events"];

/// How long a search may take. Both are counts, so that the verdict does not depend on the machine.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    /// The most states to visit.
    pub states: u64,
    /// The most runs to sample.
    pub runs: u64,
    /// The ways of leaving work out that it may use.
    pub reductions: Reductions,
}

/// The ways of leaving work out. Tests turn them off, to hold them to plain enumeration.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reductions {
    /// To know states by their content, and to go on from saved ones.
    pub content: bool,
    /// To leave out orders of steps that do not bear on one another.
    pub partial_order: bool,
    /// To take actors that are alike for one another.
    pub symmetry: bool,
}

impl Reductions {
    /// What `tryst explore` uses.
    pub const ALL: Self = Self { content: true, partial_order: true, symmetry: true };
}

/// By actor and by the width of a range: the outcomes to try beside its ends.
pub type Spans = BTreeMap<(ActorId, u64), Vec<u64>>;

/// What a pass is to show beside what the model asks for.
#[derive(Clone, Copy)]
pub struct Wants {
    /// To tell apart all runs whose statistics could differ.
    pub figures: bool,
    /// To tell which loops are fair.
    pub fair_loops: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub view: View,
    /// Whether states are saved, to go on from.
    pub saves: bool,
    /// Whether states are known by their content.
    pub knows_content: bool,
    /// Whether they are known by their history. One of the two is enough to know a state again.
    pub knows_history: bool,
    pub reduces_order: bool,
    /// Whether loops are judged by what is fair.
    pub checks_loops: bool,
    pub demands_progress: bool,
    pub spans: Spans,
}

impl Plan {
    pub fn new(model: &Model, mut habits: Habits, allowed: Reductions, spans: &Spans, wants: Wants) -> Self {
        let required = || model.requirements.iter().map(|requirement| &*requirement.figure);
        let knows_content =
            allowed.content && !wants.figures && !required().any(|figure| COUNTS.contains(&figure));
        let knows_history = !knows_content || habits.has(Habit::KeepsHistory);
        if knows_history || model.stop_time.is_some() || !model.requirements.is_empty() {
            habits = habits.with(Habit::ReadsClock);
        }
        let demands_progress = model.demands_progress || habits.has(Habit::MarksProgress);
        let has_leads_to =
            model.properties.iter().any(|property| matches!(property.claim, Claim::LeadsTo { .. }));
        let checks_loops = demands_progress || has_leads_to || wants.fair_loops;
        let is_symmetric =
            allowed.symmetry && !knows_history && !checks_loops && model.requirements.is_empty();
        let symmetries = if is_symmetric { symmetry::interchangeable(model, habits) } else { Vec::new() };
        Self {
            view: View { habits, figures: required().flat_map(figures_behind).collect(), symmetries },
            saves: allowed.content,
            knows_content,
            knows_history,
            // A `stop` bears on every other step, and so does each step on whether a loop is fair.
            reduces_order: allowed.partial_order
                && !habits.has(Habit::HasPrecedence)
                && !model.may_stop()
                && !checks_loops,
            checks_loops,
            demands_progress,
            spans: spans.clone(),
        }
    }

    /// The outcome of a draw to try after this one, if any is left.
    pub fn next_outcome(&self, actor: ActorId, outcomes: Outcomes, outcome: u64) -> Option<u64> {
        let last = outcomes.last();
        if outcome >= last {
            return None;
        }
        if !matches!(outcomes, Outcomes::Span(ticks) if ticks > NARROW_SPAN) {
            return Some(outcome + 1);
        }
        let between = self.spans.get(&(actor, last)).into_iter().flatten();
        Some(between.copied().find(|&next| next > outcome).unwrap_or(last))
    }
}

/// The figures that a requirement's figure may stand for. A name with a dot can be a statistic's own, for its mean.
fn figures_behind(figure: &str) -> Vec<Figures> {
    let figures = |suffix: &str, key: &str| Figures { suffix: suffix.to_owned(), key: key.to_owned() };
    match figure.rsplit_once('.') {
        Some((statistic, key)) => vec![figures(statistic, key), figures(figure, "mean")],
        None if figure == MISSED_DEADLINES => vec![figures(".missed", "sum")],
        None => vec![figures(figure, "mean")],
    }
}
