//! Mistakes in what users type: where they are, and what was probably meant.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A line of one of the user's files. It is shown as `file:line`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, PartialOrd, Ord)]
pub struct Location {
    /// The file's path.
    pub file: Arc<str>,
    /// The line, counted from 1.
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}

/// How many names a message lists before it counts the rest.
const LISTED: usize = 12;
/// Longer names are not compared, since comparing costs the product of two lengths.
const LONGEST_COMPARED: usize = 200;

/// The candidate that `name` is most likely a misspelling or an abbreviation of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > LONGEST_COMPARED {
        return None;
    }
    let name = name.to_lowercase();
    let scored = candidates.into_iter().filter(|known| known.len() <= LONGEST_COMPARED).filter_map(|known| {
        let lower = known.to_lowercase();
        let distance = strsim::osa_distance(&name, &lower);
        let (shorter, longer) = (name.len().min(lower.len()), name.len().max(lower.len()));
        let abbreviates = shorter >= 2 && (lower.starts_with(&name) || name.starts_with(&lower));
        (distance <= (longer + 1) / 3 || abbreviates).then_some((distance, known))
    });
    scored.min_by_key(|(distance, _)| *distance).map(|(_, known)| known)
}

/// Whether `name` is almost surely a misspelling of `known`: it differs only in letter case, in underscores,
/// or by one letter. Short names, and names like `rate2` or `size_x`, often have such neighbours on purpose,
/// and do not count.
pub fn is_slip(name: &str, known: &str) -> bool {
    let longer = name.len().max(known.len());
    if name.len().abs_diff(known.len()) > 2 || !(4..=LONGEST_COMPARED).contains(&longer) {
        return false;
    }
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    let plain = |text: &str| text.to_lowercase().replace('_', "");
    let is_lettered = |text: &str| text.rsplit_once('_').is_some_and(|(_, last)| last.len() == 1);
    let is_family = digits(name) != digits(known) || is_lettered(name) || is_lettered(known);
    !is_family && strsim::osa_distance(&plain(name), &plain(known)) <= 1
}

/// A hint for an unknown name: the nearest candidate, or else a list of them.
pub fn hint<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match (nearest(name, candidates.clone()), candidates.clone().into_iter().next()) {
        (Some(known), _) => format!("did you mean `{known}`?"),
        (None, Some(_)) => format!("expected one of {}", list(candidates)),
        (None, None) => "there are none".to_owned(),
    }
}

/// The first few names, quoted.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(LISTED).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_get_the_nearest_name_and_strangers_get_the_list() {
        let keys = ["capacity", "latency", "to", "in"];
        assert_eq!(hint("capacty", keys), "did you mean `capacity`?");
        assert_eq!(hint("LATENCY", keys), "did you mean `latency`?");
        assert_eq!(hint("input", keys), "did you mean `in`?");
        assert_eq!(hint("colour", keys), "expected one of `capacity`, `latency`, `to`, `in`");
    }
}
