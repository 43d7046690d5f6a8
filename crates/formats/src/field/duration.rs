//! Picks how long a model of periodic work runs, if the user does not say.

use num_integer::gcd;
use tryst_common::text::{to_digits, with_unit};

use super::draft::Draft;
use crate::source::Loaded;

/// A run covers the hyperperiod only if that has no more releases than this.
const MOST_RELEASES: f64 = 50_000.0;
const PICOSECONDS: f64 = 1e12;

/// Something that is released again and again. Its times are in seconds.
#[derive(Clone, Copy)]
pub struct Recurrence {
    /// The time between releases, or its mean if that is random.
    pub period: f64,
    pub offset: f64,
    pub is_random: bool,
}

/// The time after which all the periods repeat.
fn hyperperiod(all: &[Recurrence]) -> Option<f64> {
    let mut common = 1u128;
    for recurrence in all {
        let period = Some((recurrence.period * PICOSECONDS).round() as u128)
            .filter(|&period| period > 0 && !recurrence.is_random)?;
        common = common.checked_mul(period / gcd(common, period))?;
    }
    Some(common as f64 / PICOSECONDS)
}

/// The time to run for, and the words that say why.
fn choose(all: &[Recurrence]) -> (f64, String) {
    let rate: f64 = all.iter().map(|recurrence| 1.0 / recurrence.period).sum();
    let last_offset = all.iter().map(|recurrence| recurrence.offset).fold(0.0, f64::max);
    let hyperperiod = hyperperiod(all);
    // With offsets, a schedule is known to repeat only from the second hyperperiod after the last of them.
    let whole = hyperperiod.map(|once| match last_offset {
        0.0 => (once, "one hyperperiod"),
        _ => (to_digits(last_offset + 2.0 * once, 14), "the last offset and two hyperperiods"),
    });
    if let Some((time, what)) = whole.filter(|(time, _)| time * rate <= MOST_RELEASES) {
        return (time, format!("{what}, {}", with_unit(time, "s")));
    }
    let time = to_digits(MOST_RELEASES / rate, 1).max(2.0 * last_offset);
    let instead = hyperperiod.map(|once| format!(", since a hyperperiod takes {}", with_unit(once, "s")));
    (time, format!("{}{}", with_unit(time, "s"), instead.unwrap_or_default()))
}

/// Gives the model seconds as its unit, the parameter `duration`, and an `about` that says what that is by default.
pub fn add_duration(draft: &mut Draft, all: &[Recurrence], subject: &str) -> Loaded<()> {
    let (time, words) = choose(all);
    draft.param("duration", time)?;
    let make = draft.at(0);
    let about = format!("{subject} Unless `duration` is set, it runs for {words}.");
    draft.model.extend([
        make.plain("about", about),
        make.plain("time_unit", "s"),
        make.plain("stop_time", "duration"),
    ]);
    Ok(())
}
