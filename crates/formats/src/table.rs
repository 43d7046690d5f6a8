//! A CSV file as the value of a parameter: a list of its rows, each of which is a table of its cells.

use tryst_common::mistake::Location;
use tryst_common::time_unit::TimeUnit;
use tryst_common::value::{Key, Table, Value};

use crate::cells;
use crate::sheet::Sheet;
use crate::source::{Loaded, Mistake, Source};

/// What a column of times may be called.
pub const TIME_COLUMNS: [&str; 3] = ["time", "t", "timestamp"];

/// The rows of a file, as a value.
pub struct Rows {
    pub value: Value,
    pub header: Location,
    /// The line of each row.
    pub lines: Vec<Location>,
    /// The rows' times, if the file gave them with a unit.
    pub converted_times: Vec<f64>,
}

impl Rows {
    /// `time_of` gives the time of one of the `rows`, which is from the sheet's column `time_column`.
    pub fn new(
        sheet: &Sheet,
        rows: Vec<Value>,
        time_column: Option<usize>,
        time_of: fn(&Value, &str) -> Option<f64>,
    ) -> Self {
        let has_unit = |&column: &usize| {
            let own_unit =
                |cells: &Vec<String>| cells.get(column).is_some_and(|cell| cells::seconds(cell).is_some());
            TimeUnit::named(&sheet.units[column]).is_some()
                || sheet.rows.iter().any(|(_, cells)| own_unit(cells))
        };
        let times =
            |column: usize| rows.iter().filter_map(|row| time_of(row, &sheet.columns[column])).collect();
        Self {
            converted_times: time_column.filter(has_unit).map(times).unwrap_or_default(),
            value: Value::list(rows),
            header: sheet.header.clone(),
            lines: sheet.rows.iter().map(|(at, _)| at.clone()).collect(),
        }
    }
}

/// Reads a file. Its times and rates are converted to the model's `unit`.
pub fn read(file: &Source, unit: TimeUnit) -> Loaded<Rows> {
    let sheet = Sheet::read_any(file)?;
    let mut rows = Vec::new();
    for (at, cells) in &sheet.rows {
        let named = cells.iter().zip(&sheet.columns).enumerate().filter(|(_, (_, name))| !name.is_empty());
        let fields = named.map(|(column, (cell, name))| {
            Ok((Key::from(&**name), read_cell(&sheet, at, column, cell, unit)?))
        });
        rows.push(fields.collect::<Loaded<Table>>()?.into());
    }
    refuse_stray_texts(&sheet, &rows)?;
    let time_column = sheet.columns.iter().position(|name| TIME_COLUMNS.contains(&&**name));
    Ok(Rows::new(&sheet, rows, time_column, |row, name| row.get(name)?.as_float()))
}

/// In a column that mostly has numbers, a text is a slip, or a row of totals or of units.
fn refuse_stray_texts(sheet: &Sheet, rows: &[Value]) -> Loaded<()> {
    for (column, name) in sheet.columns.iter().enumerate() {
        let values = || {
            rows.iter()
                .zip(&sheet.rows)
                .filter_map(|(row, (at, cells))| Some((row.get(name)?, at, &cells[column])))
        };
        let numbers = values().filter(|(value, ..)| value.as_float().is_some()).count();
        let stray = values().find(|(value, _, cell)| value.as_str().is_some() && !cell.starts_with('\''));
        if let Some((_, at, cell)) = stray.filter(|_| 2 * numbers > values().count()) {
            let hint = "mend it, delete the row, or put `'` before it to keep it as text";
            return Err(Mistake::at(
                at,
                format!("this row's `{name}` is `{cell}`, where most rows have a number; {hint}"),
            ));
        }
    }
    Ok(())
}

fn read_cell(sheet: &Sheet, at: &Location, column: usize, cell: &str, unit: TimeUnit) -> Loaded<Value> {
    if let Some(text) = cell.strip_prefix('\'') {
        return Ok(text.into());
    } else if cells::is_missing(cell) {
        return Ok(Value::Nil);
    } else if cells::is_error(cell) {
        let name = &sheet.columns[column];
        return Err(Mistake::at(
            at,
            format!("this row's `{name}` is `{cell}`; mend its formula, or leave the cell blank"),
        ));
    } else if let Some(time) = cells::time(cell, unit) {
        return Ok(time.into());
    } else if let Some(percentage) =
        cell.strip_suffix('%').map_or(Ok(None), |rest| sheet.number(at, rest.trim_end()))?
    {
        return Ok((percentage / 100.0).into());
    }
    let value = plain_value(sheet, at, cell)?;
    Ok(value
        .as_float()
        .and_then(|number| convert(number, &sheet.units[column], unit))
        .map_or(value, Value::Float))
}

/// Converts a number whose column has a unit of time, such as `min`, or of a rate, such as `per hour` or `cars/h`, to the
/// model's `unit`. It gives `None` for any other column.
pub fn convert(number: f64, column_unit: &str, unit: TimeUnit) -> Option<f64> {
    match column_unit.rsplit_once('/').or_else(|| column_unit.rsplit_once("per ")) {
        Some((_, "week")) => convert(number / 7.0, "/d", unit),
        Some((_, per)) => TimeUnit::named(per)
            .map(|per| per.convert(number, unit))
            .or_else(|| Some(number / unit.read(per)?)),
        None => Some(unit.convert(number, TimeUnit::named(column_unit)?)),
    }
}

/// Reads a cell as nil, a number, a boolean or else a string.
pub fn plain_value(sheet: &Sheet, at: &Location, cell: &str) -> Loaded<Value> {
    Ok(match sheet.number(at, cell)? {
        _ if cell.is_empty() => Value::Nil,
        Some(number) if number.is_finite() => Value::Float(number).as_int().map_or(number.into(), Value::Int),
        _ => cell.to_lowercase().parse().map_or(cell.into(), Value::Bool),
    })
}
