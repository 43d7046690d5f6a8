//! Kinds that take a value from each channel of `in` in turn, to drop it, record it or check it.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use tryst_node::api::{FromValue, Kind, Params, Value};

use super::firing::{TypedFirings, firing_kind, no_settings};

pub fn kinds() -> Vec<Kind> {
    let message =
        |params: &Params| Ok(params.get("message")?.unwrap_or_else(|| "its input is true".to_owned()));
    let expectation = ["values", "tolerance", "require_all"];
    let kinds = [
        firing_kind("discard", no_settings, discard).params(&[]).about("Drops what it takes."),
        firing_kind("recorder", |params| params.get("name"), recorder)
            .params(&["name"])
            .about("Records what it takes."),
        firing_kind("test", Expectation::read, |firings, expected| test(firings, expected, true))
            .outputs(&["done?"])
            .params(&expectation)
            .about("Fails the run unless its channels bring the values that it expects."),
        firing_kind("non_strict_test", Expectation::read, |firings, expected| test(firings, expected, false))
            .params(&expectation)
            .about("As `test`, for one channel, whose values may be lists."),
        firing_kind("throw_exception", message, throw_exception)
            .params(&["message"])
            .about("Fails the run when it takes `true`."),
        firing_kind("stop", no_settings, stop)
            .params(&[])
            .about("Ends the run when it takes `true`. It needs `stops = true`."),
    ];
    kinds.map(|kind| kind.inputs(&["in?"])).into()
}

async fn discard(mut firings: TypedFirings, (): ()) -> Result<()> {
    firings
        .fire_until(
            |firings| firings.is_futile(),
            async |firings| {
                firings.take_each("in").await?;
                firings.fire().await?;
                Ok(())
            },
        )
        .await
}

async fn recorder(mut firings: TypedFirings, name: Option<String>) -> Result<()> {
    let name = name.unwrap_or_else(|| firings.actor.group().to_string());
    let width = firings.actor.width("in");
    let names: Vec<_> = (0..width)
        .map(|channel| if width == 1 { name.clone() } else { format!("{name}[{channel}]") })
        .collect();
    firings
        .fire_until(
            |firings| firings.is_futile(),
            async |firings| {
                for (channel, name) in names.iter().enumerate() {
                    let value = firings.take_from("in", channel).await?;
                    if !firings.is_absent(&value) {
                        firings.step(async |actor| actor.record(name, value).await).await?;
                    }
                }
                firings.fire().await?;
                Ok(())
            },
        )
        .await
}

/// Fires once, and returns whether any channel brought `true`.
async fn is_raised(firings: &mut TypedFirings) -> Result<bool> {
    let flags = firings.take_each("in").await?.iter().map(bool::from_value).collect::<Result<Vec<_>>>()?;
    firings.fire().await?;
    Ok(flags.contains(&true))
}

async fn throw_exception(mut firings: TypedFirings, message: String) -> Result<()> {
    firings
        .fire_until(
            |firings| firings.is_futile(),
            async |firings| {
                ensure!(!is_raised(firings).await?, "{message}");
                Ok(())
            },
        )
        .await
}

async fn stop(mut firings: TypedFirings, (): ()) -> Result<()> {
    // A Stop that has no input stops the run after its first firing.
    firings
        .repeat((), async |firings, ()| Ok(!is_raised(firings).await? && firings.actor.width("in") > 0))
        .await?;
    firings.actor.stop().await
}

/// The settings of a `test` or a `non_strict_test`.
struct Expectation {
    values: Vec<Value>,
    tolerance: f64,
    requires_all: bool,
}

impl Expectation {
    fn read(params: &Params) -> Result<Self> {
        Ok(Self {
            values: params.require("values")?,
            tolerance: params.get("tolerance")?.unwrap_or(1e-9),
            requires_all: params.get("require_all")?.unwrap_or(true),
        })
    }
}

/// Whether two values are equal, with numbers allowed to differ by `tolerance` at any depth.
pub fn is_close(got: &Value, wanted: &Value, tolerance: f64) -> bool {
    match (got, wanted, got.as_float().zip(wanted.as_float())) {
        (Value::Int(a), Value::Int(b), _) => a.abs_diff(*b) as f64 <= tolerance,
        (.., Some((a, b))) => a == b || (a - b).abs() <= tolerance || a.is_nan() && b.is_nan(),
        (Value::Table(a), Value::Table(b), _) => {
            a.iter().count() == b.iter().count()
                && a.iter().zip(b.iter()).all(|(a, b)| a.0 == b.0 && is_close(a.1, b.1, tolerance))
        }
        _ => got == wanted,
    }
}

/// The body of `test` if `is_strict`, and otherwise of `non_strict_test`.
///
/// A strict test reads an expected list as one value for each channel. A non-strict one skips absent values.
async fn test(mut firings: TypedFirings, expected: Expectation, is_strict: bool) -> Result<()> {
    let Expectation { values, tolerance, requires_all } = expected;
    let width = firings.actor.width("in");
    let count = values.len();
    // The number of firings for which every channel has brought its value.
    let seen = Rc::new(Cell::new(0));
    let seen_by_the_end = seen.clone();
    firings.actor.on_finish(move |finish| match seen_by_the_end.get() {
        seen if seen < count && requires_all => {
            finish.fail(format!("it got only {seen} of its {count} values"))
        }
        0 => finish.fail("it got no value"),
        _ => Ok(()),
    });
    ensure!(width == 1 || is_strict && width > 1, "`in` cannot have {width} channels");
    firings
        .repeat(0, async |firings, seen_before| {
            seen.set(*seen_before);
            let number = seen.get() + 1;
            let row = values.get(number - 1).map(|row| match row.as_table() {
                Some(list) if is_strict && list.fields().is_empty() => list.list(),
                _ => std::slice::from_ref(row),
            });
            for channel in 0..width {
                let got = firings.take_from("in", channel).await?;
                if !is_strict && firings.is_absent(&got) {
                    break;
                }
                seen.set(if channel + 1 == width { number } else { number - 1 });
                let Some(row) = row else { continue };
                let wanted = row.get(channel).filter(|_| row.len() == width).with_context(|| {
                    format!(
                        "expected value {number} must be a list with an item for each of the {width} channels"
                    )
                })?;
                let place = if width > 1 { format!(" on channel {channel}") } else { String::new() };
                ensure!(
                    is_close(&got, wanted, tolerance),
                    "value {number}{place} is {got}, but should be {wanted}"
                );
            }
            firings.fire().await?;
            firings.send("done", number >= count).await?;
            *seen_before = seen.get();
            Ok(true)
        })
        .await
}
