//! The tasks and cores of a model, as the analysis sees them.

use tryst_common::model::ActorId;

use crate::arrivals::{Stream, Time};

/// A figure, or in words why there is none.
pub type Known<T> = Result<T, String>;

pub struct System {
    pub tasks: Vec<Task>,
    pub cores: Vec<Core>,
    pub locks: Vec<Lock>,
}

/// One core of a processor, a bus, or the core of its own that an unmapped task has.
#[derive(Default)]
pub struct Core {
    pub name: String,
    pub is_by_deadline: bool,
    pub is_preemptive: bool,
    pub switch_cost: Time,
    /// A job that is released less than this after another has been picked still goes before it. On CAN it is a bit.
    pub arbitration_time: Time,
    /// Positions in [`System::tasks`].
    pub tasks: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    None,
    Inheritance,
    Ceiling(f64),
}

pub struct Lock {
    /// The line that it is declared on.
    pub place: String,
    pub protocol: Protocol,
    pub users: Vec<ActorId>,
}

/// A part of a job.
#[derive(Clone, Copy, PartialEq)]
pub enum Piece {
    /// Time on the core.
    Work {
        best: Time,
        worst: Time,
    },
    /// Takes the lock at this position in [`System::locks`].
    Lock(usize),
    Unlock(usize),
    Yield,
    /// Waits for something whose time is not known.
    Wait {
        spins: bool,
    },
    Read(ActorId),
    /// Writes to a label, or activates a task or a frame.
    Output(ActorId),
}

#[derive(Clone, Copy)]
pub struct Part {
    pub piece: Piece,
    /// Some jobs leave it out.
    pub is_optional: bool,
}

/// Releases by time.
#[derive(Clone, Copy)]
pub struct Timer {
    pub stream: Stream,
    /// The longest time between two releases, if there is a limit.
    pub longest_gap: Option<Time>,
}

#[derive(Default)]
pub struct Task {
    pub actor: ActorId,
    pub name: String,
    pub resource: Option<ActorId>,
    /// A position in [`System::cores`].
    pub core: usize,
    /// `None` if the task picks it as it runs.
    pub priority: Option<f64>,
    pub threshold: Option<f64>,
    pub deadline: Option<Time>,
    pub timer: Option<Timer>,
    /// The actors whose messages release it.
    pub activators: Vec<ActorId>,
    /// What a job does, in order. `None` if that is not known.
    pub parts: Option<Vec<Part>>,
    pub aborts: bool,
    pub max_pending: Option<u64>,
    pub has_logical_time: bool,
    /// Why neither it nor any less urgent task on its core can be bounded.
    pub obstacle: Option<String>,
}

/// The least and the greatest time that these parts take on a core.
pub fn work_of(parts: &[Part]) -> [Time; 2] {
    parts.iter().fold([0, 0], |[least, most], part| match part.piece {
        Piece::Work { best, worst } => [if part.is_optional { least } else { least + best }, most + worst],
        _ => [least, most],
    })
}

impl Task {
    pub fn parts(&self) -> &[Part] {
        self.parts.as_deref().unwrap_or_default()
    }

    pub fn has(&self, wanted: impl Fn(Piece) -> bool) -> bool {
        self.parts().iter().any(|part| wanted(part.piece))
    }

    /// The most that one job takes of its core, with the switches to it and back from it.
    pub fn demand(&self, core: &Core) -> Time {
        let pauses =
            self.parts().iter().filter(|part| matches!(part.piece, Piece::Lock(_) | Piece::Yield)).count();
        let switches = if core.is_preemptive { 2 * (1 + pauses as Time) } else { 1 };
        work_of(self.parts())[1] + switches * core.switch_cost
    }

    /// Whether a job may need to be given its core again after its last work, so that a more urgent job which is
    /// released at that very time still delays it.
    pub fn may_end_without_work(&self) -> bool {
        for part in self.parts().iter().rev() {
            match part.piece {
                Piece::Work { best, .. } if best > 0 && !part.is_optional => return false,
                Piece::Lock(_) | Piece::Yield | Piece::Work { worst: 0, .. } => return true,
                _ => {}
            }
        }
        work_of(self.parts())[1] == 0 || self.parts().iter().all(|part| part.is_optional)
    }
}

impl System {
    /// The position of the task that this actor is.
    pub fn position_of(&self, actor: ActorId) -> Option<usize> {
        self.tasks.binary_search_by_key(&actor, |task| task.actor).ok()
    }
}
