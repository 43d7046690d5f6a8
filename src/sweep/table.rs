//! Lays out a sweep's tables: one with a row for each point and figure, and one with a row for each run.

use std::io::Write;

use anyhow::Result;
use indexmap::IndexSet;
use tryst_common::text::{brief, columns, counted, to_digits, varied};
use tryst_coordinator::figures::figure;
use tryst_report::export::sheet::{Cell, SheetWriter};

use super::analysis::{Analysis, warnings_of};
use super::figures::Estimate;
use super::points::Point;

/// The last columns, which warn of what the figures leave out.
const CAUTIONS: [&str; 4] = ["open", "oldest", "deadlocked", "warned"];
/// The most figures that a terminal shows.
const LISTED_FIGURES: usize = 20;
/// The most rows that a terminal shows.
const LISTED_ROWS: usize = 100;

/// A point's settings as cells. One that the model takes as text is still written as a number if a
/// spreadsheet would show it unchanged, like the label `7` but not `007`.
fn setting_cells(point: &Point) -> Vec<Cell> {
    let cell = |((_, text), &is_numeric): (&(String, String), &bool)| {
        let is_value = match text.parse::<f64>() {
            Ok(number) => number.is_finite() && (is_numeric || to_digits(number, 15).to_string() == *text),
            Err(_) => is_numeric && text.parse::<bool>().is_ok(),
        };
        if is_value { Cell::value(text) } else { Cell::text(text) }
    };
    point.settings.iter().zip(&point.is_numeric).map(cell).collect()
}

impl Analysis<'_> {
    /// The names of the settings, and then the `others`. A setting whose name is among the others gets the
    /// prefix `params.`.
    fn header(&self, others: &[&str]) -> Vec<Cell> {
        let setting = |(name, _): &(String, String)| {
            Cell::Text(if others.contains(&&**name) { format!("params.{name}") } else { name.clone() })
        };
        self.sweep.points[0]
            .settings
            .iter()
            .map(setting)
            .chain(others.iter().copied().map(Cell::text))
            .collect()
    }

    /// A header, and a row for each point and figure. `cells` formats an estimate. It is called for the
    /// figure and for its difference from the first point, and `headings` names the cells of both.
    fn rows(
        &self,
        headings: &[&str],
        cells: impl Fn(Option<Estimate>) -> Vec<Cell>,
        number: fn(f64) -> String,
    ) -> Vec<Vec<Cell>> {
        let pareto: &[_] = if self.goals.is_empty() { &[] } else { &["pareto"] };
        let unmet: &[_] = if self.points_that_pass().is_some() { &["unmet"] } else { &[] };
        let mut rows = vec![self.header(&[&["figure", "runs"], headings, pareto, unmet, &CAUTIONS].concat())];
        for (position, point) in self.sweep.points.iter().enumerate() {
            let counts = [self.runs_with_circle(position), self.runs_with_warning(position)].map(Cell::value);
            let unmet = unmet.first().map(|_| Cell::value(self.runs_with_unmet(position)));
            for name in &self.figures {
                let estimate = self.estimate(position, name);
                let mut row = setting_cells(point);
                row.extend([Cell::text(name), Cell::value(estimate.map_or(0, |estimate| estimate.runs))]);
                row.extend([estimate, self.difference(position, name)].into_iter().flat_map(&cells));
                if let Some(&is_on_front) = self.is_on_front.get(position) {
                    row.push(Cell::text(if is_on_front { "yes" } else { "no" }));
                }
                row.extend(unmet.clone());
                row.extend(self.open(position, name).unwrap_or_default().map(number).map(Cell::Value));
                row.extend(counts.clone());
                rows.push(row);
            }
        }
        rows
    }

    /// The table with rounded figures, and without the columns of [`CAUTIONS`] that are 0 in every row.
    pub(super) fn rows_for_people(&self) -> Vec<Vec<String>> {
        let margin = |margin: f64| format!(" ± {}", brief(to_digits(margin, 2)));
        let text = |own: Estimate| {
            brief(own.mean)
                + &own.margin.filter(|&half| half > 1e-12 * own.mean.abs()).map(margin).unwrap_or_default()
        };
        let rows = self.rows(
            &["mean", "less the first point"],
            |estimate| vec![Cell::Text(estimate.map(text).unwrap_or_default())],
            brief,
        );
        let mut rows: Vec<Vec<_>> =
            rows.into_iter().map(|row| row.into_iter().map(Cell::into_string).collect()).collect();
        for column in (0..rows[0].len()).rev().take(CAUTIONS.len()) {
            if rows[1..].iter().all(|row| row[column] == "0") {
                for row in &mut rows {
                    row.remove(column);
                }
            }
        }
        rows
    }

    /// The table for a terminal. If it must leave points out, it keeps those on the Pareto front first.
    pub fn text(&self) -> String {
        let figures = varied(self.figures.iter().map(String::as_str), LISTED_FIGURES);
        let mut points: Vec<_> = (0..self.runs.len()).collect();
        points.sort_by_key(|&point| self.is_on_front.get(point) != Some(&true));
        points.truncate(LISTED_ROWS / figures.len());
        points.sort_unstable();

        let rows = self.rows_for_people();
        let mut shown = vec![rows[0].clone()];
        for point in points {
            shown.extend(figures.iter().map(|figure| rows[1 + point * self.figures.len() + figure].clone()));
        }
        let left_out = (rows.len() - shown.len()) as u64;
        let mut text = columns(shown);
        if left_out > 0 {
            text += &format!("and {}, which table.csv has\n", counted(left_out, "more row"));
        }
        text.extend(self.remarks().into_iter().map(|remark| remark.replace(char::is_control, " ") + "\n"));
        text
    }

    /// Writes `table.csv`.
    pub(super) fn write_table(&self, out: &mut dyn Write) -> Result<()> {
        let headings = ["mean", "low", "high", "difference", "difference_low", "difference_high"];
        let cells = |estimate: Option<Estimate>| {
            let edge = |sign: f64| estimate.and_then(|own| Some(own.mean + sign * own.margin?));
            [estimate.map(|own| own.mean), edge(-1.0), edge(1.0)].map(Cell::optional).to_vec()
        };
        let mut sheet = SheetWriter::new(out)?;
        for row in self.rows(&headings, cells, |figure| figure.to_string()) {
            sheet.row(row)?;
        }
        sheet.finish()
    }

    /// Writes `runs.csv`.
    pub(super) fn write_runs(&self, out: &mut dyn Write) -> Result<()> {
        const FIXED: [&str; 4] = ["seed", "end", "deadlock", "problems"];
        let mut figures = IndexSet::new();
        for name in &self.figures {
            figures.insert(if FIXED.contains(&&**name) { format!("{name}.mean") } else { name.clone() });
            if (0..self.runs.len()).any(|point| self.open(point, name).is_some()) {
                figures.extend(["open", "oldest"].map(|key| format!("{}.{key}", self.statistic_of(name))));
            }
        }
        let names: Vec<_> = figures.iter().map(String::as_str).collect();
        let mut sheet = SheetWriter::new(out)?;
        sheet.row(self.header(&[&FIXED[..3], &names, &FIXED[3..]].concat()))?;
        for (point, runs) in self.sweep.points.iter().zip(self.runs) {
            for (seed, run) in (self.sweep.first_seed..=u64::MAX).zip(runs) {
                let summary = run.as_ref().ok();
                let word = |key: &str| summary.and_then(|summary| summary[key].as_str());
                let mut row = setting_cells(point);
                row.extend([
                    Cell::value(seed),
                    Cell::text(word("end").unwrap_or("error")),
                    Cell::text(word("deadlock").unwrap_or_default()),
                ]);
                row.extend(
                    names.iter().map(|name| Cell::optional(summary.and_then(|own| figure(own, name)))),
                );
                let problems = match run {
                    Ok(summary) => warnings_of(summary).collect::<Vec<_>>().join("\n"),
                    Err(error) => error.clone(),
                };
                row.push(Cell::Text(problems));
                sheet.row(row)?;
            }
        }
        sheet.finish()
    }
}
