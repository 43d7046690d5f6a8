//! `rand`, its named streams, and `math.random`.
//!
//! Each function's first upvalue is the number of the stream that it draws from, and its second is its own name.

use std::ffi::c_int;

use anyhow::{Context, Result, bail, ensure};
use smallvec::SmallVec;
use tryst_common::value::Value;
use tryst_node::binding::{named_stream, seeded_stream, weighted_position};
use tryst_node::{Distribution, Random};

use crate::runtime::script::running;
use crate::runtime::streams::Streams;
use crate::vm::lazy;
use crate::vm::native::{Function, native};
use crate::vm::stack::Stack;

/// The functions of a stream.
pub fn functions() -> [(&'static str, Function); 15] {
    let by_name = native!(draw_by_name);
    [
        ("uniform", native!(uniform)),
        ("integer", native!(integer)),
        ("exponential", native!(exponential)),
        ("normal", native!(normal)),
        ("stream", native!(stream)),
        ("weighted", native!(weighted)),
        ("empirical", native!(empirical)),
        ("erlang", by_name),
        ("gamma", by_name),
        ("lognormal", by_name),
        ("weibull", by_name),
        ("triangular", by_name),
        ("bounded", by_name),
        ("poisson", by_name),
        ("pareto", by_name),
    ]
}

/// Pushes a table of functions that draw from the running actor's stream of this number.
pub fn push_stream(stack: Stack, number: usize) {
    stack.push_new_table(0, 0);
    for (name, function) in functions() {
        stack.push_bytes(name);
        stack.push_integer(number as i64);
        stack.push_copy(-2);
        stack.push_closure(function, 2);
        stack.raw_set(-3);
    }
}

/// What the running actor's streams are seeded from.
fn actor_key(stack: Stack) -> u64 {
    let script = running(stack);
    script.runtime.kernel.borrow().model().actor_key(script.actor)
}

#[inline]
fn with_streams<T>(stack: Stack, act: impl FnOnce(&mut Streams) -> T) -> T {
    let mut streams = running(stack).streams.borrow_mut();
    if streams.by_number.is_empty() {
        streams.by_number.push(seeded_stream(actor_key(stack)));
    }
    act(&mut streams)
}

/// Draws from the stream of the function that was called.
#[inline]
fn draw<T>(stack: Stack, sample: impl FnOnce(&mut Random) -> T) -> T {
    with_streams(stack, |streams| sample(&mut streams.by_number[stack.integer_upvalue() as usize]))
}

#[inline]
fn return_float(stack: Stack, sample: impl FnOnce(&mut Random) -> f64) -> Result<c_int> {
    stack.push_float(draw(stack, sample));
    Ok(1)
}

fn return_integer(stack: Stack, low: i64, high: i64) -> Result<c_int> {
    ensure!(low <= high, "no integer is from {low} to {high}");
    stack.push_integer(draw(stack, |random| random.integer(low, high)));
    Ok(1)
}

/// Skips the stream itself, so that `s.uniform()` and `s:uniform()` both work.
#[inline]
fn first_argument(stack: Stack) -> c_int {
    if stack.is_table(1) { 2 } else { 1 }
}

fn uniform(stack: Stack) -> Result<c_int> {
    let first = first_argument(stack);
    let (low, high) = if stack.is_absent(first) {
        (0.0, 1.0)
    } else {
        (stack.number(first, "the lower bound")?, stack.number(first + 1, "the upper bound")?)
    };
    ensure!(low <= high, "the lower bound, {low}, is above the upper, {high}");
    return_float(stack, |random| random.uniform(low, high))
}

fn integer(stack: Stack) -> Result<c_int> {
    let first = first_argument(stack);
    let low = stack.integer(first, "the lower bound")?;
    let high = stack.integer(first + 1, "the upper bound")?;
    return_integer(stack, low, high)
}

fn exponential(stack: Stack) -> Result<c_int> {
    let mean = stack.number(first_argument(stack), "the mean")?;
    ensure!(mean >= 0.0, "the mean must be 0 or more, not {mean}");
    return_float(stack, |random| random.exponential(mean))
}

fn normal(stack: Stack) -> Result<c_int> {
    let first = first_argument(stack);
    let mean = stack.number_or(first, "the mean", 0.0)?;
    let deviation = stack.number_or(first + 1, "the deviation", 1.0)?;
    ensure!(deviation >= 0.0, "the deviation must be 0 or more, not {deviation}");
    return_float(stack, |random| random.normal(mean, deviation))
}

/// Draws from the distribution that has the function's name.
fn draw_by_name(stack: Stack) -> Result<c_int> {
    let slots = first_argument(stack)..=stack.top();
    let parameters = slots.map(|slot| stack.number(slot, "a distribution's parameter"));
    let parameters = parameters.collect::<Result<SmallVec<[_; 3]>>>()?;
    stack.push_upvalue(2);
    let name = stack.text(-1, "a name")?;
    let distribution = Distribution::named(name, &parameters)?;
    let drawn = draw(stack, |random| distribution.draw(random));
    if name == "poisson" {
        stack.push_integer(drawn as i64);
    } else {
        stack.push_float(drawn);
    }
    Ok(1)
}

/// Returns a key of a table of weights.
fn weighted(stack: Stack) -> Result<c_int> {
    let table = stack.value(stack.top().max(1))?;
    let table =
        table.as_table().context("give a table of weights, as in rand.weighted{ red = 3, blue = 1 }")?;
    let weights = table.iter().map(|(_, weight)| weight.as_float().unwrap_or(f64::NAN));
    let position = draw(stack, |random| weighted_position(weights.collect(), random))?;
    stack.push(&table.iter().nth(position).map_or(Value::Nil, |(key, _)| key))?;
    Ok(1)
}

/// Returns an item of a list.
fn empirical(stack: Stack) -> Result<c_int> {
    let list = stack.top().max(1);
    ensure!(stack.is_table(list), "give a list of observed values, as in rand.empirical{{ 3, 5, 8 }}");
    let length = lazy::length(stack, list)?;
    ensure!(length > 0, "the list of observed values is empty");
    stack.push_integer(draw(stack, |random| random.integer(1, length)));
    lazy::push_entry(stack, list, stack.top())?;
    Ok(1)
}

/// Returns the stream of a name. Asking for the name again continues that stream.
fn stream(stack: Stack) -> Result<c_int> {
    let name = stack.text(first_argument(stack), "a stream's name")?;
    let number = with_streams(stack, |Streams { by_number, numbers }| {
        *numbers.entry(name.to_owned()).or_insert_with(|| {
            by_number.push(named_stream(actor_key(stack), name));
            by_number.len() - 1
        })
    });
    push_stream(stack, number);
    Ok(1)
}

/// `math.random`. Its upvalue is nil, which reads as stream 0.
pub fn math_random(stack: Stack) -> Result<c_int> {
    match stack.top() {
        0 => return_float(stack, |random| random.uniform(0.0, 1.0)),
        1 => match stack.integer(1, "the upper bound")? {
            0 => return_integer(stack, i64::MIN, i64::MAX),
            high => return_integer(stack, 1, high),
        },
        2 => {
            return_integer(stack, stack.integer(1, "the lower bound")?, stack.integer(2, "the upper bound")?)
        }
        _ => bail!("`math.random` takes at most a lower and an upper bound"),
    }
}

/// `math.randomseed`. It restarts the actor's own stream, from the model's seed and the given one.
pub fn math_randomseed(stack: Stack) -> Result<c_int> {
    let reseeded = seeded_stream(stack.value(1)?.absorb_into(actor_key(stack)));
    with_streams(stack, |streams| streams.by_number[0] = reseeded);
    Ok(0)
}
