//! A sweep's tables: one with a row for each point and figure, and one with a row for each run.

use std::fs::File;
use std::path::Path;

use anyhow::Result;

use super::Output;
use super::figures::{Estimate, figure};
use super::output::warnings_of;
use crate::results::export::sheet::SheetWriter;
use crate::text::{brief, columns, to_digits};

/// The last columns, which say what the figures leave out.
const CAUTIONS: [&str; 4] = ["open", "oldest", "deadlocked", "warned"];

fn cell(figure: Option<f64>) -> String {
    figure.map(|figure| figure.to_string()).unwrap_or_default()
}

impl Output<'_> {
    fn setting_names(&self) -> impl Iterator<Item = &str> {
        self.sweep.points[0].settings.iter().map(|(name, _)| &**name)
    }

    /// A row for each point and figure, below a header. `cells` writes an estimate, under these `headings`.
    fn rows(
        &self,
        headings: &[&str],
        cells: impl Fn(Option<Estimate>) -> Vec<String>,
        number: fn(f64) -> String,
    ) -> Vec<Vec<String>> {
        let header = self.setting_names().chain(["figure", "runs"]).chain(headings.iter().copied());
        let header = header.chain((!self.goals.is_empty()).then_some("pareto")).chain(CAUTIONS);
        let mut rows = vec![header.map(str::to_owned).collect()];
        for (position, point) in self.sweep.points.iter().enumerate() {
            let counts = [self.circles(position), self.warned(position)].map(|count| count.to_string());
            for name in &self.figures {
                let estimate = self.estimate(position, name);
                let mut row: Vec<_> = point.settings.iter().map(|(_, value)| value.clone()).collect();
                row.extend([name.clone(), estimate.map_or(0, |estimate| estimate.runs).to_string()]);
                row.extend([estimate, self.difference(position, name)].into_iter().flat_map(&cells));
                row.extend(
                    self.is_on_front.get(position).map(|&is_on| if is_on { "yes" } else { "no" }.to_owned()),
                );
                row.extend(self.open(position, name).unwrap_or_default().map(number));
                row.extend(counts.clone());
                rows.push(row);
            }
        }
        rows
    }

    /// It has only the cautions that apply somewhere.
    pub(super) fn rows_for_people(&self) -> Vec<Vec<String>> {
        let margin = |margin: f64| format!(" ± {}", brief(to_digits(margin, 2)));
        let text = |own: Estimate| {
            brief(own.mean) + &own.margin.filter(|&half| half > 0.0).map(margin).unwrap_or_default()
        };
        let mut rows = self.rows(
            &["mean", "less the first point"],
            |estimate| vec![estimate.map(text).unwrap_or_default()],
            brief,
        );
        for column in (0..rows[0].len()).rev().take(CAUTIONS.len()) {
            if rows[1..].iter().all(|row| row[column] == "0") {
                rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        rows
    }

    pub fn text(&self) -> String {
        let remarks = self.remarks().into_iter().map(|remark| remark.replace(char::is_control, " ") + "\n");
        columns(self.rows_for_people()) + &remarks.collect::<String>()
    }

    pub(super) fn write_table(&self, path: &Path) -> Result<()> {
        let headings = ["mean", "low", "high", "difference", "difference_low", "difference_high"];
        let cells = |estimate: Option<Estimate>| {
            let edge = |sign: f64| estimate.and_then(|own| Some(own.mean + sign * own.margin?));
            [estimate.map(|own| own.mean), edge(-1.0), edge(1.0)].map(cell).to_vec()
        };
        let mut sheet = SheetWriter::new(File::create(path)?)?;
        self.rows(&headings, cells, |figure| figure.to_string())
            .into_iter()
            .try_for_each(|row| sheet.row(row))?;
        sheet.finish()
    }

    pub(super) fn write_runs(&self, path: &Path) -> Result<()> {
        let mut sheet = SheetWriter::new(File::create(path)?)?;
        let mut figures = Vec::new();
        for name in &self.figures {
            figures.push(name.clone());
            let has_open = (0..self.runs.len()).any(|point| self.open(point, name).is_some());
            let statistic = self.statistic_of(name);
            let open = ["open", "oldest"].map(|key| format!("{statistic}.{key}"));
            let new: Vec<_> = open
                .into_iter()
                .filter(|own| has_open && !self.figures.contains(own) && !figures.contains(own))
                .collect();
            figures.extend(new);
        }
        let header = self.setting_names().chain(["seed", "end", "deadlock"]);
        sheet.row(header.chain(figures.iter().map(String::as_str)).chain(["problems"]))?;
        for (point, runs) in self.sweep.points.iter().zip(self.runs) {
            for (seed, run) in (self.sweep.first_seed..=u64::MAX).zip(runs) {
                let mut row: Vec<_> = point.settings.iter().map(|(_, value)| value.clone()).collect();
                let word = |key: &str| run.as_ref().ok().and_then(|summary| summary[key].as_str());
                row.extend([
                    seed.to_string(),
                    word("end").unwrap_or("error").to_owned(),
                    word("deadlock").unwrap_or_default().to_owned(),
                ]);
                row.extend(
                    figures
                        .iter()
                        .map(|name| cell(run.as_ref().ok().and_then(|summary| figure(summary, name)))),
                );
                row.push(run.as_ref().map_or_else(Clone::clone, |summary| {
                    warnings_of(summary).collect::<Vec<_>>().join("\n")
                }));
                sheet.row(row)?;
            }
        }
        sheet.finish()
    }
}
