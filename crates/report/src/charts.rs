//! The parts of a page. Users' text goes only through the HTML, where it is escaped, or as a name into a picture.

use std::ops::Range;

use layout::backends::svg::SVGWriter;
use layout::gv::{DotParser, GraphBuilder};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use tryst_common::text::brief;

use super::graph::Graph;

const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

pub enum Mark {
    Line(Vec<(f64, f64)>),
    Dot((f64, f64)),
    /// Between two corners.
    Bar([(f64, f64); 2]),
}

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
            body { h1 { (title) } (body) }
        }
    };
    page.into_string()
}

pub fn table<R: IntoIterator<Item = String>>(header: &[&str], rows: impl IntoIterator<Item = R>) -> Markup {
    html! { table {
        tr { @for cell in header { th { (cell) } } }
        @for row in rows { tr { @for cell in row { td { (cell) } } } }
    } }
}

pub fn legend<'a>(names: impl Iterator<Item = &'a String>) -> Markup {
    html! { @for (name, RGBColor(r, g, b)) in names.zip(COLOURS.iter().cycle()) {
        span.key { i style=(format!("background: rgb({r}, {g}, {b})")) {} (name) }
    } }
}

fn extent(figures: impl Iterator<Item = f64>, margin: f64) -> Range<f64> {
    let (low, high) = figures
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), figure| (low.min(figure), high.max(figure)));
    let (low, high) = if low <= high { (low.max(-1e300), high.min(1e300)) } else { (0.0, 1.0) };
    // A range near the limits of a float's precision could not be divided into ticks.
    let margin = if high - low > 1e-9 * high.abs().max(1e-200) {
        margin * (high - low)
    } else {
        high.abs().max(1.0) / 2.0
    };
    low - margin..high + margin
}

/// Each mark has the number of its colour.
pub fn chart(title: &str, note: Markup, marks: &[(usize, Mark)]) -> Markup {
    let points = || {
        marks.iter().flat_map(|(_, mark)| match mark {
            Mark::Line(points) => &points[..],
            Mark::Dot(point) => std::slice::from_ref(point),
            Mark::Bar(corners) => corners,
        })
    };
    let mut svg = String::new();
    let draw = |svg: &mut String| -> Result<(), Box<dyn std::error::Error>> {
        let area = SVGBackend::with_string(svg, (520, 220)).into_drawing_area();
        let mut frame = ChartBuilder::on(&area);
        let mut chart: ChartContext<_, Cartesian2d<RangedCoordf64, RangedCoordf64>> =
            frame.margin(12).x_label_area_size(22).y_label_area_size(52).build_cartesian_2d(
                extent(points().map(|point| point.0), 0.02),
                extent(points().map(|point| point.1), 0.05),
            )?;
        // A tick at zero may be off by a rounding.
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
        for (colour, mark) in marks {
            let colour = COLOURS[colour % COLOURS.len()];
            match mark {
                Mark::Line(points) => chart.plotting_area().draw(&PathElement::new(&points[..], colour)),
                Mark::Dot(point) => chart.plotting_area().draw(&Circle::new(*point, 3, colour.filled())),
                Mark::Bar(corners) => chart.plotting_area().draw(&Rectangle::new(*corners, colour.filled())),
            }?;
        }
        Ok(area.present()?)
    };
    draw(&mut svg).expect("it draws into memory");
    html! { figure { figcaption { b { (title) } " " span.note { (note) } } (PreEscaped(svg)) } }
}

/// `None` if it has too much to be read.
pub fn drawing(graph: &Graph) -> Option<Markup> {
    if graph.boxes.is_empty() || graph.boxes.len() > 80 || graph.edges.len() > 160 {
        return None;
    }
    let (mut builder, mut svg) = (GraphBuilder::new(), SVGWriter::new());
    builder.visit_graph(&DotParser::new(&graph.dot()).process().ok()?);
    builder.get().do_it(false, false, false, &mut svg);
    let svg = svg.finalize();
    Some(html! { div.drawing { (PreEscaped(&svg[svg.find("<svg")?..])) } })
}

/// Each points to the next. One that `is_whole` leads back to the first.
pub fn ring(names: &[String], is_whole: bool) -> Markup {
    let radius = (14.0 * names.len() as f64).max(60.0);
    let point = |place: f64, radius: f64| {
        let (sin, cos) = (std::f64::consts::TAU * place / names.len() as f64).sin_cos();
        ((radius * sin).round(), (-radius * cos).round())
    };
    let (gap, reach) = (1.8 * names.len() as f64 / radius, radius + 30.0);
    html! { svg #circle width=(2.0 * reach + 400.0) viewBox=(format!("{} {} {} {}", -reach - 200.0, -reach, 2.0 * reach + 400.0, 2.0 * reach)) {
        marker #tip viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8" orient="auto" { path d="M0 0L8 4L0 8z" {} }
        @for (place, name) in (0..).map(f64::from).zip(names) {
            @let [(x, y), (text_x, text_y), from, to] = [point(place, radius), point(place, radius + 16.0), point(place + gap, radius), point(place + 1.0 - gap, radius)];
            circle cx=(x) cy=(y) r="6" fill="#d55e00" {}
            text x=(text_x) y=(text_y + 5.0) text-anchor=(if x == 0.0 { "middle" } else if x < 0.0 { "end" } else { "start" }) { (name) }
            @if is_whole || place + 1.0 < names.len() as f64 {
                path d=(format!("M{} {}A{radius} {radius} 0 {} 1 {} {}", from.0, from.1, u8::from(names.len() == 1), to.0, to.1)) fill="none" stroke="#1c2330" marker-end="url(#tip)" {}
            }
        }
    } }
}
