//! The syntax of a cost table, which gives events their time, energy and other terms. It may be TOML or CSV.

use tryst_common::mapping::KNOWN_TERMS;
use tryst_common::mistake::Location;
use tryst_common::time_unit::TimeUnit;
use tryst_common::value::Value;

use crate::document::{Data, Item};
use crate::mapping::check_term_name;
use crate::sheet::Sheet;
use crate::source::{Loaded, Mistake, Source};
use crate::table::convert;

/// What the column that names the events may be called.
const NAME_COLUMNS: [&str; 3] = ["event", "actor", "task"];

/// The cost of one event, as it is written.
pub struct CostRow {
    /// The name of an actor or an event, such as `task[2].RUN`.
    pub name: String,
    /// Each term's name and value. A value that is a string is an expression.
    pub terms: Vec<(String, Value)>,
    pub at: Location,
}

/// The columns of a sheet are converted to the model's `time_unit`, if it names one.
pub fn read(file: &Source, time_unit: Option<TimeUnit>) -> Loaded<Vec<CostRow>> {
    if !file.name.to_lowercase().ends_with(".toml") {
        return read_sheet(file, time_unit);
    }
    let mut rows = Vec::new();
    read_table("", &Item::parse(file)?, &mut rows)?;
    Ok(rows)
}

/// Adds the row for a TOML table, whose plain entries are the terms. A table inside it adds its key to the
/// `name`.
fn read_table(name: &str, table: &Item, rows: &mut Vec<CostRow>) -> Loaded<()> {
    let mut terms = Vec::new();
    for entry in table.entries()? {
        match &entry.data {
            Data::Table(_) => read_table(&format!("{name}.{}", entry.key), entry, rows)?,
            Data::Plain(value) if !name.is_empty() => {
                check_term_name(&entry.key).map_err(|problem| entry.mistake(problem))?;
                terms.push((entry.key.clone(), value.clone()));
            }
            _ => return Err(entry.expected("a table such as { time = 2 }")),
        }
    }
    if !terms.is_empty() {
        rows.push(CostRow { name: name.to_owned(), terms, at: table.at.clone() });
    }
    Ok(())
}

/// Reads the columns that are known terms. Others, such as a column of notes, are ignored.
fn read_sheet(file: &Source, time_unit: Option<TimeUnit>) -> Loaded<Vec<CostRow>> {
    let sheet = Sheet::read(file, &NAME_COLUMNS)?;
    for column in &sheet.columns {
        check_term_name(column).map_err(|problem| Mistake::at(&sheet.header, problem))?;
    }
    let is_term = |column: &String| KNOWN_TERMS.contains(&column.as_str());
    if !sheet.columns.iter().any(is_term) {
        return Err(Mistake::at(&sheet.header, "the table needs a column such as `time` or `energy`"));
    }
    let mut rows = Vec::new();
    for (at, cells) in &sheet.rows {
        let mut terms = Vec::new();
        for ((column, column_unit), cell) in sheet.columns.iter().zip(&sheet.units).zip(cells) {
            if is_term(column) && !cell.is_empty() {
                let converted = |number| convert(number, column_unit, time_unit?);
                let value = match (sheet.number(at, cell)?, converted(1.0)) {
                    (Some(number), _) => converted(number).unwrap_or(number).into(),
                    (None, Some(factor)) if TimeUnit::SECOND.read(cell).is_none() => {
                        format!("({}) * {factor:?}", cell.trim_start_matches('=')).into()
                    }
                    (None, _) => cell.as_str().into(),
                };
                terms.push((column.clone(), value));
            }
        }
        rows.push(CostRow { name: cells.get(sheet.key).cloned().unwrap_or_default(), terms, at: at.clone() });
    }
    Ok(rows)
}
