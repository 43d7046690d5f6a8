//! What tasks share: labels, which hold data, and locks.

use anyhow::{Result, ensure};
use tryst_node::api::Port;
use tryst_node::api::{Actor, CEILING, Choice, INHERIT, Kind, ParamError, Params, Policy, Value};

use crate::numbers::non_negative;

pub fn label() -> Kind {
    let read = |params: &Params| {
        LabelSpec::read(&params.own())?;
        params.own().get("initial").map(Option::unwrap_or_default)
    };
    Kind::configured("label", read, hold)
        .inputs(&["write?"])
        .outputs(&["read?"])
        .params(&["initial", "size", "memory"])
        .saves_state()
        .about("Holds the value that was last written, for any number of readers.")
}

/// What an access to a label costs.
pub(super) struct LabelSpec {
    pub size: f64,
    pub memory: Option<String>,
}

impl LabelSpec {
    pub fn read(params: &Params) -> Result<Self> {
        Ok(Self { size: non_negative(params, "size")?.unwrap_or(1.0), memory: params.get("memory")? })
    }
}

async fn hold(mut actor: Actor, initial: Value) -> Result<()> {
    let ports = [actor.optional_port("write"), actor.optional_port("read")];
    let (mut value, ports) = actor.restored()?.unwrap_or((initial, ports));
    while let Err(error) = serve(&mut actor, &mut value, ports).await {
        actor.save(error, &(&value, ports))?;
    }
    Ok(())
}

async fn serve(actor: &mut Actor, value: &mut Value, [writers, readers]: [Option<Port>; 2]) -> Result<()> {
    loop {
        let mut choice = Choice::new().policy(Policy::Priority);
        if let Some(writers) = writers {
            choice = choice.recv(writers);
        }
        if let Some(readers) = readers {
            choice = choice.send(readers, value.clone());
        }
        actor.idle();
        match actor.choose(choice).await? {
            Some(chosen) if writers.is_some() && chosen.branch == 0 => *value = chosen.value,
            Some(_) => {}
            None => return Ok(()),
        }
    }
}

/// The actor only names the lock and holds its parameters. An `exclusive:` line does the work.
pub fn lock() -> Kind {
    Kind::configured("lock", |params| protocol_of(&params.own()), async |_, _| Ok(()))
        .inputs(&[])
        .params(&["protocol", "ceiling"])
        .saves_state()
        .about("A lock for the steps of tasks, with priority inheritance or a ceiling.")
}

/// The attributes of a lock's `exclusive:` line.
pub(super) fn protocol_of(params: &Params) -> Result<Value> {
    let protocols = [("none", None), ("inheritance", Some(INHERIT)), ("ceiling", Some(CEILING))];
    let attribute = params.word("protocol", &protocols)?.flatten();
    let ceiling = params.get::<f64>("ceiling")?;
    ensure!(
        ceiling.is_none() || attribute == Some(CEILING),
        ParamError::new("ceiling", "it goes with `protocol = \"ceiling\"`")
    );
    let value = ceiling.map_or(Value::Bool(true), Value::Float);
    Ok(attribute.map_or(Value::Nil, |name| Value::table([(name, value)])))
}
