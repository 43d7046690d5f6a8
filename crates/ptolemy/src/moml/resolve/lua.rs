//! Rewrites an expression of Ptolemy II in Lua, if it means the same there.
//!
//! That covers a parameter's name, simple arithmetic, and an array of such numbers.

use std::collections::BTreeMap;

use tryst_common::value::Value;

use super::evaluated::Evaluated;
use crate::expression::Expression;

/// The most bytes in a translation. Each name is replaced by its own translation, so they could grow
/// exponentially.
const LONGEST: usize = 200;

/// Lua's keywords, and `index`, which tryst defines in an actor's parameters.
const RESERVED: &str = "and break do else elseif end false for function goto if in index local nil not or repeat return then true until while";

/// Whether a Lua expression can refer to a parameter of this name.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && RESERVED.split(' ').all(|word| word != name)
}

/// Returns `None` if Lua has no equivalent. `variables` has the parameters that the expression names.
pub fn translate(expression: &Expression, variables: &BTreeMap<&str, Evaluated>) -> Option<String> {
    let text = match expression {
        Expression::Name(name) => variables.get(&**name)?.lua.clone()?,
        Expression::Array(items) => {
            let items = items.iter().map(|item| number(item, variables)).collect::<Option<Vec<_>>>()?;
            // Ptolemy II converts the items of an array to one type, and Lua does not.
            if items.iter().any(|item| item.is_float != items[0].is_float) {
                return None;
            }
            let items: Vec<_> = items.into_iter().map(|item| item.text).collect();
            format!("{{ {} }}", items.join(", "))
        }
        _ => number(expression, variables)?.text,
    };
    (text.len() <= LONGEST).then_some(text)
}

/// A Lua expression whose value is a number.
struct Number {
    text: String,
    is_float: bool,
}

impl Number {
    /// Returns `None` for what is not a number, or is too large or not finite and so has no safe literal.
    fn literal(value: &Value) -> Option<Self> {
        let is_safe = value.as_float()?.abs() < 1e18;
        is_safe.then(|| Self { text: value.to_string(), is_float: matches!(value, Value::Float(_)) })
    }

    /// The text, in brackets unless it is a single name or unsigned number.
    fn operand(&self) -> String {
        if self.text.contains([' ', '-']) { format!("({})", self.text) } else { self.text.clone() }
    }
}

fn number(expression: &Expression, variables: &BTreeMap<&str, Evaluated>) -> Option<Number> {
    match expression {
        Expression::Literal(token) => Number::literal(&token.value),
        Expression::Name(name) => {
            let variable = variables.get(&**name)?;
            let literal = Number::literal(&variable.value)?;
            Some(Number { text: variable.lua.clone().unwrap_or(literal.text), ..literal })
        }
        // Ptolemy II negates by subtracting from zero, which never gives a negative zero.
        Expression::Unary('-', operand) => {
            let operand = number(operand, variables)?;
            Some(Number { text: format!("0 - {}", operand.operand()), ..operand })
        }
        Expression::Chain(first, rest) => {
            let mut left = number(first, variables)?;
            for (operator, right) in rest {
                let right = number(right, variables)?;
                let sign = operator.sign();
                let is_float = left.is_float || right.is_float;
                // Ptolemy II divides whole numbers by truncating, which neither of Lua's divisions does.
                let means_the_same = matches!(sign, "+" | "-" | "*") || (sign == "/" && is_float);
                let text = format!("{} {sign} {}", left.operand(), right.operand());
                if !means_the_same || text.len() > LONGEST {
                    return None;
                }
                left = Number { text, is_float };
            }
            Some(left)
        }
        _ => None,
    }
}
