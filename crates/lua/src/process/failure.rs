//! Turns what a script raised into a message with a line and a hint.

use anyhow::Error;
use tryst_common::mistake;
use tryst_node::binding::{ScriptError, plain_interrupt};

use crate::calls::random;
use crate::runtime::script::ScriptState;
use crate::vm::anchor::OwnedThread;
use crate::vm::stack::Stack;

/// The error of a thread that has failed. Without a `location` in the script, it names the actor's declaration.
pub fn explain(script: &ScriptState, thread: &OwnedThread, location: Option<String>) -> Error {
    let kernel = script.runtime.kernel.borrow();
    let model = kernel.model();
    let group = model.group_of(script.actor);
    let location = location.unwrap_or_else(|| group.declared.to_string());
    let params = model.settings_of(script.actor).params.named().chain(group.shared.named());
    let params: Vec<_> = params.map(|(name, _)| name).collect();
    script.runtime.vm.with_stack(|stack| {
        let top = stack.top();
        thread.push_error(stack);
        let message = describe(stack, &location);
        stack.push_shared_globals();
        script.globals.push(stack);
        let globals = [stack.names(-1), stack.names(-2), vec!["params", "index", "name"]].concat();
        stack.set_top(top);
        match hint(&message, globals, params) {
            Some(hint) => ScriptError(format!("{message}; {hint}")).into(),
            None => ScriptError(message).into(),
        }
    })
}

/// Describes the error on top of the stack. `location` is used unless the error names a line of a user's script.
fn describe(stack: Stack, location: &str) -> String {
    let message = match (stack.as_bytes(-1), stack.value(-1)) {
        (Some(bytes), _) => String::from_utf8_lossy(bytes).into_owned(),
        (None, Ok(value)) if value.get("interrupted").is_some() => {
            let cause = value.get("cause").cloned().unwrap_or_default();
            format!("{}; wrap the wait in `try`", plain_interrupt(cause))
        }
        (None, Ok(value)) => format!("raised {value}"),
        (None, Err(_)) => format!("raised a {}", stack.type_name(-1)),
    };
    let has_line = |head: &str| head.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok());
    match message.split_once(": ") {
        Some((head, rest)) if head.starts_with("tryst:") => format!("{location}: {rest}"),
        Some((head, _)) if has_line(head) => message,
        _ => format!("{location}: {message}"),
    }
}

/// If the message ends as in "a nil value (global 'x')", says what the script probably meant by that name.
fn hint(message: &str, globals: Vec<&str>, params: Vec<&str>) -> Option<String> {
    let (_, variable) = message.rsplit_once("a nil value (")?;
    let (sort, name) = variable.strip_suffix("')")?.split_once(" '")?;
    let known = match (sort, name) {
        ("global", "io" | "os" | "debug" | "package" | "load" | "loadfile" | "dofile" | "collectgarbage") => {
            return Some(format!(
                "scripts have no `{name}`, so that they give one result everywhere; \
                 use `params` for input, `print` or `record` for output, and `now()` for the time"
            ));
        }
        ("global", _) if params.contains(&name) => return Some(format!("did you mean `params.{name}`?")),
        ("global", _) => globals,
        ("field", _) => params.into_iter().chain(random::functions().map(|(name, _)| name)).collect(),
        _ => return None,
    };
    mistake::nearest(name, known).filter(|near| *near != name).map(|near| format!("did you mean `{near}`?"))
}
