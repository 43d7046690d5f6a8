//! Evaluates the parameters of a MoML model.
//!
//! A parameter of the model itself is *kept* if it can be: it goes into `[params]`, and what depends on it
//! becomes a Lua expression, so that `--set` still works on the imported TOML. That fails where the value
//! shapes the model, as a rate does, or where Lua has no equivalent. The value is then *folded* to a
//! constant.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_common::value::Value;

use super::evaluated::Evaluated;
use super::lua;
use crate::classes::{TEXT, is_parameter};
use crate::expression::{Evaluation, Expression, Token};
use crate::moml::problems::{Checked, Problem};
use crate::moml::read::tree::{ElementId, ElementKind, ROOT, Tree};

/// The work that all of a model's expressions may do together, in bytes parsed plus the weight of the values
/// made.
const BUDGET: usize = 64 << 20;
/// What storing a value for an actor costs from the budget, beside the value's weight.
const COST_OF_STORING: usize = 64;
/// The most parameters that may depend on one another in a row. Evaluation recurses along such a chain.
const LONGEST_CHAIN: usize = 200;

pub struct Parameters<'a> {
    tree: &'a Tree<'a>,
    /// Says which of the model's parameters to try to keep.
    may_keep: &'a dyn Fn(ElementId) -> bool,
    /// The result for each parameter that has been read.
    cache: FxHashMap<ElementId, Checked<Evaluated>>,
    /// What is left of [`BUDGET`].
    budget: usize,
    /// How many parameters are being evaluated, each for the one before.
    depth: usize,
    /// The kept parameters that the tables written so far refer to, with their values.
    referenced: BTreeMap<ElementId, Value>,
    /// The parameters that were to be kept, but that some use has folded.
    folded: BTreeSet<ElementId>,
}

impl<'a> Parameters<'a> {
    pub fn new(tree: &'a Tree, may_keep: &'a dyn Fn(ElementId) -> bool) -> Self {
        Self {
            tree,
            may_keep,
            cache: FxHashMap::default(),
            budget: BUDGET,
            depth: 0,
            referenced: BTreeMap::new(),
            folded: BTreeSet::new(),
        }
    }

    /// Evaluates an expression from the table of classes over the parameters of the actor `owner`.
    pub fn evaluate(&mut self, owner: ElementId, text: &str) -> Checked<Evaluated> {
        self.compute(owner, None, text).map_err(|problem| match problem.line {
            0 => Problem::at(
                self.tree[owner].line,
                format!("`{}`: {}", self.tree.path(owner), problem.message),
            ),
            _ => problem,
        })
    }

    /// Evaluates such an expression and folds it.
    pub fn constant(&mut self, owner: ElementId, text: &str) -> Checked<Value> {
        let evaluated = self.evaluate(owner, text)?;
        Ok(self.fold(evaluated))
    }

    /// Takes a value as a constant. The parameters that it depends on can then not be kept.
    pub fn fold(&mut self, evaluated: Evaluated) -> Value {
        self.folded.extend(evaluated.depends_on);
        evaluated.value
    }

    /// Evaluates the parameter `name` of `owner`, or gives `None` if it is missing or blank.
    pub fn optional(&mut self, owner: ElementId, name: &str) -> Checked<Option<Evaluated>> {
        match self.tree.property(owner, name) {
            Some(id) if !self.tree[id].is_blank() => self.parameter(id).map(Some),
            _ => Ok(None),
        }
    }

    /// Evaluates a parameter, or recalls its value.
    pub fn parameter(&mut self, id: ElementId) -> Checked<Evaluated> {
        if let Some(result) = self.cache.get(&id) {
            return result.clone();
        }
        let tree = self.tree;
        let element = &tree[id];
        let refuse =
            |problem: &str| Problem::at(element.line, format!("parameter `{}`: {problem}", tree.path(id)));
        if self.depth == LONGEST_CHAIN {
            return Err(refuse(&format!("it ends a chain of more than {LONGEST_CHAIN} parameters")));
        }
        // If the evaluation comes back to this parameter, it finds this error in the cache.
        self.cache.insert(id, Err(refuse("it depends on itself")));
        self.depth += 1;
        let result = self.evaluate_text_of(id);
        self.depth -= 1;
        let result = match result {
            Ok(evaluated) => Ok(self.attribute_to(id, evaluated)),
            Err(problem) if problem.line == 0 => Err(refuse(&problem.message)),
            Err(problem) => Err(problem),
        };
        self.cache.insert(id, result.clone());
        result
    }

    /// Reads a parameter's text as its class does: as plain text, as text with `$` substitutions, or as an
    /// expression.
    fn evaluate_text_of(&mut self, id: ElementId) -> Checked<Evaluated> {
        let tree = self.tree;
        let element = &tree[id];
        let owner = element.parent.unwrap_or(ROOT);
        let text = element.value.unwrap_or_default();
        if element.class == TEXT {
            self.spend(text.len())?;
            Ok(Evaluated::constant(text))
        } else if tree.is_text(id) {
            self.substitute(owner, id, text)
        } else if element.is_blank() {
            Err(Problem::at(0, "it has no value"))
        } else {
            self.compute(owner, Some(id), text)
        }
    }

    /// Marks a value as that of the parameter `id`. A parameter of the model that depends on no other is
    /// kept, if it may be.
    fn attribute_to(&self, id: ElementId, mut evaluated: Evaluated) -> Evaluated {
        let element = &self.tree[id];
        let is_independent = evaluated.line.is_none();
        if element.parent == Some(ROOT) && is_independent && lua::is_name(element.name) && (self.may_keep)(id)
        {
            evaluated.lua = Some(element.name.to_owned());
            evaluated.depends_on = [id].into();
        }
        evaluated.line = (!element.is_implied).then_some(element.line);
        evaluated
    }

    pub fn has_read(&self, parameter: ElementId) -> bool {
        self.cache.contains_key(&parameter)
    }

    /// Charges the budget for storing a copy of a value. Many actors may each get a copy of one large array.
    pub fn charge_for(&mut self, evaluated: &Evaluated, line: u32) -> Checked<()> {
        self.spend(COST_OF_STORING + evaluated.value.weight()).map_err(|problem| Problem { line, ..problem })
    }

    /// Notes that a value is written into the tables, which then need the parameters that it depends on.
    pub fn note_written(&mut self, evaluated: &Evaluated, line: u32) -> Checked<()> {
        self.charge_for(evaluated, line)?;
        for &id in &evaluated.depends_on {
            let value = self.parameter(id)?.value;
            self.referenced.insert(id, value);
        }
        Ok(())
    }

    /// The parameters that `[params]` must have, for all that was passed to [`Self::note_written`].
    pub fn referenced(&self) -> &BTreeMap<ElementId, Value> {
        &self.referenced
    }

    /// The parameters that were to be kept, but that some use has folded.
    pub fn into_folded(self) -> BTreeSet<ElementId> {
        self.folded
    }

    /// Evaluates the parameters that an expression names, leaving out the names for which `is_port` holds.
    ///
    /// `written_in` is the property whose text the expression is, or `None` if it comes from the table of
    /// classes.
    pub fn variables<'e>(
        &mut self,
        owner: ElementId,
        written_in: Option<ElementId>,
        expression: &'e Expression,
        is_port: impl Fn(&str) -> bool,
    ) -> Checked<BTreeMap<&'e str, Evaluated>> {
        let mut variables = BTreeMap::new();
        for (name, is_built_in) in expression.names().into_iter().filter(|(name, _)| !is_port(name)) {
            let evaluated = match (self.look_up(owner, written_in, name), name) {
                (Some(id), _) => self.parameter(id)?,
                (None, "nil") if written_in.is_some() => {
                    return Err(Problem::at(0, "`nil` is not supported by tryst"));
                }
                (None, _) if is_built_in => continue,
                // Ptolemy II's classes define these names for special values of limits and widths.
                (None, "NONE" | "AUTO") => Evaluated::constant(0),
                (None, "UNBOUNDED" | "Auto") => Evaluated::constant(-1),
                (None, _) => return Err(self.undefined(owner, name)),
            };
            variables.insert(name, evaluated);
        }
        Ok(variables)
    }

    /// The nearest parameter of a name, looking outward from `owner`. An expression never sees the parameter
    /// that it is `written_in`, so `n = n` refers to an outer `n`.
    fn look_up(&self, owner: ElementId, written_in: Option<ElementId>, name: &str) -> Option<ElementId> {
        let mut candidates = self.tree.outward(owner).filter_map(|outer| self.tree.property(outer, name));
        // A model's expressions cannot see a plain text, but those of the table of classes can.
        let is_visible = |class| is_parameter(class) && (written_in.is_none() || class != TEXT);
        candidates.find(|&id| Some(id) != written_in && is_visible(self.tree[id].class))
    }

    fn undefined(&self, owner: ElementId, name: &str) -> Problem {
        let visible = self
            .tree
            .outward(owner)
            .flat_map(|outer| self.tree.children(outer, ElementKind::Property).take(100));
        let near = mistake::nearest(name, visible.map(|id| self.tree[id].name).filter(|near| *near != name));
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        Problem::at(0, format!("`{name:.40}` is neither a parameter nor a function that tryst has{hint}"))
    }

    /// Evaluates the text of an expression. A problem in the text itself has line 0, for the caller to
    /// replace.
    fn compute(&mut self, owner: ElementId, written_in: Option<ElementId>, text: &str) -> Checked<Evaluated> {
        let expression = self.parse(text)?;
        let variables = self.variables(owner, written_in, &expression, |_| false)?;
        let lookup = |name: &str| variables.get(name).map(Evaluated::token);
        let type_of = |name: &str| variables.get(name).map(|variable| variable.ty.clone());
        let mut evaluation =
            Evaluation { lookup: &lookup, type_of: &type_of, is_typed: true, budget: &mut self.budget };
        let Token { value, ty } = evaluation.evaluate(&expression).map_err(|error| Problem::at(0, error))?;

        let mut depends_on: BTreeSet<_> =
            variables.values().flat_map(|variable| variable.depends_on.clone()).collect();
        let lua = if depends_on.is_empty() { None } else { lua::translate(&expression, &variables) };
        // Lua's whole numbers do not overflow at 32 bits, so the translation is right only if 64 bits give
        // the same value.
        evaluation.is_typed = false;
        let lua = lua.filter(|_| evaluation.evaluate(&expression).is_ok_and(|wide| wide.value == value));
        if lua.is_none() {
            self.folded.append(&mut depends_on);
        }
        let line = variables.values().find_map(|variable| variable.line);
        Ok(Evaluated { value, ty, lua, depends_on, line })
    }

    pub fn parse(&mut self, text: &str) -> Checked<Expression> {
        // The syntax tree takes several bytes for each byte of text.
        self.spend(4 * text.len())?;
        Expression::parse(text).map_err(|error| {
            Problem::at(0, format!("{error:#} (tryst lacks part of Ptolemy II's expression language)"))
        })
    }

    /// Expands a string parameter, in which `$name`, `${name}` and `$(expression)` stand for values, and `$$`
    /// for `$`.
    fn substitute(&mut self, owner: ElementId, written_in: ElementId, mut rest: &str) -> Checked<Evaluated> {
        self.spend(rest.len())?;
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once('$') {
            let (expression, remainder) = split_substitution(after)
                .ok_or_else(|| Problem::at(0, "a bracket after `$` is never closed"))?;
            let part = self.compute(owner, Some(written_in), expression)?;
            text += before;
            text += &part.token().to_text();
            self.fold(part);
            rest = remainder;
        }
        Ok(Evaluated::constant(text + rest))
    }

    /// Charges the budget. The problem that it may give has no line.
    pub fn spend(&mut self, amount: usize) -> Checked<()> {
        if amount > self.budget {
            self.budget = 0;
            return Err(Problem::at(0, "the expressions compute too much; use smaller arrays"));
        }
        self.budget -= amount;
        Ok(())
    }
}

/// Splits the text after a `$` into the expression to substitute and the rest.
fn split_substitution(text: &str) -> Option<(&str, &str)> {
    match text.chars().next() {
        Some('$') => Some(("'$'", &text[1..])),
        Some('{') => text[1..].split_once('}'),
        Some('(') => text[1..].split_once(')'),
        _ => Some(text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()))),
    }
}
