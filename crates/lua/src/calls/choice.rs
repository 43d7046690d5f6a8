//! `choose`, and the branches of a choice that are on ports.

use std::ffi::{CStr, c_int};

use anyhow::{Result, bail, ensure};
use tryst_common::value::Value;
use tryst_node::Choice;
use tryst_node::binding::{Kernel, Pid};

use super::fields::{BRANCH, Fields, is_open, read_policy, read_time, spread};
use super::operation::Operation;
use super::{proposal, resources, tasks};
use crate::vm::lazy;
use crate::vm::stack::Stack;

const EXAMPLE: &str = r#"as in choose{ {recv = "a"}, {send = "b", value = 1} }"#;

pub struct Choose;

impl Operation for Choose {
    const NAME: &str = "choose";
    const KEEPS_ARGUMENTS: bool = false;
    const CHANNEL_RESULT: c_int = 3;

    fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        ensure!(stack.is_table(1) && stack.top() == 1, "`choose` takes one table of branches, {EXAMPLE}");
        let Fields { slots: [timeout, policy, deadline], length } =
            spread(stack, 1, "a choice", ["timeout", "policy", "deadline"])?;
        let mut choice = Choice::new()
            .timeout(read_time(stack, timeout, "`timeout`")?)
            .policy(read_policy(stack, policy)?)
            .deadline(read_time(stack, deadline, "`deadline`")?);
        for position in 1..=length {
            stack.set_top(BRANCH - 1);
            stack.raw_get_at(1, position);
            ensure!(stack.is_table(BRANCH), "branch {position} must be a table, {EXAMPLE}");
            lazy::complete(stack, BRANCH)?;
            choice = add_branch(stack, choice, position)?;
        }
        kernel.choose(pid, &mut choice)
    }

    /// Returns nil on a timeout. Otherwise: the branch, the value, and the channel's number or the partner's name.
    fn finish(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<c_int> {
        stack.set_top(0);
        let Some(chosen) = kernel.take_chosen(pid) else {
            stack.push_nil();
            return Ok(1);
        };
        stack.push_integer(chosen.branch as i64 + 1);
        stack.push(&chosen.value)?;
        match chosen.partner {
            Some(partner) => stack.push_bytes(partner.as_bytes()),
            None => stack.push_integer(chosen.channel as i64),
        }
        Ok(3)
    }
}

/// Tells the sort of a branch by its keys.
#[inline]
fn add_branch<'a>(stack: Stack<'a>, choice: Choice<'a>, position: i64) -> Result<Choice<'a>> {
    let has = |key: &CStr| {
        let is_there = stack.raw_get_field(BRANCH, key);
        stack.pop(1);
        is_there
    };
    if !has(c"recv") && !has(c"send") {
        if has(c"event") {
            return proposal::add_branch(stack, choice);
        } else if has(c"wait") {
            return tasks::add_branch(stack, choice);
        } else if has(c"acquire") || has(c"put") || has(c"get") {
            return resources::add_branch(stack, choice);
        }
    }
    add_port_branch(stack, choice, position)
}

#[inline]
fn add_port_branch<'a>(stack: Stack<'a>, choice: Choice<'a>, position: i64) -> Result<Choice<'a>> {
    let keys = ["recv", "send", "value", "when", "all", "values", "reserve"];
    let Fields { slots: [recv, send, value, when, all, values, reserve], length } =
        spread(stack, BRANCH, "a branch", keys)?;
    let is_given = |slot| !stack.is_absent(slot);
    ensure!(
        is_given(recv) != is_given(send) && length == 0,
        "branch {position} must have one of `recv`, `send`, `event`, `wait`, `acquire`, `put` and `get`, {EXAMPLE}"
    );
    let guard = is_open(stack, when);
    let port = |slot| stack.text(slot, "a branch's `recv` or `send`");
    // A closed branch sends nothing, so its value need not be one that can be sent.
    let sent = |slot| if guard { stack.value(slot) } else { Ok(Value::Nil) };
    let is_multiway = stack.is_true(all);
    let choice = match (is_given(send), is_given(values), is_given(reserve)) {
        (false, false, false) if is_multiway => choice.recv_all(port(recv)?),
        (false, false, false) => choice.recv(port(recv)?),
        (false, false, true) if !is_multiway => {
            choice.recv_reserving(port(recv)?, stack.text(reserve, "`reserve`")?)
        }
        (true, false, false) if is_multiway => choice.send_all(port(send)?, sent(value)?),
        (true, false, false) => choice.send(port(send)?, sent(value)?),
        (true, true, false) => choice.send_each(port(send)?, sent(values)?),
        _ => bail!(
            "in branch {position}, `values` goes only with `send`, and `reserve` only with a `recv` without `all`"
        ),
    };
    Ok(choice.when(guard))
}
