//! Reads the tables that `choose` and `propose` take. They are read raw, and stay on the stack,
//! so their strings can be borrowed.

use std::ffi::{CStr, c_int};

use anyhow::{Result, bail, ensure};
use mlua_sys::*;
use tryst_common::choice::Policy;
use tryst_common::mapping::Name;
use tryst_common::mistake;
use tryst_common::value::Value;
use tryst_node::FromValue;
use tryst_node::kernel::{Choice, Kernel, Notified, Pid, Proposal};

use super::calls::Operation;
use super::internals::tryst_had_guard;
use super::order::{Rank, rank};
use super::stack::Stack;
use super::tasks;

/// A table's named fields, each in a stack slot of its own, and the length of its list.
pub struct Fields<const N: usize> {
    pub slots: [c_int; N],
    pub length: i64,
}

pub unsafe fn spread<const N: usize>(
    stack: Stack,
    table: c_int,
    what: &str,
    keys: [&str; N],
) -> Result<Fields<N>> {
    stack.complete(table)?;
    stack.make_room(N as c_int + 8)?;
    let first = lua_gettop(*stack) + 1;
    lua_settop(*stack, first + N as c_int);
    let (mut listed, mut length, mut stray) = (0, 0, None);
    while lua_next(*stack, table) != 0 {
        let key = rank(stack, -2);
        match (key, keys.iter().position(|known| key == Rank::Text(known.as_bytes()))) {
            (_, Some(position)) => lua_copy(*stack, -1, first + position as c_int),
            (Rank::Natural(position @ 1..), _) => (listed, length) = (listed + 1, length.max(position)),
            _ => stray = stray.filter(|least| *least < key).or(Some(key)),
        }
        lua_pop(*stack, 1);
    }
    if let Some(Rank::Text(key)) = stray {
        let key = String::from_utf8_lossy(key);
        bail!("{what} has the unknown key `{key}`; {}", mistake::hint(&key, keys));
    }
    ensure!(stray.is_none() && listed == length, "{what} must list its items from 1, with no nil among them");
    Ok(Fields { slots: std::array::from_fn(|position| first + position as c_int), length })
}

pub unsafe fn optional<T>(
    stack: Stack,
    slot: c_int,
    read: impl FnOnce(c_int) -> Result<T>,
) -> Result<Option<T>> {
    (!stack.is_absent(slot)).then(|| read(slot)).transpose()
}

pub unsafe fn flag(stack: Stack, slot: c_int) -> Option<bool> {
    (!stack.is_absent(slot)).then(|| lua_toboolean(*stack, slot) != 0)
}

/// Whether the branch in slot 2 is open. A `when` that was given nil closes it, as nil is false everywhere in Lua.
pub unsafe fn is_open(stack: Stack, when: c_int) -> bool {
    flag(stack, when).unwrap_or_else(|| tryst_had_guard(lua_topointer(*stack, 2)) == 0)
}

unsafe fn read_policy(stack: Stack, slot: c_int) -> Result<Policy> {
    Ok(optional(stack, slot, |slot| Policy::from_value(&stack.value(slot)?))?.unwrap_or_default())
}

/// `timeout = math.huge` is as good as none.
pub unsafe fn read_time(stack: Stack, slot: c_int, what: &str) -> Result<Option<f64>> {
    Ok(optional(stack, slot, |slot| stack.number(slot, what))?.filter(|&timeout| timeout != f64::INFINITY))
}

pub struct Choose;

impl Operation for Choose {
    const NAME: &str = "choose";

    unsafe fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        const FORM: &str = r#"as in choose{ {recv = "a"}, {send = "b", value = 1} }"#;
        ensure!(stack.is_table(1) && lua_gettop(*stack) == 1, "`choose` takes one table of branches, {FORM}");
        let Fields { slots: [timeout, policy, deadline], length } =
            spread(stack, 1, "a choice", ["timeout", "policy", "deadline"])?;
        let mut choice = Choice::new()
            .timeout(read_time(stack, timeout, "`timeout`")?)
            .policy(read_policy(stack, policy)?);
        choice = choice.deadline(read_time(stack, deadline, "`deadline`")?);
        for position in 1..=length {
            lua_settop(*stack, 1);
            ensure!(
                lua_rawgeti(*stack, 1, position) == LUA_TTABLE,
                "branch {position} must be a table, {FORM}"
            );
            stack.complete(2)?;
            if let Some(add) = other_branch(stack) {
                choice = add(stack, choice)?;
                continue;
            }
            let keys = ["recv", "send", "value", "when", "all", "values", "reserve"];
            let Fields { slots: [recv, send, value, when, all, values, reserve], length } =
                spread(stack, 2, "a branch", keys)?;
            let (guard, all) = (is_open(stack, when), flag(stack, all).unwrap_or(false));
            let sent = |slot| if guard { stack.value(slot) } else { Ok(Value::Nil) };
            let port =
                stack.text(if stack.is_absent(send) { recv } else { send }, "a branch's `recv` or `send`");
            choice = match ([recv, send, values, reserve].map(|slot| !stack.is_absent(slot)), all, length) {
                ([true, false, false, false], false, 0) => choice.recv(port?),
                ([true, false, false, false], true, 0) => choice.recv_all(port?),
                ([true, false, false, true], false, 0) => choice.recv_reserving(port?, stack.text(reserve, "`reserve`")?),
                ([false, true, false, false], false, 0) => choice.send(port?, sent(value)?),
                ([false, true, false, false], true, 0) => choice.send_all(port?, sent(value)?),
                ([false, true, true, false], _, 0) => choice.send_each(port?, sent(values)?),
                ([true, false, ..] | [false, true, ..], _, 0) => {
                    bail!("in branch {position}, `values` goes only with `send`, and `reserve` only with a `recv` without `all`")
                }
                _ => bail!("branch {position} must have one of `recv`, `send`, `event`, `wait`, `acquire`, `put` and `get`, {FORM}"),
            }
            .when(guard);
        }
        kernel.choose(pid, &mut choice)
    }

    unsafe fn finish(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<c_int> {
        lua_settop(*stack, 0);
        let Some(chosen) = kernel.take_chosen(pid) else { return stack.push(&Value::Nil).map(|()| 1) };
        lua_pushinteger(*stack, chosen.branch as i64 + 1);
        stack.push(&chosen.value)?;
        match chosen.partner {
            Some(partner) => stack.push_bytes(partner.as_bytes()),
            None => lua_pushinteger(*stack, chosen.channel as i64),
        }
        Ok(3)
    }
}

type AddBranch = for<'a> unsafe fn(Stack, Choice<'a>) -> Result<Choice<'a>>;

/// How to read the branch in slot 2, if it is not on a port.
unsafe fn other_branch(stack: Stack) -> Option<AddBranch> {
    let has = |key: &CStr| {
        lua_pushstring(*stack, key.as_ptr());
        let is_there = lua_rawget(*stack, 2) != LUA_TNIL;
        lua_settop(*stack, 2);
        is_there
    };
    let sorts: [(_, Option<AddBranch>); 7] = [
        (c"recv", None),
        (c"send", None),
        (c"event", Some(event_branch)),
        (c"wait", Some(tasks::signal_branch)),
        (c"acquire", Some(tasks::claim_branch)),
        (c"put", Some(tasks::claim_branch)),
        (c"get", Some(tasks::claim_branch)),
    ];
    sorts.into_iter().find(|(key, _)| has(key))?.1
}

unsafe fn event_branch(stack: Stack, choice: Choice) -> Result<Choice> {
    let keys = ["event", "value", "when", "after", "mapped", "with", "serves", "terms"];
    let Fields { slots: [event, value, when, options @ ..], .. } = spread(stack, 2, "a branch", keys)?;
    let proposal =
        Options::default().amended(stack, options)?.add(Proposal::new(), stack.text(event, "`event`")?);
    Ok(choice.event(proposal.value(stack.value(value)?)).when(is_open(stack, when)))
}

/// What a proposal may say of all its events, and an event of itself.
#[derive(Clone, Default)]
struct Options<'a> {
    after: f64,
    mapped: bool,
    with: Option<&'a str>,
    serves: bool,
    terms: Value,
}

impl<'a> Options<'a> {
    unsafe fn amended(&self, stack: Stack, [after, mapped, with, serves, terms]: [c_int; 5]) -> Result<Self> {
        let table = |slot| {
            if stack.is_table(slot) {
                stack.value(slot)
            } else {
                Err(stack.mistyped(slot, "`terms`", "a table"))
            }
        };
        Ok(Self {
            after: stack.number_or(after, "`after`", self.after)?,
            mapped: flag(stack, mapped).unwrap_or(self.mapped),
            with: optional(stack, with, |slot| stack.text(slot, "`with`"))?.or(self.with),
            serves: flag(stack, serves).unwrap_or(self.serves),
            terms: optional(stack, terms, table)?.unwrap_or_else(|| self.terms.clone()),
        })
    }

    fn add(self, proposal: Proposal<'a>, name: &'a str) -> Proposal<'a> {
        proposal
            .event(name)
            .after(self.after)
            .mapped(self.mapped)
            .with(self.with)
            .serves(self.serves)
            .terms(self.terms)
    }
}

pub struct Propose;

impl Operation for Propose {
    const NAME: &str = "propose";

    /// Leaves only whether it was `several` on the stack.
    unsafe fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        const EVENT: &str = "an event's name";
        ensure!(
            lua_gettop(*stack) <= 1,
            r#"`propose` takes a name or one table, as in propose{{ "e", value = 1 }}"#
        );
        let (mut proposal, mut is_several) = (Proposal::new(), false);
        if stack.is_table(1) {
            let keys =
                ["value", "timeout", "several", "policy", "after", "mapped", "with", "serves", "terms"];
            let Fields { slots: [value, timeout, several, policy, options @ ..], length } =
                spread(stack, 1, "a proposal", keys)?;
            is_several = flag(stack, several).unwrap_or(false);
            proposal = proposal.value(stack.value(value)?).timeout(read_time(stack, timeout, "`timeout`")?);
            proposal = proposal.several(is_several).policy(read_policy(stack, policy)?);
            let common = Options::default().amended(stack, options)?;
            for position in 1..=length {
                lua_settop(*stack, 1);
                let mut options = common.clone();
                if lua_rawgeti(*stack, 1, position) == LUA_TTABLE {
                    let own = spread(stack, 2, "an event", ["after", "mapped", "with", "serves", "terms"])?;
                    ensure!(
                        own.length == 1,
                        r#"an event's table needs one name, as in {{ "e", after = 2 }}"#
                    );
                    options = common.amended(stack, own.slots)?;
                    lua_rawgeti(*stack, 2, 1);
                }
                proposal = options.add(proposal, stack.text(-1, EVENT)?);
            }
        } else {
            proposal = proposal.event(stack.text(1, EVENT)?);
        }
        kernel.propose(pid, proposal)?;
        lua_settop(*stack, 0);
        stack.push(&is_several.into())
    }

    unsafe fn finish(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<c_int> {
        let mut notified = kernel.take_notified(pid).peekable();
        let Some(first) = notified.peek() else { return stack.push(&Value::Nil).map(|()| 1) };
        if flag(stack, 1) != Some(true) {
            stack.push_bytes(first.event.as_bytes());
            stack.push(&first.value)?;
            first
                .partner
                .as_ref()
                .map_or_else(|| lua_pushnil(*stack), |actor| stack.push_bytes(actor.as_bytes()));
            return stack.push(&first.terms).map(|()| 4);
        }
        let row = |Notified { event, value, partner, terms, .. }| {
            [(*event).into(), value, partner.map_or(Value::Nil, |actor: Name| (*actor).into()), terms]
        };
        let rows: Vec<[Value; 4]> = notified.map(row).collect();
        (0..4)
            .try_for_each(|column| stack.push(&Value::list(rows.iter().map(|row| row[column].clone()))))
            .map(|()| 4)
    }
}
