//! The unary and binary operators.
//!
//! As in Ptolemy II, they apply item by item to arrays and field by field to records, and whole numbers
//! divide to whole numbers.

use std::cmp::Ordering;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tryst_common::value::{MAX_WEIGHT, Value};

use super::token::Token;
use super::types::Type;

/// Each binary operator with its precedence. The parser takes the first that matches, so `<<` must come
/// before `<`.
const SIGNS: [(&str, u8); 20] = [
    ("||", 0),
    ("&&", 1),
    ("|", 2),
    ("#", 3),
    ("&", 4),
    ("==", 5),
    ("!=", 5),
    ("<<", 7),
    (">>>", 7),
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

/// A binary operator, identified by its sign.
#[derive(Clone, Copy, Debug)]
pub struct Operator(&'static str);

impl Operator {
    pub const ADD: Self = Self("+");
    pub const SUBTRACT: Self = Self("-");
    pub const MULTIPLY: Self = Self("*");
    pub const DIVIDE: Self = Self("/");
    pub const EQUALS: Self = Self("==");

    pub(super) fn at_start_of(text: &str) -> Option<Self> {
        SIGNS.iter().find(|(sign, _)| text.starts_with(sign)).map(|(sign, _)| Self(sign))
    }

    pub fn sign(self) -> &'static str {
        self.0
    }

    pub(super) fn precedence(self) -> u8 {
        SIGNS.iter().find(|(sign, _)| *sign == self.0).map_or(0, |&(_, precedence)| precedence)
    }

    /// Whether the left operand alone decides the result, so that the right one must not be evaluated.
    pub(super) fn short_circuits_on(self, left: &Value) -> bool {
        matches!((self.0, left), ("||", Value::Bool(true)) | ("&&", Value::Bool(false)))
    }

    /// The type of the result, for operands of these types.
    pub(super) fn result_type(self, left: &Type, right: &Type) -> Result<Type> {
        let common = left.join(right);
        Ok(match self.0 {
            "==" | "!=" | "<" | "<=" | ">" | ">=" | "&&" | "||" => Type::Boolean,
            "^" | "<<" | ">>" | ">>>" => left.clone(),
            _ if [left, right].contains(&&Type::Any) => Type::Any,
            _ if common.is_mixed() && !left.is_mixed() && !right.is_mixed() => {
                bail!("`{}` is not supported on the types {left} and {right}", self.0)
            }
            _ => common,
        })
    }

    pub fn apply(self, left: &Token, right: &Token) -> Result<Token> {
        self.apply_within(left, right, &mut { MAX_WEIGHT })
    }

    /// Applies the operator, subtracts the work done from `room`, and fails if that runs out. Small operands
    /// can make a huge result, as when a long string is added to each item of a long array.
    pub(super) fn apply_within(self, left: &Token, right: &Token, room: &mut usize) -> Result<Token> {
        let holds = |test: fn(Ordering) -> bool| {
            let common = left.ty.join(&right.ty);
            ensure!(![Type::Scalar, Type::String].contains(&common), self.inapplicable(left, right));
            Ok(Token::of(compare(&left.value, &right.value)?.is_some_and(test)))
        };
        match self.0 {
            "==" | "!=" => {
                let is_equal = equal(left, right).ok_or_else(|| self.inapplicable(left, right))?;
                Ok(Token::of(is_equal == (self.0 == "==")))
            }
            "<" => holds(Ordering::is_lt),
            "<=" => holds(Ordering::is_le),
            ">" => holds(Ordering::is_gt),
            ">=" => holds(Ordering::is_ge),
            _ => self.combine(left, right, room),
        }
    }

    fn inapplicable(self, left: &Token, right: &Token) -> anyhow::Error {
        anyhow!("`{}` is not supported on {:.40} and {:.40}", self.0, left.to_literal(), right.to_literal())
    }

    /// Applies an operator other than a comparison. A scalar, or an array of one item, is combined with each
    /// item of an array.
    fn combine(self, left: &Token, right: &Token, room: &mut usize) -> Result<Token> {
        let is_table = |token: &Token| token.value.as_table().is_some();
        if !is_table(left) && !is_table(right) {
            let result = self.on_scalars(left, right, room)?;
            *room = room.checked_sub(result.value.weight()).context("the result is too large")?;
            return Ok(result);
        }
        let is_arithmetic = matches!(self.0, "+" | "-" | "*" | "/" | "%" | "^");
        ensure!(is_arithmetic || [&left.ty, &right.ty].contains(&&Type::Any), self.inapplicable(left, right));
        let (ours, theirs) = match (left.items(), right.items()) {
            (None, None) => return self.on_records(left, right, room),
            (ours, theirs) => {
                (ours.unwrap_or_else(|| vec![left.clone()]), theirs.unwrap_or_else(|| vec![right.clone()]))
            }
        };
        let count = match (ours.len(), theirs.len()) {
            (1, count) | (count, 1) => count,
            (count, other) if count == other => count,
            _ => bail!("`{}` cannot join arrays of different lengths", self.0),
        };
        let items =
            (0..count).map(|at| self.combine(&ours[at % ours.len()], &theirs[at % theirs.len()], room));
        Ok(Token::list(items.collect::<Result<_>>()?))
    }

    /// Two records are combined in the fields that they share.
    fn on_records(self, left: &Token, right: &Token, room: &mut usize) -> Result<Token> {
        let ours = left.fields();
        let theirs = right.fields();
        // Ptolemy II combines a record with a scalar only in `^`. Untyped values may do so with any operator.
        let is_lenient = [&left.ty, &right.ty].contains(&&Type::Any);
        let pairs: Vec<_> = match (ours.is_empty(), theirs.is_empty()) {
            (false, false) => {
                ours.into_iter().filter_map(|(name, own)| Some((name, own, right.field(name)?))).collect()
            }
            (false, true) if is_lenient || self.0 == "^" => {
                ours.into_iter().map(|(name, own)| (name, own, right.clone())).collect()
            }
            (true, false) if is_lenient => {
                theirs.into_iter().map(|(name, own)| (name, left.clone(), own)).collect()
            }
            _ => bail!(self.inapplicable(left, right)),
        };
        let fields = pairs.into_iter().map(|(name, a, b)| Ok((name, self.combine(&a, &b, room)?)));
        Ok(Token::record(fields.collect::<Result<_>>()?))
    }

    fn on_scalars(self, left: &Token, right: &Token, room: &mut usize) -> Result<Token> {
        // The right operand of these is only a count, so it does not widen the result.
        let is_count = matches!(self.0, "^" | "<<" | ">>" | ">>>");
        let ty = if is_count { left.ty.clone() } else { self.result_type(&left.ty, &right.ty)? };
        let numbers = left.value.as_float().zip(right.value.as_float());
        let value = match (&left.value, &right.value, numbers) {
            _ if is_count && right.ty == Type::Long => None,
            (Value::Int(int), Value::Int(0), _) if matches!(self.0, "/" | "%") => {
                bail!("{int} cannot be divided by zero")
            }
            (&Value::Int(a), &Value::Int(b), _) => {
                self.on_ints(a, b, &ty).map(|int| Token::whole(int, &ty).value)
            }
            (_, Value::Int(_), Some((a, b))) if self.0 == "^" && ty == Type::Any => {
                Some(libm::pow(a, b).into())
            }
            (&Value::Float(base), &Value::Int(exponent), _) if self.0 == "^" => {
                let times = exponent.unsigned_abs();
                *room = room.checked_sub(times as usize).context("the exponent is too large; use `pow`")?;
                // Ptolemy II multiplies repeatedly, which rounds differently from `pow`.
                let power = (0..times).fold(1.0, |power, _| power * base);
                Some(if exponent < 0 { 1.0 / power } else { power }.into())
            }
            (.., Some((a, b))) => self.on_floats(a, b).map(Value::Float),
            (&Value::Bool(a), &Value::Bool(b), _) => self.on_booleans(a, b).map(Value::Bool),
            (Value::Text(_), ..) | (_, Value::Text(_), _) if self.0 == "+" => {
                Some((left.to_text() + &right.to_text()).into())
            }
            _ => None,
        };
        value.map(|value| Token::new(value, &ty)).ok_or_else(|| self.inapplicable(left, right))
    }

    /// Computes as Java does. The caller cuts the result to 32 bits if `ty` is int.
    fn on_ints(self, a: i64, b: i64, ty: &Type) -> Option<i64> {
        let has_32_bits = *ty == Type::Int;
        let shift = b as u32 % if has_32_bits { 32 } else { 64 };
        let power = || Token::whole(a.wrapping_pow(b.unsigned_abs().try_into().ok()?), ty).value.as_int();
        Some(match self.0 {
            "+" => a.wrapping_add(b),
            "-" => a.wrapping_sub(b),
            "*" => a.wrapping_mul(b),
            "/" => a.wrapping_div(b),
            "%" => a.wrapping_rem(b),
            "^" if b < 0 => 1i64.checked_div(power()?)?,
            "^" => power()?,
            "&" => a & b,
            "|" => a | b,
            "#" => a ^ b,
            "<<" => a << shift,
            ">>" => a >> shift,
            ">>>" if has_32_bits => (a as u32 >> shift).into(),
            ">>>" => (a as u64 >> shift) as i64,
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

pub(super) fn unary(sign: char, operand: &Token) -> Result<Token> {
    let Token { value, ty } = operand;
    match (sign, value, operand.items()) {
        ('-', _, Some(items)) => {
            Ok(Token::list(items.iter().map(|item| unary(sign, item)).collect::<Result<_>>()?))
        }
        ('-', Value::Table(_), None) => {
            let fields = operand.fields().into_iter().map(|(name, field)| Ok((name, unary(sign, &field)?)));
            Ok(Token::record(fields.collect::<Result<_>>()?))
        }
        ('-', Value::Int(int), _) => Ok(Token::whole(int.wrapping_neg(), ty)),
        // Ptolemy II subtracts from zero, so there is no negative zero.
        ('-', Value::Float(float), _) => Ok(Token::new((0.0 - float).into(), ty)),
        ('~', Value::Int(int), _) => Ok(Token::whole(!int, ty)),
        ('!' | '~', Value::Bool(truth), _) => Ok(Token::of(!truth)),
        _ => Err(anyhow!("`{sign}` does not apply to {:.40}", operand.to_literal())),
    }
}

/// Whether two tokens are equal, or `None` if Ptolemy II cannot compare their types.
fn equal(left: &Token, right: &Token) -> Option<bool> {
    let common = left.ty.join(&right.ty);
    let is_lenient = left.ty.contains(&Type::Any) || right.ty.contains(&Type::Any);
    let pairs: Vec<_> = match (&left.value, &right.value, left.items().zip(right.items())) {
        (.., Some((ours, theirs))) if ours.len() == theirs.len() => ours.into_iter().zip(theirs).collect(),
        (Value::Table(ours), Value::Table(theirs), None) if !matches!(common, Type::Array(_)) => {
            let pairs: Vec<_> =
                left.fields().into_iter().filter_map(|(name, own)| Some((own, right.field(name)?))).collect();
            if pairs.len() != ours.iter().count() || pairs.len() != theirs.iter().count() {
                return Some(false);
            }
            pairs
        }
        (Value::Table(_), ..) | (_, Value::Table(_), _) => return is_lenient.then_some(false),
        _ if common == Type::String => return Some(left.to_text() == right.to_text()),
        _ if common == Type::Scalar => return None,
        (a, b, _) => return Some(compare(a, b).map_or(a == b, |order| order.is_some_and(Ordering::is_eq))),
    };
    pairs.iter().try_fold(true, |all, (a, b)| Some(all && equal(a, b)?))
}

/// The order of two numbers or two strings, or `None` if one is NaN.
fn compare(left: &Value, right: &Value) -> Result<Option<Ordering>> {
    match (left, right, left.as_float().zip(right.as_float())) {
        (Value::Int(a), Value::Int(b), _) => Ok(Some(a.cmp(b))),
        (Value::Text(a), Value::Text(b), _) => Ok(Some(a.cmp(b))),
        (.., Some((a, b))) => Ok(a.partial_cmp(&b)),
        _ => Err(anyhow!("{:.40} and {:.40} have no order", left.to_string(), right.to_string())),
    }
}

/// The order of two numbers or two strings. NaN is an error.
pub fn order(left: &Value, right: &Value) -> Result<Ordering> {
    compare(left, right)?.context("NaN has no order")
}
