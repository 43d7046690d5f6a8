//! The cost table, from TOML or from a spreadsheet.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::mapping::{Cost, FIRE_BEGIN, KNOWN_TERMS, Name, check_term};
use tryst_common::mistake::Location;
use tryst_common::value::{Key, Table, Value};

use super::builder::{Builder, LevelId};
use super::document::{Data, Item};
use super::mapping::check_term_name;
use super::sheet::Sheet;
use super::source::{Loaded, Mistake, Source};

/// What the column that names the events may be called.
const NAME_COLUMNS: [&str; 3] = ["event", "actor", "task"];

struct Row {
    name: String,
    /// A string is an expression.
    terms: Vec<(String, Value)>,
    at: Location,
}

/// A table's plain entries are its terms, and its tables lengthen the name.
fn toml_rows(name: &str, table: &Item, rows: &mut Vec<Row>) -> Loaded<()> {
    let mut terms = Vec::new();
    for entry in table.entries()? {
        match &entry.data {
            Data::Table(_) => toml_rows(&format!("{name}.{}", entry.key), entry, rows)?,
            Data::Plain(value) if !name.is_empty() => {
                check_term_name(&entry.key).map_err(|problem| entry.mistake(problem))?;
                terms.push((entry.key.clone(), value.clone()));
            }
            _ => return Err(entry.expected("a table such as { time = 2 }")),
        }
    }
    rows.extend((!terms.is_empty()).then(|| Row { name: name.to_owned(), terms, at: table.at.clone() }));
    Ok(())
}

/// Columns that are not known terms, such as notes, are passed over.
fn sheet_rows(file: &Source) -> Loaded<Vec<Row>> {
    let sheet = Sheet::read(file, &NAME_COLUMNS)?;
    sheet
        .columns
        .iter()
        .try_for_each(|column| check_term_name(column))
        .map_err(|problem| Mistake::at(&sheet.header, problem))?;
    let columns: Vec<_> = sheet
        .columns
        .iter()
        .enumerate()
        .filter(|(_, column)| KNOWN_TERMS.contains(&column.as_str()))
        .collect();
    if columns.is_empty() {
        return Err(Mistake::at(&sheet.header, "the table needs a column such as `time` or `energy`"));
    }
    let rows = sheet.rows.iter().map(|(at, cells)| {
        let filled = columns.iter().filter_map(|&(position, column)| {
            Some((column, cells.get(position).filter(|cell| !cell.is_empty())?))
        });
        let terms = filled.map(|(column, cell)| {
            Ok((column.clone(), sheet.number(at, cell)?.map_or_else(|| cell.as_str().into(), Value::Float)))
        });
        Ok(Row {
            name: cells.get(sheet.key).cloned().unwrap_or_default(),
            terms: terms.collect::<Loaded<_>>()?,
            at: at.clone(),
        })
    });
    rows.collect()
}

impl Builder<'_> {
    pub fn add_costs(&mut self, level: LevelId, file: &Source) -> Loaded<()> {
        let mut rows = Vec::new();
        match file.name.to_lowercase().ends_with(".toml") {
            true => toml_rows("", &Item::parse(file)?, &mut rows)?,
            false => rows = sheet_rows(file)?,
        }
        let mut seen = FxHashMap::default();
        for row in &rows {
            let refuse = |problem| Mistake::at(&row.at, problem);
            let (target, terms) =
                (self.target(level, &row.name).map_err(refuse)?, Arc::new(self.terms(row).map_err(refuse)?));
            let event = Name::from(target.event.unwrap_or(FIRE_BEGIN));
            let single = target
                .actors
                .iter()
                .map(|&actor| self.model.actor(actor))
                .filter(|_| target.groups.is_empty());
            let owners = target
                .groups
                .iter()
                .map(|&group| (group, None))
                .chain(single.map(|actor| (actor.group, Some(actor.index))));
            for (group, index) in owners.collect::<Vec<_>>() {
                if let Some(line) = seen.insert((group, index, event.clone()), row.at.line) {
                    return Err(refuse(format!("line {line} gives this event's cost already; keep one")));
                }
                self.model.costs.push(Cost {
                    group,
                    index,
                    event: event.clone(),
                    terms: terms.clone(),
                    declared: row.at.clone(),
                });
            }
        }
        Ok(())
    }

    fn terms(&mut self, row: &Row) -> Result<Table, String> {
        let terms = row.terms.iter().map(|(name, value)| {
            match value.as_str().map(|text| text.strip_prefix('=').unwrap_or(text)) {
                Some(expression) => {
                    self.scope.evaluator.check_cost(expression).map_err(|error| error.to_string())?;
                    Ok((Key::from(&**name), expression.into()))
                }
                None => check_term(name, value).map(|()| (Key::from(&**name), value.clone())),
            }
        });
        terms.collect()
    }
}
