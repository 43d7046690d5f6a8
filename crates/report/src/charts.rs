//! The building blocks of an HTML page: its frame, tables, plots and diagrams.
//!
//! Text from a model must never become markup. It reaches a page only through `html!`, which escapes it, or
//! as a label that [`Graph`] has stripped of special characters.

use std::ops::Range;

use layout::backends::svg::SVGWriter;
use layout::gv::{DotParser, GraphBuilder};
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use tryst_common::text::brief;

use super::graph::Graph;

/// Six colours of the Okabe-Ito palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

/// Something to draw in a [`chart`], in the coordinates of the data.
pub enum Shape {
    /// Straight lines through these points.
    Polyline(Vec<(f64, f64)>),
    /// One point.
    Dot((f64, f64)),
    /// A few characters beside a point. The back end escapes them.
    Label((f64, f64), String),
    /// A filled rectangle between two opposite corners.
    Bar([(f64, f64); 2]),
}

/// A whole HTML document. Its security policy forbids it to load anything.
pub fn page(title: &str, body: Markup) -> String {
    let policy = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { h1 { (title) } (body) script { (PreEscaped(include_str!("tables.js"))) } }
        }
    };
    page.into_string()
}

/// A table below a row of headings. A long one scrolls, and `tables.js` lets the reader sort and filter it.
pub fn table<R: IntoIterator<Item: Render>>(header: &[&str], rows: impl IntoIterator<Item = R>) -> Markup {
    html! { div.table { div.scroll { table {
        thead { tr { @for cell in header { th { (cell) } } } }
        tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
    } } } }
}

/// A swatch for each name, in the colours that [`chart`] numbers 0, 1, 2 and so on.
pub fn legend<'a>(names: impl Iterator<Item = &'a String>) -> Markup {
    html! { @for (name, RGBColor(r, g, b)) in names.zip(COLOURS.iter().cycle()) {
        span.key { i style=(format!("background: rgb({r}, {g}, {b})")) {} (name) }
    } }
}

/// A range that holds all the figures, widened at each end by the fraction `margin`.
fn axis_range(figures: impl Iterator<Item = f64>, margin: f64) -> Range<f64> {
    let (low, high) = figures
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), figure| (low.min(figure), high.max(figure)));
    let (low, high) = if low <= high { (low.max(-1e300), high.min(1e300)) } else { (0.0, 1.0) };
    // If the figures are nearly equal, a float has too few digits to put ticks between them. Use a wide
    // margin then.
    let margin = if high - low > 1e-9 * high.abs().max(1e-200) {
        margin * (high - low)
    } else {
        high.abs().max(1.0) / 2.0
    };
    low - margin..high + margin
}

/// A plot with axes that fit its shapes. Each shape comes with the number of its colour.
pub fn chart(title: &str, note: Markup, shapes: &[(usize, Shape)]) -> Markup {
    let points = || {
        shapes.iter().flat_map(|(_, shape)| match shape {
            Shape::Polyline(points) => &points[..],
            Shape::Dot(point) | Shape::Label(point, _) => std::slice::from_ref(point),
            Shape::Bar(corners) => corners,
        })
    };
    let mut svg = String::new();
    let draw = |svg: &mut String| -> Result<(), Box<dyn std::error::Error>> {
        let area = SVGBackend::with_string(svg, (520, 220)).into_drawing_area();
        let mut frame = ChartBuilder::on(&area);
        let mut chart: ChartContext<_, Cartesian2d<RangedCoordf64, RangedCoordf64>> =
            frame.margin(12).x_label_area_size(22).y_label_area_size(52).build_cartesian_2d(
                axis_range(points().map(|point| point.0), 0.02),
                axis_range(points().map(|point| point.1), 0.05),
            )?;
        // Rounding can put the tick for zero at a tiny number. Label it 0.
        let label = |range: Range<f64>| {
            move |figure: &f64| {
                brief(if figure.abs() < 1e-9 * (range.end - range.start) { 0.0 } else { *figure })
            }
        };
        let (x_label, y_label) = (label(chart.x_range()), label(chart.y_range()));
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(RGBColor(230, 230, 230))
            .x_labels(7)
            .y_labels(5)
            .label_style(("sans-serif", 14))
            .x_label_formatter(&x_label)
            .y_label_formatter(&y_label)
            .draw()?;
        for (colour, shape) in shapes {
            let colour = COLOURS[colour % COLOURS.len()];
            match shape {
                Shape::Polyline(points) => chart.plotting_area().draw(&PathElement::new(&points[..], colour)),
                Shape::Dot(point) => chart.plotting_area().draw(&Circle::new(*point, 3, colour.filled())),
                Shape::Label(point, text) => chart.plotting_area().draw(
                    &(EmptyElement::at(*point) + Text::new(text.clone(), (5, -14), ("sans-serif", 15))),
                ),
                Shape::Bar(corners) => chart.plotting_area().draw(&Rectangle::new(*corners, colour.filled())),
            }?;
        }
        Ok(area.present()?)
    };
    draw(&mut svg).expect("it draws into memory");
    html! { figure { figcaption { b { (title) } " " span.note { (note) } } (PreEscaped(svg)) } }
}

/// Lays out a model's graph as SVG. `None` if it is empty, or too large to be legible.
pub fn model_diagram(graph: &Graph) -> Option<String> {
    if graph.boxes.is_empty() || graph.boxes.len() > 80 || graph.edges.len() > 160 {
        return None;
    }
    let mut builder = GraphBuilder::new();
    let mut svg = SVGWriter::new();
    builder.visit_graph(&DotParser::new(&graph.dot()).process().ok()?);
    builder.get().do_it(false, false, false, &mut svg);
    let svg = svg.finalize();
    Some(svg[svg.find("<svg")?..].to_owned())
}

/// Draws the names around a circle, with an arrow from each to the next. If it `is_closed`, the last has an
/// arrow to the first.
pub(crate) fn circle_diagram(names: &[String], is_closed: bool) -> Markup {
    let radius = (14.0 * names.len() as f64).max(60.0);
    let point = |position: f64, radius: f64| {
        let (sin, cos) = (std::f64::consts::TAU * position / names.len() as f64).sin_cos();
        ((radius * sin).round(), (-radius * cos).round())
    };
    // An arrow stops short of each dot by this fraction of the way between two dots.
    let gap = 1.8 * names.len() as f64 / radius;
    let reach = radius + 30.0;
    html! { svg #circle width=(2.0 * reach + 400.0) viewBox=(format!("{} {} {} {}", -reach - 200.0, -reach, 2.0 * reach + 400.0, 2.0 * reach)) {
        marker #tip viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8" orient="auto" { path d="M0 0L8 4L0 8z" {} }
        @for (position, name) in (0..).map(f64::from).zip(names) {
            @let [(x, y), (text_x, text_y), from, to] = [point(position, radius), point(position, radius + 16.0), point(position + gap, radius), point(position + 1.0 - gap, radius)];
            circle cx=(x) cy=(y) r="6" fill="#d55e00" {}
            text x=(text_x) y=(text_y + 5.0) text-anchor=(if x == 0.0 { "middle" } else if x < 0.0 { "end" } else { "start" }) { (name) }
            @if is_closed || position + 1.0 < names.len() as f64 {
                path d=(format!("M{} {}A{radius} {radius} 0 {} 1 {} {}", from.0, from.1, u8::from(names.len() == 1), to.0, to.1)) fill="none" stroke="#1c2330" marker-end="url(#tip)" {}
            }
        }
    } }
}
