//! A sweep's table and page.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, bail};
use maud::{Markup, html};
use tryst_common::mistake;

use super::figures::{Estimate, figure, front};
use super::points::Point;
use super::{Replications, Sweep};
use crate::results::charts::{Mark, chart, legend, page, table};
use crate::results::export::sheet::SheetWriter;
use crate::text::{brief, columns, to_digits};

const MOST_PLOTS: usize = 24;
const MOST_SHOWN_ROWS: usize = 2000;

pub struct Output<'a> {
    sweep: &'a Sweep,
    runs: &'a [Replications],
    figures: Vec<String>,
    /// Each figure of the Pareto front, with 1 to minimise it or -1 to maximise it.
    goals: &'a [(String, f64)],
    is_on_front: Vec<bool>,
}

impl<'a> Output<'a> {
    pub fn new(sweep: &'a Sweep, runs: &'a [Replications], goals: &'a [(String, f64)]) -> Result<Self> {
        let summaries = || runs.iter().flatten().flatten();
        let stats: BTreeSet<_> = summaries()
            .flat_map(|summary| summary["stats"].as_object())
            .flat_map(|stats| stats.keys().cloned())
            .collect();
        let known: Vec<_> = stats.into_iter().chain(["time".to_owned()]).collect();
        let is_unknown = |name: &&String| {
            summaries().next().is_some() && summaries().all(|summary| figure(summary, name).is_none())
        };
        if let Some(unknown) = sweep.figures.iter().find(is_unknown) {
            bail!(
                "no run has the figure `{unknown}`; {}",
                mistake::hint(unknown, known.iter().map(String::as_str))
            );
        }
        let figures = if sweep.figures.is_empty() { known } else { sweep.figures.clone() };
        let mut output = Self { sweep, runs, figures, goals, is_on_front: Vec::new() };
        let costs = |point| {
            goals.iter().map(|(name, sign)| Some(sign * output.estimate(point, name)?.mean)).collect()
        };
        output.is_on_front =
            front(&(0..runs.len()).filter(|_| !goals.is_empty()).map(costs).collect::<Vec<_>>());
        Ok(output)
    }

    fn values(&self, point: usize, name: &str) -> impl Iterator<Item = Option<f64>> {
        self.runs[point].iter().map(move |run| figure(run.as_ref().ok()?, name))
    }

    fn estimate(&self, point: usize, name: &str) -> Option<Estimate> {
        Estimate::of(self.values(point, name).flatten())
    }

    /// From the first point, seed by seed, so that what the two have in common drops out.
    fn difference(&self, point: usize, name: &str) -> Option<Estimate> {
        Estimate::of(
            self.values(point, name).zip(self.values(0, name)).filter_map(|(own, first)| Some(own? - first?)),
        )
        .filter(|_| point > 0)
    }

    /// What went wrong at each point where something did.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        self.sweep.points.iter().zip(self.runs).filter_map(|(point, runs)| {
            let (seed, first) = (self.sweep.first_seed..)
                .zip(runs)
                .find_map(|(seed, run)| Some((seed, run.as_ref().err()?)))?;
            let count = runs.iter().filter(|run| run.is_err()).count();
            let which = if point.key.is_ok() {
                format!("{count} of {} runs failed, first with seed {seed}", runs.len())
            } else {
                "it does not load".to_owned()
            };
            Some(format!("{}: {which}: {first}", Point::label(&point.settings)))
        })
    }

    pub fn imprecise(&self) -> usize {
        self.runs.iter().filter(|runs| !self.sweep.is_precise(runs)).count()
    }

    /// A row for each point and figure, below a header. `cells` writes an estimate, under these `headings`.
    fn rows(&self, headings: &[&str], cells: impl Fn(Option<Estimate>) -> Vec<String>) -> Vec<Vec<String>> {
        let names = self.sweep.points[0].settings.iter().map(|(name, _)| &**name);
        let header = names
            .chain(["figure", "runs"])
            .chain(headings.iter().copied())
            .chain((!self.goals.is_empty()).then_some("pareto"));
        let mut rows = vec![header.map(str::to_owned).collect()];
        for (position, point) in self.sweep.points.iter().enumerate() {
            for name in &self.figures {
                let estimate = self.estimate(position, name);
                let mut row: Vec<_> = point.settings.iter().map(|(_, value)| value.clone()).collect();
                row.extend([name.clone(), estimate.map_or(0, |estimate| estimate.runs).to_string()]);
                row.extend([estimate, self.difference(position, name)].into_iter().flat_map(&cells));
                row.extend(
                    self.is_on_front.get(position).map(|&is_on| if is_on { "yes" } else { "no" }.to_owned()),
                );
                rows.push(row);
            }
        }
        rows
    }

    fn rows_for_people(&self) -> Vec<Vec<String>> {
        let margin = |margin: f64| format!(" ± {}", brief(to_digits(margin, 2)));
        self.rows(&["mean", "less the first point"], |estimate| {
            vec![
                estimate
                    .map(|own| {
                        brief(own.mean)
                            + &own.margin.filter(|&half| half > 0.0).map(margin).unwrap_or_default()
                    })
                    .unwrap_or_default(),
            ]
        })
    }

    pub fn text(&self) -> String {
        columns(self.rows_for_people())
    }

    pub fn write(&self, folder: &Path, title: &str) -> Result<()> {
        let headings = ["mean", "low", "high", "difference", "difference_low", "difference_high"];
        let cells = |estimate: Option<Estimate>| {
            let at = |sign: f64| {
                estimate.and_then(|own| Some(own.mean + if sign == 0.0 { 0.0 } else { sign * own.margin? }))
            };
            [0.0, -1.0, 1.0]
                .map(|sign| at(sign).map(|figure| figure.to_string()).unwrap_or_default())
                .to_vec()
        };
        let mut sheet = SheetWriter::new(File::create(folder.join("table.csv"))?)?;
        self.rows(&headings, cells).into_iter().try_for_each(|row| sheet.row(row))?;
        sheet.finish()?;
        let rows = self.rows_for_people();
        let body = html! {
            p { (self.runs.len()) " points, " (self.runs.iter().map(Vec::len).sum::<usize>()) " runs. Intervals are for 95% confidence." }
            @for failure in self.failures().take(MOST_PLOTS) { p.alert { (failure) } }
            (self.pareto_plot().unwrap_or_default())
            @for name in self.figures.iter().take(MOST_PLOTS) { (self.plot(name)) }
            (table(&rows[0].iter().map(String::as_str).collect::<Vec<_>>(), rows.iter().skip(1).take(MOST_SHOWN_ROWS).cloned()))
            @if rows.len() > MOST_SHOWN_ROWS || self.figures.len() > MOST_PLOTS { p.note { "Not all is shown here; table.csv has it all." } }
        };
        Ok(fs::write(folder.join("sweep.html"), page(title, body))?)
    }

    /// Against the first setting that is a number, with a line for each mix of the others.
    fn plot(&self, name: &str) -> Markup {
        let points = &self.sweep.points;
        let number = |point: &Point, axis: usize| {
            point.settings[axis]
                .1
                .parse::<f64>()
                .ok()
                .or_else(|| tryst_common::time::seconds(&point.settings[axis].1))
        };
        let axis = (0..points[0].settings.len())
            .find(|&axis| points.iter().all(|point| number(point, axis).is_some_and(f64::is_finite)));
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for (position, point) in points.iter().enumerate() {
            let mut others = point.settings.clone();
            axis.map(|axis| others.remove(axis));
            let x = axis.and_then(|axis| number(point, axis)).unwrap_or(position as f64 + 1.0);
            lines
                .entry(Point::label(&others))
                .or_default()
                .extend(self.estimate(position, name).map(|estimate| (x, estimate)));
        }
        let mut marks = Vec::new();
        for (colour, line) in lines.values_mut().enumerate() {
            line.sort_by(|a, b| a.0.total_cmp(&b.0));
            marks.push((colour, Mark::Line(line.iter().map(|(x, estimate)| (*x, estimate.mean)).collect())));
            for &(x, Estimate { mean, margin, .. }) in &*line {
                marks.push((colour, Mark::Dot((x, mean))));
                marks.extend(
                    margin.map(|margin| (colour, Mark::Line(vec![(x, mean - margin), (x, mean + margin)]))),
                );
            }
        }
        let against = axis.map_or("the point's number", |axis| &points[0].settings[axis].0);
        chart(
            name,
            html! { "against " (against) " " @if lines.len() > 1 { br; (legend(lines.keys().take(MOST_PLOTS))) } },
            &marks,
        )
    }

    fn pareto_plot(&self) -> Option<Markup> {
        let [(x, _), (y, _), ..] = self.goals else { return None };
        let dot = |point| {
            Some((
                usize::from(self.is_on_front[point]),
                Mark::Dot((self.estimate(point, x)?.mean, self.estimate(point, y)?.mean)),
            ))
        };
        let note = html! { (y) " against " (x) br; (legend(["beaten".to_owned(), "on the front".to_owned()].iter())) };
        Some(chart("Pareto front", note, &(0..self.runs.len()).filter_map(dot).collect::<Vec<_>>()))
    }
}
