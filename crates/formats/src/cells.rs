//! What a spreadsheet's cell can hold beside a number: a time, a time of day, or an error.

use tryst_common::time_unit::TimeUnit;

/// How spreadsheets, R and pandas write a value that is missing.
const MISSING: [&str; 9] = ["#N/A", "#NV", "#N/D", "#N/B", "N/A", "n/a", "NA", "NaN", "nan"];

/// Whether a cell is blank, or says that its value is missing.
pub fn is_missing(cell: &str) -> bool {
    cell.is_empty() || MISSING.contains(&cell)
}

/// Whether a cell is what a spreadsheet shows for a formula without a result, such as `#DIV/0!`.
pub fn is_error(cell: &str) -> bool {
    let is_shouted = !cell.contains(char::is_lowercase);
    cell.starts_with('#')
        && (is_missing(cell) || is_shouted && cell.ends_with(['!', '?']) || cell.starts_with("###"))
}

/// Reads a time with a unit or as a clock shows it, and converts it to `unit`.
pub fn time(cell: &str, unit: TimeUnit) -> Option<f64> {
    unit.read(&cell.replace(',', ".")).or_else(|| Some(unit.convert(start_of_span(cell)?, TimeUnit::SECOND)))
}

/// As [`time`], in seconds.
pub fn seconds(cell: &str) -> Option<f64> {
    time(cell, TimeUnit::SECOND)
}

/// The seconds of a clock time, or of the first of two, as in `6AM-7AM`.
fn start_of_span(cell: &str) -> Option<f64> {
    match cell.split_once(['-', '–']) {
        Some((start, end)) => clock_time(end).and(clock_time(start)),
        None => clock_time(cell),
    }
}

/// The seconds in a time such as `1:30`, `0:01:30.5` or `6:00 PM`.
fn clock_time(cell: &str) -> Option<f64> {
    let text = cell.trim().to_lowercase().replace(".m.", "m");
    let halves = [("am", 0.0), ("pm", 12.0)];
    let half =
        halves.into_iter().find_map(|(suffix, hours)| Some((text.strip_suffix(suffix)?.trim_end(), hours)));
    let part = |part: &str| {
        part.replace(',', ".").parse().ok().filter(|_| part.starts_with(|c: char| c.is_ascii_digit()))
    };
    let parts: Vec<f64> =
        half.map_or(&*text, |(rest, _)| rest).split(':').map(part).collect::<Option<_>>()?;
    let (hours, minutes, seconds) = match parts[..] {
        [hours] if half.is_some() => (hours, 0.0, 0.0),
        [hours, minutes] => (hours, minutes, 0.0),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    let hours = match half {
        Some((_, before)) if hours <= 12.0 && hours.fract() == 0.0 => hours % 12.0 + before,
        Some(_) => return None,
        None => hours,
    };
    Some(3600.0 * hours + 60.0 * minutes + seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_of_day_count_from_midnight() {
        let hours = |cell| time(cell, TimeUnit::named("h").unwrap());
        let cells = ["12:00 AM", "6:30\u{202f}AM", "12:15:00 PM", "1 p.m.", "11PM-12AM", "25:30", "90min"];
        assert_eq!(cells.map(hours), [0.0, 6.5, 12.25, 13.0, 23.0, 25.5, 1.5].map(Some));
        assert_eq!(["13:00 PM", "6", "spam", "2026-01-02", "nan:inf"].map(hours), [None; 5]);
    }
}
