//! Writes CSV that is safe to open in a spreadsheet: no text is run as a formula, or turned into a number or
//! a date.

use std::io::Write;

use anyhow::Result;
use serde_json::Value as Json;

use crate::folder::Folder;

/// One cell of a row.
#[derive(Clone)]
pub enum Cell {
    /// Text, which a spreadsheet must show as it is.
    Text(String),
    /// A number or a truth value, which a spreadsheet is meant to read as one.
    Value(String),
}

impl Cell {
    /// A cell of text.
    pub fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    /// A cell with a number or a truth value.
    pub fn value(value: impl ToString) -> Self {
        Self::Value(value.to_string())
    }

    /// As [`Self::value`], but an empty cell for `None`.
    pub fn optional(value: Option<impl ToString>) -> Self {
        value.map_or(Self::text(""), Self::value)
    }

    /// The cell's contents, without any escaping.
    pub fn into_string(self) -> String {
        let (Self::Text(text) | Self::Value(text)) = self;
        text
    }
}

/// Writes rows of [`Cell`]s as CSV.
pub struct SheetWriter<W: Write>(csv::Writer<W>);

impl<W: Write> SheetWriter<W> {
    /// Begins a file.
    pub fn new(mut out: W) -> Result<Self> {
        // Some spreadsheets read a file as UTF-8 only if it begins with a byte order mark.
        out.write_all("\u{feff}".as_bytes())?;
        // Quote all text. A spreadsheet that splits on `;` could otherwise find a formula in the middle of a
        // cell.
        Ok(Self(csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out)))
    }

    /// Writes one row, with a `'` before any text that a spreadsheet could misread.
    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) -> Result<()> {
        let written = |cell| match cell {
            Cell::Text(text) if could_be_misread(&text) => format!("'{text}"),
            cell => cell.into_string(),
        };
        Ok(self.0.write_record(cells.into_iter().map(written))?)
    }

    /// Flushes the file.
    pub fn finish(mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

/// Whether text needs a leading `'`, which stops a spreadsheet from interpreting it where quotes do not. Text
/// that already begins with `'` gets another, so that a program can always remove one.
fn could_be_misread(text: &str) -> bool {
    let trimmed = text.trim();
    text.trim_start_matches(' ').starts_with(['\t', '\r', '\n'])
        || trimmed.starts_with(['=', '+', '-', '@', '#', '\''])
        || ["true", "false"].iter().any(|truth| trimmed.eq_ignore_ascii_case(truth))
        || looks_like_a_number_or_date(trimmed)
}

/// True of `007`, `1e5`, `(5)`, `$5`, `5%`, `1/2`, `2:30 pm` and `MARCH1`, for example.
fn looks_like_a_number_or_date(text: &str) -> bool {
    const CALENDAR: &str = "january february march april may june july august september october november december \
                            monday tuesday wednesday thursday friday saturday sunday";
    /// The letters of exponents, times of day and ordinals.
    const AFTER_A_DIGIT: [&str; 11] = ["e", "t", "z", "a", "p", "am", "pm", "st", "nd", "rd", "th"];
    let Some(first_digit) = text.find(char::is_numeric) else { return false };
    if text.contains(['[', '{', '<', '_', '"']) {
        return false;
    }
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphabetic())
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect()
    };
    let is_of_calendar =
        |word: &String| word.len() >= 3 && CALENDAR.split(' ').any(|name| name.starts_with(word));
    let (before, after) = text.split_at(first_digit);
    words(before).iter().all(is_of_calendar)
        && words(after).iter().all(|word| is_of_calendar(word) || AFTER_A_DIGIT.contains(&&**word))
}

/// Writes `records.csv`.
pub(crate) fn records(folder: &Folder, out: &mut dyn Write) -> Result<()> {
    let mut sheet = SheetWriter::new(out)?;
    let time = if folder.unit().is_empty() { "time".to_owned() } else { format!("time ({})", folder.unit()) };
    sheet.row([&time, "actor", "name", "value"].map(Cell::text))?;
    folder.each_record(|record| {
        let is_text = record.value.get().starts_with(['"', '[', '{']);
        let value = if is_text { Cell::Text(record.text()) } else { Cell::value(record.value) };
        sheet.row([Cell::value(record.time), Cell::text(&record.actor), Cell::text(&record.name), value])
    })?;
    sheet.finish()
}

/// Writes `stats.csv`: a row for each statistic, followed by a row for each actor that has its own figures.
pub(crate) fn statistics(folder: &Folder, out: &mut dyn Write) -> Result<()> {
    const FIGURES: [&str; 13] =
        ["count", "mean", "min", "max", "sum", "sd", "p50", "p90", "p95", "p99", "last", "open", "oldest"];
    let mut sheet = SheetWriter::new(out)?;
    sheet.row(["statistic", "actor"].into_iter().chain(FIGURES).map(Cell::text))?;
    for (name, pooled) in folder.table("stats") {
        let of_each_actor = folder.summary["actor_stats"][name].as_array().into_iter().flatten();
        for figures in [pooled].into_iter().chain(of_each_actor) {
            let actor = figures.get("actor").and_then(Json::as_str).unwrap_or_default();
            let cells = FIGURES.map(|key| Cell::optional(figures[key].as_number()));
            sheet.row([Cell::text(name), Cell::text(actor)].into_iter().chain(cells))?;
        }
    }
    sheet.finish()
}
