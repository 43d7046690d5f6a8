//! Lists the files that tryst writes, and tells each from another program's file of the same name.
//!
//! A file is recognised by its *signature*: the way it begins. Unlike a manifest kept beside the files, that
//! also works for a file that a crash has cut short, and for one from an earlier version. So when a writer
//! changes, keep its old pattern here too.

use crate::folder::{EVENTS, GRAPH, RECORDS, REPORT, SUMMARY, TIMELINE};

/// A type of file that tryst writes. Its methods replace or remove only a file that tryst wrote.
#[derive(Clone, Copy)]
pub enum OwnFile {
    /// `summary.json`: how a run ended, and its statistics.
    Summary,
    /// `records.jsonl`: what actors recorded and printed.
    Records,
    /// `events.jsonl`: the notified events of a traced run.
    Events,
    /// `timeline.jsonl`: the spans, transfers and levels of a traced run.
    Timeline,
    /// `graph.json`: the model's [`Graph`](crate::graph::Graph).
    Graph,
    /// `report.html`.
    Report,
    /// `checkpoint`: the newest point from which an unfinished run can be resumed.
    Checkpoint,
    /// `checkpoint.previous`: the one before it.
    PreviousCheckpoint,
    /// `checkpoint.partial`: one that is being written.
    PartialCheckpoint,
    /// `trace.json`: the export for Perfetto.
    Perfetto,
    /// `waves.vcd`: the export for waveform viewers.
    Waves,
    /// `trace.btf`: the export for viewers of real-time schedules.
    Btf,
    /// `records.csv`: the export of the records.
    RecordsSheet,
    /// `stats.csv`: the export of the statistics.
    StatisticsSheet,
    /// `runs.jsonl`: the runs that a sweep has made so far.
    SweepJournal,
    /// `table.csv`: a sweep's estimates for each point.
    SweepTable,
    /// `runs.csv`: a sweep's figures for each run.
    SweepRuns,
    /// `sweep.html`: a sweep's plots.
    SweepPage,
    /// `search.json`: what a search has found.
    SearchSummary,
    /// `front.csv`: its best designs.
    SearchFront,
    /// `designs.csv`: all that it has run.
    SearchDesigns,
    /// `search.html`: its plots.
    SearchPage,
    /// `nearest.toml`, or one of the models in a search's `front`.
    Design,
    /// The file of `--save-profile`.
    Profile,
}

/// The first line of a model that a search has written.
pub const DESIGN_TITLE: &str =
    "# A design from `tryst search`. The next search into this folder replaces it.";

/// How [`page`](crate::charts::page) begins a document.
const PAGE: &str = concat!(
    r#"<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" "#,
    r#"content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">"#,
    r#"<meta name="viewport" content="width=device-width"><title>"#,
);

impl OwnFile {
    /// The files that a run and its report may write. A new run removes them in this order, with the summary
    /// first, so that a folder that is half cleared does not pass for a result.
    pub const OF_A_RUN: [Self; 6] =
        [Self::Summary, Self::Records, Self::Events, Self::Timeline, Self::Graph, Self::Report];
    /// The files that only an unfinished run leaves.
    pub const CHECKPOINTS: [Self; 3] = [Self::PartialCheckpoint, Self::PreviousCheckpoint, Self::Checkpoint];
    /// The files that `tryst export` may write.
    pub const EXPORTS: [Self; 5] =
        [Self::Perfetto, Self::Waves, Self::Btf, Self::RecordsSheet, Self::StatisticsSheet];
    /// The files that a sweep writes.
    pub const OF_A_SWEEP: [Self; 4] =
        [Self::SweepTable, Self::SweepRuns, Self::SweepPage, Self::SweepJournal];

    /// The file's name in its folder.
    pub fn name(self) -> &'static str {
        match self {
            Self::Summary => SUMMARY,
            Self::Records => RECORDS,
            Self::Events => EVENTS,
            Self::Timeline => TIMELINE,
            Self::Graph => GRAPH,
            Self::Report => REPORT,
            Self::Checkpoint => "checkpoint",
            Self::PreviousCheckpoint => "checkpoint.previous",
            Self::PartialCheckpoint => "checkpoint.partial",
            Self::Perfetto => "trace.json",
            Self::Waves => "waves.vcd",
            Self::Btf => "trace.btf",
            Self::RecordsSheet => "records.csv",
            Self::StatisticsSheet => "stats.csv",
            Self::SweepJournal => "runs.jsonl",
            Self::SweepTable => "table.csv",
            Self::SweepRuns => "runs.csv",
            Self::SweepPage => "sweep.html",
            Self::SearchSummary => "search.json",
            Self::SearchFront => "front.csv",
            Self::SearchDesigns => "designs.csv",
            Self::SearchPage => "search.html",
            Self::Design => "nearest.toml",
            // The user chooses a profile's name. This is only the usual one.
            Self::Profile => "profile.json",
        }
    }

    /// Whether `text`, the beginning of a file, is how a file of this type begins.
    pub(super) fn has_signature(self, text: &str) -> bool {
        let matches = |pattern| begins_like(text, pattern);
        match self {
            Self::Summary => {
                matches("{\n  \"end\": \"*\",\n  \"deadlock\": *,\n  \"time\": ")
                    || matches("{\n  \"end\": \"*\",\n  \"error\": \"")
            }
            Self::Records | Self::Timeline => matches(r#"{"time":*,"actor":"*","name":"*","value":"#),
            Self::Events => matches(r#"{"iteration":*,"time":*,"event":""#),
            Self::Graph => matches(r#"{"is_grouped":*,"boxes":["#),
            Self::Report | Self::SweepPage | Self::SearchPage => matches(PAGE),
            Self::SearchSummary => matches("{\n  \"search\": \"*\",\n  \"format\": "),
            Self::SearchFront => matches("\u{feff}\"design\",\"found_at\""),
            Self::SearchDesigns => matches("\u{feff}\"found_at\",\"seeds\",\"faults\""),
            Self::Design => matches(DESIGN_TITLE),
            Self::Checkpoint | Self::PreviousCheckpoint | Self::PartialCheckpoint => {
                matches("tryst checkpoint ")
            }
            Self::Perfetto => matches(
                "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,",
            ),
            Self::Waves => matches("$version tryst ") || is_early_dump(text),
            Self::Btf => matches("#version *\n#creator tryst "),
            Self::RecordsSheet => matches("\u{feff}\"time*\",\"actor\",\"name\",\"value\"\n"),
            Self::StatisticsSheet => matches("\u{feff}\"statistic\",\"actor\",\"count\",\"mean\","),
            Self::SweepJournal => matches("{\"format\":*}\n"),
            Self::SweepTable => {
                matches("\u{feff}*\"figure\",\"runs\",\"mean\",\"low\",\"high\",\"difference\",")
            }
            Self::SweepRuns => matches("\u{feff}*\"seed\",\"end\",\"deadlock\","),
            Self::Profile => matches("{\n  \"format\": *,\n  \"seconds\": {"),
        }
    }
}

/// Whether the text begins as the pattern does, in which `*` stands for any text within one line.
fn begins_like(text: &str, pattern: &str) -> bool {
    let mut parts = pattern.split('*');
    let first = parts.next().unwrap_or_default();
    let Some(mut rest) = text.strip_prefix(first) else { return false };
    for part in parts {
        match rest.split_once(part) {
            Some((skipped, after)) if !skipped.contains('\n') => rest = after,
            _ => return false,
        }
    }
    true
}

/// Recognises a VCD from before tryst wrote its name into them. Such a dump declares only reals, and wires
/// named for four states.
fn is_early_dump(text: &str) -> bool {
    let is_own = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        ["$var", "wire", "1", _, state, "$end"] => ["blocked", "delayed", "firing", "idle"].contains(&state),
        ["$var", "real", "64", _, _, "$end"] | ["$scope", "module", _, "$end"] | ["$upscope", "$end"] => true,
        _ => false,
    };
    // The last line may be cut off, as the text is only the file's beginning.
    let Some((whole_lines, _)) = text.rsplit_once('\n') else { return false };
    let mut declarations = whole_lines.lines().skip(1).take_while(|&line| line != "$enddefinitions $end");
    begins_like(text, "$timescale 1 *s $end\n$") && declarations.all(is_own)
}
