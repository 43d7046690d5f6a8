//! A schedule: how a run decides all that its model leaves open, if not in the usual way.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::ActorId;

/// One way through all that a model leaves open. `tryst explore` prints the schedule that leads to each fault,
/// and a run under that schedule shows the fault again.
///
/// A *fork* is a point at which several steps are allowed. Forks are counted from 0, and so are each fork's
/// steps. A *draw* is an actor's `either`, `maybe` or `between`, a cost that is a range, or the fate of a value on
/// an unreliable link. Each actor's draws are counted from 0.
///
/// ```
/// # use tryst_common::schedule::Schedule;
/// // Step 2 at fork 7, and outcome 1 of actor 0's draw 4. All else is 0. The run ends after 40 rungs.
/// let schedule: Schedule = "7:2,a0.4:1,end:40".parse().unwrap();
/// assert_eq!((schedule.picks[&7], schedule.draws[&0][&4], schedule.end), (2, 1, Some(40)));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    /// The step to take, by fork. At a fork that is not listed, the run takes step 0.
    pub picks: BTreeMap<u64, u32>,
    /// By actor, and then by draw: the outcome. A draw that is not listed has outcome 0.
    pub draws: BTreeMap<ActorId, BTreeMap<u64, u64>>,
    /// The seed, if it is not the model's.
    pub seed: Option<u64>,
    /// The run is stopped after so many rungs.
    pub end: Option<u64>,
}

/// The error of a run whose schedule names a step or an outcome that the run does not have.
pub const MISFIT: &str = "the schedule does not fit this model and seed; `tryst explore` gives one that does";

/// The outcomes that a draw can have. They are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Outcomes {
    /// One of so many.
    Either(u64),
    /// A fault does not happen, or it does.
    Fault,
    /// A duration, as the ticks by which it is shorter than its longest. This is the most of those.
    Span(u64),
}

impl Outcomes {
    /// The number of the last outcome.
    pub fn last(self) -> u64 {
        match self {
            Self::Either(count) => count - 1,
            Self::Fault => 1,
            Self::Span(ticks) => ticks,
        }
    }
}

impl Schedule {
    /// How many picks and draws it lists.
    pub fn entries(&self) -> usize {
        self.picks.len() + self.draws.values().map(BTreeMap::len).sum::<usize>()
    }

    fn add_entry(&mut self, entry: &str) -> Option<()> {
        let (key, value) = entry.split_once(':')?;
        let (key, value) = (key.trim().to_ascii_lowercase(), value.trim().parse().ok()?);
        if key == "seed" {
            self.seed = Some(value);
        } else if key == "end" {
            self.end = Some(value);
        } else if let Some((actor, draw)) = key.strip_prefix('a').and_then(|key| key.split_once('.')) {
            self.draws.entry(actor.parse().ok()?).or_default().insert(draw.parse().ok()?, value);
        } else {
            self.picks.insert(key.parse().ok()?, value.try_into().ok()?);
        }
        Some(())
    }
}

impl FromStr for Schedule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut schedule = Self::default();
        for entry in text.split(',') {
            schedule
                .add_entry(entry)
                .ok_or("expected a schedule as `tryst explore` prints it, such as 3:1,7:2")?;
        }
        Ok(schedule)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut entries: Vec<_> = self.picks.iter().map(|(fork, step)| format!("{fork}:{step}")).collect();
        for (actor, draws) in &self.draws {
            entries.extend(draws.iter().map(|(draw, outcome)| format!("a{actor}.{draw}:{outcome}")));
        }
        entries.extend(self.seed.map(|seed| format!("seed:{seed}")));
        entries.extend(self.end.map(|rungs| format!("end:{rungs}")));
        out.write_str(&if entries.is_empty() { "0:0".to_owned() } else { entries.join(",") })
    }
}
