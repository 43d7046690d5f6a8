//! A schedule: the order, other than the usual one, in which a run takes its steps.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// An order in which a run takes the steps that could come in any order. `tryst explore` prints the
/// schedule that leads to each fault, and a run under that schedule shows the fault again.
///
/// A *fork* is a point at which several steps are allowed. Forks are counted from 0, and so are each fork's
/// steps, the one that has waited longest first.
///
/// ```
/// # use tryst_common::schedule::Schedule;
/// // Step 1 at fork 3, step 2 at fork 7, and step 0 at all others.
/// let schedule: Schedule = "3:1,7:2".parse().unwrap();
/// assert_eq!(schedule.picks[&7], 2);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// The step to take, by fork. At a fork that is not listed, the run takes step 0.
    pub picks: BTreeMap<u64, u32>,
    /// Set by `tryst explore` for the runs that it tries; otherwise `None`.
    #[serde(skip)]
    pub search: Option<Search>,
}

/// The settings of a run that the explorer tries. Such a run also keeps a list of its forks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Search {
    /// The run is stopped once its rungs and the steps that it has considered add up to more than this.
    pub effort: u64,
    /// If set, the run ignores the schedule's picks, and picks at random from this seed.
    pub random_seed: Option<u64>,
}

impl FromStr for Schedule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pick = |pick: &str| {
            pick.split_once(':')
                .and_then(|(fork, step)| Some((fork.trim().parse().ok()?, step.trim().parse().ok()?)))
        };
        let picks = text.split(',').map(pick).collect::<Option<_>>();
        Ok(Self {
            picks: picks.ok_or("expected a schedule as `tryst explore` prints it, such as 3:1,7:2")?,
            search: None,
        })
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let picks: Vec<_> = self.picks.iter().map(|(fork, step)| format!("{fork}:{step}")).collect();
        out.write_str(&if picks.is_empty() { "0:0".to_owned() } else { picks.join(",") })
    }
}
