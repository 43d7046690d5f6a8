//! What a model leaves open, and what its actors publish for its properties.

use anyhow::{Result, ensure};
use tryst_common::habits::{GroupHabit, Habit};
use tryst_common::results::{Failure, OutputItem, PUBLISHED};
use tryst_common::schedule::{MISFIT, Outcomes};
use tryst_common::text::brief;
use tryst_common::value::Value;

use super::Kernel;
use crate::kernel::ids::Pid;
use crate::kernel::processes::Operation;

/// Under a schedule a draw takes this share of an instant's fuel, so that a loop of draws has a state every few turns.
const DRAWS_OF_AN_INSTANT: u64 = 4;

impl Kernel {
    /// Whether the run follows a schedule, or is one of the explorer's.
    #[inline(always)]
    pub fn is_steered(&self) -> bool {
        self.choices.is_steered()
    }

    /// `chance` is that of a fault.
    pub(super) fn draw(&mut self, pid: Pid, outcomes: Outcomes, chance: f64) -> u64 {
        let process = &mut self.processes[pid];
        let (actor, stamp) = (process.actor(), process.stamp() + 1);
        let Some(outcome) = self.draws.draw(&self.model, (pid, actor), outcomes, chance) else {
            let message = format!("{}: {MISFIT}", self.model.group_of(actor).declared);
            Failure { stamp, actor, message }.keep_first(&mut self.outbox.ladder_input().failure);
            return 0;
        };
        process.note(Operation::Draw as u64);
        process.note(outcome);
        outcome
    }

    /// Whether a fault with this chance happens. One that is impossible or certain is no draw.
    pub(super) fn happens(&mut self, pid: Pid, chance: f64) -> bool {
        chance >= 1.0 || chance > 0.0 && self.draw(pid, Outcomes::Fault, chance) == 1
    }

    /// A number of ticks from 0 to `most`. A schedule takes `most` unless it says otherwise.
    pub(super) fn draw_ticks(&mut self, pid: Pid, most: u64) -> u64 {
        if most == 0 { 0 } else { most - self.draw(pid, Outcomes::Span(most), 0.0) }
    }

    fn take_fuel_for_draw(&mut self, pid: Pid) {
        if self.is_steered() {
            self.processes.take_share_of_fuel(pid, DRAWS_OF_AN_INSTANT);
        }
    }

    /// Picks one of so many options. `describe` gives the words for one.
    pub fn either(
        &mut self,
        pid: Pid,
        count: usize,
        describe: impl FnOnce(usize) -> String,
    ) -> Result<usize> {
        ensure!(count > 0, "`either` needs at least one option, as in either(\"left\", \"right\")");
        let picked =
            if count == 1 { 0 } else { self.draw(pid, Outcomes::Either(count as u64), 0.0) as usize };
        self.take_fuel_for_draw(pid);
        self.tell(pid, || format!("either gives {}", describe(picked)));
        Ok(picked)
    }

    /// Whether something with this chance happens.
    pub fn maybe(&mut self, pid: Pid, chance: f64) -> Result<bool> {
        ensure!((0.0..=1.0).contains(&chance), "a chance must be from 0 to 1, not {chance}");
        let happens = self.happens(pid, chance);
        self.take_fuel_for_draw(pid);
        self.tell(pid, || format!("maybe gives {happens}"));
        Ok(happens)
    }

    /// A duration from `low` to `high`, in whole ticks.
    pub fn between(&mut self, pid: Pid, low: f64, high: f64) -> Result<f64> {
        let resolution = self.model.resolution;
        let [least, most] = [resolution.ticks(low, 0)?, resolution.ticks(high, 0)?];
        ensure!(low <= high, "the shortest duration, {low}, is above the longest, {high}");
        let duration = resolution.time(least + self.draw_ticks(pid, most - least));
        self.take_fuel_for_draw(pid);
        self.tell(pid, || format!("draws {duration} from [{}, {}]", brief(low), brief(high)));
        Ok(duration)
    }

    /// Sets one of the values that the model's properties can read.
    pub fn publish(&mut self, pid: Pid, name: &str, value: Value) -> Result<()> {
        value.check_limits()?;
        self.tell(pid, || format!("publishes {name} = {}", super::telling::show(&value)));
        let process = &mut self.processes[pid];
        let (stamp, actor) = (process.take_stamp(Operation::Publish), process.actor());
        process.note(value.absorb_into(0));
        if self.model.properties.iter().any(|property| property.reads.iter().any(|read| read == name)) {
            self.note_group_habit(pid, GroupHabit::HasIdentity);
            let item =
                OutputItem { instant: self.instant, stamp, actor, rank: PUBLISHED, name: name.into(), value };
            self.outbox.add_item(item);
        }
        Ok(())
    }

    /// Marks a point that a sound model comes to again and again.
    pub fn progress(&mut self, pid: Pid) {
        self.note_habit(Habit::MarksProgress);
        self.tell(pid, || "makes progress".to_owned());
    }
}
