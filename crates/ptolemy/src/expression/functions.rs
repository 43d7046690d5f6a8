//! Functions and methods.

use std::f64::consts::{LN_2, LN_10};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tryst_common::value::Value;

use super::operators::{Operator, order};
use super::{Token, Type, has_float, to_floats};

/// What `[first:step:last].toArray()` calls.
pub const RANGE: &str = "[::]";
const LONGEST_ARRAY: i64 = 1_000_000;

type Real = fn(f64) -> f64;

const REAL: [(&str, Real); 18] = [
    ("acos", libm::acos),
    ("asin", libm::asin),
    ("atan", libm::atan),
    ("ceil", libm::ceil),
    ("cos", libm::cos),
    ("cosh", libm::cosh),
    ("exp", libm::exp),
    ("floor", libm::floor),
    ("log", libm::log),
    // Ptolemy scales the natural logarithm, so its `log2(8)` is just below 3.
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

const OTHERS: [&str; 17] = [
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

pub fn exists(name: &str) -> bool {
    OTHERS.contains(&name) || REAL.iter().any(|(known, _)| *known == name)
}

fn inapplicable(name: &str, arguments: &[Token]) -> anyhow::Error {
    let shown: Vec<_> = arguments.iter().take(4).map(|one| format!("{:.40}", one.to_literal())).collect();
    anyhow!("`{name}` is not supported on ({})", shown.join(", "))
}

fn length(count: i64) -> Result<usize> {
    ensure!(
        (0..=LONGEST_ARRAY).contains(&count),
        "an array may have at most {LONGEST_ARRAY} items, not {count}"
    );
    Ok(count as usize)
}

pub fn element(array: &Token, index: &Token) -> Result<Token> {
    let items = array.value.as_table().filter(|table| table.fields().is_empty());
    let position = index.value.as_int().filter(|_| ![Type::Long, Type::Double].contains(&index.ty));
    let found = items.zip(position).and_then(|(items, at)| items.list().get(usize::try_from(at).ok()?));
    let found =
        found.with_context(|| format!("{:.40} has no element {}", array.to_literal(), index.to_literal()))?;
    Ok(Token::new(found.clone(), &array.ty.item()))
}

pub fn sorted(items: &[Value]) -> Result<Vec<Value>> {
    // Once each has an order with the first, and floats have no ints among them, the order is total.
    items.iter().try_for_each(|item| order(item, &items[0]).map(drop))?;
    let mut items =
        if items.iter().any(has_float) { items.iter().map(to_floats).collect() } else { items.to_vec() };
    items.sort_by(|a, b| order(a, b).unwrap_or(std::cmp::Ordering::Equal));
    Ok(items)
}

/// To the nearest whole number, and a half upward, as Java rounds.
pub fn round(number: f64) -> i64 {
    let below = libm::floor(number);
    (if number - below >= 0.5 { below + 1.0 } else { below }) as i64
}

/// The type of what a function gives.
pub fn result(name: &str, arguments: &[Type]) -> Result<Type> {
    Ok(match (name, arguments) {
        ("repeat", [_, item]) => Type::array(item.clone()),
        (RANGE, [first, step, _]) => Type::array(first.join(step)),
        ("min" | "max" | "concatenate", [one, other]) => one.join(other),
        ("min" | "max" | "sum" | "average", [array]) => array.item(),
        ("sort" | "abs", [same]) | ("subarray", [same, _, _]) => same.clone(),
        ("pow" | "atan2", [_, _]) => Type::Double,
        (_, [Type::Array(item)]) => Type::array(result(name, &[Type::clone(item)])?),
        ("round" | "roundToInt" | "sgn", [Type::Any]) => Type::Any,
        (_, [Type::Long]) => bail!("`{name}` is not supported on a long"),
        ("round", [_]) => Type::Long,
        ("roundToInt" | "sgn", [_]) => Type::Int,
        ("isNaN" | "isInfinite", [_]) => Type::Boolean,
        (_, [_]) if REAL.iter().any(|(known, _)| *known == name) => Type::Double,
        _ => bail!("`{name}` is not supported with {} arguments", arguments.len()),
    })
}

pub fn call(name: &str, arguments: &[Token]) -> Result<Token> {
    let items = arguments.first().and_then(Token::items);
    let double = |token: &Token| token.value.as_float().filter(|_| token.ty != Type::Long);
    let result = match (name, arguments, items) {
        ("repeat", [Token { value: Value::Int(count), ty: Type::Int | Type::Any }, item], _) => {
            let value = Value::list(vec![item.value.clone(); length(*count)?]);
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

/// Java gives NaN in two cases where C gives 1.
fn pow(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { libm::pow(base, exponent) }
}

fn on_number(name: &str, x: f64, ty: &Type) -> Option<Token> {
    let value: Value = match name {
        "abs" => x.abs().into(),
        "roundToInt" if *ty != Type::Any => round(x).clamp(i32::MIN.into(), i32::MAX.into()).into(),
        "round" | "roundToInt" => round(x).into(),
        "sgn" => if x < 0.0 { -1 } else { 1 }.into(),
        "isNaN" => x.is_nan().into(),
        "isInfinite" => x.is_infinite().into(),
        _ => REAL.iter().find(|(known, _)| *known == name)?.1(x).into(),
    };
    Some(Token::new(value, &result(name, std::slice::from_ref(ty)).ok()?))
}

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
        ("min" | "max", _, []) if array.ty.has(&Type::String) => None,
        ("min", _, []) => ordered()?.into_iter().next().map(item),
        ("max", _, []) => ordered()?.pop().map(item),
        ("sort", _, []) => Some(alike(ordered()?)),
        ("concatenate", _, [more]) => {
            more.items().map(|more| Token::array([items, &more].concat())).transpose()?
        }
        ("subarray", _, [Token { value: Value::Int(first), .. }, Token { value: Value::Int(count), .. }]) => {
            let part = items.iter().skip(length(*first)?).take(length(*count)?);
            Some(alike(part.map(|item| item.value.clone()).collect()))
        }
        _ => None,
    })
}

fn range(first: &Token, step: &Token, last: &Token) -> Result<Option<Token>> {
    let [Some(from), Some(by), Some(to)] = [first, step, last].map(|bound| bound.value.as_float()) else {
        return Ok(None);
    };
    let steps = libm::floor((to - from) / by);
    ensure!(by != 0.0 && (steps >= 0.0 || first.ty == Type::Any), "a range's step must lead to its end");
    let (mut items, mut next) = (Vec::new(), first.clone());
    for _ in 0..length((steps + 1.0).max(0.0) as i64)? {
        let after = Operator::ADD.apply(&next, step)?;
        items.push(std::mem::replace(&mut next, after));
    }
    Token::array(items).map(Some)
}

/// The type of what a method gives. The first argument is its owner.
pub fn method_result(name: &str, arguments: &[Type]) -> Result<Type> {
    Ok(match (name, arguments) {
        (_, [record @ Type::Record(fields)]) if fields.contains_key(name) => record.field(name),
        (_, [Type::Any, ..]) => Type::Any,
        ("length" | "intValue", [_]) => Type::Int,
        ("longValue", [_]) => Type::Long,
        ("doubleValue", [_]) => Type::Double,
        ("toString", [_]) => Type::String,
        // Ptolemy knows these two only by their signatures in Java.
        ("getElement", [_, _]) => Type::General,
        ("subarray", [_, _, _]) => Type::array(Type::General),
        _ => bail!("`{name:.40}` is not supported on the type {}", arguments[0]),
    })
}

/// The first argument is the owner.
pub fn method(name: &str, arguments: &[Token]) -> Result<Token> {
    let owner = &arguments[0];
    let count = |count: usize| Token::of(count as i64);
    let result = match (name, &owner.value, &arguments[1..]) {
        (_, record, []) if record.get(name).is_some() => owner.field(name),
        ("length", Value::Table(table), []) => Some(count(table.iter().count())),
        ("length", string, []) => string.as_str().map(|string| count(string.encode_utf16().count())),
        ("getElement", _, [index]) => Some(element(owner, index)?),
        ("subarray", ..) => Some(call(name, arguments)?),
        ("toString", _, []) => Some(Token::of(owner.to_literal())),
        ("doubleValue", number, []) if owner.ty != Type::Long => number.as_float().map(Token::of),
        ("intValue" | "longValue", number, []) if owner.ty == Type::Any => {
            let whole = number.as_int().or(number.as_float().map(|float| float as i64));
            whole.map(|whole| Token::whole(whole, &Type::Any))
        }
        ("intValue", _, []) if owner.ty == Type::Int => Some(owner.clone()),
        ("longValue", Value::Int(_), []) => Some(owner.clone().convert(&Type::Long)),
        _ => None,
    };
    result.ok_or_else(|| inapplicable(name, arguments))
}
