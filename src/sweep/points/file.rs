//! Reads the CSV file of `--points`, which has a column for each parameter and a row for each point.

use std::path::Path;

use anyhow::{Result, ensure};
use tryst_common::mistake::{self, Location};
use tryst_common::time_unit::TimeUnit;
use tryst_formats::convert;
use tryst_formats::sheet::{Sheet, plain_digits};
use tryst_formats::source::Source;

use super::{MAPPING, Settings};

/// A column with one of these names is taken for labels, whatever it holds.
const LABEL_COLUMNS: [&str; 7] = ["label", "name", "scenario", "variant", "case", "point", "design"];

/// Finds the column that names the rows. It is not a parameter's, and either has one of [`LABEL_COLUMNS`] as
/// its name or holds only words.
fn label_column(sheet: &Sheet, params: &[String]) -> Option<usize> {
    let others =
        || sheet.columns.iter().enumerate().filter(|(_, name)| !name.is_empty() && !params.contains(name));
    let is_word =
        |cell: &String| cell.starts_with(char::is_alphabetic) && cell.to_lowercase().parse::<bool>().is_err();
    let holds_words = |&(column, name): &(usize, &String)| {
        let is_misspelt_param = mistake::nearest(name, params.iter().map(String::as_str)).is_some();
        !is_misspelt_param && sheet.rows.iter().all(|(_, cells)| cells.get(column).is_some_and(is_word))
    };
    others()
        .find(|(_, name)| LABEL_COLUMNS.contains(&name.as_str()))
        .or_else(|| others().find(holds_words))
        .map(|(column, _)| column)
}

/// Returns each row's settings, and whether the file has labels. If so, the label is each row's first
/// setting. An empty cell gives an empty value, which leaves its parameter as the model has it.
pub fn read_rows(file: &str, params: &[&str], time_unit: Option<TimeUnit>) -> Result<(Vec<Settings>, bool)> {
    let source = Source::read(Path::new(""), file, &Location { file: file.into(), line: 0 })?;
    let lowered: Vec<_> = params.iter().chain(&[MAPPING]).map(|name| name.to_lowercase()).collect();
    let sheet = Sheet::read_narrow(&source, &lowered.iter().map(String::as_str).collect::<Vec<_>>())?;
    // The sheet has its headings in lower case. This gives back the model's spelling.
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
            } else if let Some(number) = sheet.number(at, cell)? {
                let converted = time_unit.and_then(|unit| convert(number, &sheet.units[position], unit));
                settings.push((
                    name(column),
                    converted.map_or_else(|| plain_digits(cell), |number| number.to_string()),
                ));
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
