//! One pass over a run's records and timeline, which keeps what a report shows.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::lanes::Lanes;
use super::series::{Series, Window};
use crate::folder::{Activity, Folder};
use crate::graph::Graph;

/// Of each sort.
const MOST_SERIES: usize = 200;
const HISTOGRAM_BINS: usize = 40;

/// The first so many, by name.
#[derive(Default)]
pub struct Few<T> {
    pub kept: BTreeMap<String, T>,
}

impl<T: Default> Few<T> {
    fn entry(&mut self, name: &str) -> Option<&mut T> {
        if self.kept.len() < MOST_SERIES && !self.kept.contains_key(name) {
            self.kept.insert(name.to_owned(), T::default());
        }
        self.kept.get_mut(name)
    }
}

#[derive(Default)]
pub struct Digest {
    pub lanes: Lanes,
    pub levels: Few<Series>,
    pub records: Few<Series>,
    /// The changes in what each channel holds, and the time that its values have spent there.
    pub channels: Few<(Series, f64)>,
    /// Equal bins, from a statistic's least sample to its greatest.
    pub samples: Few<Vec<f64>>,
    /// By the boxes of sender and receiver.
    pub traffic: FxHashMap<(String, String), u64>,
    pub last_operations: FxHashMap<String, Vec<(f64, String)>>,
}

impl Digest {
    pub fn of(folder: &Folder, graph: &Graph, window: Window) -> Result<Self> {
        let mut digest = Self::default();
        folder.each_record(|record| {
            let series =
                record.number().and_then(|figure| Some((digest.records.entry(&record.name)?, figure)));
            series.into_iter().for_each(|(series, figure)| series.add(window, record.time, figure));
            Ok(())
        })?;
        folder.each_activity(|line| {
            digest.add(folder, graph, window, line);
            Ok(())
        })?;
        Ok(digest)
    }

    fn add(
        &mut self,
        folder: &Folder,
        graph: &Graph,
        window: Window,
        Activity { time, actor, name, value }: Activity,
    ) {
        match &*name {
            "span" => self.lanes.add(window, &actor, &value),
            "last" => drop(self.last_operations.insert(actor.into_owned(), value.operations)),
            "level" => {
                let title = if value.name.starts_with(&*actor) {
                    value.name.into_owned()
                } else {
                    format!("{} of {actor}", value.name)
                };
                self.levels
                    .entry(&title)
                    .into_iter()
                    .for_each(|series| series.set_level(window, time, value.value));
            }
            "sample" => {
                let [min, max] = ["min", "max"]
                    .map(|key| folder.summary["stats"][&*value.name][key].as_f64().unwrap_or(0.0));
                if let Some(bins) = self.samples.entry(&value.name) {
                    bins.resize(HISTOGRAM_BINS, 0.0);
                    bins[(((value.value - min) / (max - min) * HISTOGRAM_BINS as f64) as usize)
                        .min(HISTOGRAM_BINS - 1)] += 1.0;
                }
            }
            "transfer" | "unreceived" => {
                let is_received = name == "transfer";
                *self.traffic.entry((graph.key(&value.sender), graph.key(&actor))).or_default() +=
                    u64::from(is_received);
                let title = || format!("values between {} and {actor}.{}", value.sender, value.port);
                if let Some((series, waited)) =
                    (time > value.sent).then(|| self.channels.entry(&title())).flatten()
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
