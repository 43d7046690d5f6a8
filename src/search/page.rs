//! `search.html`: the front among the other designs, and how the search came to it.

use maud::{Markup, html};
use tryst_report::charts::{Shape, chart, legend, page, table};
use tryst_search::{Answer, Goal, Tried};

use super::table::{rows, verdict};

const MOST_DOTS: usize = 2000;
const MOST_LABELS: usize = 12;

pub fn render(title: &str, answer: &Answer, goals: &[Goal]) -> String {
    let rows = rows(answer, goals);
    let feasible = || answer.tried.iter().filter(|tried| tried.faults.is_empty());
    let body = html! {
        @for line in verdict(answer, goals) { p { (line) } }
        @for warning in &answer.warnings { p.alert { (warning) } }
        (front_plot(answer, goals).unwrap_or_default())
        (table(&rows[0].iter().map(String::as_str).collect::<Vec<_>>(), rows[1..].iter().cloned()))
        h2 { "Progress" }
        @for (position, goal) in goals.iter().enumerate() {
            @let values = feasible().filter_map(|tried| Some((tried.found_at, tried.values[position]?)));
            (progress_plot(&goal.name, "the best that meets the requirements", values, |value| goal.cost(value), answer.runs))
        }
        @if answer.tried.first().is_some_and(|first| !first.faults.is_empty()) {
            @let values = answer.tried.iter().filter_map(|tried| Some((tried.found_at, tried.violation?)));
            (progress_plot("distance from the requirements", "the least so far", values, |value| value, answer.runs))
        }
    };
    page(title, body)
}

/// Plots the designs that meet the requirements by the first two goals.
fn front_plot(answer: &Answer, goals: &[Goal]) -> Option<Markup> {
    let [x, y, ..] = goals else { return None };
    let place = |values: &[Option<f64>]| values[0].zip(values[1]);
    let front: Vec<_> = answer.front.iter().filter_map(|finalist| place(&finalist.values)).collect();
    // Designs that are far worse would squeeze the front into a corner.
    let limit = |cost: &dyn Fn(&(f64, f64)) -> f64| {
        let (best, worst) =
            (front.iter().map(cost).reduce(f64::min)?, front.iter().map(cost).reduce(f64::max)?);
        Some(worst + (worst - best).max(0.1 * worst.abs()))
    };
    let limits = (limit(&|point| x.cost(point.0))?, limit(&|point| y.cost(point.1))?);
    let near = |tried: &Tried| {
        let point = place(&tried.values).filter(|_| tried.faults.is_empty())?;
        (x.cost(point.0) <= limits.0 && y.cost(point.1) <= limits.1).then_some((0, Shape::Dot(point)))
    };
    let mut shapes: Vec<_> = answer.tried.iter().rev().filter_map(near).take(MOST_DOTS).collect();
    shapes.extend(front.iter().map(|&point| (1, Shape::Dot(point))));
    let labelled = front.iter().zip(1..).step_by(front.len().div_ceil(MOST_LABELS));
    shapes.extend(labelled.map(|(&point, number): (_, u32)| (1, Shape::Label(point, number.to_string()))));
    let names = ["beaten, and near the front", "on the front"].map(str::to_owned);
    Some(
        html! { div #front { (chart("Pareto front", html! { (y.name) " against " (x.name) br; (legend(names.iter())) }, &shapes)) } },
    )
}

/// Plots the value with the least cost so far against the runs.
fn progress_plot(
    title: &str,
    what: &str,
    values: impl Iterator<Item = (u64, f64)>,
    cost: impl Fn(f64) -> f64,
    runs: u64,
) -> Markup {
    let mut steps = Vec::<(f64, f64)>::new();
    for (run, value) in values {
        let best = steps.last().map(|&(_, best)| best);
        if best.is_none_or(|best| cost(value) < cost(best)) {
            steps.extend(best.into_iter().chain([value]).map(|value| (run as f64, value)));
        }
    }
    let Some(&(_, best)) = steps.last() else { return Markup::default() };
    steps.push((runs as f64, best));
    chart(title, html! { (what) ", against the runs" }, &[(0, Shape::Polyline(steps))])
}
