//! Registry that make, sort and take apart lists.

use anyhow::Result;
use tryst_common::value::Value;
use tryst_node::{FromValue, Kind, Params};

use super::typed::TypedFirings;
use super::{at_least_one, firing};
use crate::expression::sorted;

pub fn kinds() -> Vec<Kind> {
    let kinds = [
        firing("sequence_to_array", |params| at_least_one(params, "length", 1), gather)
            .params(&["length"])
            .about("Sends so many values as one list."),
        firing("array_to_sequence", |params| params.get("length"), scatter)
            .params(&["length"])
            .about("Sends a list's items one by one."),
        firing("array_sort", manner, sort).params(&["ascending", "duplicates"]).about("Sorts each list."),
    ];
    kinds.map(|kind| kind.inputs(&["in"]).outputs(&["out?"])).into()
}

async fn gather(mut firings: TypedFirings, length: u64) -> Result<()> {
    loop {
        let items = firings.take_several("in", length).await?;
        firings.fire().await?;
        firings.send("out", Value::list(items)).await?;
    }
}

async fn scatter(mut firings: TypedFirings, length: Option<u64>) -> Result<()> {
    loop {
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
    }
}

fn manner(params: &Params) -> Result<(bool, bool)> {
    Ok((params.get("ascending")?.unwrap_or(true), params.get("duplicates")?.unwrap_or(true)))
}

async fn sort(mut firings: TypedFirings, (is_ascending, keeps_duplicates): (bool, bool)) -> Result<()> {
    loop {
        let mut items = sorted(&Vec::from_value(&firings.take("in").await?)?)?;
        if !keeps_duplicates {
            items.dedup();
        }
        if !is_ascending {
            items.reverse();
        }
        firings.fire().await?;
        firings.send("out", Value::list(items)).await?;
    }
}
