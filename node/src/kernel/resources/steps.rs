//! A timetable in ticks.

use serde::{Deserialize, Serialize};
use tryst_common::time::{END_OF_TIME, Ticks};

/// A [timetable](crate::api::Timetable) that can be asked about the ticks of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Steps {
    /// Times and figures, sorted by time. There is at least one.
    rows: Vec<(Ticks, f64)>,
    period: Option<Ticks>,
    phase: Ticks,
}

impl Steps {
    pub(crate) fn new(rows: Vec<(Ticks, f64)>, period: Option<Ticks>, phase: Ticks) -> Self {
        Self { rows, period, phase }
    }

    /// Whether it goes on for ever.
    pub fn repeats(&self) -> bool {
        self.period.is_some()
    }

    /// The figure at a tick, and the tick at which the next one begins.
    pub fn at(&self, now: Ticks) -> (f64, Option<Ticks>) {
        let own_time = now.saturating_add(self.phase);
        let own_time = self.period.map_or(own_time, |period| own_time % period);
        let begun = self.rows.partition_point(|&(time, _)| time <= own_time);
        let figure = match begun.checked_sub(1) {
            Some(last) => self.rows[last].1,
            None => self.period.and(self.rows.last()).map_or(0.0, |last| last.1),
        };
        let in_next_period = || self.period?.checked_add(self.rows.first()?.0);
        let next = self.rows.get(begun).map(|row| row.0).or_else(in_next_period);
        (figure, next.and_then(|next| now.checked_add(next - own_time)))
    }

    /// The tick by which the sum of the figure over the ticks from `start` reaches `area`. With a rate as the figure and an
    /// exponential draw as the area, that is the next arrival of a Poisson process.
    pub fn reaches(&self, start: Ticks, mut area: f64) -> Option<Ticks> {
        let mut now = start;
        // The first change of the figure, and the area that was left there.
        let mut first_change = None;
        loop {
            let (figure, next) = self.at(now);
            let length = (next.unwrap_or(END_OF_TIME).saturating_sub(now)) as f64;
            if figure > 0.0 && area < figure * length {
                return now.checked_add((area / figure).round() as Ticks);
            }
            area -= figure * length;
            now = next?;
            let (then, area_then) = *first_change.get_or_insert((now, area));
            if self.period == Some(now - then) {
                // A whole period has passed, so all further whole ones can be skipped at once.
                let of_a_period = Some(area_then - area).filter(|&own| own > 0.0)?;
                now = now.checked_add(((area / of_a_period) as Ticks).checked_mul(now - then)?)?;
                area %= of_a_period;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timetable_wraps_round_and_its_area_adds_up_over_periods() {
        let steps = Steps::new(vec![(2, 1.0), (6, 0.0), (8, 2.0)], Some(10), 0);
        assert_eq!(
            [0, 2, 7, 19].map(|now| steps.at(now)),
            [(2.0, Some(2)), (1.0, Some(6)), (0.0, Some(8)), (2.0, Some(22))]
        );
        // A period has an area of 12.
        assert_eq!(
            [2.0, 10.0, 12_005.0].map(|area| steps.reaches(0, area)),
            [Some(1), Some(9), Some(10_003)]
        );
        assert_eq!(Steps::new(vec![(0, 0.0)], Some(10), 0).reaches(0, 1.0), None);
        assert_eq!(Steps::new(vec![(5, 1.0), (7, 0.0)], None, 0).reaches(0, 3.0), None);
    }
}
