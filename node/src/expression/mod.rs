//! The common part of Ptolemy II's expression language, on tryst's values.

mod functions;
mod operators;
mod parser;

use std::collections::BTreeSet;
use std::f64::consts;

use anyhow::{Context, Result, ensure};
use tryst_common::value::Value;

pub use self::functions::sorted;
pub use self::operators::{Operator, has_float, order, to_floats};

#[derive(Clone, Debug)]
pub enum Expression {
    Literal(Value),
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
    pub lookup: &'a dyn Fn(&str) -> Option<Value>,
    /// In the weight of the values made.
    pub budget: &'a mut usize,
}

pub fn constant(name: &str) -> Option<Value> {
    Some(match name {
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
    })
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
    pub fn of(&mut self, expression: &Expression) -> Result<Value> {
        let value = match expression {
            Expression::Literal(value) => value.clone(),
            Expression::Name(name) => (self.lookup)(name)
                .or_else(|| constant(name))
                .with_context(|| format!("`{name}` is not defined"))?,
            Expression::Unary(sign, operand) => operators::unary(*sign, &self.of(operand)?)?,
            Expression::Chain(first, rest) => {
                let mut left = self.of(first)?;
                for (operator, right) in rest {
                    if !operator.is_settled_by(&left) {
                        left = operator.apply(&left, &self.of(right)?)?;
                        self.charge(&left)?;
                    }
                }
                left
            }
            Expression::If(parts) => {
                let condition = self.of(&parts[0])?;
                let holds =
                    condition.as_bool().with_context(|| format!("`?` needs a boolean, not {condition}"))?;
                self.of(&parts[if holds { 1 } else { 2 }])?
            }
            Expression::Array(items) => operators::array(self.all(items)?)?,
            Expression::Record(fields) => {
                let fields = fields.iter().map(|(name, field)| Ok((&**name, self.of(field)?)));
                Value::table(fields.collect::<Result<Vec<_>>>()?)
            }
            Expression::Call(name, arguments) => {
                let arguments = self.all(arguments)?;
                match ((self.lookup)(name), &arguments[..]) {
                    (Some(array @ Value::Table(_)), [index]) => functions::element(&array, index)?,
                    _ => functions::call(name, &arguments)?,
                }
            }
            Expression::Method(name, arguments) => functions::method(name, &self.all(arguments)?)?,
        };
        self.charge(&value).map(|()| value)
    }

    fn all(&mut self, expressions: &[Expression]) -> Result<Vec<Value>> {
        expressions.iter().map(|expression| self.of(expression)).collect()
    }

    fn charge(&mut self, value: &Value) -> Result<()> {
        value.check_limits()?;
        ensure!(value.weight() <= *self.budget, "the expressions compute too much; use smaller arrays");
        *self.budget -= value.weight();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let lookup = |name: &str| (name == "a").then(|| Value::list([4, 5, 6]));
        let mut evaluation = Evaluation { lookup: &lookup, budget: &mut (1 << 26) };
        let value = Expression::parse(text).and_then(|expression| evaluation.of(&expression));
        value.map_or_else(|error| format!("{error:#}"), |value| value.to_string())
    }

    #[test]
    fn values_are_those_of_ptolemy() {
        for (text, value) in [
            ("1 + 2 * 3 - 4", "3"),
            ("{7 / 2, -7 / 2, -7 % 2, 100L, 0x1F, 010, 1 << 4, -16 >> 2, ~0}", "[3,-3,-1,100,31,8,16,-4,-1]"),
            ("{7 / 2.0, 1e3, .5, 2., 1.5d, 1}", "[3.5,1000.0,0.5,2.0,1.5,1.0]"),
            ("{-2 ^ 2, 2 ^ 3 ^ 2, 2 ^ -1, 6 & 3 | 8 # 1}", "[4,64,0,11]"),
            (
                "{1 == 1.0, {1} != {1}, 2 >= 3 || !false, false && 1 / 0 == 0, TRUE & true}",
                "[true,false,true,false,true]",
            ),
            ("a(1) > 9 ? 1 : a.length() == 3 ? 2 : 3 // why", "2"),
            ("a * 2 + {1, 1, 1}", "[9,11,13]"),
            ("{{1}, {2.5}}", "[[1.0],[2.5]]"),
            (r#""n=" + 1 + "\t" + 2.0 /* c */ + {1, 2} + 1e10"#, r#"["n=1\t2.011.0E10","n=1\t2.021.0E10"]"#),
            ("{x = 1, y = {2}}.y", "[2]"),
            ("[1:2:6].toArray()", "[1,3,5]"),
            (
                "{round(2.5), round(-2.5), abs(-3), max(1, 2), min(a), sum(a), (2.9).intValue()}",
                "[3,-2,3,2,4,15,2]",
            ),
            (
                "{floor(2.5), sqrt(4), pow(2, 3), cos(0), max(1, 2.0), average({1.0, 2.0})}",
                "[2.0,2.0,8.0,1.0,2.0,1.5]",
            ),
            ("concatenate(repeat(2, 0), sort({3, 1}))", "[0,0,1,3]"),
        ] {
            assert_eq!(shown(text), value, "{text}");
        }
    }

    #[test]
    fn what_is_wrong_or_unsupported_is_named() {
        for (text, problem) in [
            ("1 / 0", "by zero"),
            ("1 +", "expected a value"),
            ("1 2", "unexpected `2`"),
            ("b", "`b` is not defined"),
            ("a(3)", "no element 3"),
            ("a + {1, 2}", "lengths"),
            ("2 + 3i", "`3i`"),
            ("[1, 2; 3, 4]", "matrices"),
            ("function(x) x", "functions"),
            ("{nil}", "nil"),
            ("2 ^ 0.5", "`^`"),
            ("\"open", "no end"),
            ("repeat(2000000000, 0)", "at most"),
            ("repeat(1000000, repeat(1000000, 0))", "larger than"),
            (&format!("repeat(100000, 0){}", "+1".repeat(1000)), "too much"),
            (&"(".repeat(100_000), "deep"),
            (&format!("a{}", ".x".repeat(100_000)), "deep"),
        ] {
            assert!(shown(text).contains(problem), "{text:.40}: {}", shown(text));
        }
    }
}
