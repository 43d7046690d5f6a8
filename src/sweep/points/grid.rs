//! Parses `--vary`, and forms the grid of all combinations of its values.

use std::str::FromStr;

use anyhow::{Result, ensure};
use tryst_formats::Values;

use super::Settings;

const MOST_POINTS: usize = 100_000;

/// One `--vary`: a name, and the values to try for it.
#[derive(Clone)]
pub struct Axis {
    name: String,
    values: Vec<String>,
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, list) = text.split_once('=').ok_or("expected NAME=A,B,C or NAME=FIRST..LAST:STEP")?;
        let values = Values::parse(list, MOST_POINTS as u32)?.texts().collect();
        Ok(Self { name: name.trim().to_owned(), values })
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
