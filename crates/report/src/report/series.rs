//! Figures over time, in memory that does not grow with their number.

use maud::{Markup, html};

use crate::charts::{Mark, chart};

pub const BINS: usize = 1000;
/// Up to this many points are drawn as they are.
const EXACT: usize = 1500;

/// The times that a report covers.
#[derive(Clone, Copy)]
pub struct Window {
    pub from: f64,
    pub to: f64,
}

impl Window {
    /// In bins.
    pub fn place(self, time: f64) -> f64 {
        if self.to > self.from {
            ((time - self.from) / (self.to - self.from)).clamp(0.0, 1.0) * BINS as f64
        } else {
            0.0
        }
    }

    pub fn bin(self, time: f64) -> usize {
        (self.place(time) as usize).min(BINS - 1)
    }

    fn time(self, bin: usize) -> f64 {
        self.from + (self.to - self.from) * bin as f64 / BINS as f64
    }
}

#[derive(Default)]
pub struct Series {
    points: Vec<(f64, f64)>,
    /// The least, the greatest and the sum in each.
    bins: Vec<Option<[f64; 3]>>,
    count: usize,
    /// Of a level: the bin's place and the figure that it was last set at, and its mean in each bin up to there.
    last: (f64, f64),
    means: Vec<f64>,
}

impl Series {
    pub fn add(&mut self, window: Window, time: f64, figure: f64) {
        self.count += 1;
        self.points.extend((self.count <= EXACT).then_some((time, figure)));
        self.bins.resize(BINS, None);
        let [least, greatest, sum] = self.bins[window.bin(time)].get_or_insert([figure, figure, 0.0]);
        (*least, *greatest, *sum) = (least.min(figure), greatest.max(figure), *sum + figure);
    }

    /// Each figure holds until the next.
    pub fn set_level(&mut self, window: Window, time: f64, figure: f64) {
        self.add(window, time, figure);
        self.means.resize(BINS, 0.0);
        hold(&mut self.means, self.last, window.place(time));
        self.last = (window.place(time), figure);
    }

    fn binned(&self, window: Window) -> impl Iterator<Item = (f64, [f64; 3])> {
        self.bins.iter().enumerate().filter_map(move |(bin, figures)| Some((window.time(bin), (*figures)?)))
    }

    pub fn draw(&self, title: &str, window: Window, is_level: bool) -> Markup {
        if self.count > EXACT && is_level {
            let mut means = self.means.clone();
            hold(&mut means, self.last, BINS as f64);
            let peaks = self.binned(window).map(|(time, [_, greatest, _])| (time, greatest)).collect();
            let means = means.into_iter().enumerate().map(|(bin, mean)| (window.time(bin), mean)).collect();
            return chart(
                title,
                html! { "aggregated: peak and mean in " (BINS) " steps" },
                &[(5, Mark::Line(peaks)), (0, Mark::Line(means))],
            );
        } else if self.count > EXACT {
            let line = self
                .binned(window)
                .flat_map(|(time, [least, greatest, _])| [(time, least), (time, greatest)]);
            let note = html! { "aggregated: the range of " (self.count) " values in " (BINS) " steps" };
            return chart(title, note, &[(0, Mark::Line(line.collect()))]);
        }
        let marks = if is_level {
            vec![(0, steps(&self.points, window))]
        } else {
            self.points.iter().map(|&point| (0, Mark::Dot(point))).collect()
        };
        chart(title, html! {}, &marks)
    }

    /// Its figures are changes, and may have come in any order.
    pub fn draw_total(&self, title: &str, window: Window) -> Markup {
        let (mut changes, mut total) = (self.points.clone(), 0.0);
        if self.count > EXACT {
            changes = self.binned(window).map(|(time, [.., sum])| (time, sum)).collect();
        }
        changes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let totals = changes.chunk_by(|a, b| a.0 == b.0).map(|same| {
            total += same.iter().map(|change| change.1).sum::<f64>();
            (same[0].0, total)
        });
        let points: Vec<_> = [(window.from, 0.0)].into_iter().chain(totals).collect();
        chart(
            title,
            html! { @if self.count > EXACT { "aggregated: at " (BINS) " times" } },
            &[(0, steps(&points, window))],
        )
    }
}

fn hold(means: &mut [f64], (from, figure): (f64, f64), to: f64) {
    for (bin, mean) in means.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
        *mean += figure * (to.min(bin as f64 + 1.0) - from.max(bin as f64)).max(0.0);
    }
}

fn steps(points: &[(f64, f64)], window: Window) -> Mark {
    let ends = points.iter().skip(1).map(|next| next.0).chain([window.to]);
    Mark::Line(
        points.iter().zip(ends).flat_map(|(&(time, level), end)| [(time, level), (end, level)]).collect(),
    )
}
