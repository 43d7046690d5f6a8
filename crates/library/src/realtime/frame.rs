//! The kind `frame`: a message on a bus, with a mailbox in front of it.

use std::rc::Rc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_node::api::{
    Actor, FIRE_BEGIN, FIRE_END, FindNeighbour, Kind, Link, ParamError, Params, Proposal, Term, Terms, Value,
};

use super::activation::Activation;
use super::backlog::Job;
use super::backlog::{Backlog, Ending};
use super::body::{Peer, names};
use super::task::find_kind;
use crate::numbers::non_negative;

pub(crate) fn frame() -> Kind {
    Kind::configured_shared("frame", |params| FrameSpec::read(&params.own()), run)
        .inputs(&["in?"])
        .outputs(&["out?"])
        .params(&Activation::PARAMS)
        .params(&["id", "size", "extended", "fd", "brs", "priority", "reads", "to", "record"])
        .events(&[FIRE_BEGIN, FIRE_END])
        .links(links)
        .saves_state()
.about("A message on the bus that it is mapped to. It is sent periodically, or for each value that it gets.")
}

/// The parameters of a `frame`.
pub struct FrameSpec {
    /// When it is sent.
    pub activation: Activation,
    /// What it tells its bus: `size`, `priority`, and for CAN `id`, `extended`, `fd` and `brs`.
    pub terms: Vec<(&'static str, Value)>,
    /// The label whose value it carries when its period releases it.
    reads: Option<Peer>,
    /// The tasks that it activates and the labels that it writes, as it arrives.
    to: Vec<Peer>,
    records: bool,
}

impl FrameSpec {
    /// Reads an actor's own parameters.
    pub fn read(params: &Params) -> Result<Self> {
        let id = params.get::<u64>("id")?.map(|id| id as f64);
        // On any other bus than CAN, the lower identifier still goes first.
        let priority = params.get("priority")?.or(id.map(|id| -id));
        let mut terms = Vec::new();
        for (name, figure) in [("id", id), ("size", non_negative(params, "size")?), ("priority", priority)] {
            terms.extend(figure.map(|figure| (name, Value::from(figure))));
        }
        for name in ["extended", "fd", "brs"] {
            terms.extend(params.get::<bool>(name)?.map(|flag| (name, Value::from(flag))));
        }
        let activation = Activation::read(params)?;
        let reads = params.get::<String>("reads")?.map(|label| Peer::new("from", &label));
        ensure!(
            reads.is_none() || activation.period.is_some(),
            ParamError::new("reads", "it goes with a `period`")
        );
        let mut to = names(params, "to")?;
        to.sort();
        to.dedup();
        let to = to.iter().map(|name| Peer::new("to", name)).collect();
        Ok(Self { activation, terms, reads, to, records: params.get("record")?.unwrap_or(false) })
    }
}

fn links(params: &Params, find: FindNeighbour) -> Result<Vec<Link>> {
    let spec = FrameSpec::read(&params.own())?;
    let mut links = vec![Link::TaskRow { deadline: spec.activation.deadline }];
    if let Some(Peer { name, handle }) = spec.reads {
        find_kind(find, &name, &["label"])?;
        links.push(Link::Receive { port: handle, from: name, output: "read" });
    }
    for Peer { name, handle } in spec.to {
        let is_label = find(&name)?.kind.as_deref() == Some("label");
        let input = if is_label { "write" } else { "in" };
        links.push(Link::Send { port: handle, to: name, input, is_buffered: !is_label });
    }
    Ok(links)
}

/// How far a frame has come with its present job.
#[derive(Default, Serialize, Deserialize)]
struct Carrying {
    job: Option<Job>,
    value: Value,
    /// Once it has crossed its bus: how many of its receivers have it.
    delivered: Option<usize>,
    has_output: bool,
}

async fn run(mut actor: Actor, spec: Rc<FrameSpec>) -> Result<()> {
    let (releases, state) = actor.restored()?.unzip();
    let mut state = state.unwrap_or(Carrying { has_output: actor.width("out") > 0, ..Carrying::default() });
    let mut backlog = Backlog::start(actor, &spec.activation, false, releases)?;
    while let Err(error) = carry(&mut backlog, &spec, &mut state).await {
        backlog.save(error, &state)?;
    }
    Ok(())
}

async fn carry(backlog: &mut Backlog, spec: &FrameSpec, state: &mut Carrying) -> Result<()> {
    let mut own_terms = Terms::new();
    for (name, value) in &spec.terms {
        own_terms.insert(name, value.clone());
    }
    loop {
        if state.job.is_none() {
            let Some(job) = backlog.next_job().await? else { return Ok(()) };
            state.value = value_of(&mut backlog.actor, spec, &job).await?;
            state.job = Some(job);
        }
        if let (Some(job), None) = (&state.job, state.delivered) {
            let time_left = job.due.map(|due| backlog.actor.to_duration(due - backlog.now()));
            let terms = own_terms.clone().with(Term::Deadline, time_left);
            let begin = Proposal::from(FIRE_BEGIN)
                .figures(terms)
                .value(state.value.clone())
                .released(job.released as u64);
            backlog.actor.run_job(begin).await?;
            backlog.finish(job, Ending::Done)?;
            if spec.records {
                let response = backlog.actor.to_duration(backlog.now() - job.released);
                backlog.actor.record("response", response).await?;
            }
        }
        let ports = spec.to.iter().map(|peer| &*peer.handle).chain(state.has_output.then_some("out"));
        for (position, port) in ports.enumerate().skip(state.delivered.unwrap_or(0)) {
            state.delivered = Some(position);
            backlog.actor.send(port, state.value.clone()).await?;
        }
        state.job = None;
        state.delivered = None;
    }
}

/// What a job carries.
async fn value_of(actor: &mut Actor, spec: &FrameSpec, job: &Job) -> Result<Value> {
    let Some(label) = spec.reads.as_ref().filter(|_| job.message.is_nil()) else {
        return Ok(job.message.clone());
    };
    // A label answers within the present time, unless it has been removed.
    let _unsaved = actor.unsaved();
    // A write at this very time is in time.
    actor.wait_for_deadlock().await?;
    actor.recv(&label.handle).await
}
