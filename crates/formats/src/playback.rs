//! The file of a `player` actor: CSV with a column of times, and the values to send at each.

use tryst_common::mistake::Location;
use tryst_common::time_unit::TimeUnit;
use tryst_common::value::{Key, Table, Value};

use crate::cells;
use crate::sheet::Sheet;
use crate::source::{Loaded, Mistake, Source};
use crate::table::{Rows, TIME_COLUMNS, convert, plain_value};

/// Reads the file as a list of `[time, value]`. With several columns beside the time, each value is a table
/// of them. Those columns are converted only to a `time_unit` that the model names.
pub fn read(file: &Source, time_unit: Option<TimeUnit>) -> Loaded<Rows> {
    let sheet = Sheet::read(file, &TIME_COLUMNS)?;
    let value_columns: Vec<_> = (0..sheet.columns.len())
        .filter(|&column| column != sheet.key && !sheet.columns[column].is_empty())
        .collect();
    let mut rows = Vec::new();
    let mut time = 0.0;
    for (at, cells) in &sheet.rows {
        let cell = |column: usize| cells.get(column).map_or("", String::as_str);
        let read_value = |column: usize| {
            let value = plain_value(&sheet, at, cell(column))?;
            let converted = || convert(value.as_float()?, &sheet.units[column], time_unit?);
            Ok(converted().map_or(value, Value::Float))
        };
        time = read_time(&sheet, at, cell(sheet.key), time, time_unit.unwrap_or_default())?;
        let value = if let [only] = value_columns[..] {
            read_value(only)?
        } else {
            let field = |&column: &usize| Ok((Key::from(&*sheet.columns[column]), read_value(column)?));
            value_columns.iter().map(field).collect::<Loaded<Table>>()?.into()
        };
        rows.push(Value::list([time.into(), value]));
    }
    Ok(Rows::new(&sheet, rows, Some(sheet.key), |row, _| row.as_table()?.at(1)?.as_float()))
}

/// Reads a row's time, which must not be before the `previous` row's. A bare number is in the header's unit.
fn read_time(sheet: &Sheet, at: &Location, cell: &str, previous: f64, unit: TimeUnit) -> Loaded<f64> {
    let time = match sheet.number(at, cell)? {
        Some(number) => convert(number, &sheet.units[sheet.key], unit).or(Some(number)),
        None => cells::time(cell, unit),
    };
    let hint = match time.filter(|time| time.is_finite()) {
        Some(time) if time >= previous => return Ok(time),
        Some(_) => "times start from 0 and never fall, so sort the rows",
        None => "write a number, `2.5ms`, `0:01:30` or `6:00 AM`",
    };
    Err(Mistake::at(at, format!("`{cell}` cannot be this row's time; {hint}")))
}
