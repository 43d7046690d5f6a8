//! Evaluates parameters, and finds what the names in an expression stand for.

use std::mem::replace;

use tryst_common::mistake;
use tryst_common::value::MAX_DEPTH;

use super::layout::{Formula, Meaning, Plan, Variable, VariableId};
use super::planner::Planner;
use crate::domains::description::{Parameter, PartId, Role};
use crate::expression::{Evaluation, Expression, Operator, Token, Type};
use crate::problem::{Checked, Problem};

/// The most parameters that may depend on one another in a row. Evaluation recurses along such a chain.
const LONGEST_CHAIN: usize = 200;
/// What copying one node of a function's body costs from the budget.
const COST_OF_A_NODE: usize = 64;

/// Where an expression is written.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub part: PartId,
    pub line: u32,
    /// The parameter whose value it is, which it cannot see. So `n = n` refers to an outer `n`.
    pub parameter: Option<&'a str>,
    /// Whether it is evaluated in a firing, and so can see the part's inputs.
    pub sees_inputs: bool,
}

impl Site<'_> {
    fn refuse(self, plan: &Plan, problem: impl std::fmt::Display) -> Problem {
        let owner = &plan.parts[self.part].path;
        Problem::at(
            self.line,
            match self.parameter {
                Some(name) => {
                    let path = format!("{owner}.{name}");
                    format!("parameter `{}`: {problem:#}", path.trim_start_matches('.'))
                }
                None => format!("an expression of `{owner}`: {problem:#}"),
            },
        )
    }
}

impl Planner<'_> {
    /// A parameter as the file sets it, or else as the part's class does.
    pub fn parameter(&self, part: PartId, name: &str) -> Option<Parameter> {
        if let Some(&written) = self.written.get(&(part, name)) {
            return Some(written.clone());
        }
        let owner = &self.plan.parts[part];
        let (value, is_text) = match owner.class {
            Some(class) => {
                let default = class.defaults.get(name).map(|value| (&**value, false));
                default.or(class.texts.get(name).map(|value| (&**value, true)))?
            }
            None if owner.role == Role::Machine && ERROR_VARIABLES.contains(&name) => ("", true),
            None => return None,
        };
        Some(Parameter { name: name.to_owned(), value: value.to_owned(), line: owner.line, is_text })
    }

    /// The nearest part that has a parameter of this name, looking outward.
    pub fn owner_of(&self, from: PartId, name: &str) -> Option<PartId> {
        let scopes = std::iter::successors(Some(from), |&part| self.plan.parts[part].scope);
        // States may refine one another in a circle.
        scopes
            .take(self.plan.parts.len())
            .find(|&part| self.written.contains_key(&(part, name)) || self.parameter(part, name).is_some())
    }

    /// Evaluates a part's own parameter, or gives `None` if it has none of that name.
    pub fn variable(&mut self, part: PartId, name: &str) -> Checked<Option<VariableId>> {
        if let Some(&known) = self.plan.parts[part].variables.get(name) {
            return Ok(Some(known));
        }
        let Some(Parameter { value, line, is_text, .. }) = self.parameter(part, name) else {
            return Ok(None);
        };
        let site = Site { part, line, parameter: Some(name), sees_inputs: false };
        if self.open.iter().any(|(owner, open)| *owner == part && open == name) {
            return Err(site.refuse(&self.plan, "it depends on itself"));
        }
        if self.open.len() == LONGEST_CHAIN {
            return Err(
                site.refuse(&self.plan, format!("it ends a chain of more than {LONGEST_CHAIN} parameters"))
            );
        }
        self.open.push((part, name.to_owned()));
        let formula = (!is_text && !value.trim().is_empty()).then(|| self.compile_text(&value, site));
        self.open.pop();
        let formula = formula.transpose()?;
        let initial = match &formula {
            Some(formula) => Some(self.evaluate(formula, site)?),
            None => is_text.then(|| Token::of(value)),
        };

        let id = self.plan.variables.len();
        for source in formula.iter().flat_map(Formula::variables) {
            self.plan.variables[source].dependents.push(id);
        }
        let mut ty = initial.as_ref().map(|token| token.ty.clone()).unwrap_or_default();
        if name == "errorCause" {
            ty = Type::Any;
        }
        let name = name.to_owned();
        self.names_read.insert(name.rsplit('.').next().unwrap_or_default().to_owned());
        self.plan.parts[part].variables.insert(name.clone(), id);
        let dependents = Vec::new();
        self.plan.variables.push(Variable {
            owner: part,
            name,
            line,
            formula,
            initial,
            ty,
            dependents,
            is_assigned: false,
        });
        Ok(Some(id))
    }

    /// The value of a parameter that shapes the plan, and so must not change in a run. `None` if it is blank or missing.
    pub fn constant(&mut self, part: PartId, name: &str) -> Checked<Option<Token>> {
        let Some(variable) = self.variable(part, name)? else { return Ok(None) };
        self.fixed.push(variable);
        Ok(self.plan.variables[variable].initial.clone())
    }

    /// The value of an expression that shapes the plan.
    pub fn constant_of(&mut self, text: &str, part: PartId, line: u32) -> Checked<Token> {
        let site = Site { part, line, parameter: None, sees_inputs: false };
        let formula = self.compile_text(text, site)?;
        self.fixed.extend(formula.variables());
        self.evaluate(&formula, site)
    }

    pub fn number(&mut self, part: PartId, name: &str) -> Checked<Option<f64>> {
        let Some(token) = self.constant(part, name)? else { return Ok(None) };
        // Older files give a port one number for each channel.
        let first = token.items().and_then(|items| items.into_iter().next()).unwrap_or(token);
        let number = first.value.as_float().filter(|number| !number.is_nan());
        number.map(Some).ok_or_else(|| self.refuse(part, format!("needs a number for `{name}`")))
    }

    pub fn flag(&mut self, part: PartId, name: &str) -> Checked<Option<bool>> {
        let Some(token) = self.constant(part, name)? else { return Ok(None) };
        token
            .value
            .as_bool()
            .map(Some)
            .ok_or_else(|| self.refuse(part, format!("needs a boolean for `{name}`")))
    }

    pub fn text(&mut self, part: PartId, name: &str) -> Checked<String> {
        Ok(self.constant(part, name)?.map(|token| token.to_text().trim().to_owned()).unwrap_or_default())
    }

    /// Refuses each parameter that has shaped the plan, but that the model changes as it runs.
    pub fn check_fixed_variables(&mut self) {
        let mut varies = Vec::new();
        for variable in &self.plan.variables {
            let mut sources = variable.formula.iter().flat_map(Formula::variables);
            varies.push(variable.is_assigned || sources.any(|source| varies[source]));
        }
        for &id in self.fixed.iter().filter(|&&id| varies[id]) {
            let Variable { owner, name, line, .. } = &self.plan.variables[id];
            let site = Site { part: *owner, line: *line, parameter: Some(name), sees_inputs: false };
            let problem =
                "the model changes it as it runs, which for this parameter is not supported by tryst";
            self.problems.push(site.refuse(&self.plan, problem));
        }
    }

    fn evaluate(&mut self, formula: &Formula, site: Site) -> Checked<Token> {
        let variables = &self.plan.variables;
        let lookup = |name: &str| match formula.meaning(name)? {
            Meaning::Variable(id) => variables[*id].initial.clone(),
            _ => None,
        };
        let type_of = |name: &str| Some(lookup(name)?.ty);
        let mut evaluation =
            Evaluation { lookup: &lookup, type_of: &type_of, is_typed: true, budget: &mut self.budget };
        evaluation.evaluate(&formula.expression).map_err(|error| site.refuse(&self.plan, error))
    }

    /// Charges for some text, and passes on what came of parsing it.
    pub fn parse<T>(&mut self, text: &str, site: Site, parse: fn(&str) -> anyhow::Result<T>) -> Checked<T> {
        // The syntax tree takes several bytes for each byte of text.
        self.spend(4 * text.len(), site)?;
        let hint = "(tryst lacks part of Ptolemy II's expression language)";
        parse(text).map_err(|error| site.refuse(&self.plan, format!("{error:#} {hint}")))
    }

    fn spend(&mut self, amount: usize, site: Site) -> Checked<()> {
        let left = self.budget.checked_sub(amount);
        self.budget = left.unwrap_or(0);
        left.map(drop).ok_or_else(|| site.refuse(&self.plan, "the expressions compute too much"))
    }

    pub fn compile_text(&mut self, text: &str, site: Site) -> Checked<Formula> {
        let expression = self.parse(text, site, Expression::parse)?;
        self.compile(expression, site)
    }

    pub fn compile(&mut self, mut expression: Expression, site: Site) -> Checked<Formula> {
        let mut names = Vec::new();
        self.expand(&mut expression, site, &mut names, 0)?;
        for (name, is_built_in) in expression.names() {
            if names.iter().any(|(known, _)| known == name) {
                continue;
            }
            match self.meaning_of(name, site)? {
                Some(meaning) => names.push((name.to_owned(), meaning)),
                None if name == "nil" => {
                    return Err(site.refuse(&self.plan, "`nil` is not supported by tryst"));
                }
                None if is_built_in => {}
                None => return Err(self.undefined(name, site)),
            }
        }
        Ok(Formula { expression, names, line: site.line })
    }

    fn visible_owner(&self, name: &str, site: Site) -> Option<PartId> {
        let from = if site.parameter == Some(name) { self.plan.parts[site.part].scope? } else { site.part };
        self.owner_of(from, name)
    }

    fn meaning_of(&mut self, name: &str, site: Site) -> Checked<Option<Meaning>> {
        if site.sees_inputs
            && let Some(meaning) = input_meaning(&self.plan, site.part, name)
        {
            return Ok(Some(meaning));
        }
        let Some(owner) = self.visible_owner(name, site) else { return Ok(None) };
        Ok(self.variable(owner, name)?.map(Meaning::Variable))
    }

    fn undefined(&self, name: &str, site: Site) -> Problem {
        let parts = &self.description.parts;
        let scopes = std::iter::successors(Some(site.part), |&part| parts[part].parent);
        let parameters =
            scopes.flat_map(|part| parts[part].parameters.iter().take(100)).map(|own| &*own.name);
        let inputs = parts[site.part].ports.iter().filter(|port| port.is_input).map(|port| &*port.name);
        let near = mistake::nearest(name, parameters.chain(inputs).filter(|near| *near != name));
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        site.refuse(
            &self.plan,
            format!("`{name:.40}` is neither a parameter nor a function that tryst has{hint}"),
        )
    }

    /// Writes out each `eval` and each call of one of the model's own functions. Each `timeout` becomes a name, which is
    /// added to `names`.
    fn expand(
        &mut self,
        expression: &mut Expression,
        site: Site,
        names: &mut Vec<(String, Meaning)>,
        depth: usize,
    ) -> Checked<()> {
        self.spend(COST_OF_A_NODE, site)?;
        if depth > 4 * MAX_DEPTH {
            return Err(
                site.refuse(&self.plan, "its functions and `eval`s nest too deeply, or call themselves")
            );
        }
        match expression {
            Expression::Call(name, arguments) => {
                let is_guard = site.sees_inputs && self.plan.parts[site.part].role == Role::Machine;
                if let ("timeout", [duration], true) = (&**name, &arguments[..], is_guard) {
                    let name = format!("timeout {}", names.len());
                    names.push((name.clone(), Meaning::Timeout(self.compile(duration.clone(), site)?)));
                    *expression = Expression::Name(name);
                } else if let Some(body) = self.written_out(name, arguments, site)? {
                    *expression = body;
                    return self.expand(expression, site, names, depth + 1);
                }
            }
            // Ptolemy II's classes define these names for special values of limits.
            Expression::Name(name) => match &**name {
                "NONE" | "AUTO" | "UNBOUNDED" if self.visible_owner(name, site).is_none() => {
                    *expression = Expression::Literal(Token::of(if name == "AUTO" { -1 } else { 0 }));
                }
                _ => {}
            },
            _ => {}
        }
        expression
            .operands_mut()
            .into_iter()
            .try_for_each(|operand| self.expand(operand, site, names, depth + 1))
    }

    /// What a call stands for, if it is an `eval` of a parameter or calls one of the model's own functions.
    fn written_out(
        &mut self,
        name: &str,
        arguments: &[Expression],
        site: Site,
    ) -> Checked<Option<Expression>> {
        if let ("eval", [Expression::Name(text)]) = (name, arguments)
            && let Some(owner) = self.visible_owner(text, site)
        {
            let text = self.text(owner, text)?;
            return self.parse(&text, site, Expression::parse).map(Some);
        }
        let Some(owner) = self.visible_owner(name, site) else { return Ok(None) };
        let written = self.written.get(&(owner, name)).filter(|written| written.value.contains("function"));
        let Some(&written) = written else { return Ok(None) };
        let Some(mut function) = self.parse(&written.value, site, Expression::parse_function)? else {
            return Ok(None);
        };
        self.names_read.insert(name.to_owned());
        if function.arguments.len() != arguments.len() {
            return Err(
                site.refuse(&self.plan, format!("`{name}` takes {} arguments", function.arguments.len()))
            );
        }
        for (free, _) in function.body.names() {
            let is_argument = function.arguments.iter().any(|(argument, _)| argument == free);
            let is_input = site.sees_inputs && input_meaning(&self.plan, site.part, free).is_some();
            if !is_argument && (is_input || self.visible_owner(free, site) != self.owner_of(owner, free)) {
                let problem = format!(
                    "`{free}` means something else here than in `{name}`, which is not supported by tryst"
                );
                return Err(site.refuse(&self.plan, problem));
            }
        }
        let mut unvisited = vec![&mut function.body];
        while let Some(node) = unvisited.pop() {
            let position = match node {
                Expression::Name(name) => {
                    function.arguments.iter().position(|(argument, _)| argument == name)
                }
                _ => None,
            };
            let Some(position) = position else {
                unvisited.extend(node.operands_mut());
                continue;
            };
            *node = arguments[position].clone();
            self.spend(COST_OF_A_NODE * size(node), site)?;
            // Multiplying by a one of the declared type converts the argument to that type.
            if let Some(ty @ (Type::Double | Type::Long)) = &function.arguments[position].1 {
                let one = Expression::Literal(Token::of(1).convert(ty));
                let argument = replace(node, one.clone());
                *node = Expression::Chain(Box::new(one), vec![(Operator::MULTIPLY, argument)]);
            }
        }
        Ok(Some(function.body))
    }
}

/// The parameters in which a state machine tells an error transition what has happened.
pub const ERROR_VARIABLES: [&str; 3] = ["errorMessage", "errorClass", "errorCause"];

/// The number of nodes in an expression.
fn size(expression: &mut Expression) -> usize {
    1 + expression.operands_mut().into_iter().map(size).sum::<usize>()
}

/// What a name means in a firing. A state machine has `in`, `in_isPresent`, `in_0` and `in_0_isPresent` for an input `in`.
fn input_meaning(plan: &Plan, part: PartId, name: &str) -> Option<Meaning> {
    let input = |name: &str| plan.port(part, name).filter(|&port| plan.ports[port].is_input);
    if plan.parts[part].role != Role::Machine {
        return match name {
            "time" => Some(Meaning::Time),
            "iteration" => Some(Meaning::Iteration),
            _ => input(name)
                .filter(|&port| !plan.ports[port].takes.is_empty())
                .map(|port| Meaning::Input(port, None)),
        };
    }
    let channel_of = |name: &str| match input(name) {
        Some(port) => Some((port, None)),
        None => {
            let (port, number) = name.rsplit_once('_')?;
            let (port, channel) = (input(port)?, number.parse().ok()?);
            (channel < plan.ports[port].takes.len()).then_some((port, Some(channel)))
        }
    };
    if let Some((port, channel)) = channel_of(name) {
        return Some(Meaning::Input(port, channel));
    }
    channel_of(name.strip_suffix("_isPresent")?).map(|(port, channel)| Meaning::IsPresent(port, channel))
}
