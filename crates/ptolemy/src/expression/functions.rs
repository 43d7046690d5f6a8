//! The built-in constants, functions and methods.

use std::f64::consts::{self, LN_2, LN_10};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tryst_common::value::Value;

use super::operators::{Operator, order};
use super::token::{Token, has_float, to_floats};
use super::types::Type;

/// The parser turns `[first:step:last].toArray()` into a call of this name, which no user can write.
pub const RANGE: &str = "[::]";
const LONGEST_ARRAY: i64 = 1_000_000;

type Real = fn(f64) -> f64;

/// The functions from a double to a double. `libm` gives the same bits on every machine.
const REAL_FUNCTIONS: [(&str, Real); 18] = [
    ("acos", libm::acos),
    ("asin", libm::asin),
    ("atan", libm::atan),
    ("ceil", libm::ceil),
    ("cos", libm::cos),
    ("cosh", libm::cosh),
    ("exp", libm::exp),
    ("floor", libm::floor),
    ("log", libm::log),
    // Ptolemy II scales the natural logarithm, so its `log2(8)` is just below 3.
    ("log10", |x| libm::log(x) * (1.0 / LN_10)),
    ("log2", |x| libm::log(x) * (1.0 / LN_2)),
    ("sin", libm::sin),
    ("sinh", libm::sinh),
    ("sqrt", libm::sqrt),
    ("tan", libm::tan),
    ("tanh", libm::tanh),
    ("toDegrees", f64::to_degrees),
    ("toRadians", f64::to_radians),
];

const OTHER_FUNCTIONS: [&str; 17] = [
    RANGE,
    "abs",
    "atan2",
    "average",
    "concatenate",
    "isInfinite",
    "isNaN",
    "max",
    "min",
    "pow",
    "repeat",
    "round",
    "roundToInt",
    "sgn",
    "sort",
    "subarray",
    "sum",
];

/// The value of a built-in constant.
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

/// Whether a built-in function has this name.
pub fn exists(name: &str) -> bool {
    OTHER_FUNCTIONS.contains(&name) || REAL_FUNCTIONS.iter().any(|(known, _)| *known == name)
}

fn inapplicable(name: &str, arguments: &[Token]) -> anyhow::Error {
    let shown: Vec<_> = arguments.iter().take(4).map(|one| format!("{:.40}", one.to_literal())).collect();
    anyhow!("`{name}` is not supported on ({})", shown.join(", "))
}

fn checked_length(count: i64) -> Result<usize> {
    ensure!(
        (0..=LONGEST_ARRAY).contains(&count),
        "an array may have at most {LONGEST_ARRAY} items, not {count}"
    );
    Ok(count as usize)
}

/// The item of an array at an index, which must be an int.
pub fn element(array: &Token, index: &Token) -> Result<Token> {
    let items = array.value.as_table().filter(|table| table.fields().is_empty());
    let position = index.value.as_int().filter(|_| ![Type::Long, Type::Double].contains(&index.ty));
    let found = items.zip(position).and_then(|(items, at)| items.list().get(usize::try_from(at).ok()?));
    let found =
        found.with_context(|| format!("{:.40} has no element {}", array.to_literal(), index.to_literal()))?;
    Ok(Token::new(found.clone(), &array.ty.item()))
}

/// Sorts numbers or strings in ascending order. If any number is a float, all become floats.
pub fn sorted(items: &[Value]) -> Result<Vec<Value>> {
    // Sorting needs a total order. It has one if each item compares with the first, and ints are not mixed
    // with floats.
    for item in items {
        order(item, &items[0])?;
    }
    let mut items =
        if items.iter().any(has_float) { items.iter().map(to_floats).collect() } else { items.to_vec() };
    items.sort_by(|a, b| order(a, b).unwrap_or(std::cmp::Ordering::Equal));
    Ok(items)
}

/// Rounds as Java does: to the nearest whole number, and a half upward.
pub fn round(number: f64) -> i64 {
    let below = libm::floor(number);
    (if number - below >= 0.5 { below + 1.0 } else { below }) as i64
}

/// The type of a function's result, for arguments of these types.
pub fn result_type(name: &str, arguments: &[Type]) -> Result<Type> {
    Ok(match (name, arguments) {
        ("repeat", [_, item]) => Type::array(item.clone()),
        (RANGE, [first, step, _]) => Type::array(first.join(step)),
        ("min" | "max" | "concatenate", [one, other]) => one.join(other),
        ("min" | "max" | "sum" | "average", [array]) => array.item(),
        ("sort" | "abs", [same]) | ("subarray", [same, _, _]) => same.clone(),
        ("pow" | "atan2", [_, _]) => Type::Double,
        (_, [Type::Array(item)]) => Type::array(result_type(name, &[Type::clone(item)])?),
        ("round" | "roundToInt" | "sgn", [Type::Any]) => Type::Any,
        (_, [Type::Long]) => bail!("`{name}` is not supported on a long"),
        ("round", [_]) => Type::Long,
        ("roundToInt" | "sgn", [_]) => Type::Int,
        ("isNaN" | "isInfinite", [_]) => Type::Boolean,
        (_, [_]) if REAL_FUNCTIONS.iter().any(|(known, _)| *known == name) => Type::Double,
        _ => bail!("`{name}` is not supported with {} arguments", arguments.len()),
    })
}

/// Calls a built-in function. A function of one number also applies to each item of an array.
pub fn call(name: &str, arguments: &[Token]) -> Result<Token> {
    let items = arguments.first().and_then(Token::items);
    // Ptolemy II does not convert a long to a double, since that can lose digits.
    let double = |token: &Token| token.value.as_float().filter(|_| token.ty != Type::Long);
    let result = match (name, arguments, items) {
        ("repeat", [Token { value: Value::Int(count), ty: Type::Int | Type::Any }, item], _) => {
            let value = Value::list(vec![item.value.clone(); checked_length(*count)?]);
            Some(Token { value, ty: Type::array(item.ty.clone()) })
        }
        (RANGE, [first, step, last], _) => range(first, step, last)?,
        (_, [array, rest @ ..], Some(items)) => match on_array(name, array, &items, rest)? {
            None if rest.is_empty() && !items.is_empty() => {
                let results = items.iter().map(|item| call(name, std::slice::from_ref(item)));
                Some(Token::list(results.collect::<Result<_>>()?))
            }
            found => found,
        },
        ("min" | "max", [one, other], _) => {
            let both = Token::array(vec![one.clone(), other.clone()])?;
            match both.ty.item() {
                Type::Scalar | Type::String => None,
                _ if arguments.iter().any(|own| own.value.as_float().is_some_and(f64::is_nan)) => {
                    Some(Token::of(f64::NAN))
                }
                _ => Some(call(name, &[both])?),
            }
        }
        ("abs", [Token { value: Value::Int(int), ty }], _) => Some(Token::whole(int.wrapping_abs(), ty)),
        ("round" | "roundToInt", [whole @ Token { value: Value::Int(_), ty: Type::Any }], _) => {
            Some(whole.clone())
        }
        (_, [only], _) => double(only).and_then(|x| on_number(name, x, &only.ty)),
        ("pow", [x, y], _) => double(x).zip(double(y)).map(|(x, y)| Token::of(pow(x, y))),
        ("atan2", [y, x], _) => double(y).zip(double(x)).map(|(y, x)| Token::of(libm::atan2(y, x))),
        _ => None,
    };
    result.ok_or_else(|| inapplicable(name, arguments))
}

/// Java's `pow`, which gives NaN where C's gives 1: for a base of 1 or -1 and an exponent that is not finite.
fn pow(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { libm::pow(base, exponent) }
}

/// Calls a function of one number, or gives `None` if there is none of that name.
fn on_number(name: &str, x: f64, ty: &Type) -> Option<Token> {
    let value: Value = match name {
        "abs" => x.abs().into(),
        "roundToInt" if *ty != Type::Any => round(x).clamp(i32::MIN.into(), i32::MAX.into()).into(),
        "round" | "roundToInt" => round(x).into(),
        "sgn" => if x < 0.0 { -1 } else { 1 }.into(),
        "isNaN" => x.is_nan().into(),
        "isInfinite" => x.is_infinite().into(),
        _ => REAL_FUNCTIONS.iter().find(|(known, _)| *known == name)?.1(x).into(),
    };
    Some(Token::new(value, &result_type(name, std::slice::from_ref(ty)).ok()?))
}

/// Calls a function whose first argument is an `array` with these `items`, or gives `None` if none fits.
fn on_array(name: &str, array: &Token, items: &[Token], rest: &[Token]) -> Result<Option<Token>> {
    let sum = |first: &Token| {
        items[1..].iter().try_fold(first.clone(), |sum, item| Operator::ADD.apply(&sum, item))
    };
    let ordered = || sorted(array.value.as_table().map_or(&[], |table| table.list()));
    let item = |value| Token::new(value, &array.ty.item());
    let alike = |values: Vec<Value>| Token::new(Value::list(values), &array.ty);
    Ok(match (name, items.first().filter(|first| first.value.as_str().is_none()), rest) {
        ("sum", Some(first), []) => Some(sum(first)?),
        ("average", Some(first), []) => {
            Some(Operator::DIVIDE.apply(&sum(first)?, &Token::of(items.len() as i64))?)
        }
        ("min" | "max", _, []) if array.ty.contains(&Type::String) => None,
        ("min", _, []) => ordered()?.into_iter().next().map(item),
        ("max", _, []) => ordered()?.pop().map(item),
        ("sort", _, []) => Some(alike(ordered()?)),
        ("concatenate", _, [more]) => {
            more.items().map(|more| Token::array([items, &more].concat())).transpose()?
        }
        ("subarray", _, [Token { value: Value::Int(first), .. }, Token { value: Value::Int(count), .. }]) => {
            let part = items.iter().skip(checked_length(*first)?).take(checked_length(*count)?);
            Some(alike(part.map(|item| item.value.clone()).collect()))
        }
        _ => None,
    })
}

/// The array from `first` to `last` in steps, or `None` if one of the three is not a number.
fn range(first: &Token, step: &Token, last: &Token) -> Result<Option<Token>> {
    let [Some(from), Some(by), Some(to)] = [first, step, last].map(|bound| bound.value.as_float()) else {
        return Ok(None);
    };
    let steps = libm::floor((to - from) / by);
    ensure!(by != 0.0 && (steps >= 0.0 || first.ty == Type::Any), "a range's step must lead to its end");
    let mut items = Vec::new();
    let mut next = first.clone();
    for _ in 0..checked_length((steps + 1.0).max(0.0) as i64)? {
        let after = Operator::ADD.apply(&next, step)?;
        items.push(std::mem::replace(&mut next, after));
    }
    Token::array(items).map(Some)
}

/// The type of a method's result. The first argument is the receiver.
pub fn method_result_type(name: &str, arguments: &[Type]) -> Result<Type> {
    Ok(match (name, arguments) {
        (_, [record @ Type::Record(fields)]) if fields.contains_key(name) => record.field(name),
        ("equals" | "startsWith" | "endsWith" | "contains", [_, _]) => Type::Boolean,
        (_, [Type::Any, ..]) => Type::Any,
        ("length" | "intValue", [_]) => Type::Int,
        ("longValue", [_]) => Type::Long,
        ("doubleValue", [_]) => Type::Double,
        ("toString", [_]) => Type::String,
        // Ptolemy II knows these two only by their signatures in Java.
        ("getElement", [_, _]) => Type::General,
        ("subarray", [_, _, _]) => Type::array(Type::General),
        _ => bail!("`{name:.40}` is not supported on the type {}", arguments[0]),
    })
}

/// Calls a method, or reads a record's field. The first argument is the receiver.
pub fn method(name: &str, arguments: &[Token]) -> Result<Token> {
    let receiver = &arguments[0];
    let count = |count: usize| Token::of(count as i64);
    let result = match (name, &receiver.value, &arguments[1..]) {
        (_, record, []) if record.get(name).is_some() => receiver.field(name),
        ("length", Value::Table(table), []) => Some(count(table.iter().count())),
        ("length", string, []) => string.as_str().map(|string| count(string.encode_utf16().count())),
        ("getElement", _, [index]) => Some(element(receiver, index)?),
        ("equals", value, [other]) => Some(Token::of(*value == other.value && receiver.ty == other.ty)),
        ("startsWith" | "endsWith" | "contains", whole, [part]) => {
            whole.as_str().zip(part.value.as_str()).map(|(whole, part)| match name {
                "startsWith" => Token::of(whole.starts_with(part)),
                "endsWith" => Token::of(whole.ends_with(part)),
                _ => Token::of(whole.contains(part)),
            })
        }
        ("subarray", ..) => Some(call(name, arguments)?),
        ("toString", _, []) => Some(Token::of(receiver.to_literal())),
        ("doubleValue", number, []) if receiver.ty != Type::Long => number.as_float().map(Token::of),
        ("intValue" | "longValue", number, []) if receiver.ty == Type::Any => {
            let whole = number.as_int().or(number.as_float().map(|float| float as i64));
            whole.map(|whole| Token::whole(whole, &Type::Any))
        }
        ("intValue", _, []) if receiver.ty == Type::Int => Some(receiver.clone()),
        ("longValue", Value::Int(_), []) => Some(receiver.clone().convert(&Type::Long)),
        _ => None,
    };
    result.ok_or_else(|| inapplicable(name, arguments))
}
