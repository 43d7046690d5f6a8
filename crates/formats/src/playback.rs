//! The file of a `player` actor: CSV with a column of times, and the values to send at each.

use tryst_common::mistake::Location;
use tryst_common::time::seconds;
use tryst_common::value::{Key, Table, Value};

use crate::sheet::Sheet;
use crate::source::{Loaded, Mistake, Source};

/// What the column of times may be called.
const TIME_COLUMNS: [&str; 3] = ["time", "t", "timestamp"];

/// Reads the file as a list of `[time, value]`. With several columns beside the time, each value is a table
/// of them.
pub fn read(file: &Source) -> Loaded<Value> {
    let sheet = Sheet::read(file, &TIME_COLUMNS)?;
    let value_columns: Vec<_> = (0..sheet.columns.len())
        .filter(|&column| column != sheet.key && !sheet.columns[column].is_empty())
        .collect();
    let mut rows = Vec::new();
    let mut time = 0.0;
    for (at, cells) in &sheet.rows {
        let cell = |column: usize| cells.get(column).map_or("", String::as_str);
        time = read_time(&sheet, at, cell(sheet.key), time)?;
        let value = if let [only] = value_columns[..] {
            read_value(&sheet, at, cell(only))?
        } else {
            let field = |&column: &usize| {
                Ok((Key::from(&*sheet.columns[column]), read_value(&sheet, at, cell(column))?))
            };
            value_columns.iter().map(field).collect::<Loaded<Table>>()?.into()
        };
        rows.push(Value::list([time.into(), value]));
    }
    Ok(Value::list(rows))
}

/// Reads a row's time, which must not be before the `previous` row's. A bare number is in the header's unit.
fn read_time(sheet: &Sheet, at: &Location, cell: &str, previous: f64) -> Loaded<f64> {
    let time = match sheet.number(at, cell)? {
        Some(number) => seconds(&format!("{number} {}", sheet.key_unit)).or(Some(number)),
        None => seconds(&cell.replace(',', ".")).or_else(|| clock_time(cell)),
    };
    let hint = match time.filter(|time| time.is_finite()) {
        Some(time) if time >= previous => return Ok(time),
        Some(_) => "times start from 0 and never fall, so sort the rows",
        None => "write a number, `2.5ms` or `0:01:30`",
    };
    Err(Mistake::at(at, format!("`{cell}` cannot be this row's time; {hint}")))
}

/// The seconds in a time of hours and minutes, such as `1:30` or `0:01:30.5`.
fn clock_time(cell: &str) -> Option<f64> {
    let parts: Vec<f64> =
        cell.split(':').map(|part| part.replace(',', ".").parse().ok()).collect::<Option<_>>()?;
    match parts[..] {
        [hours, minutes] => Some(3600.0 * hours + 60.0 * minutes),
        [hours, minutes, seconds] => Some(3600.0 * hours + 60.0 * minutes + seconds),
        _ => None,
    }
}

/// Reads a cell as nil, a number, a boolean or else a string.
fn read_value(sheet: &Sheet, at: &Location, cell: &str) -> Loaded<Value> {
    Ok(match sheet.number(at, cell)? {
        _ if cell.is_empty() => Value::Nil,
        Some(number) if number.is_finite() => Value::Float(number).as_int().map_or(number.into(), Value::Int),
        _ => cell.to_lowercase().parse().map_or(cell.into(), Value::Bool),
    })
}
