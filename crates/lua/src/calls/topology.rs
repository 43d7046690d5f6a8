//! The calls that change the topology: `create`, `remove`, `connect` and `disconnect`.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use tryst_common::model::ChannelKind;
use tryst_common::value::Value;
use tryst_common::wire::Change;
use tryst_node::Connection;
use tryst_node::binding::{Kernel, Pid};

use super::fields::{Fields, spread};
use super::operation::{Operation, Suspension};
use crate::vm::stack::Stack;

/// Defines an operation that queues the change that `$read` makes of the arguments.
macro_rules! change {
    ($operation:ident, $name:literal, $read:ident) => {
        pub struct $operation;

        impl Operation for $operation {
            const NAME: &str = $name;
            const SUSPENSION: Suspension = Suspension::Never;

            fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
                let change = $read(stack, kernel)?;
                kernel.queue_change(pid, change, stack.thread().location())
            }
        }
    };
}

change!(Create, "create", read_create);
change!(Remove, "remove", read_remove);
change!(Connect, "connect", read_connect);
change!(Disconnect, "disconnect", read_disconnect);

fn read_create(stack: Stack, _: &mut Kernel) -> Result<Change> {
    let params = match stack.value(2)? {
        Value::Nil => Arc::default(),
        Value::Table(params) => params,
        _ => return Err(stack.mistyped(2, "an actor's parameters", "a table")),
    };
    Ok(Change::Create { name: stack.text(1, "an actor's name")?.to_owned(), params })
}

fn read_remove(stack: Stack, _: &mut Kernel) -> Result<Change> {
    Ok(Change::Remove { name: stack.text(1, "an actor's name")?.to_owned() })
}

fn read_connect(stack: Stack, kernel: &mut Kernel) -> Result<Change> {
    let (from, to) = read_ends(stack)?;
    if stack.is_absent(3) {
        return Ok(Change::Connect { from, to, kind: ChannelKind::Rendezvous });
    }
    ensure!(
        stack.is_table(3),
        stack.mistyped(3, "what follows a channel's ends", "a table such as { capacity = 1 }")
    );
    let Fields { slots: [capacity, latency], .. } = spread(stack, 3, "a channel", ["capacity", "latency"])?;
    let kind = match (stack.is_absent(capacity), stack.is_absent(latency)) {
        (_, true) => ChannelKind::holding(stack.number_or(capacity, "`capacity`", 0.0)?)
            .ok_or_else(|| anyhow!("`capacity` must be a whole number or math.huge"))?,
        (true, false) => kernel.channel_kind(Connection::Link(stack.number(latency, "`latency`")?))?,
        (false, false) => bail!("a channel with `latency` is never full, so it has no `capacity`; drop one"),
    };
    Ok(Change::Connect { from, to, kind })
}

fn read_disconnect(stack: Stack, _: &mut Kernel) -> Result<Change> {
    let (from, to) = read_ends(stack)?;
    Ok(Change::Disconnect { from, to })
}

fn read_ends(stack: Stack) -> Result<(String, String)> {
    Ok((stack.text(1, "a channel's `from`")?.to_owned(), stack.text(2, "a channel's `to`")?.to_owned()))
}
