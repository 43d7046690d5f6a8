//! A table as a spreadsheet saves it.

use csv::{ReaderBuilder, Trim};
use rustc_hash::FxHashSet;
use tryst_common::mistake::{self, Location};

use super::source::{Loaded, Mistake, Source};

pub struct Sheet {
    pub header: Location,
    /// In lower case, and without a unit in brackets.
    pub columns: Vec<String>,
    /// The position of the column that the header was found by.
    pub key: usize,
    /// What that column has in brackets.
    pub key_unit: String,
    /// Those below the header that are neither empty nor comments.
    pub rows: Vec<(Location, Vec<String>)>,
    /// Commas are decimal here, so a point may group thousands.
    has_decimal_commas: bool,
    separator: u8,
}

/// The digits before and after a mark, if that is all that a cell has.
fn around(cell: &str, mark: char) -> Option<(&str, &str)> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    cell.split_once(mark).filter(|(whole, rest)| is_digits(whole.trim_start_matches('-')) && is_digits(rest))
}

/// A number's cell as Rust and TOML write it. Non-breaking spaces can only group thousands.
pub fn plain_digits(cell: &str) -> String {
    let ungrouped = cell.replace(['\u{a0}', '\u{202f}'], "");
    if around(&ungrouped, ',').is_some() { ungrouped.replace(',', ".") } else { ungrouped }
}

/// As `1,200.5` and `1.200,5`.
fn has_both_marks(cell: &str) -> bool {
    [(',', '.'), ('.', ',')].into_iter().any(|(grouping, decimal)| {
        cell.rsplit_once(grouping).is_some_and(|(_, rest)| rest.find(decimal) == Some(3))
            && around(&cell.replace(grouping, ""), decimal).is_some()
    })
}

impl Sheet {
    /// The header is the first row of several cells in which one is among `keys`. That also shows the separator.
    pub fn read(file: &Source, keys: &[&str]) -> Loaded<Self> {
        Self::read_at_least(file, keys, 2)
    }

    /// It may also have a single column.
    pub fn read_narrow(file: &Source, keys: &[&str]) -> Loaded<Self> {
        Self::read_at_least(file, keys, 1)
    }

    fn read_at_least(file: &Source, keys: &[&str], columns: usize) -> Loaded<Self> {
        // Some spreadsheets on a Mac end lines with a carriage return alone.
        let mended =
            (!file.text.contains('\n')).then(|| Source::new(&file.name, file.text.replace('\r', "\n")));
        let file = mended.as_ref().unwrap_or(file);
        let found = [b',', b';', b'\t', b'|']
            .into_iter()
            .filter_map(|separator| Self::read_with(file, keys, separator, columns));
        let missing = || {
            Mistake::at(
                &file.line(1),
                format!("found no header; name one column {}", mistake::list(keys.iter().copied())),
            )
        };
        let sheet = found.min_by_key(|sheet| sheet.header.line).ok_or_else(missing)?;
        let mut seen = FxHashSet::default();
        if let Some(twice) = sheet.columns.iter().find(|column| !column.is_empty() && !seen.insert(*column)) {
            return Err(Mistake::at(&sheet.header, format!("two columns are named `{twice}`")));
        }
        match sheet
            .rows
            .iter()
            .find(|(_, cells)| cells.iter().skip(sheet.columns.len()).any(|cell| !cell.is_empty()))
        {
            Some((at, _)) => Err(Mistake::at(
                at,
                "this row has more cells than the header; put quotes around a cell that has a comma",
            )),
            None => Ok(sheet),
        }
    }

    fn read_with(file: &Source, keys: &[&str], separator: u8, least: usize) -> Option<Self> {
        let text = file.text.as_bytes();
        let reader = ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .from_reader(text);
        let mut rows = reader.into_records().map_while(Result::ok).map(|record| {
            // A record's position is where the last one ended, before any line breaks between them.
            let from = record.position().map_or(0, |position| position.byte() as usize);
            let start = from + text[from..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            (file.locate(start), record.iter().map(|cell| cell.trim().to_owned()).collect::<Vec<_>>())
        });
        let plain = |cell: &String| cell.split(['(', '[']).next().unwrap_or_default().trim().to_lowercase();
        let (header, columns, key, key_unit) = rows.find_map(|(at, cells)| {
            let columns: Vec<_> = cells.iter().map(plain).collect();
            let key = keys.iter().find_map(|key| columns.iter().position(|column| column == key))?;
            (columns.iter().filter(|column| !column.is_empty()).count() >= least).then(|| {
                let unit =
                    cells[key].split(['(', '[', ']', ')']).nth(1).unwrap_or_default().trim().to_lowercase();
                (at, columns, key, unit)
            })
        })?;
        let rows: Vec<_> = rows
            .filter(|(_, cells)| {
                // A remark needs its space, since `#N/A` and `#3` are data.
                cells.iter().find(|cell| !cell.is_empty()).is_some_and(|first| !first.starts_with("# "))
            })
            .collect();
        let has_decimal_commas =
            rows.iter().flat_map(|(_, cells)| cells).any(|cell| around(cell, ',').is_some());
        Some(Self { header, columns, key, key_unit, rows, has_decimal_commas, separator })
    }

    /// `None` if the cell is not a number.
    pub fn number(&self, at: &Location, cell: &str) -> Loaded<Option<f64>> {
        let could_be_grouped = |mark| {
            around(cell, mark)
                .is_some_and(|(whole, rest)| rest.len() == 3 && whole.len() <= 3 && whole != "0")
        };
        if could_be_grouped(',') && self.separator != b';' || could_be_grouped('.') && self.has_decimal_commas
        {
            return Err(Mistake::at(
                at,
                format!(
                    "`{cell}` could have decimals or thousands; save the sheet without thousands separators, with `.` for decimals"
                ),
            ));
        }
        if has_both_marks(cell) {
            return Err(Mistake::at(
                at,
                format!("`{cell}` groups thousands; save the sheet without thousands separators"),
            ));
        }
        Ok(plain_digits(cell).parse().ok())
    }
}
