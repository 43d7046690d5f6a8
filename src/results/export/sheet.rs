//! CSV that a spreadsheet shows as it is, and never runs as a formula.

use std::io::Write;

use anyhow::Result;

use crate::results::folder::Folder;

pub struct SheetWriter<W: Write>(csv::Writer<W>);

impl<W: Write> SheetWriter<W> {
    pub fn new(mut out: W) -> Result<Self> {
        // Without it some spreadsheets do not take the file for UTF-8.
        out.write_all("\u{feff}".as_bytes())?;
        // Where the separator is `;`, an unquoted cell could be split into a formula.
        Ok(Self(csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out)))
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let defuse = |cell: &str| {
            let is_formula = cell.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
                && !cell.parse().is_ok_and(f64::is_finite);
            format!("{}{cell}", if is_formula { "'" } else { "" })
        };
        Ok(self.0.write_record(cells.into_iter().map(|cell| defuse(cell.as_ref())))?)
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

pub fn records(folder: &Folder, out: &mut dyn Write) -> Result<()> {
    let mut sheet = SheetWriter::new(out)?;
    sheet.row(["time", "actor", "name", "value"])?;
    folder.each_record(|record| {
        sheet.row([&record.time.to_string(), &*record.actor, &record.name, &record.text()])
    })?;
    sheet.finish()
}

pub fn statistics(folder: &Folder, out: &mut dyn Write) -> Result<()> {
    const FIGURES: [&str; 13] =
        ["count", "mean", "min", "max", "sum", "sd", "p50", "p90", "p95", "p99", "last", "open", "oldest"];
    let mut sheet = SheetWriter::new(out)?;
    sheet.row(["statistic", "actor"].into_iter().chain(FIGURES))?;
    for (name, pooled) in folder.table("stats") {
        for figures in
            [pooled].into_iter().chain(folder.summary["actor_stats"][name].as_array().into_iter().flatten())
        {
            let cells =
                FIGURES.map(|key| figures[key].as_number().map(ToString::to_string).unwrap_or_default());
            sheet.row(
                [name.clone(), figures["actor"].as_str().unwrap_or_default().to_owned()]
                    .into_iter()
                    .chain(cells),
            )?;
        }
    }
    sheet.finish()
}
