//! The metrics of one run. They are labelled with a slot that later runs reuse, so that the series stay few.

use std::sync::Arc;

use tryst_common::progress::Progress;

use super::metrics::Metrics;
use crate::meters::Readings;

/// Publishes one run's progress. After it is dropped, the last figures stay until the slot's next run.
pub struct Slot {
    metrics: Arc<Metrics>,
    label: String,
    /// The progress that was published last. The counters rise by the difference from it.
    shown: Progress,
}

impl Slot {
    /// Marks the slot with this number as active, for the run with this id.
    pub fn new(metrics: Arc<Metrics>, number: usize, run: u64) -> Self {
        let mut slot = Self { metrics, label: number.to_string(), shown: Progress::default() };
        slot.metrics.set("run_id", &[&slot.label], run as f64);
        slot.metrics.set("run_active", &[&slot.label], 1.0);
        slot.show(Progress::default());
        slot
    }

    /// Adds the readings of the run's director.
    pub fn add(&mut self, readings: &Readings) {
        self.metrics.add_traffic(readings);
        if let Some(progress) = readings.progress {
            self.show(progress);
        }
    }

    /// Publishes how far the run has come.
    pub fn show(&mut self, now: Progress) {
        let metrics = &self.metrics;
        let slot = &*self.label;
        let before = std::mem::replace(&mut self.shown, now);
        // Fewer rungs mean that the run has started again. The counters include replays, so all its work counts.
        let before = if now.rungs < before.rungs { Progress::default() } else { before };
        let count = |name, labels: &[&str], figure: fn(&Progress) -> u64| {
            metrics.add(name, labels, figure(&now) as f64 - figure(&before) as f64);
        };
        let local = |progress: &Progress| progress.transfers - progress.remote_transfers;
        count("transfers_total", &["local"], local);
        count("transfers_total", &["remote"], |progress| progress.remote_transfers);
        count("deadlocks_total", &["time"], |progress| progress.time_deadlocks);
        count("metro_proposals_total", &[], |progress| progress.proposals);
        count("metro_notifications_total", &[], |progress| progress.events);
        metrics.add("metro_solve_seconds_total", &[], now.solve_seconds - before.solve_seconds);
        metrics.set("run_model_time", &[slot], now.time);
        for (name, labels, figure) in [
            ("run_processes", &[slot, "active"][..], now.active),
            ("run_processes", &[slot, "blocked"], now.blocked),
            ("run_processes", &[slot, "delayed"], now.delayed),
            ("run_transfers", &[slot, "local"], local(&now)),
            ("run_transfers", &[slot, "remote"], now.remote_transfers),
            ("run_iterations", &[slot], now.iterations),
            ("run_events", &[slot], now.events),
            ("run_rungs", &[slot], now.rungs),
        ] {
            metrics.set(name, labels, figure as f64);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.metrics.set("run_active", &[&self.label], 0.0);
    }
}
