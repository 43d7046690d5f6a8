//! Reads CSV as spreadsheets save it: with any of four separators, titles above the header, and decimal
//! commas.

use std::borrow::Cow;

use csv::{ReaderBuilder, Trim};
use rustc_hash::FxHashSet;
use tryst_common::mistake::{self, Location};

use crate::cells;
use crate::source::{Loaded, Mistake, Source};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// The line that a row starts on, and its cells.
pub type Row = (Location, Vec<String>);

/// The columns and rows of a CSV file.
pub struct Sheet {
    /// Where the header row is.
    pub header: Location,
    /// The name of each column, in lower case and without a unit in brackets.
    pub columns: Vec<String>,
    /// The position of the key column, whose name identified the header.
    pub key: usize,
    /// For each column, the unit in brackets after its name, such as `ms`. It is empty if there is none.
    pub units: Vec<String>,
    /// The cells of each row below the header. Empty rows and comments are left out.
    pub rows: Vec<Row>,
    /// Whether some cell has a decimal comma. A point in another cell may then group thousands.
    has_decimal_commas: bool,
    separator: u8,
}

impl Sheet {
    /// Reads a sheet of two or more columns, one of which has a name among `keys`.
    ///
    /// The header is the first row that fits this with some separator, so any title above it is skipped.
    pub(crate) fn read(file: &Source, keys: &[&str]) -> Loaded<Self> {
        Self::read_at_least(file, keys, 2)
    }

    /// Reads a sheet that may have only one column. Its header is the first row that has a cell among `keys`.
    pub fn read_narrow(file: &Source, keys: &[&str]) -> Loaded<Self> {
        Self::read_at_least(file, keys, 1)
    }

    fn read_at_least(file: &Source, keys: &[&str], least_columns: usize) -> Loaded<Self> {
        let file = &*with_line_feeds(file);
        let readings = SEPARATORS
            .into_iter()
            .filter_map(|separator| Self::read_with(file, keys, separator, least_columns));
        let Some(sheet) = readings.min_by_key(|sheet| sheet.header.line) else {
            let names = mistake::list(keys.iter().copied());
            return Err(Mistake::at(&file.line(1), format!("found no header; name one column {names}")));
        };
        sheet.check_shape()?;
        Ok(sheet)
    }

    /// Tries one separator. Returns `None` if no row is a header with it.
    fn read_with(file: &Source, keys: &[&str], separator: u8, least_columns: usize) -> Option<Self> {
        let mut rows = split_rows(file, separator);
        let (header, key) = rows.find_map(|(at, cells)| {
            let key = keys.iter().find_map(|key| cells.iter().position(|cell| column_name(cell) == *key))?;
            (named_columns(&cells) >= least_columns).then_some(((at, cells), key))
        })?;
        Some(Self::new(header, key, rows, separator))
    }

    /// Reads a sheet whose columns may have any names.
    ///
    /// Its header is the last of the widest rows above the first that has a figure. A comma separates only if nothing else
    /// does, since it is also found in titles and numbers.
    pub(crate) fn read_any(file: &Source) -> Loaded<Self> {
        let file = &*with_line_feeds(file);
        let read = |separator, least_columns| {
            let mut rows: Vec<_> = split_rows(file, separator).filter(|(_, cells)| has_data(cells)).collect();
            let width = |row: &usize| named_columns(&rows[*row].1);
            let first_widest = || (0..rows.len()).rev().max_by_key(width);
            let first_figure = rows.iter().position(|(_, cells)| cells.iter().any(|cell| is_figure(cell)));
            let above = first_figure.and_then(|first| (0..first).max_by_key(width));
            let header = above
                .filter(|row| width(row) >= least_columns)
                .or_else(|| first_widest().filter(|_| above.is_none() || separator != b','))?;
            let divided = rows[header..].iter().filter(|(_, cells)| cells.len() >= least_columns).count();
            let fits = width(&header) >= least_columns && 2 * divided > rows.len() - header;
            let below = rows.split_off(header + 1);
            Some(Self::new(rows.pop().filter(|_| fits)?, 0, below.into_iter(), separator))
        };
        let sheet =
            SEPARATORS.into_iter().rev().find_map(|separator| read(separator, 2)).or_else(|| read(b'\t', 1));
        let sheet =
            sheet.filter(|sheet| !sheet.rows.is_empty() && !sheet.columns.iter().all(|name| is_figure(name)));
        let problem = "found no table; it needs a row that names its columns, and rows below that";
        let sheet = sheet.ok_or_else(|| Mistake::at(&file.line(1), problem))?;
        sheet.check_shape()?;
        Ok(sheet)
    }

    fn new((header, names): Row, key: usize, below: impl Iterator<Item = Row>, separator: u8) -> Self {
        let rows: Vec<_> = below.filter(|(_, cells)| has_data(cells)).collect();
        let has_decimal_commas =
            rows.iter().flat_map(|(_, cells)| cells).any(|cell| digits_around(cell, ',').is_some());
        let columns = names.iter().map(|cell| column_name(cell)).collect();
        let units = names.iter().map(|cell| column_unit(cell)).collect();
        Self { header, columns, key, units, rows, has_decimal_commas, separator }
    }

    /// Refuses two columns of one name, and a row that is wider than the header.
    fn check_shape(&self) -> Loaded<()> {
        let mut seen = FxHashSet::default();
        for column in &self.columns {
            if !column.is_empty() && !seen.insert(column) {
                return Err(Mistake::at(&self.header, format!("two columns are named `{column}`")));
            }
        }
        for (at, cells) in &self.rows {
            if cells.iter().skip(self.columns.len()).any(|cell| !cell.is_empty()) {
                let problem =
                    "this row has more cells than the header; put quotes around a cell that has a comma";
                return Err(Mistake::at(at, problem));
            }
        }
        Ok(())
    }

    /// The number in a cell of the row `at`, or `None` if the cell is not a number.
    ///
    /// A cell such as `1,200` is a mistake if the sheet does not show whether it means 1.2 or 1200.
    pub fn number(&self, at: &Location, cell: &str) -> Loaded<Option<f64>> {
        let could_group_thousands = |mark| {
            digits_around(cell, mark)
                .is_some_and(|(whole, rest)| rest.len() == 3 && whole.len() <= 3 && whole != "0")
        };
        // Spreadsheets separate cells with `;` where the comma is decimal.
        let is_ambiguous = (could_group_thousands(',') && self.separator != b';')
            || (could_group_thousands('.') && self.has_decimal_commas);
        if is_ambiguous {
            let hint = "save the sheet without thousands separators, with `.` for decimals";
            return Err(Mistake::at(at, format!("`{cell}` could have decimals or thousands; {hint}")));
        }
        if has_thousands_and_decimals(cell) {
            let hint = "save the sheet without thousands separators";
            return Err(Mistake::at(at, format!("`{cell}` groups thousands; {hint}")));
        }
        Ok(plain_digits(cell).parse().ok())
    }
}

/// Some spreadsheets on a Mac end lines with a carriage return alone.
fn with_line_feeds(file: &Source) -> Cow<'_, Source> {
    match file.text.contains('\n') {
        true => Cow::Borrowed(file),
        false => Cow::Owned(Source::new(&file.name, file.text.replace('\r', "\n"))),
    }
}

fn named_columns(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !column_name(cell).is_empty()).count()
}

/// Whether a cell is a number, a time or a spreadsheet's error, and so no part of a header.
fn is_figure(cell: &str) -> bool {
    let is_number = cell.contains(|c: char| c.is_ascii_digit()) && plain_digits(cell).parse::<f64>().is_ok();
    is_number || cells::seconds(cell).is_some() || cells::is_error(cell)
}

/// The trimmed cells of each row, with the line that the row starts on.
fn split_rows(file: &Source, separator: u8) -> impl Iterator<Item = Row> {
    let text = file.text.as_bytes();
    let reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text);
    reader.into_records().map_while(Result::ok).map(move |record| {
        // A record's position is where the last one ended, before any line breaks between them.
        let from = record.position().map_or(0, |position| position.byte() as usize);
        let start = from + text[from..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        (file.locate(start), record.iter().map(|cell| cell.trim().to_owned()).collect())
    })
}

/// Whether a row is neither empty nor a comment. A comment needs a space after its `#`, since `#N/A` and `#3`
/// are data.
fn has_data(cells: &[String]) -> bool {
    cells.iter().find(|cell| !cell.is_empty()).is_some_and(|first| !first.starts_with("# "))
}

/// The `time` of a header cell such as `Time (ms)`.
fn column_name(cell: &str) -> String {
    cell.split(['(', '[', '（']).next().unwrap_or_default().trim().to_lowercase()
}

/// The `ms` of a header cell such as `Time (ms)`.
fn column_unit(cell: &str) -> String {
    cell.split(['(', '[', '（', '）', ']', ')']).nth(1).unwrap_or_default().trim().to_lowercase()
}

/// The digits before and after a mark, if the cell holds nothing else but a minus sign.
fn digits_around(cell: &str, mark: char) -> Option<(&str, &str)> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    cell.split_once(mark).filter(|(whole, rest)| is_digits(whole.trim_start_matches('-')) && is_digits(rest))
}

/// Rewrites a number from a cell as Rust and TOML write it. A decimal comma becomes a point, and non-breaking
/// spaces, which can only group thousands, are dropped.
pub fn plain_digits(cell: &str) -> String {
    let ungrouped = cell.replace(['\u{a0}', '\u{202f}'], "");
    if digits_around(&ungrouped, ',').is_some() { ungrouped.replace(',', ".") } else { ungrouped }
}

/// Whether a cell is a number such as `1,200.5` or `1.200,5`.
fn has_thousands_and_decimals(cell: &str) -> bool {
    [(',', '.'), ('.', ',')].into_iter().any(|(grouping, decimal)| {
        cell.rsplit_once(grouping).is_some_and(|(_, rest)| rest.find(decimal) == Some(3))
            && digits_around(&cell.replace(grouping, ""), decimal).is_some()
    })
}
