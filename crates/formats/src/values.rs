//! The values that a sweep or a search tries for one setting: a list such as `a,b,c`, or a range such as `1..9:2`.

use tryst_common::text::to_digits;
use tryst_common::time_unit::TimeUnit;

/// The most values that a list may have, with its ranges written out.
const LONGEST_LIST: u32 = 100_000;

/// At least one value.
#[derive(Clone)]
pub enum Values {
    /// Each value, as `--set` takes it.
    List(Vec<String>),
    /// Numbers at even steps.
    Range {
        /// The first number.
        first: f64,
        /// What each adds to the one before.
        step: f64,
        /// How many there are.
        count: u32,
        /// The unit that they keep. The model converts them to its own.
        unit: Option<TimeUnit>,
    },
}

impl Values {
    /// Reads values and ranges with commas between them. A range may have at most `longest` values.
    pub fn parse(text: &str, longest: u32) -> Result<Self, String> {
        // Split only at commas outside brackets, since a value may be a list or a table.
        let mut depth = 0;
        let parts = text.split(|c| {
            depth += i32::from("[{(".contains(c)) - i32::from("]})".contains(c));
            c == ',' && depth == 0
        });
        let read =
            |part: &str| range(part, longest).unwrap_or_else(|| Ok(Self::List(vec![part.trim().to_owned()])));
        let mut parts = parts.map(read).collect::<Result<Vec<_>, _>>()?;
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        if parts.iter().map(|part| u64::from(part.count())).sum::<u64>() > LONGEST_LIST.into() {
            return Err(format!("a list may have at most {LONGEST_LIST} values"));
        }
        Ok(Self::List(parts.iter().flat_map(Self::texts).collect()))
    }

    /// How many values there are.
    pub fn count(&self) -> u32 {
        match self {
            Self::List(values) => values.len() as u32,
            Self::Range { count, .. } => *count,
        }
    }

    /// The value at a position, as `--set` takes it.
    pub fn text(&self, position: u32) -> String {
        match self {
            Self::List(values) => values[position as usize].clone(),
            Self::Range { first, step, unit, .. } => {
                let number = to_digits(first + f64::from(position) * step, 13);
                format!("{number}{}", unit.map_or("", TimeUnit::symbol))
            }
        }
    }

    /// All the values, as `--set` takes them.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        (0..self.count()).map(|position| self.text(position))
    }

    /// The value at a position, if it is a number or a time. A time is converted to `unit`.
    pub fn number(&self, position: u32, unit: TimeUnit) -> Option<f64> {
        let text = self.text(position);
        text.parse().ok().or_else(|| unit.read(&text))
    }
}

/// Reads `FIRST..LAST` or `FIRST..LAST:STEP`. `None` if the text is not a range.
fn range(text: &str, longest: u32) -> Option<Result<Values, String>> {
    let (bounds, step) = text.split_once(':').unwrap_or((text, "1"));
    let unit_of =
        |bound: &str| TimeUnit::named(bound.trim().trim_start_matches(|c: char| !c.is_alphabetic()));
    let unit = bounds.split("..").chain([step]).find_map(unit_of);
    let number = |text: &str| text.trim().parse::<f64>().ok().or_else(|| unit?.read(text));
    let (first, last) = bounds.split_once("..")?;
    let (first, last, step) = (number(first)?, number(last)?, number(step)?);
    // The small addition keeps rounding from losing the last value.
    let steps = (last - first) / step + 1e-9;
    Some(match (0.0..f64::from(longest)).contains(&steps) && step.is_finite() {
        true => Ok(Values::Range { first, step, count: steps as u32 + 1, unit }),
        false => Err(format!("the steps of `{text}` must reach its end, in at most {longest}")),
    })
}
