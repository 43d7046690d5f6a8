//! Functions and methods.

use anyhow::{Context, Result, anyhow, ensure};
use tryst_common::value::Value;

use super::operators::{Operator, array, map, order, text};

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
    ("log10", libm::log10),
    ("log2", libm::log2),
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

fn items(value: &Value) -> Option<&[Value]> {
    value.as_table().filter(|table| table.fields().is_empty()).map(|table| table.list())
}

fn inapplicable(name: &str, arguments: &[Value]) -> anyhow::Error {
    let shown: Vec<_> = arguments.iter().take(4).map(|one| format!("{:.40}", one.to_string())).collect();
    anyhow!("`{name}` is not supported on ({})", shown.join(", "))
}

fn length(count: i64) -> Result<usize> {
    ensure!(
        (0..=LONGEST_ARRAY).contains(&count),
        "an array may have at most {LONGEST_ARRAY} items, not {count}"
    );
    Ok(count as usize)
}

pub fn element(array: &Value, index: &Value) -> Result<Value> {
    let found =
        items(array).zip(index.as_int()).and_then(|(items, index)| items.get(usize::try_from(index).ok()?));
    found.cloned().with_context(|| format!("{:.40} has no element {index}", array.to_string()))
}

pub fn sorted(items: &[Value]) -> Result<Vec<Value>> {
    // Once each has an order with the first, and floats have no ints among them, the order is total.
    items.iter().try_for_each(|item| order(item, &items[0]).map(drop))?;
    let mut items = self::items(&array(items.to_vec())?).unwrap_or_default().to_vec();
    items.sort_by(|a, b| order(a, b).unwrap_or(std::cmp::Ordering::Equal));
    Ok(items)
}

pub fn call(name: &str, arguments: &[Value]) -> Result<Value> {
    let value = match (name, arguments) {
        ("repeat", [Value::Int(count), item]) => Some(Value::list(vec![item.clone(); length(*count)?])),
        (RANGE, [first, step, last]) => range(first, step, last)?,
        (_, [whole @ Value::Table(table), rest @ ..]) => {
            match items(whole).map(|all| on_array(name, all, rest)) {
                Some(Ok(None)) if rest.is_empty() => {
                    Some(map(table, |item| call(name, std::slice::from_ref(item)))?)
                }
                found => found.transpose()?.flatten(),
            }
        }
        ("min" | "max", [_, _]) => on_array(name, arguments, &[])?,
        ("abs", [Value::Int(int)]) => Some(int.wrapping_abs().into()),
        ("round" | "roundToInt", [Value::Int(int)]) => Some((*int).into()),
        (_, [only]) => only.as_float().and_then(|x| on_number(name, x)),
        ("pow", [x, y]) => x.as_float().zip(y.as_float()).map(|(x, y)| libm::pow(x, y).into()),
        ("atan2", [y, x]) => y.as_float().zip(x.as_float()).map(|(y, x)| libm::atan2(y, x).into()),
        _ => None,
    };
    value.ok_or_else(|| inapplicable(name, arguments))
}

fn on_number(name: &str, x: f64) -> Option<Value> {
    Some(match name {
        "abs" => x.abs().into(),
        "round" | "roundToInt" => (libm::floor(x + 0.5) as i64).into(),
        "sgn" => if x < 0.0 { -1 } else { 1 }.into(),
        "isNaN" => x.is_nan().into(),
        "isInfinite" => x.is_infinite().into(),
        _ => REAL.iter().find(|(known, _)| *known == name)?.1(x).into(),
    })
}

fn on_array(name: &str, all: &[Value], rest: &[Value]) -> Result<Option<Value>> {
    let sum =
        |first: &Value| all[1..].iter().try_fold(first.clone(), |sum, item| Operator::ADD.apply(&sum, item));
    Ok(match (name, all.first().filter(|first| first.as_str().is_none()), rest) {
        ("sum", Some(first), []) => Some(sum(first)?),
        ("average", Some(first), []) => {
            Some(Operator::DIVIDE.apply(&sum(first)?, &(all.len() as i64).into())?)
        }
        ("min", _, []) => sorted(all)?.first().cloned(),
        ("max", _, []) => sorted(all)?.pop(),
        ("sort", _, []) => Some(Value::list(sorted(all)?)),
        ("concatenate", _, [more]) => items(more).map(|more| array([all, more].concat())).transpose()?,
        ("subarray", _, &[Value::Int(first), Value::Int(count)]) => {
            Some(Value::list(all.iter().skip(length(first)?).take(length(count)?).cloned()))
        }
        _ => None,
    })
}

fn range(first: &Value, step: &Value, last: &Value) -> Result<Option<Value>> {
    let [Some(from), Some(by), Some(to)] = [first, step, last].map(Value::as_float) else { return Ok(None) };
    let count = length((libm::floor((to - from) / by) + 1.0).max(0.0) as i64)?;
    let mut next = first.clone();
    let items =
        (0..count).map(|_| Operator::ADD.apply(&next, step).map(|after| std::mem::replace(&mut next, after)));
    array(items.collect::<Result<_>>()?).map(Some)
}

/// The first argument is the owner.
pub fn method(name: &str, arguments: &[Value]) -> Result<Value> {
    let value = match (name, arguments) {
        (_, [record]) if record.get(name).is_some() => record.get(name).cloned(),
        ("length", [Value::Table(table)]) => Some((table.iter().count() as i64).into()),
        ("length", [string]) => string.as_str().map(|string| (string.encode_utf16().count() as i64).into()),
        ("getElement", [array, index]) => Some(element(array, index)?),
        ("subarray", _) => Some(call(name, arguments)?),
        ("toString", [owner]) => Some(text(owner).into()),
        ("doubleValue", [number]) => number.as_float().map(Value::Float),
        ("intValue" | "longValue", [number]) => {
            number.as_int().or(number.as_float().map(|float| float as i64)).map(Value::Int)
        }
        _ => None,
    };
    value.ok_or_else(|| inapplicable(name, arguments))
}
