//! `tryst status` and `tryst runs`: a cluster's members and runs, as tables.

use std::io;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value as Json, json};
use tryst_cluster::config::{Config, Role};
use tryst_cluster::storage::records::{Member, Phase, Run};
use tryst_cluster::storage::view::View;

use super::connect::with_client;
use crate::cli::status::Status;
use crate::cli::terminal::{note, print};

/// Lays out JSON objects that all have the same keys. With no rows, it gives the message `empty`.
fn table(rows: &[Json], empty: &str) -> String {
    let Some(first) = rows.first().and_then(Json::as_object) else { return format!("{empty}\n") };
    let cell = |value: &Json| match value {
        Json::String(text) => text.clone(),
        Json::Null => String::new(),
        other => other.to_string(),
    };
    let mut lines = vec![first.keys().cloned().collect::<Vec<_>>()];
    lines.extend(rows.iter().map(|row| first.keys().map(|key| cell(&row[key])).collect()));
    tryst_common::text::columns(lines)
}

fn print_rows(rows: &[Json], as_json: bool, empty: &str) -> io::Result<()> {
    if as_json { writeln!(io::stdout(), "{:#}", json!(rows)) } else { print(&table(rows, empty)) }
}

fn describe_member(view: &View, config: &Config, member: &Member) -> Json {
    let silence = view.why_silent(member);
    let (state, why) = match member.role {
        Role::Node => view.node_state(member, &config.key),
        _ if member.phase != Phase::Serving => ("draining", None),
        _ if silence.is_some() => ("unreachable", silence),
        _ if view.leader.is_some_and(|leader| leader.id == member.id) => {
            ("leader", member.mismatch(&config.key).or_else(|| view.why_full()))
        }
        _ => ("standby", member.mismatch(&config.key)),
    };
    let runs = view
        .attempts()
        .filter(|(_, attempt)| attempt.leader == member.id || attempt.nodes.contains(&member.id));
    json!({
        "role": member.role, "name": member.name, "state": state, "runs": runs.count(), "slots": (member.slots > 0).then_some(member.slots),
        "address": member.address, "metrics": member.metrics, "version": member.version, "note": why,
    })
}

/// `tryst status`. It fails if the cluster could not take a run now.
pub fn status(config: &Path, as_json: bool) -> Status {
    with_client(config, async |client| {
        client.wait_for_probes().await;
        client.with_view(|view, config| {
            let mut members: Vec<_> = view.members.values().collect();
            members.sort_by_key(|member| (member.role == Role::Node, &member.name));
            let rows: Vec<_> =
                members.into_iter().map(|member| describe_member(view, config, member)).collect();
            print_rows(&rows, as_json, "no coordinator or node is registered")?;
            let problem = view.why_full().or_else(|| view.working_leader().err());
            Ok(problem.map_or(Status::Orderly, |problem| Status::ClusterFailed.because(problem)))
        })
    })
}

fn describe_run(view: &View, run: &Run) -> Json {
    let waiting =
        || view.why_waiting(run).filter(|_| !run.state.has_ended()).map(|what| format!("waits for {what}"));
    let warning = || run.warning.clone().filter(|_| !run.state.has_ended());
    // The limit keeps a damaged date within the years that can be formatted.
    let submitted = UNIX_EPOCH + Duration::from_millis(run.submitted.min(1 << 47));
    json!({
        "id": run.id, "model": run.model, "state": run.state, "nodes": run.nodes,
        "submitted": humantime::format_rfc3339_seconds(submitted).to_string(),
        "time": run.progress.time, "recoveries": run.recoveries, "retries": run.retries,
        "bytes": run.bytes, "fetched": view.fetched.contains(&run.id),
        "note": run.error.clone().or_else(waiting).or_else(warning).or_else(|| run.last_fault.clone()),
    })
}

/// `tryst runs`.
pub fn runs(config: &Path, as_json: bool) -> Status {
    with_client(config, async |client| {
        client.with_view(|view, _| {
            for id in &view.unreadable {
                note(format_args!("a later version of tryst stored run {id}"));
            }
            print_rows(
                &view.runs.values().map(|run| describe_run(view, run)).collect::<Vec<_>>(),
                as_json,
                "there are no runs",
            )
        })?;
        Ok(Status::Orderly)
    })
}
