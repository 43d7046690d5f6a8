//! What operators do. As in Ptolemy II, they reach into arrays and records, and whole numbers divide to whole numbers.

use std::cmp::Ordering;

use anyhow::{Context, Result, anyhow, ensure};
use tryst_common::value::{MAX_WEIGHT, Table, Value};

/// Each with how tightly it binds. A sign comes before any that it starts with.
const SIGNS: [(&str, u8); 19] = [
    ("||", 0),
    ("&&", 1),
    ("|", 2),
    ("#", 3),
    ("&", 4),
    ("==", 5),
    ("!=", 5),
    ("<<", 7),
    (">>", 7),
    ("<=", 6),
    (">=", 6),
    ("<", 6),
    (">", 6),
    ("+", 8),
    ("-", 8),
    ("*", 9),
    ("/", 9),
    ("%", 9),
    ("^", 10),
];

#[derive(Clone, Copy, Debug)]
pub struct Operator(&'static str);

impl Operator {
    pub const ADD: Self = Self("+");
    pub const SUBTRACT: Self = Self("-");
    pub const MULTIPLY: Self = Self("*");
    pub const DIVIDE: Self = Self("/");

    pub(super) fn starting(text: &str) -> Option<Self> {
        SIGNS.iter().find(|(sign, _)| text.starts_with(sign)).map(|(sign, _)| Self(sign))
    }

    pub fn sign(self) -> &'static str {
        self.0
    }

    pub(super) fn binding(self) -> u8 {
        SIGNS.iter().find(|(sign, _)| *sign == self.0).map_or(0, |&(_, binding)| binding)
    }

    pub(super) fn is_settled_by(self, left: &Value) -> bool {
        matches!((self.0, left), ("||", Value::Bool(true)) | ("&&", Value::Bool(false)))
    }

    pub fn apply(self, left: &Value, right: &Value) -> Result<Value> {
        let holds = |test: fn(Ordering) -> bool| Ok(compare(left, right)?.is_some_and(test).into());
        match self.0 {
            "==" => Ok(equal(left, right).into()),
            "!=" => Ok((!equal(left, right)).into()),
            "<" => holds(Ordering::is_lt),
            "<=" => holds(Ordering::is_le),
            ">" => holds(Ordering::is_gt),
            ">=" => holds(Ordering::is_ge),
            _ => self.combine(left, right, &mut { MAX_WEIGHT }),
        }
    }

    /// `room` keeps a long string from being added to each item of a long array.
    fn combine(self, left: &Value, right: &Value, room: &mut usize) -> Result<Value> {
        match (left, right) {
            (Value::Table(ours), Value::Table(theirs)) if ours.list().len() == theirs.list().len() => {
                let items = ours.list().iter().zip(theirs.list()).map(|(a, b)| self.combine(a, b, room));
                let items = items.collect::<Result<Vec<_>>>()?;
                let shared = ours.named().filter_map(|(name, a)| Some((name, a, theirs.get(name)?)));
                let fields = shared.map(|(name, a, b)| Ok((name, self.combine(a, b, room)?)));
                let fields = fields.collect::<Result<Vec<_>>>()?;
                Ok(if fields.is_empty() { Value::list(items) } else { Value::table(fields) })
            }
            (_, Value::Table(one)) if one.list().len() == 1 => match left {
                Value::Table(all) => map(all, |item| self.combine(item, &one.list()[0], room)),
                _ => map(one, |item| self.combine(left, item, room)),
            },
            (Value::Table(one), Value::Table(all)) => {
                ensure!(one.list().len() == 1, "`{}` cannot join arrays of different lengths", self.0);
                map(all, |item| self.combine(&one.list()[0], item, room))
            }
            (Value::Table(all), _) => map(all, |item| self.combine(item, right, room)),
            (_, Value::Table(all)) => map(all, |item| self.combine(left, item, room)),
            _ => {
                let value = self.on_scalars(left, right)?;
                *room = room.checked_sub(value.weight()).context("the result is too large")?;
                Ok(value)
            }
        }
    }

    fn on_scalars(self, left: &Value, right: &Value) -> Result<Value> {
        let value = match (left, right, left.as_float().zip(right.as_float())) {
            (Value::Int(_), Value::Int(0), _) if matches!(self.0, "/" | "%") => {
                return Err(anyhow!("{left} cannot be divided by zero"));
            }
            (&Value::Int(a), &Value::Int(b), _) => self.on_ints(a, b).map(Value::Int),
            (_, Value::Int(_), Some((a, b))) if self.0 == "^" => Some(libm::pow(a, b).into()),
            (.., Some((a, b))) => self.on_floats(a, b).map(Value::Float),
            (&Value::Bool(a), &Value::Bool(b), _) => self.on_booleans(a, b).map(Value::Bool),
            (Value::Text(_), ..) | (_, Value::Text(_), _) if self.0 == "+" => {
                Some((text(left) + &text(right)).into())
            }
            _ => None,
        };
        value.with_context(|| {
            format!("`{}` does not apply to {:.40} and {:.40}", self.0, left.to_string(), right.to_string())
        })
    }

    fn on_ints(self, a: i64, b: i64) -> Option<i64> {
        Some(match self.0 {
            "+" => a.wrapping_add(b),
            "-" => a.wrapping_sub(b),
            "*" => a.wrapping_mul(b),
            "/" => a.wrapping_div(b),
            "%" => a.wrapping_rem(b),
            "^" if b < 0 => 1i64.checked_div(a.wrapping_pow(b.unsigned_abs().try_into().ok()?))?,
            "^" => a.wrapping_pow(b.try_into().ok()?),
            "&" => a & b,
            "|" => a | b,
            "#" => a ^ b,
            "<<" => a.wrapping_shl(b as u32),
            ">>" => a.wrapping_shr(b as u32),
            _ => return None,
        })
    }

    fn on_floats(self, a: f64, b: f64) -> Option<f64> {
        Some(match self.0 {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            "%" => libm::fmod(a, b),
            _ => return None,
        })
    }

    fn on_booleans(self, a: bool, b: bool) -> Option<bool> {
        match self.0 {
            "&&" | "&" | "*" => Some(a && b),
            "||" | "|" | "+" => Some(a || b),
            "#" => Some(a != b),
            _ => None,
        }
    }
}

pub(super) fn map(table: &Table, mut change: impl FnMut(&Value) -> Result<Value>) -> Result<Value> {
    Ok(if table.fields().is_empty() {
        Value::list(table.list().iter().map(change).collect::<Result<Vec<_>>>()?)
    } else {
        Value::table(
            table.named().map(|(name, field)| Ok((name, change(field)?))).collect::<Result<Vec<_>>>()?,
        )
    })
}

pub(super) fn unary(sign: char, operand: &Value) -> Result<Value> {
    match (sign, operand) {
        ('-', Value::Table(all)) => map(all, |item| unary(sign, item)),
        ('-', Value::Int(int)) => Ok(int.wrapping_neg().into()),
        // Ptolemy subtracts from zero, so there is no negative zero.
        ('-', Value::Float(float)) => Ok((0.0 - float).into()),
        ('~', Value::Int(int)) => Ok((!int).into()),
        ('!' | '~', Value::Bool(truth)) => Ok((!truth).into()),
        _ => Err(anyhow!("`{sign}` does not apply to {:.40}", operand.to_string())),
    }
}

fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Table(a), Value::Table(b)) => {
            a.iter().count() == b.iter().count()
                && a.iter().zip(b.iter()).all(|(a, b)| a.0 == b.0 && equal(a.1, b.1))
        }
        _ => compare(left, right).map_or(left == right, |order| order.is_some_and(Ordering::is_eq)),
    }
}

/// `None` if one is NaN.
fn compare(left: &Value, right: &Value) -> Result<Option<Ordering>> {
    match (left, right, left.as_float().zip(right.as_float())) {
        (Value::Int(a), Value::Int(b), _) => Ok(Some(a.cmp(b))),
        (Value::Text(a), Value::Text(b), _) => Ok(Some(a.cmp(b))),
        (.., Some((a, b))) => Ok(a.partial_cmp(&b)),
        _ => Err(anyhow!("{:.40} and {:.40} have no order", left.to_string(), right.to_string())),
    }
}

pub fn order(left: &Value, right: &Value) -> Result<Ordering> {
    compare(left, right)?.context("NaN has no order")
}

/// A value as Java writes it.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Text(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::Float(float) if float.is_infinite() => float.to_string().replace("inf", "Infinity"),
        Value::Float(float) if *float != 0.0 && !(1e-3..1e7).contains(&float.abs()) => {
            Some(format!("{float:E}"))
                .map(|text| if text.contains('.') { text } else { text.replace('E', ".0E") })
                .unwrap_or_default()
        }
        Value::Table(table) if table.fields().is_empty() => {
            let item = |item: &Value| if item.as_str().is_some() { item.to_string() } else { text(item) };
            format!("{{{}}}", table.list().iter().map(item).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}

/// Whether it is a float, or an array of them.
pub fn has_float(value: &Value) -> bool {
    matches!(value, Value::Float(_))
        || value.as_table().is_some_and(|table| table.list().iter().any(has_float))
}

pub fn to_floats(value: &Value) -> Value {
    match value {
        Value::Int(int) => Value::Float(*int as f64),
        Value::Table(table) if table.fields().is_empty() => Value::list(table.list().iter().map(to_floats)),
        _ => value.clone(),
    }
}

/// An array has one type, so a float among its items makes floats of all.
pub(super) fn array(items: Vec<Value>) -> Result<Value> {
    ensure!(!items.iter().any(Value::is_nil), "an array cannot hold nil");
    let array = Value::list(items);
    array.check_limits()?;
    Ok(if has_float(&array) { to_floats(&array) } else { array })
}
