//! `tryst analyse`: prints the worst-case bounds of a model's tasks and chains.

use serde_json::{Map, Value as Json, json};
use tryst_analysis::{Analysis, ChainBound, TaskBound};
use tryst_common::model::Model;
use tryst_common::text::{columns, counted, with_unit};
use tryst_common::timing::{MISSED_DEADLINES, Requirement};

use super::status::Status;
use super::terminal::{print, warn};

/// About ten seconds of one core.
const EFFORT: u64 = 1_000_000_000;

pub fn run(model: &Model, as_json: bool) -> Status {
    let analysis = tryst_analysis::analyse(model, EFFORT);
    if analysis.tasks.is_empty() {
        return Status::BadInput
            .because("the model has no task, no frame and nothing that is mapped to a processor or a bus");
    }
    if as_json {
        return Status::of_printed(print(&format!("{:#}\n", json_of(model, &analysis))));
    }
    model.warnings.iter().cloned().for_each(warn);
    Status::of_printed(print(&text_of(model, &analysis)))
}

/// Whether a task is sure to meet its deadline, or `None` if it has none.
fn is_in_time(task: &TaskBound) -> Option<bool> {
    task.deadline.map(|deadline| task.response.as_ref().is_ok_and(|&bound| bound <= deadline))
}

/// The bound on the figure of a requirement, if there is one, and whether that shows that it is always met.
/// `None` if the analysis says nothing of such a figure.
fn judge(requirement: &Requirement, analysis: &Analysis) -> Option<(Option<f64>, bool)> {
    if requirement.figure == MISSED_DEADLINES {
        let is_known = |task: &TaskBound| task.response.is_ok() && is_in_time(task) != Some(false);
        return Some((None, analysis.tasks.iter().all(is_known)));
    }
    let (owner, statistic) = requirement
        .figure
        .strip_suffix(".max")
        .filter(|_| requirement.comparison.is_upper_limit())?
        .rsplit_once('.')?;
    let chain = || {
        analysis
            .chains
            .iter()
            .find(|chain| chain.name == owner)
            .map(|chain| chain.age_and_reaction.clone().ok())
    };
    let bound = match statistic {
        "response" => analysis.tasks.iter().find(|task| task.name == owner)?.response.clone().ok(),
        "age" => chain()?.map(|[age, _]| age),
        "reaction" => chain()?.map(|[_, reaction]| reaction),
        _ => return None,
    };
    Some((bound, bound.is_some_and(|bound| requirement.is_met_by(bound))))
}

fn json_of(model: &Model, analysis: &Analysis) -> Json {
    let (mut bounds, mut unbounded, mut chains) = (Map::new(), Map::new(), Map::new());
    for TaskBound { name, response, .. } in &analysis.tasks {
        match response {
            Ok(bound) => bounds.insert(name.clone(), (*bound).into()),
            Err(why) => unbounded.insert(name.clone(), why.as_str().into()),
        };
    }
    for ChainBound { name, age_and_reaction } in &analysis.chains {
        let entry = match age_and_reaction {
            Ok([age, reaction]) => json!({ "age": age, "reaction": reaction }),
            Err(why) => json!({ "unbounded": why }),
        };
        chains.insert(name.clone(), entry);
    }
    let deadlines: Map<_, _> =
        analysis.tasks.iter().filter_map(|task| Some((task.name.clone(), task.deadline?.into()))).collect();
    let requirements = model.requirements.iter().map(|requirement| {
        let (bound, is_proved) = judge(requirement, analysis).unwrap_or_default();
        json!({ "name": requirement.name, "bound": bound, "proved": is_proved })
    });
    json!({
        "bounds": bounds, "unbounded": unbounded, "deadlines": deadlines, "chains": chains,
        "requirements": requirements.collect::<Vec<_>>(), "warnings": model.warnings,
    })
}

fn text_of(model: &Model, analysis: &Analysis) -> String {
    let time = |time: Option<f64>| time.map_or("-".to_owned(), |time| with_unit(time, model.unit_symbol()));
    let table = |headings: &[&str], rows: Vec<Vec<String>>| match rows.is_empty() {
        true => String::new(),
        false => columns(
            [headings.iter().map(|&heading| heading.to_owned()).collect()].into_iter().chain(rows).collect(),
        ),
    };
    let mut bounded: Vec<_> =
        analysis.tasks.iter().filter_map(|task| Some((task, *task.response.as_ref().ok()?))).collect();
    let share = |&(task, bound): &(&TaskBound, f64)| task.deadline.map_or(0.0, |deadline| bound / deadline);
    bounded.sort_by(|a, b| share(b).total_cmp(&share(a)));
    let rows = bounded.iter().map(|&(task, bound)| {
        let remark = if is_in_time(task) == Some(false) { "can miss" } else { "" };
        let times = [Some(bound), task.deadline, task.deadline.map(|deadline| deadline - bound)].map(time);
        [task.name.clone(), task.resource.clone().unwrap_or("-".to_owned())]
            .into_iter()
            .chain(times)
            .chain([remark.to_owned()])
            .collect()
    });
    let mut text = table(&["task", "on", "bound", "deadline", "slack", ""], rows.collect());

    let rows = analysis.chains.iter().filter_map(|chain| {
        let [age, reaction] = chain.age_and_reaction.clone().ok()?;
        Some(vec![chain.name.clone(), time(Some(age)), time(Some(reaction))])
    });
    text += &table(&["chain", "data age", "reaction time"], rows.collect());

    let of_tasks =
        analysis.tasks.iter().filter_map(|task| Some(vec![task.name.clone(), task.response.clone().err()?]));
    let of_chains = analysis
        .chains
        .iter()
        .filter_map(|chain| Some(vec![chain.name.clone(), chain.age_and_reaction.clone().err()?]));
    text += &table(&["no bound for", "because"], of_tasks.chain(of_chains).collect());

    let rows = model.requirements.iter().map(|requirement| {
        let judged = judge(requirement, analysis);
        let verdict = judged
            .map_or("not analysed", |(_, is_proved)| if is_proved { "always met" } else { "not proved" });
        vec![requirement.name.clone(), verdict.to_owned(), time(judged.and_then(|(bound, _)| bound))]
    });
    text += &table(&["requirement", "verdict", "bound"], rows.collect());

    let late = bounded.iter().filter(|(task, _)| is_in_time(task) == Some(false)).count();
    let all = counted(analysis.tasks.len() as u64, "task");
    text + &format!("{} of {all} bounded; {late} of those can miss a deadline.\n", bounded.len())
}
