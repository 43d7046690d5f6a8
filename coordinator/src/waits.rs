//! Writes how a run ended and who was left waiting, as text for the terminal.

use std::io;
use std::io::Write;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use tryst_common::results::End;
use tryst_common::text::shortened;

use crate::deadlock::Blocked;
use crate::outcome::Outcome;

/// The most waits that are listed. `--json` has them all.
const LISTED_WAITS: usize = 20;
/// The most partners that are named for one wait.
const LISTED_PARTNERS: usize = 4;
/// The most characters that are shown of an operation, since a choice may have thousands of branches.
const LONGEST_OPERATION: usize = 200;

/// Writes why a run ended, and who was left waiting.
///
/// After a real deadlock it lists all tasks that wait, and after another end those that are stuck for good.
/// Idle tasks are only counted, unless there is a circle that they may help to explain.
pub fn write_ending(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    let time = format!("{} {}", outcome.time, outcome.unit).trim_end().to_owned();
    let is_real_deadlock = outcome.end == End::Deadlock;
    match outcome.end {
        End::Error => return Ok(()),
        End::Deadlock if !outcome.cycle.is_empty() => Ok(()),
        End::Deadlock => writeln!(out, "Drained at time {time}: nothing more can happen."),
        End::StopTime => writeln!(out, "Reached the stop time, {time}."),
        End::Iterations => writeln!(out, "Reached the iteration limit at time {time}."),
        End::Stopped if outcome.is_unfinished => writeln!(out, "The schedule ends at time {time}."),
        End::Stopped => writeln!(out, "Stopped by an actor at time {time}."),
        End::Interrupted => writeln!(out, "Interrupted at time {time}."),
        End::Paused => writeln!(out, "Paused at time {time}."),
        _ => writeln!(out, "Finished at time {time}."),
    }?;
    let places: FxHashMap<_, _> = outcome.cycle.iter().zip(0..).collect();
    let place = |wait: &Blocked| wait.in_circle.then(|| places.get(&wait.name())).flatten();
    let shown =
        outcome.blocked.iter().filter(|wait| is_real_deadlock || wait.in_circle || wait.is_left_waiting());
    let (mut circle, others): (Vec<_>, Vec<_>) = shown.partition(|wait| place(wait).is_some());
    let (other_circles, mut rest): (Vec<_>, Vec<_>) = others.into_iter().partition(|wait| wait.in_circle);
    circle.sort_by_cached_key(|wait| place(wait));
    rest.sort_by_key(|wait| wait.idle);

    if let Some(since) = circle.iter().map(|wait| wait.since).reduce(f64::max) {
        let when = if is_real_deadlock && since >= outcome.time {
            format!("at time {time}")
        } else {
            format!("since time {since}")
        };
        let who = if circle.iter().any(|wait| wait.task > 0) { "tasks" } else { "actors" };
        writeln!(out, "Deadlock {when}: these {who} wait for each other in a circle.")?;
        write_waits(out, &circle, false)?;
    }
    if !other_circles.is_empty() {
        writeln!(out, "Also in a circle:")?;
        write_waits(out, &other_circles, false)?;
    }
    if !circle.is_empty() {
        if !rest.is_empty() {
            writeln!(out, "Also waiting:")?;
        }
        return write_waits(out, &rest, true);
    }
    let (idle, left_waiting): (Vec<_>, Vec<_>) = rest.into_iter().partition(|wait| wait.idle);
    if !is_real_deadlock && !left_waiting.is_empty() {
        writeln!(out, "Left waiting for good:")?;
    }
    write_waits(out, &left_waiting, true)?;
    match idle.len() {
        0 => Ok(()),
        1 => writeln!(out, "  1 task is idle"),
        count => writeln!(out, "  {count} tasks are idle"),
    }
}

/// Writes a line for each wait. With `merges`, one line stands for all of an actor's tasks that wait alike.
pub fn write_waits(out: &mut impl Write, waits: &[&Blocked], merges: bool) -> io::Result<()> {
    // Each line has the first wait of its sort, and the number of the others.
    let mut lines = IndexMap::<_, (&Blocked, usize)>::new();
    let mut left_out = 0;
    for &wait in waits {
        let is_alike = merges && wait.holds.is_empty();
        let key = (&wait.actor, &wait.waits, &wait.location, wait.idle, (!is_alike).then_some(wait.task));
        let has_room = lines.len() < LISTED_WAITS;
        match lines.get_mut(&key) {
            Some((_, more)) => *more += 1,
            None if has_room => drop(lines.insert(key, (wait, 0))),
            None => left_out += 1,
        }
    }
    lines.into_values().try_for_each(|(wait, more)| write_wait(out, wait, more))?;
    if left_out > 0 {
        writeln!(out, "  and {left_out} more, which --json lists")?;
    }
    Ok(())
}

/// Writes one wait, which stands for `more` others too.
fn write_wait(out: &mut impl Write, wait: &Blocked, more: usize) -> io::Result<()> {
    let Blocked { waits, on, location, idle, holds, needs, .. } = wait;
    match more {
        0 => write!(out, "  {} waits", wait.name()),
        _ => write!(out, "  {} and {more} more wait", wait.name()),
    }?;
    if !on.is_empty() {
        write!(out, " for {}", some_of(on))?;
    }
    write!(out, ": {}", shortened(waits, LONGEST_OPERATION))?;
    if let Some(line) = location {
        write!(out, " at {line}")?;
    }
    if !holds.is_empty() {
        write!(out, ", holding {}", some_of(holds))?;
    }
    match (idle, wait.on_finished, &on[..]) {
        (true, ..) => writeln!(out, " (idle)"),
        (_, true, [only]) => writeln!(out, "; {only} has finished"),
        (_, true, _) => writeln!(out, "; they have finished"),
        _ => writeln!(out),
    }?;
    let mut needs = needs.iter().take(if *idle && needs.len() > 1 { 0 } else { LISTED_PARTNERS });
    needs.try_for_each(|need| writeln!(out, "    {} needs {} ({})", need.event, need.partner, need.line))
}

fn some_of(names: &[String]) -> String {
    match names.len() {
        0..=LISTED_PARTNERS => names.join(", "),
        all => format!("{} and {} more", names[..LISTED_PARTNERS].join(", "), all - LISTED_PARTNERS),
    }
}
