//! Counts, figures and tables, written for people.

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Lines up the cells. Users' text cannot break a line or steer the terminal.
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

/// Rounds to so many significant digits.
pub fn to_digits(figure: f64, digits: usize) -> f64 {
    format!("{figure:.*e}", digits - 1).parse().unwrap_or(figure)
}

/// Five significant digits.
pub fn brief(figure: f64) -> String {
    let rounded = to_digits(figure, 5);
    if rounded == 0.0 || (1e-3..1e9).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}
