//! What the stages of planning share.

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{Inside, Plan, VariableId};
use crate::domains::description::{Description, Parameter, PartId};
use crate::problem::{Checked, Problem};

/// The work that all of a composite's expressions may do while it is planned, in bytes parsed plus the weight of the
/// values made.
const BUDGET: usize = 64 << 20;

/// Each stage adds its methods to this.
pub struct Planner<'a> {
    pub description: &'a Description,
    pub plan: Plan,
    pub problems: Vec<Problem>,
    /// The parameters that the file sets, by their owner and name.
    pub written: FxHashMap<(PartId, &'a str), &'a Parameter>,
    /// The parts, by their parent and name.
    pub children: FxHashMap<(PartId, &'a str), PartId>,
    /// The parameters that are being evaluated, each for the one before.
    pub open: Vec<(PartId, String)>,
    /// The variables whose first value has shaped the plan, so that they must keep it.
    pub fixed: Vec<VariableId>,
    pub names_read: FxHashSet<String>,
    pub budget: usize,
}

impl<'a> Planner<'a> {
    pub fn new(description: &'a Description) -> Self {
        let mut written = FxHashMap::default();
        let mut children = FxHashMap::default();
        for (id, part) in description.parts.iter().enumerate() {
            written.extend(part.parameters.iter().map(|parameter| ((id, &*parameter.name), parameter)));
            children.extend(part.parent.map(|parent| ((parent, &*part.name), id)));
        }
        let plan = Plan {
            host: description.host,
            root: description.root,
            expected_error: description.expected_error.clone(),
            parts: Vec::new(),
            ports: Vec::new(),
            receivers: Vec::new(),
            variables: Vec::new(),
        };
        Self {
            description,
            plan,
            problems: Vec::new(),
            written,
            children,
            open: Vec::new(),
            fixed: Vec::new(),
            names_read: FxHashSet::default(),
            budget: BUDGET,
        }
    }

    /// Runs a step for each part, inner ones first, and notes the problems.
    pub fn for_each_part(&mut self, step: fn(&mut Self, PartId) -> Checked<()>) {
        for part in (self.plan.root..self.plan.parts.len()).rev() {
            if let Err(problem) = step(self, part) {
                self.problems.push(problem);
            }
        }
    }

    /// A problem at a part's line, whose message goes on from the part's name.
    pub fn refuse(&self, part: PartId, problem: impl std::fmt::Display) -> Problem {
        let part = &self.plan.parts[part];
        let name = if part.path.is_empty() { &part.name } else { &part.path };
        Problem::at(part.line, format!("`{name}` {problem:#}"))
    }

    pub fn inside_mut(&mut self, composite: PartId) -> &mut Inside {
        self.plan.parts[composite].inside.as_mut().expect("the part is a composite")
    }
}
