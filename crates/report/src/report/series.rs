//! Collects and draws a figure over time, in memory that does not grow with the number of points.

use maud::{Markup, html};

use crate::charts::{Shape, chart};

/// A window is divided into this many equal bins, where there is too much to draw exactly.
pub const BINS: usize = 1000;
/// A series with more points than this is drawn from its bins.
const MOST_EXACT_POINTS: usize = 1500;

/// The times that a report covers.
#[derive(Clone, Copy)]
pub struct Window {
    pub from: f64,
    pub to: f64,
}

impl Window {
    /// How many bins from the window's start a time is, including the fraction. It lies from 0 to [`BINS`].
    pub fn position(self, time: f64) -> f64 {
        if self.to > self.from {
            ((time - self.from) / (self.to - self.from)).clamp(0.0, 1.0) * BINS as f64
        } else {
            0.0
        }
    }

    pub fn bin(self, time: f64) -> usize {
        (self.position(time) as usize).min(BINS - 1)
    }

    /// The time at which a bin begins.
    fn time(self, bin: usize) -> f64 {
        self.from + (self.to - self.from) * bin as f64 / BINS as f64
    }
}

/// The figures that fell in one bin.
#[derive(Clone, Copy)]
struct Bin {
    least: f64,
    greatest: f64,
    sum: f64,
}

#[derive(Default)]
pub struct Series {
    /// The times and figures of the first [`MOST_EXACT_POINTS`] points.
    points: Vec<(f64, f64)>,
    /// `None` for a bin that has no point.
    bins: Vec<Option<Bin>>,
    count: usize,
    /// For a level: the position in the window at which it was last set, and its figure then.
    last: (f64, f64),
    /// For a level: its time-weighted mean in each bin, up to `last`.
    means: Vec<f64>,
}

impl Series {
    pub fn add(&mut self, window: Window, time: f64, figure: f64) {
        self.count += 1;
        if self.count <= MOST_EXACT_POINTS {
            self.points.push((time, figure));
        }
        self.bins.resize(BINS, None);
        let bin =
            self.bins[window.bin(time)].get_or_insert(Bin { least: figure, greatest: figure, sum: 0.0 });
        bin.least = bin.least.min(figure);
        bin.greatest = bin.greatest.max(figure);
        bin.sum += figure;
    }

    /// Adds a point of a level, whose figure stays in force until the next point.
    pub fn set_level(&mut self, window: Window, time: f64, figure: f64) {
        self.add(window, time, figure);
        self.means.resize(BINS, 0.0);
        add_to_means(&mut self.means, self.last, window.position(time));
        self.last = (window.position(time), figure);
    }

    /// Each bin that has a point, with the time at which it begins.
    fn filled_bins(&self, window: Window) -> impl Iterator<Item = (f64, Bin)> {
        self.bins.iter().enumerate().filter_map(move |(bin, figures)| Some((window.time(bin), (*figures)?)))
    }

    /// Draws a level as steps and anything else as dots, or either from its bins if it has too many points.
    pub fn draw(&self, title: &str, window: Window, is_level: bool) -> Markup {
        if self.count > MOST_EXACT_POINTS && is_level {
            let mut means = self.means.clone();
            add_to_means(&mut means, self.last, BINS as f64);
            let peaks = self.filled_bins(window).map(|(time, bin)| (time, bin.greatest)).collect();
            let means = means.into_iter().enumerate().map(|(bin, mean)| (window.time(bin), mean)).collect();
            return chart(
                title,
                html! { "aggregated: peak and mean in " (BINS) " steps" },
                &[(5, Shape::Polyline(peaks)), (0, Shape::Polyline(means))],
            );
        } else if self.count > MOST_EXACT_POINTS {
            let line =
                self.filled_bins(window).flat_map(|(time, bin)| [(time, bin.least), (time, bin.greatest)]);
            let note = html! { "aggregated: the range of " (self.count) " values in " (BINS) " steps" };
            return chart(title, note, &[(0, Shape::Polyline(line.collect()))]);
        }
        let shapes = if is_level {
            vec![(0, staircase(&self.points, window))]
        } else {
            self.points.iter().map(|&point| (0, Shape::Dot(point))).collect()
        };
        chart(title, html! {}, &shapes)
    }

    /// Takes the figures for increments, added in any order, and draws their running total.
    pub fn draw_total(&self, title: &str, window: Window) -> Markup {
        let mut changes = self.points.clone();
        if self.count > MOST_EXACT_POINTS {
            changes = self.filled_bins(window).map(|(time, bin)| (time, bin.sum)).collect();
        }
        changes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut total = 0.0;
        let totals = changes.chunk_by(|a, b| a.0 == b.0).map(|same| {
            total += same.iter().map(|change| change.1).sum::<f64>();
            (same[0].0, total)
        });
        let points: Vec<_> = [(window.from, 0.0)].into_iter().chain(totals).collect();
        chart(
            title,
            html! { @if self.count > MOST_EXACT_POINTS { "aggregated: at " (BINS) " times" } },
            &[(0, staircase(&points, window))],
        )
    }
}

/// Credits each bin between the positions `from` and `to` with `figure`, in proportion to the overlap.
fn add_to_means(means: &mut [f64], (from, figure): (f64, f64), to: f64) {
    for (bin, mean) in means.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
        *mean += figure * (to.min(bin as f64 + 1.0) - from.max(bin as f64)).max(0.0);
    }
}

/// A line that stays at each point's level until the next point, and at the last until the window ends.
fn staircase(points: &[(f64, f64)], window: Window) -> Shape {
    let ends = points.iter().skip(1).map(|next| next.0).chain([window.to]);
    Shape::Polyline(
        points.iter().zip(ends).flat_map(|(&(time, level), end)| [(time, level), (end, level)]).collect(),
    )
}
