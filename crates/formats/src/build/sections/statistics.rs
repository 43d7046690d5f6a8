//! Reads `[statistics.NAME]`, which asks for a histogram of a statistic or for its figures actor by actor.

use std::sync::Arc;

use tryst_common::model::Detail;

use crate::build::builder::Builder;
use crate::document::{Data, Item};
use crate::source::Loaded;

const MOST_BINS: u64 = 1000;

impl Builder<'_> {
    pub fn add_statistic(&mut self, table: &Item) -> Loaded<()> {
        let name = &table.key;
        for entry in table.entries()? {
            // TOML reads `[statistics.queue.wait]` as a table inside a table.
            if matches!(entry.data, Data::Table(_)) && entry.key != "histogram" {
                let example = format!("[statistics.\"{name}.{}\"]", entry.key);
                return Err(entry.mistake(format!("put a name with a dot in quotes, as in {example}")));
            }
        }
        let [histogram, per_actor] =
            table.fields(&format!("[statistics.{name}]"), ["histogram", "per_actor"])?;
        let detail = Detail {
            histogram: histogram.map(|item| self.bin_edges(item)).transpose()?,
            per_actor: per_actor.map(Item::flag).transpose()?,
            declared: table.at.clone(),
        };
        self.model.details.insert(name.clone(), detail);
        Ok(())
    }

    /// Reads a `histogram`, which either lists the edges of its bins or divides a range evenly.
    fn bin_edges(&mut self, item: &Item) -> Loaded<Arc<[f64]>> {
        let malformed = || {
            let forms = "{ from = 0, to = 10, bins = 5 } or a rising list of edges";
            item.mistake(format!("a `histogram` is {forms}, with 1 to {MOST_BINS} bins"))
        };
        let edges: Vec<_> = match &item.data {
            Data::List(edges) => edges.iter().map(|edge| self.finite_number(edge)).collect::<Loaded<_>>()?,
            Data::Plain(_) => return Err(malformed()),
            Data::Table(_) => {
                let [from, Some(to), Some(bins)] = item.fields("`histogram`", ["from", "to", "bins"])? else {
                    return Err(malformed());
                };
                let from = from.map_or(Ok(0.0), |from| self.finite_number(from))?;
                let to = self.finite_number(to)?;
                let bins = self.scope.whole(bins, &[])?;
                if !(1..=MOST_BINS).contains(&bins) {
                    return Err(malformed());
                }
                (0..=bins).map(|edge| from + (to - from) * edge as f64 / bins as f64).collect()
            }
        };
        let is_valid =
            (1..=MOST_BINS as usize + 1).contains(&edges.len()) && edges.is_sorted_by(|a, b| a < b);
        if is_valid { Ok(edges.into()) } else { Err(malformed()) }
    }

    fn finite_number(&mut self, item: &Item) -> Loaded<f64> {
        self.scope.setting(item, &[], "a finite number", |value| {
            value.as_float().filter(|number| number.is_finite())
        })
    }
}
