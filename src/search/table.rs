//! A search's answer in words and rows, for the terminal and the page.

use indexmap::IndexMap;
use tryst_common::text::{brief, columns, counted, shortened, to_digits};
use tryst_formats::Design;
use tryst_search::{Answer, Coverage, Finalist, Goal};

use crate::sweep::figures::Estimate;

/// The most designs that a terminal lists, and the most characters of each one's choices.
const LISTED_DESIGNS: usize = 20;
const LONGEST_CHOICES: usize = 120;

/// Half the width of the 95% interval of a goal's mean. An extreme has none.
pub fn margin(finalist: &Finalist, position: usize, goal: &Goal) -> Option<f64> {
    Estimate::of(finalist.by_seed[position].iter().copied())?.margin.filter(|_| !goal.is_extreme())
}

/// A design on one line, with its tasks by processor. Tasks whose priorities are free are in that order, with `>` between.
pub fn choices(design: &Design) -> String {
    let mut parts: Vec<_> = design.params.iter().map(|(name, value)| format!("{name}={value}")).collect();
    parts.extend(design.capacities.iter().map(|(name, capacity)| format!("{name}={capacity}")));
    let ranks: IndexMap<_, _> = design.priorities.iter().map(|(task, _)| (task, None)).collect();
    let mut homes = ranks.clone();
    homes.extend(design.place.iter().map(|(task, home)| (task, Some(home))));
    let mut by_processor = IndexMap::<_, Vec<_>>::new();
    homes.into_iter().for_each(|(task, home)| by_processor.entry(home).or_default().push(task));
    by_processor.sort_by(|_, a, _, b| a.len().cmp(&b.len()));
    for (position, (home, tasks)) in by_processor.iter().enumerate() {
        let is_fullest = position + 1 == by_processor.len() && tasks.len() > 3 && ranks.is_empty();
        let mut line = home.map(|home| format!("{home}:")).unwrap_or_default();
        for (place, task) in tasks.iter().enumerate().filter(|_| !is_fullest) {
            line += &format!("{} {task}", if place > 0 && ranks.contains_key(task) { " >" } else { "" });
        }
        line += match is_fullest {
            false => "",
            true if position == 0 => " all",
            true => " the rest",
        };
        parts.push(line.trim_start().to_owned());
    }
    parts.extend(design.offsets.iter().map(|(task, offset)| format!("{task} at {}", brief(*offset))));
    parts.join("; ")
}

/// A header, and a row for each design on the front or for the nearest.
pub fn rows(answer: &Answer, goals: &[Goal]) -> Vec<Vec<String>> {
    let names = goals.iter().map(|goal| goal.name.clone());
    let mut rows =
        vec![["design".to_owned()].into_iter().chain(names).chain(["choices".to_owned()]).collect()];
    let numbered = answer.front.iter().zip(1..).map(|(finalist, number)| (number.to_string(), finalist));
    for (name, finalist) in
        numbered.chain(answer.nearest.iter().map(|nearest| ("nearest".to_owned(), nearest)))
    {
        let mut row = vec![name];
        for (position, goal) in goals.iter().enumerate() {
            let margin = margin(finalist, position, goal).filter(|&margin| margin > 0.0);
            let margin = margin.map(|margin| format!(" ± {}", brief(to_digits(margin, 2))));
            row.push(finalist.values[position].map_or("-".to_owned(), brief) + &margin.unwrap_or_default());
        }
        row.push(choices(&answer.tried[finalist.tried].design));
        rows.push(row);
    }
    rows
}

/// What was found, and how far that can be trusted.
pub fn verdict(answer: &Answer, goals: &[Goal]) -> Vec<String> {
    let finding = match (answer.front.len() as u64, goals.len()) {
        (0, _) => "No design was found that meets the requirements.".to_owned(),
        (_, 0) => "This design meets the requirements.".to_owned(),
        (_, 1) => "This is the best design that was found.".to_owned(),
        (count, _) => format!("The front has {}.", counted(count, "design")),
    };
    let coverage = match answer.coverage {
        Coverage::Complete(all) if answer.failed > 0 => {
            format!(" The space has {}, and not all could be run.", counted(all as u64, "design"))
        }
        Coverage::Complete(all) => {
            format!(" The search is complete: the space has {}.", counted(all as u64, "design"))
        }
        Coverage::Satisfied => String::new(),
        Coverage::Stalled => {
            " The search is not complete, but found no other design that could be better.".to_owned()
        }
        Coverage::BudgetSpent => {
            " The search is not complete; a larger --budget goes on from here.".to_owned()
        }
    };
    let mut lines = vec![finding + &coverage];
    if let Some(nearest) = &answer.nearest {
        lines.extend(
            answer.tried[nearest.tried].faults.iter().map(|fault| format!("In the nearest, {fault}.")),
        );
    }
    let mut effort =
        format!("{} of {}", counted(answer.runs, "run"), counted(answer.tried.len() as u64, "design"));
    for (count, what) in [(answer.stopped_runs, "stopped early"), (answer.fresh_runs, "on fresh seeds")] {
        effort += &if count > 0 { format!(", {count} {what}") } else { String::new() };
    }
    if answer.discarded > 0 {
        effort += &format!("; {} ruled out without a run", counted(answer.discarded, "design"));
    }
    lines.push(effort + ".");
    if let Some(runs) = answer.front.first().and_then(|own| own.by_seed.first()).filter(|_| answer.is_random)
    {
        lines.push(format!(
            "The model is random: each figure is over {} fresh seeds, with a mean's 95% interval.",
            runs.len()
        ));
    }
    lines
}

/// What the command prints.
pub fn text(answer: &Answer, goals: &[Goal]) -> String {
    let mut rows = rows(answer, goals);
    let designs = rows.len() - 1;
    if designs > LISTED_DESIGNS {
        let picked = (0..LISTED_DESIGNS).map(|step| 1 + step * (designs - 1) / (LISTED_DESIGNS - 1));
        rows = [0].into_iter().chain(picked).map(|row| rows[row].clone()).collect();
    }
    rows.iter_mut()
        .flat_map(|row| row.last_mut())
        .for_each(|choices| *choices = shortened(choices, LONGEST_CHOICES));
    let warnings = answer.warnings.iter().map(|warning| format!("warning: {warning}"));
    let remarks = verdict(answer, goals)
        .into_iter()
        .chain(warnings)
        .map(|line| line.replace(char::is_control, " ") + "\n");
    columns(rows) + &remarks.collect::<String>()
}
