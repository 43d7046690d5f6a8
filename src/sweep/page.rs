//! `sweep.html`: a sweep's plots and its table.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tryst_report::charts::{Mark, chart, legend, page, table};

use super::Output;
use super::figures::Estimate;
use super::points::Point;

const MOST_PLOTS: usize = 24;
const MOST_SHOWN_ROWS: usize = 2000;

impl Output<'_> {
    pub(super) fn page(&self, title: &str) -> String {
        let rows = self.rows_for_people();
        let body = html! {
            p { (self.runs.len()) " points, " (self.runs.iter().map(Vec::len).sum::<usize>()) " runs. Intervals are for 95% confidence." }
            @for problem in self.failures().chain(self.remarks()) { p.alert { (problem) } }
            (self.pareto_plot().unwrap_or_default())
            @for name in self.figures.iter().take(MOST_PLOTS) { (self.plot(name)) }
            (table(&rows[0].iter().map(String::as_str).collect::<Vec<_>>(), rows.iter().skip(1).take(MOST_SHOWN_ROWS).cloned()))
            @if rows.len() > MOST_SHOWN_ROWS || self.figures.len() > MOST_PLOTS { p.note { "Not all is shown here; table.csv has it all." } }
        };
        page(title, body)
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
        let labels = usize::from(self.sweep.has_labels);
        let axis = (labels..points[0].settings.len())
            .find(|&axis| points.iter().all(|point| number(point, axis).is_some_and(f64::is_finite)));
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for (position, point) in points.iter().enumerate() {
            let mut others = point.settings.clone();
            if let Some(axis) = axis {
                others.remove(axis);
                others.drain(..labels);
            }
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
