//! The common part of Ptolemy II's expression language, on tryst's values.

mod functions;
mod inference;
mod operators;
mod parser;
#[cfg(test)]
mod tests;
mod token;
mod types;

use std::collections::BTreeSet;
use std::f64::consts;

use anyhow::{Context, Result, ensure};
use tryst_common::value::{MAX_WEIGHT, Value};

pub use self::functions::{round, sorted};
pub use self::operators::{Operator, order};
pub use self::token::{Token, has_float, to_floats};
pub use self::types::Type;

#[derive(Clone, Debug)]
pub enum Expression {
    Literal(Token),
    Name(String),
    /// `-`, `!` or `~`.
    Unary(char, Box<Self>),
    /// Applied from the left. It is flat so that a long sum is not a deep tree.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    If(Box<[Self; 3]>),
    Array(Vec<Self>),
    Record(Vec<(String, Self)>),
    /// A function, or an element of the array of that name.
    Call(String, Vec<Self>),
    /// A method, or a record's field. The first argument is its owner.
    Method(String, Vec<Self>),
}

/// What names stand for, and how much more may be computed.
pub struct Evaluation<'a> {
    pub lookup: &'a dyn Fn(&str) -> Option<Token>,
    /// The types that names have before the run. That of a port may be wider than its value's.
    pub type_of: &'a dyn Fn(&str) -> Option<Type>,
    /// Whether Ptolemy II's types apply. Otherwise every value is of [`Type::Any`].
    pub is_typed: bool,
    /// In the weight of the values made.
    pub budget: &'a mut usize,
}

pub fn constant(name: &str) -> Option<Token> {
    Some(Token::of(match name {
        "PI" | "pi" => consts::PI.into(),
        "E" | "e" => consts::E.into(),
        "Infinity" | "PositiveInfinity" => f64::INFINITY.into(),
        "NegativeInfinity" => f64::NEG_INFINITY.into(),
        "NaN" => f64::NAN.into(),
        "MaxDouble" => f64::MAX.into(),
        "MaxInt" => i32::MAX.into(),
        "MinInt" => i32::MIN.into(),
        "MaxLong" => i64::MAX.into(),
        "MinLong" => i64::MIN.into(),
        "nil" => Value::Nil,
        _ => return None,
    }))
}

impl Expression {
    /// Every name that may be a variable, each with whether it may be a function or a constant instead.
    pub fn names(&self) -> BTreeSet<(&str, bool)> {
        let (mut names, mut unvisited) = (BTreeSet::new(), vec![self]);
        while let Some(expression) = unvisited.pop() {
            match expression {
                Self::Literal(_) => {}
                Self::Name(name) => names.extend([(&**name, constant(name).is_some())]),
                Self::Unary(_, operand) => unvisited.push(operand),
                Self::Chain(first, rest) => {
                    unvisited.extend(rest.iter().map(|(_, next)| next).chain([&**first]))
                }
                Self::If(parts) => unvisited.extend(&**parts),
                Self::Array(items) | Self::Method(_, items) => unvisited.extend(items),
                Self::Record(fields) => unvisited.extend(fields.iter().map(|(_, field)| field)),
                Self::Call(name, arguments) => {
                    names.insert((name, functions::exists(name)));
                    unvisited.extend(arguments);
                }
            }
        }
        names
    }
}

impl Evaluation<'_> {
    pub fn of(&mut self, expression: &Expression) -> Result<Token> {
        let token = match expression {
            Expression::Literal(token) => token.clone(),
            Expression::Name(name) => (self.lookup)(name)
                .or_else(|| constant(name))
                .with_context(|| format!("`{name}` is not defined"))?,
            Expression::Unary(sign, operand) => operators::unary(*sign, &self.of(operand)?)?,
            Expression::Chain(first, rest) => {
                let mut left = self.of(first)?;
                for (operator, right) in rest {
                    if !operator.is_settled_by(&left.value) {
                        left = self.apply(*operator, &left, right)?;
                    }
                }
                left
            }
            Expression::If(parts) => self.conditional(parts)?,
            Expression::Array(items) => Token::array(self.all(items)?)?,
            Expression::Record(fields) => {
                let fields = fields.iter().map(|(name, field)| Ok((&**name, self.of(field)?)));
                Token::record(fields.collect::<Result<_>>()?)
            }
            Expression::Call(name, arguments) => {
                let arguments = self.all(arguments)?;
                match ((self.lookup)(name), &arguments[..]) {
                    (Some(array @ Token { value: Value::Table(_), .. }), [index]) => {
                        functions::element(&array, index)?
                    }
                    _ => functions::call(name, &arguments)?,
                }
            }
            Expression::Method(name, arguments) => functions::method(name, &self.all(arguments)?)?,
        };
        self.admit(token)
    }

    fn apply(&mut self, operator: Operator, left: &Token, right: &Expression) -> Result<Token> {
        let (right, mut room) = (self.of(right)?, MAX_WEIGHT);
        let result = operator.apply_within(left, &right, &mut room)?;
        self.spend((MAX_WEIGHT - room).saturating_sub(result.value.weight()))?;
        self.admit(result)
    }

    /// The branch that is chosen is converted to a type that also holds the other.
    fn conditional(&mut self, [condition, first, second]: &[Expression; 3]) -> Result<Token> {
        let condition = self.of(condition)?.value;
        let holds = condition.as_bool().with_context(|| format!("`?` needs a boolean, not {condition}"))?;
        let (chosen, other) = if holds { (first, second) } else { (second, first) };
        let chosen = self.of(chosen)?;
        let other = match other.infer(self.type_of) {
            Err(_) if !self.is_typed => Type::Any,
            inferred => inferred?,
        };
        let common = chosen.ty.join(&other);
        Ok(chosen.convert(&common))
    }

    fn all(&mut self, expressions: &[Expression]) -> Result<Vec<Token>> {
        expressions.iter().map(|expression| self.of(expression)).collect()
    }

    /// Holds a result to the limits.
    fn admit(&mut self, Token { value, ty }: Token) -> Result<Token> {
        value.check_limits()?;
        self.spend(value.weight())?;
        Ok(Token { value, ty: if self.is_typed { ty.bounded()? } else { Type::Any } })
    }

    fn spend(&mut self, amount: usize) -> Result<()> {
        ensure!(amount <= *self.budget, "the expressions compute too much; use smaller arrays");
        *self.budget -= amount;
        Ok(())
    }
}
