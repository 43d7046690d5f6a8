//! A schedule: the order, other than the usual one, in which a run takes its steps.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A *fork* is a point at which several steps are allowed. They are listed from the longest waiting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// The step to take at each of these forks, counted from 0. At the others it is the first.
    pub picks: BTreeMap<u64, u32>,
    #[serde(skip)]
    pub search: Option<Search>,
}

/// For a run that an explorer makes. It lists its forks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Search {
    /// It is stopped after so many rungs and listed steps.
    pub effort: u64,
    /// Picks at random from this seed.
    pub dice: Option<u64>,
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
