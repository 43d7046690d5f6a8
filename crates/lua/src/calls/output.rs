//! `record`, and the calls that add to statistics.

use std::ffi::c_int;

use anyhow::Result;
use tryst_node::binding::{Kernel, Pid};

use super::operation::{Operation, Suspension};
use crate::runtime::script::running;
use crate::vm::stack::Stack;

const STATISTIC: &str = "a statistic's name";

pub struct Record;

impl Operation for Record {
    const NAME: &str = "record";
    const SUSPENSION: Suspension = Suspension::Never;

    fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        kernel.record(pid, stack.text(1, "a record's name")?, stack.value(2)?)
    }
}

pub fn observe(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = running(stack).kernel();
    kernel.observe(pid, stack.text(1, STATISTIC)?, stack.number(2, "a sample")?)?;
    Ok(0)
}

pub fn observe_open(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = running(stack).kernel();
    kernel.observe_open(pid, stack.text(1, STATISTIC)?, stack.number(2, "an age")?)?;
    Ok(0)
}

pub fn level(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = running(stack).kernel();
    kernel.level(pid, stack.text(1, STATISTIC)?, stack.number(2, "a level")?)?;
    Ok(0)
}

pub fn spend(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = running(stack).kernel();
    kernel.spend(pid, stack.text(1, STATISTIC)?, stack.number(2, "an amount")?)?;
    Ok(0)
}
