//! Those of Ptolemy's expressions that mean the same in Lua, as Lua.

use std::collections::BTreeMap;

use tryst_common::value::Value;

use super::scope::Known;
use crate::expression::Expression;

const LONGEST: usize = 200;

pub fn is_name(name: &str) -> bool {
    let taken = "and break do else elseif end false for function goto if in index local nil not or repeat return then true until while";
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && taken.split(' ').all(|word| word != name)
}

pub fn translate(expression: &Expression, variables: &BTreeMap<&str, Known>) -> Option<String> {
    match expression {
        Expression::Name(name) => variables.get(&**name)?.lua.clone(),
        Expression::Array(items) => {
            let items = items.iter().map(|item| number(item, variables)).collect::<Option<Vec<_>>>()?;
            let is_uniform = items.iter().all(|item| item.is_float == items[0].is_float);
            let items: Vec<_> = items.into_iter().map(|item| item.text).collect();
            is_uniform.then(|| format!("{{ {} }}", items.join(", ")))
        }
        _ => number(expression, variables).map(|number| number.text),
    }
    .filter(|text| text.len() <= LONGEST)
}

struct Number {
    text: String,
    is_float: bool,
}

impl Number {
    fn literal(value: &Value) -> Option<Self> {
        value.as_float().filter(|number| number.abs() < 1e18)?;
        Some(Self { text: value.to_string(), is_float: matches!(value, Value::Float(_)) })
    }

    fn operand(&self) -> String {
        if self.text.contains([' ', '-']) { format!("({})", self.text) } else { self.text.clone() }
    }
}

fn number(expression: &Expression, variables: &BTreeMap<&str, Known>) -> Option<Number> {
    match expression {
        Expression::Literal(token) => Number::literal(&token.value),
        Expression::Name(name) => {
            let Known { value, lua, .. } = variables.get(&**name)?;
            Number::literal(value).map(|own| Number { text: lua.clone().unwrap_or(own.text), ..own })
        }
        Expression::Unary('-', inner) => {
            number(inner, variables).map(|own| Number { text: format!("0 - {}", own.operand()), ..own })
        }
        Expression::Chain(first, rest) => {
            rest.iter().try_fold(number(first, variables)?, |left, (operator, right)| {
                let (right, sign) = (number(right, variables)?, operator.sign());
                let (text, is_float) = (
                    format!("{} {sign} {}", left.operand(), right.operand()),
                    left.is_float || right.is_float,
                );
                (text.len() <= LONGEST && (matches!(sign, "+" | "-" | "*") || sign == "/" && is_float))
                    .then_some(Number { text, is_float })
            })
        }
        _ => None,
    }
}
