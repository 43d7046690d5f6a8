//! Writes the model's requirements on response times, and its event chains with the limits on their latency.

use rustc_hash::{FxHashMap, FxHashSet};

use super::activities::Process;
use super::document::{Document, name_of, reference, type_of};
use crate::field::draft::{Draft, plain_name};
use crate::source::Loaded;
use crate::xml::Tag;

/// The most segments that one chain may have, counting those of the chains in it.
const MOST_SEGMENTS: usize = 1000;

/// Adds a requirement under its name in the file, with a number if that is taken.
fn require(draft: &mut Draft, tag: &Tag, fallback: &str, condition: String) {
    let wanted =
        Some(name_of(tag)).filter(|name| !name.is_empty()).map_or_else(|| fallback.to_owned(), plain_name);
    let taken: FxHashSet<_> =
        draft.requirements.iter().map(|own| &own.key).filter(|key| key.starts_with(&wanted)).collect();
    let mut candidates = [wanted.clone()].into_iter().chain((2..).map(|number| format!("{wanted}_{number}")));
    let name = candidates.find(|name| !taken.contains(name)).unwrap_or_default();
    draft.requirements.push(draft.at(tag.line).plain(&name, condition));
}

fn position_of(processes: &[Process], name: Option<String>) -> Option<usize> {
    processes.iter().position(|process| Some(name_of(process.tag)) == name.as_deref())
}

/// Gives each process's deadline, which is its tightest limit on the response time.
pub fn add_requirements(
    document: &Document,
    processes: &[Process],
    draft: &mut Draft,
) -> Loaded<Vec<Option<f64>>> {
    let mut deadlines = vec![None; processes.len()];
    for &requirement in document.all("requirements") {
        let process = position_of(processes, reference(requirement, "process"))
            .filter(|_| type_of(requirement) == "ProcessRequirement");
        let limit = requirement.child("limit").filter(|limit| limit.get("metric") == Some("ResponseTime"));
        let value = limit.map(|limit| document.figure(limit, "limitValue")).transpose()?.flatten();
        let (Some(process), Some(limit), Some(value)) = (process, limit, value) else {
            draft.leave_out(
                requirement.line,
                "a requirement is not checked, since it is not on the response time of a task that runs",
            );
            continue;
        };
        let name = &processes[process].name;
        if limit.get("limitType") == Some("LowerLimit") {
            require(draft, requirement, name, format!("{name}.response.min >= {value:?}"));
        } else {
            require(draft, requirement, name, format!("{name}.response.max <= {value:?}"));
            deadlines[process] = Some(deadlines[process].map_or(value, |known: f64| known.min(value)));
        }
    }
    Ok(deadlines)
}

/// The events along a chain, in order. `None` if it has parallel strands, or too many segments.
fn events_along<'a>(document: &Document<'a>, chain: &'a Tag) -> Loaded<Option<Vec<&'a Tag>>> {
    let mut events = Vec::new();
    let mut unread = vec![chain];
    for _ in 0..MOST_SEGMENTS {
        let Some(chain) = unread.pop() else { return Ok(Some(events)) };
        if chain.child("strands").is_some() || chain.get("itemType") == Some("parallel") {
            break;
        }
        let segments: Vec<_> = chain.all("segments").chain(chain.all("items")).collect();
        for segment in segments.iter().rev() {
            let referred = document.follow(segment, "eventChain", "eventChains")?;
            unread.extend(referred.or(segment.child("eventChain")));
        }
        if segments.is_empty() {
            for role in ["stimulus", "response"] {
                events.extend(document.follow(chain, role, "events")?);
            }
        }
    }
    Ok(None)
}

/// The processes that a chain's events belong to. `None` if one is unclear, or passes no data to the next.
fn processes_along(events: &[&Tag], processes: &[Process]) -> Option<Vec<usize>> {
    let mut stages = Vec::new();
    for event in events {
        match type_of(event) {
            "ProcessEvent" => stages.push(position_of(processes, reference(event, "entity"))?),
            "RunnableEvent" => {
                let runnable = reference(event, "entity")?;
                let callers: Vec<_> =
                    (0..processes.len()).filter(|&process| processes[process].calls(&runnable)).collect();
                let only_caller = if let [only] = callers[..] { Some(only) } else { None };
                stages.push(position_of(processes, reference(event, "process")).or(only_caller)?);
            }
            _ => stages.extend(position_of(processes, reference(event, "process"))),
        }
    }
    stages.dedup();
    let is_joined = stages.windows(2).all(|pair| processes[pair[0]].feeds(&processes[pair[1]]));
    (is_joined && !stages.is_empty()).then_some(stages)
}

pub fn add_chains(document: &Document, processes: &[Process], draft: &mut Draft) -> Loaded<()> {
    let mut names = FxHashMap::default();
    for &chain in document.all("eventChains") {
        let Some(stages) =
            events_along(document, chain)?.and_then(|events| processes_along(&events, processes))
        else {
            draft.leave_out(chain.line, "an event chain is not measured, since it is not a line of tasks that each pass data to the next");
            continue;
        };
        draft.leave_out(
            chain.line,
            "an event chain is measured from the start of its first task to the end of its last",
        );
        let name = draft.claim_name(name_of(chain));
        let make = draft.at(chain.line);
        draft.chains.extend(
            make.list(
                &name,
                stages.iter().map(|&stage| make.plain(&name, &*processes[stage].name)).collect(),
            ),
        );
        names.insert(name_of(chain), name);
    }
    for &constraint in document.all("timingConstraints") {
        let chain = reference(constraint, "scope").and_then(|name| names.get(&*name));
        let Some(chain) = chain.filter(|_| type_of(constraint) == "EventChainLatencyConstraint") else {
            draft.leave_out(constraint.line, format!("a `{}` is not checked", type_of(constraint)));
            continue;
        };
        let latency = if constraint.get("type") == Some("Age") { "age" } else { "reaction" };
        for (bound, condition) in [("maximum", "max <="), ("minimum", "min >=")] {
            if let Some(limit) = document.figure(constraint, bound)?.filter(|&limit| limit > 0.0) {
                require(draft, constraint, chain, format!("{chain}.{latency}.{condition} {limit:?}"));
            }
        }
    }
    Ok(())
}
