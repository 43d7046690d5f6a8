//! Kinds that make, sort and take apart lists.

use anyhow::Result;
use tryst_node::api::{FromValue, Kind, Params, Value};

use super::firing::{TypedFirings, at_least_one, firing_kind};
use crate::expression::sorted;

pub fn kinds() -> Vec<Kind> {
    let kinds = [
        firing_kind("sequence_to_array", |params| at_least_one(params, "length", 1), gather)
            .params(&["length"])
            .about("Sends so many values as one list."),
        firing_kind("array_to_sequence", |params| params.get("length"), scatter)
            .params(&["length"])
            .about("Sends a list's items one by one."),
        firing_kind("array_sort", Sorting::read, sort)
            .params(&["ascending", "duplicates"])
            .about("Sorts each list."),
    ];
    kinds.map(|kind| kind.inputs(&["in"]).outputs(&["out?"])).into()
}

async fn gather(mut firings: TypedFirings, length: u64) -> Result<()> {
    firings
        .for_ever(async |firings| {
            let items = firings.take_several("in", length).await?;
            firings.fire().await?;
            firings.send("out", Value::list(items)).await?;
            Ok(())
        })
        .await
}

async fn scatter(mut firings: TypedFirings, length: Option<u64>) -> Result<()> {
    firings
        .for_ever(async |firings| {
            let items = Vec::<Value>::from_value(&firings.take("in").await?)?;
            if let Some(length) = length {
                anyhow::ensure!(
                    items.len() as u64 == length,
                    "expected a list of {length} items, not of {}",
                    items.len()
                );
            }
            firings.fire().await?;
            for item in items {
                firings.send("out", item).await?;
            }
            Ok(())
        })
        .await
}

struct Sorting {
    is_ascending: bool,
    keeps_duplicates: bool,
}

impl Sorting {
    fn read(params: &Params) -> Result<Self> {
        Ok(Self {
            is_ascending: params.get("ascending")?.unwrap_or(true),
            keeps_duplicates: params.get("duplicates")?.unwrap_or(true),
        })
    }
}

async fn sort(mut firings: TypedFirings, Sorting { is_ascending, keeps_duplicates }: Sorting) -> Result<()> {
    firings
        .for_ever(async |firings| {
            let mut items = sorted(&Vec::from_value(&firings.take("in").await?)?)?;
            if !keeps_duplicates {
                items.dedup();
            }
            if !is_ascending {
                items.reverse();
            }
            firings.fire().await?;
            firings.send("out", Value::list(items)).await?;
            Ok(())
        })
        .await
}
