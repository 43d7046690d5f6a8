//! Looks up a figure in a run's summary by its name, for requirements and for sweeps.

use serde_json::Value as Json;
use tryst_common::text::counted;
use tryst_common::timing::MISSED_DEADLINES;

/// The figures that are 0, and not missing, for a statistic that has no sample.
const TOTALS: [&str; 5] = ["count", "sum", "open", "oldest", "open_sum"];

/// Splits `wait.p99` into the statistic and the key. A statistic's own name, which may contain dots, stands
/// for its mean.
pub fn split_name<'a>(summary: &Json, name: &'a str) -> (&'a str, &'a str) {
    name.rsplit_once('.').filter(|_| summary["stats"].get(name).is_none()).unwrap_or((name, "mean"))
}

/// The figure `name` of one run. The name is `time`, `cycle` (1 if the run ended in a circle of waits, else
/// 0), `missed_deadlines`, `unmet` (how many requirements are), a requirement's name with `.slack`, a count such as `transfers`, a statistic for its mean, or a statistic with a key such as `wait.p99`.
pub fn figure(summary: &Json, name: &str) -> Option<f64> {
    let (statistic, key) = split_name(summary, name);
    summary["stats"][statistic][key].as_f64().or_else(|| match name {
        "time" => summary["time"].as_f64(),
        "cycle" => Some(f64::from(ends_in_circle(summary))),
        MISSED_DEADLINES => summary[name].as_f64(),
        "unmet" => Some(unmet_requirements(summary).count() as f64),
        _ if key == "slack" => requirements(summary).find(|own| own["name"] == statistic)?["slack"].as_f64(),
        _ if TOTALS.contains(&key) => Some(0.0),
        _ => summary["counts"][name].as_f64(),
    })
}

/// As [`figure`], but a mean, sum or percentile is raised to what the waits still open at the run's end would
/// make it. Otherwise a design that never serves some tasks would look fast.
pub fn figure_with_open(summary: &Json, name: &str) -> Option<f64> {
    let (statistic, key) = split_name(summary, name);
    let part = |key: &str| summary["stats"][statistic][key].as_f64().unwrap_or(0.0);
    let open = part("open");
    let all = open + part("count");
    let percentile = key.strip_prefix('p').and_then(|percentage| percentage.parse::<f64>().ok());
    let bound = match key {
        _ if open == 0.0 => None,
        "mean" => Some((part("sum") + part("open_sum")) / all),
        "sum" => Some(part("sum") + part("open_sum")),
        // If the percentile falls among the open waits, their mean age stands in for it.
        _ => percentile
            .filter(|percentage| open > all * (1.0 - percentage / 100.0))
            .map(|_| part("open_sum") / open),
    };
    figure(summary, name).into_iter().chain(bound).reduce(f64::max)
}

/// Whether tasks were waiting for each other in a circle as the run ended.
pub fn ends_in_circle(summary: &Json) -> bool {
    summary["deadlock"] == "cycle"
}

/// The verdict on each of the model's requirements.
pub fn requirements(summary: &Json) -> impl Iterator<Item = &Json> {
    summary["requirements"].as_array().into_iter().flatten()
}

/// The verdict on each of the model's properties.
pub fn properties(summary: &Json) -> impl Iterator<Item = &Json> {
    summary["properties"].as_array().into_iter().flatten()
}

/// The names of the requirements that the run did not meet, and of the properties that it broke.
pub fn unmet_requirements(summary: &Json) -> impl Iterator<Item = &str> {
    let unmet = requirements(summary).filter(|own| own["met"] == false);
    let broken = properties(summary).filter(|own| own["holds"] == false);
    unmet.chain(broken).filter_map(|own| own["name"].as_str())
}

/// Says so if some of a statistic's waits or responses have no end, and so are longer than any limit.
pub fn never_ending(summary: &Json, statistic: &str) -> Option<String> {
    let stats = &summary["stats"];
    let open = stats[statistic]["open"].as_u64().unwrap_or(0);
    if open > 0 && (summary["end"] == "deadlock" || ends_in_circle(summary)) {
        return Some(format!("{open} had not ended when the model deadlocked"));
    }
    let task = statistic.strip_suffix(".response")?;
    let dropped =
        ["lost", "aborted"].map(|how| (stats[format!("{task}.{how}")]["sum"].as_f64().unwrap_or(0.0), how));
    let (count, how) = dropped.into_iter().find(|&(count, _)| count > 0.0)?;
    Some(format!("{} {how}", counted(count as u64, "job")))
}

/// For a maximum, a minimum or a slack, the function that combines it over seeds. Other figures are averaged.
pub fn extreme_of(key: &str) -> Option<fn(f64, f64) -> f64> {
    match key {
        "max" | "oldest" => Some(f64::max),
        "min" | "slack" => Some(f64::min),
        _ => None,
    }
}
