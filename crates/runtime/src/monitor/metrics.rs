//! The catalogue of metrics, and one process's values for them.

use std::sync::{Mutex, PoisonError};

use prometheus::core::Collector;
use prometheus::proto::{self, MetricFamily, MetricType};
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};

use crate::meters::{Buckets, Readings};

/// Each metric's name after `tryst_`, its labels, and its help. Those that end in `_total` are counters.
const CATALOGUE: [(&str, &[&str], &str); 28] = [
    ("run_active", &["slot"], "1 while a run is under way in this slot."),
    ("run_id", &["slot"], "The slot's run, or its last."),
    ("run_model_time", &["slot"], "The run's model time."),
    ("run_processes", &["slot", "state"], "The run's processes that have not finished."),
    ("run_transfers", &["slot", "scope"], "The run's transfers so far."),
    ("run_iterations", &["slot"], "The run's Metro II iterations so far."),
    ("run_events", &["slot"], "The run's notified events so far."),
    ("run_rungs", &["slot"], "The rungs that the run has taken."),
    ("transfers_total", &["scope"], "Transfers, replays included."),
    ("deadlocks_total", &["kind"], "Time deadlocks, and runs that ended in a real one."),
    ("metro_proposals_total", &[], "Proposals made."),
    ("metro_notifications_total", &[], "Events notified."),
    ("metro_solve_seconds_total", &[], "Wall time spent solving constraints."),
    ("network_bytes_total", &["direction"], "Bytes of runs' messages."),
    ("busy_seconds_total", &["node"], "Processor time of a node's workers."),
    ("recoveries_total", &[], "Replays begun."),
    ("runs", &["state"], "The runs on record, as the leader sees them."),
    ("runs_stuck", &[], "Queued runs that lack ready nodes, or room in the store."),
    ("store_full", &["limit"], "1 while this limit of the store keeps new runs out."),
    ("storage_up", &[], "1 while this coordinator can use the cluster's storage."),
    ("storage_bytes", &["kind"], "The size of the runs' results and checkpoints."),
    ("checkpoints_total", &[], "Checkpoints stored."),
    ("runs_unsaved", &[], "Running runs whose checkpoint is long overdue."),
    ("nodes", &["state"], "The registered nodes, as the leader sees them."),
    ("nodes_lost_total", &[], "Nodes that stopped being ready without draining."),
    ("leader", &[], "1 on the coordinator that leads."),
    ("etcd_up", &[], "1 while etcd answers this process."),
    ("dropped_frames_total", &["reason"], "Frames refused at the TCP port, each with its connection."),
];

/// One process's metrics. Its methods take a name without `tryst_`, and panic if that is not in the catalogue.
pub struct Metrics {
    registry: Registry,
    counters: Vec<(&'static str, CounterVec)>,
    gauges: Vec<(&'static str, GaugeVec)>,
    histograms: Mutex<Histograms>,
}

/// These come from other processes already in buckets, which Prometheus's own histograms cannot take.
#[derive(Clone, Copy, Default)]
struct Histograms {
    batch_notices: Buckets,
    detection_micros: Buckets,
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = Registry::new();
        let mut counters = Vec::new();
        let mut gauges = Vec::new();
        let register =
            |collector: Box<dyn Collector>| registry.register(collector).expect("the names differ");
        for (name, labels, help) in CATALOGUE {
            let options = Opts::new(name, help).namespace("tryst");
            if name.ends_with("_total") {
                let counter = CounterVec::new(options, labels).expect("the names are valid");
                register(Box::new(counter.clone()));
                counters.push((name, counter));
            } else {
                let gauge = GaugeVec::new(options, labels).expect("the names are valid");
                register(Box::new(gauge.clone()));
                gauges.push((name, gauge));
            }
        }
        #[cfg(target_os = "linux")]
        register(Box::new(prometheus::process_collector::ProcessCollector::for_self()));
        Self { registry, counters, gauges, histograms: Mutex::default() }
    }
}

fn find<'a, T>(metrics: &'a [(&str, T)], name: &str) -> &'a T {
    &metrics.iter().find(|(known, _)| *known == name).expect("the metric is in the catalogue").1
}

impl Metrics {
    /// Adds to a counter. Add 0 to make it show, or Prometheus's `increase` will miss its first rise.
    pub fn add(&self, name: &str, labels: &[&str], amount: f64) {
        find(&self.counters, name).with_label_values(labels).inc_by(amount.max(0.0));
    }

    /// Sets a gauge.
    pub fn set(&self, name: &str, labels: &[&str], value: f64) {
        find(&self.gauges, name).with_label_values(labels).set(value);
    }

    /// Removes all the series of a gauge.
    pub fn clear(&self, name: &str) {
        find(&self.gauges, name).reset();
    }

    /// Adds the readings of a worker on this node.
    pub fn add_node(&self, node: &str, readings: &Readings) {
        self.add("busy_seconds_total", &[node], readings.busy_seconds);
        self.add_traffic(readings);
    }

    pub(super) fn add_traffic(&self, readings: &Readings) {
        self.add("network_bytes_total", &["sent"], readings.sent_bytes as f64);
        self.add("network_bytes_total", &["received"], readings.received_bytes as f64);
        let mut histograms = self.histograms.lock().unwrap_or_else(PoisonError::into_inner);
        histograms.batch_notices.add(&readings.batch_notices);
        histograms.detection_micros.add(&readings.detection_micros);
    }

    /// All metrics, in Prometheus's text format.
    pub fn text(&self) -> String {
        let histograms = *self.histograms.lock().unwrap_or_else(PoisonError::into_inner);
        let mut families = self.registry.gather();
        let help = "Notices in each batch from one node to another.";
        families.push(histogram("tryst_batch_notices", help, histograms.batch_notices, 1.0));
        let help = "From a rung's start until the next, less the longest that one node ran processes in it.";
        families.push(histogram("tryst_detection_seconds", help, histograms.detection_micros, 1e6));
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }
}

/// `per_unit` is the size of a sample that makes one of the metric's unit, such as 10⁶ µs for a second.
fn histogram(name: &str, help: &str, Buckets { counts, sum }: Buckets, per_unit: f64) -> MetricFamily {
    // The encoder adds the last bucket, which has no bound.
    let buckets = (0..counts.len() - 1).map(|index| {
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(4f64.powi(index as i32) / per_unit);
        bucket.set_cumulative_count(counts[..=index].iter().sum());
        bucket
    });
    let mut histogram = proto::Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(counts.iter().sum());
    histogram.set_sample_sum(sum as f64 / per_unit);
    let mut metric = proto::Metric::default();
    metric.set_histogram(histogram);
    let mut family = MetricFamily::default();
    family.set_name(name.to_owned());
    family.set_help(help.to_owned());
    family.set_field_type(MetricType::HISTOGRAM);
    family.set_metric(vec![metric]);
    family
}
