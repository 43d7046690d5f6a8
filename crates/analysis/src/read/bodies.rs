//! Turns the steps of a task into the parts of its longest job.

use tryst_common::model::ActorId;
use tryst_library::realtime::{Action, BodyStep, Communication, Cost, TaskSpec};

use super::connections::Connections;
use super::terms::Ticks;
use crate::system::{Known, Part, Piece, work_of};

pub struct BodyReader<'a> {
    pub connections: &'a Connections<'a>,
    pub ticks: Ticks,
    pub actor: ActorId,
    /// The type and the speed of its processor.
    pub processor: Option<&'a str>,
    pub speed: f64,
}

/// A part, after the phase of the job that it falls in.
type Phased = (u8, Part);

impl BodyReader<'_> {
    pub fn read(&self, spec: &TaskSpec) -> Known<Vec<Part>> {
        let mut parts = self.read_list(&spec.body, spec.communication)?;
        parts.sort_by_key(|&(phase, _)| phase);
        Ok(parts.into_iter().map(|(_, part)| part).collect())
    }

    fn read_list(&self, steps: &[BodyStep], communication: Communication) -> Known<Vec<Phased>> {
        let optional = |(phase, part): Phased| (phase, Part { is_optional: true, ..part });
        let mut all = Vec::new();
        for step in steps {
            match step {
                BodyStep::Do(action) => {
                    let phase = communication.phase(action);
                    all.extend(
                        self.pieces_of(action)?
                            .into_iter()
                            .map(|piece| (phase, Part { piece, is_optional: false })),
                    );
                }
                BodyStep::Every { steps, .. } => {
                    all.extend(self.read_list(steps, communication)?.into_iter().map(optional))
                }
                BodyStep::Either(branches) => {
                    let branches = branches.iter().map(|(_, steps)| self.read_list(steps, communication));
                    let branches = branches.collect::<Known<Vec<_>>>()?;
                    match longest_of(&branches) {
                        Some(merged) => all.extend(merged),
                        // Taking every branch in turn is at least as bad as taking any one.
                        None => all.extend(branches.into_iter().flatten().map(optional)),
                    }
                }
            }
        }
        Ok(all)
    }

    fn work(&self, cost: &Cost, speed: f64) -> Known<Piece> {
        let range = cost.on(self.processor).map_err(|error| error.to_string())?.range();
        self.ticks.work(range.map(|time| time / speed))
    }

    fn pieces_of(&self, action: &Action) -> Known<Vec<Piece>> {
        let Self { connections, actor, .. } = *self;
        Ok(match action {
            Action::Compute(cost) => vec![self.work(cost, self.speed)?],
            Action::Access { label, memory_event, is_write, stall } => {
                let mut pieces =
                    Vec::from_iter(stall.as_ref().map(|stall| self.work(stall, 1.0)).transpose()?);
                if let Some(range) = connections.access_time(actor, memory_event)? {
                    // The job may have lost its core meanwhile, and needs it back.
                    pieces.extend([self.ticks.work(range)?, Piece::Work { best: 0, worst: 0 }]);
                }
                let label = connections.peer(actor, &label.handle)?;
                pieces.push(if *is_write { Piece::Output(label) } else { Piece::Read(label) });
                pieces
            }
            Action::Lock(lock) => vec![Piece::Lock(connections.lock_of(actor, &lock.handle)?)],
            Action::Unlock(lock) => vec![Piece::Unlock(connections.lock_of(actor, &lock.handle)?)],
            Action::Wait { spins, .. } | Action::Offload { spins, .. } => vec![Piece::Wait { spins: *spins }],
            Action::Activate(task) => vec![Piece::Output(connections.peer(actor, &task.handle)?)],
            Action::Yield => vec![Piece::Yield],
            Action::Set(..) | Action::Clear(_) => Vec::new(),
        })
    }
}

/// If the branches only work and pass data, all in one phase: the work of the longest, and what any of them passes.
fn longest_of(branches: &[Vec<Phased>]) -> Option<Vec<Phased>> {
    let all = || branches.iter().flatten();
    let &(phase, _) = all().next()?;
    let is_plain = |(own, part): &Phased| {
        *own == phase && matches!(part.piece, Piece::Work { .. } | Piece::Read(_) | Piece::Output(_))
    };
    if !all().all(is_plain) {
        return None;
    }
    let works: Vec<_> = branches
        .iter()
        .map(|parts| work_of(&parts.iter().map(|&(_, part)| part).collect::<Vec<_>>()))
        .collect();
    let work = Piece::Work {
        best: works.iter().map(|work| work[0]).min()?,
        worst: works.iter().map(|work| work[1]).max()?,
    };
    // Outputs go first, since they may come that early. A branch may end with a step that has no work.
    let passes = all()
        .filter(|(_, part)| !matches!(part.piece, Piece::Work { .. }))
        .map(|&(_, part)| Part { is_optional: true, ..part });
    let has_empty_step = all().any(|(_, part)| matches!(part.piece, Piece::Work { worst: 0, .. }));
    let works = [work].into_iter().chain(has_empty_step.then_some(Piece::Work { best: 0, worst: 0 }));
    Some(
        passes
            .chain(works.map(|piece| Part { piece, is_optional: false }))
            .map(|part| (phase, part))
            .collect(),
    )
}
