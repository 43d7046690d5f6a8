//! Writes `report.html`, one self-contained page about a run. Each section is a method of `Report`.

mod outline;
mod schedule;
mod sequence;
mod series;
mod timeline;
mod trace_data;
mod verdict;
mod waits;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use maud::{Markup, PreEscaped, html};
use serde_json::Value as Json;
use tryst_common::text::brief;

use self::series::Window;
use self::trace_data::TraceData;
use super::charts::{Shape, chart, model_diagram, page, table};
use super::folder::{Folder, GRAPH, REPORT, TIMELINE, display};
use super::graph::{Graph, without_indices};
use super::own_files::OwnFile;

/// The most charts of one type, and the most bars of utilisation.
const MOST_CHARTS: usize = 12;
/// The most rows in the table of statistics.
const MOST_ROWS: usize = 1000;
/// The most actors that get a row of their own under one statistic.
const MOST_ACTORS: usize = 24;

struct Report<'a> {
    folder: &'a Folder,
    graph: Graph,
    trace_data: TraceData,
    window: Window,
}

/// Writes the report into the run's folder, and returns the page's path.
pub fn write(folder: &Folder) -> Result<PathBuf> {
    let graph = read_graph(folder).with_context(|| format!("cannot read `{GRAPH}`"))?;
    let window =
        Window { from: graph.window.0, to: graph.window.1.unwrap_or(f64::INFINITY).min(folder.end_time()) };
    let trace_data = TraceData::of(folder, &graph, window)?;
    let mut report = Report { folder, graph, trace_data, window };
    report.add_traffic();
    let (tasks, all_tasks) = verdict::task_rows(folder, &report.graph);
    let body = html! {
        script { (PreEscaped(include_str!("view.js"))) }
        (report.headline()) (report.verdict(&tasks, all_tasks)) (report.waits()) (report.sequence()) (report.schedule(&tasks)?) (report.utilisation()) (report.timeline()) (report.structure())
        (report.over_time()) (report.statistics())
    };
    OwnFile::Report.write(&folder.path, &page(&display(&folder.summary["run"]["model"]), body))?;
    Ok(folder.path.join(REPORT))
}

/// The folder's graph, or an empty one if it has none.
fn read_graph(folder: &Folder) -> Result<Graph> {
    if !folder.has(GRAPH) {
        return Ok(Graph::default());
    }
    let mut graph: Graph = serde_json::from_slice(&fs::read(folder.path.join(GRAPH))?)?;
    // A damaged file may have edges to boxes that it lacks.
    graph.edges.retain(|edge| edge.ends.iter().all(|&end| end < graph.boxes.len()));
    Ok(graph)
}

/// The items of a JSON array. Anything else has none.
fn list(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn left_out_note(all: usize, shown: usize, what: &str) -> Markup {
    html! { @if all > shown { p.note { "Only " (shown) " of " (all) " " (what) " are shown." } } }
}

impl Report<'_> {
    /// How the run ended, its counts, and its warnings and error.
    fn headline(&self) -> Markup {
        let summary = &self.folder.summary;
        let end = match (summary["end"].as_str().unwrap_or_default(), summary["deadlock"].as_str()) {
            ("deadlock", Some("cycle")) => "Deadlock",
            ("stop_time", Some("cycle")) => "Deadlock in a run that stopped",
            (_, Some("cycle")) => "Deadlock in a run that ended",
            (_, Some(_)) => "Drained",
            ("stop_time", _) => "Stopped",
            ("iterations", _) => "Reached the iteration limit",
            ("stopped", _) => "Stopped by an actor or the schedule",
            ("interrupted", _) => "Interrupted",
            ("error", _) => "Failed",
            _ => "Finished",
        };
        let counts = self
            .folder
            .table("counts")
            .filter(|(_, count)| *count != 0)
            .map(|(what, count)| format!("{count} {what}, "));
        let warnings = list(&summary["warnings"]);
        let warning_list = html! { @for warning in warnings { p.alert { (display(warning)) } } };
        let unit = Some(self.folder.unit()).filter(|unit| !unit.is_empty()).map(|unit| format!(" {unit}"));
        html! {
            p {
                b.alert[end.starts_with("Deadlock") || end == "Failed"] { (end) " at time " (display(&summary["time"])) (unit.unwrap_or_default()) ". " }
                @if let Some(about) = summary["about"].as_str() { (about) br; }
                (counts.collect::<String>()) "seed " (display(&summary["run"]["seed"])) ", digest " (display(&summary["digest"]))
            }
            @if self.window.from > 0.0 || self.window.to < self.folder.end_time() {
                p.note { "What comes from the trace covers only the times from " (brief(self.window.from)) " to " (brief(self.window.to)) "." }
            }
            @if let Some(error) = summary.get("error") { p.alert { (display(error)) } }
            // Several warnings would push the verdict off the first screen.
            @if warnings.len() > 1 && !self.graph.tasks.is_empty() {
                details { summary.alert { (warnings.len()) " warnings, of what the model leaves out or may get wrong" } (warning_list) }
            } @else { (warning_list) }
        }
    }

    /// The busiest parts of the model. It uses the statistics named `.utilisation` or `.busy` if there are
    /// any, and otherwise estimates from the timeline.
    fn utilisation(&self) -> Markup {
        let measured = self.folder.table("stats").filter_map(|(name, figures)| {
            let owner = name.strip_suffix(".utilisation").or_else(|| name.strip_suffix(".busy"))?;
            let mean = figures["mean"].as_f64()?;
            if name.ends_with(".utilisation") && mean.max(figures["max"].as_f64()?) <= 1.0 {
                return Some((owner, mean));
            }
            // Any other such level is a sum over the actors of a `count`, so divide by their number.
            let members = self
                .graph
                .boxes
                .iter()
                .filter(|vertex| without_indices(&vertex.name) == owner)
                .map(|vertex| vertex.actors);
            Some((owner, mean / members.sum::<u64>().max(1) as f64))
        });
        let mut shares: Vec<_> = measured.collect();
        let is_measured = !shares.is_empty();
        let delays_are_work = |name: &str| {
            let receivers = self.graph.edges.iter().map(|edge| &self.graph.boxes[edge.ends[1]].name);
            // The delays of a dataflow actor are work even if it is a source.
            let dataflow = self.graph.boxes_of_kind("dataflow");
            receivers
                .map(String::as_str)
                .chain(dataflow)
                .any(|worker| without_indices(worker) == without_indices(name))
        };
        if !is_measured {
            shares.extend(
                self.trace_data
                    .timeline
                    .busy()
                    .filter(|(name, share)| *share > 1e-6 && delays_are_work(name)),
            );
        }
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        html! { @if let Some((busiest, most)) = shares.first() {
            h2 { "Utilisation" }
            p #bottleneck {
                "The likely bottleneck is " b { (busiest) } ", which is busy " (format!("{:.0}", 100.0 * most)) "% of the time. "
                @if !is_measured { span.note { "Busy is firing or delayed, for actors that have an input." } }
            }
            table { @for (name, share) in shares.iter().take(MOST_CHARTS) {
                tr { td { (name) } td { meter value=(share) {} } td { (format!("{:.1}%", 100.0 * share)) } }
            } }
            (left_out_note(shares.len(), MOST_CHARTS, "figures"))
        } }
    }

    fn timeline(&self) -> Markup {
        let order = |actor: &str| {
            let key = self.graph.box_name(actor);
            self.graph.boxes.iter().position(|vertex| vertex.name == key).unwrap_or(usize::MAX)
        };
        html! {
            h2 { "Timeline" }
            @if self.folder.has(TIMELINE) { (self.trace_data.timeline.draw(self.window, self.folder.unit(), order)) } @else {
                p.note { "For the timeline, traffic, queue lengths and histograms, run with --trace or --report." }
            }
        }
    }

    /// Merges the parallel edges of the graph, and adds the number of transfers to each edge's label.
    fn add_traffic(&mut self) {
        let Graph { boxes, edges, .. } = &mut self.graph;
        let mut traffic = std::mem::take(&mut self.trace_data.traffic);
        edges.dedup_by(|later, first| {
            let is_alike = (later.ends, later.is_dashed) == (first.ends, first.is_dashed);
            if is_alike && !first.label.ends_with(" and more") {
                first.label += " and more";
            }
            is_alike
        });
        for edge in edges.iter_mut().filter(|edge| !edge.is_dashed) {
            let [from, to] = edge.ends.map(|end| boxes[end].name.clone());
            edge.label.extend(traffic.remove(&(from, to)).map(|count| format!(": {count}")));
        }
    }

    /// The picture of the model.
    fn structure(&self) -> Markup {
        let outline = outline::outline(&self.graph);
        let drawn = outline.as_ref().unwrap_or(&self.graph);
        html! { @if !drawn.boxes.is_empty() {
            h2 { "Model" }
            p.note {
                @if outline.is_some() { "Only actors that pass something on are drawn. A dashed arrow stands for labels or a shared resource. " }
                @if self.graph.is_grouped { "Aggregated: the actors of one count share a box. " }
                @if self.folder.has(TIMELINE) && outline.is_none() { "The figure after a colon is the number of transfers. " }
                @if let Some(advice) = self.folder.summary["run"]["parallel"].as_str() { "Of its speed: " (advice) "." }
            }
            @match model_diagram(drawn) {
                Some(svg) => div.drawing { (PreEscaped(svg)) },
                None => p.note { "It has too many parts to draw here; `tryst graph` gives it for Graphviz." },
            }
        } }
    }

    /// Charts of the fullest channels, of levels and of recorded numbers.
    fn over_time(&self) -> Markup {
        let TraceData { levels, records, channels, .. } = &self.trace_data;
        let mut fullest: Vec<_> = channels.kept.iter().collect();
        fullest.sort_by(|(_, (_, waited)), (_, (_, other_waited))| other_waited.total_cmp(waited));
        let mut queues_first: Vec<_> = levels.kept.iter().collect();
        queues_first.sort_by_key(|(name, _)| {
            ![".length", ".queue", ".level"].iter().any(|suffix| name.contains(suffix))
        });
        let counts = [levels.kept.len(), records.kept.len(), fullest.len()];
        html! { @if counts != [0; 3] {
            h2 { "Over time" }
            @for (name, (series, _)) in fullest.iter().take(MOST_CHARTS) { (series.draw_total(name, self.window)) }
            @for (name, series) in queues_first.iter().take(MOST_CHARTS) { (series.draw(name, self.window, true)) }
            @for (name, series) in records.kept.iter().take(MOST_CHARTS) { (series.draw(name, self.window, false)) }
            @if counts.iter().any(|&count| count > MOST_CHARTS) {
                p.note { "Only " (MOST_CHARTS) " each of the channels, levels and records are shown; --trace-actors picks others." }
            }
        } }
    }

    /// The table of statistics, and their histograms.
    fn statistics(&self) -> Markup {
        const COLUMNS: [&str; 11] =
            ["statistic", "count", "mean", "sd", "min", "p50", "p90", "p99", "max", "open", "oldest"];
        let has_open = self.folder.table("stats").any(|(_, figures)| figures.get("open").is_some());
        let columns = &COLUMNS[..if has_open { 11 } else { 9 }];
        let window = &self.folder.summary["window"];
        let row = |name: String, figures: &Json| {
            [name]
                .into_iter()
                .chain(columns[1..].iter().map(|key| display(&figures[key])))
                .collect::<Vec<_>>()
        };
        let rows = self.folder.table("stats").flat_map(|(name, pooled)| {
            let each = list(&self.folder.summary["actor_stats"][name])
                .iter()
                .map(|own| row(format!("    {}", display(&own["actor"])), own));
            [row(name.clone(), pooled)].into_iter().chain(each.take(MOST_ACTORS))
        });
        let rows: Vec<_> = rows.collect();
        let histograms =
            self.folder.table("stats").filter_map(|(name, figures)| self.histogram(name, figures));
        let histograms: Vec<_> = histograms.take(MOST_CHARTS).collect();
        html! { @if !rows.is_empty() {
            h2 { "Statistics" }
            p.note {
                @if window.is_object() { "From time " (display(&window["from"])) " to " (display(&window["to"])) ". " }
                @if has_open { "Open waits and responses had not ended. They count in max, but not in the other figures." }
            }
            (table(columns, rows.iter().take(MOST_ROWS).cloned()))
            (left_out_note(rows.len(), MOST_ROWS, "rows"))
            @for histogram in histograms { (histogram) }
        } }
    }

    /// A statistic's histogram. It uses the bins that the model declares, or else equal bins of the traced
    /// samples.
    fn histogram(&self, name: &str, figures: &Json) -> Option<Markup> {
        let numbers = |key: &str| {
            list(&self.folder.summary["histograms"][name][key])
                .iter()
                .filter_map(Json::as_f64)
                .collect::<Vec<_>>()
        };
        let min = figures["min"].as_f64()?;
        let max = figures["max"].as_f64()?;
        let mut edges = numbers("edges");
        let mut weights = numbers("weights");
        if let [first, .., last] | [first @ last] = edges[..] {
            // The first and the last weight are of what lies outside the edges, so each needs an outer edge.
            let step = (last - first).max(1e-9) / edges.len() as f64;
            edges = [&[min.min(first)], &edges[..], &[max.max(last + step)]].concat();
        } else {
            weights = self.trace_data.samples.kept.get(name).filter(|_| min < max)?.clone();
            edges = (0..=weights.len())
                .map(|edge| min + (max - min) * edge as f64 / weights.len() as f64)
                .collect();
        }
        let bars = edges.windows(2).zip(weights).map(|(bin, weight)| {
            (0, Shape::Bar([(bin[0], 0.0), (bin[1] - 0.08 * (bin[1] - bin[0]), weight)]))
        });
        Some(chart(
            name,
            html! { @if figures["kind"] == "level" { "time at each level" } @else { "samples" } },
            &bars.collect::<Vec<_>>(),
        ))
    }
}
