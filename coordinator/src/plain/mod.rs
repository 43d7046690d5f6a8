//! Writes a run's summary as text, for the terminal.

mod verdict;

use std::collections::BTreeSet;
use std::io;
use std::io::Write;

use tryst_common::results::End;
use tryst_common::text::{brief, counted, shortened, some_varied};

pub use self::verdict::write_requirements;
use self::verdict::{TASK_STATISTICS, write_properties, write_tasks};
use crate::outcome::{Counts, Outcome, Window};
use crate::statistics::{Figures, Histogram};
use crate::waits::write_ending;

/// This and the next four are the most that a summary lists, so that it stays short. `--json` has them all.
const LISTED_STATISTICS: usize = 40;
const LISTED_ACTORS: usize = 20;
const LISTED_HISTOGRAMS: usize = 3;
const LISTED_BINS: usize = 25;
const LONGEST_WARNING: usize = 500;
const LISTED_WARNINGS: usize = 10;
const LONGEST_NAME: usize = 60;

fn write_left_out(out: &mut impl Write, count: u64, noun: &str) -> io::Result<()> {
    if count > 0 {
        writeln!(out, "and {}, which --json lists", counted(count, &format!("more {noun}")))?;
    }
    Ok(())
}

/// Writes how a run ended, its statistics and warnings, and its digest. For a failed run it writes nothing,
/// since the caller shows the error.
pub fn write(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    if outcome.end == End::Error {
        return Ok(());
    }
    if !outcome.about.is_empty() {
        writeln!(out, "{}", outcome.about.replace(char::is_control, " "))?;
    }
    write_ending(out, outcome)?;
    write_tasks(out, outcome)?;
    write_statistics(out, outcome)?;
    let (histograms, left_out) = some_varied(&outcome.histograms, |(name, _)| name, LISTED_HISTOGRAMS);
    for (name, histogram) in histograms {
        write_histogram(out, name, histogram)?;
    }
    write_left_out(out, left_out, "histogram")?;
    let (warnings, left_out) = some_varied(&outcome.warnings, |warning| warning, LISTED_WARNINGS);
    for warning in warnings {
        writeln!(out, "warning: {}", shortened(warning, LONGEST_WARNING))?;
    }
    write_left_out(out, left_out, "warning")?;
    write_requirements(out, outcome)?;
    write_properties(out, outcome)?;
    let Counts { actors, transfers, choices, delays, iterations, events, .. } = outcome.counts;
    let counts = [
        (actors, "actor"),
        (transfers, "transfer"),
        (choices, "choice"),
        (delays, "delay"),
        (iterations, "iteration"),
        (events, "event"),
    ];
    let counts: Vec<_> = counts
        .into_iter()
        .filter(|&(count, _)| count > 0)
        .map(|(count, noun)| counted(count, noun))
        .collect();
    writeln!(out, "{}; digest {}", counts.join(", "), outcome.digest)
}

fn write_statistics(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    const HEADING: &str = "statistic";
    let tasks: BTreeSet<_> = outcome.tasks.iter().map(|task| &*task.name).collect();
    let is_of_task = |name: &str| {
        name.rsplit_once('.')
            .is_some_and(|(owner, figure)| tasks.contains(owner) && TASK_STATISTICS.contains(&figure))
    };
    let others = outcome.stats.iter().filter(|(name, _)| !is_of_task(name));
    let (statistics, left_out) = some_varied(others, |(name, _)| name, LISTED_STATISTICS);
    let shown_per_actor =
        statistics.iter().filter(|(name, _)| outcome.actor_stats.contains_key(*name)).count();
    let actors_each = (2 * LISTED_ACTORS / shown_per_actor.max(1)).min(LISTED_ACTORS);
    let mut rows = Vec::new();
    let mut actors_left_out = 0;
    for (name, pooled) in statistics {
        rows.push((shortened(name, LONGEST_NAME), pooled));
        let actors = outcome.actor_stats.get(name).map_or(&[][..], Vec::as_slice);
        for own in actors.iter().take(actors_each) {
            rows.push((format!("  {}", shortened(&own.actor, LONGEST_NAME)), &own.figures));
        }
        actors_left_out += actors.len().saturating_sub(actors_each) as u64;
    }
    let Some(width) = rows.iter().map(|(name, _)| name.chars().count().max(HEADING.len())).max() else {
        return Ok(());
    };
    let mut row = |name: &str, cells: Vec<String>| {
        writeln!(out, "{name:width$}{}", cells.iter().map(|cell| format!(" {cell:>10}")).collect::<String>())
    };
    let has_open =
        outcome.stats.values().any(|figures| matches!(figures, Figures::Samples { open: 1.., .. }));
    let columns = ["count", "mean", "min", "max", "sum", "p50", "p99", "open", "oldest"];
    row(HEADING, columns[..if has_open { 9 } else { 7 }].iter().map(ToString::to_string).collect())?;
    let cell = |figure: f64| if figure.is_nan() { "-".to_owned() } else { brief(figure) };
    for (name, figures) in rows {
        let (count, shown, open) = match *figures {
            Figures::Samples { count, mean, min, max, sum, p50, p99, open, oldest, .. } => {
                let open = (open > 0).then(|| [open.to_string(), brief(oldest)]);
                (count.to_string(), vec![mean, min, max, sum, p50, p99], open)
            }
            Figures::Level { mean, min, max, sum, .. } => {
                ("level".to_owned(), vec![mean, min, max, sum], None)
            }
        };
        row(
            &name,
            [count]
                .into_iter()
                .chain(shown.into_iter().map(cell))
                .chain(open.into_iter().flatten())
                .collect(),
        )?;
    }
    write_left_out(out, left_out, "statistic")?;
    write_left_out(out, actors_left_out, "per-actor row")?;
    let Window { from, to, .. } = outcome.window;
    if (from, to) != (0.0, outcome.time) {
        writeln!(out, "The statistics cover the window from time {from} to {to}.")?;
    }
    if has_open {
        writeln!(
            out,
            "Open waits and responses had not ended. They count in `max`, but not in the other figures."
        )?;
    }
    Ok(())
}

fn write_histogram(
    out: &mut impl Write,
    name: &str,
    Histogram { edges, weights, .. }: &Histogram,
) -> io::Result<()> {
    const LONGEST_BAR: f64 = 40.0;
    // The weights are those below the first edge, and then those from each edge on. Neighbouring bins share a
    // row if there are many, but what lies beyond the last edge keeps its own.
    let last = edges.len() - 1;
    let bins_per_row = last.div_ceil(LISTED_BINS).max(1);
    let from = |edge: usize| format!("from {}", brief(edges[edge]));
    let mut rows = Vec::new();
    if weights[0] > 0.0 {
        rows.push((format!("below {}", brief(edges[0])), weights[0]));
    }
    for (row, bins) in weights[1..=last].chunks(bins_per_row).enumerate() {
        rows.push((from(row * bins_per_row), bins.iter().sum()));
    }
    rows.push((from(last), weights[last + 1]));

    let most = rows.iter().map(|&(_, weight)| weight).fold(f64::MIN_POSITIVE, f64::max);
    writeln!(out, "{}", shortened(name, LONGEST_NAME))?;
    for (range, weight) in rows {
        let bar = "#".repeat((LONGEST_BAR * weight / most).ceil() as usize);
        writeln!(out, "{}", format!("  {range:16} {:>10} {bar}", brief(weight)).trim_end())?;
    }
    Ok(())
}
