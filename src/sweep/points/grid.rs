//! Parses `--vary`, and forms the grid of all combinations of its values.

use std::str::FromStr;

use anyhow::{Result, ensure};
use tryst_common::text::to_digits;
use tryst_common::time_unit::TimeUnit;

use super::Settings;

const MOST_POINTS: usize = 100_000;

/// One `--vary`: a name, and the values to try for it.
#[derive(Clone)]
pub struct Axis {
    name: String,
    values: Vec<String>,
}

/// Expands `FIRST..LAST` or `FIRST..LAST:STEP`. `None` if the text is not a range.
fn range(text: &str) -> Option<Result<Vec<String>, String>> {
    let (bounds, step) = text.split_once(':').unwrap_or((text, "1"));
    // The values keep the unit of the first bound that has one, and the model converts them to its own.
    let unit_of =
        |bound: &str| TimeUnit::named(bound.trim().trim_start_matches(|c: char| !c.is_alphabetic()));
    let unit = bounds.split("..").chain([step]).find_map(unit_of);
    let symbol = unit.map_or("", TimeUnit::symbol);
    let number = |text: &str| text.trim().parse::<f64>().ok().or_else(|| unit?.read(text));
    let (first, last, step) = bounds
        .split_once("..")
        .and_then(|(first, last)| Some((number(first)?, number(last)?, number(step)?)))?;
    // The small addition keeps rounding from losing the last value.
    let steps = (last - first) / step + 1e-9;
    Some(match (0.0..MOST_POINTS as f64).contains(&steps) {
        true => Ok((0..=steps as u32)
            .map(|n| format!("{}{symbol}", to_digits(first + f64::from(n) * step, 13)))
            .collect()),
        false => Err(format!("the steps of `{text}` must reach its end, in at most {MOST_POINTS}")),
    })
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, list) = text.split_once('=').ok_or("expected NAME=A,B,C or NAME=FIRST..LAST:STEP")?;
        // Split only at commas outside brackets, since a value may be a list or a table.
        let mut depth = 0;
        let values = list.split(|c| {
            depth += i32::from("[{(".contains(c)) - i32::from("]})".contains(c));
            c == ',' && depth == 0
        });
        let values = values.map(|value| range(value).unwrap_or_else(|| Ok(vec![value.trim().to_owned()])));
        Ok(Self { name: name.trim().to_owned(), values: values.collect::<Result<Vec<_>, _>>()?.concat() })
    }
}

/// Combines each row with each value of each axis. The last axis varies fastest.
pub fn cross(mut rows: Vec<Settings>, axes: &[Axis]) -> Result<Vec<Settings>> {
    for Axis { name, values } in axes {
        ensure!(
            rows.len().saturating_mul(values.len()) <= MOST_POINTS,
            "a sweep may have at most {MOST_POINTS} points"
        );
        ensure!(
            rows[0].iter().all(|(known, _)| known != name),
            "`{name}` is varied twice; list all its values in one --vary"
        );
        let mut longer = Vec::new();
        for row in &rows {
            for value in values {
                let mut row = row.clone();
                row.push((name.clone(), value.clone()));
                longer.push(row);
            }
        }
        rows = longer;
    }
    Ok(rows)
}
