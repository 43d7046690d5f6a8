//! The points of a sweep: rows of a file, times a grid.

mod program;

use std::ffi::OsString;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, ensure};
use tryst_common::mistake::Location;
use tryst_common::text::to_digits;
use tryst_common::time::seconds;
use tryst_common::{hash, mistake};
use tryst_formats::sheet::{Sheet, plain_digits};
use tryst_formats::source::Source;

use crate::Loader;

const MOST_POINTS: usize = 100_000;
/// Unless the model has a parameter of this name, it stands for the mapping file.
pub const MAPPING: &str = "mapping";

/// Each name with its value.
pub type Settings = Vec<(String, String)>;

pub struct Point {
    pub settings: Settings,
    /// Whether the model takes each setting as a number or a truth value, and not as text.
    pub is_numeric: Vec<bool>,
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

/// What a column of labels may be called whatever it holds.
const LABEL_COLUMNS: [&str; 7] = ["label", "name", "scenario", "variant", "case", "point", "design"];

/// The column that names the rows: one that is no parameter, and is called as labels are or holds only words.
fn label_column(sheet: &Sheet, params: &[String]) -> Option<usize> {
    let others =
        || sheet.columns.iter().enumerate().filter(|(_, name)| !name.is_empty() && !params.contains(name));
    let is_word =
        |cell: &String| cell.starts_with(char::is_alphabetic) && cell.to_lowercase().parse::<bool>().is_err();
    let holds_words = |&(column, name): &(usize, &String)| {
        let is_slip = mistake::nearest(name, params.iter().map(String::as_str)).is_some();
        !is_slip && sheet.rows.iter().all(|(_, cells)| cells.get(column).is_some_and(is_word))
    };
    others()
        .find(|(_, name)| LABEL_COLUMNS.contains(&name.as_str()))
        .or_else(|| others().find(holds_words))
        .map(|(column, _)| column)
}

/// Its columns are named for the model's parameters. An empty cell leaves one as it is. If it has
/// labels, which it says, each is its row's first setting.
pub fn read_rows(file: &str, params: &[&str]) -> Result<(Vec<Settings>, bool)> {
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
    let label = label_column(&sheet, &lowered);
    let row = |(at, cells): &(Location, Vec<String>)| {
        let mut settings = Settings::new();
        for (position, column) in sheet.columns.iter().enumerate().filter(|(_, column)| !column.is_empty()) {
            let cell = cells.get(position).map_or("", String::as_str);
            if label == Some(position) {
                settings.insert(0, (column.clone(), cell.to_owned()));
            } else if sheet.number(at, cell)?.is_some() {
                settings.push((name(column), plain_digits(cell)));
            } else {
                let truth = cell.to_lowercase().parse::<bool>();
                settings.push((name(column), truth.map_or(cell.to_owned(), |truth| truth.to_string())));
            }
        }
        Ok(settings)
    };
    ensure!(!sheet.rows.is_empty(), "`{file}` has no rows below its header");
    Ok((sheet.rows.iter().map(row).collect::<Result<_>>()?, label.is_some()))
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
        let is_applied = |(name, value): &&(String, String)| {
            !value.is_empty() && (name == MAPPING || params.contains(&&**name))
        };
        for (name, value) in settings.iter().filter(is_applied) {
            let is_mapping = name == MAPPING && !params.contains(&MAPPING);
            base = if is_mapping { base.mapping(value) } else { base.set(name, value) };
            arguments.push(
                if is_mapping { format!("--mapping={value}") } else { format!("--set={name}={value}") }
                    .into(),
            );
        }
        let loaded = base.seed(0).freeze().map_err(|mistake| mistake.to_string());
        let takes_as_number = |(name, _): &(String, String)| {
            let value = loaded.as_ref().ok().and_then(|(model, _)| model.spec.params.get(name));
            value.is_some_and(|value| value.as_str().is_none())
        };
        let is_numeric = settings.iter().map(takes_as_number).collect();
        let key = loaded.map(|(_, frozen)| {
            let files = serde_json::to_vec(&frozen).expect("it is plain data");
            format!("{:016x}", hash::named(*program::FINGERPRINT, files))
        });
        Self { settings, is_numeric, arguments, key }
    }

    pub fn label(settings: &[(String, String)]) -> String {
        settings.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }
}
