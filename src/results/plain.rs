//! The summary for people.

use std::io::{self, Write};

use tryst_coordinator::{Counts, End, Figures, Histogram, Outcome, Window};

use super::waits::write_ending;
use crate::text::{brief, counted};

/// How many actors' own figures are shown. `--json` has them all.
const LISTED_ACTORS: usize = 20;

pub fn write(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    if outcome.end == End::Error {
        return Ok(());
    }
    write_ending(out, outcome)?;
    write_statistics(out, outcome)?;
    outcome.histograms.iter().try_for_each(|(name, histogram)| write_histogram(out, name, histogram))?;
    for warning in &outcome.warnings {
        writeln!(out, "warning: {warning}")?;
    }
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
    let rows = outcome.stats.iter().flat_map(|(name, pooled)| {
        let each = outcome.actor_stats.get(name).into_iter().flatten().take(LISTED_ACTORS);
        [(name.clone(), pooled)].into_iter().chain(each.map(|own| (format!("  {}", own.actor), &own.figures)))
    });
    let Some(width) = rows.clone().map(|(name, _)| name.chars().count().max(HEADING.len())).max() else {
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
            _ => (String::new(), vec![figures.mean()], None),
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
    let most = weights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    writeln!(out, "{name}")?;
    weights.iter().enumerate().filter(|&(bin, &weight)| bin > 0 || weight > 0.0).try_for_each(
        |(bin, &weight)| {
            let range = if bin == 0 {
                format!("below {}", brief(edges[0]))
            } else {
                format!("from {}", brief(edges[bin - 1]))
            };
            let row = format!(
                "  {range:16} {:>10} {}",
                brief(weight),
                "#".repeat((LONGEST_BAR * weight / most).ceil() as usize)
            );
            writeln!(out, "{}", row.trim_end())
        },
    )
}
