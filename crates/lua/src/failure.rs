//! Turns what a script raised into a message with a line and a hint.

use tryst_common::mistake;
use tryst_node::Interrupted;

use super::stack::Stack;

/// Describes the error on top of the stack. `location` is used if the error has none of its own.
pub unsafe fn describe(stack: Stack, location: &str) -> String {
    let message = match (stack.bytes(-1), stack.value(-1)) {
        (Some(bytes), _) => String::from_utf8_lossy(bytes).into_owned(),
        (None, Ok(value)) if value.get("interrupted").is_some() => {
            let cause = value.get("cause").cloned().unwrap_or_default();
            format!("{}; wrap the wait in `try`", Interrupted::new(cause))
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

/// For Lua's complaint about a nil: the name that was probably meant.
pub fn hint(message: &str, globals: Vec<&str>, params: Vec<&str>) -> Option<String> {
    let (sort, name) = message.rsplit_once("a nil value (")?.1.strip_suffix("')")?.split_once(" '")?;
    let known = match (sort, name) {
        ("global", "io" | "os" | "debug" | "package" | "load" | "loadfile" | "dofile" | "collectgarbage") => {
            return Some(format!(
                "scripts have no `{name}`, so that they give one result everywhere; \
                 use `params` for input, `print` or `record` for output, and `now()` for the time"
            ));
        }
        ("global", _) if params.contains(&name) => return Some(format!("did you mean `params.{name}`?")),
        ("global", _) => globals,
        ("field", _) => [&params[..], &super::random::NAMES].concat(),
        _ => return None,
    };
    mistake::nearest(name, known).filter(|near| *near != name).map(|near| format!("did you mean `{near}`?"))
}
