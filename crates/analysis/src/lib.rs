//! Worst-case response times: the longest that any job of a task can take, whatever the phasing and the costs.
//!
//! It reads the same [`Model`] that a run simulates. Start with [`analyse`].
//!
//! | module | job |
//! |---|---|
//! | `system` | the tasks and cores, as the analysis sees them |
//! | `read` | makes that from a model, and notes what it cannot bound |
//! | `arrivals` | how many jobs can be released in a stretch of time |
//! | `blocking` | how long less urgent tasks can hold up a job |
//! | `response` | the busy-window equations, for fixed priorities and for EDF |
//! | `propagation` | repeats those until the jitter that tasks pass on has settled |
//! | `chains` | the bounds on data age and reaction time |
//!
//! All times inside are in ticks. Costs are rounded up and periods down, so rounding cannot lower a bound.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod arrivals;
mod blocking;
mod chains;
mod propagation;
mod read;
mod response;
mod system;

use tryst_common::model::Model;

use self::response::Effort;

/// The bounds of a model. Its times are in the model's unit.
pub struct Analysis {
    /// Each task and frame, and then each group of other actors that is mapped to a resource.
    pub tasks: Vec<TaskBound>,
    /// Each of the model's chains.
    pub chains: Vec<ChainBound>,
}

/// What is known of one task.
pub struct TaskBound {
    /// The actor's name.
    pub name: String,
    /// The processor or bus that it is mapped to, or the first of several.
    pub resource: Option<String>,
    /// How long after its release a job should have ended.
    pub deadline: Option<f64>,
    /// The longest time from a job's release to its end, or why there is no bound.
    pub response: Result<f64, String>,
}

/// What is known of one chain.
pub struct ChainBound {
    /// Its name in `[chains]`.
    pub name: String,
    /// The greatest data age and the longest reaction time, or why there are no bounds.
    pub age_and_reaction: Result<[f64; 2], String>,
}

/// Bounds a model's tasks and chains. `effort` limits the terms that are added up, of which a core does about 10^8
/// in a second. What is left over then gets no bound.
pub fn analyse(model: &Model, effort: u64) -> Analysis {
    let system = read::system_of(model);
    let bounds = propagation::solve(&system, &mut Effort::new(effort));
    let time = |ticks: i128| model.resolution.time(ticks.try_into().unwrap_or(u64::MAX));
    let tasks = system.tasks.iter().zip(&bounds.responses).map(|(task, response)| TaskBound {
        name: task.name.clone(),
        resource: task.resource.map(|resource| model.name(resource)),
        deadline: task.deadline.map(time),
        response: response.clone().map(time),
    });
    let chains = model.chains.iter().map(|chain| ChainBound {
        name: chain.name.clone(),
        age_and_reaction: chains::bound(model, &system, &bounds, chain).map(|latencies| latencies.map(time)),
    });
    Analysis { tasks: tasks.collect(), chains: chains.collect() }
}
