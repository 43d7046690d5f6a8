//! Reads from a model, without running it, how long a task's jobs take and how often they come.

use tryst_common::mapping::{EventRef, FIRE_BEGIN};
use tryst_common::model::{ActorId, Behaviour, Model};
use tryst_common::value::Value;
use tryst_library::realtime::{Action, Activation, BodyStep, TaskSpec};
use tryst_node::api::{Distribution, FromValue, Params, Scheduling};

use super::jobs::Jobs;

/// The time of a job: the least that is certain, and the most, which is infinite if it is not known.
pub type Range = [f64; 2];

const UNKNOWN: Range = [0.0, f64::INFINITY];

fn kind_of(model: &Model, actor: ActorId) -> &str {
    if let Behaviour::Kind(kind) = &model.group_of(actor).behaviour { kind } else { "" }
}

fn params_of(model: &Model, actor: ActorId) -> Params {
    Params::new(model.settings_of(actor).params.clone(), Default::default())
}

/// How a resource serves its jobs, if it is of a built-in kind.
pub fn scheduling_of(model: &Model, resource: ActorId) -> Option<Scheduling> {
    tryst_library::scheduling_of(kind_of(model, resource), &params_of(model, resource)).ok()
}

/// When an actor's jobs are released, if it is a task or a frame.
pub fn activation_of(model: &Model, actor: ActorId) -> Option<Activation> {
    let is_task = matches!(kind_of(model, actor), "task" | "frame" | "periodic" | "sporadic");
    is_task.then(|| Activation::read(&params_of(model, actor)).ok())?
}

/// Whether the model has one dataflow graph, whose `period` is then that of all its dataflow actors.
pub fn has_one_graph(model: &Model) -> bool {
    let meter = (0..model.actors.len() as ActorId).find(|&actor| kind_of(model, actor) == "period_meter");
    let graphs = meter.and_then(|meter| model.settings_of(meter).params.get("graphs")?.as_table());
    graphs.is_some_and(|graphs| graphs.list().len() == 1)
}

/// A term of a job if it goes to this resource: from the line that it would keep, or else from the cost table.
fn term<'a>(jobs: &Jobs<'a>, job: &EventRef, resource: Option<ActorId>, name: &str) -> Option<&'a Value> {
    let lines = jobs.lines_of(job);
    let line = lines.iter().rfind(|line| Some(line.resource) == resource).or(lines.first());
    let on_line = line.and_then(|line| line.terms?.get(name));
    on_line.or_else(|| jobs.model.costs_of(job.actor, &job.event).find_map(|row| row.terms.get(name)))
}

/// The priority that the model gives a job. Of two frames, the one with the lower identifier is more urgent.
pub fn priority_of(jobs: &Jobs, job: &EventRef) -> f64 {
    let params = &jobs.model.settings_of(job.actor).params;
    let stated = term(jobs, job, None, "priority").or(params.get("priority")).and_then(Value::as_float);
    stated.or_else(|| Some(-params.get("id")?.as_float()?)).unwrap_or(0.0)
}

/// The time of a job on each resource at speed 1. For a dataflow actor it is that of an iteration's firings. It is `None` where
/// the task has no cost, and so cannot run.
pub fn times_of(jobs: &Jobs, job: &EventRef, resources: &[ActorId]) -> Vec<Option<Range>> {
    let model = jobs.model;
    let kind = if job.event == FIRE_BEGIN { kind_of(model, job.actor) } else { "" };
    let params = &model.settings_of(job.actor).params;
    let is_task = matches!(kind, "task" | "periodic" | "sporadic");
    let spec = is_task.then(|| TaskSpec::read(&params_of(model, job.actor)).ok()).flatten();
    let time_on = |&resource: &ActorId| {
        let processor = model.group_of(resource).processor_type();
        let stated = term(jobs, job, Some(resource), "time")
            .map(|time| time.as_float().map_or(UNKNOWN, |time| [time; 2]));
        match (&spec, stated) {
            (Some(spec), _) if kind == "task" => {
                Some(sum(steps(&spec.body, processor)?, stated.unwrap_or([0.0; 2])))
            }
            (Some(spec), None) => steps(&spec.body, processor),
            _ if kind == "dataflow" => {
                let cost = params.get("on").and_then(|on| on.get(processor)).or(params.get("cost"));
                let firings =
                    params.get("dataflow").and_then(|part| part.get("firings")?.as_float()).unwrap_or(1.0);
                let own =
                    if params.get("on").is_some() { phases(cost?) } else { cost.map_or([0.0; 2], phases) };
                Some(stated.unwrap_or(own).map(|time| time * firings))
            }
            _ => Some(stated.unwrap_or(UNKNOWN)),
        }
    };
    resources.iter().map(time_on).collect()
}

fn sum(first: Range, second: Range) -> Range {
    [first[0] + second[0], first[1] + second[1]]
}

fn steps(body: &[BodyStep], processor: &str) -> Option<Range> {
    let mut total = [0.0; 2];
    for step in body {
        let own = match step {
            BodyStep::Do(Action::Compute(cost)) => {
                cost.on(Some(processor)).ok()?.range().map(|time| time.max(0.0))
            }
            // A stall does not shrink with the processor's speed, so none of it is counted as certain.
            BodyStep::Do(Action::Access { stall: Some(stall), .. }) => {
                [0.0, stall.on(Some(processor)).ok()?.range()[1]]
            }
            BodyStep::Do(_) => continue,
            BodyStep::Every { jobs, steps: inner, .. } => {
                steps(inner, processor)?.map(|time| time / *jobs as f64)
            }
            BodyStep::Either(branches) => {
                let ranges: Option<Vec<_>> =
                    branches.iter().map(|(_, inner)| steps(inner, processor)).collect();
                ranges?.into_iter().reduce(|all, own| [all[0].min(own[0]), all[1].max(own[1])])?
            }
        };
        total = sum(total, own);
    }
    Some(total)
}

/// The mean over a dataflow actor's phases.
fn phases(cost: &Value) -> Range {
    let list = cost.as_table().map(|table| table.list()).filter(|list| !list.is_empty());
    let list = list.unwrap_or(std::slice::from_ref(cost));
    let ranges =
        list.iter().map(|phase| Distribution::from_value(phase).map_or(UNKNOWN, |time| time.range()));
    ranges.fold([0.0; 2], sum).map(|time| time.max(0.0) / list.len() as f64)
}
