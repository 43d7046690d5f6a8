//! Counts, figures and tables, written for people.

use rustc_hash::FxHashMap;

/// A count with its noun: `1 actor`, `2 actors`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Lays rows out as a table. Control characters become spaces, so users' text cannot break a line or steer
/// the terminal.
pub fn columns(rows: Vec<Vec<String>>) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(200);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{:width$}  ", cell.replace(char::is_control, " ")));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Users' text on one line, with its middle left out if it has more than `most` characters.
pub fn shortened(text: &str, most: usize) -> String {
    let mut characters: Vec<_> = text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    if characters.len() > most {
        characters.splice(most / 2..=characters.len() - most.div_ceil(2), ['…']);
    }
    characters.into_iter().collect()
}

/// Picks at most `most` of the names, and gives their positions in order. Names that differ only in their
/// numbers take turns with the others, so that a thousand like `queue[7].wait` do not push out one `total`.
pub fn varied<'a>(names: impl Iterator<Item = &'a str>, most: usize) -> Vec<usize> {
    let mut seen = FxHashMap::<String, usize>::default();
    let mut turns = Vec::new();
    for (position, name) in names.enumerate() {
        let turn = seen.entry(name.replace(|c: char| c.is_ascii_digit(), "")).or_default();
        *turn += 1;
        turns.push((*turn, position));
    }
    turns.sort_unstable();
    let mut positions: Vec<_> = turns.into_iter().take(most).map(|(_, position)| position).collect();
    positions.sort_unstable();
    positions
}

/// The items that [`varied`] picks by their names, and how many it leaves out.
pub fn some_varied<T>(
    items: impl IntoIterator<Item = T>,
    name: fn(&T) -> &str,
    most: usize,
) -> (Vec<T>, u64) {
    let items: Vec<_> = items.into_iter().collect();
    let picked = varied(items.iter().map(name), most);
    let left_out = (items.len() - picked.len()) as u64;
    let kept = items.into_iter().enumerate().filter(|(position, _)| picked.binary_search(position).is_ok());
    (kept.map(|(_, item)| item).collect(), left_out)
}

/// Rounds a figure to this many significant digits.
pub fn to_digits(figure: f64, digits: usize) -> f64 {
    format!("{figure:.*e}", digits - 1).parse().unwrap_or(figure)
}

/// A figure with five significant digits or all its whole ones, and with an exponent if it is very large or small.
pub fn brief(figure: f64) -> String {
    let rounded = if (1e5..1e9).contains(&figure.abs()) { figure.round() } else { to_digits(figure, 5) };
    if rounded == 0.0 || (1e-3..1e9).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// A time with the model's `unit`, if it has one. Seconds get the prefix that suits their size.
pub fn with_unit(time: f64, unit: &str) -> String {
    const PARTS_OF_A_SECOND: [(f64, &str); 4] = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")];
    let suited = PARTS_OF_A_SECOND.into_iter().find(|&(part, _)| unit == "s" && time.abs() >= part);
    let (part, unit) = suited.unwrap_or((1.0, unit));
    format!("{} {unit}", brief(time / part)).trim_end().to_owned()
}
