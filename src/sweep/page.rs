//! `sweep.html`: a sweep's plots and its table.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tryst_common::text::brief;
use tryst_common::time_unit::TimeUnit;
use tryst_report::charts::{Shape, chart, legend, page, table};

use super::analysis::{Analysis, Goal};
use super::figures::Estimate;
use super::points::Point;

const MOST_PLOTS: usize = 12;
/// With more lines than this in a plot, no legend could tell them apart.
const MOST_NAMED_LINES: usize = 6;
const MOST_SHOWN_ROWS: usize = 2000;

impl Analysis<'_> {
    pub(super) fn page(&self, title: &str) -> String {
        let rows = self.rows_for_people();
        let body = html! {
            p { (self.runs.len()) " points, " (self.runs.iter().map(Vec::len).sum::<usize>()) " runs. Intervals are for 95% confidence." }
            @for problem in self.failures().chain(self.remarks()) { p.alert { (problem) } }
            (self.pareto_plot().unwrap_or_default())
            (table(&rows[0].iter().map(String::as_str).collect::<Vec<_>>(), rows.iter().skip(1).take(MOST_SHOWN_ROWS).cloned()))
            @for name in self.figures.iter().take(MOST_PLOTS) { (self.plot(name)) }
            @if rows.len() > MOST_SHOWN_ROWS || self.figures.len() > MOST_PLOTS { p.note { "Not all is shown here; table.csv has it all." } }
        };
        page(title, body)
    }

    /// Plots a figure against the first setting that is a number at every point, with a line for each
    /// combination of the other settings. If there is no such setting, it plots against the points'
    /// positions.
    fn plot(&self, name: &str) -> Markup {
        let points = &self.sweep.points;
        let number = |point: &Point, axis: usize| {
            let (_, value) = &point.settings[axis];
            value.parse::<f64>().ok().or_else(|| TimeUnit::SECOND.read(value))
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
        let mut shapes = Vec::new();
        for (colour, line) in lines.values_mut().enumerate() {
            line.sort_by(|a, b| a.0.total_cmp(&b.0));
            shapes.push((
                colour,
                Shape::Polyline(line.iter().map(|(x, estimate)| (*x, estimate.mean)).collect()),
            ));
            for &(x, Estimate { mean, margin, .. }) in &*line {
                shapes.push((colour, Shape::Dot((x, mean))));
                if let Some(margin) = margin {
                    shapes.push((colour, Shape::Polyline(vec![(x, mean - margin), (x, mean + margin)])));
                }
            }
        }
        let against = axis.map_or("the point's number", |axis| &points[0].settings[axis].0);
        chart(
            name,
            html! { "against " (against) " " @if lines.len() > MOST_NAMED_LINES { "with a line for each of " (lines.len()) " other settings" } @else if lines.len() > 1 { br; (legend(lines.keys())) } },
            &shapes,
        )
    }

    /// Plots the points by the first two goals. `None` if there are fewer.
    fn pareto_plot(&self) -> Option<Markup> {
        let [Goal { figure: x, .. }, Goal { figure: y, .. }, ..] = self.goals else { return None };
        let place = |point| Some((self.estimate(point, x)?.mean, self.estimate(point, y)?.mean));
        let dot = |point| Some((usize::from(self.is_on_front[point]), Shape::Dot(place(point)?)));
        let mut shapes: Vec<_> = (0..self.runs.len()).filter_map(dot).collect();
        let mut front: Vec<_> = (0..self.runs.len())
            .filter(|&point| self.is_on_front[point])
            .filter_map(|point| Some((place(point)?, point)))
            .collect();
        front.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
        // Points at one place share a label.
        let places: Vec<_> = front.chunk_by(|a, b| a.0 == b.0).collect();
        let mut rows = Vec::new();
        for (number, same) in (1..).zip(&places) {
            shapes.push((1, Shape::Label(same[0].0, number.to_string())));
            for &((x, y), point) in *same {
                rows.push([
                    number.to_string(),
                    Point::label(&self.sweep.points[point].settings),
                    brief(x),
                    brief(y),
                ]);
            }
        }
        let note = html! { (y) " against " (x) br; (legend(["beaten, or not meeting a requirement".to_owned(), "on the front".to_owned()].iter())) };
        Some(
            html! { div #front { (chart("Pareto front", note, &shapes)) (table(&["label", "point", x, y], rows)) } },
        )
    }
}
