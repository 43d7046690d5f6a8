//! Catches a misspelt `--figure`, which would otherwise give a column of zeros or blanks.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::Value as Json;
use tryst_common::mistake;
use tryst_coordinator::figures::{figure, requirements, split_name};

use super::{Replications, statistics};

/// The figures that a statistic has.
const KEYS: [&str; 14] = [
    "count", "mean", "min", "max", "sum", "sd", "p50", "p90", "p95", "p99", "last", "open", "oldest",
    "open_sum",
];
/// The last part of each built-in statistic that a run has only if the thing happened.
const BUILT_IN: [&str; 6] = ["wait", "put_wait", "gave_up", "dropped", "response", "missed"];

/// Fails if no run has one of the `figures`.
///
/// A total such as `queue.dropped.count` may rightly be 0 in every run. So that passes if its statistic could
/// exist: it is a built-in one of an actor that has other statistics, or `model_text` quotes its name.
pub fn check(figures: &[String], model_text: &str, runs: &[Replications]) -> Result<()> {
    let Some(first) = runs.iter().flatten().flatten().next() else { return Ok(()) };
    let known = statistics(runs);
    let owners: BTreeSet<_> = known.iter().filter_map(|name| Some(name.rsplit_once('.')?.0)).collect();
    let could_exist = |name: &str| {
        let is_built_in = |(owner, last): (&str, &str)| owners.contains(owner) && BUILT_IN.contains(&last);
        let is_quoted = |quote: char| model_text.contains(&format!("{quote}{name}{quote}"));
        name.rsplit_once('.').is_some_and(is_built_in) || is_quoted('"') || is_quoted('\'')
    };
    for name in figures {
        let (statistic, key) = split_name(first, name);
        // Only a total has a value in an empty summary.
        let is_total = figure(&Json::Null, name).is_some();
        let is_of_statistic =
            KEYS.contains(&key) && (known.contains(statistic) || is_total && could_exist(statistic));
        let is_slack = key == "slack" && requirements(first).any(|own| own["name"] == statistic);
        let is_of_run = is_slack || statistic == name && figure(first, name).is_some();
        if !(known.contains(name) || is_of_statistic || is_of_run) {
            let hint = mistake::hint(name, known.iter().map(String::as_str).chain(["time"]));
            bail!("no run has the figure `{name}`; {hint}");
        }
    }
    Ok(())
}
