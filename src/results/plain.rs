//! The summary for people.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use tryst_coordinator::{Blocked, Counts, Deadlock, End, Figures, Histogram, Outcome};

use crate::text::{brief, counted};

/// How many waiting actors, and how many of one's partners, are named. `--json` has them all.
const LISTED_ACTORS: usize = 20;
const LISTED_PARTNERS: usize = 4;

/// How the run ended, and after a deadlock who waits.
pub fn write_ending(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    let time = outcome.time;
    match (outcome.end, outcome.deadlock) {
        (End::Error, _) => return Ok(()),
        (_, Some(Deadlock::Cycle)) => {
            writeln!(out, "Deadlock at time {time}: these actors wait for each other in a circle.")
        }
        (_, Some(_)) => writeln!(out, "Drained at time {time}: nothing more can happen."),
        (End::StopTime, _) => writeln!(out, "Reached the stop time, {time}."),
        (End::Iterations, _) => writeln!(out, "Reached the iteration limit at time {time}."),
        (End::Stopped, _) => writeln!(out, "Stopped by an actor at time {time}."),
        (End::Interrupted, _) => writeln!(out, "Interrupted at time {time}."),
        _ => writeln!(out, "Finished at time {time}."),
    }?;
    if outcome.deadlock.is_some() {
        write_waits(out, outcome)?;
    }
    Ok(())
}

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

/// The circle first, in its order; then those held up; then those that only await new input.
fn write_waits(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    let places: FxHashMap<_, _> = outcome.cycle.iter().zip(0..).collect();
    let mut waits: Vec<_> = outcome.blocked.iter().collect();
    waits.sort_by_key(|wait| (places.get(&wait.actor).copied().unwrap_or(usize::MAX), wait.idle));
    for (position, wait) in waits.iter().take(LISTED_ACTORS).enumerate() {
        if position > 0 && position == places.len() {
            writeln!(out, "Also waiting:")?;
        }
        write_wait(out, wait)?;
    }
    match waits.len().saturating_sub(LISTED_ACTORS) {
        0 => Ok(()),
        more => writeln!(out, "  and {more} more, which --json lists"),
    }
}

fn write_wait(out: &mut impl Write, wait: &Blocked) -> io::Result<()> {
    let Blocked { actor, waits, on, location, idle, needs, .. } = wait;
    let partners = match on.len() {
        0 => "nobody".to_owned(),
        1..=LISTED_PARTNERS => on.join(", "),
        all => format!("{} and {} more", on[..LISTED_PARTNERS].join(", "), all - LISTED_PARTNERS),
    };
    let place = location.as_ref().map(|line| format!(" at {line}")).unwrap_or_default();
    writeln!(out, "  {actor} waits for {partners}: {waits}{place}{}", if *idle { " (idle)" } else { "" })?;
    let mut needs = needs.iter().take(if *idle && needs.len() > 1 { 0 } else { LISTED_PARTNERS });
    needs.try_for_each(|need| writeln!(out, "    {} needs {} ({})", need.event, need.partner, need.line))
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
    row(HEADING, ["count", "mean", "min", "max", "sum", "p50", "p99"].map(String::from).into())?;
    rows.into_iter().try_for_each(|(name, figures)| {
        let (count, shown) = match *figures {
            Figures::Samples { count, mean, min, max, sum, p50, p99, .. } => {
                (count.to_string(), vec![mean, min, max, sum, p50, p99])
            }
            Figures::Level { mean, min, max, sum, .. } => ("level".to_owned(), vec![mean, min, max, sum]),
            _ => (String::new(), vec![figures.mean()]),
        };
        row(&name, [count].into_iter().chain(shown.into_iter().map(brief)).collect())
    })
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
