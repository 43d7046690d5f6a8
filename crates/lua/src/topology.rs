//! The calls that change the topology.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use tryst_common::model::ChannelKind;
use tryst_common::value::Value;
use tryst_common::wire::Change;
use tryst_node::kernel::{Connection, Kernel, Pid};

use super::calls::{Nature, Operation};
use super::requests::{Fields, spread};
use super::stack::Stack;

unsafe fn ends(stack: Stack) -> Result<(String, String)> {
    Ok((stack.text(1, "a channel's `from`")?.to_owned(), stack.text(2, "a channel's `to`")?.to_owned()))
}

macro_rules! change {
    ($operation:ident, $name:literal, $read:expr) => {
        pub struct $operation;

        impl Operation for $operation {
            const NAME: &str = $name;
            const NATURE: Nature = Nature::Immediate;

            unsafe fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
                let read: unsafe fn(Stack, &mut Kernel) -> Result<Change> = $read;
                let change = read(stack, kernel)?;
                kernel.queue_change(pid, change, stack.location())
            }
        }
    };
}

change!(Create, "create", create);
change!(Remove, "remove", |stack, _| Ok(Change::Remove {
    name: stack.text(1, "an actor's name")?.to_owned()
}));
change!(Connect, "connect", connect);
change!(Disconnect, "disconnect", |stack, _| ends(stack).map(|(from, to)| Change::Disconnect { from, to }));

unsafe fn create(stack: Stack, _: &mut Kernel) -> Result<Change> {
    let params = match stack.value(2)? {
        Value::Nil => Arc::default(),
        Value::Table(params) => params,
        _ => return Err(stack.mistyped(2, "an actor's parameters", "a table")),
    };
    Ok(Change::Create { name: stack.text(1, "an actor's name")?.to_owned(), params })
}

unsafe fn connect(stack: Stack, kernel: &mut Kernel) -> Result<Change> {
    let (from, to) = ends(stack)?;
    if stack.is_absent(3) {
        return Ok(Change::Connect { from, to, kind: ChannelKind::Rendezvous });
    } else if !stack.is_table(3) {
        return Err(stack.mistyped(3, "what follows a channel's ends", "a table such as { capacity = 1 }"));
    }
    let Fields { slots: [capacity, latency], .. } = spread(stack, 3, "a channel", ["capacity", "latency"])?;
    let kind = match (stack.is_absent(capacity), stack.is_absent(latency)) {
        (_, true) => ChannelKind::holding(stack.number_or(capacity, "`capacity`", 0.0)?)
            .ok_or_else(|| anyhow!("`capacity` must be a whole number or math.huge"))?,
        (true, false) => kernel.channel_kind(Connection::Link(stack.number(latency, "`latency`")?))?,
        (false, false) => bail!("a channel with `latency` is never full, so it has no `capacity`; drop one"),
    };
    Ok(Change::Connect { from, to, kind })
}
