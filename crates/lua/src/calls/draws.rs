//! What a script leaves open for the explorer, and what it publishes for the model's properties.

use std::ffi::c_int;

use anyhow::{Result, ensure};
use tryst_node::binding::Kernel;

use super::operation::with_line;
use crate::vm::stack::Stack;

/// Returns one of its arguments.
pub fn either(stack: Stack) -> Result<c_int> {
    let describe = |picked: usize| {
        let slot = picked as c_int + 1;
        stack
            .value(slot)
            .map_or_else(|_| format!("option {slot}"), |value| format!("{:.80}", value.to_string()))
    };
    let picked = with_line(stack, |kernel, pid| kernel.either(pid, stack.top() as usize, describe))?;
    stack.push_copy(picked as c_int + 1);
    Ok(1)
}

pub fn maybe(stack: Stack) -> Result<c_int> {
    let chance = stack.number(1, "a chance")?;
    stack.push_bool(with_line(stack, |kernel, pid| kernel.maybe(pid, chance))?);
    Ok(1)
}

pub fn between(stack: Stack) -> Result<c_int> {
    let (low, high) = (stack.number(1, "the shortest duration")?, stack.number(2, "the longest duration")?);
    stack.push_float(with_line(stack, |kernel, pid| kernel.between(pid, low, high))?);
    Ok(1)
}

pub fn publish(stack: Stack) -> Result<c_int> {
    ensure!(stack.top() == 2, "`publish` takes a name and a value, as in publish(\"state\", \"leader\")");
    let (name, value) = (stack.text(1, "a name")?, stack.value(2)?);
    with_line(stack, |kernel, pid| {
        kernel.publish(pid, name, value)?;
        // The node cannot send its output until the script yields, so an endless loop would pile it up.
        stack.heap().check_cap(kernel.unsent_output());
        Ok(0)
    })
}

pub fn progress(stack: Stack) -> Result<c_int> {
    with_line(stack, Kernel::progress);
    Ok(0)
}
