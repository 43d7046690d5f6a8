//! Bounds on the data age and the reaction time of a cause-effect chain (after Davare and others, 2007).
//!
//! Data spends at most one response time in each task or frame. Where it waits in a label, it may also just miss a
//! release, and lose the longest gap between two of those.

use tryst_common::model::{ActorId, ChannelKind, ChannelSpec, Model, RELIABLE};
use tryst_common::timing::Chain;

use crate::arrivals::Time;
use crate::propagation::Bounds;
use crate::system::{Known, Piece, System, Task, work_of};

/// How many activations back the longest gap between releases is looked for.
const LONGEST_LINE: usize = 8;

/// One task or frame of a chain.
struct Stage {
    /// The longest time from a release until the job's output.
    latency: Time,
    longest_gap: Known<Time>,
    /// Its jobs may end after their deadlines.
    may_be_late: bool,
    /// It reads its data from a label. If not, the data releases it.
    is_sampling: bool,
    /// Other things than the data release it too.
    has_other_releases: bool,
}

/// The greatest data age and the longest reaction time.
pub fn bound(model: &Model, system: &System, bounds: &Bounds, chain: &Chain) -> Known<[Time; 2]> {
    let (mut stages, mut on_links) = (Vec::new(), 0);
    for (step, &actor) in chain.path.iter().enumerate() {
        let name = model.name(actor);
        let (before, after) =
            (step.checked_sub(1).map(|step| chain.path[step]), chain.path.get(step + 1).copied());
        let mut inputs = model.channels.iter().filter(|channel| channel.to.actor == actor);
        let from_before = inputs.clone().filter(|channel| Some(channel.from.actor) == before);
        on_links += longest_latency(from_before).ok_or_else(|| {
            format!("its data goes to `{name}` over a link that is unreliable, or whose latency a finer `resolution` would keep from being rounded")
        })?;
        if !is_label(model, actor) {
            let position = system
                .position_of(actor)
                .ok_or_else(|| format!("its data passes `{name}`, which is not analysed"))?;
            let is_sampling = before.is_none_or(|before| is_label(model, before));
            check_order(&system.tasks[position], before.filter(|_| is_sampling), after)?;
            stages.push(stage_of(system, bounds, position, is_sampling)?);
        } else if inputs.any(|channel| Some(channel.from.actor) != before) {
            return Err(format!("`{name}` has several writers, which can overwrite its data"));
        }
    }
    let (mut age, mut reaction) = (on_links, on_links);
    for (step, stage) in stages.iter().enumerate() {
        reaction += stage.latency + if stage.is_sampling { stage.longest_gap.clone()? } else { 0 };
        let is_reused = stages.get(step + 1).is_some_and(|next| next.is_sampling || next.has_other_releases);
        age += stage.latency + if is_reused { stage.longest_gap.clone()? } else { 0 };
    }
    // While the last task is late, a run counts the age of its last output, which stays in use until the next.
    let is_held_over = stages.last().is_some_and(|last| last.may_be_late);
    Ok([if is_held_over { age.max(reaction) } else { age }, reaction])
}

/// The longest that a value takes on one of these channels, or `None` if rounding or an unreliable link makes that vary.
fn longest_latency<'a>(channels: impl Iterator<Item = &'a ChannelSpec>) -> Option<Time> {
    let mut longest = 0;
    for channel in channels {
        if let ChannelKind::Link { latency, flaws } = channel.kind {
            longest = longest.max(
                Some(latency.exact()).filter(|exact| exact.is_whole() && flaws == RELIABLE)?.ticks.into(),
            );
        }
    }
    Some(longest)
}

fn is_label(model: &Model, actor: ActorId) -> bool {
    model.group_of(actor).is_of_kind(&["label"])
}

/// Checks that every job of a task reads its input and then gives its output.
fn check_order(task: &Task, label: Option<ActorId>, next: Option<ActorId>) -> Known<()> {
    let steps = |wanted: Piece| {
        task.parts().iter().enumerate().filter(move |(_, part)| part.piece == wanted && !part.is_optional)
    };
    // A frame reads before all else, and has no step for that.
    let is_frame = !task.has(|piece| matches!(piece, Piece::Read(_)));
    let read = label
        .filter(|_| !is_frame)
        .map_or(Some(0), |label| steps(Piece::Read(label)).next().map(|(step, _)| step));
    let output =
        next.map_or(Some(usize::MAX), |next| steps(Piece::Output(next)).next_back().map(|(step, _)| step));
    match read.zip(output) {
        Some((read, output)) if read <= output => Ok(()),
        _ => Err(format!("not every job of `{}` reads its data and then passes it on", task.name)),
    }
}

fn stage_of(system: &System, bounds: &Bounds, position: usize, is_sampling: bool) -> Known<Stage> {
    let task = &system.tasks[position];
    let response = bounds.responses[position].clone().map_err(|_| format!("`{}` has no bound", task.name))?;
    let may_be_late = task.deadline.is_some_and(|deadline| response > deadline);
    if may_drop_jobs(task, bounds, position) {
        return Err(format!("`{}` may lose or abort jobs", task.name));
    }
    let period = task.timer.filter(|_| task.has_logical_time).and_then(|timer| timer.longest_gap);
    if period.is_some_and(|period| response > period) {
        return Err(format!("`{}` may not end within its logical execution time", task.name));
    }
    let longest_gap = longest_gap(system, bounds, position, LONGEST_LINE);
    Ok(Stage {
        latency: period.unwrap_or(response),
        longest_gap: longest_gap
            .ok_or_else(|| format!("the time between two jobs of `{}` has no limit", task.name)),
        may_be_late,
        is_sampling,
        has_other_releases: task.timer.is_some() || task.activators.len() > 1,
    })
}

fn may_drop_jobs(task: &Task, bounds: &Bounds, position: usize) -> bool {
    let (Ok(response), Ok(arrivals)) = (&bounds.responses[position], &bounds.arrivals[position]) else {
        return true;
    };
    // A message that comes just as a job ends may still find it there.
    let margin = Time::from(!task.activators.is_empty());
    task.aborts && task.deadline.is_some_and(|deadline| *response > deadline)
        || task.max_pending.is_some_and(|most| arrivals.most_within(response + margin) > most.into())
}

/// The longest time between two releases of a task, if something is sure to release it.
fn longest_gap(system: &System, bounds: &Bounds, position: usize, depth: usize) -> Option<Time> {
    let task = &system.tasks[position];
    let by_activator = |&activator: &ActorId| {
        let position = system.position_of(activator)?;
        let source = &system.tasks[position];
        let step = source
            .parts()
            .iter()
            .position(|part| part.piece == Piece::Output(task.actor) && !part.is_optional)?;
        let spread = bounds.responses[position].as_ref().ok()? - work_of(&source.parts()[..step])[0];
        let is_sure = !may_drop_jobs(source, bounds, position);
        Some(longest_gap(system, bounds, position, depth.checked_sub(1).filter(|_| is_sure)?)? + spread)
    };
    task.timer.and_then(|timer| timer.longest_gap).or_else(|| task.activators.iter().find_map(by_activator))
}
