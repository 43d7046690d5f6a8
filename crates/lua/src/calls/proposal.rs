//! `propose`, and the branches of a choice that are events.

use std::ffi::c_int;

use anyhow::{Result, ensure};
use tryst_common::value::Value;
use tryst_node::binding::{Kernel, Pid};
use tryst_node::{Choice, Notified, Proposal};

use super::fields::{BRANCH, Fields, is_open, read_policy, read_time, spread};
use super::operation::Operation;
use crate::vm::stack::Stack;

const EVENT: &str = "an event's name";

/// The options that a proposal may give all its events, and that an event may give itself.
#[derive(Clone, Default)]
struct EventOptions<'a> {
    after: f64,
    mapped: bool,
    with: Option<&'a str>,
    serves: bool,
    terms: Value,
}

impl<'a> EventOptions<'a> {
    /// These options, with those in the slots in their place where given.
    fn overridden(&self, stack: Stack<'a>, [after, mapped, with, serves, terms]: [c_int; 5]) -> Result<Self> {
        let read_terms = || {
            ensure!(stack.is_table(terms), stack.mistyped(terms, "`terms`", "a table"));
            stack.value(terms)
        };
        Ok(Self {
            after: stack.number_or(after, "`after`", self.after)?,
            mapped: stack.flag(mapped).unwrap_or(self.mapped),
            with: stack.optional(with, || stack.text(with, "`with`"))?.or(self.with),
            serves: stack.flag(serves).unwrap_or(self.serves),
            terms: stack.optional(terms, read_terms)?.unwrap_or_else(|| self.terms.clone()),
        })
    }

    fn add_event(self, proposal: Proposal<'a>, name: &'a str) -> Proposal<'a> {
        proposal
            .event(name)
            .after(self.after)
            .mapped(self.mapped)
            .with(self.with)
            .serves(self.serves)
            .terms(self.terms)
    }
}

/// Adds the `{ event = ... }` in the slot [`BRANCH`] to a choice.
pub fn add_branch<'a>(stack: Stack<'a>, choice: Choice<'a>) -> Result<Choice<'a>> {
    let keys = ["event", "value", "when", "after", "mapped", "with", "serves", "terms"];
    let Fields { slots: [event, value, when, options @ ..], .. } = spread(stack, BRANCH, "a branch", keys)?;
    let options = EventOptions::default().overridden(stack, options)?;
    let proposal = options.add_event(Proposal::new(), stack.text(event, "`event`")?);
    Ok(choice.event(proposal.value(stack.value(value)?)).when(is_open(stack, when)))
}

/// Reads the table in slot 1, and also says whether it allows `several` events to be notified.
fn read_proposal(stack: Stack<'_>) -> Result<(Proposal<'_>, bool)> {
    let keys = ["value", "timeout", "several", "policy", "after", "mapped", "with", "serves", "terms"];
    let Fields { slots: [value, timeout, several, policy, options @ ..], length } =
        spread(stack, 1, "a proposal", keys)?;
    let is_several = stack.is_true(several);
    let mut proposal = Proposal::new()
        .value(stack.value(value)?)
        .timeout(read_time(stack, timeout, "`timeout`")?)
        .several(is_several)
        .policy(read_policy(stack, policy)?);
    let common = EventOptions::default().overridden(stack, options)?;
    for position in 1..=length {
        stack.set_top(1);
        stack.raw_get_at(1, position);
        let options = if stack.is_table(2) {
            let own = spread(stack, 2, "an event", ["after", "mapped", "with", "serves", "terms"])?;
            ensure!(own.length == 1, r#"an event's table needs one name, as in {{ "e", after = 2 }}"#);
            stack.raw_get_at(2, 1);
            common.overridden(stack, own.slots)?
        } else {
            common.clone()
        };
        proposal = options.add_event(proposal, stack.text(-1, EVENT)?);
    }
    Ok((proposal, is_several))
}

pub struct Propose;

impl Operation for Propose {
    const NAME: &str = "propose";

    /// It leaves one value on the stack for `finish`: whether several events may be notified.
    fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        ensure!(
            stack.top() <= 1,
            r#"`propose` takes a name or one table, as in propose{{ "e", value = 1 }}"#
        );
        let (proposal, is_several) = if stack.is_table(1) {
            read_proposal(stack)?
        } else {
            (Proposal::new().event(stack.text(1, EVENT)?), false)
        };
        kernel.propose(pid, proposal)?;
        stack.set_top(0);
        stack.push_bool(is_several);
        Ok(())
    }

    /// Returns nil on a timeout. Otherwise: the event, and its partner's value, name and terms. With `several`, each
    /// of the four is a list.
    fn finish(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<c_int> {
        let mut notified = kernel.take_notified(pid).peekable();
        let Some(first) = notified.peek() else {
            stack.push_nil();
            return Ok(1);
        };
        if stack.is_true(1) {
            push_lists(stack, &notified.collect::<Vec<_>>())?;
        } else {
            stack.push_bytes(first.event.as_bytes());
            stack.push(&first.value)?;
            match &first.partner {
                Some(actor) => stack.push_bytes(actor.as_bytes()),
                None => stack.push_nil(),
            }
            stack.push(&first.terms)?;
        }
        Ok(4)
    }
}

fn push_lists(stack: Stack, notified: &[Notified]) -> Result<()> {
    let push_list = |item: fn(&Notified) -> Value| stack.push(&Value::list(notified.iter().map(item)));
    push_list(|one| (*one.event).into())?;
    push_list(|one| one.value.clone())?;
    push_list(|one| one.partner.as_deref().map_or(Value::Nil, Value::from))?;
    push_list(|one| one.terms.clone())
}
