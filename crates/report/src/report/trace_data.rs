//! Reads a run's records and timeline once, and keeps only what the report draws.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::model::HIDDEN;
use tryst_common::steps::STEP;

use super::sequence::Sequence;
use super::series::{Series, Window};
use super::timeline::Timeline;
use crate::folder::{Activity, Folder};
use crate::graph::{Graph, PERIOD_METER};

/// The most levels, records, channels or samples that are kept, of each.
const MOST_SERIES: usize = 200;
const HISTOGRAM_BINS: usize = 40;

/// A map that keeps the first [`MOST_SERIES`] names that it is given, and ignores later ones.
#[derive(Default)]
pub struct FirstNames<T> {
    pub kept: BTreeMap<String, T>,
}

impl<T: Default> FirstNames<T> {
    fn entry(&mut self, name: &str) -> Option<&mut T> {
        if self.kept.len() < MOST_SERIES && !self.kept.contains_key(name) {
            self.kept.insert(name.to_owned(), T::default());
        }
        self.kept.get_mut(name)
    }
}

/// All that a report takes from the records and the timeline.
#[derive(Default)]
pub struct TraceData {
    pub timeline: Timeline,
    pub sequence: Sequence,
    pub levels: FirstNames<Series>,
    pub records: FirstNames<Series>,
    /// For each channel: the changes in the number of values in it, and the total time that values spent
    /// there.
    pub channels: FirstNames<(Series, f64)>,
    /// For each statistic: a histogram of equal bins, from its least sample to its greatest.
    pub samples: FirstNames<Vec<f64>>,
    /// The number of transfers, by the names of the sender's and the receiver's boxes in the graph.
    pub traffic: FxHashMap<(String, String), u64>,
    /// For each actor that has not finished: its final operations, with their times.
    pub last_operations: FxHashMap<String, Vec<(f64, String)>>,
}

impl TraceData {
    pub fn of(folder: &Folder, graph: &Graph, window: Window) -> Result<Self> {
        let mut trace_data = Self::default();
        // These only ever wait, so their rows would crowd out those that tell something.
        let passive: FxHashSet<_> = graph.boxes_of_kind("label").chain([PERIOD_METER]).collect();
        // One value between two of these stands for many tokens, so counting values would mislead.
        let dataflow: FxHashSet<_> = graph.boxes_of_kind("dataflow").collect();
        let is_dataflow = |actor: &str| !dataflow.is_empty() && dataflow.contains(&*graph.box_name(actor));
        folder.each_record(|record| {
            if let Some(figure) = record.number()
                && let Some(series) = trace_data.records.entry(&record.name)
            {
                series.add(window, record.time, figure);
            }
            Ok(())
        })?;
        folder.each_activity(|line| {
            let is_hidden = match &*line.name {
                "span" => passive.contains(&*line.actor),
                "transfer" | "unreceived" => {
                    line.value.port.starts_with(HIDDEN)
                        || line.actor == PERIOD_METER
                        || is_dataflow(&line.actor) && is_dataflow(&line.value.sender)
                }
                _ => false,
            };
            if line.name == STEP {
                trace_data.sequence.add(line);
            } else if !is_hidden {
                trace_data.add(folder, graph, window, line);
            }
            Ok(())
        })?;
        Ok(trace_data)
    }

    fn add(
        &mut self,
        folder: &Folder,
        graph: &Graph,
        window: Window,
        Activity { time, actor, name, value }: Activity,
    ) {
        match &*name {
            "span" => self.timeline.add(window, &actor, &value),
            "last" => drop(self.last_operations.insert(actor.into_owned(), value.operations)),
            "level" => {
                let title = if value.name.starts_with(&*actor) {
                    value.name.into_owned()
                } else {
                    format!("{} of {actor}", value.name)
                };
                if let Some(series) = self.levels.entry(&title) {
                    series.set_level(window, time, value.value);
                }
            }
            "sample" => {
                let [min, max] = ["min", "max"]
                    .map(|key| folder.summary["stats"][&*value.name][key].as_f64().unwrap_or(0.0));
                if let Some(bins) = self.samples.entry(&value.name) {
                    bins.resize(HISTOGRAM_BINS, 0.0);
                    let bin = ((value.value - min) / (max - min) * HISTOGRAM_BINS as f64) as usize;
                    bins[bin.min(HISTOGRAM_BINS - 1)] += 1.0;
                }
            }
            "transfer" | "unreceived" => {
                let is_received = name == "transfer";
                *self.traffic.entry((graph.box_name(&value.sender), graph.box_name(&actor))).or_default() +=
                    u64::from(is_received);
                let title = || format!("values between {} and {actor}.{}", value.sender, value.port);
                if time > value.sent
                    && let Some((series, waited)) = self.channels.entry(&title())
                {
                    *waited += time.min(window.to) - value.sent.max(window.from);
                    series.add(window, value.sent.max(window.from), 1.0);
                    if is_received && time <= window.to {
                        series.add(window, time, -1.0);
                    }
                }
            }
            _ => {}
        }
    }
}
