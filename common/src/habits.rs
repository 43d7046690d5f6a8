//! What a model's actors have been seen to do, as far as that decides how it can be explored.
//!
//! The explorer leaves out of a state what nobody looks at, and out of its search the orders that cannot matter. So it
//! watches for each habit that would make that wrong. When it sees a new one, it begins again and allows for it.

use serde::{Deserialize, Serialize};

/// Something that any actor may do.
#[derive(Clone, Copy)]
pub enum Habit {
    /// It depends on the model time, and not only on durations.
    ReadsClock,
    /// It asks what was left of a timeout.
    ReadsRemaining,
    /// It chooses among sends on buffers or links, so the times of its last sends matter.
    ChoosesSends,
    /// It has a choice in which a branch that becomes ready can rule out another.
    HasPrecedence,
    /// It waits for a rung that comes after the rounds.
    AwaitsLowerRung,
    /// It has state that depends on the way by which it came there, such as jobs and their tickets.
    KeepsHistory,
    /// It draws from a random stream.
    DrawsRandomly,
    /// It calls `progress`.
    MarksProgress,
    /// It has tasks or timeouts whose order its kind fixes.
    KeepsOrder,
}

/// Something that the actors of one group may do.
#[derive(Clone, Copy)]
pub enum GroupHabit {
    /// They make choices, so it matters which of their partners has waited longest.
    Chooses,
    /// They can be told apart, by what they know of themselves or by what they show.
    HasIdentity,
    /// They tell the channels of a port apart.
    TellsChannelsApart,
}

/// A set of habits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Habits {
    of_any: u32,
    /// A bit for each group. Groups that are 64 apart share one, which errs on the safe side.
    of_groups: [u64; 3],
}

impl Habits {
    /// Whether any actor has this habit.
    #[inline]
    pub fn has(&self, habit: Habit) -> bool {
        self.of_any & 1 << habit as u32 != 0
    }

    /// Whether the actors of a group may have this habit.
    #[inline]
    pub fn group_has(&self, group: u32, habit: GroupHabit) -> bool {
        self.of_groups[habit as usize] & 1 << (group % 64) != 0
    }

    /// The set with one more habit.
    #[inline]
    #[must_use]
    pub fn with(self, habit: Habit) -> Self {
        Self { of_any: self.of_any | 1 << habit as u32, ..self }
    }

    /// The set with one more habit of a group.
    #[inline]
    #[must_use]
    pub fn with_group(mut self, group: u32, habit: GroupHabit) -> Self {
        self.of_groups[habit as usize] |= 1 << (group % 64);
        self
    }

    /// The habits of both sets.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        let of_groups = std::array::from_fn(|habit| self.of_groups[habit] | other.of_groups[habit]);
        Self { of_any: self.of_any | other.of_any, of_groups }
    }
}
