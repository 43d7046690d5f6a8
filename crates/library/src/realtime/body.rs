//! Reads the `steps` of a task, and works out which of them one job takes.

use anyhow::{Context, Result, bail, ensure};
use tryst_node::api::{FromValue, Params, Random, Value};

use super::cost::{Case, Cost};
use crate::numbers::non_negative;

/// The key that says what a step does, and the other keys that go with it. Any step may also have a `name`.
const VERBS: [(&str, &[&str]); 14] = [
    ("compute", &["on"]),
    ("read", &["stall", "on"]),
    ("write", &["stall", "on"]),
    ("lock", &[]),
    ("unlock", &[]),
    ("wait", &["any", "spin"]),
    ("set", &[]),
    ("clear", &[]),
    ("activate", &[]),
    ("send", &[]),
    ("offload", &["time", "spin"]),
    ("yield", &[]),
    ("either", &[]),
    ("every", &["first", "steps"]),
];

/// An actor that a step names.
#[derive(Clone)]
pub struct Peer {
    /// The actor's name, as the step gives it.
    pub name: String,
    /// What the task calls its port to that actor, or the event that takes or uses it.
    pub handle: String,
}

impl Peer {
    pub(super) fn new(verb: &str, name: &str) -> Self {
        Self { name: name.to_owned(), handle: format!("{verb}-{}", name.replace(['[', ']', '.'], "_")) }
    }
}

/// One thing that a job does.
pub enum Action {
    /// Works on its core.
    Compute(Cost),
    /// Reads or writes a label.
    Access {
        /// The label, with the port to it.
        label: Peer,
        /// The event that uses the label's memory, if it has one.
        memory_event: String,
        /// Whether it writes.
        is_write: bool,
        /// How long the core stalls for it, beside any time at a memory.
        stall: Option<Cost>,
    },
    /// Takes a lock.
    Lock(Peer),
    /// Releases a lock.
    Unlock(Peer),
    /// Waits until events of its own are set.
    Wait {
        /// Their names.
        events: Vec<String>,
        /// Whether one of them is enough.
        is_any: bool,
        /// Whether it keeps its core meanwhile.
        spins: bool,
    },
    /// Sets a task's event.
    Set(Peer, String),
    /// Clears events of its own.
    Clear(Vec<String>),
    /// Releases a job of another task, or of a frame.
    Activate(Peer),
    /// Has another processor work, and waits for that.
    Offload {
        /// That processor, with the event that is its job.
        to: Peer,
        /// The work.
        cost: Cost,
        /// Whether it keeps its own core meanwhile.
        spins: bool,
    },
    /// Lets more urgent jobs go first.
    Yield,
}

/// An entry of a task's `steps`.
pub enum BodyStep {
    /// Every job does this.
    Do(Action),
    /// Each job takes one of these lists of steps, with a chance in proportion to its weight.
    Either(Vec<(f64, Vec<BodyStep>)>),
    /// Only some jobs take these steps.
    Every {
        /// One in so many jobs does.
        jobs: u64,
        /// The number of the first that does, counted from 0.
        first: u64,
        /// The steps.
        steps: Vec<BodyStep>,
    },
}

/// The settings of a task that apply to each of its steps.
#[derive(Clone, Copy)]
pub(super) struct BodyReader {
    pub case: Case,
    pub has_stalls: bool,
}

/// Reads a name, or a list of names.
pub(super) fn names(params: &Params, key: &str) -> Result<Vec<String>> {
    match params.get::<Value>(key)? {
        Some(Value::Table(_)) => params.require(key),
        _ => Ok(params.get(key)?.into_iter().collect()),
    }
}

impl BodyReader {
    /// Reads a list of steps, which must release each lock that it takes. `held` are the locks held around it.
    pub fn read_list(self, steps: &[Value], held: &[String]) -> Result<Vec<BodyStep>> {
        let mut own_locks = Vec::new();
        let mut body = Vec::new();
        for (number, step) in (1..).zip(steps) {
            let all_held = [held, &own_locks].concat();
            let step = self.read_step(step, &all_held).with_context(|| format!("step {number}"))?;
            match &step {
                BodyStep::Do(Action::Lock(Peer { name, .. })) => {
                    ensure!(!all_held.contains(name), "step {number}: it holds `{name}` already");
                    own_locks.push(name.clone());
                }
                BodyStep::Do(Action::Unlock(Peer { name, .. })) => {
                    ensure!(
                        own_locks.contains(name),
                        "step {number}: no step before it in its list locks `{name}`"
                    );
                    own_locks.retain(|lock| lock != name);
                }
                _ => {}
            }
            body.push(step);
        }
        match own_locks.first() {
            Some(name) => bail!("`{name}` is never released; add {{ unlock = \"{name}\" }} to the same list"),
            None => Ok(body),
        }
    }

    fn read_step(self, step: &Value, held: &[String]) -> Result<BodyStep> {
        let has = |key: &str| step.get(key).is_some();
        // A cost for each processor needs no `compute` beside it.
        let found = VERBS.iter().find(|(verb, _)| has(verb)).or(has("on").then_some(&VERBS[0]));
        let Some(&(verb, options)) = found else {
            Params::of_table(step, &VERBS.map(|(verb, _)| verb))?;
            bail!("a step must say what it does, as in {{ compute = 2 }}");
        };
        let step = Params::of_table(step, &[&[verb, "name"], options].concat())?;
        let peer = |handle| Ok::<_, anyhow::Error>(Peer::new(handle, &step.require::<String>(verb)?));
        let flag = |name| step.get::<bool>(name).map(Option::unwrap_or_default);
        let action = match verb {
            "compute" => Action::Compute(Cost::read(&step, verb, self.case)?),
            "read" | "write" => {
                let is_write = verb == "write";
                let stall = Some(Cost::read(&step, "stall", self.case)?);
                Action::Access {
                    label: peer(if is_write { "to" } else { "from" })?,
                    memory_event: peer(verb)?.handle,
                    is_write,
                    stall: stall.filter(|stall| self.has_stalls && !stall.is_empty()),
                }
            }
            "lock" => Action::Lock(peer(verb)?),
            "unlock" => Action::Unlock(peer(verb)?),
            "wait" => {
                Action::Wait { events: names(&step, verb)?, is_any: flag("any")?, spins: flag("spin")? }
            }
            "set" => {
                let target: String = step.require(verb)?;
                let (task, event) =
                    target.rsplit_once('.').context("name the task and its event, as in \"logger.ready\"")?;
                Action::Set(Peer::new(verb, task), event.to_owned())
            }
            "clear" => Action::Clear(names(&step, verb)?),
            "activate" | "send" => Action::Activate(peer("activate")?),
            "offload" => {
                let cost = Cost::read(&step, "time", self.case)?;
                ensure!(!cost.is_empty(), "`offload` needs a `time`");
                Action::Offload { to: peer(verb)?, cost, spins: flag("spin")? }
            }
            "yield" => {
                ensure!(flag(verb)?, "write {{ yield = true }}, or leave the step out");
                Action::Yield
            }
            "either" => return self.read_branches(&step.require::<Vec<Value>>(verb)?, held),
            _ => {
                let (jobs, first) = (step.require(verb)?, step.get("first")?.unwrap_or(0));
                ensure!(jobs > 0, "`every` must be 1 or more");
                let steps = self.read_list(&step.require::<Vec<Value>>("steps")?, held)?;
                return Ok(BodyStep::Every { jobs, first, steps });
            }
        };
        Ok(BodyStep::Do(action))
    }

    fn read_branches(self, branches: &[Value], held: &[String]) -> Result<BodyStep> {
        let read_branch = |branch: &Value| {
            let branch = Params::of_table(branch, &["weight", "steps", "name"])?;
            let steps =
                branch.get::<Value>("steps")?.map_or(Ok(Vec::new()), |steps| Vec::from_value(&steps))?;
            anyhow::Ok((non_negative(&branch, "weight")?.unwrap_or(1.0), self.read_list(&steps, held)?))
        };
        let mut read = Vec::new();
        for (number, branch) in (1..).zip(branches) {
            read.push(read_branch(branch).with_context(|| format!("branch {number}"))?);
        }
        read.retain(|&(weight, _)| weight > 0.0);
        ensure!(!read.is_empty(), "`either` needs a branch with a weight above 0");
        Ok(BodyStep::Either(read))
    }
}

/// Every action that some job may take.
pub(super) fn all_actions(body: &[BodyStep]) -> Vec<&Action> {
    let mut actions = Vec::new();
    for step in body {
        match step {
            BodyStep::Do(action) => actions.push(action),
            BodyStep::Either(branches) => {
                actions.extend(branches.iter().flat_map(|(_, steps)| all_actions(steps)))
            }
            BodyStep::Every { steps, .. } => actions.extend(all_actions(steps)),
        }
    }
    actions
}

/// Adds to `plan` the actions of the job with this number.
pub(super) fn plan_job<'a>(
    body: &'a [BodyStep],
    number: u64,
    random: &mut Random,
    plan: &mut Vec<&'a Action>,
) {
    for step in body {
        match step {
            BodyStep::Do(action) => plan.push(action),
            BodyStep::Either(branches) => {
                let mut left = random.uniform(0.0, branches.iter().map(|(weight, _)| weight).sum());
                let drawn = branches.iter().find(|(weight, _)| {
                    left -= weight;
                    left < 0.0
                });
                if let Some((_, steps)) = drawn.or(branches.last()) {
                    plan_job(steps, number, random, plan);
                }
            }
            BodyStep::Every { jobs, first, steps } => {
                if number.checked_sub(*first).is_some_and(|since| since.is_multiple_of(*jobs)) {
                    plan_job(steps, number, random, plan);
                }
            }
        }
    }
}
