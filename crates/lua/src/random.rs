//! `rand`, its further streams, and `math.random`.

use std::ffi::c_int;

use anyhow::{Context, Result, ensure};
use mlua_sys::*;
use rand_distr::Distribution as _;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tryst_common::value::Value;
use tryst_node::{Distribution, Random, weighted_index};

use super::parameters;
use super::runtime::Runtime;
use super::stack::{Stack, native};

pub const NAMES: [&str; 14] = [
    "uniform",
    "integer",
    "exponential",
    "normal",
    "stream",
    "weighted",
    "empirical",
    "erlang",
    "gamma",
    "lognormal",
    "weibull",
    "triangular",
    "poisson",
    "pareto",
];

/// An actor's own stream, which is number 0, and those that it has named.
#[derive(Default)]
pub struct Streams {
    all: SmallVec<[Random; 1]>,
    numbers: FxHashMap<String, usize>,
}

/// Pushes a table of functions that draw from the running actor's stream of this number.
pub unsafe fn push_stream(stack: Stack, number: usize) {
    let functions = [
        native!(uniform),
        native!(integer),
        native!(exponential),
        native!(normal),
        native!(stream),
        native!(weighted),
        native!(empirical),
    ];
    let functions = functions.into_iter().chain(std::iter::repeat(native!(named)));
    lua_newtable(*stack);
    for (name, function) in NAMES.into_iter().zip(functions) {
        stack.push_bytes(name);
        lua_pushinteger(*stack, number as i64);
        stack.push_bytes(name);
        lua_pushcclosure(*stack, function, 2);
        lua_rawset(*stack, -3);
    }
}

unsafe fn actor_key(stack: Stack) -> u64 {
    let (kernel, pid) = Runtime::of(stack).kernel();
    kernel.model().actor_key(kernel.actor_of(pid))
}

#[inline]
unsafe fn with_streams<T>(stack: Stack, act: impl FnOnce(&mut Streams) -> T) -> T {
    let mut streams = Runtime::of(stack).running().streams.borrow_mut();
    if streams.all.is_empty() {
        streams.all.push(Random::own(actor_key(stack)));
    }
    act(&mut streams)
}

#[inline]
unsafe fn draw<T>(stack: Stack, draw: impl FnOnce(&mut Random) -> T) -> T {
    with_streams(stack, |streams| draw(&mut streams.all[lua_tointeger(*stack, lua_upvalueindex(1)) as usize]))
}

#[inline]
unsafe fn draw_float(stack: Stack, sample: impl FnOnce(&mut Random) -> f64) -> Result<c_int> {
    lua_pushnumber(*stack, draw(stack, sample));
    Ok(1)
}

/// Where the arguments begin, so that `s.uniform()` and `s:uniform()` both work.
unsafe fn first_argument(stack: Stack) -> c_int {
    1 + c_int::from(stack.is_table(1))
}

unsafe fn uniform(stack: Stack) -> Result<c_int> {
    let first = first_argument(stack);
    let (low, high) = match stack.is_absent(first) {
        true => (0.0, 1.0),
        false => (stack.number(first, "the lower bound")?, stack.number(first + 1, "the upper bound")?),
    };
    ensure!(low <= high, "the lower bound, {low}, is above the upper, {high}");
    draw_float(stack, |random| random.uniform(low, high))
}

unsafe fn draw_integer(stack: Stack, low: i64, high: i64) -> Result<c_int> {
    ensure!(low <= high, "no integer is from {low} to {high}");
    lua_pushinteger(*stack, draw(stack, |random| random.integer(low, high)));
    Ok(1)
}

unsafe fn integer(stack: Stack) -> Result<c_int> {
    let first = first_argument(stack);
    draw_integer(
        stack,
        stack.integer(first, "the lower bound")?,
        stack.integer(first + 1, "the upper bound")?,
    )
}

unsafe fn exponential(stack: Stack) -> Result<c_int> {
    let mean = stack.number(first_argument(stack), "the mean")?;
    ensure!(mean >= 0.0, "the mean must be 0 or more, not {mean}");
    draw_float(stack, |random| random.exponential(mean))
}

unsafe fn normal(stack: Stack) -> Result<c_int> {
    let first = first_argument(stack);
    let (mean, sd) =
        (stack.number_or(first, "the mean", 0.0)?, stack.number_or(first + 1, "the deviation", 1.0)?);
    ensure!(sd >= 0.0, "the deviation must be 0 or more, not {sd}");
    draw_float(stack, |random| random.normal(mean, sd))
}

/// Draws from the distribution that its second upvalue names.
unsafe fn named(stack: Stack) -> Result<c_int> {
    let name = stack.text(lua_upvalueindex(2), "a name")?;
    let arguments = (first_argument(stack)..=lua_gettop(*stack))
        .map(|slot| stack.number(slot, "a distribution's parameter"));
    let distribution = Distribution::named(name, &arguments.collect::<Result<SmallVec<[_; 3]>>>()?)?;
    let figure = draw(stack, |random| distribution.draw(random));
    stack.push(&if name == "poisson" { (figure as i64).into() } else { figure.into() }).map(|()| 1)
}

/// Gives a key of a table of weights.
unsafe fn weighted(stack: Stack) -> Result<c_int> {
    let weights = stack.value(lua_gettop(*stack).max(1))?;
    let weights =
        weights.as_table().context("give a table of weights, as in rand.weighted{ red = 3, blue = 1 }")?;
    let index =
        weighted_index(weights.iter().map(|(_, weight)| weight.as_float().unwrap_or(f64::NAN)).collect())?;
    let (key, _) = weights
        .iter()
        .nth(draw(stack, |random| index.sample(&mut random.0)))
        .unwrap_or((().into(), &Value::Nil));
    stack.push(&key).map(|()| 1)
}

/// Gives an item of a list.
unsafe fn empirical(stack: Stack) -> Result<c_int> {
    let list = lua_gettop(*stack).max(1);
    ensure!(stack.is_table(list), "give a list of observed values, as in rand.empirical{{ 3, 5, 8 }}");
    let length = parameters::length(stack, list)?;
    ensure!(length > 0, "the list of observed values is empty");
    lua_pushinteger(*stack, draw(stack, |random| random.integer(1, length)));
    parameters::push_entry(stack, list, list + 1).map(|()| 1)
}

/// Asking for a name again continues its stream.
unsafe fn stream(stack: Stack) -> Result<c_int> {
    let name = stack.text(first_argument(stack), "a stream's name")?;
    let number = with_streams(stack, |Streams { all, numbers }| {
        *numbers.entry(name.to_owned()).or_insert_with(|| {
            all.push(Random::named(actor_key(stack), name));
            all.len() - 1
        })
    });
    push_stream(stack, number);
    Ok(1)
}

/// Its upvalue is nil, which reads as stream 0.
pub unsafe fn math_random(stack: Stack) -> Result<c_int> {
    match lua_gettop(*stack) {
        0 => draw_float(stack, |random| random.uniform(0.0, 1.0)),
        1 => match stack.integer(1, "the upper bound")? {
            0 => draw_integer(stack, i64::MIN, i64::MAX),
            high => draw_integer(stack, 1, high),
        },
        2 => draw_integer(stack, stack.integer(1, "the lower bound")?, stack.integer(2, "the upper bound")?),
        _ => anyhow::bail!("`math.random` takes at most a lower and an upper bound"),
    }
}

/// `math.randomseed` restarts the actor's own stream, from the model's seed and the given one.
pub unsafe fn reseed(stack: Stack) -> Result<c_int> {
    let reseeded = Random::own(stack.value(1)?.absorb_into(actor_key(stack)));
    with_streams(stack, |streams| streams.all[0] = reseeded);
    Ok(0)
}
