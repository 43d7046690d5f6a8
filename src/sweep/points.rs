//! The points of a sweep: rows of a file, times a grid.

use std::ffi::OsString;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, ensure};
use tryst_common::hash;
use tryst_common::mistake::Location;
use tryst_common::time::seconds;
use tryst_common::wire::VERSION;

use crate::Loader;
use crate::load::sheet::{Sheet, plain_digits};
use crate::load::source::Source;
use crate::text::to_digits;

const MOST_POINTS: usize = 100_000;
/// Unless the model has a parameter of this name, it stands for the mapping file.
pub const MAPPING: &str = "mapping";

/// Each name with its value.
pub type Settings = Vec<(String, String)>;

pub struct Point {
    pub settings: Settings,
    /// For `tryst run`.
    pub arguments: Vec<OsString>,
    /// A hash of all that its results depend on but the seed; or why its model does not load.
    pub key: Result<String, String>,
}

#[derive(Clone)]
pub struct Axis {
    pub name: String,
    values: Vec<String>,
}

fn range(text: &str) -> Option<Result<Vec<String>, String>> {
    let (bounds, step) = text.split_once(':').unwrap_or((text, "1"));
    let number = |text: &str| text.trim().parse::<f64>().ok().or_else(|| seconds(text));
    let (first, last, step) = bounds
        .split_once("..")
        .and_then(|(first, last)| Some((number(first)?, number(last)?, number(step)?)))?;
    let steps = (last - first) / step + 1e-9;
    Some(match (0.0..MOST_POINTS as f64).contains(&steps) {
        true => {
            Ok((0..=steps as u32).map(|n| to_digits(first + f64::from(n) * step, 13).to_string()).collect())
        }
        false => Err(format!("the steps of `{text}` must reach its end, in at most {MOST_POINTS}")),
    })
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, list) = text.split_once('=').ok_or("expected NAME=A,B,C or NAME=FIRST..LAST:STEP")?;
        let mut depth = 0;
        let values = list.split(|c| {
            depth += i32::from("[{(".contains(c)) - i32::from("]})".contains(c));
            c == ',' && depth == 0
        });
        let values = values.map(|value| range(value).unwrap_or_else(|| Ok(vec![value.trim().to_owned()])));
        Ok(Self { name: name.trim().to_owned(), values: values.collect::<Result<Vec<_>, _>>()?.concat() })
    }
}

/// Its columns are named for the model's parameters. An empty cell leaves one as it is.
pub fn read_rows(file: &str, params: &[&str]) -> Result<Vec<Settings>> {
    let source = Source::read(Path::new(""), file, &Location { file: file.into(), line: 0 })?;
    let lowered: Vec<_> = params.iter().chain(&[MAPPING]).map(|name| name.to_lowercase()).collect();
    let sheet = Sheet::read_narrow(&source, &lowered.iter().map(String::as_str).collect::<Vec<_>>())?;
    let name = |column: &String| {
        lowered
            .iter()
            .position(|name| name == column)
            .and_then(|known| params.get(known))
            .map_or(column.clone(), ToString::to_string)
    };
    let row = |(at, cells): &(Location, Vec<String>)| {
        let given = sheet
            .columns
            .iter()
            .zip(cells.iter().map(String::as_str).chain(std::iter::repeat("")))
            .filter(|(column, _)| !column.is_empty());
        let truth = |cell: &str| {
            cell.to_lowercase().parse::<bool>().map_or(cell.to_owned(), |truth| truth.to_string())
        };
        given
            .map(|(column, cell)| {
                Ok((
                    name(column),
                    if sheet.number(at, cell)?.is_some() { plain_digits(cell) } else { truth(cell) },
                ))
            })
            .collect()
    };
    ensure!(!sheet.rows.is_empty(), "`{file}` has no rows below its header");
    sheet.rows.iter().map(row).collect()
}

/// The last axis varies fastest.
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
        rows = rows
            .iter()
            .flat_map(|row| {
                values.iter().map(move |value| [&row[..], &[(name.clone(), value.clone())]].concat())
            })
            .collect();
    }
    Ok(rows)
}

impl Point {
    /// `base` and `arguments` are the model as the command line gives it.
    pub fn new(mut base: Loader, mut arguments: Vec<OsString>, settings: Settings, params: &[&str]) -> Self {
        for (name, value) in settings.iter().filter(|(_, value)| !value.is_empty()) {
            let is_mapping = name == MAPPING && !params.contains(&MAPPING);
            base = if is_mapping { base.mapping(value) } else { base.set(name, value) };
            arguments.push(
                if is_mapping { format!("--mapping={value}") } else { format!("--set={name}={value}") }
                    .into(),
            );
        }
        let key = base.seed(0).freeze().map_err(|mistake| mistake.to_string()).map(|(_, frozen)| {
            format!(
                "{:016x}",
                hash::named(hash::named(0, VERSION), serde_json::to_vec(&frozen).expect("it is plain data"))
            )
        });
        Self { settings, arguments, key }
    }

    pub fn label(settings: &[(String, String)]) -> String {
        settings.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }
}
