//! `[statistics]`.

use std::sync::Arc;

use tryst_common::model::Detail;

use super::builder::Builder;
use super::document::{Data, Item};
use super::source::Loaded;

const MOST_BINS: u64 = 1000;

impl Builder<'_> {
    pub fn add_detail(&mut self, table: &Item) -> Loaded<()> {
        if let Some(inner) =
            table.entries()?.iter().find(|entry| entry.entries().is_ok() && entry.key != "histogram")
        {
            return Err(inner.mistake(format!(
                "put a name with a dot in quotes, as in [statistics.\"{}.{}\"]",
                table.key, inner.key
            )));
        }
        let [histogram, per_actor] =
            table.fields(&format!("[statistics.{}]", table.key), ["histogram", "per_actor"])?;
        let histogram = histogram.map(|item| self.edges(item)).transpose()?;
        let detail = Detail {
            histogram,
            per_actor: per_actor.map(Item::flag).transpose()?,
            declared: table.at.clone(),
        };
        self.model.details.insert(table.key.clone(), detail);
        Ok(())
    }

    fn number(&mut self, item: &Item) -> Loaded<f64> {
        self.scope.setting(item, &[], "a finite number", |value| {
            value.as_float().filter(|number| number.is_finite())
        })
    }

    fn edges(&mut self, item: &Item) -> Loaded<Arc<[f64]>> {
        let wrong = || {
            item.mistake(format!("a `histogram` is {{ from = 0, to = 10, bins = 5 }} or a rising list of edges, with 1 to {MOST_BINS} bins"))
        };
        let edges: Vec<_> = match &item.data {
            Data::List(edges) => edges.iter().map(|edge| self.number(edge)).collect::<Loaded<_>>()?,
            Data::Plain(_) => return Err(wrong()),
            Data::Table(_) => {
                let [from, Some(to), Some(bins)] = item.fields("`histogram`", ["from", "to", "bins"])? else {
                    return Err(wrong());
                };
                let (from, to) = (from.map_or(Ok(0.0), |from| self.number(from))?, self.number(to)?);
                let bins = Some(self.scope.whole(bins, &[])?)
                    .filter(|bins| (1..=MOST_BINS).contains(bins))
                    .ok_or_else(wrong)?;
                (0..=bins).map(|edge| from + (to - from) * edge as f64 / bins as f64).collect()
            }
        };
        let is_sound =
            (1..=MOST_BINS as usize + 1).contains(&edges.len()) && edges.is_sorted_by(|a, b| a < b);
        if is_sound { Ok(edges.into()) } else { Err(wrong()) }
    }
}
