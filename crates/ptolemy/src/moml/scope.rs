//! The values of parameters. Where it can, it keeps how they depend on the model's own, so that those stay
//! parameters of the imported model.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_common::value::Value;

use super::classes::{TEXT, is_parameter};
use super::lua;
use super::problems::{Checked, Problem};
use super::tree::{Id, ROOT, Sort, Tree};
use crate::expression::{Evaluation, Expression, Token, Type};

/// For all of a model's expressions, in bytes read and weight of values.
const BUDGET: usize = 64 << 20;
/// What a value costs that is kept for an actor, beside its weight.
const KEPT: usize = 64;
const LONGEST_CHAIN: usize = 200;

#[derive(Clone, Default)]
pub struct Known {
    pub value: Value,
    pub ty: Type,
    /// The same as a Lua expression, if it depends on `roots`.
    pub lua: Option<String>,
    pub roots: BTreeSet<Id>,
    /// Of the first parameter in it that the file gives.
    pub line: Option<u32>,
}

impl Known {
    pub fn of(value: impl Into<Value>) -> Self {
        let Token { value, ty } = Token::of(value);
        Self { value, ty, ..Self::default() }
    }

    fn token(&self) -> Token {
        Token { value: self.value.clone(), ty: self.ty.clone() }
    }
}

pub struct Scope<'a> {
    tree: &'a Tree<'a>,
    /// Whether a parameter of the model may stay one.
    may_stay: &'a dyn Fn(Id) -> bool,
    known: FxHashMap<Id, Checked<Known>>,
    budget: usize,
    depth: usize,
    /// The model's parameters that something follows, and those that something cannot follow.
    pub followed: BTreeMap<Id, Value>,
    pub fixed: BTreeSet<Id>,
}

impl<'a> Scope<'a> {
    pub fn new(tree: &'a Tree, may_stay: &'a dyn Fn(Id) -> bool) -> Self {
        let (known, followed, fixed) = Default::default();
        Self { tree, may_stay, known, budget: BUDGET, depth: 0, followed, fixed }
    }

    /// An expression of tryst's own over an element's parameters.
    pub fn evaluate(&mut self, owner: Id, text: &str) -> Checked<Known> {
        self.compute(owner, None, text).map_err(|problem| match problem.line {
            0 => Problem::at(
                self.tree[owner].line,
                format!("`{}`: {}", self.tree.path(owner), problem.message),
            ),
            _ => problem,
        })
    }

    /// For what shapes the model, and so cannot follow a parameter.
    pub fn constant(&mut self, owner: Id, text: &str) -> Checked<Value> {
        self.evaluate(owner, text).map(|known| self.fix(known))
    }

    pub fn fix(&mut self, known: Known) -> Value {
        self.fixed.extend(known.roots);
        known.value
    }

    pub fn afford(&mut self, known: &Known, line: u32) -> Checked<()> {
        self.spend(KEPT + known.value.weight()).map_err(|problem| Problem { line, ..problem })
    }

    /// To be called for each value that is written into the imported model.
    pub fn write(&mut self, known: &Known, line: u32) -> Checked<()> {
        self.afford(known, line)?;
        for &root in &known.roots {
            let value = self.parameter(root)?.value;
            self.followed.insert(root, value);
        }
        Ok(())
    }

    /// A parameter that may be missing or empty.
    pub fn setting(&mut self, owner: Id, name: &str) -> Checked<Option<Known>> {
        let is_given = |&id: &Id| self.tree[id].value.is_some_and(|value| !value.trim().is_empty());
        self.tree.property(owner, name).filter(is_given).map(|id| self.parameter(id)).transpose()
    }

    pub fn has_read(&self, parameter: Id) -> bool {
        self.known.contains_key(&parameter)
    }

    /// A name means a parameter of the owner's, or else of what contains it, but never the one that asks.
    pub fn resolve(&self, owner: Id, asker: Option<Id>, name: &str) -> Option<Id> {
        let mut found = self.tree.outward(owner).filter_map(|outer| self.tree.property(outer, name));
        // A model's expressions cannot see a plain text, but those of the table of classes can.
        let is_visible = |class| is_parameter(class) && (asker.is_none() || class != TEXT);
        found.find(|&id| Some(id) != asker && is_visible(self.tree[id].class))
    }

    pub fn parameter(&mut self, id: Id) -> Checked<Known> {
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        let (tree, element) = (self.tree, &self.tree[id]);
        let refuse =
            |problem: &str| Problem::at(element.line, format!("parameter `{}`: {problem}", tree.path(id)));
        if self.depth == LONGEST_CHAIN {
            return Err(refuse(&format!("it ends a chain of more than {LONGEST_CHAIN} parameters")));
        }
        self.known.insert(id, Err(refuse("it depends on itself")));
        self.depth += 1;
        let (owner, text) = (element.parent.unwrap_or(ROOT), element.value.unwrap_or_default());
        let known = if element.class == TEXT {
            self.spend(text.len()).map(|()| Known::of(text))
        } else if element.class.ends_with("StringParameter")
            || element.class.ends_with("FileParameter")
            || tree.is_marked(id, "stringMode")
        {
            self.substitute(owner, id, text)
        } else if text.trim().is_empty() {
            Err(Problem::at(0, "it has no value"))
        } else {
            self.compute(owner, Some(id), text)
        };
        self.depth -= 1;
        let known =
            known.map_err(|problem| if problem.line == 0 { refuse(&problem.message) } else { problem });
        let known = known.map(|known| match Some(element.line).filter(|_| !element.is_implied) {
            line if owner == ROOT
                && known.line.is_none()
                && lua::is_name(element.name)
                && (self.may_stay)(id) =>
            {
                Known { lua: Some(element.name.to_owned()), roots: [id].into(), line, ..known }
            }
            line => Known { line, ..known },
        });
        self.known.insert(id, known.clone());
        known
    }

    /// The parameters that an expression names, but for those `bound` otherwise.
    pub fn variables<'e>(
        &mut self,
        owner: Id,
        asker: Option<Id>,
        expression: &'e Expression,
        is_bound: impl Fn(&str) -> bool,
    ) -> Checked<BTreeMap<&'e str, Known>> {
        let mut variables = BTreeMap::new();
        for (name, is_built_in) in expression.names().into_iter().filter(|(name, _)| !is_bound(name)) {
            let known = match (self.resolve(owner, asker, name), name) {
                (Some(id), _) => self.parameter(id)?,
                (None, "nil") if asker.is_some() => {
                    return Err(Problem::at(0, "`nil` is not supported by tryst"));
                }
                (None, _) if is_built_in => continue,
                (None, "NONE" | "AUTO") => Known::of(0),
                (None, "UNBOUNDED" | "Auto") => Known::of(-1),
                (None, _) => return Err(self.undefined(owner, name)),
            };
            variables.insert(name, known);
        }
        Ok(variables)
    }

    fn undefined(&self, owner: Id, name: &str) -> Problem {
        let visible =
            self.tree.outward(owner).flat_map(|outer| self.tree.children(outer, Sort::Property).take(100));
        let near = mistake::nearest(name, visible.map(|id| self.tree[id].name).filter(|near| *near != name));
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        Problem::at(0, format!("`{name:.40}` is neither a parameter nor a function that tryst has{hint}"))
    }

    /// A problem at line 0 is in the text itself.
    fn compute(&mut self, owner: Id, asker: Option<Id>, text: &str) -> Checked<Known> {
        let expression = self.parse(text)?;
        let variables = self.variables(owner, asker, &expression, |_| false)?;
        let lookup = |name: &str| variables.get(name).map(Known::token);
        let type_of = |name: &str| variables.get(name).map(|known| known.ty.clone());
        let mut evaluation =
            Evaluation { lookup: &lookup, type_of: &type_of, is_typed: true, budget: &mut self.budget };
        let Token { value, ty } = evaluation.of(&expression).map_err(|error| Problem::at(0, error))?;
        let mut roots: BTreeSet<_> = variables.values().flat_map(|known| known.roots.clone()).collect();
        let lua = Some(&expression)
            .filter(|_| !roots.is_empty())
            .and_then(|whole| lua::translate(whole, &variables));
        // Lua's whole numbers do not overflow at 32 bits.
        evaluation.is_typed = false;
        let lua = lua.filter(|_| evaluation.of(&expression).is_ok_and(|wide| wide.value == value));
        if lua.is_none() {
            self.fixed.append(&mut roots);
        }
        let line = variables.values().find_map(|known| known.line);
        Ok(Known { value, ty, lua, roots, line })
    }

    pub fn parse(&mut self, text: &str) -> Checked<Expression> {
        // A byte of text can become many of its tree.
        self.spend(4 * text.len())?;
        Expression::parse(text).map_err(|error| {
            Problem::at(0, format!("{error:#} (tryst lacks part of Ptolemy II's expression language)"))
        })
    }

    /// In a string parameter, `$name`, `${name}` and `$(expression)` stand for values, and `$$` for itself.
    fn substitute(&mut self, owner: Id, asker: Id, mut rest: &str) -> Checked<Known> {
        let mut text = String::new();
        self.spend(rest.len())?;
        while let Some((before, after)) = rest.split_once('$') {
            let end = after.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(after.len());
            let inner;
            (inner, rest) = match after.chars().next() {
                Some('$') => Some(("'$'", &after[1..])),
                Some('{') => after[1..].split_once('}'),
                Some('(') => after[1..].split_once(')'),
                _ => Some(after.split_at(end)),
            }
            .ok_or_else(|| Problem::at(0, "a bracket after `$` is never closed"))?;
            let part = self.compute(owner, Some(asker), inner)?;
            text = text + before + &part.token().to_text();
            self.fix(part);
        }
        Ok(Known::of(text + rest))
    }

    fn spend(&mut self, amount: usize) -> Checked<()> {
        let left = self.budget.checked_sub(amount);
        self.budget = left.unwrap_or(0);
        left.map(drop).ok_or_else(|| Problem::at(0, "the expressions compute too much; use smaller arrays"))
    }
}
