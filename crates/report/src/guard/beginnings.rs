//! The files that tryst writes, and how each is told from another program's file of the same name.
//!
//! Each is known by how it begins. Unlike a list kept beside the files, that also holds for what a crash
//! has cut short and for what an earlier version wrote. When a writer changes, keep its old pattern here too.

use crate::folder::{EVENTS, GRAPH, RECORDS, REPORT, SUMMARY, TIMELINE};

#[derive(Clone, Copy)]
pub enum OwnFile {
    Summary,
    Records,
    Events,
    Timeline,
    Graph,
    Report,
    Perfetto,
    Waves,
    RecordsSheet,
    StatisticsSheet,
    SweepJournal,
    SweepTable,
    SweepRuns,
    SweepPage,
    Profile,
}

const PAGE: &str = concat!(
    r#"<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" "#,
    r#"content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">"#,
    r#"<meta name="viewport" content="width=device-width"><title>"#,
);

impl OwnFile {
    /// What a run or its report may write. The summary is first, so that it is the first to go at a rerun.
    pub const OF_A_RUN: [Self; 6] =
        [Self::Summary, Self::Records, Self::Events, Self::Timeline, Self::Graph, Self::Report];
    pub const EXPORTS: [Self; 4] = [Self::Perfetto, Self::Waves, Self::RecordsSheet, Self::StatisticsSheet];
    pub const OF_A_SWEEP: [Self; 4] =
        [Self::SweepTable, Self::SweepRuns, Self::SweepPage, Self::SweepJournal];

    pub fn name(self) -> &'static str {
        match self {
            Self::Summary => SUMMARY,
            Self::Records => RECORDS,
            Self::Events => EVENTS,
            Self::Timeline => TIMELINE,
            Self::Graph => GRAPH,
            Self::Report => REPORT,
            Self::Perfetto => "trace.json",
            Self::Waves => "waves.vcd",
            Self::RecordsSheet => "records.csv",
            Self::StatisticsSheet => "stats.csv",
            Self::SweepJournal => "runs.jsonl",
            Self::SweepTable => "table.csv",
            Self::SweepRuns => "runs.csv",
            Self::SweepPage => "sweep.html",
            // The user names it, so this is only the usual choice.
            Self::Profile => "profile.json",
        }
    }

    pub(super) fn begins_with(self, text: &str) -> bool {
        let fits = |pattern| fits(text, pattern);
        match self {
            Self::Summary => {
                fits("{\n  \"end\": \"*\",\n  \"deadlock\": *,\n  \"time\": ")
                    || fits("{\n  \"end\": \"*\",\n  \"error\": \"")
            }
            Self::Records | Self::Timeline => fits(r#"{"time":*,"actor":"*","name":"*","value":"#),
            Self::Events => fits(r#"{"iteration":*,"time":*,"event":""#),
            Self::Graph => fits(r#"{"is_grouped":*,"boxes":["#),
            Self::Report | Self::SweepPage => fits(PAGE),
            Self::Perfetto => fits(
                "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,",
            ),
            Self::Waves => fits("$version tryst ") || is_unsigned_dump(text),
            Self::RecordsSheet => fits("\u{feff}\"time\",\"actor\",\"name\",\"value\"\n"),
            Self::StatisticsSheet => fits("\u{feff}\"statistic\",\"actor\",\"count\",\"mean\","),
            Self::SweepJournal => fits("{\"format\":*}\n"),
            Self::SweepTable => {
                fits("\u{feff}*\"figure\",\"runs\",\"mean\",\"low\",\"high\",\"difference\",")
            }
            Self::SweepRuns => fits("\u{feff}*\"seed\",\"end\",\"deadlock\","),
            Self::Profile => fits("{\n  \"format\": *,\n  \"seconds\": {"),
        }
    }
}

/// Whether the text begins as the pattern does, in which `*` stands for any text within one line.
fn fits(text: &str, pattern: &str) -> bool {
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

/// Version 0.1 did not name itself in a dump. It declared only reals, and wires that are named for four states.
fn is_unsigned_dump(text: &str) -> bool {
    let is_own = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        ["$var", "wire", "1", _, state, "$end"] => ["blocked", "delayed", "firing", "idle"].contains(&state),
        ["$var", "real", "64", _, _, "$end"] | ["$scope", "module", _, "$end"] | ["$upscope", "$end"] => true,
        _ => false,
    };
    // The last line may be cut off, as the text is only the file's beginning.
    let Some((whole_lines, _)) = text.rsplit_once('\n') else { return false };
    let mut declarations = whole_lines.lines().skip(1).take_while(|&line| line != "$enddefinitions $end");
    fits(text, "$timescale 1 *s $end\n$") && declarations.all(is_own)
}
