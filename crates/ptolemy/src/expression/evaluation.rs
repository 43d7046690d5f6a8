//! Computes the value of an expression, within a budget so that a hostile one cannot exhaust time or memory.

use anyhow::{Context, Result, ensure};
use tryst_common::value::{MAX_WEIGHT, Value};

use super::functions::{self, constant};
use super::operators::{self, Operator};
use super::syntax::Expression;
use super::token::Token;
use super::types::Type;

/// The variables and the budget that an expression is evaluated with.
pub struct Evaluation<'a> {
    /// Gives the value of a variable.
    pub lookup: &'a dyn Fn(&str) -> Option<Token>,
    /// Gives the declared type of a variable. That of a port may be wider than the type of its current value.
    pub type_of: &'a dyn Fn(&str) -> Option<Type>,
    /// Whether Ptolemy II's types apply. Otherwise every value is of [`Type::Any`].
    pub is_typed: bool,
    /// The total weight of the values that may still be made.
    pub budget: &'a mut usize,
}

impl Evaluation<'_> {
    pub fn evaluate(&mut self, expression: &Expression) -> Result<Token> {
        let token = match expression {
            Expression::Literal(token) => token.clone(),
            Expression::Name(name) => (self.lookup)(name)
                .or_else(|| constant(name))
                .with_context(|| format!("`{name}` is not defined"))?,
            Expression::Unary(sign, operand) => operators::unary(*sign, &self.evaluate(operand)?)?,
            Expression::Chain(first, rest) => {
                let mut left = self.evaluate(first)?;
                for (operator, right) in rest {
                    if !operator.short_circuits_on(&left.value) {
                        left = self.apply(*operator, &left, right)?;
                    }
                }
                left
            }
            Expression::If(parts) => self.conditional(parts)?,
            Expression::Array(items) => Token::array(self.all(items)?)?,
            Expression::Record(fields) => {
                let fields = fields.iter().map(|(name, field)| Ok((&**name, self.evaluate(field)?)));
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

    /// Applies a binary operator, and charges the budget for its work as well as for its result.
    fn apply(&mut self, operator: Operator, left: &Token, right: &Expression) -> Result<Token> {
        let right = self.evaluate(right)?;
        let mut room = MAX_WEIGHT;
        let result = operator.apply_within(left, &right, &mut room)?;
        let work = MAX_WEIGHT - room;
        self.spend(work.saturating_sub(result.value.weight()))?;
        self.admit(result)
    }

    /// Evaluates only the chosen branch, but converts it to a type that also holds the other.
    fn conditional(&mut self, [condition, first, second]: &[Expression; 3]) -> Result<Token> {
        let condition = self.evaluate(condition)?.value;
        let holds = condition.as_bool().with_context(|| format!("`?` needs a boolean, not {condition}"))?;
        let (chosen, other) = if holds { (first, second) } else { (second, first) };
        let chosen = self.evaluate(chosen)?;
        let other = match other.infer(self.type_of) {
            Err(_) if !self.is_typed => Type::Any,
            inferred => inferred?,
        };
        let common = chosen.ty.join(&other);
        Ok(chosen.convert(&common))
    }

    fn all(&mut self, expressions: &[Expression]) -> Result<Vec<Token>> {
        expressions.iter().map(|expression| self.evaluate(expression)).collect()
    }

    /// Checks a result against the limits on values and types, and charges the budget for it.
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
