//! Watches a run on this machine, to show its progress line and to warn if model time stands still.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tryst_common::model::{ActorId, Model};
use tryst_common::progress::Progress;
use tryst_common::text::{brief, to_digits};
use tryst_runtime::meters::Meter;
use tryst_runtime::standstill::Standstill;
use tryst_runtime::watch::Watcher;

use super::terminal::{show_progress, warn};

/// A run that ends sooner shows no line.
pub const QUIET_START: Duration = Duration::from_secs(1);

pub const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

/// The part of a progress line that estimates the rest, from the share that so many seconds have done.
pub fn time_left(share: f64, seconds: f64) -> String {
    if share.is_nan() || share <= 0.0 {
        return String::new();
    }
    let left = Duration::from_secs((seconds / share - seconds).clamp(0.0, 1e9).ceil() as u64);
    format!(", {:.0}%, {} left", 100.0 * share, humantime::format_duration(left))
}

/// The [`Watcher`] of `tryst run`.
pub struct ProgressWatcher {
    model: Arc<Model>,
    /// Where a run in this process publishes its progress for `--metrics`. With workers the director does
    /// that.
    meter: Option<Meter>,
    began: Instant,
    next_draw: Instant,
    standstill: Standstill<fn(String)>,
}

impl ProgressWatcher {
    pub fn new(model: Arc<Model>, meter: Option<Meter>) -> Self {
        let began = Instant::now();
        let standstill = Standstill::new(model.clone(), warn as fn(_));
        Self { model, meter, began, next_draw: began + QUIET_START, standstill }
    }

    /// The progress line: the model time, an estimate of the time left, and the speed.
    fn line(&self, progress: &Progress) -> String {
        let seconds = self.began.elapsed().as_secs_f64();
        let stop = self.model.stop_time.map(|ticks| self.model.resolution.time(ticks));
        // The run ends at its stop time or its limit of iterations, whichever it has come closer to.
        let shares = [
            stop.map(|stop| progress.time / stop),
            self.model.iterations.map(|limit| progress.iterations as f64 / limit as f64),
        ];
        let left = shares.into_iter().flatten().reduce(f64::max).map(|share| time_left(share, seconds));
        let rate = |count: f64| brief(to_digits(count / seconds, 3));
        let time = brief(progress.time);
        let speed = rate(progress.time);
        let transfers = rate(progress.transfers as f64);
        format!(
            "time {time}{}; each second {speed} of it and {transfers} transfers",
            left.unwrap_or_default()
        )
    }
}

impl Watcher for ProgressWatcher {
    fn on_progress(&mut self, progress: &Progress) -> bool {
        let now = Instant::now();
        if let Some(meter) = &self.meter {
            meter.readings().progress = Some(*progress);
        }
        if now >= self.next_draw {
            self.next_draw = now + REDRAW_INTERVAL;
            show_progress(&self.line(progress));
        }
        self.standstill.on_progress(progress)
    }

    fn on_busy_actors(&mut self, busy: Vec<ActorId>) {
        self.standstill.on_busy_actors(busy);
    }

    fn on_slow_placement(&mut self, note: &str) {
        self.standstill.on_slow_placement(note);
    }
}
