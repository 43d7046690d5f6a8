//! What `globals.lua` needs of Rust: the running actor's globals, its `name`, `index` and `params`, and errors.

use std::ffi::c_int;

use anyhow::{Result, bail};
use tryst_common::habits::GroupHabit;
use tryst_common::mistake;
use tryst_common::model::Behaviour;

use crate::runtime::script::running;
use crate::vm::lazy;
use crate::vm::native::native;
use crate::vm::stack::Stack;

/// A missing name is compared with at most so many parameters, since scripts may look for one in a loop.
const MOST_COMPARED: usize = 1000;

/// Returns the running actor's table of globals.
pub fn running_globals(stack: Stack) -> Result<c_int> {
    running(stack).globals.push(stack);
    Ok(1)
}

/// Takes the number of a built-in global, and marks it as used. Returns whether this is the actor's first use of it.
pub fn mark_used(stack: Stack) -> Result<c_int> {
    let bit = 1 << stack.integer(1, "a global's number")?;
    let used = &running(stack).used_globals;
    stack.push_bool(used.get() & bit == 0);
    used.set(used.get() | bit);
    Ok(1)
}

/// Takes "name", "index" or "params", and returns that of the running actor.
pub fn identity(stack: Stack) -> Result<c_int> {
    let script = running(stack);
    let kernel = script.runtime.kernel.borrow();
    let model = kernel.model();
    let name = stack.text(1, "a name")?;
    if name != "params" {
        kernel.note_group_habit(script.pid, GroupHabit::HasIdentity);
    }
    match name {
        "name" => stack.push(&model.name(script.actor).into())?,
        "index" => stack.push(&model.actor(script.actor).index.into())?,
        _ => {
            let own = &model.settings_of(script.actor).params;
            lazy::push_params(stack, own, &model.group_of(script.actor).shared, native!(read_parameter))?;
        }
    }
    Ok(1)
}

/// `__index` of a `params` that is still lazy.
fn read_parameter(stack: Stack) -> Result<c_int> {
    lazy::push_entry(stack, 1, 2)?;
    if stack.is_absent(-1) { read_missing_parameter(stack) } else { Ok(1) }
}

/// `__index` of a complete `params`. A missing parameter is nil, so that a script can give it a default, unless its
/// name looks misspelt.
pub fn read_missing_parameter(stack: Stack) -> Result<c_int> {
    let Some(name) = stack.as_str(2) else { return Ok(0) };
    let script = running(stack);
    let kernel = script.runtime.kernel.borrow();
    let model = kernel.model();
    let own = &model.settings_of(script.actor).params;
    let group = model.group_of(script.actor);
    let mut known = own.named().chain(group.shared.named()).take(MOST_COMPARED);
    let Some((meant, _)) = known.find(|(known, _)| mistake::is_slip(name, known)) else { return Ok(0) };
    let Behaviour::Script(code) = &group.behaviour else { return Ok(0) };
    // A name that no source contains was computed, not mistyped. One that the model has was set to nil by the script.
    let is_in_source = model.modules.values().chain([code]).any(|code| code.source.contains(name));
    if is_in_source && own.get(name).or(group.shared.get(name)).is_none() {
        bail!(
            "there is no parameter `{name}`; did you mean `{meant}`? If it may be left out, read it with rawget(params, \"{name}\")"
        );
    }
    Ok(0)
}

/// Takes a message, and raises it with the line of the user's script. Lua's `error` would give tryst's own line.
pub fn fail(stack: Stack) -> Result<c_int> {
    bail!("{}", stack.text(1, "a message")?)
}

/// Takes an unknown name and a table whose keys are the known ones, and returns a hint.
pub fn hint(stack: Stack) -> Result<c_int> {
    stack.push_bytes(mistake::hint(stack.text(1, "a name")?, stack.names(2)));
    Ok(1)
}
