//! `tryst status` and `tryst runs`: a cluster's members and runs, as tables.

use std::io;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value as Json, json};
use tryst_cluster::config::{Config, Role};
use tryst_cluster::storage::records::{LostMember, Member, Phase, Run, date};
use tryst_cluster::storage::view::View;
use tryst_common::text::brief;

use super::connect::with_client;
use crate::cli::args::RunsArgs;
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

fn timestamp(date: u64) -> String {
    // The limit keeps a damaged date within the years that can be formatted.
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(date.min(1 << 47))).to_string()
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
        _ => ("standby", member.mismatch(&config.key).or(member.storage_problem.clone())),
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
            let mut rows: Vec<_> =
                members.into_iter().map(|member| describe_member(view, config, member)).collect();
            for LostMember { member, date } in view.lost.values().filter(|lost| !view.is_back(&lost.member)) {
                let mut row = describe_member(view, config, member);
                row["state"] = "lost".into();
                row["note"] = format!("it has been gone since {}", timestamp(*date)).into();
                rows.push(row);
            }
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
    json!({
        "id": run.id,
        "kind": if run.is_exploration { "exploration" } else if run.is_search { "search" } else if run.replications.is_some() { "sweep" } else { "run" },
        "model": run.model,
        "state": run.state,
        "nodes": if run.replications.is_some() { run.attempt.as_ref().map_or(0, |attempt| attempt.nodes.len() as u32) } else { run.nodes },
        "submitted": timestamp(run.submitted),
        "time": run.progress.time,
        "progress": run.share_done(),
        "runs": run.replications,
        "seconds": run.duration(date()).map(|duration| duration.as_secs_f64()),
        "checkpoint": run.checkpoints.first().map(|newest| newest.time),
        "recoveries": run.recoveries,
        "retries": run.retries,
        "bytes": run.bytes + run.checkpoints.iter().map(|checkpoint| checkpoint.bytes).sum::<u64>(),
        "fetched": view.fetched.contains(&run.id),
        "kept": view.kept.contains(&run.id),
        "user": run.user,
        "label": run.label,
        "settings": run.settings,
        "note": run.error.clone().or_else(waiting).or_else(warning).or_else(|| run.last_fault.clone()),
    })
}

/// A run's row for people, which has fewer columns.
fn shorten(row: &Json) -> Json {
    let percent = row["progress"].as_f64().map(|share| format!(" ({:.0}%)", (100.0 * share).floor()));
    let progress = match &row["runs"] {
        Json::Null => {
            format!("time {}{}", brief(row["time"].as_f64().unwrap_or(0.0)), percent.unwrap_or_default())
        }
        runs => format!("{} of {} runs", runs["done"], runs["needed"]),
    };
    let duration = row["seconds"]
        .as_f64()
        .map(|seconds| humantime::format_duration(Duration::from_secs(seconds as u64)).to_string());
    let result = ["kept", "fetched"].into_iter().find(|word| row[word] == true);
    let bytes = row["bytes"].as_f64().unwrap_or(0.0);
    let (unit, name) =
        [(1e9, "GB"), (1e6, "MB")].into_iter().find(|(unit, _)| bytes >= *unit).unwrap_or((1e3, "kB"));
    json!({
        "id": row["id"],
        "model": row["model"],
        "state": row["state"],
        "nodes": row["nodes"],
        "submitted": row["submitted"],
        "progress": progress,
        "duration": duration,
        "size": format!("{:.1} {name}", bytes / unit),
        "replays": row["recoveries"],
        "result": result,
        "user": row["user"],
        "label": row["label"],
        "settings": row["settings"],
        "note": row["note"],
    })
}

fn is_wanted(args: &RunsArgs, run: &Run) -> bool {
    let has = |text: &str, part: &Option<String>| {
        part.as_ref().is_none_or(|part| text.to_lowercase().contains(&part.to_lowercase()))
    };
    (args.state.is_empty() || args.state.iter().any(|state| state.eq_ignore_ascii_case(&run.state.name())))
        && args.user.as_ref().is_none_or(|user| *user == run.user)
        && has(run.label.as_deref().unwrap_or_default(), &args.label)
        && has(&run.model, &args.model)
}

/// `tryst runs`.
pub fn runs(args: &RunsArgs) -> Status {
    with_client(&args.list.cluster.config, async |client| {
        client.with_view(|view, _| {
            for id in &view.unreadable {
                note(format_args!("a later version of tryst stored run {id}"));
            }
            let rows =
                view.runs.values().filter(|run| is_wanted(args, run)).map(|run| describe_run(view, run));
            let rows: Vec<_> = rows.map(|row| if args.list.json { row } else { shorten(&row) }).collect();
            print_rows(
                &rows,
                args.list.json,
                if view.runs.is_empty() { "there are no runs" } else { "no run matches" },
            )
        })?;
        Ok(Status::Orderly)
    })
}
